"""Find the table among titles, units, totals and notes, in a sheet or a delimited file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from ...runtime.wording import quoted
from ..values.missing import AMONG_NUMBERS
from . import limits
from .names import clean_names
from .options import ReadOptions
from .source import PLACE

SAMPLE_ROWS = 100

_FIGURE = re.compile(r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d.,:/\s'T-]*([eE][-+]?\d+)?\s?[%)$€£Z]?")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|итого|合计|总计|合計):?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """Stripped cells, and the number of the line or row where they start."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def shown(self) -> str:
        return quoted(", ".join(self.filled))

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Header:
    """The column names, those among them that the file left blank, and where the data starts."""

    names: list[str]
    unnamed: list[str]
    first_data: int


def find_header(
    rows: list[Row], options: ReadOptions, file: str, unit: str, notes: list[str]
) -> Header:
    """Work out the header from the file's first rows."""
    rows = [row for row in rows if row.filled and row.number >= (options.header_row or 1)]
    if options.header_row and (not rows or rows[0].number != options.header_row):
        raise ValueError(f"--header-row is {options.header_row}, but {file} has nothing there.")
    if not rows:
        raise ValueError(f"{file} is empty.")
    limits.check_columns(max(len(row.cells) for row in rows), file)
    figures = _figure_columns(rows)
    if not options.header_row:
        rows = _below_titles(rows, figures, unit, notes)
    top = rows[0]
    body = [Row(r.number, ["NA" if c in options.na else c for c in r.cells]) for r in rows[1:]]
    if options.no_header:
        width = max(len(row.cells) for row in rows)
        return Header(clean_names([""] * width, notes), [], top.number)
    if not options.header_row:
        _check_header(top, body, figures, file, unit)
    last = top
    if body and _is_units(body[0], figures):
        last = body[0]
        notes.append(f"Skipped {unit} {last.number} under the header as units: {last.shown}.")
    names = clean_names(top.cells, notes)
    unnamed = [name for name, cell in zip(names, top.cells, strict=True) if not cell]
    return Header(names, unnamed, last.number + 1)


def _is_word(cell: str) -> bool:
    return not _FIGURE.fullmatch(cell) and cell.lower() not in AMONG_NUMBERS


