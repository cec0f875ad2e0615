"""The table as the built-in members see it. Nothing here looks at the target."""

from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Indicators, Ramps, Squash
from ...runtime.rows import is_sparse
from ...runtime.steps import Step, chain, concat, select
from ..base import Data

# A category with more levels is described by its target means, and only these are one-hot.
FEW_LEVELS = 32
MOST_SPARSE_COLUMNS = 500
MOST_RAMPS = 320
SAMPLED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Plain:
    """A dense matrix, the step that makes it from the schema's, and its usable columns."""

    step: Step
    matrix: Array
    numbers: Array
    categories: Array
    levels: Array

    @property
    def columns(self) -> Array:
        return np.concatenate([self.numbers, self.categories])

    @property
    def crowded(self) -> Array:
        """The categories with many levels."""
        return self.categories[self.levels > FEW_LEVELS]


@dataclass(frozen=True, eq=False)
class View:
    """Features in single precision, and the step that makes them from the plain matrix."""

    step: Step
    matrix: Array


def plain(data: Data) -> Plain:
    return data.shared("plain", lambda: _plain(data))


def _plain(data: Data) -> Plain:
    if is_sparse(data.matrix):
        filled = np.bincount(data.matrix.indices, minlength=data.matrix.shape[1])
        step = select(np.sort(np.argsort(-filled, kind="stable")[:MOST_SPARSE_COLUMNS]))
        return Plain(
            step, step(data.matrix), np.arange(len(step.columns)), indices([]), indices([])
        )
    owners = [data.schema.columns[owner] for owner in data.schema.owners]
    levels = np.array([len(column.levels) * (column.kind == "category") for column in owners])
    used = np.array([not column.left_out for column in owners])
    categories = np.flatnonzero(used & (levels > 0))
    return Plain(
        chain(), data.matrix, np.flatnonzero(used & (levels == 0)), categories, levels[categories]
    )


def smooth(data: Data, ramps: int = 0) -> View:
    """Scaled numbers, up to `ramps` pieces for each, marks for gaps, and the commonest levels."""
    return data.shared(("smooth", ramps), lambda: _smooth(plain(data), ramps))


def _smooth(table: Plain, ramps: int) -> View:
    sample = table.matrix[:: 1 + len(table.matrix) // SAMPLED_ROWS, table.numbers]
    values = [np.sort(column[np.isfinite(column)]) for column in sample.T]
    varied = [
        (int(c), v) for c, v in zip(table.numbers, values, strict=True) if len(v) and v[0] < v[-1]
    ]
    gappy = np.intersect1d(table.columns, np.flatnonzero(np.isnan(table.matrix).any(axis=0)))
    marks = [(column, np.nan) for column in gappy]
    for column, levels in zip(table.categories, table.levels, strict=True):
        marks += [(column, level) for level in range(min(levels - (levels == 2), FEW_LEVELS))]
    parts = [_squashed(varied)] if varied else []
    if pieces := _ramps(varied, ramps):
        parts.append(pieces)
    if marks or not parts:
        columns, codes = zip(*marks or [(table.columns[0], np.nan)], strict=True)
        parts.append(Indicators(indices(columns), floats(codes)))
    step = concat(*parts)
    return View(step, in_single_precision(step, table.matrix))


def in_single_precision(step: Step, matrix: Array) -> Array:
    out = np.empty((len(matrix), step.width(matrix.shape[1])), np.float32)
    size = max(1, 500_000 // out.shape[1])
    for start in range(0, len(matrix), size):
        out[start : start + size] = step(matrix[start : start + size])
    return out


def _at(values: Array, shares: Array | list[float]) -> Array:
    return values[np.rint(np.multiply(shares, len(values) - 1)).astype(int)]


def _squashed(varied: list[tuple[int, Array]]) -> Step:
    centres, spreads = [], []
    for _, values in varied:
        low, middle, high = _at(values, [0.16, 0.5, 0.84])
        away = np.abs(values - middle)
        centres.append(middle)
        # A column that is mostly one value is scaled by how far the other values lie from it.
        spreads.append(max((high - low) / 2, np.median(away[away > 0]) / 2))
    return Squash(indices([column for column, _ in varied]), floats(centres), 0.5 / floats(spreads))


def _ramps(varied: list[tuple[int, Array]], most: int) -> Step | None:
    """Pieces between quantiles, with values that are very common counted only in part."""
    rich = [
        (column, values)
        for column, values in varied
        if ((values > values[0]) & (values < values[-1])).any()
    ]
    count = min(most, MOST_RAMPS // max(len(rich), 1))
    pieces = []
    for column, values in rich if count > 1 else ():
        distinct, counts = np.unique(values, return_counts=True)
        mass = np.minimum(counts, len(values) / count).cumsum()
        places = mass.searchsorted(np.linspace(0, mass[-1], count + 1)).clip(max=len(mass) - 1)
        edges = distinct if len(distinct) <= count + 1 else distinct[np.unique(places)]
        fills = np.clip((_at(values, [0.5]) - edges[:-1]) / np.diff(edges), 0, 1)
        pieces.append([np.full(len(fills), column), edges[:-1], 1 / np.diff(edges), fills])
    if not pieces:
        return None
    columns, starts, slopes, fills = np.concatenate(pieces, axis=1)
    return Ramps(indices(columns), floats(starts), floats(slopes), floats(fills))


def whitening(centred: Array, floor: float) -> Array | None:
    """A matrix that evens out the spread in all directions, down to a variance of `floor`.

    Where columns nearly repeat each other, it is often their small differences that matter.
    """
    if not floor or centred.shape[1] > min(len(centred) / 2, 500):
        return None
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return (axes * (np.maximum(variances, 0) + floor) ** -0.5 @ axes.T).astype(np.float32)
