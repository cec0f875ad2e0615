"""Load a whole table."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from .source import Source


@dataclass(frozen=True)
class Loaded:
    cells: pl.DataFrame
    parsed: Collection[str] = ()

    def written(self, name: str) -> pl.Series:
        return self.cells[name]


def load(source: Source, may_parse: Collection[str]) -> Loaded:
    return Loaded(source.read())
