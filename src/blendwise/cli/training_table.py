"""Read the table that `fit`, `compare` and `combine` learn from."""

from argparse import Namespace
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote

from ..runtime.columns import KINDS
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import quoted
from ..table.formats.opening import open_source
from ..table.formats.source import Source
from ..table.values.cells import KIND_OPTIONS
from ..table.values.infer import infer_schema
from ..table.values.reading import Table, read_source
from .files import named_columns, read_options
from .labelled import Labelled, labelled_rows
from .target import Target, read_target

ROLES = ("target", "id", "group", "time", "weight")


@dataclass(frozen=True, eq=False)
class Columns:
    """A table and the parts that its columns play. `set_aside` has the option for each."""

    table: Table
    origin: TrainingFile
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
    def origin(self) -> TrainingFile:
        labels = self.target.labels
        return replace(self.columns.origin, labels=tuple(labels) if labels else None)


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
    return Columns(table, _origin(found, table, source, args), set_aside, declared)


def read_training_table(args: Namespace) -> TrainingTable:
    columns = read_columns(args.table, args)
    table, name = columns.table, columns.origin.target
    assert name is not None
    features = [each for each in table.frame.columns if each not in columns.set_aside]
    if not features:
        raise ValueError(f"{table.file} has no column to learn {quoted(name)} from.")
    rows = labelled_rows(table.frame, features, columns.origin, table.file)
    return TrainingTable(columns, rows, read_target(table, name, rows.y, rows.positions, args.task))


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


def _origin(roles: dict[str, str], table: Table, source: Source, args: Namespace) -> TrainingFile:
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
