"""Which rows belong together or come in order, and how to divide them without breaking that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import count_missing, to_days


@dataclass(frozen=True, eq=False)
class Layout:
    """For each row: its class, its group and its place in time, as whole numbers where known."""

    rows: int
    strata: Array | None = None
    groups: Array | None = None
    time: Array | None = None

    def take(self, rows: Array) -> Layout:
        known = (self.strata, self.groups, self.time)
        return Layout(len(rows), *(None if each is None else each[rows] for each in known))

    def deal(self, count: int, seed: int) -> Array:
        """A part, from 0 to `count` - 1, for each row. Few groups or times make fewer parts.

        Groups stay whole and classes spread evenly. With time, the parts are stretches of it.
        """
        parts = self._cards(count, seed) if self.time is None else self._stretches(count)
        return np.unique(parts, return_inverse=True)[1]

    def _cards(self, count: int, seed: int) -> Array:
        units = np.arange(self.rows) if self.groups is None else ranks(self.groups)
        sizes = np.bincount(units)
        strata = (
            np.zeros(len(sizes)) if self.strata is None else np.bincount(units, self.strata) / sizes
        )
        shuffle = np.random.default_rng(seed).permutation(len(sizes))
        # Units of like class and size lie side by side, so dealing in turn evens out both.
        order = np.lexsort((shuffle, strata, -np.round(np.log2(sizes)), np.round(strata)))
        parts = np.empty(len(sizes), np.intp)
        parts[order] = np.arange(len(sizes)) % count
        return parts[units]

    def _stretches(self, count: int) -> Array:
        time = ranks(self.time)
        if self.groups is not None:
            groups = ranks(self.groups)
            time = ranks((np.bincount(groups, time) / np.bincount(groups))[groups])
        sizes = np.bincount(time)
        if len(sizes) <= count:
            return time
        return ((sizes.cumsum() - sizes / 2) * count // self.rows).astype(np.intp)[time]

    def cross_fits(self, count: int, seed: int) -> list[tuple[Array, Array]]:
        """(fit, predict) rows that predict each row once. With time, they run forward only."""
        parts = self.deal(count, seed)
        pairs = [
            (parts != part if self.time is None else parts < part, parts == part)
            for part in range(parts.max() + 1)
        ]
        return [(np.flatnonzero(fit), np.flatnonzero(rest)) for fit, rest in pairs if fit.any()]


def ranks(values: Any) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _column(values: Any, name: str, rows: int) -> Array:
    array = np.asarray(values)
    if array.shape != (rows,):
        raise ValueError(f"{name} must have one value for each of {rows} rows; got {array.shape}.")
    if gaps := count_missing(array):
        raise ValueError(
            f"{name} is missing in {gaps} of {rows} rows. Fill it in or leave them out."
        )
    return array


def as_groups(values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    groups = _column(values, "groups", rows)
    return ranks(groups.astype(str) if groups.dtype == object else groups)


def as_time(values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    time = _column(values, "time", rows)
    if time.dtype.kind in "OU":
        try:
            time = np.array([_moment(value) for value in time.tolist()])
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"time must hold numbers or dates such as 2024-12-31: {error}."
            ) from None
    return ranks(time)


def _moment(value: Any) -> float:
    if isinstance(value, int | float):
        return value
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    return to_days(f"{value}-01" if isinstance(value, str) and len(value) == 7 else value)
