"""One column of cells, the kind that the user declared for it, and its missing values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from ...runtime.messages import Message, option
from ...runtime.parsing import MISSING_AMONG_NUMBERS
from ...runtime.wording import examples, quoted
from ..formats import limits
from ..formats.cells import as_text
from ..formats.source import ROW_NUMBER, ReadOptions, Source

MICROSECONDS_A_SECOND = 1_000_000
# Each kind that `columns=` takes, and the command line's option for it.
KIND_OPTIONS = {
    "number": "--number",
    "category": "--categorical",
    "text": "--text",
    "date": "--date",
    "ignore": "--drop",
}


def declared_kinds(columns: Any, find: Callable[[str], str]) -> dict[str, str]:
    """The user's `columns=`, checked, under the names that `find` gives."""
    if not isinstance(columns, Mapping | None):
        raise ValueError(f'columns must be a dict such as {{"zip": "category"}}; got {columns!r}.')
    for name, kind in (columns or {}).items():
        has_format = kind in ("number:.", "number:,") or str(kind).startswith("date:")
        if not has_format and kind not in list(KIND_OPTIONS):
            raise ValueError(
                f"columns gives {quoted(name)} the kind {kind!r}. The kinds are "
                f'{examples(KIND_OPTIONS, most=5)}, "number:MARK" and "date:FORMAT".'
            )
    return {find(str(name)): kind for name, kind in (columns or {}).items()}


def column_option(name: str, setting: str) -> Message:
    """How each front declares the kind of a column."""
    kind, _, format = setting.partition(":")
    flags = f"{KIND_OPTIONS[kind]} {quoted(name)}"
    if format:
        flags = f"{'--date-format' if kind == 'date' else '--decimal'} {quoted(format)}"
    return option(f"columns={{{quoted(name)}: {quoted(setting)}}}", flags)


@dataclass(frozen=True)
class Cells:
    """One column of some rows, with the `options` for reading it and any `kind` that the user gave.

    `values` has no name, because polars takes some names for patterns. `place` says where the
    value at a position stands. `decimal` is the mark of fractions that were text in the file.
    """

    name: str
    values: pl.Series
    place: Callable[[int], str]
    options: ReadOptions = field(default_factory=ReadOptions)
    kind: str = ""
    decimal: str = ""

    @classmethod
    def of_file(cls, source: Source, batch: pl.DataFrame, name: str) -> Self:
        """A column of one of the source's batches."""
        values = _simplified(batch[name].alias(""))
        cells = cls(name, values, lambda row: source.place(batch[ROW_NUMBER][row]), source.options)
        most = limits.MAX_CELL_CHARACTERS
        if values.dtype == pl.String and _longest(values.str.len_bytes()) > most:
            lengths = values.str.len_chars()
            subject = f"{cells.describe(lengths.arg_max() or 0)}, a cell that"
            limits.check(_longest(lengths), most, "characters", subject)
        return cells

    def declared(self, setting: str) -> Self:
        """The same cells with a value of `columns=`, such as "date:%d/%m/%Y", applied."""
        kind, _, detail = setting.partition(":")
        changes: dict[str, Any] = {"date_format" if kind == "date" else "decimal": detail}
        options = replace(self.options, **changes) if detail else self.options
        return replace(self, kind=kind, options=options)

    def describe(self, position: int) -> str:
        """The start of a message about one value."""
        value = quoted(self.values[position])
        return f"Column {quoted(self.name)} has {value} in {self.place(position)}"


def _longest(lengths: pl.Series) -> int:
    longest = lengths.max()
    return longest if isinstance(longest, int) else 0


def _simplified(values: pl.Series) -> pl.Series:
    """Any column as Int64, Float64, Boolean, Datetime or String. A duration becomes seconds."""
    dtype = values.dtype
    if dtype in (pl.String, pl.Boolean):
        return values
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else values.cast(pl.String)
    if dtype.is_numeric():
        values = values.cast(pl.Float64)
        return values.fill_nan(None) if may_have_nan(values) else values
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / MICROSECONDS_A_SECOND
    return as_text(values)


def may_have_nan(values: pl.Series) -> bool:
    """False if there is no NaN. It is far quicker than `is_nan` on a thousand short columns."""
    return math.isnan(values.sum())


def with_nulls(values: pl.Series, where: pl.Series) -> pl.Series:
    """`values` with nulls at the positions that `where` marks."""
    where = where.fill_null(False)
    return values.set(where, None) if where.any() else values


def are_missing(words: pl.Series, na: Sequence[str]) -> pl.Series:
    """Which of these stripped cells mean "no value" in a column of numbers or dates."""
    spellings = [*MISSING_AMONG_NUMBERS, *(word.lower() for word in na)]
    return words.str.to_lowercase().is_in(spellings).fill_null(True)


def without_missing_codes(values: pl.Series, na: Sequence[str]) -> pl.Series:
    """Numbers with nulls for those, such as -999, that the user named as missing."""
    if not na or not values.dtype.is_numeric():
        return values
    codes = pl.Series(list(na)).cast(pl.Float64, strict=False)
    return with_nulls(values, values.cast(pl.Float64).is_in(codes.implode()))


def map_distinct(words: pl.Series, distinct: pl.Series, results: pl.Series) -> pl.Series:
    """Map each word to the result at its position in `distinct`, and any other word to null."""
    if not len(distinct):
        return results.clear(len(words))
    return words.replace_strict(distinct, results, default=None, return_dtype=results.dtype)
