"""Read and write one file of members' predictions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.messages import message, option
from ...runtime.wording import counted, examples, listed, quoted
from ..formats.names import match_columns, name_key
from ..formats.opening import check_input, open_source
from ..formats.options import ReadOptions
from ..formats.source import StrPath
from ..formats.writing import write_table
from ..values.infer import ID_NAME
from ..values.reading import Table, read_source
from .class_names import ClassNames
from .joining import ID, Rows

# A file with this column states which rows of the truth it covers, so it may cover only some.
# The second name is for tables whose ID is itself called "row".
_ROW_NAMES = ("row", "held_out_row")
# These two are matched against `name_key`.
_BOOKKEEPING = re.compile(r"(k|cv)?fold(id|no|number)?|index|indexlevel0|unnamed:0")
_TARGET_NAMES = re.compile(r"y|ytrue|true|truth|groundtruth|target|label|actual|observed")
# A copy may have passed through 32-bit floats.
_COPY_TOLERANCE = 1e-6

# One member's columns by the position of their class. None stands for "no class is named".
type _ByClass[Column] = dict[int | None, Column]


@dataclass(frozen=True)
class PredictionFile:
    """One file's predictions by member, where "" is a member that the file does not name.

    `columns` are the names of the columns that they came from.
    """

    rows: Rows
    members: dict[str, np.ndarray]
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Reader:
    """Reads the prediction files that go with one truth table, whose `key` columns name its rows.

    `positive` is the position of the class that an unnamed column is the probability of. With
    `has_grades`, such a column estimates the class itself. `known` are the truth's columns that are
    no predictions: those with a role, and then those that a file has held beside its predictions.
    """

    truth: Table
    target: str
    classes: Sequence[Any] | None
    positive: int
    has_grades: bool
    key: list[str]
    options: ReadOptions
    known: set[str]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def labelled(self) -> np.ndarray:
        """The positions of the truth's rows that have a target."""
        return np.flatnonzero(self.truth.frame[self.target].is_not_null().to_numpy())

    @cached_property
    def _truth_rows(self) -> Rows:
        ids = tuple(map(self.truth.written, self.key))
        rows = Rows(self.truth.file, self.truth.frame.height, ids)
        if ids:
            rows.check_ids()
        return rows

    def read_held_out(self, path: Path) -> tuple[PredictionFile, np.ndarray]:
        """The file, and the truth's row for each of its own."""
        if is_array(path):
            file = self._read_array(path)
            return file, self._truth_rows.positions(file.rows, self.labelled)
        table, rows, names = self._read_table(path)
        positions = self._truth_rows.positions(rows, self.labelled)
        chosen = self._held_out_columns(table, names, positions)
        # Text beside the numbers is a remark, unless it could be the ID that the rows lack.
        remarks = [name for name in chosen if _is_remark(table.frame[name], bool(rows.ids))]
        chosen = [name for name in chosen if name not in remarks] or chosen
        return self._predictions(table, rows, names, chosen), positions

    def read_test(self, path: Path, held_out_columns: Sequence[str]) -> PredictionFile:
        """Where the file lacks the truth's key, whatever else names its rows takes that place."""
        if is_array(path):
            return self._read_array(path)
        table, rows, names = self._read_table(path)
        same = match_columns(held_out_columns, names, table.file).values()
        ids = [name for name in names if name not in same and self._could_be_id(table, name)]
        if rows.ids:
            rows.check_ids()
        else:
            rows = Rows(rows.file, rows.height, tuple(map(table.written, ids)), rows.numbers)
            names = [name for name in names if name not in ids]
        chosen = list(same)
        if not chosen or len(chosen) < len(held_out_columns):
            others = {*ids, *match_columns(names, self.truth.frame.columns, table.file)} - {*same}
            own = [name for name in names if name not in others and not is_bookkeeping(name)]
            like_target = list(filter(self._is_named_like_target, names))
            chosen = [name for name in own if name not in like_target] or like_target
        return self._predictions(table, rows, names, chosen)

    def _read_table(self, path: Path) -> tuple[Table, Rows, list[str]]:
        """The file's table, what tells its rows apart, and the names of its other columns."""
        source = open_source(path, self.options)
        found = source.match([*self.key, *_ROW_NAMES])
        ids = [found.pop(name) for name in self.key if name in found]
        row_name = next(iter(found.values()), None)
        if len(self.key) == 1 and not ids and not row_name:
            fault = f"The ID column {quoted(self.key[0])} is missing from {path}."
            raise ValueError(message(t"{fault} It has: {listed(source.names)}.{source.hint}"))
        ids = ids if len(ids) == len(self.key) else []
        # Copies of the truth's dates are no predictions, and need not be read in the right order.
        dates = [column.name for column in self.truth.frame if column.dtype == pl.Datetime]
        table = read_source(source, dict.fromkeys([*ids, *source.match(dates).values()], "text"))
        numbers = table.frame[row_name] if row_name else None
        rows = Rows(table.file, table.frame.height, tuple(map(table.written, ids)), numbers)
        others = [name for name in source.names if name not in (*ids, row_name, *source.unnamed)]
        return table, rows, others

    def _held_out_columns(self, table: Table, names: list[str], positions: np.ndarray) -> list[str]:
        """The columns of predictions, beside which files hold copies of the target and features."""
        shared = match_columns(names, self.truth.frame.columns, table.file)
        like_target = list(filter(self._is_named_like_target, names))
        targets = [name for name in like_target if self._is_target(table, name, positions)]
        rest = [name for name in names if name not in like_target and not is_bookkeeping(name)]
        floats = [name for name in rest if table.frame[name].dtype == pl.Float64]
        copies = [
            name
            for name in rest
            if name in shared
            and (
                name not in floats
                or _are_close(table.frame[name], self.truth.frame[shared[name]].gather(positions))
            )
        ]
        chosen = [name for name in rest if name not in copies]
        chosen = chosen or [name for name in like_target if name not in targets]
        if not chosen and table.frame.width == self.truth.frame.width:
            # The truth is itself a prediction file.
            chosen = [name for name in floats if shared[name] not in self.known]
        self.known.update(shared[name] for name in copies if name not in chosen)
        return chosen

    def _is_named_like_target(self, name: str) -> bool:
        key = name_key(name)
        is_class = self.classes and ClassNames(self.classes, self.target).of_label(name) is not None
        return key == name_key(self.target) or bool(_TARGET_NAMES.fullmatch(key) and not is_class)

    def _is_target(self, table: Table, name: str, positions: np.ndarray) -> bool:
        """Whether a column is the target, also if it codes the classes in another way."""
        values, target = table.frame[name], self.truth.frame[self.target].gather(positions)
        if self.classes is None:
            is_same, is_shuffled = (
                _are_close(values, target),
                _are_close(values.sort(), target.sort()),
            )
        else:
            pairs = pl.DataFrame({"own": values, "true": target}).drop_nulls()
            is_same = pairs.n_unique() == pairs["own"].n_unique() == pairs["true"].n_unique()
            is_shuffled = values.sort().to_list() == target.sort().to_list()
        if is_shuffled and not is_same and name_key(name) == name_key(self.target):
            fault = (
                f"Column {quoted(name)} of {table.file} holds the targets of {self.truth.file} in "
                "another order, so their rows do not line up."
            )
            raise ValueError(message(t"{fault} Give both files the same ID column ({ID})."))
        return is_same

    def _could_be_id(self, table: Table, name: str) -> bool:
        """Whether a test file's column is text, or whole numbers under an ID's or a known name."""
        values = table.frame[name]
        if values.dtype == pl.Float64 or self._is_named_like_target(name) or is_bookkeeping(name):
            return False
        if match_columns([name], self.truth.frame.columns, table.file) or ID_NAME.search(name):
            return True
        is_text = not values.dtype.is_numeric()
        return is_text and not set(values.unique().to_list()) <= set(self.classes or ())

    def _predictions(
        self, table: Table, rows: Rows, names: list[str], chosen: list[str]
    ) -> PredictionFile:
        if not chosen:
            raise ValueError(f"{table.file} has no column of predictions.")
        self.notes.extend(message(t"{table.file}: {note}") for note in table.notes)
        if ignored := [name for name in names if name not in chosen]:
            self.notes.append(f"Not counted as predictions: {examples(ignored, 10)}.")
        groups = _group_columns(chosen, self.classes, self.target, table.file)
        columns = {
            member: {position: _numbers(table, name) for position, name in group.items()}
            for member, group in groups.items()
        }
        used = [name for group in groups.values() for name in group.values()]
        return PredictionFile(rows, self._members(columns, table.file), used)

    def _read_array(self, path: Path) -> PredictionFile:
        members = self._members(self._array_columns(path), str(path))
        return PredictionFile(Rows(str(path), len(next(iter(members.values())))), members)

    def _array_columns(self, path: Path) -> dict[str, _ByClass[np.ndarray]]:
        """Columns are the classes in sorted order if they are as many, and otherwise members."""
        columns, n_classes = _load_array(path).T, len(self.classes or ())
        if len(columns) == n_classes:
            return {"": dict(enumerate(columns))}
        if n_classes > 2 and not (self.has_grades and len(columns) == 1):
            raise ValueError(
                f"{path} has {counted(len(columns), 'column')} for {n_classes} classes."
            )
        if len(columns) == 1:
            return {"": {None: columns[0]}}
        return {f"c{number}": {None: values} for number, values in enumerate(columns, start=1)}

    def _members(self, columns: dict[str, _ByClass[np.ndarray]], file: str) -> dict:
        return {
            member: self._scores(group, f"{quoted(member)} in {file}" if member else file)
            for member, group in columns.items()
        }

    def _scores(self, columns: _ByClass[np.ndarray], subject: str) -> np.ndarray:
        """A member's values, its column for each class, or one for the second of two classes."""
        gaps = ~np.isfinite(list(columns.values())).all(axis=0)
        if gaps.any():
            raise ValueError(
                f"{subject} has a missing or infinite prediction in "
                f"{counted(int(gaps.sum()), 'row')}, first in data row {gaps.argmax() + 1:,}."
            )
        if self.classes is None or (self.has_grades and list(columns) == [None]):
            return columns[None]
        if len(self.classes) == 2 and len(columns) == 1:
            ((position, scores),) = columns.items()
            is_second = (self.positive if position is None else position) == 1
            scores = scores if is_second else 1 - scores
        elif absent := [label for index, label in enumerate(self.classes) if index not in columns]:
            raise ValueError(
                f"{subject} has no probabilities for {examples(absent)}. Each class needs a column "
                f"named like {quoted(f'proba_{absent[0]}')}."
            )
        else:
            scores = np.column_stack([columns[index] for index in range(len(self.classes))])
        # A rank, whole or half where tied, means something else among the test file's rows.
        if np.ptp(scores) > 1 and (2 * scores % 1 == 0).all():
            regression = option("classes=None", "--task regression")
            raise ValueError(
                message(
                    t"{subject} holds neither probabilities nor scores, but whole numbers. Divide "
                    t"ranks by the number of rows. If it is the ID, use {ID}; for a quantity, "
                    t"{regression}."
                )
            )
        return scores


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def has_class_columns(
    path: Path, classes: Sequence[Any], target: str, options: ReadOptions
) -> bool:
    """Whether a file holds probabilities of these classes, rather than values."""
    if is_array(path):
        return _load_array(path).shape[1] == len(classes)
    members = _group_columns(open_source(path, options).names, classes, target, str(path))
    return any(None not in columns for columns in members.values())


