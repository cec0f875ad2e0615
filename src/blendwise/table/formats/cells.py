"""Convert cells: the Python values of workbooks and JSON to a column, and any column to text."""

import json
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

import polars as pl

from ...runtime.parsing import PADDING

# A float holds every whole number up to this.
_EXACT_FLOATS = 2**53


def column_type(types: Collection[type]) -> pl.DataType:
    """The type that holds values of all these types. A mixture is text."""
    types = set(types) - {type(None)}
    if types == {bool}:
        return pl.Boolean()
    if types == {int}:
        return pl.Int64()
    if types and types <= {int, float}:
        return pl.Float64()
    if types and types <= {date, datetime}:
        return pl.Datetime("us")
    return pl.String()


def exact(value: Any) -> Any:
    """A whole number as an int, or as text where a number column would round it."""
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return int(value)
    if type(value) is int and abs(value) > _EXACT_FLOATS:
        return str(value)
    return value


def to_column(name: str, values: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    """The values as a column of a type from `column_type`."""
    if dtype == pl.String:
        values = [v if v is None or type(v) is str else cell_text(v) for v in values]
    elif dtype == pl.Datetime:
        values = [datetime(v.year, v.month, v.day) if type(v) is date else v for v in values]
    return pl.Series(name, values, dtype)


def cell_text(value: Any) -> str:
    """One value as text, with nested values and booleans in JSON."""
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    # A further zero keeps a stored 1.234 from looking like a number with a thousands point.
    if type(value) is float and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"
    return "" if value is None else str(value)


def as_text(values: pl.Series) -> pl.Series:
    """Any column as text."""
    if values.dtype == pl.Binary or values.dtype == pl.Duration or values.dtype.is_nested():
        return to_column(values.name, values.to_list(), pl.String())
    text = values.cast(pl.String)
    if values.dtype == pl.Datetime:
        return text.str.replace(r"( 00:00:00)?\.0+$", "")
    return text


def stripped(values: pl.Series) -> pl.Series:
    return values.str.strip_chars(PADDING)
