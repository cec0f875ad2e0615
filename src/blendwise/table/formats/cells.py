"""Make one column of the Python values that workbooks and JSON hold."""

import json
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

import polars as pl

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
    if dtype == pl.String:
        values = [v if v is None or type(v) is str else as_text(v) for v in values]
    elif dtype == pl.Datetime:
        values = [datetime(v.year, v.month, v.day) if type(v) is date else v for v in values]
    return pl.Series(name, values, dtype)


def as_text(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    # A further zero keeps a stored 1.234 from looking like a number with a thousands point.
    if type(value) is float and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"
    return "" if value is None else str(value)
