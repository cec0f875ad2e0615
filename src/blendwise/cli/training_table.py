"""Read the table that `fit`, `compare` and `combine` learn from, and say what was made of it."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote
from typing import Any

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
from .console import aside
from .files import named_columns, read_options
from .target import Labelled, Target, labelled_rows, read_target

ROLES = ("target", "id", "group", "time", "weight")
MOST_CLASSES = 12


@dataclass(frozen=True, eq=False)
class Columns:
    """A table and the parts that its columns play. `set_aside` has the option for each."""

    table: Table
    metadata: TrainingFile
    set_aside: dict[str, str]
    declared: dict[str, str]


@dataclass(frozen=True, eq=False)
class TrainingTable:
    columns: Columns
    rows: Labelled
    target: Target

    @cached_property
    def schema(self) -> Schema:
        """Of the rows that are learned from, which are not those of zero weight."""
        X, weights = self.rows.X, self.rows.extras.get("sample_weight")
        X = X if weights is None else X.filter(weights != 0)
        declared = {name: kind for name, kind in self.columns.declared.items() if name in X}
        return infer_schema(X, columns=declared, file=self.columns.table, quiet=True)

    @property
    def set_aside(self) -> dict[str, Array]:
        """The columns that are not learned from, and may still name an entity."""
        frame, options = self.columns.table.frame, self.columns.set_aside
        names = [name for name, option in options.items() if option in ("--id", "--drop")]
        return {name: frame[name].to_numpy()[self.rows.positions] for name in names}

    @property
    def metadata(self) -> TrainingFile:
        labels = self.target.labels
        return replace(self.columns.metadata, labels=tuple(labels) if labels else None)


def read_columns(path: str, args: Namespace) -> Columns:
    source = open_source(path, read_options(args))
    given = {role: name for role in ROLES if (name := getattr(args, role)) is not None}
    roles = {role: source.find(name) for role, name in given.items()}
    set_aside = _set_aside(roles, named_columns(args.drop, source))
    declared = _declared(args, source)
    # IDs and groups keep their digits as text, and a dropped column may hold anything at all.
    measured = {roles.get(role) for role in ("target", "time", "weight")}
    texts = {name: "text" for name in set_aside if name not in measured}
    table = read_source(source, texts | declared)
    found = {role: table.find(name) for role, name in roles.items()}
    return Columns(table, _file_metadata(found, table, source, args), set_aside, declared)


def read_training_table(args: Namespace) -> TrainingTable:
    columns = read_columns(args.table, args)
    table, name = columns.table, columns.metadata.target
    assert name is not None
    features = [each for each in table.frame.columns if each not in columns.set_aside]
    if not features:
        raise ValueError(f"{table.file} has no column to learn {quoted(name)} from.")
    rows = labelled_rows(table.frame, features, columns.metadata, table.file)
    return TrainingTable(
        columns, rows, read_target(table, name, rows.y, rows.positions, args.task, args.metric)
    )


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
    uses = [("drop", name) for name in dropped] + list(roles.items())
    for role, name in uses:
        if name == roles["target"] and role != "target":
            raise ValueError(f"Column {quoted(name)} is the target, so --{role} cannot name it.")
    return {name: f"--{role}" for role, name in uses if role != "time"}


def _file_metadata(
    roles: dict[str, str], table: Table, source: Source, args: Namespace
) -> TrainingFile:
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
        unnamed_columns=len(source.names) if args.no_header else 0,
    )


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
    table, rows, metadata = training.columns.table, training.rows, training.metadata
    left_out = {column.name: column.left_out for column in training.schema.columns}
    left_out |= {name: f"named by {option}" for name, option in training.columns.set_aside.items()}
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
