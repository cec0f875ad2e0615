"""Prediction intervals by conformal prediction, with widths that follow the prediction."""

import numpy as np

from ..runtime.arrays import Array
from ..runtime.intervals import Intervals
from .sample import shares

ROWS_PER_BIN = 100
MOST_BINS = 20
# The file holds the multiples for these coverages, and no entry for each row. Others round up.
COVERAGES = np.concatenate([np.arange(1, 100) / 100, [0.975, 0.995, 0.9975, 0.999, 0.9999]])


def fit_intervals(y: Array, predictions: Array, weights: Array | None) -> Intervals:
    """The typical error at each level of the predictions, and how far errors exceed it."""
    errors, row_shares = np.abs(y - predictions), shares(weights, len(y))
    bins = np.array_split(np.argsort(predictions), np.clip(len(y) // ROWS_PER_BIN, 1, MOST_BINS))
    centres = np.array([np.median(predictions[rows]) for rows in bins])
    # A high quantile, since the intervals that people ask for depend on the tail.
    scales = np.array(
        [np.quantile(errors[r], 0.85, weights=row_shares[r], method="inverted_cdf") for r in bins]
    )
    scales = np.maximum(scales, 0.01 * errors.mean() or 1.0)
    multiples = errors / np.interp(predictions, centres, scales)
    order = np.argsort(multiples)
    # The new row counts as one more, which gives the guarantee at any sample size.
    coverages = row_shares[order].cumsum() / (row_shares.sum() + 1)
    round_coverages = np.minimum(coverages.searchsorted(COVERAGES - 1e-12), len(y) - 1)
    kept = np.unique(np.append(round_coverages, len(y) - 1))
    return Intervals(centres, scales, coverages[kept], multiples[order][kept])
