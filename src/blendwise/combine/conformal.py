"""Calibrate quantiles and intervals on held-out rows, by conformal prediction."""

from dataclasses import replace

import numpy as np

from ..runtime.arrays import Array
from ..runtime.intervals import Intervals, Spread
from ..task.metrics import weighted_quantile
from ..task.target import is_whole, stops_at_zero
from .sample import shares

# The errors' shape is measured in bins of the centre, each with this many rows or more.
ROWS_PER_BIN = 300
MOST_BINS = 12
SHAPE_LEVELS = (0.1, 0.5, 0.9)
# A typical distance is at least this share of the mean error, also where most errors are equal.
LEAST_DISTANCE = 0.01
# The file holds the multiples for these coverages, and no entry for each row. Others round up.
COVERAGES = np.concatenate([np.arange(1, 100) / 100, [0.975, 0.995, 0.9975, 0.999, 0.9999]])
# The logarithmic scale turns linear below about this share of a typical amount, to take in zeros.
UNIT_SHARE = 0.2
# With fewer rows, fitting the spread or the shape to them would make the intervals too narrow.
LEAST_ROWS_TO_FIT = 100
# The line from a prediction to its centre may steepen it by at most this factor.
MOST_SLOPE = 2.0
# A level that misses a coverage by this little has reached it.
ROUNDING = 1e-12


def fit_spread(y: Array, predictions: Array, weights: Array | None) -> Spread:
    """The scale on which the errors are most even, and the line from prediction to centre."""
    if len(y) < LEAST_ROWS_TO_FIT or not np.ptp(y):
        return Spread()
    scales = [Spread()]
    if y.min() >= 0:
        scales.append(Spread(unit=UNIT_SHARE * float(np.median(y[y > 0]))))
    spreads = [_with_line(each, y, predictions, weights) for each in scales]

    def misfit(spread: Spread) -> float:
        """The negative log-likelihood of a row, if scaled errors have one Laplace distribution."""
        error = np.average(np.abs(spread.scaled(y) - spread.line(predictions)), weights=weights)
        stretch = np.log(np.hypot(y, spread.unit)) if spread.unit else np.zeros(len(y))
        return float(np.log(error + np.finfo(float).tiny) + np.average(stretch, weights=weights))

    return min(spreads, key=misfit)


def _with_line(spread: Spread, y: Array, predictions: Array, weights: Array | None) -> Spread:
    both = spread.scaled(np.array([predictions, y]))
    variance, covariance = np.cov(both, aweights=weights, ddof=0)[0]
    slope = float(np.clip(covariance / variance, 0, MOST_SLOPE)) if variance else 1.0
    mean_prediction, mean_target = np.average(both, axis=1, weights=weights)
    return replace(spread, slope=slope, intercept=float(mean_target - slope * mean_prediction))


def fit_intervals(spread: Spread, located: Array, y: Array, weights: Array | None) -> Intervals:
    """Calibrate intervals on rows that were `located` by models blind to their targets."""
    _, centres, widths = located.T
    errors, row_shares = (spread.scaled(y) - centres) / widths, shares(weights, len(y))
    places, medians, up, down = _shapes(centres, errors, row_shares)
    excess = errors - np.interp(centres, places, medians)
    distances = np.where(excess > 0, *(np.interp(centres, places, side) for side in (up, down)))
    multiples = excess / distances

    # The new row counts as one more, which gives the guarantee at any sample size.
    most = row_shares.sum() / (row_shares.sum() + 1)
    coverages = np.append(np.sort(COVERAGES[most > COVERAGES]), most)
    return Intervals(
        predictions=places,
        scales=up,
        coverages=coverages,
        multiples=_upper_bounds(multiples, row_shares, coverages),
        medians=medians,
        lower_scales=down,
        lower_multiples=-_upper_bounds(-multiples, row_shares, coverages),
        spread=spread,
        never_negative=stops_at_zero(y),
        whole=is_whole(y),
    )


def _shapes(centres: Array, errors: Array, row_shares: Array) -> tuple[Array, Array, Array, Array]:
    """For each bin: its centre, its median error, and the typical distances up and down."""
    if len(errors) < LEAST_ROWS_TO_FIT:
        return np.zeros(1), np.zeros(1), np.ones(1), np.ones(1)
    bins = np.array_split(np.argsort(centres), np.clip(len(errors) // ROWS_PER_BIN, 1, MOST_BINS))
    places = np.array([np.median(centres[rows]) for rows in bins])
    low, medians, high = np.transpose(
        [weighted_quantile(errors[rows], SHAPE_LEVELS, row_shares[rows]) for rows in bins]
    )
    least = LEAST_DISTANCE * np.abs(errors).mean() or 1.0
    return places, medians, np.maximum(high - medians, least), np.maximum(medians - low, least)


def _upper_bounds(values: Array, row_shares: Array, coverages: Array) -> Array:
    """For each coverage, what a new value exceeds in at most half of the cases left uncovered.

    Where the rows are too few to bound each side, the largest size of any bounds both together.
    """
    order = np.argsort(values)
    levels = row_shares[order].cumsum() / (row_shares.sum() + 1)
    bounds = np.append(values[order], np.abs(values).max())
    return bounds[levels.searchsorted((1 + coverages) / 2 - ROUNDING)]
