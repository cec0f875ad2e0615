"""One column of a table, and how its values become numbers."""

import datetime
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any

import numpy as np

from .arrays import Array, require
from .parsing import (
    DAY_NUMBER_OF_1970,
    DAY_NUMBERS,
    MISSING_IN_TEXT,
    PADDING,
    Format,
    plain_letters,
    tidied,
)
from .text import TextScorer

KINDS = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}
DATE_PARTS = 5
IGNORED = "it is to be ignored"
ID_LIKE = "it looks like an ID"
# A category that training never saw is a NaN with bits of its own. It is a gap to every step
# but one that stands for a user's encoder, which may treat the two differently.
UNSEEN_BITS = np.uint64(0x7FF8_0000_0000_0001)
UNSEEN = float(UNSEEN_BITS.view(np.float64))
# Chinese and Japanese are written without spaces, so each of their characters is a word.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
UNREADABLE = (TypeError, ValueError, OverflowError)
# Parsing is slow and values repeat, so from so many of them each is parsed once.
VALUES_FOR_A_CACHE = 100
SECONDS_A_DAY = 86_400
# Days are counted from a Thursday, and weekdays from Monday.
WEEKDAY_OF_1970 = 3
MILLISECONDS_A_DAY = 1000 * SECONDS_A_DAY
_MILLISECOND = datetime.timedelta(milliseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_NO_FORMAT = Format()
_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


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


def to_number(value: Any, format: Format = _NO_FORMAT) -> float:
    """A number as it is, a duration in seconds, or the number that text stands for."""
    try:
        return float(value)
    except TypeError, ValueError:
        if isinstance(value, str):
            return _parse_number(value, format)
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if is_missing(value):
            return math.nan
        raise


def _parse_number(text: str, format: Format) -> float:
    text = text.strip(PADDING)
    return math.nan if format.is_gap(text) else format.number(text)


def to_days(value: Any, format: Format = _NO_FORMAT) -> float:
    """Days since 1970, in UTC where the value has a time zone."""
    if format.day_numbers and isinstance(value, str | int | float | np.number):
        with suppress(ValueError):
            if DAY_NUMBERS[0] <= (number := float(value)) <= DAY_NUMBERS[1]:
                return round((number - DAY_NUMBER_OF_1970) * SECONDS_A_DAY) / SECONDS_A_DAY
    if format.date_format and isinstance(value, int | float | np.number):
        value = spelling(value)
    if isinstance(value, str):
        text = value.strip(PADDING)
        value = None if format.is_gap(text) else format.date(text)
    if is_missing(value):
        return math.nan
    value = getattr(value, "start_time", value)  # A pandas period is the time at which it starts.
    if not isinstance(value, datetime.date | np.datetime64):
        raise TypeError("expected a date")
    if isinstance(value, datetime.datetime):
        since = value - (_EPOCH if value.tzinfo is None else _EPOCH_IN_UTC)
        return since // _MILLISECOND / MILLISECONDS_A_DAY
    return float(_days(np.datetime64(value, "ms")))


def _days(times: Any) -> Any:
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def words(value: Any) -> set[str]:
    return set() if is_missing(value) else set(WORD.findall(plain_letters(str(value)).casefold()))


class _Codes(dict[Any, float]):
    """A category's codes: by spelling, and else folded unless `exact`. Any other is unseen."""

    def __init__(self, levels: tuple[str, ...], format: Format) -> None:
        self.levels, self.tidy, self.exact = levels, format.tidy, format.exact
        if format.tidy:
            self.update(dict.fromkeys((*MISSING_IN_TEXT, *format.missing), math.nan))
        self.update({level: float(code) for code, level in enumerate(levels)})

    @cached_property
    def loose(self) -> dict[str, float]:
        """The code of each folded level. Of two that fold alike, the first counts."""
        levels = () if self.exact else reversed(self.levels)
        return {self._folded(level): self[level] for level in levels}

    def _folded(self, text: str) -> str:
        return folded(plain_letters(text) if self.tidy else text)

    def __missing__(self, value: Any) -> float:
        if is_missing(value):
            return math.nan
        text = tidied(spelling(value)) if self.tidy else spelling(value)
        return self[text] if text in self else self.loose.get(self._folded(text), UNSEEN)


@dataclass(frozen=True)
class Column:
    """A column's name, its kind (a key of `KINDS`) and the format of its values.

    `levels` are a category's values, or the words of a text that each have a column in the matrix.
    `left_out` says why the built-in members do not use the column. `dtype` is its type in the
    training frame. A text's `scorer` gives the scores through which built-in members read it.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    left_out: str = ""
    dtype: str = ""
    format: Format = field(default_factory=Format)
    scorer: TextScorer | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        require(self.kind in KINDS, f"unknown kind {self.kind!r}")
        require(self.kind == "text" or self.scorer is None, "only a text has scores")

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def convert(self) -> Callable[[Any], float]:
        """The function from one value to its number: itself, a code, days, or a text's length."""
        format = self.format
        if self.kind == "category":
            return _Codes(self.levels, format).__getitem__
        if self.kind == "text":
            return self._length
        if self.kind == "date" or format.coerce or format.missing or format.decimal == ",":
            return self._parse
        return lambda value: value if type(value) is float else to_number(value, format)

    def _parse(self, value: Any) -> float:
        format = self.format
        try:
            if self.kind == "date":
                return to_days(value, format)
            # `float` would take the thousands point of "1.234" for a decimal point.
            groups = format.tidy and format.decimal == "," and isinstance(value, str)
            number = _parse_number(value, format) if groups else to_number(value, format)
        except UNREADABLE:
            if format.coerce:
                return math.nan
            raise
        return math.nan if number in self._missing_codes else number

    @cached_property
    def _missing_codes(self) -> list[float]:
        """The numbers, such as -999, that the user named as missing."""
        return [float(word) for word in self.format.missing if re.fullmatch(_PLAIN_NUMBER, word)]

    def numbers(self, values: Any) -> Array:
        """`convert` for an array or a list of values."""
        kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
        if self.kind == "number" and kind in "fiub":
            codes = self._missing_codes
            return np.where(np.isin(values, codes), np.nan, values) if codes else values
        if self.kind == "number" and kind == "m":
            return values / np.timedelta64(1, "s")
        if self.kind == "date" and kind == "M":
            return _days(values)
        if kind in "fiub":
            distinct, places = np.unique(values, return_inverse=True)
            return self.numbers(distinct.tolist())[places]
        convert = self.convert
        if self.kind == "number" and convert != self._parse:
            with suppress(*UNREADABLE):
                return np.fromiter(map(float, values), np.float64, len(values))
        are_many_texts = len(values) > VALUES_FOR_A_CACHE and isinstance(values[0], str)
        if self.kind in ("number", "date") and are_many_texts:
            convert = cache(convert)
        try:
            return np.fromiter(map(convert, values), np.float64, len(values))
        except UNREADABLE:
            raise self._refusal(values) from None

    def _refusal(self, values: Any) -> ValueError:
        for value in values:
            try:
                self.convert(value)
            except UNREADABLE:
                break
        expected = "date such as 2024-12-31" if self.kind == "date" else self.kind
        expected += f" or as in training ({self.format})" if str(self.format) else ""
        return ValueError(f'Column "{self.name}" holds {value!r:.80}, which is not a {expected}.')

    @property
    def extras(self) -> int:
        """How many further numbers describe a value, apart from a text's scores."""
        return {"date": DATE_PARTS, "text": len(self.levels)}.get(self.kind, 0)

    def describe(self, values: Any) -> Array:
        """Each value's number, then a date's parts, or which words a text holds and its scores."""
        if self.kind == "date":
            days = self.numbers(values)
            return np.column_stack([days, _date_parts(days)])
        # Texts repeat, as titles do, and each distinct one is scored once.
        read: dict[str | None, int] = {}
        places = [read.setdefault(text, len(read)) for text in map(self._text, values)]
        texts = [text or "" for text in read]
        parts = [np.array([math.nan if text is None else len(text) for text in read])]
        parts += [self._words_in(texts)] if self.levels else []
        parts += [self.scorer(texts)] if self.scorer else []
        return np.column_stack(parts).take(places, axis=0)

    def _words_in(self, texts: list[str]) -> Array:
        present = np.zeros((len(texts), len(self.levels)))
        for row, text in enumerate(texts):
            found = WORD.findall(text.casefold())
            present[row, [self._places[word] for word in set(found) if word in self._places]] = 1
        return present

    def texts(self, values: Any) -> list[str]:
        """A text column's values as its words are read from them. A gap is an empty text."""
        return [self._text(value) or "" for value in values]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.levels)}

    def _text(self, value: Any) -> str | None:
        if type(value) is not str and is_missing(value):
            return None
        if not self.format.tidy:
            return str(value).strip()
        text = (value if type(value) is str else spelling(value)).strip(PADDING)
        is_gap = text in MISSING_IN_TEXT or text in self.format.missing
        return None if is_gap else plain_letters(text)

    def _length(self, value: Any) -> float:
        text = self._text(value)
        return math.nan if text is None else float(len(text))


def _date_parts(days: Array) -> Array:
    """Month, day of the month, day of the year, weekday and hour."""
    whole = np.floor(np.nan_to_num(days)).astype(np.int64)
    day = whole.astype("datetime64[D]")
    month, year = day.astype("datetime64[M]"), day.astype("datetime64[Y]")
    counts = [each.astype(np.int64) for each in (month - year, day - month, day - year)]
    weekday, hour = (whole + WEEKDAY_OF_1970) % 7, np.round((days - whole) * 24, 4)
    parts = np.column_stack([*counts, weekday, hour])
    parts[np.isnan(days)] = np.nan
    return parts
