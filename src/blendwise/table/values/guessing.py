"""Decide whether a training column of text holds numbers, dates or neither."""

import polars as pl

from ...runtime.wording import counted, examples, quoted
from ..formats.options import ReadOptions
from .dates import Dates, by_format, could_be_dates, read_dates
from .missing import stripped
from .numerals import Numerals, first_code, read_numerals
from .stored import Cells

_SAMPLE = 500
_FEW_LEVELS = 12


def guess(cells: Cells, options: ReadOptions, notes: list[str]) -> Numerals | Dates | None:
    """The column's numbers or dates, or None if it is text."""
    text = cells.values
    filled = text.drop_nulls()
    sample = filled.gather_every(len(filled) // _SAMPLE + 1)
    pattern = options.date_format
    if not (pattern and by_format(stripped(sample), pattern).count() * 2 > len(sample)):
        numerals = read_numerals(sample, options.na)
        if numerals.digits.count() >= _count(numerals.strays):
            whole = numerals if len(sample) == len(text) else read_numerals(text, options.na)
            return _numbers(cells, whole, notes)
        if not could_be_dates(sample):
            return None
        trial = read_dates(sample, options.na, pattern)
        if next(iter(trial.readings.values())).count() < _count(trial.strays):
            return None
    dates = read_dates(text, options.na, pattern)
    read = next(iter(dates.readings.values()))
    return dates if _all_fit(cells, read, dates.strays, "date", notes) else None


def _count(marks: pl.Series) -> int:
    return int(marks.sum())


def _numbers(cells: Cells, numerals: Numerals, notes: list[str]) -> Numerals | None:
    if code := first_code(numerals):
        notes.append(f"read as text, because a number would not keep the digits of {quoted(code)}")
        return None
    return numerals if _all_fit(cells, numerals.digits, numerals.strays, "number", notes) else None


def _all_fit(cells: Cells, read: pl.Series, strays: pl.Series, kind: str, notes: list[str]) -> bool:
    """Whether the column is of this kind. A few strays in a column of measures are an error."""
    wrong, right = _count(strays), read.count()
    if not wrong or not right:
        return bool(right)
    words = stripped(cells.values.filter(strays)).unique(maintain_order=True)
    # Levels such as 0, 1, 2 and 3+ lose nothing as categories.
    levels = kind == "number" and read.n_unique() <= min(_FEW_LEVELS, right / 3)
    few = wrong * 4 <= right and (len(words) <= 10 or wrong * 50 <= right)
    if levels or not few:
        notes.append(f"read as text, because it has {examples(words)} among its {kind}s")
        return False
    fix = ", give --date-format" if kind == "date" else ""
    raise ValueError(
        f"{cells.describe(strays.arg_true()[0])}, which is not a {kind} like the rest "
        f"({counted(wrong, 'such value')}: {examples(words)}). Correct the file{fix}, read it as "
        f"missing with --na {quoted(words[0])}, or read the column as text with "
        f"--categorical {quoted(cells.name)}."
    )
