"""Read numbers as people write them: grouped, with a decimal comma, a currency or a unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from .missing import blanked, is_missing, stripped

_SYMBOL = r"%|[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|kr\.?|zł|Kč|元|円"
_DRESSED = (
    rf"^(?<open>\()?(?<sign>[-+])?(?<before>{_SYMBOL})? ?(?<inner>[-(])?"
    r"(?<digits>[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|[0-9.,]+(?:[eE][-+]?[0-9]+)?)"
    rf"(?: ?(?<after>{_SYMBOL})| (?<word>[\p{{L}}°/]{{1,12}}[23]?))?(?<close>[-)])?$"
)
_READS_BOTH_WAYS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _pattern(decimal: str, group: str) -> str:
    # The last alternative is the Indian grouping, 12,34,567.
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"
    whole = whole if group == "," else whole.rpartition("|")[0]
    return rf"^[-+]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"


_WITH = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass(frozen=True)
class Numerals:
    """A text column with everything taken off its numbers that is not digits, marks or a sign.

    `digits` is null for gaps and for strays, the values that are not numbers. `plain` holds the
    values where they are all written as a program writes them.
    """

    digits: pl.Series
    strays: pl.Series
    plain: pl.Series | None = None
    unit: str = ""

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some value proves."""
        if self.plain is not None and self.plain.dtype == pl.Int64:
            return set()
        first = filter(None, self.digits.head(50).to_list() if self.plain is not None else ())
        if any("." in text and not re.match(_READS_BOTH_WAYS, text) for text in first):
            return {"."}
        marked = self.digits.filter(self.digits.str.contains("[.,]"))
        clear = marked.filter(~marked.str.contains(_READS_BOTH_WAYS))
        return {mark for mark, pattern in _WITH.items() if clear.str.contains(pattern).any()}

    def first_unclear(self) -> int | None:
        """The position of the first value such as 1.234, which depends on the decimal mark."""
        if self.plain is not None and self.plain.dtype == pl.Int64:
            return None
        positions = self.digits.str.contains(_READS_BOTH_WAYS).arg_true()
        return positions[0] if len(positions) else None

    def values(self, mark: str) -> pl.Series:
        """The numbers. `mark` is the decimal mark of those values that read both ways."""
        if self.plain is not None and (mark == "." or self.plain.dtype == pl.Int64):
            return self.plain
        fits = self.digits.str.contains(_WITH[mark]) | ~self.digits.str.contains("[.,]")
        pointed = self.digits.str.replace_all(",", "", literal=True)
        if "," in self.marks or mark == ",":
            swapped = self.digits.str.replace_many([".", ","], ["", "."])
            pointed = pointed.zip_with(fits if mark == "." else ~fits, swapped)
        whole = pointed.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == pointed.null_count() else pointed.cast(pl.Float64)


def first_code(numerals: Numerals) -> str | None:
    """A value with leading zeros or too many digits, in a column without fractions."""
    digits, plain = numerals.digits, numerals.plain
    if plain is not None and plain.dtype == pl.Int64:
        codes = digits.filter(digits.str.starts_with("0") & (digits.str.len_bytes() > 1))
    elif numerals.marks or digits.str.contains("[.,eE]").any():
        return None
    else:
        codes = digits.filter(digits.str.contains("^0[0-9]|[0-9]{19}"))
    return codes[0] if len(codes) else None


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """The values, if every one is written as a program writes it."""
    for dtype in (pl.Int64, pl.Float64):
        # The first few values spare most columns a cast that would fail.
        if _cast(text.head(20), dtype) is not None and (values := _cast(text, dtype)) is not None:
            return None if dtype == pl.Float64 and values.is_nan().any() else values
    return None


def _cast(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    values = text.cast(dtype, strict=False)
    return values if values.null_count() == text.null_count() else None


def read_numerals(text: pl.Series, na: Sequence[str], unit: str = "") -> Numerals:
    """Find the numbers in a text column. `unit` is the one it had in training, if any."""
    no_strays = text.clear(len(text)).cast(pl.Boolean)
    if not na and (plain := plain_numbers(text)) is not None:
        return Numerals(text, no_strays, plain)
    words = stripped(text)
    words = blanked(words, is_missing(words, na))
    if (plain := plain_numbers(words)) is not None:
        return Numerals(words, no_strays, plain)
    dressed = words.str.contains("[^0-9.,-]|.-").any()
    digits, found = _undressed(words, unit) if dressed else (words, "")
    valid = digits.str.contains(rf"{_WITH['.']}|{_WITH[',']}|^[-+]?(?i:inf|infinity)$")
    digits = blanked(digits, ~valid)
    return Numerals(digits, digits.is_null() & words.is_not_null(), unit=found)


def _undressed(words: pl.Series, unit: str) -> tuple[pl.Series, str]:
    """Signed digits, and the column's one unit. A value in another unit is left as it was."""
    words = words.str.normalize("NFKC").str.replace_all("[−–]", "-")
    parts = words.str.extract_groups(_DRESSED).struct.unnest()
    opened = (pl.col("open").is_not_null() | pl.col("inner").eq_missing("(")).alias("opened")
    minus = pl.any_horizontal(pl.col("sign", "inner", "close").eq_missing("-")) | opened
    digits = pl.col("digits").str.replace_all("[ '’]", "")
    signed, units, balanced = parts.select(
        pl.when(minus).then("-" + digits).otherwise(digits).alias("signed"),
        pl.concat_str("before", "after", "word", ignore_nulls=True).alias("unit"),
        opened == pl.col("close").eq_missing(")"),
    )
    unit = unit or _column_unit(units, parts)
    accepted = balanced & units.is_in(["", unit]) & signed.is_not_null()
    return signed.zip_with(accepted, words), unit if (units == unit).any() else ""


def _column_unit(units: pl.Series, parts: pl.DataFrame) -> str:
    """The commonest symbol. A word counts only on every number: "3 million" is not 3."""
    if (
        not parts["word"].count() == parts["digits"].count() > 1
        or parts["word"].drop_nulls().n_unique() > 1
    ):
        units = units.filter(parts["word"].is_null())
    commonest = units.filter(units != "").mode().sort()
    return commonest[0] if len(commonest) else ""
