"""Read members' held-out predictions and their test files, for blending without the models."""

import filecmp
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.wording import examples, listed, quoted
from ..formats.content import without_compression
from ..formats.opening import open_source
from ..formats.source import ReadOptions, StrPath
from ..values.reading import Table
from .columns import ColumnRoles, is_bookkeeping
from .file import Reader, is_array
from .joining import Rows, key_among

_ROLE_WORDS = re.compile(
    r"oof|test|train|val|valid|validation|holdout|held|heldout|out|cv|sub|submission|preds?"
    r"|predictions?"
)


class HeldOutFiles:
    """Held-out predictions from one file a member or from wide files, lined up with the truth.

    `classes` are the sorted labels, or None for regression. A lone column that names no class is
    the probability of `positive`, by default the second of two classes. `set_aside` are columns
    of the truth that are no predictions, such as the weights. With `has_grades`, the classes are
    numbers, and a member may give one column of estimates.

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
        set_aside: Iterable[str] = (),
        has_grades: bool = False,
    ) -> None:
        files, target = list(map(Path, paths)), truth.find(target)
        options = options or ReadOptions()
        names = _file_names(files)
        # A file that is the truth shares every column with it. The others show which are what.
        others = [path for path in files if not _is_copy(path, Path(truth.file))]
        key = [truth.find(id_column)] if id_column else _shared_key(others, truth, target, options)
        positive_index = 1 if classes is None or positive is None else classes.index(positive)
        roles = ColumnRoles(truth, target, classes, set_aside)
        self._reader = Reader(
            truth, target, classes, positive_index, has_grades, key, options, roles
        )
        self._reader.notes.append(f"Rows are joined by {examples(key, most=10) or 'position'}.")
        read = {path: self._reader.read_held_out(path) for path in dict.fromkeys(others + files)}

        self._columns = {path: file.columns for path, (file, _) in read.items()}
        self._origins: dict[str, tuple[Path, str]] = {}
        self.predictions: dict[str, np.ndarray] = {}
        self.rows = labelled = self._reader.labelled
        for path, file_name in zip(files, names, strict=True):
            file, positions = read.pop(path)
            rows, order, _ = np.intersect1d(
                positions, labelled, assume_unique=True, return_indices=True
            )
            if self.predictions and not np.array_equal(rows, self.rows):
                raise ValueError(f"{path} and {files[0]} do not hold the same rows.")
            if not len(rows):
                raise ValueError(f"{path} and {truth.file} do not hold the same rows.")
            self.rows = rows
            for member, values in file.members.items():
                name = self._free_name(member, file_name, path)
                self.predictions[name], self._origins[name] = values[order], (path, member)
        if len(self.rows) < len(labelled):
            covered = f"{len(self.rows):,} of {len(labelled):,}"
            self._reader.notes.append(f"The predictions cover {covered} rows with a target.")

    def _free_name(self, member: str, file_name: str, path: Path) -> str:
        """A member's own name, or its file's if it has none, or both if its own is taken."""
        name = f"{file_name}:{member}" if member in self.predictions else member or file_name
        if name in self.predictions:
            raise ValueError(f"Two members are called {quoted(name)}. Rename {path}.")
        return name

    @property
    def notes(self) -> list[str]:
        """What was assumed or ignored, in the test files too once they are read."""
        return list(dict.fromkeys(self._reader.notes))

    def read_test(self, pairs: Mapping[Path, Path]) -> tuple[Rows, dict[str, np.ndarray]]:
        """The rows and each member's predictions in the test files that `pair_files` found.

        Rows are in the order of the first file that has IDs.
        """
        files = {
            held_out: self._reader.read_test(test, self._columns[held_out])
            for held_out, test in pairs.items()
        }
        first = min((file.rows for file in files.values()), key=lambda rows: not rows.ids)
        reference = first.with_ids(key_among(list(first.ids)) or first.id_names)
        predictions = {}
        for held_out, file in files.items():
            order = np.argsort(reference.positions(file.rows))
            if len(order) != first.height:
                raise ValueError(f"{file.rows.file} and {first.file} do not hold the same rows.")
            wanted = {name: m for name, (path, m) in self._origins.items() if path == held_out}
            if len(wanted) == len(file.members) == 1:  # A lone column may have any name.
                wanted = dict(zip(wanted, file.members, strict=True))
            for name, member in wanted.items():
                if member not in file.members:
                    fault = f"{file.rows.file} has no predictions of {quoted(member)}"
                    raise ValueError(f"{fault}. It has: {listed(file.members)}.")
                predictions[name] = file.members[member][order]
        return first, predictions


def _is_copy(path: Path, other: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, other, shallow=False)


def _shared_key(paths: list[Path], truth: Table, target: str, options: ReadOptions) -> list[str]:
    """The column, or the columns, that a file shares with the truth and that tell rows apart.

    Going by position in spite of them would silently pair the wrong rows of a shuffled file.
    """
    names = [
        column.name
        for column in truth.frame
        if column.name != target and column.dtype != pl.Float64 and not is_bookkeeping(column.name)
    ]
    for path in [] if options.no_header else paths:
        shared = {} if is_array(path) else open_source(path, options).match(names)
        if key := key_among([truth.written(name) for name in shared]):
            return key
    return []


def _file_names(paths: Sequence[Path]) -> list[str]:
    """A distinct name for each file: its stem, or more of its path where stems repeat."""
    times_given = Counter(path.resolve() for path in paths)
    if twice := [path for path in paths if times_given[path.resolve()] > 1]:
        raise ValueError(f"{twice[-1]} is given twice.")
    stems = [without_compression(path).stem for path in paths]
    with_folders = [
        f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)
    ]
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
    """The words and numbers of a file's name, without those such as "oof" and "test"."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return tuple(word for word in words if not _ROLE_WORDS.fullmatch(word))
