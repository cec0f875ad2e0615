"""Read the table that `fit`, `compare` and `combine` learn from, and say what was made of it."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import KINDS, Column
from ..runtime.messages import on_command_line
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema, listing
from ..runtime.wording import counted, listed, quoted
from ..table.formats.opening import open_source
from ..table.formats.source import Source
from ..table.values.cells import KIND_OPTIONS
from ..table.values.infer import infer_schema, left_out_notes
from ..table.values.reading import Table, read_source
from .console import print_to_stderr
from .files import named_columns, read_options
from .target import LabelledRows, Target, labelled_rows, read_target

ROLES = ("target", "id", "group", "time", "weight")
MOST_LISTED_CLASSES = 12


@dataclass(frozen=True, eq=False)
class TableWithRoles:
    """A table, and what the options say of its columns.

    `set_aside` has the columns that are not learned from, each with the option that named it, and
    `declared` those that were given a kind.
    """

    table: Table
    metadata: TrainingFile
    set_aside: dict[str, str]
    declared: dict[str, str]


@dataclass(frozen=True, eq=False)
class TrainingTable(TableWithRoles):
    """The same with the rows and the target to learn from."""

    rows: LabelledRows
    target: Target

    @cached_property
    def schema(self) -> Schema:
        """The schema of the rows that are learned from, which leaves out those of zero weight."""
        X, weights = self.rows.X, self.rows.extras.get("sample_weight")
        X = X if weights is None else X.filter(weights != 0)
        declared = {name: kind for name, kind in self.declared.items() if name in X}
        return infer_schema(X, columns=declared, file=self.table, quiet=True)

    @property
    def unused_columns(self) -> dict[str, Array]:
        """The columns that are not learned from, and may still name an entity."""
        frame, options = self.table.frame, self.set_aside
        names = [name for name, option in options.items() if option in ("--id", "--drop")]
        return {name: frame[name].to_numpy()[self.rows.positions] for name in names}


def read_with_roles(path: str, args: Namespace, *, for_learning: bool) -> TableWithRoles:
    """Read a table. Unless it is `for_learning`, only the columns with a role must be clear."""
    source = open_source(path, read_options(args))
    given = {role: name for role in ROLES if (name := getattr(args, role)) is not None}
    roles = {role: source.find(name) for role, name in given.items()}
    set_aside = _set_aside(roles, named_columns(args.drop, source))
    declared = _declared(args, source)
    # IDs and groups keep their digits as text, and a dropped column may hold anything at all.
    measured = {roles.get(role) for role in ("target", "time", "weight")}
    texts = {name: "text" for name in set_aside if name not in measured}
    table = read_source(source, texts | declared, needed=None if for_learning else roles.values())
    found = {role: table.find(name) for role, name in roles.items()}
    return TableWithRoles(table, _file_metadata(found, table, args), set_aside, declared)


def read_training_table(args: Namespace) -> TrainingTable:
    read = read_with_roles(args.table, args, for_learning=True)
    table, name = read.table, read.table.find(args.target)
    features = [each for each in table.frame.columns if each not in read.set_aside]
    if not features:
        raise ValueError(f"{table.file} has no column to learn {quoted(name)} from.")
    rows = labelled_rows(table.frame, features, read.metadata, table.file)
    target = read_target(table, name, rows, args.task, args.metric)
    metadata = replace(read.metadata, labels=tuple(target.labels) if target.labels else None)
    return TrainingTable(table, metadata, read.set_aside, read.declared, rows, target)


def _declared(args: Namespace, source: Source) -> dict[str, str]:
    """The kind of each column that an option gives one."""
    declared: dict[str, str] = {}
    for kind in KINDS:
        for name in named_columns(getattr(args, KIND_OPTIONS[kind].removeprefix("--")), source):
            if name in declared:
                both = f"{KIND_OPTIONS[declared[name]]} and {KIND_OPTIONS[kind]}"
                raise ValueError(f"{both} both name column {quoted(name)}. Choose one.")
            declared[name] = kind
    return declared


def _set_aside(roles: dict[str, str], dropped: list[str]) -> dict[str, str]:
    """The columns that are not learned from, each with its option. Time is learned from."""
    uses = [("drop", name) for name in dropped] + list(roles.items())
    for role, name in uses:
        if name == roles["target"] and role != "target":
            raise ValueError(f"Column {quoted(name)} is the target, so --{role} cannot name it.")
    return {name: f"--{role}" for role, name in uses if role != "time"}


def _file_metadata(roles: dict[str, str], table: Table, args: Namespace) -> TrainingFile:
    layout = [
        *(["--sheet", quote(args.sheet)] if args.sheet else []),
        *(["--header-row", str(args.header_row)] if args.header_row else []),
        *(["--no-header"] if args.no_header else []),
    ]
    return TrainingFile(
        target=roles["target"],
        id=roles.get("id"),
        group=roles.get("group"),
        time=roles.get("time"),
        weight=roles.get("weight"),
        formats=table.conventions,
        layout=" ".join(layout),
        unnamed_columns=len(table.source.names) if args.no_header else 0,
    )


def print_summary(training: TrainingTable, as_json: bool) -> dict[str, Any]:
    """Print how the table was read, to standard error with `as_json`, and give the same as data."""
    facts = _facts(training)
    text = "\n".join([*_lines(facts, training), ""])
    if as_json:
        print_to_stderr(text)
    else:
        print(text, flush=True)
    return facts


def task_line(target: Target) -> str:
    return f"Task: {target.kind}, {target.reason}."


def _facts(training: TrainingTable) -> dict[str, Any]:
    table, rows, metadata = training.table, training.rows, training.metadata
    left_out = {column.name: column.left_out for column in training.schema.columns}
    left_out |= {name: f"named by {option}" for name, option in training.set_aside.items()}
    notes = [*table.notes, *rows.notes, *left_out_notes(training.schema)]
    return {
        "table": table.file,
        "rows": table.frame.height,
        "rows_without_target": rows.without_target,
        "target": metadata.target,
        "task": training.target.kind,
        "classes": training.target.classes,
        "time": metadata.time,
        "columns": {name: column.kind for name, column in training.schema.items()},
        "left_out": {
            name: why for name, why in left_out.items() if why and name != metadata.target
        },
        "notes": list(map(on_command_line, notes)),
    }


def _lines(facts: Mapping[str, Any], training: TrainingTable) -> list[str]:
    target, set_aside = training.target, training.set_aside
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
    """The target's range, or its classes with their sizes."""
    if target.classes is None:
        return f"from {target.y.min():,.10g} to {target.y.max():,.10g}"
    sizes = zip(target.classes, np.bincount(target.task.encode(target.y)), strict=True)
    each = listed((f"{quoted(label)} ({size:,})" for label, size in sizes), MOST_LISTED_CLASSES)
    return f"with {len(target.classes):,} classes: {each}"
