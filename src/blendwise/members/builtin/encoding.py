"""Target means and counts for categories and their crosses, from a split's training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Lookup, hash_rows
from ...splits.layout import Layout
from ...table.values.levels import MIN_ROWS
from ..base import Data, Work
from .preprocessing import candidates, peer_totals, with_unseen_apart

# Columns whose values are taken together. Each combination of their values is a *cell*.
type Cross = tuple[int, ...]

INNER_FOLDS = 10
MAX_ENCODED_CLASSES = 4
# A count is given for a table of this many rows, so that it means the same in folds and refits.
REFERENCE_ROWS = 10_000
# A cell's mean is shrunk by at least and at most so many rows' worth of the overall mean.
PRIOR_ROWS = (0.5, 30)
# Codes for unseen values start here, beyond any level's.
FIRST_UNSEEN_CODE = 2**40


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a cross: the hash of each, and which each row of the table is in."""

    keys: Array
    of_row: Array


def _multipliers(cross: Cross) -> Array:
    halves = np.random.default_rng(cross).integers(2**63, size=len(cross), dtype=np.uint64)
    return 2 * halves + 1


def cells(data: Data, cross: Cross) -> Cells:
    def make() -> Cells:
        values = with_unseen_apart(candidates(data).matrix[:, cross], FIRST_UNSEEN_CODE)
        keys, of_row = np.unique(hash_rows(values, _multipliers(cross)), return_inverse=True)
        return Cells(keys, indices(of_row))

    return data.shared(("cells", cross), make)


def lookup(data: Data, values: dict[Cross, Array]) -> Lookup:
    """The step that gives each cell its row of `values`. A cell of zeros is not stored."""
    columns = sorted({column for cross in values for column in cross})
    multipliers = np.zeros((len(columns), len(values)), np.uint64)
    for place, cross in enumerate(values):
        multipliers[np.searchsorted(columns, cross), place] = _multipliers(cross)
    table = np.concatenate(list(values.values()))
    stored = table.any(axis=1)
    # A lookup needs at least one key, so there is always a key of 0, which gives zeros.
    keys = np.concatenate([cells(data, cross).keys for cross in values])[stored]
    order, zeros = np.argsort(keys), np.zeros(table.shape[1])
    table = np.vstack([zeros, table[stored][order], zeros]).astype(np.float32)
    return Lookup(indices(columns), multipliers, np.insert(keys[order], 0, 0), floats(table))


def encoded_outputs(data: Data, rows: Array) -> list[int]:
    """The columns of a prediction that get target means: of many classes, the commonest."""
    totals = data.task.constant(data.y[rows], None)
    return sorted(np.argsort(-totals, kind="stable")[:MAX_ENCODED_CLASSES].tolist())


class TargetEncoder:
    """For each cell, the mean of some `outputs` of the target in `rows`, and its count.

    A cell of too few rows is all zeros, like one that was never seen.
    """

    def __init__(self, data: Data, rows: Array, outputs: Sequence[int]) -> None:
        self.data, self.rows = data, rows
        targets, weights = data.task.perfect(data.y[rows]).T[outputs], data.shares_of(rows)
        targets = targets - np.average(targets, axis=1, weights=weights)[:, None]
        spread = np.sqrt(np.average(targets**2, axis=1, weights=weights))
        targets /= np.where(spread > 0, spread, 1)[:, None]
        self.weighted = np.vstack([weights, weights * targets])

    def for_new_rows(self, cross: Cross) -> tuple[Array, float]:
        """Each cell's features, and the rows' worth of the overall mean that is added to each."""
        table = cells(self.data, cross)
        of_row, size = table.of_row[self.rows], len(table.keys)
        totals = np.array([np.bincount(of_row, each, size) for each in self.weighted])
        weights, sums, counts = totals[0], totals[1:], np.bincount(of_row, minlength=size)
        common = counts >= MIN_ROWS
        prior = _shrinkage(sums[:, common], weights[common])
        return _features(sums / (weights + prior), counts, len(self.rows)), prior

    def for_split(self, work: Work, crosses: Sequence[Cross]) -> tuple[Array, Array]:
        """The features of the training rows, each from its peers alone, and of the held-out."""
        layout = folded = self.data.layout.take(self.rows)
        if layout.time is None:
            # Leaving out one row alone would give its target away, so whole folds are left out.
            folded = Layout(layout.rows, groups=layout.deal(INNER_FOLDS, work.seed))
        ones, one_cell = np.ones((1, layout.rows)), np.zeros(layout.rows, np.intp)
        n_peers = peer_totals(layout, one_cell, ones)[0]
        overall = peer_totals(folded, one_cell, self.weighted)
        overall_means = overall[1:] / np.maximum(overall[0], 1e-9)
        train, held_out = [], []
        for cross in crosses:
            of_row = cells(self.data, cross).of_row
            by_cell, prior = self.for_new_rows(cross)
            totals = peer_totals(folded, of_row[self.rows], self.weighted)
            means = (totals[1:] - totals[0] * overall_means) / (totals[0] + prior)
            counts = peer_totals(layout, of_row[self.rows], ones)[0]
            train.append(_features(means, counts, n_peers))
            held_out.append(by_cell[of_row[work.split.held_out]])
        return np.hstack(train), np.hstack(held_out)


def _shrinkage(sums: Array, weights: Array) -> float:
    """The variance within cells over that between them, by the method of moments."""
    excess = (sums**2 / weights).mean(axis=0).sum() - len(weights)
    between = excess / max(weights.sum() - len(weights), 1)
    return float(np.clip((1 - between) / max(between, 1e-9), *PRIOR_ROWS))


def _features(means: Array, counts: Array, out_of: Array | int) -> Array:
    """Means and log counts, each scaled to a spread near 1."""
    log_counts = np.log1p(counts * (REFERENCE_ROWS / np.maximum(out_of, 1)))
    # Running sums leave rounding errors where a mean is 0, and trees would split on those.
    features = np.vstack([2 * means.round(8), log_counts / 3])
    return np.where(counts >= MIN_ROWS, features, 0).T.astype(np.float32)
