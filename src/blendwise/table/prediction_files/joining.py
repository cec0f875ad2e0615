"""Line up the rows of two tables by their IDs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ...runtime.wording import counted, examples
from ..values.missing import stripped
from ..values.stored import as_text


@dataclass(frozen=True)
class Ids:
    """A file's IDs as text, each present and distinct."""

    keys: pl.Series
    file: str

    @classmethod
    def of(cls, written: pl.Series, file: str) -> Ids:
        keys = id_keys(written)
        if len(blank := (keys.fill_null("") == "").arg_true()):
            raise ValueError(f"Data row {blank[0] + 1:,} of {file} has no ID.")
        if keys.n_unique() < len(keys):
            twice = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
            raise ValueError(f"{file} has {_some(twice, 'duplicate ID')}.")
        return cls(keys, file)

    def positions(self, written: pl.Series, file: str) -> np.ndarray:
        """Where each of another file's IDs stands among these."""
        if written.equals(self.keys):
            return np.arange(len(self.keys))
        keys = Ids.of(written, file).keys
        found = keys.replace_strict(self.keys, np.arange(len(self.keys)), default=None)
        if found.has_nulls():
            unknown = _some(keys.filter(found.is_null()), "ID")
            raise ValueError(f"{file} has {unknown}, which {self.file} lacks.")
        return found.to_numpy()

    def lacking(self, positions: np.ndarray, file: str) -> ValueError:
        absent = _some(self.keys.gather(positions), "ID")
        return ValueError(f"{file} is missing {absent}, which {self.file} has.")


def id_keys(written: pl.Series) -> pl.Series:
    """7.0 is how a column that was once of floats writes 7, and '=x how a CSV file guards =x."""
    if written.dtype.is_integer():
        return written.alias("").cast(pl.String)
    text = stripped(as_text(written.alias("")))
    if not text.str.contains_any([".0", "'"]).any():
        return text
    return text.str.replace(r"^(?:(-?[0-9]+)\.0+|'([-+=@].*))$", "${1}${2}")


def _some(keys: pl.Series, noun: str) -> str:
    return f"{counted(len(keys), noun)}, such as {examples(keys.head(3))}"
