"""Say what was made of a training table, before any time is spent on it."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime.wording import counted, listed, quoted
from .console import aside
from .target import Target
from .training_table import TrainingTable

KINDS = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}
MOST_NAMES = 200
MOST_CLASSES = 12


def announce(training: TrainingTable, as_json: bool) -> dict[str, Any]:
    """Print it, beside the results unless those are JSON, and give the same as data."""
    facts = _facts(training)
    text = "\n".join([*_lines(facts, training.target), ""])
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
        "notes": [*table.notes, *rows.notes],
    }


def _lines(facts: Mapping[str, Any], target: Target) -> list[str]:
    lines = [
        f"Read {counted(facts['rows'], 'row')} from {facts['table']}.",
        f"Target: {quoted(facts['target'])}, {_values(target)}.",
        task_line(target),
    ]
    for kind, title in KINDS.items():
        if names := [name for name, its in facts["columns"].items() if its == kind]:
            lines.append(_names(f"{title} ({len(names):,})", names))
    for why in dict.fromkeys(facts["left_out"].values()):
        names = [name for name, its in facts["left_out"].items() if its == why]
        lines.append(_names(f"Left out ({why})", names))
    if facts["time"]:
        lines.append(f"Splits run forward in {quoted(facts['time'])}.")
    return [*lines, *(f"Note: {note}" for note in facts["notes"])]


def _values(target: Target) -> str:
    if target.classes is None:
        return f"from {target.y.min():,.10g} to {target.y.max():,.10g}"
    sizes = zip(target.classes, target.sizes, strict=True)
    each = listed((f"{quoted(label)} ({size:,})" for label, size in sizes), MOST_CLASSES)
    return f"with {len(target.classes):,} classes: {each}"


def _names(title: str, names: Sequence[str]) -> str:
    """Lines break between names only, so that each can be searched for and copied."""
    whole = (quoted(name).replace(" ", "\0") for name in names)
    text = f"{title}: {listed(whole, MOST_NAMES)}"
    lines = textwrap.fill(
        text, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")
