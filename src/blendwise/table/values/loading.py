"""Load all of a file's cells, with plain numbers converted block by block.

Text takes twice the memory of a number, and would be held beside it. So a column that starts with
numbers beyond doubt is converted as it comes, and is read again as text if it does not stay so.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from ..formats.source import Source
from .cells import may_have_nan
from .numerals import PROVING_ROWS, plain_numerals


@dataclass(frozen=True)
class Loaded:
    """A file's cells. The `converted` columns are text in the file, and numbers here."""

    source: Source
    cells: pl.DataFrame
    converted: Collection[str]

    def written(self, name: str) -> pl.Series:
        values = self.cells[name]
        if name not in self.converted:
            return values
        if values.dtype == pl.Int64:
            return values.cast(pl.String)
        return _read_again(self.source, [name])[name]


def load(source: Source, declared: Collection[str]) -> Loaded:
    """The `declared` columns, and all those of a file that comes in one block, stay as they are."""
    blocks = source.filled_batches()
    first = list(islice(blocks, 2))
    # With these options, a number may also be a gap or a date.
    converts = len(first) > 1 and not (source.options.na or source.options.date_format)
    names = [name for name in source.names if converts and name not in declared]
    started = _number_types(first[0].head(PROVING_ROWS), names)
    types, parts = dict(started), []
    for block in chain(first, blocks):
        numbers = _converted(block, types)
        types = {name: types[name] for name in numbers}
        parts.append(pl.DataFrame({column.name: column for column in block} | numbers))
    if failed := [name for name in started if name not in types]:
        text = _read_again(source, failed)
        parts = [pl.DataFrame([each for each in part if each.name not in text]) for part in parts]
        return Loaded(source, pl.concat(parts).hstack(text), types)
    return Loaded(source, pl.concat(parts), types)


def _number_types(head: pl.DataFrame, names: list[str]) -> dict[str, pl.DataType]:
    """The columns that start with whole numbers, or with fractions that prove a decimal point."""
    types: dict[str, pl.DataType] = {}
    for name in names:
        text = head[name].alias("")
        numerals = plain_numerals(text) if text.dtype == pl.String and text.count() else None
        if numerals and numerals.marks:
            types[name] = pl.Float64()
        elif numerals and numerals.values(".").dtype == pl.Int64:
            types[name] = pl.Int64()
    return types


def _converted(block: pl.DataFrame, types: Mapping[str, pl.DataType]) -> dict[str, pl.Series]:
    """Those of the columns that hold only such numbers in this block too."""
    converted = {}
    for name, dtype in types.items():
        text = block[name]
        numbers = text.cast(dtype, strict=False)
        if dtype == pl.Int64:
            is_plain = numbers.cast(pl.String).equals(text)  # Unlike 007 or +1.
        else:
            is_plain = numbers.null_count() == text.null_count() and not may_have_nan(numbers)
        if is_plain:
            converted[name] = numbers
    return converted


def _read_again(source: Source, names: list[str]) -> pl.DataFrame:
    noted = len(source.notes)
    blocks = [pl.DataFrame([block[name] for name in names]) for block in source.batches(names)]
    del source.notes[noted:]
    return pl.concat(blocks)
