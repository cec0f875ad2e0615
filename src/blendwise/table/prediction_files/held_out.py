"""Line up files of members' predictions with the truth, for blending without the models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.wording import counted, listed, quoted
from ..formats.names import match_columns
from ..formats.opening import open_source
from ..formats.options import ReadOptions
from ..formats.source import StrPath
from ..values.reading import Table
from .file import PredictionFile, Reader
from .joining import Ids
from .pairing import file_names


@dataclass(frozen=True)
class HeldOutFiles:
    """Members' held-out predictions, lined up with the truth.

    Attributes
    ----------
    rows : ndarray
        The positions in the truth table that the predictions are for, ascending.
    predictions : dict of str to ndarray
        For each member, (n,) numbers, or (n, K) in the order of the classes.
    notes : list of str
        What was assumed or ignored. `read_test` adds to it.
    """

    rows: np.ndarray
    predictions: dict[str, np.ndarray]
    notes: list[str]
    _origins: dict[str, tuple[Path, str]]
    _reader: Reader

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
    reader = Reader(truth.frame, target, labels, second, id_column, options, notes)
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
    file: PredictionFile,
    ids: Ids | None,
    everything: np.ndarray,
    needed: np.ndarray,
    reference: Path,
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


def _test_member(file: PredictionFile, member: str, alone: bool) -> np.ndarray:
    if alone and len(file.members) == 1:
        return next(iter(file.members.values()))
    if member not in file.members:
        raise ValueError(
            f"{file.path} has no predictions of {quoted(member)}. It has: {listed(file.members)}."
        )
    return file.members[member]
