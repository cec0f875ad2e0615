"""A table's target: the rows that have one, and whether it is classes or a quantity."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..runtime.arrays import Array
from ..runtime.metadata import TrainingFile
from ..runtime.wording import counted, quoted
from ..table.formats.cells import stripped
from ..table.values.reading import Table
from ..task.scoring import kind_for
from ..task.target import Regression, Task, classification, guess_kind, is_whole


@dataclass(frozen=True, eq=False)
class Labelled:
    """`positions` are the rows' places in the table, and `extras` are keywords for `fit`."""

    X: pl.DataFrame
    y: Array
    extras: dict[str, Any]
    positions: Array
    without_target: int
    notes: list[str]


def labelled_rows(
    frame: pl.DataFrame,
    features: Iterable[str],
    roles: TrainingFile,
    file: str,
    positions: Array | None = None,
) -> Labelled:
    """All the rows that have a target, or those at `positions`."""
    assert roles.target is not None
    target = plain(frame, roles.target)
    if not target.count():
        raise ValueError(f"No row of {file} has a value in column {quoted(roles.target)}.")
    if positions is None:
        positions = np.flatnonzero(target.is_not_null().to_numpy())
    frame = frame if len(positions) == frame.height else frame[positions]
    extras = {
        keyword: _extra(frame, name, option, positions, file)
        for keyword, name, option in (
            ("sample_weight", roles.weight, "--weight"),
            ("groups", roles.group, "--group"),
            ("time", roles.time, "--time"),
        )
        if name
    }
    notes = []
    if gaps := target.null_count():
        notes.append(f"Left out {counted(gaps, 'row')} without a target.")
    if roles.weight and (zeros := np.count_nonzero(extras["sample_weight"] == 0)):
        notes.append(f"Left out {counted(int(zeros), 'row')} of zero weight.")
    X = pl.DataFrame([frame[name] for name in features])
    return Labelled(X, plain(frame, roles.target).to_numpy(), extras, positions, gaps, notes)


def plain(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name, which polars could take for a pattern."""
    values = frame[name].alias("")
    return values.cast(pl.String) if values.dtype == pl.Categorical else values


def _extra(frame: pl.DataFrame, name: str, option: str, positions: Array, file: str) -> Array:
    values, subject = plain(frame, name), f"Column {quoted(name)} ({option})"
    if values.has_nulls():
        first = positions[values.is_null().arg_true()[0]] + 1
        raise ValueError(
            f"{subject} has no value in {counted(values.null_count(), 'row')} of {file}, first in "
            f"data row {first:,}. Fill it in, or remove those rows."
        )
    if option == "--weight" and values.dtype in (pl.String, pl.Datetime):
        raise ValueError(f"{subject} must hold numbers, but has {quoted(values[0])}.")
    if option == "--time" and values.dtype == pl.String:
        raise ValueError(
            f"{subject} must hold dates or numbers, but has {quoted(values[0])}. If that is a "
            "date, give --date-format."
        )
    return values.to_numpy()


@dataclass(frozen=True, eq=False)
class Target:
    """`labels` are the classes as the file writes them, if it does so in its own way, as in +1."""

    y: Array
    task: Task
    labels: list[str] | None
    reason: str

    @property
    def kind(self) -> str:
        return "classification" if self.task.n_classes else "regression"

    @property
    def classes(self) -> list[Any] | None:
        """The classes, for people and their files."""
        return None if self.task.classes is None else self.labels or self.task.classes.tolist()

    def code(self, written: str) -> int:
        if self.labels and written in self.labels:
            return self.labels.index(written)
        return self.task.code(written)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.task.encode(self.y))

    def positive(self, written: str | None) -> int:
        """The code of the class to find."""
        if written is None:
            return self.task.class_to_find(self.task.encode(self.y))
        return self.code(written)


def read_target(
    table: Table, name: str, y: Array, positions: Array, kind: str | None, metric: str | None = None
) -> Target:
    """`y` is the column at `positions`. Without a `kind`, its values decide, or the `metric`."""
    if y.dtype.kind == "M":
        raise ValueError(
            f"The target {quoted(name)} holds dates, and must hold numbers or classes. To take "
            f"each date as a class, use --categorical {quoted(name)}."
        )
    reason = "as --task says" if kind else _reason(y)
    could_be_either = y.dtype.kind in "if" and is_whole(y)
    if not kind and could_be_either and kind_for(metric) not in (None, guess_kind(y)):
        kind, reason = kind_for(metric), f"because the metric is {metric}"
    if (kind or guess_kind(y)) == "regression":
        if y.dtype == object:
            raise ValueError(
                f"Regression needs numbers, but the target {quoted(name)} holds text, such as "
                f"{quoted(y[0])}."
            )
        return Target(Regression().encode(y), Regression(), None, reason)
    if y.dtype.kind not in "if":
        return Target(y, classification(y), None, reason)
    spellings = _spellings(plain(table.frame, name), table.written(name).alias(""), positions)
    if not is_whole(y):
        # Fractions cannot be a classifier's labels, but their text can.
        y = np.array([spellings.get(value, str(value)) for value in y.tolist()], dtype=object)
        return Target(y, classification(y), None, reason)
    task = classification(y)
    classes = np.unique(y).tolist()
    labels = [spellings.get(label, str(label)) for label in classes]
    return Target(y, task, None if labels == list(map(str, classes)) else labels, reason)


def _reason(y: Array) -> str:
    if y.dtype.kind not in "if":
        return "because the target holds labels"
    held = counted(len(np.unique(y)), "different number")
    if guess_kind(y) == "regression":
        return f"because the target holds {held}; if they are classes, use --task classification"
    return f"because the target holds only {held}; if it is a quantity, use --task regression"


def _spellings(values: pl.Series, written: pl.Series, positions: Array) -> dict[Any, str]:
    """The commonest way in which a text file writes each number."""
    if written.dtype != pl.String:
        return {}
    pairs = pl.DataFrame({"value": values, "text": stripped(written)})[positions]
    counts = pairs.group_by("value", "text").len().sort("len", "text")
    return dict(zip(counts["value"], counts["text"], strict=True))
