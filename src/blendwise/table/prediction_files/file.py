"""Read and write one file of members' predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...runtime.messages import message
from ...runtime.wording import counted, examples, listed, quoted
from ..formats.names import name_key
from ..formats.opening import check_input, open_source
from ..formats.source import ReadOptions, StrPath
from ..formats.writing import write_table
from ..values.reading import Table, read_source
from .columns import ClassNames, ColumnRoles
from .joining import Rows

# A file with this column states which rows of the truth it covers, so it may cover only some.
_ROW = "row"
_ROW_BESIDE_ID_CALLED_ROW = "held_out_row"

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
    `has_grades`, such a column estimates the class itself.
    """

    truth: Table
    target: str
    classes: Sequence[Any] | None
    positive: int
    has_grades: bool
    key: list[str]
    options: ReadOptions
    roles: ColumnRoles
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
        chosen = self.roles.held_out_predictions(table, names, positions, has_ids=bool(rows.ids))
        return self._predictions(table, rows, names, chosen), positions

    def read_test(self, path: Path, held_out_columns: Sequence[str]) -> PredictionFile:
        """A test file. If it lacks the truth's key, whatever names its rows takes that place."""
        if is_array(path):
            return self._read_array(path)
        table, rows, names = self._read_table(path)
        ids, chosen = self.roles.test_columns(table, names, held_out_columns)
        if rows.ids:
            rows.check_ids()
        else:
            rows = Rows(rows.file, rows.height, tuple(map(table.written, ids)), rows.numbers)
            names = [name for name in names if name not in ids]
        return self._predictions(table, rows, names, chosen)

    def _read_table(self, path: Path) -> tuple[Table, Rows, list[str]]:
        """The file's table, what tells its rows apart, and the names of its other columns."""
        source = open_source(path, self.options)
        found = source.match([*self.key, _ROW, _ROW_BESIDE_ID_CALLED_ROW])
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

    def _predictions(
        self, table: Table, rows: Rows, names: list[str], chosen: list[str]
    ) -> PredictionFile:
        """The members in the `chosen` columns. A note lists the rest of the `names`."""
        if not chosen:
            raise ValueError(f"{table.file} has no column of predictions.")
        self.notes.extend(message(t"{table.file}: {note}") for note in table.notes)
        if ignored := [name for name in names if name not in chosen]:
            self.notes.append(f"Not counted as predictions: {examples(ignored, most=10)}.")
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
        """An array's columns: the classes in sorted order if they are as many, and else members."""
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

    def _members(
        self, columns: dict[str, _ByClass[np.ndarray]], file: str
    ) -> dict[str, np.ndarray]:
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
            raise ValueError(
                f"{subject} holds neither probabilities nor scores, but whole numbers. Divide "
                "ranks by the number of rows. If it is the ID, use --id; for a quantity, --task "
                "regression."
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


def _numbers(table: Table, name: str) -> np.ndarray:
    values = table.frame[name]
    if not values.dtype.is_numeric() and values.count():
        fault = f"Column {quoted(name)} of {table.file} must hold numbers or probabilities"
        example = quoted(values.drop_nulls()[0])
        advice = t"If it is the ID, use --id.{table.source.hint}"
        raise ValueError(message(t"{fault}, but has values such as {example}. " + advice))
    return values.cast(pl.Float64).to_numpy()


def _load_array(path: Path) -> np.ndarray:
    """A .npy file as a 2-D array. Mapping it refuses a header that promises more than there is."""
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
        taken = ids is not None and name_key(ids.name) == _ROW
        columns.append(pl.Series(_ROW_BESIDE_ID_CALLED_ROW if taken else _ROW, rows, pl.Int64))
    for member, values in predictions.items():
        table = np.asarray(values, dtype=float).reshape(len(rows), -1)
        labels = [] if classes is None else list(classes)[-table.shape[1] :]
        names = [f"{member}:proba_{label}" for label in labels] or [member]
        columns += [pl.Series(name, column) for name, column in zip(names, table.T, strict=True)]
    write_table(pl.DataFrame(columns), path)
