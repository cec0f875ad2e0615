"""A table's target: the rows that have one, and whether it is classes or a quantity."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ..runtime.arrays import Array
from ..runtime.columns import Column
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import counted, quoted
from ..table.formats.cells import as_text, stripped
from ..table.formats.source import Source
from ..table.values.batches import Batches
from ..table.values.kinds import is_mostly
from ..table.values.numerals import read_numerals
from ..table.values.reading import Table
from ..task.scoring import kind_for
from ..task.target import Regression, Task, classification, guess_kind, is_whole
from .new_rows import NewRows, group_column


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows of a table that have a target.

    `extras` are their weights, groups and time, as keywords for `fit`. `positions` are their
    places in the table, and `without_target` counts the others.
    """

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
) -> LabelledRows:
    """All the rows that have a target, or those at `positions`."""
    assert roles.target is not None
    target = bare_column(frame, roles.target)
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
    return LabelledRows(
        X, bare_column(frame, roles.target).to_numpy(), extras, positions, gaps, notes
    )


def bare_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name, which polars could take for a pattern."""
    values = frame[name].alias("")
    return values.cast(pl.String) if values.dtype == pl.Categorical else values


def _extra(frame: pl.DataFrame, name: str, option: str, positions: Array, file: str) -> Array:
    """The checked values of the column that `option` names."""
    values, subject = bare_column(frame, name), f"Column {quoted(name)} ({option})"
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


def read_scored_rows(
    rows: NewRows, schema: Schema, roles: TrainingFile, task: Task
) -> tuple[LabelledRows, Batches]:
    """New rows with their targets. A weight, group or time column may be absent, with a note."""
    source = rows.source
    target = source.find(roles.target or "")
    features = {its: name for name, its in source.match(schema).items()} if schema.named else {}
    if target in features:
        raise ValueError(f"Column {quoted(target)} is one of the model's inputs, not its target.")
    found = {}
    for role in ("weight", "group", "time"):
        name = rows.find(wanted := getattr(roles, role))
        found[role] = features.get(name, name) if name else ""
        if wanted and not name:
            source.notes.append(
                f"{source.file} has no column {quoted(wanted)}, so it is scored without --{role}."
            )
    columns = [
        group_column(found["group"]),
        Column(found["weight"], "number"),
        Column(found["time"], _kind_of_time(source, rows.find(roles.time))),
        _target_column(target, task),
    ]
    batches = rows.read({each.name: schema.get(each.name, each) for each in columns if each.name})
    frame = pl.concat(batch.frame for batch in batches)
    roles = TrainingFile(target, group=found["group"], time=found["time"], weight=found["weight"])
    scored = labelled_rows(frame, rows.features, roles, source.file)
    try:
        y = task.labels(task.encode(scored.y))
    except ValueError as error:
        raise ValueError(f"Column {quoted(target)} of {source.file}: {error}") from None
    return replace(scored, y=y, notes=[*batches.notes, *scored.notes]), batches


def _target_column(name: str, task: Task) -> Column:
    """How to read the target: as numbers, or as the model's labels."""
    if task.classes is None or task.classes.dtype.kind not in "OU":
        return Column(name, "number")
    # Left out, because a label that the model does not know is an error, not a missing value.
    return Column(name, "category", tuple(task.classes.tolist()), left_out="it is the target")


def _kind_of_time(source: Source, name: str | None) -> str:
    """Whether a time column holds numbers or dates, for a model that did not learn from it."""
    first = next(source.batches([name]), None) if name else None
    if not name or first is None:
        return "number"
    numerals = read_numerals(as_text(bare_column(first, name)), na=())
    return "number" if is_mostly(numerals) else "date"


@dataclass(frozen=True, eq=False)
class Target:
    """A target's values, its task, and the `reason` for that task, which ends a sentence.

    `labels` are the classes as the file writes them, if it does so in its own way, as in +1.
    """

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
        """The position of a class that the user typed."""
        if self.labels and written in self.labels:
            return self.labels.index(written)
        return self.task.code(written)


def read_target(
    table: Table, name: str, rows: LabelledRows, kind: str | None, metric: str | None = None
) -> Target:
    """The target of these `rows`. `kind` names the task, or else the values and `metric` do."""
    y, positions = rows.y, rows.positions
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
    spellings = _spellings(bare_column(table.frame, name), table.written(name).alias(""), positions)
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
