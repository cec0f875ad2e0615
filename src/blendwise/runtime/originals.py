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
        X = X if schema.in_order(X) else X[list(schema.labels(X).values())]
        return _with_categories(schema, X) if schema.container == "pandas" else X
    if schema.container == "sparse" or is_sparse(X):
        return schema.encode(X)
    keeps_text = any(column.format.keep_text for column in schema.described)
    if schema.container == "array" and not keeps_text:
        if isinstance(X, np.ndarray) and X.dtype.kind in "fiub":
            return X
        if schema.numeric:
            return schema.encode(X)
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
    """The values in the training column's type, as far as they fit it."""
    dtype = column.dtype.lower()
    if column.kind == "number" and not column.format.keep_text:
        return _narrowed(column.numbers(values), dtype)
    if dtype.startswith(("int", "uint", "float", "bool")):
        return _narrowed(Column(column.name, "number").numbers(values), dtype)
    if column.kind == "date" and dtype.startswith("date"):
        return np.rint(column.numbers(values) * MILLISECONDS_A_DAY).astype("datetime64[ms]")
    as_is = dtype.startswith("categor")
    restored = [None if is_missing(v) else v if as_is else spelling(v) for v in values]
    return np.array(restored, dtype=object)


def _narrowed(numbers: Array, dtype: str) -> Array:
    """CatBoost takes no category that is a float, and a scaler rounds as its input does."""
    if dtype.startswith(("timedelta", "duration")):
        return np.rint(numbers * 1e6).astype("timedelta64[us]")
    if dtype == "float32":
        return numbers.astype(np.float32)
    is_whole = np.isfinite(numbers).all() and (numbers == np.trunc(numbers)).all()
    if is_whole and dtype.startswith(("int", "uint", "bool")):
        return numbers.astype(bool if dtype.startswith("bool") else np.int64)
    return numbers


def _polars(columns: dict[str, Array]) -> Any:
    import polars

    lists = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
    return polars.DataFrame(lists, nan_to_null=True)


def _pandas(schema: Schema, columns: dict[str, Array]) -> Any:
    import pandas

    frame = pandas.DataFrame(columns)
    frame = frame.where(frame.notna(), np.nan)
    frame = frame if schema.named else frame.set_axis(range(len(columns)), axis=1)
    return _with_categories(schema, frame)


def _with_categories(schema: Schema, frame: Any) -> Any:
    """The pandas frame, with a category wherever the training frame had one."""
    import pandas

    for position, column in enumerate(schema.columns):
        if column.dtype == "category" and frame.dtypes.iloc[position].name != "category":
            frame = frame.copy(deep=False)
            frame.isetitem(position, pandas.Categorical(frame.iloc[:, position].tolist()))
    return frame
