"""Read numbers as people write them: grouped, with a decimal comma, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ...runtime.parsing import NUMBER_WITH_MARK, READS_BOTH_WAYS, TRUTH_VALUES, Amount, split_amount
from ..formats.cells import stripped
from .cells import are_missing, map_distinct, may_have_nan, with_nulls

# The first values, in which a plain column usually shows its decimal point.
PROVING_ROWS = 50
# The first values, which spare most columns a cast that would fail.
_PEEKED_ROWS = 20
_UNITS_TRIED = 10
_MULTIPLE = re.compile(
    r"[kKMB]|[万亿億]"
    r"|(?i:(hundred|thousand|[mb]illion|trillion|lakh|lac|crore)s?|cr|[mb]n|mil|mio|mrd|tsd)"
)
_ANY_NUMBER = "|".join([*NUMBER_WITH_MARK.values(), "^[-+]?(?i:inf|infinity)$"])


@dataclass(frozen=True)
class Numerals:
    """A text column with everything taken off its numbers that is not digits, marks or a sign.

    `found` is null for missing values, and for the `unparsed` ones, which are not numbers. `plain`
    holds the values where they are all written as a program writes them.
    """

    found: pl.Series
    unparsed: pl.Series
    plain: pl.Series | None = None
    unit: str = ""

    @property
    def are_plain_integers(self) -> bool:
        return self.plain is not None and self.plain.dtype == pl.Int64

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some value proves."""
        if self.are_plain_integers:
            return set()
        if self.plain is not None:
            first = filter(None, self.found.head(PROVING_ROWS).to_list())
            if any("." in text and not re.match(READS_BOTH_WAYS, text) for text in first):
                return {"."}
        marked = self.found.filter(self.found.str.contains("[.,]"))
        clear = marked.filter(~marked.str.contains(READS_BOTH_WAYS))
        return {
            mark for mark, pattern in NUMBER_WITH_MARK.items() if clear.str.contains(pattern).any()
        }

    def first_unclear(self) -> int | None:
        """The position of the first value such as 1.234, which depends on the decimal mark."""
        if self.are_plain_integers:
            return None
        positions = self.found.str.contains(READS_BOTH_WAYS).arg_true()
        return positions[0] if len(positions) else None

    def values(self, mark: str) -> pl.Series:
        """The numbers. `mark` is the decimal mark of those values that read both ways."""
        if self.plain is not None and (mark == "." or self.are_plain_integers):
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
    found = numerals.found
    if numerals.are_plain_integers:
        codes = found.filter(found.str.starts_with("0") & (found.str.len_bytes() > 1))
    elif numerals.marks or found.str.contains("[.,eE]").any():
        return None
    else:
        codes = found.filter(found.str.contains("^0[0-9]|[0-9]{19}"))
    return codes[0] if len(codes) else None


def plain_numerals(text: pl.Series) -> Numerals | None:
    """The numbers, if every one is written as a program writes it."""
    for dtype in (pl.Int64, pl.Float64):
        if _cast(text.head(_PEEKED_ROWS), dtype) is None:
            continue
        if (values := _cast(text, dtype)) is None:
            continue
        if dtype == pl.Float64 and may_have_nan(values) and values.is_nan().any():
            return None
        return Numerals(text, unparsed=values.is_null().clear(len(text)), plain=values)
    return None


def _cast(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The text as this type, if every value fits it."""
    values = text.cast(dtype, strict=False)
    return values if values.null_count() == text.null_count() else None


def read_numerals(
    text: pl.Series, na: Sequence[str], unit: str = "", *, truth_values: bool = False
) -> Numerals:
    """Find the numbers in a text column. `unit` is the one it had in training, if any.

    With `truth_values`, "true" and "false" are 1 and 0.
    """
    if not na and (plain := plain_numerals(text)):
        return plain
    words = stripped(text)
    words = with_nulls(words, are_missing(words, na))
    if plain := plain_numerals(words):
        return plain
    if truth_values:
        words = words.str.to_lowercase().replace_strict(TRUTH_VALUES, default=words)
    has_symbols = words.str.contains("[^0-9.,-]|.-").any()
    digits, unit = _without_unit(words, unit) if has_symbols else (words, "")
    digits = with_nulls(digits, ~digits.str.contains(_ANY_NUMBER))
    return Numerals(digits, digits.is_null() & words.is_not_null(), unit=unit)


def _without_unit(words: pl.Series, unit: str) -> tuple[pl.Series, str]:
    """Signed digits, and the column's one unit. A value in another unit is left as it was."""
    distinct, counts = words.drop_nulls().alias("word").value_counts().get_columns()
    amounts = [split_amount(word) for word in distinct.to_list()]
    rows: Counter[Amount] = Counter()
    for amount, count in zip(amounts, counts.to_list(), strict=True):
        if amount:
            rows[amount._replace(digits="")] += count
    unit = unit or _commonest_unit(rows)
    digits = [amount.digits if amount and amount.is_in(unit) else None for amount in amounts]
    is_used = any(amount.unit and amount.is_in(unit) for amount in rows)
    found = map_distinct(words, distinct, pl.Series(digits, dtype=pl.String))
    return found.fill_null(words), unit if is_used else ""


def _commonest_unit(rows: Counter[Amount]) -> str:
    """The column's unit, or "". `rows` counts the numbers with each unit, and with none.

    A symbol always counts, and a word if most numbers have it. A word for a multiple must be on
    every number, since "3 million" beside 500 is not 3.
    """
    for amount in sorted(rows, key=lambda each: (-rows[each], each.unit))[:_UNITS_TRIED]:
        if amount.unit and not amount.unit_is_word:
            return amount.unit
        having = sum(rows[each] for each in rows if each.unit and each.is_in(amount.unit))
        is_multiple = _MULTIPLE.fullmatch(amount.unit)
        is_common = having == rows.total() if is_multiple else having > rows.total() / 2
        if is_common and having > 1:
            return amount.unit
    return ""
