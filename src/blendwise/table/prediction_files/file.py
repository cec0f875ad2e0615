"""Read and write one file of members' predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.wording import counted, examples, quoted
from ..formats.names import match_columns, name_key
from ..formats.opening import check_input, open_source
from ..formats.options import ReadOptions
from ..formats.source import StrPath
from ..formats.writing import write_table
from ..values.reading import Table, read_table
from .columns import class_scores, group_columns

# A file with this column states which rows of the truth it covers, so it may cover only some.
# The second name is for tables whose ID is itself called "row".
_ROW_NAMES = ("row", "held_out_row")
_BOOKKEEPING = ("fold", "kfold", "index", "__index_level_0__", "unnamed: 0")


@dataclass(frozen=True)
class PredictionFile:
    """One file's members. "" is the member of a file that does not name it."""

    path: Path
    members: dict[str, np.ndarray]
    ids: pl.Series | None = None
    rows: pl.Series | None = None

    @property
    def height(self) -> int:
        return len(next(iter(self.members.values())))


@dataclass(frozen=True)
class Reader:
    """Reads the prediction files that go with one truth table."""

    truth: pl.DataFrame
    target: str
    classes: Sequence[Any] | None
    positive: int
    id_column: str | None
    options: ReadOptions
    notes: list[str]

    def read(self, path: Path) -> PredictionFile:
        if path.suffix.lower() == ".npy":
            return PredictionFile(path, self._array_members(_load_array(path), path))
        source = open_source(path, self.options)
        own = [name for name in (self.id_column, *_ROW_NAMES) if name]
        found = match_columns(own, source.names, source.file)
        id_name = found.pop(self.id_column or "", None)
        row_name = next(iter(found.values()), None)
        if self.id_column and not id_name and not row_name:
            raise ValueError(f"The ID column {quoted(self.id_column)} is missing from {path}.")
        names = [name for name in source.names if name not in (id_name, row_name, *source.unnamed)]
        table = read_table(source, [id_name] if id_name else [])
        groups = group_columns(self._prediction_names(names, table), self.classes, str(path))
        self.notes.extend(f"{path}: {note}" for note in table.notes)
        members = {
            member: self._member({k: _numbers(table, n) for k, n in columns.items()}, member, path)
            for member, columns in groups.items()
        }
        ids = table.written(id_name) if id_name else None
        return PredictionFile(path, members, ids, table.frame[row_name] if row_name else None)

    def _prediction_names(self, names: list[str], table: Table) -> list[str]:
        """Columns copied from the truth are no members, but a lone one may be named like it."""
        shared = match_columns(names, self.truth.columns, table.file)
        copies = [n for n in shared if _is_copy(table.frame[n], self.truth[shared[n]])]
        chosen = [name for name in names if name not in copies and name.lower() not in _BOOKKEEPING]
        chosen = chosen or [name for name in names if name_key(name) == name_key(self.target)]
        if not chosen:
            raise ValueError(f"{table.file} has no column of predictions.")
        if ignored := [name for name in names if name not in chosen]:
            self.notes.append(f"Not counted as predictions: {examples(ignored, 10)}.")
        return chosen

    def _array_members(self, array: np.ndarray, path: Path) -> dict[str, np.ndarray]:
        """Columns are the classes in sorted order if they are as many, and otherwise members."""
        width = array.shape[1]
        if self.classes is not None and width == len(self.classes):
            return {"": self._member(dict(enumerate(array.T)), "", path)}
        if self.classes is not None and len(self.classes) > 2:
            raise ValueError(
                f"{path} has {counted(width, 'column')} for {len(self.classes)} classes."
            )
        names = [f"c{index + 1}" for index in range(width)] if width > 1 else [""]
        return {n: self._member({None: v}, n, path) for n, v in zip(names, array.T, strict=True)}

    def _member(self, columns: dict[int | None, np.ndarray], member: str, path: Path) -> np.ndarray:
        subject = f"{quoted(member)} in {path}" if member else str(path)
        gaps = ~np.logical_and.reduce([np.isfinite(values) for values in columns.values()])
        if gaps.any():
            raise ValueError(
                f"{subject} has a missing or infinite prediction in "
                f"{counted(int(gaps.sum()), 'row')}, first in data row {gaps.argmax() + 1:,}."
            )
        if self.classes is None:
            return columns[None]
        return class_scores(columns, self.classes, self.positive, subject)


def has_class_columns(path: StrPath, classes: Sequence[Any], options: ReadOptions) -> bool:
    """Whether a file holds probabilities of these classes, rather than values."""
    if Path(path).suffix.lower() == ".npy":
        return _load_array(Path(path)).shape[1] == len(classes)
    members = group_columns(open_source(path, options).names, classes, str(path))
    return any(None not in columns for columns in members.values())


def _is_copy(values: pl.Series, original: pl.Series) -> bool:
    if not (
        values.dtype.is_numeric() and (original.dtype.is_numeric() or original.dtype == pl.Boolean)
    ):
        return not values.dtype.is_numeric()
    return values.cast(pl.Float64).is_in(original.cast(pl.Float64).unique().implode()).all()


def _numbers(table: Table, name: str) -> np.ndarray:
    values = table.frame[name]
    if not values.dtype.is_numeric() and values.count():
        raise ValueError(
            f"Column {quoted(name)} of {table.file} must hold numbers or probabilities, but has "
            f"values such as {quoted(values.drop_nulls()[0])}. If it is the ID, use --id."
        )
    return values.cast(pl.Float64).to_numpy()


def _load_array(path: Path) -> np.ndarray:
    """Mapping the file refuses a header that promises more data than there is."""
    check_input(path)
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError, EOFError:
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise ValueError(f"{path} is not a NumPy array of numbers.")
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{path} has the shape {array.shape}, not (rows,) or (rows, classes).")
    return np.array(array, dtype=float).reshape(len(array), -1)


def write_held_out(
    path: StrPath,
    predictions: Mapping[str, np.ndarray],
    rows: np.ndarray,
    classes: Sequence[Any] | None = None,
    ids: pl.Series | None = None,
) -> None:
    """Write one wide file that `read_held_out` reads against the training table.

    `rows` are positions in that table as it was read, and `ids` is its whole ID column. For two
    classes, a member may give only the probability of the second.
    """
    columns = [] if ids is None else [ids.gather(rows)]
    if ids is None or len(rows) < len(ids):
        taken = ids is not None and name_key(ids.name) == _ROW_NAMES[0]
        columns.append(pl.Series(_ROW_NAMES[taken], rows, pl.Int64))
    for member, values in predictions.items():
        table = np.asarray(values, dtype=float).reshape(len(rows), -1)
        labels = [] if classes is None else list(classes)[-table.shape[1] :]
        names = [f"{member}:proba_{label}" for label in labels] or [member]
        columns += [pl.Series(name, column) for name, column in zip(names, table.T, strict=True)]
    write_table(pl.DataFrame(columns), path)
