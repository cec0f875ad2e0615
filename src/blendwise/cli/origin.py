"""What a model file remembers of the table that it was fitted on."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..runtime.predictor import Predictor


@dataclass(frozen=True)
class Origin:
    """A model that was saved from Python has only the defaults.

    `target`, `id`, `group`, `time` and `weight` name columns. `labels` are the classes as the
    file wrote them, where that differs from the model's. `formats` is `Table.formats`, and
    `layout` has the options that told where the table stood in its file.
    """

    target: str | None = None
    id: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    labels: list[str] | None = None
    formats: dict[str, Any] = field(default_factory=dict)
    layout: str = ""
    unnamed_columns: int = 0

    @classmethod
    def of(cls, predictor: Predictor) -> Origin:
        return cls(**predictor.notes.get("table", {}))

    def store(self, predictor: Predictor) -> None:
        predictor.notes["table"] = asdict(self)
