"""Read and write files of members' predictions, for blending without the models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from blendwise.table.joining import Ids
from blendwise.table.names import match_columns, name_key
from blendwise.table.opening import check_input, open_source
from blendwise.table.options import ReadOptions
from blendwise.table.pairing import file_names
from blendwise.table.prediction_columns import group_columns, probabilities
from blendwise.table.reading import Table, read_source
from blendwise.table.wording import counted, examples, listed, quoted
from blendwise.table.writing import StrPath, write_table

# A file with this column states which rows of the truth it covers, so it may cover only some.
# The second name is for tables whose ID is itself called "row".
_ROW_NAMES = ("row", "held_out_row")
_BOOKKEEPING = ("fold", "kfold", "index", "__index_level_0__", "unnamed: 0")


@dataclass(frozen=True)
class _File:
    """One file's members. "" is the member of a file that does not name it."""

    path: Path
    members: dict[str, np.ndarray]
    ids: pl.Series | None = None
    rows: pl.Series | None = None

    @property
    def height(self) -> int:
        return len(next(iter(self.members.values())))


@dataclass(frozen=True)
class _Reader:
    """Reads the prediction files that go with one truth table."""

    truth: pl.DataFrame
    target: str
    classes: Sequence[Any] | None
    positive: int
    id_column: str | None
    options: ReadOptions
    notes: list[str]

    def read(self, path: Path) -> _File:
        if path.suffix.lower() == ".npy":
            return _File(path, self._array_members(_load_array(path), path))
        source = open_source(path, self.options)
        own = [name for name in (self.id_column, *_ROW_NAMES) if name]
        found = match_columns(own, source.names, source.file)
        id_name = found.pop(self.id_column or "", None)
        row_name = next(iter(found.values()), None)
        if self.id_column and not id_name and not row_name:
            raise ValueError(f"The ID column {quoted(self.id_column)} is missing from {path}.")
        names = [name for name in source.names if name not in (id_name, row_name, *source.unnamed)]
        table = read_source(source, self.options, [id_name] if id_name else [])
        groups = group_columns(self._prediction_names(names, table), self.classes, str(path))
        self.notes.extend(f"{path}: {note}" for note in table.notes)
        members = {
            member: self._member({k: _numbers(table, n) for k, n in columns.items()}, member, path)
            for member, columns in groups.items()
        }
        ids = table.written(id_name) if id_name else None
        return _File(path, members, ids, table.frame[row_name] if row_name else None)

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
        return probabilities(columns, self.classes, self.positive, subject)


@dataclass(frozen=True)
class HeldOutFiles:
    """Members' held-out predictions, lined up with the truth.

    Attributes
    ----------
    rows : ndarray
        The positions in the truth table that the predictions are for, ascending.
    predictions : dict of str to ndarray
        For each member, (n,) numbers or (n, K) probabilities in the order of the classes.
    notes : list of str
        What was assumed or ignored. `read_test` adds to it.
    """

    rows: np.ndarray
    predictions: dict[str, np.ndarray]
    notes: list[str]
    _origins: dict[str, tuple[Path, str]]
    _reader: _Reader

    def read_test(self, pairs: Mapping[Path, Path]) -> tuple[pl.Series | None, dict]:
        """The test files' IDs and the same members' predictions, in the first file's row order.

        `pairs` comes from `pair_files`.
        """
        files = {held: self._reader.read(test) for held, test in pairs.items()}
        first = next((f for f in files.values() if f.ids is not None), next(iter(files.values())))
        ids = None if first.ids is None else Ids.of(first.ids, str(first.path))
        everything = np.arange(first.height)
        orders = {
            held: _order(_positions(file, ids, everything, everything, first.path), everything)
            for held, file in files.items()
        }
        predictions = {}
        for name, (held, member) in self._origins.items():
            alone = sum(path == held for path, _ in self._origins.values()) == 1
            predictions[name] = _test_member(files[held], member, alone)[orders[held]]
        self.notes[:] = dict.fromkeys(self.notes)
        return first.ids, predictions


