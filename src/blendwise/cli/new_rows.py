"""Find the columns that a model needs in a file: by name, or else by place."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..runtime.columns import ID_LIKE, Column
from ..runtime.messages import message
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import counted, examples
from ..table.formats.options import ReadOptions
from ..table.values.batches import Batches, open_new_rows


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
            raise ValueError(message(t"{fault} {layout}{self.source.encoding_hint}"))


def problems(batches: Batches) -> dict[str, Any]:
    """The values that the model could not use, for --json."""
    return {
        "unparsed": [asdict(each) for each in batches.unparsed.values()],
        "unseen": [asdict(each) for each in batches.unseen.values()],
    }
