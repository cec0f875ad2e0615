"""Find the days that stand out every year, with no list of any country's holidays."""

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Indicators
from ...runtime.seasons import YearlyDays
from ...runtime.steps import Step, chain
from ...table.values.levels import MIN_ROWS

MAX_HOLIDAYS = 40
# A holiday's years must agree by this many standard errors of an ordinary day's residual,
MIN_STANDARD_ERRORS = 3.5
# and what they agree on must be this share of their squared residuals.
MIN_SHARED = 0.3
# A normal distribution's standard deviation is this multiple of its median absolute deviation.
NORMAL_SPREAD = 1.4826


def find_holidays(days: Array, residuals: Array, column: int) -> Step | None:
    """Indicators, for the date `column`, of the yearly days whose rows have like residuals.

    They are taken one at a time, so that two codes for one holiday do not both count.
    """
    known = np.isfinite(days)
    days, day_of_row, rows = np.unique(
        np.floor(days[known]), return_inverse=True, return_counts=True
    )
    # Rows of one day share their luck, so a day counts once.
    residuals = np.bincount(day_of_row, residuals[known]) / rows
    spread = NORMAL_SPREAD * np.median(np.abs(residuals))
    codes = YearlyDays(0)(days[:, None]).astype(np.intp)
    ways = codes.shape[1]
    day, way = np.nonzero(codes >= 0)
    cell = codes[day, way] * ways + way
    years, is_common = np.bincount(cell), np.bincount(cell, rows[day]) >= MIN_ROWS
    chosen = []
    for _ in range(MAX_HOLIDAYS):
        sums, squares = np.bincount(cell, residuals[day]), np.bincount(cell, residuals[day] ** 2)
        # The squared error that each year is spared by the mean of the others, roughly.
        gains = (sums**2 - squares) / np.maximum(years, 1)
        gains[~is_common | (gains < MIN_SHARED * squares)] = 0
        best = int(gains.argmax())
        if gains[best] <= (MIN_STANDARD_ERRORS * spread) ** 2:
            break
        chosen.append(best)
        residuals[day[cell == best]] -= sums[best] / years[best]
    if not chosen:
        return None
    code, way = np.divmod(chosen, ways)
    return chain(YearlyDays(column), Indicators(indices(way), floats(code)))
