"""Read CSV and its relatives, a block of lines at a time.

polars splits regular blocks. It fails on or misreads stray quotes and uneven rows, so a block
that has any goes to the `csv` module, which treats them as spreadsheets do but is far slower.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import polars as pl

from ...runtime.messages import message
from ...runtime.wording import counted
from . import limits
from .body import Body
from .header import SAMPLE_ROWS, Row, find_header
from .source import HEADER_ROW, ROW_NUMBER, ReadOptions, Source, with_row_numbers
from .text import TextFile

BLOCK_CHARACTERS = 1 << 21
# Each column of each block has a fixed cost, so a wide file is cut into larger blocks.
_COLUMNS_PER_BLOCK_SIZE = 200
_MOST_BLOCK_SIZES = 8

# A comma comes last, so that it loses a tie: it also stands inside numbers.
_SEPARATORS = "\t;|,"
# For a file of one column.
_NO_SEPARATOR = "\x1f"
# Follows the file's last line. Only a quote that is still open there takes it into a cell.
_END_OF_FILE = "\x1f\x1e"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([\t -~])"?[,;\s]*')
_QUOTED_CELL = re.compile(r'(?<![^\n,;|\t ])"[^"]*(?:""[^"]*)*"')
_NUMBER = r"(?<!\S)[-+]?[\d.]++(?:[eE][-+]?\d+)?(?!\S)"
_PADDED_NUMBERS = re.compile(rf"{_NUMBER} {{2,}}({_NUMBER}|[?]|NA)")

# A row's first line, its last line, and its cells.
type _Record = tuple[int, int, list[str]]


@dataclass(frozen=True)
class _Dialect:
    """How a file separates its cells. If `padded`, spaces may stand before an opening quote."""

    text: TextFile
    separator: str
    padded: bool

    def records(self, lines: list[str], first: int, file: TextIO) -> Iterator[_Record]:
        """The rows that start in `lines`, numbered from `first`. The last may run on in `file`."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        all_lines: Iterable[str] = chain(lines, self.text.lines(file))
        if self.separator == " ":
            all_lines = (line.replace("\t", " ").strip() + "\n" for line in all_lines)
        reader = csv.reader(
            chain(all_lines, [_END_OF_FILE]), delimiter=self.separator, skipinitialspace=self.padded
        )
        while reader.line_num < len(lines):
            start = first + reader.line_num
            try:
                cells = next(reader)
            except csv.Error:
                raise ValueError(
                    f"{self.line(start)} has a cell over the limit of "
                    f"{limits.MAX_CELL_CHARACTERS:,} characters, or a quote that is never closed."
                ) from None
            if cells and cells[-1].endswith(_END_OF_FILE):
                raise ValueError(f"{self.line(start)} opens a quote that is never closed.")
            yield start, first + reader.line_num - 1, cells

    def line(self, number: int) -> str:
        return f"Line {number:,} of {self.text.content}"


def open_delimited(text: TextFile, options: ReadOptions, notes: list[str]) -> Source:
    file = str(text.content)
    dialect, lines, records = _sniff(text, first=options.header_row or 1)
    rows = [Row(start, [cell.strip() for cell in cells]) for start, _, cells in records]
    has_row_names = not options.no_header and _has_row_names(rows, lines, dialect.separator)
    if has_row_names:
        rows[0] = Row(rows[0].number, ["", *rows[0].cells])
    header = find_header(rows, options, file, "line", notes)
    if has_row_names and not header.titles:
        notes.append("The header is one name short, so the first column is taken for row names.")
    # A name may hold a line break, so the header can end on a later line than it starts on.
    header_ends = [end for start, end, _ in records if start < header.first_data]
    skip = max(header_ends, default=header.first_data - 1)

    def batches(_: Sequence[str]) -> Iterator[pl.DataFrame]:
        body, short_lines = Body(header, file, "line", notes), list[int]()
        yield from body.data_rows(_prefetched(_batches(dialect, header.names, skip, short_lines)))
        if short_lines := [line for line in short_lines if line not in body.skipped]:
            notes.append(
                f"{counted(len(short_lines), 'line')} had fewer cells than the header, first line "
                f"{short_lines[0]:,}. The absent cells are missing values."
            )

    return Source(
        file,
        options,
        header.names,
        batches,
        notes,
        unit="line",
        separator=dialect.separator,
        encoding=text.encoding,
        unnamed=header.unnamed,
        assumptions=[*text.assumptions, *header.assumptions, *_quoted_whole(header.names)],
    )