def _group_columns(
    names: Sequence[str], classes: Sequence[Any] | None, target: str, file: str
) -> dict[str, _ByClass[str]]:
    """The columns of each member in a file."""
    if classes is None:
        return {name if len(names) > 1 else "": {None: name} for name in names}
    class_names = ClassNames(classes, target)
    members: dict[str, _ByClass[str]] = {}
    for name in names:
        member, position = class_names.of_member_column(name)
        if position in members.setdefault(member, {}):
            twice = examples([members[member][position], name])
            raise ValueError(f"Columns {twice} of {file} name the same class.")
        members[member][position] = name
    if "" in members:
        # As `blendwise predict` writes it, the predicted label stands beside the probabilities.
        members.pop("prediction", None)
        if strange := [name for name in members if name.startswith("proba_")]:
            raise ValueError(
                f"Column {quoted(strange[0])} of {file} names none of the classes: "
                f"{listed(classes)}."
            )
    if len(names) == 1 and None in members.get(names[0], {}):
        return {"": members[names[0]]}
    return members


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name_key(name)))


def _is_remark(values: pl.Series, has_ids: bool) -> bool:
    is_text = values.dtype == pl.String and values.count() > 0
    return is_text and (has_ids or values.n_unique() < len(values))


def _are_close(values: pl.Series, original: pl.Series) -> bool:
    if not (values.dtype.is_numeric() and original.dtype.is_numeric()):
        return False
    return np.allclose(values, original, rtol=_COPY_TOLERANCE, atol=0, equal_nan=True)


def _numbers(table: Table, name: str) -> np.ndarray:
    values = table.frame[name]
    if not values.dtype.is_numeric() and values.count():
        fault = f"Column {quoted(name)} of {table.file} must hold numbers or probabilities"
        example = quoted(values.drop_nulls()[0])
        raise ValueError(
            message(t"{fault}, but has values such as {example}. If it is the ID, use {ID}.")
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
    """Write one wide file that `HeldOutFiles` reads against the training table.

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
