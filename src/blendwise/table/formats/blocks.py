"""Split a delimited file into cells, a block of lines at a time.

polars splits regular blocks. It fails on or misreads stray quotes and uneven rows, so a block
that has any goes to the standard library's slower reader, which treats them as spreadsheets do.
"""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import polars as pl

from ...runtime.wording import counted
from . import limits
from .decoding import TextFile
from .source import PLACE, NotPlainError, with_places

BLOCK_CHARACTERS = 1 << 21
NO_SEPARATOR = "\x1f"

_BLOCKS_AHEAD = 3

type Schema = dict[str, pl.DataType]


@dataclass(frozen=True)
class Dialect:
    text: TextFile
    separator: str
    padded: bool

    def rows(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        if self.separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        # Only a quote that is still open at the end of the file takes in this last line.
        lines = chain(lines, [NO_SEPARATOR * 2])
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.padded)
        start = first
        try:
            for cells in reader:
                if cells and cells[-1].endswith("\n" + NO_SEPARATOR * 2):
                    raise ValueError(f"{self.line(start)} opens a quote that is never closed.")
                end = first + reader.line_num - 1
                yield start, end, cells
                start = end + 1
        except csv.Error:
            raise ValueError(
                f"{self.line(start)} has a cell over the limit of "
                f"{limits.MAX_CELL_CHARACTERS:,} characters, or a quote that is never closed."
            ) from None

    @property
    def code(self) -> str:
        """The separator in a regular expression."""
        return f"\\x{ord(self.separator):02x}"

    def line(self, number: int) -> str:
        return f"Line {number:,} of {self.text.path}"


def read_blocks(
    dialect: Dialect, schema: Schema, skip: int, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The rows after the first `skip` lines. Raises `NotPlainError` if they defy the schema."""
    # Each column of each block has a fixed cost, so a wide file is cut into larger blocks.
    size = BLOCK_CHARACTERS * min(1 + len(schema) // 200, 8)
    blocks = _texts(dialect.text, skip, size)
    if not (first := next(blocks, "")):
        return
    if pl.Int64 in schema.values() and _has_leading_zeros(first, dialect):
        schema = {name: pl.String() if t == pl.Int64 else t for name, t in schema.items()}
    attempts = _attempts(chain([first], blocks), dialect, schema)
    line = until = skip + 1
    short: list[int] = []

    def lines(block: str) -> Iterator[str]:
        """A quoted cell may run on into the next block, which is then read this way too."""
        nonlocal until
        for text in chain([block], (following for following, _ in attempts)):
            until += text.count("\n")
            yield from io.StringIO(text)

    def end_of_blocks() -> int:
        return until

    for block, frame in attempts:
        if frame is not None:
            yield with_places(frame, line)
            line += frame.height
        else:
            until, rows = line, dialect.rows(lines(block), line)
            frame, line = _split_irregular(rows, end_of_blocks, dialect, list(schema), short)
            yield _parsed(frame, schema)
    if short:
        notes.append(
            f"{counted(len(short), 'line')} had fewer cells than the header, first line "
            f"{short[0]:,}. The absent cells are missing values."
        )


def _texts(text: TextFile, skip: int, size: int) -> Iterator[str]:
    with text.open() as file:
        for _ in range(skip):
            text.line(file)
        while block := file.read(size) + text.line(file):
            yield block if block.endswith("\n") else block + "\n"


def _attempts(
    blocks: Iterator[str], dialect: Dialect, schema: Schema
) -> Iterator[tuple[str, pl.DataFrame | None]]:
    """Each block with its cells if it is regular. Threads keep polars busy while Python reads."""
    waiting: deque[tuple[str, Future[pl.DataFrame | None]]] = deque()
    with ThreadPoolExecutor(min(_BLOCKS_AHEAD, pl.thread_pool_size())) as pool:
        for block in chain(blocks, [""]):
            if block:
                waiting.append((block, pool.submit(_split_regular, block, dialect, schema)))
            while len(waiting) > (_BLOCKS_AHEAD - 1 if block else 0):
                text, attempt = waiting.popleft()
                yield text, attempt.result()


def _split_regular(block: str, dialect: Dialect, schema: Schema) -> pl.DataFrame | None:
    """The block's cells, if every line is one complete row."""
    if pl.Int64 in schema.values() and _has_leading_zeros(block, dialect):
        raise NotPlainError
    separator, code = dialect.separator, dialect.code
    if separator == " " or (dialect.padded and f'{separator} "' in block):
        return None
    has_quotes = '"' in block
    if has_quotes and not _contains(
        block, rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"\n{code}]*)[\n{code}])*\z'
    ):
        return None
    try:
        frame = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # A short or empty line comes back padded with nulls, and only the separators give it away.
    if not frame.to_series(-1).has_nulls():
        return frame
    between = block.count(separator)
    if has_quotes and pl.String in schema.values():
        inside = frame.select(pl.col(pl.String).str.count_matches(separator, literal=True).sum())
        between -= sum(inside.row(0))
    return frame if between == frame.height * (len(schema) - 1) else None


def _contains(block: str, pattern: str) -> bool:
    """polars' regular expressions are many times quicker than Python's."""
    return bool(pl.Series([block]).str.contains(pattern).item())


def _has_leading_zeros(block: str, dialect: Dialect) -> bool:
    """Whether a cell could be a code such as 007, which a whole number would not keep."""
    return _contains("\n" + block, rf'[{dialect.code}\n" ]0[0-9]+[{dialect.code}\n"]')


def _parsed(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    try:
        return pl.DataFrame([cells.cast(schema.get(cells.name, cells.dtype)) for cells in frame])
    except pl.exceptions.InvalidOperationError:
        raise NotPlainError from None


def _split_irregular(
    rows: Iterator[tuple[int, int, list[str]]],
    until: Callable[[], int],
    dialect: Dialect,
    names: list[str],
    short: list[int],
) -> tuple[pl.DataFrame, int]:
    """The rows that start before line `until()`, and the line that follows them."""
    width = len(names)
    table, places = [], []
    for start, end, cells in rows:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise ValueError(
                f"{dialect.line(start)} has {len(cells)} cells, but the header has {width}. Put "
                f"quotes around values that contain {dialect.separator!r}, or give the line of "
                "the column names with --header-row."
            )
        # In a table of one column, an empty line is how a missing value is written.
        if len(cells) > 1 or width == 1 or "".join(cells).strip():
            if 0 < len(cells) < width:
                short.append(start)
            table.append(cells[:width] + [""] * (width - len(cells)))
            places.append(start)
        if end + 1 >= until():
            break
    columns = dict(zip(names, zip(*table, strict=True), strict=False))
    frame = pl.DataFrame(columns or None, schema=dict.fromkeys(names, pl.String))
    frame = frame.select(pl.all().replace("", None))
    return frame.hstack([pl.Series(PLACE, places, pl.Int64)]), end + 1
