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
from .categories import gap_note, tidy_training
from .cells import Cells, column_option, without_codes
from .dates import Dates, by_format, could_be_dates, order_of, read_dates
from .numerals import Numerals, first_code, read_numerals

SAMPLE_ROWS = 500
MOST_NUMBERED_LEVELS = 12
THREADS_PAY_FROM_ROWS = 20_000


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

    def observe(self, name: str, content: object) -> None:
        """Remember what a column proves, for the other columns and for later batches."""
        if isinstance(content, Numerals):
            self.marks.setdefault(name, set()).update(content.marks)
        elif isinstance(content, Dates) and len(content.readings) == 1:
            self.orders.setdefault(name, set()).update(content.readings.keys() & DATE_ORDERS.keys())

    def decimal(self, cells: Cells, numerals: Numerals, trained: str = "") -> str:
        """The column's decimal mark, or "" if no value depends on it."""
        if own := _only([self.marks[cells.name]]):
            return own
        if (unclear := numerals.first_unclear()) is None:
            return ""
        if mark := (
            cells.options.decimal
            or _only(self.marks.values())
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
        changed = self.separator != self.trained.get("separator")
        return None if changed and (self.separator, mark) in ((",", ","), (";", ".")) else mark

    def _customary_decimal(self, numerals: Numerals, unclear: int) -> str | None:
        """Semicolons are the sign of a decimal comma, and commas the sign of a point."""
        if numerals.unit in ("$", "£", "¥") or self.separator == ",":
            return "."
        has_comma = numerals.found[unclear:].str.contains(",", literal=True).any()
        return None if has_comma or self.separator == ";" else "."

    def date_order(self, cells: Cells, dates: Dates, trained: str = "") -> str:
        """The key of the right one among `dates.readings`."""
        if len(dates.readings) == 1:
            return next(iter(dates.readings))
        for order in (
            _only([self.orders.get(cells.name, set())]),
            cells.options.date_format and order_of(cells.options.date_format),
            _only(self.orders.values()),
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


def _only(groups: Iterable[set[str]]) -> str | None:
    found = set[str]().union(*groups)
    return found.pop() if len(found) == 1 else None


class Reading:
    """One training column's typed `values`, their `format`, and `notes` on what was assumed.

    A column that could be read in two ways stays text, and has the error in `unclear`.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells, self.values = cells, without_codes(cells.values, cells.options.na)
        self.format = Format(decimal=cells.decimal, missing=tuple(cells.options.na), tidy=True)
        self.notes: list[str] = []
        self.unclear: UnclearError | None = None
        self.content: Numerals | Dates | None = None
        try:
            if cells.kind in ("number", "date"):
                self.content = _declared(cells)
            elif not cells.kind and cells.values.dtype == pl.String:
                self.content = _guessed(cells, self.notes)
        except UnclearError as error:
            self.unclear = error

    def settle(self, conventions: Conventions) -> None:
        """Finish the reading, once `conventions` has observed every column."""
        cells, content = self.cells, self.content
        try:
            if isinstance(content, Numerals):
                self._settle_numbers(content, conventions.decimal(cells, content))
            elif isinstance(content, Dates):
                self._settle_dates(content, conventions.date_order(cells, content))
        except UnclearError as error:
            self.unclear, content = error, None
        if content:
            self.format = replace(self.format, coerce=bool(content.strays.any()))
            self._note_gaps()
        elif self.values.dtype == pl.String or cells.kind not in ("", "number", "date"):
            text, na = as_text(cells.values), cells.options.na
            self.values = tidy_training(text, na, self.notes, merge_case=not cells.kind)
        if self.values.dtype == pl.Float64 and self.values.is_infinite().any():
            self.notes.append("has infinite values")

    def _settle_numbers(self, numerals: Numerals, mark: str) -> None:
        self.values = without_codes(numerals.values(mark or "."), self.format.missing)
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
        if dates.has_offsets:
            self.notes.append("converted the times to UTC")

    def _note_gaps(self) -> None:
        if self.values.null_count() > self.cells.values.null_count():
            words = stripped(as_text(self.cells.values.filter(self.values.is_null())))
            if len(words := words.filter(words != "")):
                self.notes.append(gap_note(words, len(words)))


def read_together(columns: Sequence[Cells], separator: str | None = None) -> list[Reading]:
    """Read the columns of one training table, which settle each other's open questions."""
    marks = {cells.name: {cells.decimal} for cells in columns if cells.decimal}
    conventions = Conventions(separator, marks=marks)
    is_long = columns and len(columns[0].values) >= THREADS_PAY_FROM_ROWS
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        for_each = pool.map if is_long else map
        readings = list(for_each(Reading, columns))
        for reading in readings:
            conventions.observe(reading.cells.name, reading.content)
        list(for_each(lambda reading: reading.settle(conventions), readings))
    return readings


def _declared(cells: Cells) -> Numerals | Dates | None:
    """The values of the kind that the user named, or None if they already have that type."""
    values, na, pattern = cells.values, cells.options.na, cells.options.date_format
    content: Numerals | Dates
    if cells.kind == "number":
        if values.dtype.is_numeric():
            return None
        content = read_numerals(as_text(values), na, truth_values=True)
    else:
        if values.dtype == pl.Datetime:
            return None
        text = as_text(values)
        compact = "%Y%m%d" if text.str.contains("^[0-9]{8}$").any() else None
        content = read_dates(text, na, pattern or compact)
    if content.strays.any() and not content.found.count():
        fault = f"{cells.describe(content.strays.arg_true()[0])}, and no value is a {cells.kind}."
        fix = column_option(cells.name, "date:%d/%m/%Y")
        raise ValueError(
            message(t"{fault} Give the format, as in {fix}.") if cells.kind == "date" else fault
        )
    return content


def _guessed(cells: Cells, notes: list[str]) -> Numerals | Dates | None:
    """The column's numbers or dates, or None if it is text. A sample rules most text out."""
    text, na, pattern = cells.values, cells.options.na, cells.options.date_format
    filled = text.drop_nulls()
    sample = filled.gather_every(len(filled) // SAMPLE_ROWS + 1)
    if not (pattern and by_format(stripped(sample), pattern).count() * 2 > len(sample)):
        if _is_mostly(numerals := read_numerals(sample, na)):
            numerals = numerals if len(sample) == len(text) else read_numerals(text, na)
            if code := first_code(numerals):
                notes.append(
                    f"read as text, because a number would not keep the digits of {quoted(code)}"
                )
                return None
            return numerals if _all_fit(cells, numerals, "number", notes) else None
        if not (could_be_dates(sample) and _is_mostly(read_dates(sample, na, pattern))):
            return None
    dates = read_dates(text, na, pattern)
    return dates if _all_fit(cells, dates, "date", notes) else None


def _is_mostly(content: Numerals | Dates) -> bool:
    return content.found.count() >= content.strays.sum()


def _all_fit(cells: Cells, content: Numerals | Dates, kind: str, notes: list[str]) -> bool:
    """Whether the column is of this kind. A few strays in a column of measures are unclear."""
    wrong, right = int(content.strays.sum()), content.found.count()
    if not wrong or not right:
        return bool(right)
    words = stripped(cells.values.filter(content.strays)).unique(maintain_order=True)
    # Levels such as 0, 1, 2 and 3+ lose nothing as categories.
    levels = kind == "number" and content.found.n_unique() <= min(MOST_NUMBERED_LEVELS, right / 3)
    few = wrong * 4 <= right and (len(words) <= 10 or wrong * 50 <= right)
    if levels or not few:
        notes.append(f"read as text, because it has {examples(words)} among its {kind}s")
        return False
    pattern = option(", give date_format=", ", give --date-format") if kind == "date" else ""
    missing = option(f"na={quoted(words[0])}", f"--na {quoted(words[0])}")
    declare = column_option(cells.name, kind)
    every = message(t" (or all of them, with {declare})") if len(words) > 1 else ""
    raise _unclear(
        f"{cells.describe(content.strays.arg_true()[0])}, which is not a {kind} like the rest "
        f"({counted(wrong, 'such value')}: {examples(words)})",
        message(
            t"Correct the file{pattern}, read it as missing with {missing}{every}, or read the "
            t"column as text with {column_option(cells.name, 'category')}."
        ),
        setting=kind,
    )
