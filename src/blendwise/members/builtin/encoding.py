"""Target means and counts for categories and their crosses, cross-fitted in the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Lookup, hash_rows
from ...runtime.steps import Step, chain, concat
from ..base import Data, Work
from .preprocessing import View, plain

type Cross = tuple[int, ...]

INNER_PARTS = 10
MOST_ENCODED_CLASSES = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """Each distinct combination of some columns' values: its hash, and which each row has."""

    keys: Array
    of_row: Array
    counts: Array


def _multipliers(cross: Cross) -> Array:
    odd = np.random.default_rng(cross).integers(2**63, size=len(cross), dtype=np.uint64)
    return 2 * odd + 1


def cells(data: Data, cross: Cross) -> Cells:
    def make() -> Cells:
        hashes = hash_rows(plain(data).matrix[:, cross], _multipliers(cross))
        keys, of_row, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        return Cells(keys, indices(of_row), counts)

    return data.shared(("cells", cross), make)


def lookup(data: Data, crosses: Sequence[Cross], values: Sequence[Array]) -> Lookup:
    """The step that gives each cell's row of `values`, and zeros for a cell never seen."""
    columns = sorted({column for cross in crosses for column in cross})
    multipliers = np.zeros((len(columns), len(crosses)), np.uint64)
    for place, cross in enumerate(crosses):
        multipliers[np.searchsorted(columns, cross), place] = _multipliers(cross)
    keys, table = (
        np.concatenate([cells(data, cross).keys for cross in crosses]),
        np.concatenate(values),
    )
    needed = np.flatnonzero(table.any(axis=1) | (np.arange(len(keys)) == 0))
    order = needed[np.argsort(keys[needed])]
    stored = np.vstack([table[order], np.zeros(table.shape[1])]).astype(np.float32)
    return Lookup(indices(columns), multipliers, keys[order], floats(stored))


def encoding_width(data: Data) -> int:
    """The features for each cross: its target means, and its count."""
    return min(data.task.width, MOST_ENCODED_CLASSES) + 1


def _targets(data: Data, rows: Array) -> tuple[Array, Array]:
    """Standardised targets, for the commonest classes only if there are many, and row weights."""
    y, weights = data.y[rows], data.shares_of(rows)
    targets = floats(y)[None]
    if data.task.width > 1:
        commonest = np.argsort(-np.bincount(data.y), kind="stable")[:MOST_ENCODED_CLASSES]
        targets = floats(y == commonest[:, None])
    targets = targets - np.average(targets, axis=1, weights=weights)[:, None]
    spread = np.sqrt(np.average(targets**2, axis=1, weights=weights))
    return targets / np.where(spread > 0, spread, 1)[:, None], weights


def _totals(of_row: Array, size: int, targets: Array, weights: Array) -> tuple[Array, Array]:
    sums = np.column_stack([np.bincount(of_row, weights * each, size) for each in targets])
    return sums, np.bincount(of_row, weights, size)[:, None]


def _shrinkage(sums: Array, sizes: Array) -> float:
    """How many rows' worth of the overall mean to add to each cell, by the method of moments."""
    seen, rows = sizes[:, 0] > 0, sizes.sum()
    excess = (sums[seen] ** 2 / sizes[seen]).mean(axis=1).sum() - seen.sum()
    between = excess / max(rows - seen.sum(), 1)
    return float(np.clip((1 - between) / max(between, 1e-9), 0.5, 30))


def _described(means: Array, counts: Array) -> Array:
    return np.column_stack([2 * means, np.log1p(counts) / 3])


def encoded(work: Work, crosses: Sequence[Cross]) -> tuple[Array, Array]:
    """Features for the training and the held-out rows. No row's feature has seen its target."""
    data, train, held_out = work.data, work.split.train, work.split.held_out
    if not crosses:
        return np.empty((len(train), 0), np.float32), np.empty((len(held_out), 0), np.float32)
    targets, weights = _targets(data, train)
    parts = data.layout.take(train).deal(INNER_PARTS, work.seed)
    inside, outside = [], []
    for cross in crosses:
        table = cells(data, cross)
        here, there, size = table.of_row[train], table.of_row[held_out], len(table.keys)
        sums, sizes = _totals(here, size, targets, weights)
        prior = _shrinkage(sums, sizes)
        own = here.astype(np.intp) * INNER_PARTS + parts
        own_sums, own_sizes = _totals(own, size * INNER_PARTS, targets, weights)
        means = (sums[here] - own_sums[own]) / (sizes[here] - own_sizes[own] + prior)
        # A new row is not among the rows counted, so no training row counts itself.
        inside.append(_described(means, table.counts[here] - 1).astype(np.float32))
        outside.append(_described((sums / (sizes + prior))[there], table.counts[there] - 1))
    return np.hstack(inside), np.hstack(outside).astype(np.float32)


def encoder(data: Data, crosses: Sequence[Cross], rows: Array) -> list[Step]:
    """The step that gives new rows the same features, from the targets of `rows`."""
    targets, weights = _targets(data, rows)
    values = []
    for cross in crosses:
        table = cells(data, cross)
        sums, sizes = _totals(table.of_row[rows], len(table.keys), targets, weights)
        values.append(_described(sums / (sizes + _shrinkage(sums, sizes)), table.counts))
    return [lookup(data, crosses, values)] if crosses else []


def crowded(data: Data) -> list[Cross]:
    return [(int(column),) for column in plain(data).crowded]


def with_means(work: Work, view: View) -> tuple[Array, Array]:
    """A view's training and held-out rows, beside the encodings of the crowded categories."""
    sides = zip(
        (work.split.train, work.split.held_out), encoded(work, crowded(work.data)), strict=True
    )
    train, held_out = (
        np.hstack([view.matrix[r], e]) if e.shape[1] else view.matrix[r] for r, e in sides
    )
    return train, held_out


def step_with_means(data: Data, view: View, rows: Array) -> Step:
    return chain(plain(data).step, concat(view.step, *encoder(data, crowded(data), rows)))
