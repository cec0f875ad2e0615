"""Find the columns that a model needs in a file: by name, or else by place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..runtime.columns import ID_LIKE, Column
from ..runtime.metadata import TrainingFile
from ..runtime.schema import Schema
from ..runtime.wording import counted, examples
from ..table.formats.names import match_columns
from ..table.formats.options import ReadOptions
from ..table.values.batches import Pieces, open_new_rows


def id_like(schema: Schema) -> str | None:
    return next((column.name for column in schema.columns if column.left_out == ID_LIKE), None)


class NewRows:
    """An opened file of rows for a model."""

    def __init__(
        self, path: str, options: ReadOptions, schema: Schema, origin: TrainingFile
    ) -> None:
        self._schema, self._origin = schema, origin
        self.source = open_new_rows(path, options, origin.formats)
        self.features: dict[str, Column] = {}

    def find(self, name: str | None) -> str | None:
        """The file's own spelling of a column, if it has that column."""
        return self.spellings([name]).get(name) if name else None

    def spellings(self, names: Iterable[str]) -> dict[str, str]:
        return match_columns(names, self.source.names, self.source.file)

    def read(self, more: Mapping[str, Column], keep: Sequence[str] = ()) -> Pieces:
        """Pieces whose frames have the `features`, and then `more` columns."""
        self.features = self._features({*more, *keep})
        return Pieces(self.source, {**self.features, **more}, self._origin.formats, keep)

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
        if origin.unnamed_columns and self.source.options.no_header:
            if len(names) not in widths:
                raise ValueError(
                    f"{self.source.file} has {counted(len(names), 'column')}, and the training "
                    f"file had {widths[0]:,}. Without a header, each must be in the same place."
                )
        elif origin.layout and not self.spellings(self._schema):
            raise ValueError(
                f"{self.source.file} has none of the model's columns: "
                f"{examples(self._schema, 10)}. The training file was read with {origin.layout}."
            )


def problems(pieces: Pieces) -> dict[str, Any]:
    """The values that the model could not use, for --json."""
    return {
        "unparsed": [asdict(each) for each in pieces.unparsed.values()],
        "unseen": [asdict(each) for each in pieces.unseen.values()],
    }
