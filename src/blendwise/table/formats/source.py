"""An opened table, whatever its format, and the options with which it is read."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from ...runtime.messages import message, option
from .names import find_column, match_columns

type StrPath = str | os.PathLike[str]

# Every batch has this column of line or row numbers. No stripped name can collide with it.
ROW_NUMBER = " row number"

ENCODING = option("encoding=", "--encoding")
HEADER_ROW = option("header_row=", "--header-row")
NO_HEADER = option("no_header=True", "--no-header")
SHEET = option("sheet=", "--sheet")
DECIMAL = option("decimal=", "--decimal")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is the command-line option of the same name."""

    sheet: str | None = None  # A name, or a number from 1.
    header_row: int | None = None  # The line or row of the column names, from 1.
    no_header: bool = False
    encoding: str | None = None
    na: Sequence[str] = ()  # Further spellings of a missing value.
    date_format: str | None = None  # In `strptime` codes.
    decimal: str | None = None  # For values such as 1.234, which read both ways.

    def __post_init__(self) -> None:
        spellings = [self.na] if isinstance(self.na, str) else self.na or ()
        object.__setattr__(self, "na", tuple(str(word).strip() for word in spellings))
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(message(t"{HEADER_ROW} counts from 1, but got {self.header_row}."))
        if self.header_row and self.no_header:
            raise ValueError(
                message(t"{HEADER_ROW} and {NO_HEADER} contradict each other. Give one.")
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(message(t'{DECIMAL} must be "." or ",", but got "{self.decimal}".'))
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding or "utf-8")
        except LookupError:
            usual = "Usual ones are utf-8, utf-16, cp1252, gbk and big5."
            raise ValueError(
                message(t'{ENCODING} "{self.encoding}" is not known. {usual}')
            ) from None


@dataclass
class Source:
    """An opened file: its column names, and its cells as it holds them.

    Attributes
    ----------
    batches : callable
        Given some of the `names`, yields frames with at least those columns and `ROW_NUMBER`.
        Cells are text unless the file itself types them.
    notes : list of str
        What was skipped or assumed. Going through the batches may add to it.
    unit : str
        What `ROW_NUMBER` counts: "row", "line" or "record".
    unnamed : list of str
        The columns whose header is blank.
    assumptions : list of str
        The choices of a sheet, a header row or an encoding, each with the option that changes it.
    """

    file: str
    options: ReadOptions
    names: list[str]
    batches: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    notes: list[str]
    unit: str = "row"
    separator: str | None = None
    encoding: str | None = None
    unnamed: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def filled_batches(self) -> Iterator[pl.DataFrame]:
        """The batches of all columns that have rows, of which there must be one."""
        batches = (batch for batch in self.batches(self.names) if batch.height)
        if (first := next(batches, None)) is None:
            raise ValueError(f"{self.file} has column names but no rows.")
        yield first
        yield from batches

    def read(self) -> pl.DataFrame:
        """All the cells at once."""
        return pl.concat(self.filled_batches())

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        return find_column(name, self.names, self.file, self.hint)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The file's own spelling of each of these columns that it has."""
        return match_columns(names, self.names, self.file)

    @property
    def hint(self) -> str:
        """The end of an error about an absent column, which the `assumptions` could explain."""
        hint = ""
        for assumption in self.assumptions:
            hint = message(t"{hint} {assumption}")
        return hint

    def place(self, number: int) -> str:
        return f"{self.unit} {number:,} of {self.file}"

    def empty_batch(self) -> pl.DataFrame:
        return with_row_numbers(pl.DataFrame(schema=dict.fromkeys(self.names, pl.String)), first=1)


def with_row_numbers(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    """The frame with a `ROW_NUMBER` column that counts from `first`."""
    return frame.hstack([pl.int_range(first, first + frame.height, eager=True).alias(ROW_NUMBER)])
