"""Settle what a column's own values leave open: the decimal mark, and day or month first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..formats.source import Source
from .dates import ORDERS, Dates, order_of
from .numerals import Numerals
from .stored import Cells


@dataclass
class Conventions:
    """What is known of one file's habits.

    The column's own values count first, then the user's option, then the file's other columns,
    then `trained`: the `formats` of the training file. What is still open is an error.
    """

    source: Source
    trained: Mapping[str, Any] = field(default_factory=dict)
    marks: dict[str, set[str]] = field(default_factory=dict)
    orders: dict[str, set[str]] = field(default_factory=dict)

    def observe(self, name: str, column: object) -> None:
        """Remember what a column proves, for the other columns and for later pieces."""
        if isinstance(column, Numerals):
            self.marks.setdefault(name, set()).update(column.marks)
        elif isinstance(column, Dates) and len(column.readings) == 1:
            self.orders.setdefault(name, set()).update(column.readings.keys() & ORDERS.keys())

    def trained_column(self, name: str) -> Mapping[str, Any]:
        return self.trained.get("columns", {}).get(name, {})

    def decimal(self, name: str, numerals: Numerals, cells: Cells) -> str | None:
        """The column's decimal mark, or None if no value depends on it."""
        if own := _only([self.marks[name]]):
            return own
        unclear = numerals.first_unclear()
        if unclear is None:
            return None
        mark = (
            self.source.options.decimal or _only(self.marks.values()) or self._trained_decimal(name)
        )
        if mark := mark or self._customary_decimal(numerals, unclear):
            return mark
        raise ValueError(
            f"{cells.describe(unclear)}, which could have a decimal mark or a thousands mark. "
            'Name the decimal mark with --decimal "." or --decimal ",".'
        )

    def _trained_decimal(self, name: str) -> str | None:
        """Training's mark, unless the new file's separator suggests the other convention."""
        mark = self.trained_column(name).get("decimal") or self.trained.get("decimal")
        separator = self.source.separator
        changed = separator != self.trained.get("separator")
        return None if changed and (separator, mark) in ((",", ","), (";", ".")) else mark

    def _customary_decimal(self, numerals: Numerals, unclear: int) -> str | None:
        """Semicolons are the sign of a decimal comma, and commas the sign of a point."""
        if numerals.unit in ("$", "£", "¥") or self.source.separator == ",":
            return "."
        has_comma = numerals.digits[unclear:].str.contains(",", literal=True).any()
        return None if has_comma or self.source.separator == ";" else "."

    def date_order(self, name: str, dates: Dates, cells: Cells) -> str:
        """The key of the right one among `dates.readings`."""
        if len(dates.readings) == 1:
            return next(iter(dates.readings))
        for order in (
            _only([self.orders.get(name, set())]),
            self.source.options.date_format and order_of(self.source.options.date_format),
            _only(self.orders.values()),
            self.trained_column(name).get("date_order"),
        ):
            if order and order in dates.readings:
                return order
        raise ValueError(
            f"{cells.describe(dates.first_unclear())}, a date that reads in more than one "
            'order. Say which, as in --date-format "%d/%m/%Y" or --date-format "%m/%d/%Y".'
        )


def _only(groups: Iterable[set[str]]) -> str | None:
    found = set[str]().union(*groups)
    return found.pop() if len(found) == 1 else None
