"""Tell a wild value, such as a typing error or a code for "unknown", from a long tail."""

import numpy as np

from ..runtime.arrays import Array

# More rows than both of these are a group in their own right, however far away they lie.
MOST_ROWS, MOST_SHARE = 3, 0.005
# A wild value lies at least this many times as far from the median as any that is not.
LEAST_RATIO = 50.0
# The tail's length is measured on so many of the values next in line.
LEAST_TAIL_ROWS, MOST_TAIL_ROWS = 10, 50
# A Pareto tail of that length leaves so wide a gap in at most this share of tables.
CHANCE = 1e-5


def wild_rows(values: Array) -> Array:
    """The positions of the few values that lie beyond a gap too wide for the rest of the tail."""
    distances = np.abs(values - np.median(values))
    most = max(MOST_ROWS, int(MOST_SHARE * len(values)))
    order = np.argsort(-distances, kind="stable")[: most + MOST_TAIL_ROWS + 1]
    logs = np.log(distances[order][distances[order] > 0])
    for count in range(min(most, len(logs) - LEAST_TAIL_ROWS - 1), 0, -1):
        gap, tail = logs[count - 1] - logs[count], logs[count : count + MOST_TAIL_ROWS + 1]
        if gap > np.log(LEAST_RATIO) and gap > _widest_likely_gap(tail):
            return np.sort(order[:count])
    return order[:0]


def _widest_likely_gap(tail: Array) -> float:
    """From the falling logarithms of a tail, by Hill's estimator and allowing for its error."""
    rows = len(tail) - 1
    return float(np.mean(tail[:-1] - tail[-1]) * rows * (CHANCE ** (-1 / rows) - 1))
