"""Bring the many types that files store down to whole number, number, boolean, date and text."""

from dataclasses import dataclass

import polars as pl

from ...runtime.wording import quoted
from ..formats import limits
from ..formats.source import PLACE, Source


@dataclass(frozen=True)
class Cells:
    """One column of a piece, able to say where each of its values stands.

    `values` has no name, because polars takes some names for patterns.
    """

    name: str
    values: pl.Series
    places: pl.Series
    source: Source

    def describe(self, position: int) -> str:
        place = self.source.place(self.places[position])
        return f"Column {quoted(self.name)} has {quoted(self.values[position])} in {place}"


def cells_of(piece: pl.DataFrame, name: str, source: Source) -> Cells:
    values = _simplified(piece[name].alias(""))
    cells = Cells(name, values, piece[PLACE], source)
    if values.dtype == pl.String and _longest(values.str.len_bytes()) > limits.MAX_CELL_CHARACTERS:
        lengths = values.str.len_chars()
        subject = f"{cells.describe(lengths.arg_max() or 0)}, a cell that"
        limits.check(_longest(lengths), limits.MAX_CELL_CHARACTERS, "characters", subject)
    return cells


def _longest(lengths: pl.Series) -> int:
    longest = lengths.max()
    return longest if isinstance(longest, int) else 0


def _simplified(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype in (pl.String, pl.Boolean):
        return values
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else values.cast(pl.String)
    if dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    return as_text(values)


def as_text(values: pl.Series) -> pl.Series:
    """Any column as text."""
    if values.dtype == pl.Binary or values.dtype == pl.Duration or values.dtype.is_nested():
        from ..formats.cells import to_column

        return to_column(values.name, values.to_list(), pl.String())
    text = values.cast(pl.String)
    if values.dtype == pl.Datetime:
        return text.str.replace(r"( 00:00:00)?\.0+$", "")
    return text


def as_flat(values: pl.Series) -> pl.Series:
    """Numbers and booleans as they are, and anything else as text."""
    values = values.alias("")
    return values if values.dtype.is_numeric() or values.dtype == pl.Boolean else as_text(values)
