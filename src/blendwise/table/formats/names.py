"""Column names: cleaning a header, and finding the column that a user or a model means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from ...runtime.messages import message
from ...runtime.wording import examples, listed, quoted


def name_key(name: str) -> str:
    """What is left of a name when letter case, spaces and underscores do not count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def clean_names(cells: Sequence[str], notes: list[str]) -> list[str]:
    """Stripped, distinct names. A column without one is called by its position, as in c3."""
    stripped = [unicodedata.normalize("NFC", cell).strip().strip("\ufeff") for cell in cells]
    reserved = set(stripped)
    names: dict[str, None] = {}
    for position, cell in enumerate(stripped, 1):
        name, copy = cell or f"c{position}", 1
        while name in names or (name != cell and name in reserved):
            copy = position if copy == 1 else copy + 1
            name = f"{cell or 'c'}_{copy}"
        if cell and name != cell:
            notes.append(f"Column {position} repeats the name {quoted(cell)}; it is now {name}.")
        names[name] = None
    return list(names)


def match_columns(wanted: Iterable[str], names: Sequence[str], file: str) -> dict[str, str]:
    """The column in `names` that each wanted name means. Absent ones are left out."""
    wanted = list(wanted)
    exact = set(names) & set(wanted)
    by_key: dict[str, list[str]] = {}
    for name in names:
        if name not in exact:
            by_key.setdefault(name_key(name), []).append(name)
    matches = {}
    for name in wanted:
        found = [name] if name in exact else by_key.get(name_key(name), [])
        if len(found) > 1:
            raise ValueError(f"Column {quoted(name)} could be any of {examples(found)} in {file}.")
        if found:
            matches[name] = found[0]
    return matches


def find_column(name: str, names: Sequence[str], file: str = "the table", hint: str = "") -> str:
    """The column that a user means by `name`, whatever its letter case and stray spaces.

    `hint` ends the error if there is no such column.

    >>> find_column(" AGE", ["id", "Age"])
    'Age'
    """
    if matches := match_columns([name], names, file):
        return matches[name]
    by_key = {name_key(column): column for column in names}
    near = [by_key[key] for key in get_close_matches(name_key(name), by_key)]
    guess = f" Did you mean {' or '.join(map(quoted, near))}?" if near else ""
    fault = f"Column {quoted(name)} is not in {file}.{guess} It has: {listed(names)}."
    raise ValueError(message(t"{fault}{hint}"))