def _sniff(text: TextFile, first: int) -> tuple[_Dialect, list[str], list[_Record]]:
    """The file's dialect, and a sample of its lines from line `first`, also split into rows."""
    with text.open() as file:
        lines: list[str] = []
        for line in islice(text.lines(file), first - 1, first - 1 + SAMPLE_ROWS):
            lines.append(line)
            if sum(map(len, lines)) > limits.MAX_LINE_CHARACTERS:
                break
        if lines and (stated := _EXCEL_SEPARATOR_LINE.fullmatch(lines[0])):
            separator, lines[0] = stated[1], "\n"
        else:
            separator = _likeliest_separator(lines)
        padded = separator == " " or any(f'{separator} "' in line for line in lines)
        dialect = _Dialect(text, separator, padded)
        records = []
        for start, end, cells in dialect.records(lines, first, file):
            limits.check_columns(len(cells), str(text.content))
            records.append((start, end, cells))
    return dialect, lines, records


def _quoted_whole(names: list[str]) -> list[str]:
    """A hint if a spreadsheet opened the file as one column, and saved each line in quotes."""
    if len(names) > 1 or not any(separator in names[0] for separator in _SEPARATORS):
        return []
    return ["That is one name: each line is a single cell. Split it into columns, and save again."]


def _has_row_names(rows: list[Row], lines: list[str], separator: str) -> bool:
    """Whether each row starts with a name that has no header, as R's `write.table` writes it.

    A comma or a space inside every row's value looks the same. So the file must also have quoted
    column names, as R gives them by default, or tabs.
    """
    body = [row for row in rows[1:] if row.filled]
    if not body or not (separator == "\t" or lines[0].startswith('"')):
        return False
    if any(len(row.cells) != len(rows[0].cells) + 1 for row in body):
        return False
    has_trailing_separators = not any(row.cells[-1] for row in body)
    are_distinct = len({row.cells[0] for row in body}) == len(body)
    is_header = len(rows[0].cells) > 1 and all(rows[0].cells)
    return is_header and are_distinct and not has_trailing_separators


def _likeliest_separator(lines: list[str]) -> str:
    """The one that stands in the most lines, and the same number of times in each.

    `csv.Sniffer` is no use here: titles, decimal commas and files of one column mislead it.
    """
    rows = [row for row in _QUOTED_CELL.sub("0", "".join(lines)).split("\n") if row.strip()]
    if not rows:
        return _NO_SEPARATOR

    def score(separator: str) -> int:
        rows_by_count = Counter(row.count(separator) for row in rows if separator in row)
        return rows_by_count.total() + max(rows_by_count.values(), default=0)

    best = max(_SEPARATORS, key=score)
    if best == "\t" and _mixes_spaces_and_tabs(rows):
        return " "
    one_column_of_decimals = all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows[1:])
    if best in rows[0] or (score(best) >= len(rows) and not one_column_of_decimals):
        return best
    rows = [row for row in rows if not row.startswith("#")] or rows
    # R quotes its column names, and writes none over the row names.
    is_from_r = '" "' in lines[0] and _have_equal_words([f"name {rows[0]}", *rows[1:]])
    is_aligned = (_have_equal_words(rows) or is_from_r) and re.search(_NUMBER, rows[-1])
    return " " if is_aligned or _have_padded_numbers(rows) else _NO_SEPARATOR


def _mixes_spaces_and_tabs(rows: list[str]) -> bool:
    """Whether spaces separate numbers, and a tab only some columns, such as a name at the end."""
    if not _have_equal_words(rows) or len(rows[-1].split()) <= rows[-1].count("\t") + 1:
        return False
    return "\t" not in rows[0] or _have_padded_numbers(rows)


