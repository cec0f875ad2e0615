"""The usual spellings of a missing value."""

from collections.abc import Sequence

import polars as pl

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_CODES = ("NA", "N/A", "n/a", "NaN", "nan", "NaT", "null", "NULL", "<NA>", "\\N", "?")
IN_TEXT = frozenset(("", *_CODES, *_SHEET_ERRORS))

# "None" and "-" are real categories in text, but can mean nothing else among numbers or dates.
_WORDS = ("none", "nil", "missing", "n.a.", "-nan", "(blank)", "-", "--", "–", "—", ".", "..")
AMONG_NUMBERS = frozenset(word.lower() for word in (*IN_TEXT, *_WORDS))

# Fixed-width exports pad with NULs, and text from web pages carries spaces without width.
_PADDING = " \t\n\r\0\xa0\u2009\u200b\u202f\u3000\ufeff"


def stripped(values: pl.Series) -> pl.Series:
    return values.str.strip_chars(_PADDING)


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    """`values` with nulls at the positions that `where` marks."""
    where = where.fill_null(False)
    return values.set(where, None) if where.any() else values


def is_missing(words: pl.Series, na: Sequence[str]) -> pl.Series:
    """Which of these stripped cells mean "no value" in a column of numbers or dates."""
    spellings = [*AMONG_NUMBERS, *(word.lower() for word in na)]
    return words.str.to_lowercase().is_in(spellings).fill_null(True)


def without_codes(values: pl.Series, na: Sequence[str]) -> pl.Series:
    """Numbers with nulls for those, such as -999, that the user named as missing."""
    if not na or not values.dtype.is_numeric():
        return values
    codes = pl.Series(list(na)).cast(pl.Float64, strict=False)
    return blanked(values, values.cast(pl.Float64).is_in(codes.implode()))
