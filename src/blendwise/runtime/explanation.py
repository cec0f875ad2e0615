"""Each column's share of each prediction, and the same in words."""

import datetime
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Array
from .columns import spelling
from .display import Displayed
from .wording import counted, figure, quoted, text_table

MAX_PRINTED_COLUMNS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What `explain` returns. Index it by row, as in `explanation[0]`.

    Attributes
    ----------
    columns : list of str
        The training table's columns.
    values : array of shape (n, columns), or (n, columns, classes) for over two classes
        Each column's share. `base + values.sum(axis=1)` is `predict` for a regressor, and
        `decision_function` for a classifier.
    base : float, or array of shape (classes,)
        The same output, averaged over the background.
    data : array of shape (n, columns)
        The explained rows, with None for a gap and for a column that the model does not read.
    class_names : tuple of str
        Empty for a regressor.
    explained_class : array of shape (n,)
        The position of the class that a row's reasons are about: the positive one of two, or the
        predicted one of more.
    target : str or None
        The target's name, if the model knows it.
    """

    columns: list[str]
    values: Array
    base: Any
    data: Array
    class_names: tuple[str, ...]
    explained_class: Array
    target: str | None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Explanation:
        rows = [rows] if isinstance(rows, Integral) else rows
        return replace(
            self,
            values=self.values[rows],
            data=self.data[rows],
            explained_class=self.explained_class[rows],
        )

    def toward_outcome(self) -> tuple[Array, Array]:
        """Each row's base and shares for its `explained_class`, or for a regressor's value."""
        if self.values.ndim == 3:
            rows = np.arange(len(self))
            return self.base[self.explained_class], self.values[rows, :, self.explained_class]
        signs = np.ones(len(self))
        if self.class_names:
            signs[self.explained_class == 0] = -1
        return signs * self.base, signs[:, None] * self.values

    def outcome(self, row: int) -> str:
        """What a row's shares raise or lower, in words."""
        if not self.class_names:
            return f"the predicted {self.target}" if self.target else "the prediction"
        label = quoted(self.class_names[self.explained_class[row]])
        if self.target:
            return f"the chance that {self.target} is {label}"
        return f"the chance of {label}"

    def fact(self, row: int, column: int) -> str:
        """A column and its value in a row, in words."""
        return f"{self.columns[column]} is {value_in_words(self.data[row, column])}"

    def reasons(self, count: int = 3) -> list[list[str]]:
        """For each row, a sentence on each of its `count` strongest columns, strongest first.

        A column that made no difference is no reason, so a row may have fewer.
        """
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"count must be a whole number from 1 up; got {count!r}.")
        _, shares = self.toward_outcome()
        return [
            [self._reason(row, column, each[column]) for column in strongest(each)[:count]]
            for row, each in enumerate(shares)
        ]

    def _reason(self, row: int, column: int, share: float) -> str:
        direction = "raises" if share > 0 else "lowers"
        amount = "" if self.class_names else f" by {figure(abs(share))}"
        return f"{self.fact(row, column)}, which {direction} {self.outcome(row)}{amount}"

    def mean_sizes(self) -> Array:
        """Each column's mean absolute share, over the rows and any classes."""
        sizes = np.abs(self.values).sum(axis=0) / max(len(self), 1)
        return sizes.mean(axis=1) if sizes.ndim == 2 else sizes

    def __repr__(self) -> str:
        if len(self) == 1:
            [base], [shares] = self.toward_outcome()
            title = f"What moves {self.outcome(0)} from its base of {figure(base)}"
            lines = [(self.fact(0, c), figure(shares[c])) for c in strongest(shares)]
        else:
            sizes = self.mean_sizes()
            title = f"The mean size of each column's share, over {counted(len(self), 'row')}"
            lines = [(self.columns[c], figure(sizes[c])) for c in strongest(sizes)]
        if rest := lines[MAX_PRINTED_COLUMNS:]:
            lines[MAX_PRINTED_COLUMNS:] = [(f"and {len(rest):,} more", "")]
        return f"{title}\n{text_table(lines)}"


def strongest(shares: Array) -> Array:
    """The positions of the shares that are not zero, largest in size first."""
    return np.argsort(-np.abs(shares), kind="stable")[: np.count_nonzero(shares)]


def value_in_words(value: Any) -> str:
    """A cell as its owner would recognise it: text in quotes, and numbers with no noise."""
    if value is None:
        return "missing"
    if isinstance(value, datetime.date | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool | np.bool_ | Integral):
        return str(value)
    if isinstance(value, Real):
        number = float(value)
        return f"{number:.6g}" if abs(number) < 10_000 else spelling(round(number, 2))
    return quoted(value)
