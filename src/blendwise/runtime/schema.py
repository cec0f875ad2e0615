"""The columns that a model needs, and the way from any table to one matrix of numbers."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .arrays import Array, require
from .columns import IGNORED, KINDS, UNREADABLE, Column
from .rows import as_array, column_names, count_rows, is_frame, is_pandas, is_sparse
from .wording import listed, quoted

CONTAINERS = ("pandas", "polars", "array", "sparse", "sequence")
MOST_PRINTED_NAMES = 200


@dataclass(frozen=True, eq=False)
class Schema(Mapping[str, Column]):
    """A mapping from the name of each needed column to what the model knows of it.

    The matrix has one number for each of the `width` training columns, in order, then the extra
    numbers of dates and texts, and last the scores of texts. A sparse matrix may have millions of
    columns, all numbers, so none of those is `described`. `container` is what the training rows
    came in. A user's own member may read any column, so with one of those, `needs_all` is set, and
    the columns that the user asked to ignore are `dropped` from the table beforehand.
    """

    described: tuple[Column, ...]
    width: int
    container: str
    named: bool
    needs_all: bool
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.container in CONTAINERS, f"unknown container {self.container!r}")
        described = 0 if self.container == "sparse" else self.width
        require(0 < self.width < 2**31 and len(self.described) == described, "uneven columns")

    def __getitem__(self, name: str) -> Column:
        return self.columns[self._needed[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._needed)

    def __len__(self) -> int:
        return len(self._needed) if self.described else self.width

    def __repr__(self) -> str:
        """The columns of each kind with their formats, and those left out for each reason."""
        if not self.described:
            return f"Numbers ({self.width:,}): a sparse matrix"
        lines = []
        for kind, title in KINDS.items():
            if used := [c for c in self.described if c.kind == kind and not c.left_out]:
                lines.append(listing(f"{title} ({len(used):,})", used))
        unused = [
            *self.described,
            *(Column(name, "text", left_out=IGNORED) for name in self.dropped),
        ]
        for reason in dict.fromkeys(column.left_out for column in unused if column.left_out):
            lines.append(
                listing(f"Left out ({reason})", [c for c in unused if c.left_out == reason])
            )
        return "\n".join(lines)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.described or tuple(Column(name, "number") for name in self.names)

    @cached_property
    def _needed(self) -> dict[str, int]:
        return {c.name: i for i, c in enumerate(self.columns) if self.needs_all or not c.left_out}

    @cached_property
    def names(self) -> list[str]:
        return [c.name for c in self.described] or [f"x{i}" for i in range(self.width)]

    @cached_property
    def numeric(self) -> bool:
        return all(column.kind == "number" for column in self.described)

    @cached_property
    def matrix_width(self) -> int:
        return len(self.owners) if self.described else self.width

    @cached_property
    def owners(self) -> Array:
        """For each column of the matrix, the position of the table's column that it describes."""
        extras = [0 if column.left_out else column.extras for column in self.columns]
        scores = [len(c.scorer.offsets) if c.scorer else 0 for c in self.columns]
        positions = np.arange(self.width)
        return np.concatenate([positions, positions.repeat(extras), positions.repeat(scores)])

    @cached_property
    def texts(self) -> list[int]:
        """The positions of the text columns that are not left out."""
        return [i for i, c in enumerate(self.described) if c.kind == "text" and not c.left_out]

    @cached_property
    def _places(self) -> dict[int, Array]:
        """For each column that has more than one number, where they all are in the matrix."""
        owners = sorted(set(self.owners[self.width :].tolist()))
        return {position: np.flatnonzero(self.owners == position) for position in owners}

    def accept(self, X: Any) -> Any:
        """A frame, a list of dicts, an array or a sparse matrix that can be sliced by rows."""
        if self.named and is_pandas(X) and X.ndim == 1 and X.index.isin(self.names).any():
            return [X.to_dict()]
        if isinstance(X, Mapping) and not is_sparse(X):
            values = [X[name] for name in self._needed if name in X]
            columns = values and all(isinstance(each, list | tuple | np.ndarray) for each in values)
            return self._records(X) if columns else [X]
        if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
            return list(X)
        if is_frame(X) and self.named:
            return X
        if not is_frame(X):
            kind, X = type(X).__name__, X.tocsr() if is_sparse(X) else as_array(X)
            if not X.shape:
                raise ValueError(
                    f"Expected a frame, an array, a dict or a list of dicts; got {kind}."
                )
        if self.container == "sequence" and len(X.shape) == 1:
            return X[:, None]
        if len(X.shape) != 2:
            raise ValueError(
                f"Expected a 2D table of rows and columns, got shape {X.shape}. "
                "Reshape your data with X.reshape(1, -1) if it is one row."
            )
        if X.shape[1] != self.width:
            raise ValueError(
                f"X has {X.shape[1]} features, but the model is expecting {self.width} "
                "features as input."
            )
        return X

    def _records(self, columns: Mapping[str, Any]) -> list[dict[str, Any]]:
        lengths = {name: len(columns[name]) for name in self._needed if name in columns}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}.")
        rows = zip(*(columns[name] for name in lengths), strict=True)
        return [dict(zip(lengths, row, strict=True)) for row in rows]

    def encode(self, X: Any, order: Literal["C", "K"] = "C") -> Any:
        """The matrix of accepted rows. It is sparse only if the training rows were.

        It is stored by row, or with the `order` "K" in whichever way saves a copy.
        """
        if self.container == "sparse":
            from scipy.sparse import csr_matrix

            return csr_matrix(X if is_sparse(X) else self._dense(X), dtype=np.float64)
        return np.asarray(self._dense(X.toarray() if is_sparse(X) else X), order=order)

    def _dense(self, X: Any) -> Array:
        if isinstance(X, list) and len(X) == 1 and not self._places:
            try:
                row = X[0]
                return np.array([[f(row[name]) if f else np.nan for name, f in self._converters]])
            except (KeyError, *UNREADABLE):
                pass  # The general path below names the column at fault.
        if not isinstance(X, list) and self._is_matrix(X):
            values = X.to_numpy() if is_pandas(X) else np.asarray(X)
            if values.dtype.kind in "fiub":
                return values.astype(np.float64, copy=False)
        if is_pandas(X) and len(X) == 1:
            # pandas takes far longer to give a column than all the cells of one row.
            cells = dict(zip(column_names(X), X.to_numpy(object)[0], strict=True))
            return self._dense(
                [{self.names[i]: cells[label] for i, label in self.labels(X).items()}]
            )
        matrix = np.full((len(self.owners), count_rows(X)), np.nan)
        for position, values in self.values_in(X).items():
            if position in self._places:
                matrix[self._places[position]] = self.columns[position].describe(values).T
            else:
                matrix[position] = self.columns[position].numbers(values)
        return matrix.T

    def _is_matrix(self, X: Any) -> bool:
        """Whether accepted rows, if they hold only numbers, are the matrix as they stand."""
        if not (self._plain_numbers and self.in_order(X)):
            return False
        # polars gives a duration in its own unit, which only a model in format 1 has learned.
        if hasattr(type(X), "with_columns") and self.columns[0].format.tidy:
            return not any(dtype.is_temporal() for dtype in X.dtypes)
        return True

    @cached_property
    def _plain_numbers(self) -> bool:
        return self.numeric and not any(column.format.missing for column in self.described)

    @cached_property
    def _converters(self) -> list[tuple[str, Any]]:
        return [(c.name, c.convert if c.name in self._needed else None) for c in self.columns]

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, tuple(getattr(self, field.name) for field in fields(self))

    def in_order(self, X: Any) -> bool:
        """Whether accepted rows have just the training columns, each in its place."""
        if not is_frame(X):
            return True
        if self.named:
            return column_names(X) == self.names
        return not self._is_reordered(column_names(X))

    def _is_reordered(self, labels: list[Any]) -> bool:
        """Whether these are the training frame's labels 0, 1, 2... in another order."""
        numbers = list(range(self.width))
        return self.container == "pandas" and labels != numbers and set(labels) == set(numbers)

    def values_in(self, X: Any) -> dict[int, Any]:
        """The values of each needed column of accepted rows, by the column's position."""
        if isinstance(X, list):
            try:
                return {i: [row[name] for row in X] for name, i in self._needed.items()}
            except KeyError as error:
                raise self._absent(error.args[0]) from None
        if is_frame(X):
            return {i: X[label].to_numpy() for i, label in self.labels(X).items()}
        return {i: X[:, i] for i in self._needed.values()}

    def texts_in(self, X: Any) -> list[list[str]]:
        """The values of each of the `texts` columns, as their words are read from them."""
        values = self.values_in(self.accept(X)) if self.texts else {}
        return [self.columns[position].texts(values[position]) for position in self.texts]

    def labels(self, frame: Any) -> dict[int, Any]:
        """The frame's label for each needed column, by the column's position."""
        labels = column_names(frame)
        if not (self.named or self._is_reordered(labels)):
            return {i: labels[i] for i in self._needed.values()}
        by_name = {str(label): label for label in labels}
        for name in self._needed:
            if name not in by_name:
                raise self._absent(name)
            if len(by_name) < len(labels) and labels.count(by_name[name]) > 1:
                raise ValueError(f'Column "{name}" appears more than once.')
        return {i: by_name[name] for name, i in self._needed.items()}

    def _absent(self, name: str) -> ValueError:
        return ValueError(f'Column "{name}" is missing. The model needs: {listed(self)}.')


def listing(title: str, columns: list[Column]) -> str:
    """Lines break between columns only, so that each name can be searched for and copied."""
    names = (f"{quoted(c.name)} ({c.format})".removesuffix(" ()") for c in columns)
    text = listed((name.replace(" ", "\0") for name in names), MOST_PRINTED_NAMES)
    lines = textwrap.TextWrapper(
        width=100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return lines.fill(f"{title}: {text}").replace("\0", " ")