def read_held_out(
    paths: Iterable[StrPath],
    truth: Table,
    target: str,
    classes: Sequence[Any] | None = None,
    id_column: str | None = None,
    *,
    positive: Any = None,
    options: ReadOptions | None = None,
) -> HeldOutFiles:
    """Read held-out predictions, from one file a member or from wide files.

    `classes` are the sorted labels, or None for regression. A lone column that names no class is
    the probability of `positive`, by default the second of two classes. Rows join by `id_column`,
    by a `row` column, or by position. Truth rows without a target need no prediction.
    """
    paths, target = [Path(path) for path in paths], truth.find(target)
    options = options or ReadOptions()
    notes: list[str] = []
    id_column = truth.find(id_column) if id_column else _shared_id(paths, truth, target, options)
    ids = Ids.of(truth.written(id_column), truth.file) if id_column else None
    notes.append(f"Rows are joined by {quoted(id_column) if id_column else 'position'}.")
    labels = None if classes is None else list(classes)
    second = 1 if labels is None or positive is None else labels.index(positive)
    reader = _Reader(truth.frame, target, labels, second, id_column, options, notes)
    everything = np.arange(truth.frame.height)
    rows = labelled = np.flatnonzero(truth.frame[target].is_not_null().to_numpy())
    predictions, origins = {}, {}
    for index, (path, file_name) in enumerate(zip(paths, file_names(paths), strict=True)):
        file = reader.read(path)
        positions = _positions(file, ids, everything, labelled, Path(truth.file))
        covered = labelled if file.rows is None else np.intersect1d(positions, labelled)
        if not len(covered) or (index and not np.array_equal(covered, rows)):
            other = paths[0] if index else truth.file
            raise ValueError(f"{path} and {other} do not hold the same rows.")
        rows = covered
        order = _order(positions, rows)
        for member, values in file.members.items():
            wide = len(paths) > 1 and member
            name = (
                f"{file_name}:{member}" if wide and member in predictions else member or file_name
            )
            if name in predictions:
                raise ValueError(f"Two members are called {quoted(name)}. Rename {path}.")
            predictions[name], origins[name] = values[order], (path, member)
    if len(rows) < len(labelled):
        notes.append(
            f"The predictions cover {len(rows):,} of {len(labelled):,} rows with a target."
        )
    notes[:] = dict.fromkeys(notes)
    return HeldOutFiles(rows, predictions, notes, origins, reader)


def has_class_columns(path: StrPath, classes: Sequence[Any], options: ReadOptions) -> bool:
    """Whether a file holds probabilities of these classes, rather than values."""
    if Path(path).suffix.lower() == ".npy":
        return _load_array(Path(path)).shape[1] == len(classes)
    members = group_columns(open_source(path, options).names, classes, str(path))
    return any(None not in columns for columns in members.values())


def _shared_id(paths: list[Path], truth: Table, target: str, options: ReadOptions) -> str | None:
    """A column of distinct values that the files share with the truth.

    Going by position in spite of it would silently pair the wrong rows of a shuffled file.
    """
    tables = [path for path in paths if path.suffix.lower() != ".npy"]
    if not tables or options.no_header:
        return None
    shared = match_columns(truth.frame.columns, open_source(tables[0], options).names, truth.file)
    candidates = (truth.frame[name] for name in shared if name != target)
    distinct = (c.name for c in candidates if c.dtype != pl.Float64 and c.n_unique() == len(c))
    return next(distinct, None)


def _positions(
    file: _File, ids: Ids | None, everything: np.ndarray, needed: np.ndarray, reference: Path
) -> np.ndarray:
    """The row of the reference table that each of the file's rows is for."""
    if ids and file.ids is not None:
        positions = ids.positions(file.ids, str(file.path))
        absent = needed[~np.isin(needed, positions, kind="table")]
        if len(absent) and file.rows is None:
            raise ids.lacking(absent, str(file.path))
        return positions
    if (rows := file.rows) is not None:
        whole = rows.dtype == pl.Int64 and not rows.has_nulls() and rows.is_unique().all()
        if not whole or not rows.is_between(0, len(everything) - 1).all():
            raise ValueError(
                f"Column {quoted(rows.name)} of {file.path} must hold distinct row numbers of "
                f"{reference}, from 0 to {len(everything) - 1:,}."
            )
        return rows.to_numpy()
    for positions in (everything, needed):
        if file.height == len(positions):
            return positions
    raise ValueError(
        f"{file.path} has {counted(file.height, 'row')}, but {reference} has "
        f"{len(everything):,}. Without an ID column (--id), rows are matched by position."
    )


def _order(positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where each of `rows` stands in `positions`."""
    places = np.full(max(positions.max(), rows.max()) + 1, -1)
    places[positions] = np.arange(len(positions))
    if (places[rows] < 0).any():
        raise ValueError("The prediction files do not all hold the same rows.")
    return places[rows]


def _test_member(file: _File, member: str, alone: bool) -> np.ndarray:
    if alone and len(file.members) == 1:
        return next(iter(file.members.values()))
    if member not in file.members:
        raise ValueError(
            f"{file.path} has no predictions of {quoted(member)}. It has: {listed(file.members)}."
        )
    return file.members[member]


def _is_copy(values: pl.Series, original: pl.Series) -> bool:
    return not values.dtype.is_numeric() or set(values) <= set(original)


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
    except (ValueError, EOFError):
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
