"""Read the table that `fit`, `compare` and `combine` learn from."""

from argparse import Namespace
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote

import polars as pl

from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import quoted
from ..table.formats.names import find_column
from ..table.formats.opening import open_source
from ..table.formats.source import Source
from ..table.values.infer import infer_schema
from ..table.values.reading import Table, read_table
from .files import named_columns, read_options
from .labelled import Labelled, labelled_rows, plain
from .target import Target, read_target

ROLES = ("target", "id", "group", "time", "weight")


@dataclass(frozen=True, eq=False)
class Columns:
    """A table and the parts that its columns play. `set_aside` has the option for each."""

    table: Table
    origin: TrainingFile
    set_aside: dict[str, str]
    categorical: list[str]


@dataclass(frozen=True, eq=False)
class TrainingTable:
    columns: Columns
    rows: Labelled
    target: Target

    @cached_property
    def schema(self) -> Schema:
        """As the estimator will find it, which is without the rows of zero weight."""
        weights = self.rows.extras.get("sample_weight")
        return infer_schema(self.rows.X if weights is None else self.rows.X.filter(weights != 0))

    @property
    def origin(self) -> TrainingFile:
        labels = self.target.labels
        return replace(self.columns.origin, labels=tuple(labels) if labels else None)


def read_columns(path: str, args: Namespace) -> Columns:
    source = open_source(path, read_options(args))
    given = {role: name for role in ROLES if (name := getattr(args, role)) is not None}
    roles = {role: find_column(name, source.names, source.file) for role, name in given.items()}
    set_aside = _set_aside(roles, named_columns(args.drop, source))
    categorical = named_columns(args.categorical, source)
    # IDs and groups keep their digits as text, and a dropped column may hold anything at all.
    measured = {roles.get(role) for role in ("target", "time", "weight")}
    texts = [*categorical, *(name for name in set_aside if name not in measured)]
    table = read_table(source, texts)
    found = {role: table.find(name) for role, name in roles.items()}
    return Columns(table, _origin(found, table, source, args), set_aside, categorical)


def read_training_table(args: Namespace) -> TrainingTable:
    columns = read_columns(args.table, args)
    table, name = columns.table, columns.origin.target
    assert name is not None
    features = [each for each in table.frame.columns if each not in columns.set_aside]
    if not features:
        raise ValueError(f"{table.file} has no column to learn {quoted(name)} from.")
    declared = [
        plain(table.frame, each).cast(pl.Categorical).alias(each)
        for each in features
        if each in columns.categorical
    ]
    frame = table.frame.with_columns(declared) if declared else table.frame
    rows = labelled_rows(frame, features, columns.origin, table.file)
    return TrainingTable(columns, rows, read_target(table, name, rows.y, rows.positions, args.task))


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
        formats=table.formats,
        layout=" ".join(layout),
        unnamed_columns=len(source.names) if args.no_header else 0,
    )
