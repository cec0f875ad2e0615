"""Notice new rows whose dates lie far beyond those that the model was tested on."""

from typing import Any

from ..runtime.predictor import Predictor


class FarDates:
    """Counts such rows, batch by batch."""

    def __init__(self, model: Predictor) -> None:
        self._schema, self._splits, self._rows = model.schema, model.metadata.splits, 0

    def counted(self, frame: Any) -> Any:
        """The same frame of the model's columns, once its dates have been counted."""
        schema, splits = self._schema, self._splits
        if splits and splits.time and splits.last_day is not None and splits.time in schema:
            label = schema.labels(frame)[schema.names.index(splits.time)]
            days = schema[splits.time].numbers(frame[label].to_numpy())
            self._rows += splits.count_far_ahead(days)
        return frame

    @property
    def notes(self) -> list[str]:
        return [self._splits.far_ahead_warning(self._rows)] if self._splits and self._rows else []