def _have_equal_words(rows: list[str]) -> bool:
    return len({len(row.split()) for row in rows}) == 1 and len(rows[0].split()) > 1


def _have_padded_numbers(rows: list[str]) -> bool:
    return sum(bool(_PADDED_NUMBERS.search(row)) for row in rows) * 2 > len(rows)


def _prefetched(batches: Generator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same batches, each read in a thread while the caller works on the one before."""
    with closing(batches), ThreadPoolExecutor(max_workers=1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _batches(
    dialect: _Dialect, names: list[str], skip: int, short_lines: list[int]
) -> Generator[pl.DataFrame]:
    """The rows after the first `skip` lines, as text."""
    size = BLOCK_CHARACTERS * min(1 + len(names) // _COLUMNS_PER_BLOCK_SIZE, _MOST_BLOCK_SIZES)
    line = skip + 1
    with dialect.text.open() as file:
        lines = dialect.text.lines(file)
        for _ in range(skip):
            next(lines, "")
        while block := file.read(size) + next(lines, ""):
            if (frame := _split_regular(block, dialect, names)) is not None:
                yield with_row_numbers(frame, line)
                line += frame.height
            else:
                records = list(dialect.records(io.StringIO(block).readlines(), line, file))
                yield _irregular_frame(records, dialect, names, short_lines)
                line = records[-1][1] + 1


def _split_regular(block: str, dialect: _Dialect, names: list[str]) -> pl.DataFrame | None:
    """The block's cells, if every line is one complete row."""
    separator, has_quotes = dialect.separator, '"' in block
    block = block if block.endswith("\n") else block + "\n"
    if separator == " " or (dialect.padded and f'{separator} "' in block):
        return None
    if has_quotes and not _quotes_enclose_cells(block, separator):
        return None
    schema = dict.fromkeys(names, pl.String)
    try:
        frame = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if not frame.to_series(-1).has_nulls():
        return frame
    # A short or empty line comes back padded with nulls, and only the separators give it away.
    between_cells = block.count(separator)
    if has_quotes:
        within_cells = frame.select(pl.all().str.count_matches(separator, literal=True).sum())
        between_cells -= sum(within_cells.row(0))
    return frame if between_cells == frame.height * (len(names) - 1) else None


def _quotes_enclose_cells(block: str, separator: str) -> bool:
    """Whether each cell either has no quote, or is quoted whole and on one line."""
    ends = rf"\n\x{ord(separator):02x}"
    cell = rf'"(?:[^"\n]|"")*"|[^"{ends}]*'
    # polars' regular expressions are many times quicker than Python's.
    return bool(pl.Series([block]).str.contains(rf"\A(?:(?:{cell})[{ends}])*\z").item())


def _irregular_frame(
    records: list[_Record], dialect: _Dialect, names: list[str], short_lines: list[int]
) -> pl.DataFrame:
    """Rows of any length as a frame. The numbers of those that lack cells go to `short_lines`."""
    width = len(names)
    rows, numbers = [], []
    for start, _, cells in records:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise ValueError(
                message(
                    t"{dialect.line(start)} has {len(cells)} cells, but the header has {width}. "
                    t"Put quotes around values that contain {dialect.separator!r}, or give the "
                    t"line of the column names with {HEADER_ROW}."
                )
            )
        # In a table of one column, an empty line is how a missing value is written.
        if width > 1 and len(cells) <= 1 and not "".join(cells).strip():
            continue
        if 0 < len(cells) < width:
            short_lines.append(start)
        rows.append(cells[:width] + [""] * (width - len(cells)))
        numbers.append(start)
    columns = dict(zip(names, zip(*rows, strict=True), strict=False))
    frame = pl.DataFrame(columns or None, schema=dict.fromkeys(names, pl.String))
    return frame.select(pl.all().replace("", None)).hstack(
        [pl.Series(ROW_NUMBER, numbers, pl.Int64)]
    )
