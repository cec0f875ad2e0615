"""Read dates and times in their usual spellings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from ...runtime.messages import message, option
from ...runtime.parsing import DATE_ORDERS, DAY_NUMBER_OF_1970, DAY_NUMBERS, date_readings, has_dots
from ..formats.cells import stripped
from .cells import MICROSECONDS_A_SECOND, are_missing, map_distinct, with_nulls

# The standard formats, by the length of their text.
_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}
_SECONDS_A_DAY = 86_400
# The first value that is not missing is looked for among so many.
_PEEKED_ROWS = 100


@dataclass(frozen=True)
class Dates:
    """The best readings of a text column, by the order or the format that gives each.

    There are several when the values leave the order open, as 01/02/2024 does. The key is empty
    when no value depends on an order. `unparsed` marks the values that are not missing and no date.
    """

    readings: dict[str, pl.Series]
    unparsed: pl.Series
    has_offsets: bool = False
    has_day_numbers: bool = False

    @property
    def found(self) -> pl.Series:
        """One of the readings. All have as many dates."""
        return next(iter(self.readings.values()))

    def first_unclear(self) -> int:
        """The position of the first value on which the readings differ."""
        first, *others = self.readings.values()
        return min(p for other in others for p in first.ne_missing(other).arg_true().head(1))


def order_of(pattern: str) -> str:
    """The order of day, month and year in a `strptime` format."""
    codes = pattern.lower().replace("%-", "%").replace("%b", "%m")
    return "".join(sorted("dmy", key=lambda code: codes.find(f"%{code}")))


def with_day_numbers(dates: Dates, text: pl.Series) -> Dates:
    """The `dates` of a text column, where unparsed values may be a spreadsheet's day numbers."""
    if not dates.unparsed.any():
        return dates
    days = stripped(text).cast(pl.Float64, strict=False)
    is_day_number = dates.unparsed & days.is_between(*DAY_NUMBERS).fill_null(False)
    if not is_day_number.any():
        return dates
    seconds = (with_nulls(days, ~is_day_number) - DAY_NUMBER_OF_1970) * _SECONDS_A_DAY
    times = (seconds.round().cast(pl.Int64) * MICROSECONDS_A_SECOND).cast(pl.Datetime("us"))
    readings = {key: times.zip_with(is_day_number, each) for key, each in dates.readings.items()}
    return Dates(readings, dates.unparsed & ~is_day_number, dates.has_offsets, has_day_numbers=True)


def could_be_dates(text: pl.Series) -> bool:
    """A quick test that spares most text columns the full reading."""
    return bool(text.str.contains(r"[0-9][-/.年 ,].*[0-9]|[a-zA-Z][-/ ][0-9]{4}").any())


def read_dates(text: pl.Series, na: Sequence[str], pattern: str | None = None) -> Dates:
    """Find the dates in a text column, by `pattern` unless the usual spellings explain more."""
    if not (pattern or na) and (iso := _all_iso(text)) is not None:
        return Dates({"": iso}, iso.clear(len(iso)).cast(pl.Boolean))
    words = stripped(text)
    distinct = words.drop_nulls().unique(maintain_order=True)
    distinct = distinct.filter(~are_missing(distinct, na))
    readings, has_offsets = _distinct_readings(distinct, pattern)
    readings = {key: map_distinct(words, distinct, dates) for key, dates in readings.items()}
    unread = next(iter(readings.values())).is_null()
    unparsed = unread & words.is_in(distinct.implode()) if unread.any() else unread
    return Dates(readings, unparsed, has_offsets)


def _all_iso(text: pl.Series) -> pl.Series | None:
    """The dates, if all are in the one standard form. This is many times quicker."""
    first = text.head(_PEEKED_ROWS).drop_nulls().first()
    if not isinstance(first, str) or not re.match(r"\d{4}-", first) or len(first) not in _ISO:
        return None
    dates = by_format(text, _ISO[len(first)].replace(" ", "T" if "T" in first else " "))
    return dates if dates.null_count() == text.null_count() else None


def _distinct_readings(words: pl.Series, pattern: str | None) -> tuple[dict[str, pl.Series], bool]:
    """`Dates.readings` and `Dates.has_offsets` for distinct words."""
    stated = by_format(words, pattern) if pattern else None
    if pattern and stated is not None and not stated.has_nulls():
        return {pattern: stated}, "z" in pattern
    if not len(words):
        return {"": words.cast(pl.Datetime("us"))}, False
    if (iso := _all_iso(words)) is not None:
        return {"": iso}, False
    readings = _best_orders(words.to_list())
    usual = next(iter(readings.values()))
    if pattern and stated is not None and stated.count() >= max(1, usual.count()):
        return {pattern: stated}, "z" in pattern
    return readings, bool(words.str.contains(":.*[-+][0-9]{2}").any())


def by_format(words: pl.Series, pattern: str) -> pl.Series:
    """The dates in a `strptime` format, with nulls for other values."""
    try:
        chrono = pattern.replace(".%f", "%.f")
        dates = words.str.to_datetime(chrono, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        subject = option("The date format", "--date-format")
        raise ValueError(
            message(t'{subject} "{pattern}" is not a complete format, such as "%d/%m/%Y %H:%M".')
        ) from None
    # %Y also takes the 24 of 01/02/24, as a year of antiquity.
    dates = dates.dt.replace_time_zone(None)
    is_ancient = dates < datetime(1000, 1, 1)
    if not is_ancient.any():
        return dates
    has_short_year = is_ancient & ~words.str.contains("0[0-9]{3}")
    return with_nulls(dates, has_short_year | (dates < datetime.min))


def _best_orders(words: list[str]) -> dict[str, pl.Series]:
    """The readings by those orders that explain the most words."""
    by_order = zip(DATE_ORDERS, zip(*map(date_readings, words), strict=True), strict=True)
    readings = {order: pl.Series(dates, dtype=pl.Datetime("us")) for order, dates in by_order}
    day_first = readings["dmy"]
    if all(day_first.equals(dates) for dates in readings.values()):
        return {"": day_first}
    most = max(dates.count() for dates in readings.values())
    best = {order: dates for order, dates in readings.items() if dates.count() == most}
    # A two-digit year rarely comes first. When it does, that reading gives the fewest years.
    years = {order: dates.dt.year().n_unique() for order, dates in best.items()}
    if years.get("ymd", 0) > min(years.values()):
        del best["ymd"]
    if "dmy" in best and all(has_dots(words[i]) for i in day_first.is_not_null().arg_true()):
        return {"dmy": day_first}
    if len(best) > 1 and all(day_first.equals(dates) for dates in best.values()):
        return {"dmy" if (day_first != readings["ymd"]).any() else "": day_first}
    return best
