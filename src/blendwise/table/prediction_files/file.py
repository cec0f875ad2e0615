"""Read and write one file of members' predictions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
from ..values.reading import Table, read_source

ID = option("id_column=", "--id")
# A file with this column states which rows of the truth it covers, so it may cover only some.
# The second name is for tables whose ID is itself called "row".
_ROW_NAMES = ("row", "held_out_row")
_BOOKKEEPING = ("fold", "kfold", "index", "__index_level_0__", "unnamed: 0")
_CLASS_PREFIX = re.compile(r"^(proba|prob|probability|pred|class|p)[_ ]", re.IGNORECASE)

# One member's columns by the position of their class. None stands for "no class is named".
type _ByClass[Column] = dict[int | None, Column]


@dataclass(frozen=True)
class PredictionFile:
    """One file's predictions by member, where "" is a member that the file does not name."""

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
    positive: int  # The position of the class that an unnamed column is the probability of.
    id_column: str | None
    options: ReadOptions
    notes: list[str] = field(default_factory=list)

    def read(self, path: Path) -> PredictionFile:
        if is_array(path):
            return PredictionFile(path, self._members(self._array_columns(path), path))
        source = open_source(path, self.options)
        found = source.match(filter(None, (self.id_column, *_ROW_NAMES)))
        id_name = found.pop(self.id_column or "", None)
        row_name = next(iter(found.values()), None)
        if self.id_column and not id_name and not row_name:
            fault = f"The ID column {quoted(self.id_column)} is missing from {path}."
            raise ValueError(message(t"{fault}{source.encoding_hint}"))
        table = read_source(source, {id_name: "text"} if id_name else {})
        names = [name for name in source.names if name not in (id_name, row_name, *source.unnamed)]
        groups = _group_columns(self._prediction_names(names, table), self.classes, path)
        self.notes.extend(message(t"{path}: {note}") for note in table.notes)
        columns = {
            member: {position: _numbers(table, name) for position, name in group.items()}
            for member, group in groups.items()
        }
        ids = table.written(id_name) if id_name else None
        rows = table.frame[row_name] if row_name else None
        return PredictionFile(path, self._members(columns, path), ids, rows)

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

    def _array_columns(self, path: Path) -> dict[str, _ByClass[np.ndarray]]:
        """Columns are the classes in sorted order if they are as many, and otherwise members."""
        columns, n_classes = _load_array(path).T, len(self.classes or ())
        if len(columns) == n_classes:
            return {"": dict(enumerate(columns))}
        if n_classes > 2:
            raise ValueError(
                f"{path} has {counted(len(columns), 'column')} for {n_classes} classes."
            )
        if len(columns) == 1:
            return {"": {None: columns[0]}}
        return {f"c{number}": {None: values} for number, values in enumerate(columns, start=1)}

    def _members(self, columns: dict[str, _ByClass[np.ndarray]], path: Path) -> dict:
        return {
            member: self._scores(group, f"{quoted(member)} in {path}" if member else str(path))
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
        if self.classes is None:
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


def has_class_columns(path: Path, classes: Sequence[Any], options: ReadOptions) -> bool:
    """Whether a file holds probabilities of these classes, rather than values."""
    if is_array(path):
        return _load_array(path).shape[1] == len(classes)
    members = _group_columns(open_source(path, options).names, classes, path)
    return any(None not in columns for columns in members.values())


def _group_columns(
    names: Sequence[str], classes: Sequence[Any] | None, path: Path
) -> dict[str, _ByClass[str]]:
    """The columns of each member in a file."""
    if classes is None:
        return {name if len(names) > 1 else "": {None: name} for name in names}
    positions = {_label_key(label): index for index, label in enumerate(classes)}
    positions |= {str(label): index for index, label in enumerate(classes)}
    members: dict[str, _ByClass[str]] = {}
    for name in names:
        member, position = _member_and_class(name, positions)
        if position in members.setdefault(member, {}):
            twice = examples([members[member][position], name])
            raise ValueError(f"Columns {twice} of {path} name the same class.")
        members[member][position] = name
    if "" in members:
        # As `blendwise predict` writes it, the predicted label stands beside the probabilities.
        members.pop("prediction", None)
        if strange := [name for name in members if name.startswith("proba_")]:
            raise ValueError(
                f"Column {quoted(strange[0])} of {path} names none of the classes: "
                f"{listed(classes)}."
            )
    if len(names) == 1 and None in members.get(names[0], {}):
        return {"": members[names[0]]}
    return members


def _label_key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(label).strip().casefold())


def _member_and_class(name: str, positions: dict[str, int]) -> tuple[str, int | None]:
    """What a column called "proba_yes", "yes", "gbm:proba_yes" or "gbm" belongs to."""
    splits = [("", name), *((name[: m.start()], name[m.end() :]) for m in re.finditer(":", name))]
    for member, rest in splits:
        for label in (rest.removeprefix("proba_"), rest, _CLASS_PREFIX.sub("", rest)):
            if (position := positions.get(label, positions.get(_label_key(label)))) is not None:
                return member, position
    return name, None


def _is_copy(values: pl.Series, original: pl.Series) -> bool:
    """Whether a column named like one of the truth's is no prediction: text, or the same values."""
    if not values.dtype.is_numeric():
        return True
    if not (original.dtype.is_numeric() or original.dtype == pl.Boolean):
        return False
    return values.cast(pl.Float64).is_in(original.cast(pl.Float64).unique().implode()).all()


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
