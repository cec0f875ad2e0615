"""Read new rows together with their targets, to score a model on."""

from dataclasses import replace

import polars as pl

from ..runtime.columns import Column
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import quoted
from ..table.formats.source import Source
from ..table.values.batches import Batches
from ..table.values.cells import as_text
from ..table.values.numerals import read_numerals
from ..task.target import Task
from .labelled import Labelled, labelled_rows, plain
from .new_rows import NewRows


def read_scored_rows(
    rows: NewRows, schema: Schema, roles: TrainingFile, task: Task
) -> tuple[Labelled, Batches]:
    """A weight, group or time column that only the training file had is done without."""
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
        # "NA" is given as a level so that it stays a group's name, and is not read as a gap.
        Column(found["group"], "category", ("NA",), left_out="it holds the groups"),
        Column(found["weight"], "number"),
        Column(found["time"], _kind_of_time(source, rows.find(roles.time))),
        _target_column(target, task),
    ]
    batches = rows.read({each.name: schema.get(each.name, each) for each in columns if each.name})
    frame = pl.concat(batch.frame for batch in batches)
    roles = TrainingFile(target, None, found["group"], found["time"], found["weight"])
    scored = labelled_rows(frame, rows.features, roles, source.file)
    try:
        y = task.labels(task.encode(scored.y))
    except ValueError as error:
        raise ValueError(f"Column {quoted(target)} of {source.file}: {error}") from None
    return replace(scored, y=y, notes=[*batches.notes, *scored.notes]), batches


def _target_column(name: str, task: Task) -> Column:
    if task.classes is None or task.classes.dtype.kind not in "OU":
        return Column(name, "number")
    # Left out, because a label that the model does not know is an error and not a gap.
    return Column(name, "category", tuple(task.classes.tolist()), left_out="it is the target")


def _kind_of_time(source: Source, name: str | None) -> str:
    """The model knows a time column's type only if it learned from that column."""
    first = next(source.batches([name]), None) if name else None
    if not name or first is None:
        return "number"
    numerals = read_numerals(as_text(plain(first, name)), ())
    return "number" if numerals.found.count() >= numerals.strays.sum() else "date"
