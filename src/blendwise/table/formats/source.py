"""A table as its file holds it, whatever the format: names and cells, not yet interpreted."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from .options import ReadOptions

type StrPath = str | os.PathLike[str]

# Every piece has this column of line or row numbers. No stripped name can collide with it.
PLACE = " place"


class NotPlainError(Exception):
    """A column that was asked for as numbers holds something else."""


@dataclass
class Source:
    """An opened file.

    `pieces(names)` yields frames with at least those columns and `PLACE`, and may add to `notes`.
    Cells are text unless the file itself types them. A delimited file also offers its
    `first_rows`, and `parsed_pieces(types)`, which gives columns as numbers where it safely can.
    """

    file: str
    options: ReadOptions
    names: list[str]
    pieces: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    notes: list[str]
    unit: str = "row"
    separator: str | None = None
    encoding: str | None = None
    unnamed: list[str] = field(default_factory=list)
    first_rows: list[list[str]] = field(default_factory=list)
    parsed_pieces: Callable[[Mapping[str, pl.DataType]], Iterator[pl.DataFrame]] | None = None

    def place(self, number: int) -> str:
        return f"{self.unit} {number:,} of {self.file}"

    def no_rows(self) -> pl.DataFrame:
        return with_places(pl.DataFrame(schema=dict.fromkeys(self.names, pl.String)), 1)


def with_places(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    return frame.hstack([pl.int_range(first, first + frame.height, eager=True).alias(PLACE)])
