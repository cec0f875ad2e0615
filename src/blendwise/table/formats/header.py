"""Find the column names among titles, group names and units, in a sheet or a delimited file."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ...runtime.messages import Message, message, option
from ...runtime.parsing import MISSING_AMONG_NUMBERS
from ...runtime.wording import quoted
from .names import clean_names
from .source import HEADER_ROW, NO_HEADER, ReadOptions

SAMPLE_ROWS = 100

_MAX_TITLE_ROWS = 20
# The rows at the end of the sample that show which columns are numeric.
_TYPICAL_ROWS = 10
# Fewer evenly spaced numbers could be chance, unless they start at 0 or are years.
_LEAST_NUMBERED_NAMES = 4
# A number, an amount, a date or a time. A "word" is any other cell that is not a missing value.
_NUMERIC_CELL = re.compile(r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d.,:/\s'T-]*([eE][-+]?\d+)?\s?[%)$€£Z]?")
_YEAR = re.compile(r"(19|20)\d\d")
_RULE = re.compile(r"[-=+:\s]*[-=]{2}[-=+:\s]*")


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
    """The column names, those among them that the file left blank, and where the data starts.

    `rows` are the rows of names, units and descriptions, and `titles` are those above them.
    `numeric` are the positions of the columns that hold numbers or dates. `assumptions` names a
    skipped row that could be the header instead.
    """

    names: list[str]
    unnamed: list[str]
    first_data: int
    titles: list[Row]
    rows: list[Row]
    numeric: list[int]
    assumptions: list[str] = field(default_factory=list)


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
    numeric = _numeric_columns(rows)
    start = 0 if options.header_row else _count_titles(rows, numeric)
    end = start + 1
    # The user's own words for a missing value must not look like names or units.
    rows[end:] = [
        Row(row.number, ["NA" if cell in options.na else cell for cell in row.cells])
        for row in rows[end:]
    ]
    if not options.no_header:
        start, end = _stacked_rows(rows, start, numeric)
    titles, stack, body = rows[:start], rows[start:end], rows[end:]
    notes.extend(f"Skipped {unit} {row.number} above the table: {row.shown}." for row in titles)
    if options.no_header:
        names = clean_names([""] * max(len(row.cells) for row in rows[start:]), notes)
        return Header(names, [], stack[0].number, titles, [], numeric)

    cells = _joined(stack)
    if len(stack) > 1:
        place = f"{unit}s {stack[0].number} to {stack[-1].number}"
        notes.append(f"Joined {place} into column names, such as {quoted(max(cells, key=len))}.")
    elif not options.header_row:
        _check_header(stack[0], body, numeric, file, unit)
    assumptions: list[str] = []
    for row in body[:_MAX_TITLE_ROWS]:
        if not (role := _role_under_header(row, body, numeric)):
            break
        skipped = f"Skipped {unit} {row.number} under the header as {role}: {row.shown}."
        notes.append(skipped)
        if _could_be_header(row, numeric):
            assumptions.append(message(t"{skipped} If those are the names, use {row.as_header}."))
        stack.append(row)
    names = clean_names(cells, notes)
    unnamed = [name for name, cell in zip(names, cells, strict=True) if not cell]
    return Header(names, unnamed, stack[-1].number + 1, titles, stack, numeric, assumptions)


def is_word(cell: str) -> bool:
    """Whether a cell is neither numeric nor a missing value."""
    return not _NUMERIC_CELL.fullmatch(cell) and cell.lower() not in MISSING_AMONG_NUMBERS


def is_rule(row: Row) -> bool:
    """Whether a row is a drawn line, as in ---|--- or ---+---. A lone -- is a missing value."""
    spans_columns = len(row.filled) > 1 or "+" in row.filled[0]
    return spans_columns and all(_RULE.fullmatch(cell) for cell in row.filled)


def _numeric_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers or dates, judged well below any title or header."""
    lower = rows[max(1, len(rows) // 2) :][-_TYPICAL_ROWS:]
    columns = []
    for column in range(max((len(row.cells) for row in lower), default=0)):
        cells = [row.cell(column) for row in lower]
        if sum(bool(_NUMERIC_CELL.fullmatch(cell)) for cell in cells) > sum(map(is_word, cells)):
            columns.append(column)
    return columns


def _could_be_header(row: Row, numeric: list[int]) -> bool:
    """Whether the row's cells are distinct, with a word over every numeric column."""
    distinct = len(set(row.filled)) == len(row.filled)
    return bool(numeric) and distinct and all(is_word(row.cell(column)) for column in numeric)


def _count_titles(rows: list[Row], numeric: list[int]) -> int:
    """How many of the first rows are titles, comments or lines of group names."""
    widest = max(len(row.filled) for row in rows)
    headers = [i for i, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _could_be_header(row, numeric)]
    last_header = max(headers, default=0)
    for index, (row, below) in enumerate(pairwise(rows)):
        filled = len(row.filled)
        is_short = filled < widest and len(row.cells) < len(rows[last_header].cells)
        is_preamble = is_short and (index < last_header or row.filled[0].startswith("#"))
        is_over_header = filled < len(below.filled) and _could_be_header(below, numeric)
        if not (is_preamble or is_over_header or _is_sparse_title(row, widest, numeric)):
            return index
    return len(rows) - 1


def _is_sparse_title(row: Row, widest: int, numeric: list[int]) -> bool:
    """Whether the row fills at most half the table's width, and is neither header nor data."""
    filled = len(row.filled)
    # A frame saved with its index has a header that lacks only the first name.
    lacks_index_name = not row.cells[0] and filled + 1 == len(row.cells) == widest
    if filled * 2 > widest or lacks_index_name:
        return False
    return filled == 1 or (any(map(is_word, row.filled)) and not _could_be_header(row, numeric))


def _stacked_rows(rows: list[Row], top: int, numeric: list[int]) -> tuple[int, int]:
    """The start and end of the rows around `top` that only together name every column."""

    def tell_more_apart(upper: list[Row], lower: list[Row]) -> bool:
        return _count_names(upper + lower) > max(_count_names(upper), _count_names(lower))

    start, end = top, top + 1
    while start and _holds_groups(rows[start - 1], below=rows[start]):
        if not tell_more_apart([rows[start - 1]], rows[start:end]):
            break
        start -= 1
    while end + 1 < len(rows) and _holds_names(rows[end], rows[start:end], rows[-1], numeric):
        if not tell_more_apart(rows[start:end], [rows[end]]):
            break
        end += 1
    return start, end


def _count_names(stack: list[Row]) -> int:
    return len(set(_joined(stack)) - {""})


def _holds_groups(row: Row, below: Row) -> bool:
    """Whether a row could hold the names of groups of columns, unlike "Date:" and its value."""
    is_label = any(cell.endswith(":") for cell in row.filled)
    return len(row.filled) > 1 and row.number + 1 == below.number and not is_label


def _holds_names(row: Row, above: list[Row], data: Row, numeric: list[int]) -> bool:
    """Whether a row under the header has words or years where the data has other numbers."""
    over = {column: row.cell(column) for column in numeric if row.cell(column)}
    for column, cell in over.items():
        is_year = _YEAR.fullmatch(cell) and not _YEAR.fullmatch(data.cell(column))
        if not (is_year or _is_label(cell)):
            return False
    # Under a header of several rows, pandas gives the index's name a row of its own.
    names_index = len(above) > 1 and row.filled == row.cells[:1]
    return len(set(over.values())) > 1 or names_index


def _joined(stack: list[Row]) -> list[str]:
    """Each column's cells from top to bottom. A group's name also covers the blanks after it."""
    names = []
    left = [""] * len(stack)
    for column in range(max(len(row.cells) for row in stack)):
        parts = [row.cell(column) for row in stack]
        own = next((level for level, part in enumerate(parts) if part), 0)
        # A name with nothing under it is one column's, and no group's.
        if any(left[own:]):
            parts[:own] = left[:own]
        names.append(" ".join(dict.fromkeys(filter(None, parts))))
        left = parts
    return names


def _is_label(cell: str) -> bool:
    """Whether a cell is a word, and not an amount such as "3 kg"."""
    return is_word(cell) and not cell[0].isdecimal()


def _role_under_header(row: Row, body: list[Row], numeric: list[int]) -> str:
    """What a row is that stands between the names and the data, or "" if it is data."""
    if is_rule(row):
        return "a rule"
    if _is_units(row, body, numeric):
        return "units"
    return "descriptions" if len(body) > 2 and _has_labels_over(row, numeric) else ""


def _has_labels_over(row: Row, numeric: list[int]) -> bool:
    """Whether the row has a word over every numeric column, and not the same over all."""
    cells = {row.cell(column) for column in numeric}
    return len(cells) > 1 and all(map(_is_label, cells))


def _is_units(row: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether the row gives the units of the numbers, as in "kg" and "[m]", with "-" for none."""
    units = {row.cell(column) for column in numeric} - {""}
    words = set(filter(_is_label, units))
    if not units or not units <= {*words, "-"}:
        return False
    if not all(cell[0] in "([-" for cell in set(row.filled) - units):
        return False
    if not words:
        # Dashes alone are missing values, in a table that writes its other ones so.
        has_dashes = any("-" in other.cells for other in body if other is not row)
        return "" in row.cells or (len(row.cells) > 1 and not has_dashes)
    # One bare word is more likely a slip in the first row of data.
    return len(units) > 1 or any(cell[0] in "([" for cell in words)


def _check_header(top: Row, body: list[Row], numeric: list[int], file: str, unit: str) -> None:
    """Stop and ask if the top row looks like data, or if the next looks like a header too."""
    place = f"{unit.capitalize()} {top.number} of {file}"
    if _is_data(top, body, numeric):
        raise ValueError(
            message(
                t"{place} looks like data, not column names: {top.shown}. Use {NO_HEADER} to call "
                t"the columns c1 to c{len(top.cells)}, or {top.as_header} if these are names."
            )
        )
    if body and _role_under_header(second := body[0], body, numeric) == "descriptions":
        raise ValueError(
            message(
                t"{place} and the next both look like column names: {top.shown} and "
                t"{second.shown}. Choose with {second.as_header} or {top.as_header}."
            )
        )


def _is_data(top: Row, body: list[Row], numeric: list[int]) -> bool:
    """Whether the top row has numbers over the numbers or, lacking those, repeats cells below."""
    over = [top.cell(column) for column in numeric if top.cell(column)]
    if any(map(is_word, over)):
        return False
    if over:
        below = [row.cell(column) for row in body for column in numeric]
        return not _are_numbered_names(over, below)
    others = [row for row in body if row.cells != top.cells]
    repeated = sum(any(row.cell(i) == cell for row in others) for i, cell in enumerate(top.cells))
    return repeated * 2 > len(top.cells) > 1


def _are_numbered_names(cells: list[str], below: list[str]) -> bool:
    """Whether numbers are names, as positions, years, classes and wavelengths can be."""
    if len(cells) < 2 or not all(re.fullmatch(r"-?\d{1,9}", cell) for cell in cells):
        return False
    steps = {int(right) - int(left) for left, right in pairwise(cells)}
    if min(steps) <= 0:
        return False
    starts_like_names = cells[0] == "0" or len(cells[0]) == len("2024")
    is_regular = len(steps) == 1 and (starts_like_names or len(cells) >= _LEAST_NUMBERED_NAMES)
    over_fractions = sum("." in cell for cell in below) * 2 > len(below)
    over_placeholders = len(below) > len(cells) and len(set(below)) == 1
    return is_regular or over_fractions or over_placeholders
