"""Rows as the user's own estimators were fitted on them, whatever they now come in."""

from typing import Any

import numpy as np

from .arrays import Array
from .columns import MILLISECONDS_A_DAY, Column, is_missing, spelling
from .rows import is_frame, is_sparse
from .schema import Schema


def as_original(schema: Schema, X: Any) -> Any:
    """Accepted rows in the container of the training rows."""
    if is_frame(X) and type(X).__module__.startswith(schema.container):
        return X if schema.in_order(X) else X[list(schema.labels(X).values())]
    if schema.container == "sparse" or is_sparse(X):
        return schema.encode(X)
    keeps_text = any(column.format.keep_text for column in schema.described)
    if schema.container == "array" and schema.numeric and not keeps_text:
        return X if isinstance(X, np.ndarray) and X.dtype.kind in "fiub" else schema.encode(X)
    columns = {
        schema.names[position]: _restored(schema.columns[position], values)
        for position, values in schema.values_in(X).items()
    }
    if schema.container == "sequence":
        return columns[schema.names[0]]
    if schema.container == "array":
        return np.column_stack([np.asarray(each, dtype=object) for each in columns.values()])
    return _polars(columns) if schema.container == "polars" else _pandas(schema, columns)


def _restored(column: Column, values: Any) -> Array:
    dtype = column.dtype.lower()
    if column.kind == "number" and not column.format.keep_text:
        numbers = column.numbers(values)
        flags = dtype.startswith("bool") and not np.isnan(numbers).any()
        return numbers.astype(bool) if flags else numbers
    if column.kind == "date" and dtype.startswith("date"):
        return np.rint(column.numbers(values) * MILLISECONDS_A_DAY).astype("datetime64[ms]")
    as_is = dtype.startswith("categor")
    restored = [None if is_missing(v) else v if as_is else spelling(v) for v in values]
    return np.array(restored, dtype=object)


def _polars(columns: dict[str, Array]) -> Any:
    import polars

    lists = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
    return polars.DataFrame(lists, nan_to_null=True)


def _pandas(schema: Schema, columns: dict[str, Array]) -> Any:
    import pandas

    frame = pandas.DataFrame(columns)
    frame = frame.where(frame.notna(), np.nan)
    frame = frame.astype({c.name: "category" for c in schema.columns if c.dtype == "category"})
    return frame if schema.named else frame.set_axis(range(len(columns)), axis=1)
