"""Tidy a text column: stray spaces, spellings of "missing", and variants of letter case."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from ...runtime.parsing import MISSING_IN_TEXT
from ...runtime.wording import counted, examples, quoted
from ..formats.cells import stripped

# So many other two-letter codes make "NA" one too.
_LEAST_CODES_BESIDE_NA = 3
# More distinct values than this, and than half the rows, are identifiers.
_MOST_LABELS = 100
# So many short values in both cases, as in a and A, b and B, are an alphabet.
_LEAST_LETTERS_OF_AN_ALPHABET = 10
# One word that mixes letters and digits.
_CODE = r"^\S*([0-9]\S*[a-zA-Z]|[a-zA-Z]\S*[0-9])\S*$"


def tidy(values: pl.Series, na: Sequence[str], not_missing: Collection[str]) -> pl.Series:
    """Stripped text with nulls for missing values. Words in `not_missing` stay values."""
    words = _normalised(values)
    spellings = MISSING_IN_TEXT.difference(not_missing)
    return words.set(words.is_in([*spellings, *na]).fill_null(False), None)


def _normalised(values: pl.Series) -> pl.Series:
    """Stripped text, with one encoding of each accent and space."""
    words = stripped(values)
    if (words.str.len_bytes() == words.str.len_chars()).all():
        return words
    return words.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def tidy_training(
    values: pl.Series, na: Sequence[str], notes: list[str], *, merge_case: bool
) -> pl.Series:
    """`tidy` for a whole training column, which also shows what "NA" and letter case mean in it."""
    written = values.unique().drop_nulls()
    words = _normalised(written)
    keeps_na = "NA" not in na and _is_na_a_code(words)
    tidied = tidy(words, na, ["NA"] if keeps_na else [])
    if (missing := tidied.is_null() & (words != "")).any():
        count = int(values.is_in(written.filter(missing).implode()).sum())
        notes.append(missing_note(words.filter(missing), count))
    if (changed := written.ne_missing(tidied)).any():
        values = values.replace(written.filter(changed), tidied.filter(changed))
    distinct = tidied.unique()
    if merge_case and _folded(distinct).n_unique() < len(distinct):
        merges = _case_merges(values, notes)
        return values.replace(merges) if merges else values
    return values


def _folded(words: pl.Series) -> pl.Series:
    """Text without its differences of letter case, letter width and apostrophe."""
    return words.str.normalize("NFKC").str.replace_all("’", "'", literal=True).str.to_lowercase()


def missing_note(spellings: pl.Series, count: int) -> str:
    """The remark that these spellings, in `count` rows, were read as missing."""
    return f"read {examples(spellings.unique().sort())} as missing in {counted(count, 'row')}"


def _is_na_a_code(words: pl.Series) -> bool:
    """Whether "NA" is a value: North America beside EU, AS and AF, or Namibia beside ZA and BW."""
    others = words.filter(~words.is_in(list(MISSING_IN_TEXT)))
    are_codes = len(others) >= _LEAST_CODES_BESIDE_NA and others.str.contains("^[A-Z]{2}$").all()
    return are_codes and "NA" in words


def _case_merges(values: pl.Series, notes: list[str]) -> dict[str, str]:
    """Each rarer spelling, and the commonest one that differs only in letter case or form."""
    words = values.alias("word").drop_nulls().value_counts(name="count")
    words = words.with_columns(key=_folded(words["word"]))
    clashing = words.filter(pl.col("key").is_duplicated())
    clashing = clashing.sort("count", "word", descending=[True, False])
    groups = clashing.group_by("key", maintain_order=True).agg("word", "count")
    spellings = groups["word"].to_list()
    example = f"{quoted(spellings[0][1])} and {quoted(spellings[0][0])}"
    if _are_identifiers(words) or _case_has_meaning(spellings, groups["count"].to_list(), words):
        notes.append(f"kept values such as {example} apart, as letter case seems to matter there")
        return {}
    merges = {variant: group[0] for group in spellings for variant in group[1:]}
    notes.append(
        f"merged {counted(len(merges), 'spelling')} with a commoner one that differs only in "
        f"letter case or form, such as {example}"
    )
    return merges


def _are_identifiers(words: pl.DataFrame) -> bool:
    mostly_distinct = words.height > max(_MOST_LABELS, int(words["count"].sum()) / 2)
    return mostly_distinct or int(words["word"].str.contains(_CODE).sum()) * 2 > words.height


def _case_has_meaning(
    spellings: list[list[str]], counts: list[list[int]], words: pl.DataFrame
) -> bool:
    """Whether spellings that differ only in case are different values, and not typing errors.

    Errors are much rarer than the right spelling. Variants that are about as common as each other
    are meant if they have inner capitals (hid and hId), fill an alphabet, or are all that the
    column holds (AA, Aa and aa).
    """
    even = [group for group, n in zip(spellings, counts, strict=True) if n[1] * 2 >= n[0]]
    has_inner_capital = any(re.match(r"[a-z]+[A-Z]", word) for group in even for word in group[:2])
    is_alphabet = sum(len(group[0]) <= 2 for group in even) >= _LEAST_LETTERS_OF_AN_ALPHABET
    fills_column = any(len(group) == words.height for group in even)
    return has_inner_capital or is_alphabet or fills_column
