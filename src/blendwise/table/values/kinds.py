"""Decide whether columns of text hold numbers, dates or neither, in a file or in a frame."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from ...runtime.messages import message, option
from ...runtime.parsing import DATE_ORDERS, Format
from ...runtime.wording import counted, examples, quoted
from ..formats.cells import as_text, stripped
from .categories import missing_note, tidy_training
from .cells import Cells, column_option, without_missing_codes
from .dates import Dates, by_format, could_be_dates, order_of, read_dates, with_day_numbers
from .numerals import Numerals, first_code, read_numerals

# A sample of this size rules most text out, before the whole column is parsed.
SAMPLE_ROWS = 500
THREADS_PAY_FROM_ROWS = 20_000
# Levels such as 0, 1, 2 and 3+ lose nothing as categories, if they are few and each repeats.
MOST_NUMBERED_LEVELS = 12
ROWS_PER_NUMBERED_LEVEL = 3
# Unparsed values look like mistakes if they are this few beside the parsed ones. Where they have
# more than MOST_MISTAKEN_WORDS spellings, they must be rarer still.
MISTAKES_PER_VALUE = 1 / 4
MOST_MISTAKEN_WORDS = 10
VARIED_MISTAKES_PER_VALUE = 1 / 50

type Parsed = Numerals | Dates


class UnclearError(ValueError):
    """A column could be read in two ways. `setting` is a value for `columns=` that picks one."""

    fault: str
    setting: str


def _unclear(fault: str, advice: str, setting: str) -> UnclearError:
    error = UnclearError(message(t"{fault}. {advice}"))
    error.fault, error.setting = fault, setting
    return error


@dataclass
class Conventions:
    """Settles what a column's values leave open: the decimal mark, and day or month first.

    The column's own values count first, then the user's option, then the table's other columns,
    then the training table, whose `Table.conventions` are `trained`. Anything else is unclear.
    """

    separator: str | None = None
    trained: Mapping[str, Any] = field(default_factory=dict)
    marks: dict[str, set[str]] = field(default_factory=dict)
    orders: dict[str, set[str]] = field(default_factory=dict)

    def observe(self, name: str, parsed: object) -> None:
        """Remember what a column proves, for the other columns and for later batches."""
        if isinstance(parsed, Numerals):
            self.marks.setdefault(name, set()).update(parsed.marks)
        elif isinstance(parsed, Dates) and len(parsed.readings) == 1:
            self.orders.setdefault(name, set()).update(parsed.readings.keys() & DATE_ORDERS.keys())

    def decimal(self, cells: Cells, numerals: Numerals, trained: str = "") -> str:
        """The column's decimal mark, or "" if no value depends on it."""
        if own := _agreed([self.marks[cells.name]]):
            return own
        if (unclear := numerals.first_unclear()) is None:
            return ""
        if mark := (
            cells.options.decimal
            or _agreed(self.marks.values())
            or self._unless_separator_objects(trained or self.trained.get("decimal"))
            or self._customary_decimal(numerals, unclear)
        ):
            return mark
        fix = option('decimal="." or decimal=","', '--decimal "." or --decimal ","')
        raise _unclear(
            f"{cells.describe(unclear)}, which could have a decimal mark or a thousands mark",
            message(t"Name the decimal mark with {fix}."),
            setting="number:.",
        )

    def _unless_separator_objects(self, mark: str | None) -> str | None:
        """The training file's mark, unless this file's new separator suggests the other."""
        changed = self.separator != self.trained.get("separator")
        return None if changed and (self.separator, mark) in ((",", ","), (";", ".")) else mark

    def _customary_decimal(self, numerals: Numerals, unclear: int) -> str | None:
        """A point where custom has one. A semicolon as separator is the sign of a decimal comma."""
        if numerals.unit in ("$", "£", "¥") or self.separator == ",":
            return "."
        has_comma = numerals.found[unclear:].str.contains(",", literal=True).any()
        return None if has_comma or self.separator == ";" else "."

    def date_order(self, cells: Cells, dates: Dates, trained: str = "") -> str:
        """The key of the right one among `dates.readings`."""
        if len(dates.readings) == 1:
            return next(iter(dates.readings))
        for order in (
            _agreed([self.orders.get(cells.name, set())]),
            cells.options.date_format and order_of(cells.options.date_format),
            _agreed(self.orders.values()),
            trained,
        ):
            if order and order in dates.readings:
                return order
        fix = option("date_format=", "--date-format ")
        raise _unclear(
            f"{cells.describe(dates.first_unclear())}, a date that reads in more than one order",
            message(t'Say which, as in {fix}"%d/%m/%Y" or {fix}"%m/%d/%Y".'),
            setting="date:%d/%m/%Y",
        )


