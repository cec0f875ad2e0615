"""Read a file as the columns that a model needs, and keep count of what the model cannot use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ..runtime.columns import Column
from ..runtime.schema import Schema
from ..table.missing import IN_TEXT
from ..table.names import match_columns
from ..table.options import ReadOptions
from ..table.pieces import Piece, Pieces, open_new_rows
from ..table.wording import counted, examples, quoted
from .origin import Origin

ID_LIKE = "it looks like an ID"
EXAMPLES = 3


@dataclass
class Unseen:
    column: str
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"Column {quoted(self.column)}: categories unseen in training counted as missing in "
            f"{counted(self.count, 'row')}, such as {examples(self.examples)}."
        )


def id_like(schema: Schema) -> str | None:
    return next((column.name for column in schema.columns if column.left_out == ID_LIKE), None)


def kind_to_read(column: Column) -> str:
    return "text" if column.kind == "category" else column.kind


class NewRows:
    """An opened file. `notes` and `problems` are complete once `read` has been gone through."""

    def __init__(self, path: str, options: ReadOptions, schema: Schema, origin: Origin) -> None:
        self._schema, self._origin = schema, origin
        self._conventions = open_new_rows(path, options, _formats(schema, origin))
        self.source = self._conventions.source
        self.features: dict[str, Column] = {}
        self._unparsed: Mapping[str, Any] = {}
        self._unseen: dict[str, Unseen] = {}

    def find(self, name: str | None) -> str | None:
        """The file's own spelling of a column, if it has that column."""
        return match_columns([name] if name else [], self.source.names, self.source.file).get(
            name or ""
        )

    def read(self, more: Mapping[str, str], keep: Iterable[str] = ()) -> Iterator[Piece]:
        """Pieces whose frames have the `features`, and then `more` columns of the given kinds."""
        self.features = self._features({*more, *keep})
        kinds = {name: kind_to_read(column) for name, column in self.features.items()}
        pieces = Pieces(self._conventions, {**kinds, **more}, keep)
        self._unparsed = pieces.unparsed
        for piece in pieces:
            for name, column in self.features.items():
                if column.kind == "category" and not column.left_out:
                    self._count_unseen(name, column, piece.frame[name].alias(""))
            yield piece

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
        origin, names = self._origin, self.source.names
        target_was_last = origin.target == f"c{origin.unnamed_columns}"
        widths = (origin.unnamed_columns, origin.unnamed_columns - target_was_last)
        if origin.unnamed_columns and self._conventions.options.no_header:
            if len(names) not in widths:
                raise ValueError(
                    f"{self.source.file} has {counted(len(names), 'column')}, and the training "
                    f"file had {widths[0]:,}. Without a header, each must be in the same place."
                )
        elif origin.layout and not any(map(self.find, self._schema)):
            raise ValueError(
                f"{self.source.file} has none of the model's columns: "
                f"{examples(self._schema, 10)}. The training file was read with {origin.layout}."
            )

    def _count_unseen(self, name: str, column: Column, values: pl.Series) -> None:
        distinct = values.drop_nulls().unique(maintain_order=True)
        new = distinct.filter(np.isnan(column.numbers(distinct.to_list())))
        if len(new):
            record = self._unseen.setdefault(name, Unseen(name))
            record.count += int(values.is_in(new.implode()).sum())
            record.examples = list(dict.fromkeys([*record.examples, *new[:EXAMPLES]]))[:EXAMPLES]

    @property
    def notes(self) -> list[str]:
        found = [*self.source.notes, *self._unparsed.values(), *self._unseen.values()]
        return list(dict.fromkeys(map(str, found)))

    @property
    def problems(self) -> dict[str, Any]:
        return {
            "unparsed": [asdict(each) for each in self._unparsed.values()],
            "unseen": [asdict(each) for each in self._unseen.values()],
            "notes": self.notes,
        }


def _formats(schema: Schema, origin: Origin) -> dict[str, Any]:
    """A model from Python may know "?" or "N/A" as a category, which must then stay one."""
    columns = dict(origin.formats.get("columns", {}))
    for name, column in schema.items():
        if column.kind == "category" and (known := IN_TEXT.intersection(column.levels) - {""}):
            columns[name] = {**columns.get(name, {}), "not_missing": sorted(known)}
    return {**origin.formats, "columns": columns}
