"""A table as its file holds it, whatever the format: names and cells, not yet interpreted."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from ...runtime.messages import message
from .names import find_column, match_columns
from .options import ENCODING, ReadOptions
from .text import is_unicode

type StrPath = str | os.PathLike[str]

# Every batch has this column of line or row numbers. No stripped name can collide with it.
PLACE = " place"


@dataclass
class Source:
    """An opened file.

    `batches(names)` yields frames with at least those columns and `PLACE`, and may add to `notes`.
    Cells are text unless the file itself types them. `unit` is what `PLACE` counts, and `unnamed`
    are the columns whose header is blank. `sheet_choice` says which of several sheets was read.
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
    sheet_choice: str = ""

    def read(self) -> pl.DataFrame:
        """All the cells at once."""
        batches = [batch for batch in self.batches(self.names) if batch.height]
        if not batches:
            raise ValueError(f"{self.file} has column names but no rows.")
        return pl.concat(batches)

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        return find_column(name, self.names, self.file, self.hint)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The file's own spelling of each of these columns that it has."""
        return match_columns(names, self.names, self.file)

    @property
    def hint(self) -> str:
        """The end of an error about an absent column, which the sheet or encoding could explain."""
        return message(t" {self.sheet_choice}") if self.sheet_choice else self.encoding_hint

    @property
    def encoding_hint(self) -> str:
        if self.encoding is None or is_unicode(self.encoding):
            return ""
        return message(t" It was read as {self.encoding}. If its names look wrong, use {ENCODING}.")

    def place(self, number: int) -> str:
        return f"{self.unit} {number:,} of {self.file}"

    def no_rows(self) -> pl.DataFrame:
        return with_places(pl.DataFrame(schema=dict.fromkeys(self.names, pl.String)), first=1)


def with_places(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    """The frame with a `PLACE` column that counts from `first`."""
    return frame.hstack([pl.int_range(first, first + frame.height, eager=True).alias(PLACE)])
