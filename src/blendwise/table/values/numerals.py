"""Read numbers as people write them: grouped, with a decimal comma, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ...runtime.parsing import NUMBER_WITH_MARK, READS_BOTH_WAYS, TRUTH_VALUES, split_amount
from .cells import are_gaps, blanked, spread, stripped

_ANY_NUMBER = "|".join([*NUMBER_WITH_MARK.values(), "^[-+]?(?i:inf|infinity)$"])


@dataclass(frozen=True)
class Numerals:
    """A text column with everything taken off its numbers that is not digits, marks or a sign.

    `found` is null for gaps and for strays, the values that are not numbers. `plain` holds the
    values where they are all written as a program writes them.
    """

    found: pl.Series
    strays: pl.Series
    plain: pl.Series | None = None
    unit: str = ""

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some value proves."""
        if self.plain is not None and self.plain.dtype == pl.Int64:
            return set()
        first = filter(None, self.found.head(50).to_list() if self.plain is not None else ())
        if any("." in text and not re.match(READS_BOTH_WAYS, text) for text in first):
            return {"."}
        marked = self.found.filter(self.found.str.contains("[.,]"))
        clear = marked.filter(~marked.str.contains(READS_BOTH_WAYS))
        return {
            mark for mark, pattern in NUMBER_WITH_MARK.items() if clear.str.contains(pattern).any()
        }

    def first_unclear(self) -> int | None:
        """The position of the first value such as 1.234, which depends on the decimal mark."""
        if self.plain is not None and self.plain.dtype == pl.Int64:
            return None
        positions = self.found.str.contains(READS_BOTH_WAYS).arg_true()
        return positions[0] if len(positions) else None

    def values(self, mark: str) -> pl.Series:
        """The numbers. `mark` is the decimal mark of those values that read both ways."""
        if self.plain is not None and (mark == "." or self.plain.dtype == pl.Int64):
            return self.plain
        fits = self.found.str.contains(NUMBER_WITH_MARK[mark]) | ~self.found.str.contains("[.,]")
        pointed = self.found.str.replace_all(",", "", literal=True)
        if "," in self.marks or mark == ",":
            swapped = self.found.str.replace_many([".", ","], ["", "."])
            pointed = pointed.zip_with(fits if mark == "." else ~fits, swapped)
        whole = pointed.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == pointed.null_count() else pointed.cast(pl.Float64)


def first_code(numerals: Numerals) -> str | None:
    """A value with leading zeros or too many digits, in a column without fractions."""
    found, plain = numerals.found, numerals.plain
    if plain is not None and plain.dtype == pl.Int64:
        codes = found.filter(found.str.starts_with("0") & (found.str.len_bytes() > 1))
    elif numerals.marks or found.str.contains("[.,eE]").any():
        return None
    else:
        codes = found.filter(found.str.contains("^0[0-9]|[0-9]{19}"))
    return codes[0] if len(codes) else None


def _plain_numbers(text: pl.Series) -> pl.Series | None:
    """The values, if every one is written as a program writes it."""
    for dtype in (pl.Int64, pl.Float64):
        # The first few values spare most columns a cast that would fail.
        if _cast(text.head(20), dtype) is not None and (values := _cast(text, dtype)) is not None:
            return None if dtype == pl.Float64 and values.is_nan().any() else values
    return None


def _cast(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    values = text.cast(dtype, strict=False)
    return values if values.null_count() == text.null_count() else None


def read_numerals(
    text: pl.Series, na: Sequence[str], unit: str = "", *, truth_values: bool = False
) -> Numerals:
    """Find the numbers in a text column. `unit` is the one it had in training, if any.

    With `truth_values`, "true" and "false" are 1 and 0.
    """
    no_strays = text.clear(len(text)).cast(pl.Boolean)
    if not na and (plain := _plain_numbers(text)) is not None:
        return Numerals(text, no_strays, plain)
    words = stripped(text)
    words = blanked(words, are_gaps(words, na))
    if (plain := _plain_numbers(words)) is not None:
        return Numerals(words, no_strays, plain)
    if truth_values:
        words = words.str.to_lowercase().replace_strict(TRUTH_VALUES, default=words)
    has_symbols = words.str.contains("[^0-9.,-]|.-").any()
    digits, unit = _without_unit(words, unit) if has_symbols else (words, "")
    digits = blanked(digits, ~digits.str.contains(_ANY_NUMBER))
    return Numerals(digits, digits.is_null() & words.is_not_null(), unit=unit)


def _without_unit(words: pl.Series, unit: str) -> tuple[pl.Series, str]:
    """Signed digits, and the column's one unit. A value in another unit is left as it was."""
    distinct = words.drop_nulls().unique()
    amounts = [split_amount(word) for word in distinct.to_list()]
    numbers = [amount for amount in amounts if amount]
    # The commonest symbol is the unit. A word counts only on every number: "3 million" is not 3.
    takes_word = len({amount.unit for amount in numbers}) == 1 and words.count() > 1
    units = Counter(a.unit for a in numbers if a.unit and (takes_word or not a.unit_is_word))
    unit = unit or max(sorted(units), key=units.__getitem__, default="")
    digits = [a.digits if a and a.unit in ("", unit) else None for a in amounts]
    is_used = any(amount.unit == unit for amount in numbers)
    found = spread(words, distinct, pl.Series(digits, dtype=pl.String))
    return found.fill_null(words), unit if is_used else ""
