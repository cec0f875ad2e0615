"""Rows in any of the containers that users hold them in, without importing those libraries."""

from typing import Any

import numpy as np

from .arrays import Array


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def is_pandas(X: Any) -> bool:
    return hasattr(type(X), "iloc")


def column_names(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return frame.columns.tolist()
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def count_rows(X: Any) -> int:
    return X.shape[0] if is_sparse(X) else len(X)


def take_rows(X: Any, rows: Any) -> Any:
    """Some rows, by positions or a slice, in the container that they came in."""
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if is_pandas(X) else X[rows]


def dense_columns(matrix: Any, columns: Array) -> Array:
    """A copy of some columns. A matrix that is stored by column stays so, which is far quicker."""
    if is_sparse(matrix):
        return matrix[:, columns].toarray()
    return matrix.T.take(columns, axis=0).T if matrix.flags.fnc else matrix.take(columns, axis=1)


def as_array(X: Any) -> Array:
    """An array in which numbers stay numbers, even beside text."""
    array = np.asarray(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers, text or dates.")
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")
