"""Which of a table's columns tell when each row happened."""

import re
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import Array
from ..runtime.schema import Schema
from .layout import ranks

LEAST_DATES = 4
MOST_MISSING_SHARE, MOST_SHARE_OF_ONE_DATE = 0.1, 0.5
# Rows are sorted by a date, give or take late entries, from this correlation with their places.
SORTED_CORRELATION = 0.9
# Rows are in runs, such as one for each shop, if this share of the steps goes the same way.
RUNS_SHARE = 0.75
# A date or a number stands for the user's `time` from this rank correlation with it.
SAME_AS_TIME = {"date": 0.9, "number": 0.9999}
MOST_COMPARED_ROWS = 2000
# Up to this share of the dates at each end may be stand-ins for "unknown" or "never".
STAND_IN_SHARE = 0.02
BIRTH_NAME = re.compile(
    r"birth|geburt|naissance|nacimiento|生日|出生|(?<![a-z])(dob|born)(?![a-z])"
)
PLAIN_NAME = re.compile(r"date|time|date[ _]?time|timestamp|day|week|month|period|ds|日期|时间")


@dataclass(frozen=True, eq=False)
class Dates:
    """A date column. `time` has its dates' ranks, where a missing date counts as the earliest.

    `is_sorted` means that the whole table follows it, from either end, and `is_in_runs` that
    neighbouring rows do.
    """

    name: str
    time: Array
    is_sorted: bool
    is_in_runs: bool

    @property
    def orders_rows(self) -> bool:
        """Whether the table itself presents these as the rows' own dates, by order or by name."""
        return self.is_sorted or self.is_in_runs or bool(PLAIN_NAME.fullmatch(self.name.lower()))


def find_dates(schema: Schema, matrix: Array) -> list[Dates]:
    """The columns that forward splits could run along, the likeliest first."""
    found = []
    for position, column in enumerate(schema.columns):
        if column.kind != "date" or column.left_out or BIRTH_NAME.search(column.name.lower()):
            continue
        days = matrix[:, position]
        known = np.isfinite(days)
        if known.mean() < 1 - MOST_MISSING_SHARE or len(np.unique(days[known])) < LEAST_DATES:
            continue
        time = ranks(np.where(known, days, days[known].min()))
        if np.bincount(time).max() > MOST_SHARE_OF_ONE_DATE * len(time):
            continue
        correlation = abs(_correlation(time[known], np.flatnonzero(known)))
        dates = Dates(column.name, time, correlation >= SORTED_CORRELATION, _in_runs(time[known]))
        found.append(((dates.orders_rows, correlation), dates))
    return [dates for _, dates in sorted(found, key=lambda pair: pair[0], reverse=True)]


def time_column(schema: Schema, matrix: Array, time: Array | None) -> int | None:
    """The position of the column that tells a row's `time`, a date rather than a number.

    Without `time`, it is the likeliest date.
    """
    if not schema.described:
        return None
    if time is None:
        return next((schema.names.index(each.name) for each in find_dates(schema, matrix)), None)
    rows = np.random.default_rng(0).permutation(len(time))[:MOST_COMPARED_ROWS]
    for kind, least in SAME_AS_TIME.items():
        correlations = {
            position: _correlation(matrix[rows, position], time[rows])
            for position, column in enumerate(schema.columns)
            if column.kind == kind and not column.left_out
        }
        best = max(correlations, key=correlations.__getitem__, default=None)
        if best is not None and correlations[best] >= least:
            return best
    return None


def usual_range(times: Array) -> tuple[float, float]:
    """The first and last time, without stand-ins such as 1900-01-01, or zeros if there is none."""
    times = times[np.isfinite(times)]
    if not len(times):
        return 0.0, 0.0
    early, late = np.quantile(times, [STAND_IN_SHARE, 1 - STAND_IN_SHARE], method="nearest")
    usual = times[(times >= early - (late - early)) & (times <= late + (late - early))]
    return float(usual.min()), float(usual.max())


def usual_days(days: Array) -> Array:
    """Dates held within their usual range. A missing one counts as the first."""
    first, last = usual_range(days)
    return np.clip(np.nan_to_num(days, nan=first), first, last)


def _in_runs(time: Array) -> bool:
    """Whether nearly all steps go one way, and by three standard errors more than chance gives."""
    steps = np.sign(np.diff(time))
    moves = np.count_nonzero(steps)
    lead = abs(steps.sum())
    return bool(lead >= (2 * RUNS_SHARE - 1) * moves and lead > 3 * np.sqrt(moves))


def _correlation(values: Array, others: Array) -> float:
    """The rank correlation where `values` are known, or 0 if most are not."""
    known = np.isfinite(values)
    if known.mean() < 1 / 2:
        return 0.0
    first, second = (_centred_ranks(each[known]) for each in (values, others))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _centred_ranks(values: Array) -> Array:
    """Equal values share the middle of their places."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2 - len(values) / 2)[places]
