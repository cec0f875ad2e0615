"""Read one cell of text as a gap, a number or a date, for training and prediction alike."""

import datetime
import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_CODES = ("NA", "N/A", "n/a", "NaN", "nan", "NaT", "null", "NULL", "<NA>", "\\N", "?")
MISSING_IN_TEXT = frozenset(("", *_CODES, *_SHEET_ERRORS))
# "None" and "-" are real categories in text, but can mean nothing else among numbers or dates.
_WORDS = ("none", "nil", "missing", "n.a.", "-nan", "(blank)", "-", "--", "–", "—", ".", "..")
MISSING_AMONG_NUMBERS = frozenset(word.lower() for word in (*MISSING_IN_TEXT, *_WORDS))
# Fixed-width exports pad with NULs, and text from web pages carries spaces without width.
PADDING = " \t\n\r\0\xa0\u2009\u200b\u202f\u3000\ufeff"
TRUTH_VALUES = {"true": "1", "false": "0"}

_SYMBOL = r"%|[A-Z]{0,2}[$¢-¥֏؋৳฿៛₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|kr\.?|zł|Kč|元|円"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<before>{_SYMBOL})? ?(?P<inner>[-(])?"
    r"(?P<digits>[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|[0-9.,]+(?:[eE][-+]?[0-9]+)?)"
    rf"(?: ?(?P<after>{_SYMBOL})| (?P<word>(?:[^\W\d_]|[°/]){{1,12}}[23]?))?(?P<close>[-)])?"
)
READS_BOTH_WAYS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_NUMBER = r"^[-+]?(([0-9]+|{grouped})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
_INDIAN_GROUPS = "[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
NUMBER_WITH_MARK = {
    ".": _NUMBER.format(mark=".", grouped="[1-9][0-9]{0,2}(,[0-9]{3})+|" + _INDIAN_GROUPS),
    ",": _NUMBER.format(mark=",", grouped="[1-9][0-9]{0,2}([.][0-9]{3})+"),
}

# A spreadsheet holds a date as a count of days. These are taken for dates: the years 1927 to 2173.
DAY_NUMBERS = (10_000, 99_999)
DAY_NUMBER_OF_1970 = 25_569
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<a>{_PART})(?:st|nd|rd|th)?(?P<gap>[-/.,年 ]{{1,2}})(?P<b>{_PART})(?:st|nd|rd|th|月)?"
    r"(?:[-/.,月 ]{1,2}(?P<c>[0-9]{1,4})日?(?:[t ,]+(?P<time>[0-9]{1,2}:.+))?)?"
)
_TIME = re.compile(
    r"(?P<hour>[01]?[0-9]|2[0-4]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>\d\d)?)?"
)
type Readings = tuple[datetime.datetime | None, ...]


@dataclass(frozen=True)
class Format:
    """How the training table wrote a column's values.

    Attributes
    ----------
    decimal, unit : str
        The decimal mark, if any value depended on it, and a currency or unit beside the numbers.
    fractions : bool
        All numbers lay between -1 and 1, so "12%" is 0.12.
    date_order, date_format : str
        A key of `DATE_ORDERS`, if any value depended on it, and the user's `strptime` format.
    day_numbers : bool
        The training table gave dates as a spreadsheet's day numbers.
    missing : tuple of str
        The user's further spellings of a missing value.
    tidy : bool
        Text is read as a file's cells are. Without it, "?" is a category and "1.234" a fraction.
    coerce : bool
        The user named the column's kind, and values of no such kind count as missing.
    keep_text : bool
        The user's own members were fitted on the text of these numbers or dates.
    exact : bool
        A category matches only as it is written, because the user's own members read it so.
    """

    decimal: str = ""
    unit: str = ""
    fractions: bool = False
    date_order: str = ""
    date_format: str = ""
    missing: tuple[str, ...] = ()
    tidy: bool = False
    coerce: bool = False
    keep_text: bool = False
    exact: bool = False
    day_numbers: bool = False

    def __str__(self) -> str:
        remarks = [
            "decimal comma" if self.decimal == "," else "",
            f"in {self.unit}" if self.unit else "",
            self.date_format or DATE_ORDERS.get(self.date_order, ""),
        ]
        return ", ".join(filter(None, remarks))

    def is_gap(self, text: str) -> bool:
        """Whether stripped text means "no value" among numbers or dates."""
        word = text.lower()
        return word in MISSING_AMONG_NUMBERS or word in map(str.lower, self.missing)

    def number(self, text: str) -> float:
        """The number in stripped text. Raises ValueError if it has none, or could be two."""
        amount = split_amount(TRUTH_VALUES.get(text.lower(), text))
        if amount is None:
            return float(text)
        divisor = 100 if amount.unit == "%" and self.fractions else 1
        if not amount.is_in(self.unit) and divisor == 1:
            raise ValueError("another unit")
        if not self.decimal and re.match(READS_BOTH_WAYS, amount.digits):
            raise ValueError("either mark")
        for mark, thousands in (",.", ".,") if self.decimal == "," else (".,", ",."):
            if re.match(NUMBER_WITH_MARK[mark], amount.digits):
                return float(amount.digits.replace(thousands, "").replace(mark, ".")) / divisor
        raise ValueError("not a number")

    def date(self, text: str) -> datetime.datetime:
        """The date in stripped text. Raises ValueError if it has none, or could be two."""
        if self.date_format:
            with suppress(ValueError, re.PatternError):
                return datetime.datetime.strptime(text, self.date_format.replace("%-", "%"))
        with suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
        readings = dict(zip(DATE_ORDERS, date_readings(text), strict=True))
        order = self.date_order or ("dmy" if has_dots(text) else "")
        [date] = {each for key, each in readings.items() if each and order in ("", key)}
        return date


