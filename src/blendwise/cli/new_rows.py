"""Read new rows for a model, with their targets if it is to be scored on them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from ..runtime.columns import ID_LIKE, Column
from ..runtime.messages import message
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import counted, examples, quoted
from ..table.formats.cells import as_text
from ..table.formats.source import ReadOptions, Source
from ..table.values.batches import Batches, open_new_rows
from ..table.values.numerals import read_numerals
from ..task.target import Task
from .target import Labelled, labelled_rows, plain


def id_like(schema: Schema) -> str | None:
    return next((column.name for column in schema.columns if column.left_out == ID_LIKE), None)


class NewRows:
    """An opened file of rows for a model."""

    def __init__(
        self, path: str, options: ReadOptions, schema: Schema, trained_on: TrainingFile
    ) -> None:
        self._schema, self._trained_on = schema, trained_on
        self.source = open_new_rows(path, options, trained_on.formats)
        self.features: dict[str, Column] = {}

    def find(self, name: str | None) -> str | None:
        """The file's own spelling of a column, if it has that column."""
        return self.source.match([name]).get(name) if name else None

    def read(self, more: Mapping[str, Column], keep: Sequence[str] = ()) -> Batches:
        """Batches whose frames have the `features`, and then `more` columns."""
        self.features = self._features({*more, *keep})
        return Batches(self.source, {**self.features, **more}, self._trained_on.formats, keep)

    def _features(self, others: set[str]) -> dict[str, Column]:
        schema, names, file = self._schema, self.source.names, self.source.file
        self._check_places()
        if schema.named:
            return dict(schema)
        if set(schema.names) <= set(names):
            return dict(zip(schema.names, schema.columns, strict=True))
        if len(names) != len(schema.columns):
            names = [name for name in names if name not in others]
        if len(names) != len(schema.columns):
            raise ValueError(
                f"The model was fitted on {counted(len(schema.columns), 'column')} without names, "
                f"so it takes them by position, but {file} has {len(names):,}."
            )
        self.source.notes.append("The model's columns have no names, so they match by position.")
        return dict(zip(names, schema.columns, strict=True))

    def _check_places(self) -> None:
        """Without a header, leaving out the target's column renames all those after it."""
        trained_on, names = self._trained_on, self.source.names
        target_was_last = trained_on.target == f"c{trained_on.unnamed_columns}"
        widths = (trained_on.unnamed_columns, trained_on.unnamed_columns - target_was_last)
        if trained_on.unnamed_columns and self.source.options.no_header:
            if len(names) not in widths:
                raise ValueError(
                    f"{self.source.file} has {counted(len(names), 'column')}, and the training "
                    f"file had {widths[0]:,}. Without a header, each must be in the same place."
                )
        elif trained_on.layout and not self.source.match(self._schema):
            fault = (
                f"{self.source.file} has none of the model's columns: {examples(self._schema, 10)}."
            )
            layout = f"The training file was read with {trained_on.layout}."
            raise ValueError(message(t"{fault} {layout}{self.source.hint}"))


def problems(batches: Batches) -> dict[str, Any]:
    """The values that the model could not use, for --json."""
    return {
        "unparsed": [asdict(each) for each in batches.unparsed.values()],
        "unseen": [asdict(each) for each in batches.unseen.values()],
    }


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
