"""The columns that a model needs, and the way from any table to one matrix of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, is_sparse, require
from .columns import Column, is_missing, spelling

CONTAINERS = ("pandas", "polars", "array", "sparse", "sequence")


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def column_names(frame: Any) -> list[Any]:
    if hasattr(type(frame), "iloc"):
        return frame.columns.tolist()
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def column_values(series: Any) -> Array:
    return series.to_numpy()


def count_rows(X: Any) -> int:
    return X.shape[0] if is_sparse(X) else len(X)


def take_rows(X: Any, rows: Any) -> Any:
    """Some rows, by positions or a slice, in the container that they came in."""
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(type(X), "iloc") else X[rows]


def as_array(X: Any) -> Array:
    """An array in which numbers stay numbers, even beside text."""
    array = np.asarray(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers, text or dates.")
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


@dataclass(frozen=True, eq=False)
class Schema(Mapping[str, Column]):
    """A mapping from the name of each needed column to what the model knows of it.

    The matrix has one number for every training column, in order, and then the extra numbers of
    dates and texts. `container` is what the training rows came in. A user's own member may read
    any column, so with one of those, `needs_all` is set.
    """

    columns: tuple[Column, ...]
    container: str
    named: bool
    needs_all: bool

    def __post_init__(self) -> None:
        require(self.container in CONTAINERS, f"unknown container {self.container!r}")

    def __getitem__(self, name: str) -> Column:
        return self.columns[self._needed[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._needed)

    def __len__(self) -> int:
        return len(self._needed)

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{name}: {column.kind}' for name, column in self.items())})"

    @cached_property
    def _needed(self) -> dict[str, int]:
        return {c.name: i for i, c in enumerate(self.columns) if self.needs_all or not c.left_out}

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def numeric(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    @cached_property
    def owners(self) -> Array:
        """For each column of the matrix, the position of the table's column that it describes."""
        extras = [0 if column.left_out else column.extras for column in self.columns]
        positions = np.arange(len(self.columns))
        return np.concatenate([positions, np.repeat(positions, extras)])

    @cached_property
    def _described(self) -> list[int]:
        return sorted(set(self.owners[len(self.columns) :].tolist()))

    def accept(self, X: Any) -> Any:
        """A frame, a list of dicts, an array or a sparse matrix that can be sliced by rows."""
        if isinstance(X, Mapping) and not is_sparse(X):
            values = [X[name] for name in self._needed if name in X]
            if values and isinstance(values[0], list | tuple | np.ndarray):
                return [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
            return [X]
        if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
            return list(X)
        if is_frame(X) and self.named:
            return X
        if not is_frame(X):
            X = X.tocsr() if is_sparse(X) else as_array(X)
        if self.container == "sequence" and len(X.shape) == 1:
            return X[:, None]
        if len(X.shape) != 2:
            raise ValueError(
                f"Expected a 2D table of rows and columns, got shape {X.shape}. "
                "Reshape your data with X.reshape(1, -1) if it is one row."
            )
        if X.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {X.shape[1]} features, but the model is expecting {len(self.columns)} "
                "features as input."
            )
        return X

    def encode(self, X: Any) -> Any:
        """The matrix of accepted rows. It is sparse only if the training rows were."""
        if self.container == "sparse":
            from scipy.sparse import csr_matrix

            return csr_matrix(X if is_sparse(X) else self._dense(X), dtype=np.float64)
        return self._dense(X.toarray() if is_sparse(X) else X)

    def _dense(self, X: Any) -> Array:
        if isinstance(X, list) and len(X) == 1 and not self._described:
            try:
                row = X[0]
                return np.array([[f(row[name]) if f else np.nan for name, f in self._converters]])
            except (KeyError, TypeError, ValueError, OverflowError):
                pass  # The general path below names the column at fault.
        if self.numeric and not isinstance(X, list) and self._in_order(X):
            values = X.to_numpy() if hasattr(type(X), "iloc") else np.asarray(X)
            if values.dtype.kind in "fiub":
                return np.ascontiguousarray(values, dtype=np.float64)
        columns = self._values(X)
        matrix = np.full((len(self.owners), count_rows(X)), np.nan)
        for position, values in columns.items():
            matrix[position] = self.columns[position].numbers(values)
        for position in self._described:
            extras = np.flatnonzero(self.owners == position)[1:]
            matrix[extras] = self.columns[position].describe(columns[position], matrix[position]).T
        return np.ascontiguousarray(matrix.T)

    @cached_property
    def _converters(self) -> list[tuple[str, Any]]:
        return [(c.name, c.convert if c.name in self._needed else None) for c in self.columns]

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.columns, self.container, self.named, self.needs_all)

    def _in_order(self, X: Any) -> bool:
        return not (is_frame(X) and self.named) or column_names(X) == self.names

    def _values(self, X: Any) -> dict[int, Any]:
        """The values of each needed column of accepted rows, by the column's position."""
        if isinstance(X, list):
            try:
                return {i: [row[name] for row in X] for name, i in self._needed.items()}
            except KeyError as error:
                raise self._absent(error.args[0]) from None
        if is_frame(X):
            return {i: column_values(X[label]) for i, label in self._labels(X).items()}
        return {i: X[:, i] for i in self._needed.values()}

    def _labels(self, frame: Any) -> dict[int, Any]:
        labels = column_names(frame)
        if not self.named:
            return {i: labels[i] for i in self._needed.values()}
        by_name = {str(label): label for label in labels}
        for name in self._needed:
            if name not in by_name:
                raise self._absent(name)
            if len(by_name) < len(labels) and labels.count(by_name[name]) > 1:
                raise ValueError(f'Column "{name}" appears more than once.')
        return {i: by_name[name] for name, i in self._needed.items()}

    def _absent(self, name: str) -> ValueError:
        return ValueError(f'Column "{name}" is missing. The model needs: {listed(list(self))}.')

    def original(self, X: Any) -> Any:
        """Accepted rows in the container that the members were fitted on."""
        if is_frame(X) and type(X).__module__.startswith(self.container):
            return X if self._in_order(X) else X[list(self._labels(X).values())]
        if self.container == "sparse" or is_sparse(X):
            return self.encode(X)
        if self.container == "array" and self.numeric:
            return X if isinstance(X, np.ndarray) and X.dtype.kind in "fiub" else self._dense(X)
        columns = {self.names[i]: self._restore(i, each) for i, each in self._values(X).items()}
        if self.container == "sequence":
            return columns[self.names[0]]
        if self.container == "array":
            return np.column_stack([np.asarray(each, dtype=object) for each in columns.values()])
        return self._frame(columns)

    def _restore(self, position: int, values: Any) -> Array:
        column = self.columns[position]
        if column.kind == "number":
            numbers = column.numbers(values)
            flags = column.dtype.lower().startswith("bool") and not np.isnan(numbers).any()
            return numbers.astype(bool) if flags else numbers
        if column.kind == "date" and column.dtype.lower().startswith("date"):
            return np.rint(column.numbers(values) * 86_400_000).astype("datetime64[ms]")
        as_is = column.dtype.lower().startswith("categor")
        restored = [None if is_missing(v) else v if as_is else spelling(v) for v in values]
        return np.array(restored, dtype=object)

    def _frame(self, columns: dict[str, Array]) -> Any:
        if self.container == "polars":
            import polars

            lists = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
            return polars.DataFrame(lists, nan_to_null=True)
        import pandas

        frame = pandas.DataFrame(columns)
        frame = frame.where(frame.notna(), np.nan)
        frame = frame.astype({c.name: "category" for c in self.columns if c.dtype == "category"})
        return frame if self.named else frame.set_axis(range(len(columns)), axis=1)


def listed(names: Sequence[Any] | Array, most: int = 30) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
