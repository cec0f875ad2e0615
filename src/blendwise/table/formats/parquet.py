"""Read a Parquet file in slices."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from . import limits
from .content import Content
from .names import clean_names
from .source import ReadOptions, Source, with_row_numbers

BATCH_CELLS = 1_000_000
# Each batch decodes its row group again, so a wide file still gets this many rows at a time.
_LEAST_BATCH_ROWS = 1000

# polars gives this for a date that nanoseconds cannot hold, whether early or late.
_OUT_OF_RANGE = 2**63 - 1
# pandas' frequencies, under their present and former names.
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_DURATION_OF = {"h": "hours", "min": "minutes", "s": "seconds", "ms": "milliseconds"}
_DURATION_OF |= {"us": "microseconds", "ns": "nanoseconds"}
_FORMER_NAMES = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONDAY_BEFORE_1970 = -3


def open_parquet(content: Content, options: ReadOptions, notes: list[str]) -> Source:
    with _readable(content):
        table = _scan(content)
        schema = table.collect_schema()
        height = table.select(pl.len()).collect().item()
    names = clean_names(schema.names(), notes)
    columns = {
        name: _plain(pl.nth(index), dtype).alias(name)
        for index, (name, dtype) in enumerate(zip(names, schema.dtypes(), strict=True))
    }

    def batches(needed: Sequence[str]) -> Iterator[pl.DataFrame]:
        chosen = [columns[name] for name in needed or names[:1]]
        step = max(_LEAST_BATCH_ROWS, BATCH_CELLS // len(chosen))
        for start in range(0, height, step):
            with _readable(content):
                batch = table.slice(start, step).select(chosen).collect()
            yield with_row_numbers(batch, first=start + 1)

    return Source(str(content), options, names, batches, notes)


def _scan(content: Content) -> pl.LazyFrame:
    """The file as a lazy frame.

    Spark's INT96 dates look like nanoseconds. Those beyond that range are read as microseconds.
    """
    scan = partial(pl.scan_parquet, content.whole(), glob=False, hive_partitioning=False)
    schema = scan().collect_schema()
    limits.check_columns(len(schema), str(content))
    widened = {}
    for index, (name, dtype) in enumerate(schema.items()):
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns":
            latest = scan().select(pl.nth(index).to_physical().max()).collect().item()
            if latest == _OUT_OF_RANGE:
                widened[name] = pl.Datetime("us", dtype.time_zone)
    downcast = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    return scan(schema={**schema, **widened}, cast_options=downcast) if widened else scan()


def _plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """An extension type as the values that it stores, but a pandas period as its start."""
    if not isinstance(dtype, pl.BaseExtension):
        return column
    if dtype.ext_name() != "pandas.period":
        return column.ext.storage()
    return _period_start(column.ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"])


def _period_start(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """The start of the period that is `ordinal` periods after 1970.

    A `frequency` such as "Q-MAR" or "W-WED" says where a year or a week ends.
    """
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    unit = _FORMER_NAMES.get(unit, unit)
    if unit in _DURATION_OF:
        elapsed = pl.duration(**{_DURATION_OF[unit]: ordinal}, time_unit="us")
        return pl.datetime(1970, 1, 1) + elapsed
    if unit in _MONTHS_IN:
        months = ordinal * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - _MONTHS.index("DEC")
        return pl.date(1970 + months // 12, months % 12 + 1, 1)
    days = ordinal
    if unit == "W":
        days = (ordinal - 1) * 7 + _WEEKDAYS.index(end or "SUN") + _MONDAY_BEFORE_1970
    elif unit == "B":  # Business days, five a week.
        workdays = ordinal - _MONDAY_BEFORE_1970
        days = workdays // 5 * 7 + workdays % 5 + _MONDAY_BEFORE_1970
    return days.cast(pl.Date)


@contextmanager
def _readable(content: Content) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise ValueError(f"{content} is a damaged or incomplete Parquet file.") from None
