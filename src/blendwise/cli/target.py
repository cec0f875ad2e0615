"""Whether a table's target is classes or a quantity, and how its classes are written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..runtime.arrays import Array
from ..runtime.wording import counted, quoted
from ..table.values.cells import stripped
from ..table.values.reading import Table
from ..task.target import Regression, Task, classification, guess_kind
from .labelled import plain

RARE_SHARE = 0.4
NO, YES = ("no", "n", "false", "negative"), ("yes", "y", "true", "positive")


@dataclass(frozen=True, eq=False)
class Target:
    """`labels` are the classes as the file writes them, if it does so in its own way, as in +1."""

    y: Array
    task: Task
    labels: list[str] | None
    reason: str

    @property
    def kind(self) -> str:
        return "classification" if self.task.n_classes else "regression"

    @property
    def classes(self) -> list[Any] | None:
        """The classes, for people and their files."""
        return None if self.task.classes is None else self.labels or self.task.classes.tolist()

    def code(self, written: str) -> int:
        if self.labels and written in self.labels:
            return self.labels.index(written)
        return self.task.code(written)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.task.encode(self.y))

    def positive(self, written: str | None) -> int:
        """The code of the class to find. Of two words, a rare one is what people look for."""
        if written is not None:
            return self.code(written)
        first, second = (str(label).casefold() for label in self.task.labels(np.arange(2)))
        by_meaning = self.y.dtype != object or first in NO or second in YES
        return int(by_meaning or self.sizes[0] >= RARE_SHARE * len(self.y))


def read_target(table: Table, name: str, y: Array, positions: Array, kind: str | None) -> Target:
    """`y` is the column at `positions`. Without a `kind`, its values decide."""
    if y.dtype.kind == "M":
        raise ValueError(
            f"The target {quoted(name)} holds dates, and must hold numbers or classes. To take "
            f"each date as a class, use --categorical {quoted(name)}."
        )
    reason = "as --task says" if kind else _reason(y)
    if (kind or guess_kind(y)) == "regression":
        if y.dtype == object:
            raise ValueError(
                f"Regression needs numbers, but the target {quoted(name)} holds text, such as "
                f"{quoted(y[0])}."
            )
        return Target(Regression().encode(y), Regression(), None, reason)
    if y.dtype.kind not in "if":
        return Target(y, classification(y), None, reason)
    spellings = _spellings(plain(table.frame, name), table.written(name).alias(""), positions)
    if (y != np.round(y)).any():
        # Fractions cannot be a classifier's labels, but their text can.
        y = np.array([spellings.get(value, str(value)) for value in y.tolist()], dtype=object)
        return Target(y, classification(y), None, reason)
    task = classification(y)
    classes = np.unique(y).tolist()
    labels = [spellings.get(label, str(label)) for label in classes]
    return Target(y, task, None if labels == list(map(str, classes)) else labels, reason)


def _reason(y: Array) -> str:
    if y.dtype.kind not in "if":
        return "because the target holds labels"
    held = counted(len(np.unique(y)), "different number")
    if guess_kind(y) == "regression":
        return f"because the target holds {held}; if they are classes, use --task classification"
    return f"because the target holds only {held}; if it is a quantity, use --task regression"


def _spellings(values: pl.Series, written: pl.Series, positions: Array) -> dict[Any, str]:
    """The commonest way in which a text file writes each number."""
    if written.dtype != pl.String:
        return {}
    pairs = pl.DataFrame({"value": values, "text": stripped(written)})[positions]
    counts = pairs.group_by("value", "text").len().sort("len", "text")
    return dict(zip(counts["value"], counts["text"], strict=True))
