"""Say what was made of a training table, before any time is spent on it."""

from collections.abc import Mapping
from typing import Any

from ..runtime.columns import Column
from ..runtime.messages import on_command_line
from ..runtime.schema import listing
from ..runtime.wording import counted, listed, quoted
from ..table.values.infer import left_out_notes
from .console import aside
from .target import Target
from .training_table import TrainingTable

MOST_CLASSES = 12


def announce(training: TrainingTable, as_json: bool) -> dict[str, Any]:
    """Print it, beside the results unless those are JSON, and give the same as data."""
    facts = _facts(training)
    text = "\n".join([*_lines(facts, training), ""])
    if as_json:
        aside(text)
    else:
        print(text, flush=True)
    return facts


def task_line(target: Target) -> str:
    return f"Task: {target.kind}, {target.reason}."


def _facts(training: TrainingTable) -> dict[str, Any]:
    table, rows, origin = training.columns.table, training.rows, training.origin
    left_out = {column.name: column.left_out for column in training.schema.columns}
    left_out |= {name: f"named by {option}" for name, option in training.columns.set_aside.items()}
    notes = [*table.notes, *rows.notes, *left_out_notes(training.schema)]
    return {
        "table": table.file,
        "rows": table.frame.height,
        "rows_without_target": rows.without_target,
        "target": origin.target,
        "task": training.target.kind,
        "classes": training.target.classes,
        "time": origin.time,
        "columns": {name: column.kind for name, column in training.schema.items()},
        "left_out": {name: why for name, why in left_out.items() if why and name != origin.target},
        "notes": list(map(on_command_line, notes)),
    }


def _lines(facts: Mapping[str, Any], training: TrainingTable) -> list[str]:
    target, set_aside = training.target, training.columns.set_aside
    lines = [
        f"Read {counted(facts['rows'], 'row')} from {facts['table']}.",
        f"Target: {quoted(facts['target'])}, {_values(target)}.",
        task_line(target),
        str(training.schema),
    ]
    for option in dict.fromkeys(set_aside.values()):
        if option != "--target":
            columns = [Column(name, "text") for name in set_aside if set_aside[name] == option]
            lines.append(listing(f"Left out (named by {option})", columns))
    if facts["time"]:
        lines.append(f"Splits run forward in {quoted(facts['time'])}.")
    return [*lines, *(f"Note: {note}" for note in facts["notes"])]


def _values(target: Target) -> str:
    if target.classes is None:
        return f"from {target.y.min():,.10g} to {target.y.max():,.10g}"
    sizes = zip(target.classes, target.sizes, strict=True)
    each = listed((f"{quoted(label)} ({size:,})" for label, size in sizes), MOST_CLASSES)
    return f"with {len(target.classes):,} classes: {each}"
