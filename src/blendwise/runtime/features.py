"""Feature steps. Training and prediction both run this code, so the two cannot drift apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Indices, KeyMatrix, Keys, Matrix, Vector, require, within
from .columns import UNSEEN_BITS
from .rows import dense_columns
from .steps import Step

# A scaled number counts as at most this far from its centre.
MOST_SCALED = 50
# A gap hashes as a number that no table holds. The multiplier is 2**64 over the golden ratio.
GAP_IN_HASH, HASH_MULTIPLIER = -np.pi, np.uint64(0x9E3779B97F4A7C15)
# From so many lookups at once, an index by a key's top bits beats a binary search.
LOOKUPS_FOR_AN_INDEX, MOST_INDEX_BITS = 1000, 22


def _one_each(columns: Array, inputs: int, *parameters: Array) -> int:
    require(within(columns, inputs), "a feature reads a column that does not exist")
    require(all(len(each) == len(columns) for each in parameters), "a feature has the wrong size")
    return len(columns)


@dataclass(frozen=True, eq=False)
class Impute(Step):
    values: Vector

    def __call__(self, X: Array) -> Array:
        return np.where(np.isnan(X), self.values, X)

    def width(self, inputs: int) -> int:
        require(len(self.values) == inputs, "fill values have the wrong size")
        return inputs


@dataclass(frozen=True, eq=False)
class Standardise(Step):
    centre: Vector
    scale: Vector

    def __call__(self, X: Array) -> Array:
        return (X - self.centre) / self.scale

    def width(self, inputs: int) -> int:
        require(len(self.centre) == len(self.scale) == inputs, "a scale has the wrong size")
        return inputs


@dataclass(frozen=True, eq=False)
class Ramps(Step):
    """Each output rises from 0 to 1 over a stretch of its column, and is `fill` in a gap."""

    columns: Indices
    start: Vector
    slope: Vector
    fill: Vector

    def __call__(self, X: Array) -> Array:
        out = dense_columns(X, self.columns)
        out -= self.start
        out *= self.slope
        np.minimum(np.maximum(out, 0, out=out), 1, out=out)
        np.copyto(out, self.fill, where=np.isnan(out))
        return out

    def width(self, inputs: int) -> int:
        return _one_each(self.columns, inputs, self.start, self.slope, self.fill)


@dataclass(frozen=True, eq=False)
class Squash(Step):
    """Centre and scale, then bend outliers in by the inverse hyperbolic sine. A gap is 0."""

    columns: Indices
    centre: Vector
    scale: Vector

    def __call__(self, X: Array) -> Array:
        out = dense_columns(X, self.columns)
        out -= self.centre
        out *= self.scale
        out[np.isnan(out)] = 0
        np.minimum(np.maximum(out, -MOST_SCALED, out=out), MOST_SCALED, out=out)
        return 2 * np.arcsinh(out, out=out)

    def width(self, inputs: int) -> int:
        return _one_each(self.columns, inputs, self.centre, self.scale)


@dataclass(frozen=True, eq=False)
class Indicators(Step):
    """1 where a column holds a given value. The value NaN marks the gaps."""

    columns: Indices
    values: Vector

    def __call__(self, X: Array) -> Array:
        return self.matches(X).astype(np.float64)

    def matches(self, X: Array) -> Array:
        chosen = dense_columns(X, self.columns)
        return (chosen == self.values) | (np.isnan(chosen) & np.isnan(self.values))

    def width(self, inputs: int) -> int:
        return _one_each(self.columns, inputs, self.values)


@dataclass(frozen=True, eq=False)
class Levels(Step):
    """A row of `values` for each of the sorted `keys` of one column, which is called `name`.

    A last key of NaN is for gaps. A further row is for any other value, which is refused without.
    """

    column: int
    name: str
    keys: Vector
    values: Matrix

    def __call__(self, X: Array) -> Array:
        given = X[:, self.column]
        places = self.keys.searchsorted(given)
        found = self.keys.take(places, mode="clip")
        other = found != given
        if other.any():
            other &= ~(np.isnan(found) & np.isnan(given)) | (given.view(np.uint64) == UNSEEN_BITS)
            if other.any() and len(self.values) == len(self.keys):
                raise ValueError(
                    f'Column "{self.name}" has a gap or an unknown category, which a member\'s '
                    "encoder refuses. Give it an imputer, or set its handle_unknown."
                )
            places[other] = len(self.keys)
        return self.values.take(places, axis=0)

    def width(self, inputs: int) -> int:
        require(0 <= self.column < inputs, "a feature reads a column that does not exist")
        require(len(self.keys) > 0, "there are no levels")
        require(len(self.values) - len(self.keys) in (0, 1), "each level needs its values")
        return self.values.shape[1]


@dataclass(frozen=True, eq=False)
class Recode(Step):
    """The same matrix, with new codes in some categories' `columns`. Gaps stay gaps.

    From a column's place in `starts`, `codes` has one for unseen levels, then one for each level.
    """

    columns: Indices
    starts: Indices
    codes: Vector

    def __call__(self, X: Array) -> Array:
        given, out = dense_columns(X, self.columns), X.copy(order="K")
        gaps = np.isnan(given)
        places = np.where(gaps, 0, given + 1).astype(np.intp) + self.starts
        gaps &= given.view(np.uint64) != UNSEEN_BITS
        out[:, self.columns] = np.where(gaps, np.nan, self.codes.take(places, mode="clip"))
        return out

    def width(self, inputs: int) -> int:
        _one_each(self.columns, inputs, self.starts)
        require(within(self.starts, len(self.codes)), "a category has no codes")
        return inputs


OPERATIONS = {"ratio": np.divide, "difference": np.subtract, "product": np.multiply, "sum": np.add}


@dataclass(frozen=True, eq=False)
class Pairs(Step):
    operation: str
    first: Indices
    second: Indices

    def __call__(self, X: Array) -> Array:
        return OPERATIONS[self.operation](
            dense_columns(X, self.first), dense_columns(X, self.second)
        )

    def width(self, inputs: int) -> int:
        require(self.operation in OPERATIONS, f"there is no operation {self.operation!r}")
        return _one_each(self.first, inputs) and _one_each(self.second, inputs, self.first)


def hash_rows(X: Array, multipliers: Array) -> Array:
    """A 64-bit key for each row and each column of `multipliers`, whose zeros ignore a value."""
    bits = np.where(np.isnan(X), GAP_IN_HASH, X + 0.0).view(np.uint64)  # -0 + 0 is 0.
    # Whole numbers differ in their top bits alone, and products only carry bits upward.
    bits = (bits ^ (bits >> np.uint64(32))) * HASH_MULTIPLIER + np.uint64(1)
    return (bits ^ (bits >> np.uint64(29))) @ multipliers


@dataclass(frozen=True, eq=False)
class Lookup(Step):
    """Stored values for combinations of columns' values, found by their hashes in `keys`.

    The last row of `values` is for combinations that were never seen.
    """

    columns: Indices
    multipliers: KeyMatrix
    keys: Keys
    values: Matrix

    def __call__(self, X: Array) -> Array:
        wanted = hash_rows(dense_columns(X, self.columns), self.multipliers)
        are_few = wanted.size < LOOKUPS_FOR_AN_INDEX
        found = self.keys.searchsorted(wanted) if are_few else self._places(wanted)
        found[self.keys.take(found, mode="clip") != wanted] = len(self.keys)
        return self.values.take(found, axis=0).reshape(len(X), -1)

    def _places(self, wanted: Array) -> Array:
        """Hashes spread evenly, so a key's top bits lead to its place, or nearly always do."""
        shift, starts = self._index
        found = starts.take((wanted >> shift).view(np.int64))
        later = self.keys.take(found, mode="clip") < wanted
        found[later] = self.keys.searchsorted(wanted[later])
        return found

    @cached_property
    def _index(self) -> tuple[np.uint64, Array]:
        bits = min(len(self.keys).bit_length() + 2, MOST_INDEX_BITS)
        shift = np.uint64(64 - bits)
        return shift, self.keys.searchsorted(np.arange(2**bits, dtype=np.uint64) << shift)

    def width(self, inputs: int) -> int:
        _one_each(self.columns, inputs, self.multipliers)
        require(len(self.keys) > 0, "a lookup has no keys")
        require(len(self.values) == len(self.keys) + 1, "a lookup has the wrong size")
        return self.multipliers.shape[1] * self.values.shape[1]