def tidied(text: str) -> str:
    """Text without padding, and with one encoding of each accent and space."""
    text = text.strip(PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def plain_letters(text: str) -> str:
    """Text without its differences of letter width and apostrophe."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("’", "'")


class Amount(NamedTuple):
    """A number's sign, digits and marks, and the symbol or word beside them."""

    digits: str
    unit: str
    unit_is_word: bool

    def is_in(self, unit: str) -> bool:
        """Whether it has this unit or none. "1 year" is in "years", but "5 ms" is not in "m"."""
        shorter, longer = sorted((self.unit, unit), key=len)
        is_plural = len(shorter) > 2 and longer == shorter + "s"
        return self.unit in ("", unit) or is_plural


def split_amount(text: str) -> Amount | None:
    """Take a number such as "($1 200.50)" apart, or give None for other text."""
    match = _AMOUNT.fullmatch(plain_letters(text).replace("−", "-").replace("–", "-"))
    if not match:
        return None
    bracket, sign, before, inner, digits, after, word, close = match.groups("")
    in_brackets = "(" in (bracket, inner)
    if in_brackets != (close == ")"):
        return None
    minus = "-" if in_brackets or "-" in (sign, inner, close) else ""
    digits = digits.replace(" ", "").replace("'", "")
    return Amount(minus + digits, before + after + word, bool(word))


def has_dots(date: str) -> bool:
    """Whether it is written as 01.02.2024, in which nobody puts the month first."""
    return "." in date[:3]


def date_readings(text: str) -> Readings:
    """The time in UTC by each of `DATE_ORDERS`, or None where that order gives no date."""
    match = _DATE.fullmatch(plain_letters(text).lower())
    if not match or math.isnan(seconds := _seconds(match["time"]) if match["time"] else 0):
        return (None,) * len(DATE_ORDERS)
    time = datetime.timedelta(seconds=seconds)
    try:
        return tuple([day and day + time for day in _days(*match.group("a", "gap", "b", "c"))])
    except OverflowError:  # Past the year 9999.
        return (None,) * len(DATE_ORDERS)


@lru_cache(maxsize=2**14)
def _days(a: str, gap: str, b: str, c: str | None) -> Readings:
    """The day by each order. An order applies only where the parts do not show their own."""
    if c is None:
        year, month = (a, b) if len(a) == 4 and a.isdigit() else (b, a)
        # 2024.1 is a number, and 0012-05 is a code.
        is_month = len(year) == 4 and year[0] != "0" and gap not in (".", ",")
        day = _day(year, month, "1") if is_month else None
    elif a.isalpha():
        day = _day(c, a, b)
    elif len(a) == 4:
        day = _day(a, b, c)
    elif b.isalpha():
        day = _day(c, b, a)
    elif gap in (" ", ",") or (gap == "." and len(c) < 4 and len(a + b) < 4):
        day = None  # A list of numbers, or a version such as 1.2.10.
    else:
        return _day(c, b, a), _day(c, a, b), _day(a, b, c)
    return (day,) * len(DATE_ORDERS)


def _day(year: str, month: str, day: str) -> datetime.datetime | None:
    with suppress(ValueError):
        # The pivot of strptime: 69 is 1969, and 68 is 2068.
        full_year = (int(year) + 31) % 100 + 1969 if len(year) == 2 else int(year)
        if len(year) in (2, 4):
            return datetime.datetime(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day))
    return None


@lru_cache(maxsize=2**12)
def _seconds(time: str) -> float:
    """From midnight in UTC, or NaN if the text is no time of day."""
    if not (match := _TIME.fullmatch(time)):
        return math.nan
    hour, minute, second, half, sign, zone_hours, zone_minutes = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    offset = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return (hours * 60 + int(minute) - offset) * 60 + float(second)
