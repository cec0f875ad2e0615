"""One column of a table, and how its values become numbers."""

import datetime
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, require

MISSING_WORDS = frozenset(["", "na", "n/a", "nan", "nat", "null", "none", "<na>"])
DATE_PARTS = 5
ID_LIKE = "it looks like an ID"
# A category that training never saw is a NaN with bits of its own. It is a gap to every step
# but one that stands for a user's encoder, which may treat the two differently.
UNSEEN_BITS = np.uint64(0x7FF8_0000_0000_0001)
UNSEEN = float(UNSEEN_BITS.view(np.float64))
# Chinese and Japanese are written without spaces, so each of their characters is a word.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def count_missing(values: Array) -> int:
    if values.dtype == object:
        return sum(map(is_missing, values))
    return int(np.count_nonzero(values != values))


def spelling(value: Any) -> str:
    """A category's text, the same for 3, 3.0 and "3"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def folded(text: str) -> str:
    """What is left of a category without letter case, stray spaces and a trailing ".0"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(text.split()).casefold())


def to_number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, str):
            word = value.strip().lower()
            if word in ("true", "false"):
                return float(word == "true")
            if word in MISSING_WORDS:
                return math.nan
        elif is_missing(value):
            return math.nan
        raise


def to_days(value: Any) -> float:
    """Days since 1970, in UTC where the value has a time zone."""
    if isinstance(value, str):
        if value.strip().lower() in MISSING_WORDS:
            return math.nan
        value = datetime.datetime.fromisoformat(value.strip())
    if is_missing(value):
        return math.nan
    if not isinstance(value, datetime.date | np.datetime64):
        raise TypeError("expected a date")
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return float(_days(np.datetime64(value, "ms")))


def _days(times: Any) -> Any:
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def words(value: Any) -> set[str]:
    return set() if is_missing(value) else set(WORD.findall(str(value).casefold()))


class _Codes(dict[Any, float]):
    """Exact spellings first, then folded ones. Anything else is unseen."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self.loose: dict[str, float] = {}
        for code, level in enumerate(levels):
            self[level] = float(code)
            self.loose.setdefault(folded(level), float(code))

    def __missing__(self, value: Any) -> float:
        if is_missing(value):
            return math.nan
        text = spelling(value)
        return self[text] if text in self else self.loose.get(folded(text), UNSEEN)


@dataclass(frozen=True)
class Column:
    """A column's name and kind: "number", "category", "date" or "text".

    `levels` are a category's values, commonest first, or a text's words. `left_out` says why
    the built-in members do not use the column. `dtype` is its type in the training frame.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    left_out: str = ""
    dtype: str = ""

    def __post_init__(self) -> None:
        require(self.kind in ("number", "category", "date", "text"), f"unknown kind {self.kind!r}")

    @cached_property
    def convert(self) -> Any:
        """The function from one value to its number: itself, a code, days, or a text's length."""
        if self.kind == "category":
            return _Codes(self.levels).__getitem__
        return {"number": to_number, "date": to_days, "text": _length}[self.kind]

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.name, self.kind, self.levels, self.left_out, self.dtype)

    def numbers(self, values: Any) -> Array:
        kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
        if self.kind == "number" and kind in "fiub":
            return values
        if self.kind == "number" and kind == "m":
            return values / np.timedelta64(1, "s")
        if self.kind == "date" and kind == "M":
            return _days(values)
        if kind in "fiub":
            distinct, places = np.unique(values, return_inverse=True)
            return self.numbers(distinct.tolist())[places]
        try:
            return np.fromiter(map(self.convert, values), np.float64, len(values))
        except TypeError, ValueError, OverflowError:
            raise self._refusal(values) from None

    def _refusal(self, values: Any) -> ValueError:
        for value in values:
            try:
                self.convert(value)
            except TypeError, ValueError, OverflowError:
                break
        expected = "date such as 2024-12-31" if self.kind == "date" else self.kind
        return ValueError(f'Column "{self.name}" holds {value!r:.80}, which is not a {expected}.')

    @property
    def extras(self) -> int:
        """How many further numbers describe a value."""
        return {"date": DATE_PARTS, "text": len(self.levels)}.get(self.kind, 0)

    def describe(self, values: Any, numbers: Array) -> Array:
        """The further numbers: a date's parts, or which words a text holds."""
        if self.kind == "date":
            return _date_parts(numbers)
        present = np.zeros((len(values), len(self.levels)))
        for row, value in enumerate(values):
            present[row, [self._places[word] for word in words(value) if word in self._places]] = 1
        return present

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.levels)}


def _length(value: Any) -> float:
    return math.nan if is_missing(value) else float(len(str(value).strip()))


def _date_parts(days: Array) -> Array:
    """Month, day of the month, day of the year, weekday and hour."""
    whole = np.floor(np.nan_to_num(days)).astype(np.int64)
    day = whole.astype("datetime64[D]")
    month, year = day.astype("datetime64[M]"), day.astype("datetime64[Y]")
    counts = [each.astype(np.int64) for each in (month - year, day - month, day - year)]
    parts = np.column_stack([*counts, (whole + 3) % 7, np.round((days - whole) * 24, 4)])
    parts[np.isnan(days)] = np.nan
    return parts
