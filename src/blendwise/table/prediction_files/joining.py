"""Line up the rows of a prediction file with those of the truth, or of another file."""

import numpy as np
import polars as pl

from ...runtime.messages import message
from ...runtime.wording import counted, examples, quoted
from ..values.cells import as_text, stripped
from .file import ID, PredictionFile


class Reference:
    """The rows that prediction files must follow. `needed` are those that need a prediction."""

    def __init__(self, file: str, height: int, ids: pl.Series | None, needed: np.ndarray) -> None:
        self.file, self.height, self.needed = file, height, needed
        self.keys = None if ids is None else _checked_keys(ids, file)

    def positions(self, file: PredictionFile) -> np.ndarray:
        """The row here that each of the file's rows is for: by ID, row number or position."""
        if self.keys is not None and file.ids is not None:
            return self._by_id(self.keys, file.ids, file)
        if (rows := file.rows) is not None:
            distinct = rows.dtype == pl.Int64 and not rows.has_nulls() and rows.is_unique().all()
            if not distinct or not rows.is_between(0, self.height - 1).all():
                raise ValueError(
                    f"Column {quoted(rows.name)} of {file.path} must hold distinct row numbers of "
                    f"{self.file}, from 0 to {self.height - 1:,}."
                )
            return rows.to_numpy()
        if file.height not in (self.height, len(self.needed)):
            raise ValueError(
                message(
                    t"{file.path} has {counted(file.height, 'row')}, but {self.file} has "
                    t"{self.height:,}. Without an ID column ({ID}), rows are matched by position."
                )
            )
        return np.arange(self.height) if file.height == self.height else self.needed

    def _by_id(self, keys: pl.Series, ids: pl.Series, file: PredictionFile) -> np.ndarray:
        if ids.equals(keys):
            return np.arange(self.height)
        ids = _checked_keys(ids, str(file.path))
        positions = ids.replace_strict(keys, np.arange(self.height), default=None)
        if len(unknown := ids.filter(positions.is_null())):
            raise ValueError(f"{file.path} has {_some(unknown, 'ID')}, which {self.file} lacks.")
        absent = keys.gather(self.needed[~np.isin(self.needed, positions, kind="table")])
        if len(absent) and file.rows is None:
            raise ValueError(
                f"{file.path} is missing {_some(absent, 'ID')}, which {self.file} has."
            )
        return positions.to_numpy()


def id_keys(written: pl.Series) -> pl.Series:
    """IDs as comparable text. A column of floats writes 7 as 7.0, and CSV guards =x as '=x."""
    if written.dtype.is_integer():
        return written.alias("").cast(pl.String)
    text = stripped(as_text(written.alias("")))
    if not text.str.contains_any([".0", "'"]).any():
        return text
    return text.str.replace(r"^(?:(-?[0-9]+)\.0+|'([-+=@].*))$", "${1}${2}")


def _checked_keys(ids: pl.Series, file: str) -> pl.Series:
    keys = id_keys(ids)
    if len(blank := (keys.fill_null("") == "").arg_true()):
        raise ValueError(f"Data row {blank[0] + 1:,} of {file} has no ID.")
    if keys.n_unique() < len(keys):
        twice = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
        raise ValueError(f"{file} has {_some(twice, 'duplicate ID')}.")
    return keys


def _some(keys: pl.Series, noun: str) -> str:
    return f"{counted(len(keys), noun)}, such as {examples(keys.head(3))}"
