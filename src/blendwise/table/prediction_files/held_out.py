"""Read members' held-out predictions and their test files, for blending without the models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.wording import listed, quoted
from ..formats.opening import open_source
from ..formats.options import ReadOptions
from ..formats.source import StrPath
from ..values.reading import Table
from .file import Reader, is_array
from .joining import Reference

_ROLE_WORDS = re.compile(
    r"oof|test|train|val|valid|validation|holdout|held|heldout|out|cv|sub|submission|preds?"
    r"|predictions?"
)


class HeldOutFiles:
    """Held-out predictions from one file a member or from wide files, lined up with the truth.

    `classes` are the sorted labels, or None for regression. A lone column that names no class is
    the probability of `positive`, by default the second of two classes.

    `rows` are the ascending positions in the truth that the predictions are for. `predictions` has
    for each member (n,) numbers, or (n, K) in the order of the classes.
    """

    def __init__(
        self,
        paths: Iterable[StrPath],
        truth: Table,
        target: str,
        classes: Sequence[Any] | None = None,
        id_column: str | None = None,
        *,
        positive: Any = None,
        options: ReadOptions | None = None,
    ) -> None:
        files, target, options = (
            list(map(Path, paths)),
            truth.find(target),
            options or ReadOptions(),
        )
        id_column = (
            truth.find(id_column) if id_column else _shared_id(files, truth, target, options)
        )
        positive_index = 1 if classes is None or positive is None else classes.index(positive)
        self._reader = Reader(truth.frame, target, classes, positive_index, id_column, options)
        self._origins: dict[str, tuple[Path, str]] = {}
        self.predictions: dict[str, np.ndarray] = {}
        notes = self._reader.notes
        notes.append(f"Rows are joined by {quoted(id_column) if id_column else 'position'}.")

        labelled = np.flatnonzero(truth.frame[target].is_not_null().to_numpy())
        ids = truth.written(id_column) if id_column else None
        reference = Reference(truth.file, truth.frame.height, ids, needed=labelled)
        self.rows = labelled
        for path, file_name in zip(files, _file_names(files), strict=True):
            file = self._reader.read(path)
            rows, order, _ = np.intersect1d(
                reference.positions(file), labelled, assume_unique=True, return_indices=True
            )
            if not len(rows) or (self.predictions and not np.array_equal(rows, self.rows)):
                other = files[0] if self.predictions else truth.file
                raise ValueError(f"{path} and {other} do not hold the same rows.")
            self.rows = rows
            for member, values in file.members.items():
                name = (
                    f"{file_name}:{member}" if member in self.predictions else member or file_name
                )
                if name in self.predictions:
                    raise ValueError(f"Two members are called {quoted(name)}. Rename {path}.")
                self.predictions[name], self._origins[name] = values[order], (path, member)
        if len(self.rows) < len(labelled):
            covered = f"{len(self.rows):,} of {len(labelled):,}"
            notes.append(f"The predictions cover {covered} rows with a target.")

    @property
    def notes(self) -> list[str]:
        """What was assumed or ignored, in the test files too once they are read."""
        return list(dict.fromkeys(self._reader.notes))

    def read_test(self, pairs: Mapping[Path, Path]) -> tuple[pl.Series | None, dict]:
        """The IDs and each member's predictions in the test files that `pair_files` found.

        Rows are in the order of the first file that has IDs.
        """
        files = {held_out: self._reader.read(test) for held_out, test in pairs.items()}
        first = min(files.values(), key=lambda file: file.ids is None)
        reference = Reference(str(first.path), first.height, first.ids, np.arange(first.height))
        predictions = {}
        for held_out, file in files.items():
            order = np.argsort(reference.positions(file))
            if len(order) != first.height:
                raise ValueError(f"{file.path} and {first.path} do not hold the same rows.")
            wanted = {name: m for name, (path, m) in self._origins.items() if path == held_out}
            if len(wanted) == len(file.members) == 1:  # A lone column may have any name.
                wanted = dict(zip(wanted, file.members, strict=True))
            for name, member in wanted.items():
                if member not in file.members:
                    fault = f"{file.path} has no predictions of {quoted(member)}"
                    raise ValueError(f"{fault}. It has: {listed(file.members)}.")
                predictions[name] = file.members[member][order]
        return first.ids, predictions


def _shared_id(paths: list[Path], truth: Table, target: str, options: ReadOptions) -> str | None:
    """A column of distinct values that the files share with the truth.

    Going by position in spite of it would silently pair the wrong rows of a shuffled file.
    """
    tables = [path for path in paths if not is_array(path)]
    if not tables or options.no_header:
        return None
    for name in open_source(tables[0], options).match(truth.frame.columns):
        values = truth.frame[name]
        if name != target and values.dtype != pl.Float64 and values.n_unique() == len(values):
            return name
    return None


def _file_names(paths: Sequence[Path]) -> list[str]:
    """A distinct name for each file: its stem, or more of its path where stems repeat."""
    if len({path.resolve() for path in paths}) < len(paths):
        twice = next(p for i, p in enumerate(paths) if p.resolve() in map(Path.resolve, paths[:i]))
        raise ValueError(f"{twice} is given twice.")
    stems = [path.stem for path in paths]
    with_folders = [f"{path.resolve().parent.name}/{path.stem}" for path in paths]
    distinct = (names for names in (stems, with_folders) if len(set(names)) == len(names))
    return next(distinct, [str(path) for path in paths])


def pair_files(held_out: Iterable[StrPath], tests: Iterable[StrPath]) -> dict[Path, Path]:
    """Each held-out file's test file: the one with the same name but for words such as "test".

    >>> pairs = pair_files(["a.csv", "oof_xgb.npy"], ["test_xgb.npy", "a_test.csv"])
    >>> [test.name for test in pairs.values()]
    ['a_test.csv', 'test_xgb.npy']
    """
    held_paths, test_paths = list(map(Path, held_out)), list(map(Path, tests))
    if len(held_paths) == len(test_paths) == 1:
        return {held_paths[0]: test_paths[0]}
    by_key: dict[tuple[str, ...], list[Path]] = {}
    for path, name in zip(test_paths, _file_names(test_paths), strict=True):
        by_key.setdefault(_pairing_key(name), []).append(path)
    pairs: dict[Path, Path] = {}
    for path, name in zip(held_paths, _file_names(held_paths), strict=True):
        found = by_key.get(_pairing_key(name), [])
        if len(found) != 1 or found[0] in pairs.values():
            raise ValueError(
                f"Cannot tell which test file belongs to {path} among "
                f"{listed(found or test_paths)}. Name them alike, as in a.csv with a_test.csv, "
                "or oof_xgb.csv with test_xgb.csv."
            )
        pairs[path] = found[0]
    if spare := [path for path in test_paths if path not in pairs.values()]:
        raise ValueError(f"No held-out file belongs to {listed(spare)}.")
    return pairs


def _pairing_key(name: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return tuple(word for word in words if not _ROLE_WORDS.fullmatch(word))