def _agreed(groups: Iterable[set[str]]) -> str | None:
    """The one value in all these sets, if they agree."""
    found = set[str]().union(*groups)
    return found.pop() if len(found) == 1 else None


class ColumnReading:
    """One training column's typed `values`, their `format`, and `notes` on what was assumed.

    A column that could be read in two ways stays text, and has the error in `unclear`.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells, self.values = cells, without_missing_codes(cells.values, cells.options.na)
        self.format = Format(decimal=cells.decimal, missing=tuple(cells.options.na), tidy=True)
        self.notes: list[str] = []
        self.unclear: UnclearError | None = None
        self.parsed: Parsed | None = None
        try:
            if cells.kind in ("number", "date"):
                self.parsed = _declared(cells)
            elif not cells.kind and cells.values.dtype == pl.String:
                self.parsed = _guessed(cells, self.notes)
        except UnclearError as error:
            self.unclear = error

    def settle(self, conventions: Conventions) -> None:
        """Finish the reading, once `conventions` has observed every column."""
        cells, parsed = self.cells, self.parsed
        try:
            if isinstance(parsed, Numerals):
                self._settle_numbers(parsed, conventions.decimal(cells, parsed))
            elif isinstance(parsed, Dates):
                self._settle_dates(parsed, conventions.date_order(cells, parsed))
        except UnclearError as error:
            self.unclear, parsed = error, None
        if parsed:
            self.format = replace(self.format, coerce=bool(parsed.unparsed.any()))
            self._note_missing()
        elif self.values.dtype == pl.String or cells.kind not in ("", "number", "date"):
            text, na = as_text(cells.values), cells.options.na
            self.values = tidy_training(text, na, self.notes, merge_case=not cells.kind)
        if self.values.dtype == pl.Float64 and self.values.is_infinite().any():
            self.notes.append("has infinite values")

    def _settle_numbers(self, numerals: Numerals, mark: str) -> None:
        self.values = without_missing_codes(numerals.values(mark or "."), self.format.missing)
        self.format = replace(self.format, decimal=mark, unit=numerals.unit)
        if mark == ",":
            self.notes.append("read with a decimal comma")
        elif mark and not numerals.marks and numerals.plain is None:
            fix = option("decimal=", "--decimal")
            self.notes.append(message(t"read with a decimal point, so 1,234 is 1234 (see {fix})"))
        if numerals.unit:
            self.notes.append(f"took {quoted(numerals.unit)} off the numbers, without scaling them")

    def _settle_dates(self, dates: Dates, key: str) -> None:
        self.values = dates.readings[key]
        if key in DATE_ORDERS:
            self.format = replace(self.format, date_order=key)
            self.notes.append(f"read as dates with the {DATE_ORDERS[key]}")
        elif key:
            self.format = replace(self.format, date_format=key, date_order=order_of(key))
        if dates.has_day_numbers:
            self.format = replace(self.format, day_numbers=True)
            self.notes.append("read numbers as spreadsheet dates")
        if dates.has_offsets:
            self.notes.append("converted the times to UTC")

    def _note_missing(self) -> None:
        if self.values.null_count() > self.cells.values.null_count():
            words = stripped(as_text(self.cells.values.filter(self.values.is_null())))
            if len(words := words.filter(words != "")):
                self.notes.append(missing_note(words, len(words)))


def read_together(columns: Sequence[Cells], separator: str | None = None) -> list[ColumnReading]:
    """Read the columns of one training table, which settle each other's open questions."""
    marks = {cells.name: {cells.decimal} for cells in columns if cells.decimal}
    conventions = Conventions(separator, marks=marks)
    is_long = columns and len(columns[0].values) >= THREADS_PAY_FROM_ROWS
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        for_each = pool.map if is_long else map
        readings = list(for_each(ColumnReading, columns))
        for reading in readings:
            conventions.observe(reading.cells.name, reading.parsed)
        list(for_each(lambda reading: reading.settle(conventions), readings))
    return readings


