"""Which of a table's columns tell when each row happened."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.columns import Column
from ..runtime.rows import is_pandas
from ..runtime.schema import Schema
from .layout import as_time, ranks

# Splits can run along a column of at least so many dates, if few are missing or all on one date.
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
# A column of numbers may hold dates if its name says so, and it either orders the rows or counts
# from a distant epoch, as 20240131, Unix seconds and a spreadsheet's days do, and no duration does.
NUMBERED_DATE_NAME = re.compile(
    r"(.*[\W_])?(date|date[ _]?time|timestamp)([\W_].*)?|day|week|month|period|日期"
)
LEAST_FROM_AN_EPOCH = 20_000
# The steps between rows go one way by this many standard errors more than chance gives.
RUNS_STANDARD_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Dates:
    """A date column. `time` has its dates' ranks, where a missing date counts as the earliest.

    `correlation` is how closely the whole table follows it, from either end, and `is_in_runs`
    whether neighbouring rows do.
    """

    name: str
    time: Array
    correlation: float
    is_in_runs: bool

    @property
    def is_sorted(self) -> bool:
        return self.correlation >= SORTED_CORRELATION

    @property
    def orders_rows(self) -> bool:
        """Whether the table itself presents these as the rows' own dates, by order or by name."""
        return self.is_sorted or self.is_in_runs or bool(PLAIN_NAME.fullmatch(self.name.lower()))


def find_dates(schema: Schema, matrix: Array) -> list[Dates]:
    """The columns that forward splits could run along, the likeliest first."""
    every = (_column_dates(column, matrix[:, i]) for i, column in enumerate(schema.columns))
    found = filter(None, every)
    return sorted(found, key=lambda each: (each.orders_rows, each.correlation), reverse=True)


def index_dates(X: Any) -> list[Dates]:
    """The dates in a pandas frame's index, which tell the rows' time though no member sees them."""
    found = []
    for name, level in index_levels(X).items():
        if BIRTH_NAME.search(name.lower()):
            continue
        if _is_of_dates(level):
            found.append(_as_dates(name, np.where(level.isna(), np.nan, level.asi8)))
        elif PLAIN_NAME.fullmatch(name.lower()):
            with suppress(ValueError):  # It holds neither numbers nor dates such as 2024-12-31.
                found.append(_as_dates(name, floats(as_time(level, len(level)))))
    return list(filter(None, found))


def _is_of_dates(level: Any) -> bool:
    """Whether it is a DatetimeIndex or a PeriodIndex."""
    return level.dtype.name.startswith(("datetime64", "period"))


def index_levels(X: Any) -> dict[str, Any]:
    """The levels of a pandas frame's index that have a name or hold dates."""
    if not is_pandas(X):
        return {}
    levels = map(X.index.get_level_values, range(X.index.nlevels))
    telling = (each for each in levels if each.name is not None or _is_of_dates(each))
    return {"index" if each.name is None else str(each.name): each for each in telling}


def _column_dates(column: Column, values: Array) -> Dates | None:
    name = column.name.lower()
    if column.left_out or BIRTH_NAME.search(name):
        return None
    if column.kind == "date":
        return _as_dates(column.name, values)
    if column.kind != "number" or not NUMBERED_DATE_NAME.fullmatch(name):
        return None
    dates = _as_dates(column.name, values)
    if dates and (dates.is_sorted or np.nanmin(values) >= LEAST_FROM_AN_EPOCH):
        return dates
    return None


def _as_dates(name: str, days: Array) -> Dates | None:
    """None if too many are missing or equal for splits to run along them."""
    known = np.isfinite(days)
    if known.mean() < 1 - MOST_MISSING_SHARE or len(np.unique(days[known])) < LEAST_DATES:
        return None
    time = ranks(np.where(known, days, days[known].min()))
    if np.bincount(time).max() > MOST_SHARE_OF_ONE_DATE * len(time):
        return None
    correlation = abs(rank_correlation(time[known], np.flatnonzero(known)))
    return Dates(name, time, correlation, _in_runs(time[known]))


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
            position: rank_correlation(matrix[rows, position], time[rows])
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
    """Whether nearly all steps go one way, and clearly more of them than chance gives."""
    steps = np.sign(np.diff(time))
    moves = np.count_nonzero(steps)
    lead = abs(steps.sum())
    return bool(
        lead >= (2 * RUNS_SHARE - 1) * moves and lead > RUNS_STANDARD_ERRORS * np.sqrt(moves)
    )


def rank_correlation(values: Array, others: Array) -> float:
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
