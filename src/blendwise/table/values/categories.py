"""Tidy a text column: stray spaces, spellings of "missing", and variants of letter case."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from ...runtime.parsing import MISSING_IN_TEXT
from ...runtime.wording import counted, examples, quoted
from ..formats.cells import stripped

_CODE = r"^\S*([0-9]\S*[a-zA-Z]|[a-zA-Z]\S*[0-9])\S*$"


def tidy(values: pl.Series, na: Sequence[str], not_missing: Collection[str]) -> pl.Series:
    """Stripped text with nulls for missing values. Words in `not_missing` stay values."""
    words = _normalised(values)
    spellings = MISSING_IN_TEXT.difference(not_missing)
    return words.set(words.is_in([*spellings, *na]).fill_null(False), None)


def _normalised(values: pl.Series) -> pl.Series:
    words = stripped(values)
    if (words.str.len_bytes() == words.str.len_chars()).all():
        return words
    return words.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def tidy_training(
    values: pl.Series, na: Sequence[str], notes: list[str], *, merge_case: bool
) -> pl.Series:
    """The same for a whole column, which also shows what "NA" and letter case mean in it."""
    written = values.unique().drop_nulls()
    words = _normalised(written)
    keeps_na = "NA" not in na and _is_na_a_code(words)
    tidied = tidy(words, na, ["NA"] if keeps_na else [])
    if (gaps := tidied.is_null() & (words != "")).any():
        count = int(values.is_in(written.filter(gaps).implode()).sum())
        notes.append(gap_note(words.filter(gaps), count))
    if (changed := written.ne_missing(tidied)).any():
        values = values.replace(written.filter(changed), tidied.filter(changed))
    distinct = tidied.unique()
    if merge_case and _folded(distinct).n_unique() < len(distinct):
        values = values.replace(merges) if (merges := _case_merges(values, notes)) else values
    return values


def _folded(words: pl.Series) -> pl.Series:
    """Text without its differences of letter case, letter width and apostrophe."""
    return words.str.normalize("NFKC").str.replace_all("’", "'", literal=True).str.to_lowercase()


def gap_note(spellings: pl.Series, count: int) -> str:
    return f"read {examples(spellings.unique().sort())} as missing in {counted(count, 'row')}"


def _is_na_a_code(words: pl.Series) -> bool:
    """Beside EU, AS and AF it is North America, and beside ZA, BW and AO it is Namibia."""
    others = words.filter(~words.is_in(list(MISSING_IN_TEXT)))
    return len(others) >= 3 and others.str.contains("^[A-Z]{2}$").all() and "NA" in words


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
    mostly_distinct = words.height > max(100, int(words["count"].sum()) / 2)
    return mostly_distinct or int(words["word"].str.contains(_CODE).sum()) * 2 > words.height


def _case_has_meaning(
    spellings: list[list[str]], counts: list[list[int]], words: pl.DataFrame
) -> bool:
    """Slips are rarer than the right spelling, or at least look like typing.

    Variants that are about as common as each other are meant when they have inner capitals (hid
    and hId), fill an alphabet, or are all that the column holds (AA, Aa and aa).
    """
    even = [group for group, n in zip(spellings, counts, strict=True) if n[1] * 2 >= n[0]]
    return (
        any(_has_inner_capital(group[:2]) for group in even)
        or sum(len(group[0]) <= 2 for group in even) >= 10
        or any(len(group) == words.height for group in even)
    )


def _has_inner_capital(words: Collection[str]) -> bool:
    return any(re.match(r"[a-z]+[A-Z]", word) for word in words)
