"""Line up the rows of one file with those of another: by ID, by row number or by position."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ...runtime.wording import counted, examples, quoted
from ..formats.cells import as_text, stripped
from ..formats.names import match_columns

# Stands between the parts of an ID of several columns. Messages show it as a space.
_BETWEEN_PARTS = "\x1f"


@dataclass(frozen=True)
class Rows:
    """What tells a file's rows apart: columns of `ids` as written, or the truth's row `numbers`."""

    file: str
    height: int
    ids: tuple[pl.Series, ...] = ()
    numbers: pl.Series | None = None

    @property
    def id_names(self) -> list[str]:
        return [column.name for column in self.ids]

    @cached_property
    def keys(self) -> pl.Series:
        """Each row's ID as comparable text."""
        return _keys(self.ids)

    def with_ids(self, names: list[str]) -> Rows:
        """The same rows, told apart by these of their ID columns, or by none if one is absent."""
        own = match_columns(names, self.id_names, self.file)
        found = [self.id_names.index(own[name]) for name in names] if len(own) == len(names) else []
        return Rows(self.file, self.height, tuple(self.ids[i] for i in found), self.numbers)

    def check_ids(self) -> None:
        """Refuse a blank or repeated ID."""
        if len(blank := (self.keys.str.strip_chars(_BETWEEN_PARTS) == "").arg_true()):
            raise ValueError(f"Data row {blank[0] + 1:,} of {self.file} has no ID.")
        if self.keys.n_unique() < self.height:
            twice = self.keys.filter(self.keys.is_duplicated()).unique(maintain_order=True)
            raise ValueError(f"{self.file} has {_some(twice, 'duplicate ID')}.")

    def positions(self, other: Rows, needed: np.ndarray | None = None) -> np.ndarray:
        """The row here that each of `other`'s is for. It must have the `needed` ones, or all."""
        needed = np.arange(self.height) if needed is None else needed
        other = other.with_ids(self.id_names)
        if other.ids:
            return self._by_id(other, needed)
        if (numbers := other.numbers) is not None:
            is_whole = numbers.dtype == pl.Int64 and not numbers.has_nulls()
            is_distinct = is_whole and numbers.is_unique().all()
            if not (is_distinct and numbers.is_between(0, self.height - 1).all()):
                raise ValueError(
                    f"Column {quoted(numbers.name)} of {other.file} must hold distinct row numbers "
                    f"of {self.file}, from 0 to {self.height - 1:,}."
                )
            return numbers.to_numpy()
        if other.height not in (self.height, len(needed)):
            raise ValueError(
                f"{other.file} has {counted(other.height, 'row')}, but {self.file} has "
                f"{self.height:,}. Without an ID column (--id), rows are matched by position."
            )
        return np.arange(self.height) if other.height == self.height else needed

    def _by_id(self, other: Rows, needed: np.ndarray) -> np.ndarray:
        if other.keys.equals(self.keys):
            return np.arange(self.height)
        self.check_ids()
        other.check_ids()
        positions = other.keys.replace_strict(self.keys, np.arange(self.height), default=None)
        if len(unknown := other.keys.filter(positions.is_null())):
            raise ValueError(f"{other.file} has {_some(unknown, 'ID')}, which {self.file} lacks.")
        absent = self.keys.gather(needed[~np.isin(needed, positions, kind="table")])
        if len(absent) and other.numbers is None:
            raise ValueError(
                f"{other.file} is missing {_some(absent, 'ID')}, which {self.file} has."
            )
        return positions.to_numpy()


def key_among(columns: list[pl.Series]) -> list[str]:
    """The first column that tells the rows apart, or else all if they do so together."""
    for column in columns:
        if _keys((column,)).is_unique().all():
            return [column.name]
    together = len(columns) > 1 and _keys(tuple(columns)).is_unique().all()
    return [column.name for column in columns] if together else []


def _keys(ids: tuple[pl.Series, ...]) -> pl.Series:
    keys, *others = (id_keys(column).fill_null("") for column in ids)
    for part in others:
        keys = keys + _BETWEEN_PARTS + part
    return keys


def id_keys(written: pl.Series) -> pl.Series:
    """IDs as comparable text. A column of floats writes 7 as 7.0, and CSV guards =x as '=x."""
    written = written.alias("")
    if written.dtype.is_integer():
        return written.cast(pl.String)
    text = stripped(as_text(written))
    if not text.str.contains_any([".0", "'"]).any():
        return text
    return text.str.replace(r"^(?:(-?[0-9]+)\.0+|'([-+=@].*))$", "${1}${2}")


def _some(keys: pl.Series, noun: str) -> str:
    return f"{counted(len(keys), noun)}, such as {examples(keys.head(3))}"