def _declared(cells: Cells) -> Parsed | None:
    """The values of the kind that the user named, or None if they already have that type."""
    values, na, pattern = cells.values, cells.options.na, cells.options.date_format
    parsed: Parsed
    if cells.kind == "number":
        if values.dtype.is_numeric():
            return None
        parsed = read_numerals(as_text(values), na, truth_values=True)
    else:
        if values.dtype == pl.Datetime:
            return None
        text = as_text(values)
        compact = "%Y%m%d" if text.str.contains("^[0-9]{8}$").any() else None
        parsed = with_day_numbers(read_dates(text, na, pattern or compact), text)
    if parsed.unparsed.any() and not parsed.found.count():
        fault = f"{cells.describe(parsed.unparsed.arg_true()[0])}, and no value is a {cells.kind}."
        if cells.kind == "number":
            raise ValueError(fault)
        fix = column_option(cells.name, "date:%d/%m/%Y")
        raise ValueError(message(t"{fault} Give the format, as in {fix}."))
    return parsed


def _guessed(cells: Cells, notes: list[str]) -> Parsed | None:
    """The column's numbers or dates, or None if it is text."""
    text, na, pattern = cells.values, cells.options.na, cells.options.date_format
    filled = text.drop_nulls()
    sample = filled.gather_every(len(filled) // SAMPLE_ROWS + 1)
    fits_pattern = pattern and by_format(stripped(sample), pattern).count() * 2 > len(sample)
    if not fits_pattern:
        if is_mostly(numerals := read_numerals(sample, na)):
            numerals = numerals if len(sample) == len(text) else read_numerals(text, na)
            if code := first_code(numerals):
                notes.append(
                    f"read as text, because a number would not keep the digits of {quoted(code)}"
                )
                return None
            return numerals if _all_fit(cells, numerals, "number", notes) else None
        if not (could_be_dates(sample) and is_mostly(read_dates(sample, na, pattern))):
            return None
    dates = read_dates(text, na, pattern)
    return dates if _all_fit(cells, dates, "date", notes) else None


def is_mostly(parsed: Parsed) -> bool:
    """Whether at least half of the values were parsed."""
    return parsed.found.count() >= parsed.unparsed.sum()


def _all_fit(cells: Cells, parsed: Parsed, kind: str, notes: list[str]) -> bool:
    """Whether the column is of this kind. Raises `UnclearError` if only a few values are not."""
    wrong, right = int(parsed.unparsed.sum()), parsed.found.count()
    if not wrong or not right:
        return bool(right)
    words = stripped(cells.values.filter(parsed.unparsed)).unique(maintain_order=True)
    most_levels = min(MOST_NUMBERED_LEVELS, right / ROWS_PER_NUMBERED_LEVEL)
    are_levels = kind == "number" and parsed.found.n_unique() <= most_levels
    most = MISTAKES_PER_VALUE if len(words) <= MOST_MISTAKEN_WORDS else VARIED_MISTAKES_PER_VALUE
    if are_levels or wrong > most * right:
        notes.append(f"read as text, because it has {examples(words)} among its {kind}s")
        return False
    pattern = option(", give date_format=", ", give --date-format") if kind == "date" else ""
    missing = option(f"na={quoted(words[0])}", f"--na {quoted(words[0])}")
    declare = column_option(cells.name, kind)
    every = message(t" (or all of them, with {declare})") if len(words) > 1 else ""
    raise _unclear(
        f"{cells.describe(parsed.unparsed.arg_true()[0])}, which is not a {kind} like the rest "
        f"({counted(wrong, 'such value')}: {examples(words)})",
        message(
            t"Correct the file{pattern}, read it as missing with {missing}{every}, or read the "
            t"column as text with {column_option(cells.name, 'category')}."
        ),
        setting=kind,
    )
