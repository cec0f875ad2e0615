"""Calendar terms that repeat."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Vector, require
from .columns import WEEKDAY_OF_1970
from .splitting import MOST_DAYS
from .steps import Step

# Feasts from Carnival to Corpus Christi lie within so many days of Easter.
EASTER_REACH = 60
WORKING_DAYS, WAYS_TO_COME_ROUND = 5, 5


@dataclass(frozen=True, eq=False)
class Waves(Step):
    """The sines, and then the cosines, of one column at some `periods`. A gap gives zeros."""

    column: int
    periods: Vector

    def __call__(self, X: Array) -> Array:
        angles = 2 * np.pi * X[:, [self.column]] / self.periods
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        waves[np.isnan(waves)] = 0
        return waves

    def width(self, inputs: int) -> int:
        require(0 <= self.column < inputs, "a feature reads a column that does not exist")
        require((self.periods > 0).all(), "a period must be above zero")
        return 2 * len(self.periods)


@dataclass(frozen=True, eq=False)
class YearlyDays(Step):
    """Codes for the ways in which one column's date comes round each year, as a holiday does.

    They are the day of the month, the same if it is a working day, the nth such weekday of the
    month, the last such weekday of the month, and the days since Easter. -1 is none of them.
    """

    column: int

    def __call__(self, X: Array) -> Array:
        known = np.abs(X[:, self.column]) < MOST_DAYS
        days = np.floor(np.where(known, X[:, self.column], 0)).astype(np.int64)
        dates = days.astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        years, month = np.divmod(months.astype(np.int64), 12)
        day, weekday = (dates - months).astype(np.int64), (days + WEEKDAY_OF_1970) % 7
        is_last = (dates + np.timedelta64(7, "D")).astype("datetime64[M]") != months
        since_easter = days - _easter(1970 + years)
        codes = [
            31 * month + day,
            np.where(weekday < WORKING_DAYS, 31 * month + day, -1),
            5 * (7 * month + weekday) + day // 7,
            np.where(is_last, 7 * month + weekday, -1),
            np.where(np.abs(since_easter) <= EASTER_REACH, since_easter + EASTER_REACH, -1),
        ]
        return np.where(known[:, None], np.column_stack(codes), -1.0)

    def width(self, inputs: int) -> int:
        require(0 <= self.column < inputs, "a feature reads a column that does not exist")
        return WAYS_TO_COME_ROUND


def _easter(years: Array) -> Array:
    """Western Easter Sunday in days since 1970, by Gauss's rule as amended by Lichtenberg."""
    century, lunar_year = years // 100, years % 19
    moon_shift = 15 + (3 * century + 3) // 4 - (8 * century + 13) // 25
    to_full_moon = (19 * lunar_year + moon_shift) % 30
    to_full_moon -= (to_full_moon + lunar_year // 11) // 29
    march = (12 * (years - 1970) + 2).astype("datetime64[M]").astype("datetime64[D]")
    full_moon = march.astype(np.int64) + 20 + to_full_moon
    return full_moon + 7 - (full_moon + 4) % 7
