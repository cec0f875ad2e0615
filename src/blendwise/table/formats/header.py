"""Find the table among titles, units, totals and notes, in a sheet or a delimited file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from ...runtime.messages import Message, message, option
from ...runtime.parsing import MISSING_AMONG_NUMBERS
from ...runtime.wording import quoted
from .names import clean_names
from .options import HEADER_ROW, NO_HEADER, ReadOptions
from .source import PLACE

SAMPLE_ROWS = 100

_MAX_TITLE_ROWS = 20
# A "figure" is a number, an amount, a date or a time. A "word" is any other cell but a gap.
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

    @property
    def as_header(self) -> Message:
        """The option that makes this row the header."""
        return option(f"header_row={self.number}", f"--header-row {self.number}")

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
    """Work out the header from the file's first rows. `unit` is what `Row.number` counts."""
    rows = [row for row in rows if row.filled and row.number >= (options.header_row or 1)]
    if options.header_row and (not rows or rows[0].number != options.header_row):
        raise ValueError(
            message(t"{HEADER_ROW} is {options.header_row}, but {file} has nothing there.")
        )
    if not rows:
        raise ValueError(f"{file} is empty.")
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
    return not _FIGURE.fullmatch(cell) and cell.lower() not in MISSING_AMONG_NUMBERS


def _figure_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers or dates, judged well below any title or header."""
    lower = rows[max(1, len(rows) // 2) :][-10:]
    columns = []
    for column in range(max((len(row.cells) for row in lower), default=0)):
        cells = [row.cell(column) for row in lower]
        if sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > sum(map(_is_word, cells)):
            columns.append(column)
    return columns


def _could_be_header(row: Row, figures: list[int]) -> bool:
    """Whether the row's cells are distinct, with a word over every column of figures."""
    distinct = len(set(row.filled)) == len(row.filled)
    return bool(figures) and distinct and all(_is_word(row.cell(column)) for column in figures)


def _below_titles(rows: list[Row], figures: list[int], unit: str, notes: list[str]) -> list[Row]:
    """The rows from the first that is no title, comment or line of group names."""
    widest = max(len(row.filled) for row in rows)
    headers = [i for i, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _could_be_header(row, figures)]
    last_header = max(headers, default=0)
    for index, (row, below) in enumerate(pairwise(rows)):
        filled = len(row.filled)
        is_short = filled < widest and len(row.cells) < len(rows[last_header].cells)
        is_preamble = is_short and (index < last_header or row.filled[0].startswith("#"))
        is_over_header = filled < len(below.filled) and _could_be_header(below, figures)
        if not (is_preamble or is_over_header or _is_sparse_title(row, widest, figures)):
            return rows[index:]
        notes.append(f"Skipped {unit} {row.number} above the table: {row.shown}.")
    return rows[-1:]


def _is_sparse_title(row: Row, widest: int, figures: list[int]) -> bool:
    """Whether the row fills at most half the table's width, and is neither header nor data."""
    filled = len(row.filled)
    # A frame saved with its index has a header that lacks only the first name.
    lacks_index_name = not row.cells[0] and filled + 1 == len(row.cells) == widest
    if filled * 2 > widest or lacks_index_name:
        return False
    return filled == 1 or (any(map(_is_word, row.filled)) and not _could_be_header(row, figures))


def _is_units(row: Row, figures: list[int]) -> bool:
    """Whether the row gives the units of the figures, as in "kg" and "[m]", with "-" for none."""
    units = {row.cell(column) for column in figures} - {""}
    words = {cell for cell in units if _is_word(cell) and not cell[0].isdecimal()}
    if not units or not units <= {*words, "-"}:
        return False
    if not all(cell[0] in "([-" for cell in set(row.filled) - units):
        return False
    if not words:
        return set(row.cells) == {"-", ""}  # Dashes alone are a row of gaps.
    # One bare word is more likely a slip in the first row of data.
    return len(units) > 1 or any(cell[0] in "([" for cell in words)


def _check_header(top: Row, body: list[Row], figures: list[int], file: str, unit: str) -> None:
    """Stop and ask if the top row looks like data, or if the next looks like a header too."""
    place = f"{unit.capitalize()} {top.number} of {file}"
    if _is_data(top, body, figures):
        raise ValueError(
            message(
                t"{place} looks like data, not column names: {top.shown}. Use {NO_HEADER} to call "
                t"the columns c1 to c{len(top.cells)}, or {top.as_header} if these are names."
            )
        )
    if len(body) < 3 or len(figures) < 2:
        return
    second = body[0]
    has_amounts = any(second.cell(column)[:1].isdigit() for column in figures)
    if _could_be_header(second, figures) and not has_amounts and not _is_units(second, figures):
        raise ValueError(
            message(
                t"{place} and the next both look like column names: {top.shown} and "
                t"{second.shown}. Choose with {second.as_header} or {top.as_header}."
            )
        )


def _is_data(top: Row, body: list[Row], figures: list[int]) -> bool:
    """Whether the top row has figures over the figures or, lacking those, repeats cells below."""
    over = [top.cell(column) for column in figures if top.cell(column)]
    if any(map(_is_word, over)):
        return False
    if over:
        return not _are_numbered_names(
            over, [row.cell(column) for row in body for column in figures]
        )
    others = [row for row in body if row.cells != top.cells]
    repeated = sum(any(row.cell(i) == cell for row in others) for i, cell in enumerate(top.cells))
    return repeated * 2 > len(top.cells) > 1


def _are_numbered_names(cells: list[str], below: list[str]) -> bool:
    """Whether numbers are names, as positions, years, classes and wavelengths can be."""
    if len(cells) < 2 or not all(re.fullmatch(r"-?\d{1,9}", cell) for cell in cells):
        return False
    steps = {int(right) - int(left) for left, right in pairwise(cells)}
    over_fractions = sum("." in cell for cell in below) * 2 > len(below)
    regular = len(steps) == 1 and (len(cells) > 3 or cells[0] == "0" or len(cells[0]) == 4)
    return min(steps) > 0 and (over_fractions or regular)


def without_footer(
    batches: Iterator[pl.DataFrame], unit: str, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The same batches, less the empty rows, totals and remarks that end the last one."""
    held = next(batches, None)
    if held is None:
        return
    for batch in batches:
        if _filled_height(batch) > SAMPLE_ROWS:
            yield held
            held = batch
            continue
        # What looks like the end so far waits, with enough rows before it to judge it by.
        cut = max(0, _filled_height(held) - SAMPLE_ROWS)
        if cut:
            yield held[:cut]
        held = pl.concat([held[cut:], batch])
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
    """Whether the last row is a total, or a remark alone in the first column."""
    label, *rest = row.filled
    column = [str(cell).strip() for cell in above.to_series(row.cells.index(label))]
    if _TOTAL.fullmatch(label):
        return label not in column and not any(map(_is_word, rest))
    if rest or len(row.cells) < 2 or not row.cells[0] or not _is_word(label):
        return False
    follows_gap = row.number > above[PLACE][-1] + 1 or not _last_row(above).filled
    is_remark = follows_gap or ": " in label or label[0] in "#*(" or len(label.split()) > 3
    unlike_column = " " in label and sum(" " in cell for cell in column) * 2 < len(column)
    return (is_remark and unlike_column) or label == "```"
