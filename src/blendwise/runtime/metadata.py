"""What a model remembers of its training, for the report and the command line."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TrainingFile:
    """The file that the command line fitted on. A model from Python has only the defaults.

    `target`, `id`, `group`, `time` and `weight` name columns. `labels` are the classes as the
    file wrote them, where that differs from the model's. `formats` is `Table.formats`, and
    `layout` has the options that told where the table stood in its file.
    """

    target: str | None = None
    id: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    labels: tuple[str, ...] | None = None
    formats: dict[str, Any] = field(default_factory=dict)
    layout: str = ""
    unnamed_columns: int = 0
