"""Read dates and times in their usual spellings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from .missing import blanked, is_missing, stripped

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?<a>{_PART})(?:st|nd|rd|th)?(?<gap>[-/.,年 ]{{1,2}})(?<b>{_PART})(?:st|nd|rd|th|月)?"
    r"(?:(?:[-/.,月 ]{1,2})(?<c>[0-9]{1,4})日?"
    r"(?:[t ,]+(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?<half>am|pm)? ?(?:z|utc|gmt)?(?:(?<zone>[-+][0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?)?$"
)
_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}
_DAYS_BEFORE_1970 = 25_569


@dataclass(frozen=True)
class Dates:
    """The best readings of a text column, by the order or the format that gives each.

    There are several when the values leave the order open, as 01/02/2024 does. The key is empty
    when no value depends on an order.
    """

    readings: dict[str, pl.Series]
    strays: pl.Series
    has_offsets: bool = False

    def first_unclear(self) -> int:
        first, *others = self.readings.values()
        return min(p for other in others for p in first.ne_missing(other).arg_true().head(1))


def order_of(pattern: str) -> str:
    """The order of day, month and year in a `strptime` format."""
    codes = pattern.lower().replace("%-", "%").replace("%b", "%m")
    return "".join(sorted("dmy", key=lambda code: codes.find(f"%{code}")))


def from_serials(numbers: pl.Series) -> pl.Series:
    """Dates from a spreadsheet's count of days, for the years 1927 to 2173."""
    days = blanked(numbers, ~numbers.is_between(10_000, 99_999)) - _DAYS_BEFORE_1970
    return ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))


def could_be_dates(text: pl.Series) -> bool:
    """A quick test that spares most text columns the full reading."""
    return bool(text.str.contains(r"[0-9][-/.年 ,].*[0-9]|[a-zA-Z][-/ ][0-9]{4}").any())


def read_dates(text: pl.Series, na: Sequence[str], pattern: str | None = None) -> Dates:
    """`pattern` is used unless the usual spellings explain more of the values."""
    if not (pattern or na) and (iso := _all_iso(text)) is not None:
        return Dates({"": iso}, iso.clear(len(iso)).cast(pl.Boolean))
    words = stripped(text)
    distinct = words.drop_nulls().unique(maintain_order=True)
    distinct = distinct.filter(~is_missing(distinct, na))
    readings, has_offsets = _distinct_readings(distinct, pattern)
    readings = {key: _spread(words, distinct, dates) for key, dates in readings.items()}
    unread = next(iter(readings.values())).is_null()
    strays = unread & words.is_in(distinct.implode()) if unread.any() else unread
    return Dates(readings, strays, has_offsets)


def _all_iso(text: pl.Series) -> pl.Series | None:
    """The dates, if all are in the one standard form. This is many times quicker."""
    first = text.head(100).drop_nulls().first()
    if not isinstance(first, str) or not re.match(r"\d{4}-", first) or len(first) not in _ISO:
        return None
    dates = by_format(text, _ISO[len(first)].replace(" ", "T" if "T" in first else " "))
    return dates if dates.null_count() == text.null_count() else None


def _spread(words: pl.Series, distinct: pl.Series, dates: pl.Series) -> pl.Series:
    if not len(distinct):
        return dates.clear(len(words))
    return words.replace_strict(distinct, dates, default=None, return_dtype=pl.Datetime("us"))


def _distinct_readings(words: pl.Series, pattern: str | None) -> tuple[dict[str, pl.Series], bool]:
    stated = by_format(words, pattern) if pattern else None
    if pattern and stated is not None and not stated.has_nulls():
        return {pattern: stated}, "z" in pattern
    if not len(words):
        return {"": words.cast(pl.Datetime("us"))}, False
    if (iso := _all_iso(words)) is not None:
        return {"": iso}, False
    parts = words.str.normalize("NFKC").str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    readings = _best_orders(parts)
    usual = next(iter(readings.values()))
    if pattern and stated is not None and stated.count() >= max(1, usual.count()):
        return {pattern: stated}, "z" in pattern
    return readings, bool(parts["zone"].count())


def by_format(words: pl.Series, pattern: str) -> pl.Series:
    try:
        chrono = pattern.replace(".%f", "%.f")
        dates = words.str.to_datetime(chrono, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise ValueError(
            f'--date-format "{pattern}" is not a complete format, such as "%d/%m/%Y %H:%M".'
        ) from None
    # %Y also takes the 24 of 01/02/24, as a year of antiquity.
    dates = dates.dt.replace_time_zone(None)
    return blanked(dates, dates < datetime(1000, 1, 1))


def _best_orders(parts: pl.DataFrame) -> dict[str, pl.Series]:
    frame = parts.select(**{order: _day(order) + _time() for order in ORDERS})
    most = max(column.count() for column in frame)
    best = {column.name: column.alias("") for column in frame if column.count() == most}
    # A two-digit year rarely comes first. When it does, that reading gives the fewest years.
    years = {order: dates.dt.year().n_unique() for order, dates in best.items()}
    if years.get("ymd", 0) > min(years.values()):
        del best["ymd"]
    first, *others = best.values()
    if others and all(first.equals(other) for other in others):
        return {"": first}
    if "dmy" in best and (parts["gap"] == ".").all():  # Nobody writes month.day.year.
        return {"dmy": best["dmy"]}
    return best


def _day(order: str) -> pl.Expr:
    """The date, where `order` applies only to the values that do not show their own."""
    a, b, c, gap = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("gap")
    long_a, long_b = a.str.contains("^[0-9]{4}$"), b.str.contains("^[0-9]{4}$")
    # 1.2.10 is a version, and 2024.1 a number.
    version = (gap == ".") & (c.str.len_bytes() < 4) & (pl.concat_str(a, b).str.len_bytes() < 4)
    first = pl.lit("1")
    return (
        pl.when(c.is_null() & gap.is_in([".", ","]))
        .then(None)
        .when(c.is_null())
        .then(pl.when(long_a).then(_date(a, b, first)).when(long_b).then(_date(b, a, first)))
        .when(long_a)
        .then(_date(a, b, c))
        .when(a.str.contains("^[a-z]"))
        .then(_date(c, a, b))
        .when(b.str.contains("^[a-z]"))
        .then(_date(c, b, a))
        .when(~version & (gap != " ") & (gap != ","))
        .then(_date(*((a, b, c)[order.index(code)] for code in "ymd")))
    )


def _date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    number = year.cast(pl.Int32, strict=False)
    full = (
        pl.when(year.str.len_bytes() == 2)
        .then((number + 31) % 100 + 1969)  # The pivot of strptime: 69 is 1969, and 68 is 2068.
        .when(number >= 1000)
        .then(number)
    )
    month = month.replace({name: str(n) for name, n in _MONTH_NUMBERS.items()})
    text = pl.concat_str(full, month, day, separator="-")
    return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _time() -> pl.Expr:
    """The time of day in UTC, as a duration."""
    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    half = pl.col("half")
    hour = pl.when(half.is_not_null()).then(hour % 12 + 12 * (half == "pm")).otherwise(hour)
    westward = pl.col("zone").str.starts_with("-")
    offset = zone * 60 + pl.when(westward).then(-zone_minute).otherwise(zone_minute)
    seconds = pl.when(hour <= 24).then((hour * 60 + minute - offset) * 60 + second)
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
