"""Read new rows together with their targets, to score a model on."""

from dataclasses import replace

import polars as pl

from ..runtime.schema import Schema
from ..table.names import find_column
from ..table.numerals import read_numerals
from ..table.source import Source
from ..table.stored import as_text
from ..table.wording import quoted
from ..task.target import Task
from .labelled import Labelled, labelled_rows, plain
from .new_rows import NewRows, kind_to_read
from .origin import Origin


def read_scored_rows(rows: NewRows, schema: Schema, roles: Origin, task: Task) -> Labelled:
    """A weight, group or time column that only the training file had is done without."""
    source = rows.source
    target = find_column(roles.target or "", source.names, source.file)
    features = {rows.find(name): name for name in schema} if schema.named else {}
    if target in features:
        raise ValueError(f"Column {quoted(target)} is one of the model's inputs, not its target.")
    found: dict[str, str | None] = {"target": target}
    for role in ("weight", "group", "time"):
        name = rows.find(wanted := getattr(roles, role))
        found[role] = features.get(name, name) if name else None
        if wanted and not name:
            source.notes.append(
                f"{source.file} has no column {quoted(wanted)}, so it is scored without --{role}."
            )
    labelled_by_text = task.classes is not None and task.classes.dtype.kind in "OU"
    kinds = {
        found["group"]: "text",
        found["weight"]: "number",
        found["time"]: _kind_of_time(source, rows.find(roles.time)),
        target: "text" if labelled_by_text else "number",
    }
    more = {
        name: kind_to_read(schema[name]) if name in schema else kind
        for name, kind in kinds.items()
        if name
    }
    frame = pl.concat(piece.frame for piece in rows.read(more))
    roles = Origin(target, None, found["group"], found["time"], found["weight"])
    scored = labelled_rows(frame, rows.features, roles, source.file)
    try:
        y = task.labels(task.encode(scored.y))
    except ValueError as error:
        raise ValueError(f"Column {quoted(target)} of {source.file}: {error}") from None
    return replace(scored, y=y, notes=[*rows.notes, *scored.notes])


def _kind_of_time(source: Source, name: str | None) -> str:
    """The model knows a time column's type only if it learned from that column."""
    first = next(source.pieces([name]), None) if name else None
    if not name or first is None:
        return "number"
    numerals = read_numerals(as_text(plain(first, name)), ())
    return "number" if numerals.digits.count() >= numerals.strays.sum() else "date"
