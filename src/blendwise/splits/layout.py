"""Which rows belong together or come in order, and how to divide them without breaking that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import count_missing, to_days
from ..runtime.messages import Message, message, option

GROUPS, TIME = option("groups", "--group"), option("time", "--time")
MONTH_LENGTH = len("2024-12")


@dataclass(frozen=True, eq=False)
class Layout:
    """For each row: its class, its group and its place in time, as whole numbers where known."""

    rows: int
    strata: Array | None = None
    groups: Array | None = None
    time: Array | None = None

    @property
    def units(self) -> int:
        """How many things can be held out on their own: groups, or else rows."""
        return self.rows if self.groups is None else len(np.unique(self.groups))

    def take(self, rows: Array) -> Layout:
        known = (self.strata, self.groups, self.time)
        return Layout(len(rows), *(None if each is None else each[rows] for each in known))

    def deal(self, count: int, seed: int) -> Array:
        """A part, from 0 to `count` - 1, for each row. Few groups or times make fewer parts.

        Groups stay whole and classes spread evenly. With time, the parts are stretches of it.
        """
        return ranks(self._shuffled(count, seed) if self.time is None else self._stretches(count))

    def cross_fits(self, count: int, seed: int) -> list[tuple[Array, Array]]:
        """(fit, predict) rows that predict each row once. With time, they run forward only."""
        parts, pairs = self.deal(count, seed), []
        for part in range(parts.max() + 1):
            fit = parts != part if self.time is None else parts < part
            if fit.any():
                pairs.append((np.flatnonzero(fit), np.flatnonzero(parts == part)))
        return pairs

    def recency(self, half_life: float) -> Array:
        """Weights that halve with each share `half_life` of the rows that is later. 1 without time.

        Counting rows, and not days, keeps a gap in the dates from silencing all that came before.
        """
        if self.time is None:
            return np.ones(self.rows)
        time = ranks(self.time)
        later_rows = self.rows - np.bincount(time).cumsum()[time]
        return 0.5 ** (later_rows / (half_life * self.rows))

    def _shuffled(self, count: int, seed: int) -> Array:
        unit_of_row = np.arange(self.rows) if self.groups is None else ranks(self.groups)
        sizes = np.bincount(unit_of_row)
        mean_class = np.zeros(len(sizes))
        if self.strata is not None:
            mean_class = np.bincount(unit_of_row, self.strata) / sizes
        shuffle = np.random.default_rng(seed).permutation(len(sizes))
        # Units of like class and size lie side by side, so dealing in turn evens out both.
        order = np.lexsort((shuffle, mean_class, -np.round(np.log2(sizes)), np.round(mean_class)))
        parts = np.empty(len(sizes), np.intp)
        parts[order] = np.arange(len(sizes)) % count
        return parts[unit_of_row]

    def _stretches(self, count: int) -> Array:
        time = ranks(self.time)
        if self.groups is not None:
            groups = ranks(self.groups)
            mean_time = np.bincount(groups, time) / np.bincount(groups)
            time = ranks(mean_time[groups])
        sizes = np.bincount(time)
        if len(sizes) <= count:
            return time
        middle_rows = sizes.cumsum() - sizes / 2
        return (middle_rows * count // self.rows).astype(np.intp)[time]


def ranks(values: Any) -> Array:
    """Each value's place among the sorted distinct values."""
    return np.unique(values, return_inverse=True)[1]


def as_groups(values: Any, rows: int) -> Array | None:
    """The user's `groups` as whole numbers."""
    if values is None:
        return None
    groups = _one_for_each_row(values, GROUPS, rows)
    return ranks(groups.astype(str) if groups.dtype == object else groups)


def as_time(values: Any, rows: int) -> Array | None:
    """The user's `time` as whole numbers in the same order."""
    if values is None:
        return None
    time = _one_for_each_row(values, TIME, rows)
    if time.dtype.kind not in "OU":
        return ranks(time)
    try:
        return ranks([_as_number(value) for value in time.tolist()])
    except (TypeError, ValueError) as error:
        problem = message(t"{TIME} must hold numbers or dates such as 2024-12-31: {error}.")
        raise ValueError(problem) from None


def _one_for_each_row(values: Any, name: Message, rows: int) -> Array:
    array = np.asarray(values)
    if array.shape != (rows,):
        raise ValueError(f"{name} must have one value for each of {rows} rows; got {array.shape}.")
    if gaps := count_missing(array):
        raise ValueError(
            message(t"{name} is missing in {gaps} of {rows} rows. Fill it in or leave them out.")
        )
    return array


def _as_number(moment: Any) -> float:
    if isinstance(moment, int | float):
        return moment
    if hasattr(moment, "to_timestamp"):  # A pandas Period.
        return to_days(moment.to_timestamp())
    is_month = isinstance(moment, str) and len(moment) == MONTH_LENGTH
    return to_days(f"{moment}-01" if is_month else moment)
