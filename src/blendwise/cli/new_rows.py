"""Open a file of new rows for a model, and find the model's columns in it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..runtime.columns import ID_LIKE, Column
from ..runtime.messages import message
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import counted, examples
from ..table.formats.source import ReadOptions
from ..table.values.batches import Batches, open_new_rows


def id_like(schema: Schema) -> str | None:
    """The first column that the model left out as an ID."""
    return next((column.name for column in schema.columns if column.left_out == ID_LIKE), None)


class NewRows:
    """An opened file of rows for a model. `read` sets `features`, the columns that it needs."""

    def __init__(
        self, path: str, options: ReadOptions, schema: Schema, trained_on: TrainingFile
    ) -> None:
        self._schema, self._trained_on = schema, trained_on
        self.source = open_new_rows(path, options, trained_on.formats)
        self.features: dict[str, Column] = {}

    def find(self, name: str | None) -> str | None:
        """The file's own spelling of a column, if it has that column."""
        return self.source.match([name]).get(name) if name else None

    def read(self, more: Mapping[str, Column] | None = None, keep: Sequence[str] = ()) -> Batches:
        """Batches whose frames have the `features` and then `more`. `keep` is copied as written."""
        more = more or {}
        self.features = self._features({*more, *keep})
        return Batches(self.source, {**self.features, **more}, self._trained_on.formats, keep)

    def _features(self, others: set[str]) -> dict[str, Column]:
        """The model's columns: by name, or by position among all but the `others`."""
        schema, names, file = self._schema, self.source.names, self.source.file
        self._check_layout()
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

    def _check_layout(self) -> None:
        """Refuse a file whose header, or lack of one, does not match the training file's."""
        trained_on, source = self._trained_on, self.source
        if (width := trained_on.unnamed_columns) and source.options.no_header:
            # Leaving out the target's column renames all those after it.
            widths = (width, width - 1) if trained_on.target == f"c{width}" else (width,)
            if len(source.names) not in widths:
                raise ValueError(
                    f"{source.file} has {counted(len(source.names), 'column')}, and the training "
                    f"file had {width:,}. Without a header, each must be in the same place."
                )
        elif trained_on.layout and not source.match(self._schema):
            needed = examples(self._schema, most=10)
            fault = f"{source.file} has none of the model's columns: {needed}."
            layout = f"The training file was read with {trained_on.layout}."
            raise ValueError(message(t"{fault} {layout}{source.hint}"))


def unused_values(batches: Batches) -> dict[str, Any]:
    """The values that the model could not use, for --json."""
    return {
        "unparsed": [asdict(each) for each in batches.unparsed.values()],
        "unseen": [asdict(each) for each in batches.unseen.values()],
    }


def group_column(name: str) -> Column:
    """A column of the names of groups, in which "NA" is a name too, and none is unseen."""
    return Column(name, "category", levels=("NA",), left_out="it holds the groups")