def _figure_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers or dates, judged well below any title or header."""
    lower = rows[max(1, len(rows) // 2) :][-10:]
    columns = []
    for column in range(max((len(row.cells) for row in lower), default=0)):
        cells = [row.cell(column) for row in lower]
        if sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > sum(map(_is_word, cells)):
            columns.append(column)
    return columns


def _names_figures(row: Row, figures: list[int]) -> bool:
    """Whether `row` could be a header: distinct words, also over every column of figures."""
    distinct = len(set(row.filled)) == len(row.filled)
    return bool(figures) and distinct and all(_is_word(row.cell(column)) for column in figures)


def _below_titles(rows: list[Row], figures: list[int], unit: str, notes: list[str]) -> list[Row]:
    widest = max(len(row.filled) for row in rows)
    last_header = max((i for i, r in enumerate(rows[:20]) if _names_figures(r, figures)), default=0)
    for index, (row, below) in enumerate(pairwise(rows)):
        count = len(row.filled)
        short = count < widest and len(row.cells) < len(rows[last_header].cells)
        preamble = short and (index < last_header or row.filled[0].startswith("#"))
        over_header = count < len(below.filled) and _names_figures(below, figures)
        # A frame saved with its index has a header that lacks only the first name.
        indexed = not row.cells[0] and count == widest - 1 and count == len(row.cells) - 1
        sparse = count * 2 <= widest and not indexed and not _starts_table(row, figures)
        if not (preamble or over_header or sparse):
            return rows[index:]
        notes.append(f"Skipped {unit} {row.number} above the table: {row.shown}.")
    return rows[-1:]


def _starts_table(row: Row, figures: list[int]) -> bool:
    """Whether a sparse row is the start of a table all the same, and not a title."""
    return len(row.filled) > 1 and (
        _names_figures(row, figures) or not any(map(_is_word, row.filled))
    )


def _is_units(row: Row, figures: list[int]) -> bool:
    units = [row.cell(column) for column in figures if row.cell(column)]
    others = set(row.filled) - set(units)
    words = {cell for cell in units if _is_word(cell) and not _FIGURE.search(cell[:1])}
    # One bare word is more likely a slip in the first row of data.
    telling = len(words) > 1 or any(cell[0] in "([" for cell in words) or (words and "-" in units)
    # Dashes among empty cells say that the figures have no unit. Dashes alone are a row of gaps.
    telling = telling or (bool(units) and set(row.cells) == {"-", ""})
    return bool(telling) and set(units) <= {*words, "-"} and all(c[0] in "([-" for c in others)


def _check_header(top: Row, body: list[Row], figures: list[int], file: str, unit: str) -> None:
    place = f"{unit.capitalize()} {top.number} of {file}"
    if _is_data(top, body, figures):
        raise ValueError(
            f"{place} looks like data, not column names: {top.shown}. Use --no-header to call "
            f"the columns c1 to c{len(top.cells)}, or --header-row {top.number} if these are names."
        )
    second = body[0] if len(body) > 2 and len(figures) > 1 else None
    measured = second and any(second.cell(column)[:1].isdigit() for column in figures)
    if second and _names_figures(second, figures) and not (measured or _is_units(second, figures)):
        raise ValueError(
            f"{place} and the next both look like column names: {top.shown} and {second.shown}. "
            f"Choose with --header-row {second.number} or --header-row {top.number}."
        )


def _is_data(top: Row, body: list[Row], figures: list[int]) -> bool:
    over = [top.cell(column) for column in figures if top.cell(column)]
    if any(map(_is_word, over)):
        return False
    if over:
        return not _is_scale(over, [row.cell(column) for row in body for column in figures])
    others = [row for row in body if row.cells != top.cells]
    repeated = sum(any(row.cell(i) == cell for row in others) for i, cell in enumerate(top.cells))
    return repeated * 2 > len(top.cells) > 1


def _is_scale(cells: list[str], below: list[str]) -> bool:
    """Whether numbers are names, as positions, years, classes and wavelengths can be."""
    if len(cells) < 2 or not all(re.fullmatch(r"-?\d{1,9}", cell) for cell in cells):
        return False
    steps = {int(right) - int(left) for left, right in pairwise(cells)}
    over_fractions = sum("." in cell for cell in below) * 2 > len(below)
    regular = len(steps) == 1 and (len(cells) > 3 or cells[0] == "0" or len(cells[0]) == 4)
    return min(steps) > 0 and (over_fractions or regular)


def without_footer(
    pieces: Iterator[pl.DataFrame], unit: str, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The same pieces, less the empty rows, totals and remarks that end the last one."""
    held = next(pieces, None)
    if held is None:
        return
    for piece in pieces:
        if _filled_height(piece) > SAMPLE_ROWS:
            yield held
            held = piece
            continue
        # What looks like the end so far waits, with enough rows before it to judge it by.
        cut = max(0, _filled_height(held) - SAMPLE_ROWS)
        if cut:
            yield held[:cut]
        held = pl.concat([held[cut:], piece])
    held = held[: _filled_height(held)]
    while held.height > 1 and _is_footer(row := _last_row(held), held[-SAMPLE_ROWS:-1]):
        notes.append(f"Skipped {unit} {row.number:,} below the table: {row.shown}.")
        held = held[: _filled_height(held[:-1])]
    yield held


def _last_row(frame: pl.DataFrame) -> Row:
    *cells, number = frame.row(-1)
    return Row(number, ["" if cell is None else str(cell).strip() for cell in cells])


def is_filled(frame: pl.DataFrame) -> pl.Series:
    """Which rows hold anything."""
    cells = pl.exclude(PLACE).cast(pl.String).str.strip_chars() != ""
    return frame.select(pl.any_horizontal(cells).fill_null(False)).to_series()


def _filled_height(frame: pl.DataFrame) -> int:
    if not frame.height or _last_row(frame).filled:
        return frame.height
    filled = is_filled(frame).arg_true()
    return filled[-1] + 1 if len(filled) else 0


def _is_footer(row: Row, above: pl.DataFrame) -> bool:
    label, *rest = row.filled
    column = [str(cell).strip() for cell in above.to_series(row.cells.index(label))]
    if _TOTAL.fullmatch(label):
        return label not in column and not any(map(_is_word, rest))
    if rest or len(row.cells) < 2 or not row.cells[0] or not _is_word(label):
        return False
    set_off = row.number > above[PLACE][-1] + 1 or not _last_row(above).filled
    remark = set_off or ": " in label or label[0] in "#*(" or len(label.split()) > 3
    unlike = " " in label and sum(" " in cell for cell in column) * 2 < len(column)
    return (remark and unlike) or label == "```"
