"""Load a whole table, with a large CSV file's plain numbers parsed as it is split.

Holding every cell as text first costs time and memory. So columns that start out as plain numbers
are asked for as numbers, and the file is read again as text if one of them does not stay so.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..values.numerals import Numerals, first_code, plain_numbers
from .source import NotPlainError, Source

SHORTCUT_FROM_BYTES = 1 << 21


@dataclass(frozen=True)
class Loaded:
    """A file's cells. The columns in `parsed` were text in the file, and are numbers here."""

    source: Source
    cells: pl.DataFrame
    parsed: Collection[str] = ()

    def written(self, name: str) -> pl.Series:
        if name not in self.parsed:
            return self.cells[name]
        return pl.concat([piece[name] for piece in self.source.pieces([name])])


def load(source: Source, may_parse: Collection[str]) -> Loaded:
    large = Path(source.file).stat().st_size >= SHORTCUT_FROM_BYTES
    if source.parsed_pieces and large and (types := _plain_types(source, may_parse)):
        with suppress(NotPlainError):
            cells = pl.concat(source.parsed_pieces(types))
            return Loaded(source, cells, {name for name in types if cells[name].dtype != pl.String})
    pieces = list(source.pieces(source.names))
    if not any(piece.height for piece in pieces):
        raise ValueError(f"{source.file} has column names but no rows.")
    return Loaded(source, pl.concat(pieces))


def _plain_types(source: Source, names: Collection[str]) -> dict[str, pl.DataType]:
    """The types of the columns whose first values are numbers beyond doubt."""
    types = {}
    for name, *cells in zip(source.names, *source.first_rows, strict=False):
        text = pl.Series([cell or None for cell in cells], dtype=pl.String)
        if name in names and text.count() and (values := plain_numbers(text)) is not None:
            numerals = Numerals(text, text.is_null(), values)
            if not first_code(numerals) and (values.dtype == pl.Int64 or numerals.marks):
                types[name] = values.dtype
    return types
