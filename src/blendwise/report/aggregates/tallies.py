"""Weighted counts of rows, and numbers as JSON can hold them."""

from typing import Any

import numpy as np

from ...runtime.arrays import Array

# Quantiles and correlations from this many rows are as exact as a drawing can show.
ENOUGH_ROWS = 30_000
MOST_GROUPS = 10
ROWS_IN_A_GROUP = 30


def row_weights(weights: Array | None, rows: int) -> Array:
    """Weights with a mean of 1, so that their sums read as numbers of rows."""
    if weights is None:
        return np.ones(rows)
    scaled = weights / weights.max()
    return scaled / scaled.mean()


def enough_of(rows: int) -> Array:
    """All the positions, or a fixed random choice, since a stride could follow a cycle in time."""
    if rows <= ENOUGH_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, ENOUGH_ROWS, replace=False))


def group_count(rows: int) -> int:
    """How many groups the rows can fill, for a plot with one point for each group."""
    return min(max(rows // ROWS_IN_A_GROUP, 1), MOST_GROUPS)


def counts(values: Any) -> Any:
    """Weighted numbers of rows, as whole numbers where they all are."""
    rounded = np.round(values, 3)
    return (rounded.astype(np.int64) if (rounded % 1 == 0).all() else rounded).tolist()


def figures(values: Any) -> Any:
    """A number or nested lists of numbers, with None for those that are not finite."""
    return np.where(np.isfinite(values), np.asarray(values, dtype=object), np.array(None)).tolist()


def cells(grid: Array, places: Array) -> list[list[float]]:
    """[row, column, count] for some flat `places` of a grid of counts."""
    rows, columns = np.divmod(places, grid.shape[1])
    triples = zip(rows.tolist(), columns.tolist(), counts(grid.flat[places]), strict=True)
    return [list(triple) for triple in triples]


def cross_counts(rows: Array, columns: Array, weights: Array, size: int) -> Array:
    return np.bincount(rows * size + columns, weights, size * size).reshape(size, size)
