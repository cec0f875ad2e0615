"""What the columns of a prediction file hold: a class's probability, an ID, or a mere copy."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from ...runtime.wording import quoted
from ..formats.names import match_columns, name_key
from ..values.infer import ID_NAME
from ..values.reading import Table

_CLASS_PREFIX = re.compile(r"^(proba|prob|probability|pred|class|p)[_ ]", re.IGNORECASE)
# These two are matched against `name_key`.
_BOOKKEEPING = re.compile(r"(k|cv)?fold(id|no|number)?|index|indexlevel0|unnamed:0")
_TARGET_NAMES = re.compile(r"y|ytrue|true|truth|groundtruth|target|label|actual|observed")
# A copy may have passed through 32-bit floats.
_COPY_TOLERANCE = 1e-6


class ClassNames:
    """Finds the position of a class among `classes`, whatever its letter case or a ".0"."""

    def __init__(self, classes: Sequence[Any], target: str) -> None:
        self._target_prefix = re.compile(rf"^{re.escape(target)}[_ ]", re.IGNORECASE)
        self._positions = {_label_key(label): index for index, label in enumerate(classes)}
        self._positions |= {str(label): index for index, label in enumerate(classes)}

    def of_label(self, text: str) -> int | None:
        return self._positions.get(text, self._positions.get(_label_key(text)))

    def of_column(self, name: str) -> int | None:
        """The class of a column called "proba_yes", "yes", "class_yes" or "<target>_yes"."""
        unprefixed = [prefix.sub("", name) for prefix in (_CLASS_PREFIX, self._target_prefix)]
        for label in (name.removeprefix("proba_"), name, *unprefixed):
            if (position := self.of_label(label)) is not None:
                return position
        return None

    def of_member_column(self, name: str) -> tuple[str, int | None]:
        """The member and the class of a column called "gbm:proba_yes", "proba_yes" or "gbm"."""
        splits = [(name[: m.start()], name[m.end() :]) for m in re.finditer(":", name)]
        for member, rest in [("", name), *splits]:
            if (position := self.of_column(rest)) is not None:
                return member, position
        return name, None


def _label_key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(label).strip().casefold())


class ColumnRoles:
    """Tells predictions from IDs, fold numbers, and copies of the truth table's columns.

    `set_aside` are the truth's columns that have a role of their own, such as the weights.
    """

    def __init__(
        self, truth: Table, target: str, classes: Sequence[Any] | None, set_aside: Iterable[str]
    ) -> None:
        self._truth, self._target, self._classes = truth, target, classes
        self._class_names = ClassNames(classes or (), target)
        # Grows by each of the truth's columns that a file holds beside its predictions.
        self._no_predictions = set(set_aside)

    def held_out_predictions(
        self, table: Table, names: list[str], positions: np.ndarray, *, has_ids: bool
    ) -> list[str]:
        """Those of `names` that hold predictions, for the truth's rows at `positions`."""
        shared = self._shared(table, names)
        like_target = list(filter(self._is_named_like_target, names))
        targets = [name for name in like_target if self._is_target(table, name, positions)]
        rest = [name for name in names if name not in like_target and not is_bookkeeping(name)]
        copies = [
            name
            for name in rest
            if name in shared
            and _is_copy(table.frame[name], self._truth.frame[shared[name]].gather(positions))
        ]
        chosen = [name for name in rest if name not in copies]
        chosen = chosen or [name for name in like_target if name not in targets]
        if not chosen and table.frame.width == self._truth.frame.width:
            # The truth is itself a prediction file.
            fractions = [name for name in copies if table.frame[name].dtype == pl.Float64]
            chosen = [name for name in fractions if shared[name] not in self._no_predictions]
        self._no_predictions.update(shared[name] for name in copies if name not in chosen)
        return [name for name in chosen if not _is_remark(table.frame[name], has_ids)] or chosen

    def test_columns(
        self, table: Table, names: list[str], held_out_columns: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Those of a test file's `names` that could be IDs, and those that hold predictions."""
        same = list(match_columns(held_out_columns, names, table.file).values())
        ids = [name for name in names if name not in same and self._could_be_id(table, name)]
        if same and len(same) == len(held_out_columns):
            return ids, same
        like_target = list(filter(self._is_named_like_target, names))
        others = {*ids, *like_target, *self._shared(table, names)}.difference(same)
        chosen = [name for name in names if name not in others and not is_bookkeeping(name)]
        return ids, chosen or like_target

    def _shared(self, table: Table, names: list[str]) -> dict[str, str]:
        """The truth's own spelling of each of these columns that it has too."""
        return match_columns(names, self._truth.frame.columns, table.file)

    def _is_named_like_target(self, name: str) -> bool:
        if name_key(name) == name_key(self._target):
            return True
        is_class = self._class_names.of_label(name) is not None
        return bool(_TARGET_NAMES.fullmatch(name_key(name))) and not is_class

    def _is_target(self, table: Table, name: str, positions: np.ndarray) -> bool:
        """Whether a column is the target, also if it codes the classes in another way."""
        values, target = table.frame[name], self._truth.frame[self._target].gather(positions)
        if self._classes is None:
            is_same = _are_close(values, target)
            is_shuffled = _are_close(values.sort(), target.sort())
        else:
            pairs = pl.DataFrame({"own": values, "true": target}).drop_nulls()
            is_same = pairs.n_unique() == pairs["own"].n_unique() == pairs["true"].n_unique()
            is_shuffled = values.sort().to_list() == target.sort().to_list()
        if is_shuffled and not is_same and name_key(name) == name_key(self._target):
            raise ValueError(
                f"Column {quoted(name)} of {table.file} holds the targets of {self._truth.file} in "
                "another order, so their rows do not line up. Give both the same ID column (--id)."
            )
        return is_same

    def _could_be_id(self, table: Table, name: str) -> bool:
        """Whether a column is text other than labels, or has an ID's name or one of the truth's."""
        values = table.frame[name]
        if values.dtype == pl.Float64 or self._is_named_like_target(name) or is_bookkeeping(name):
            return False
        if self._shared(table, [name]) or ID_NAME.search(name):
            return True
        is_text = not values.dtype.is_numeric()
        return is_text and not set(values.unique().to_list()) <= set(self._classes or ())


def is_bookkeeping(name: str) -> bool:
    """Whether a column is named like fold numbers or a frame's index."""
    return bool(_BOOKKEEPING.fullmatch(name_key(name)))


def _is_copy(values: pl.Series, original: pl.Series) -> bool:
    """Whether a column repeats the truth's of that name. A member so named has other fractions."""
    return values.dtype != pl.Float64 or _are_close(values, original)


def _is_remark(values: pl.Series, has_ids: bool) -> bool:
    """Whether a column is text, and cannot be the ID that the rows lack."""
    is_text = values.dtype == pl.String and values.count() > 0
    return is_text and (has_ids or values.n_unique() < len(values))


def _are_close(values: pl.Series, original: pl.Series) -> bool:
    if not (values.dtype.is_numeric() and original.dtype.is_numeric()):
        return False
    return np.allclose(values, original, rtol=_COPY_TOLERANCE, atol=0, equal_nan=True)
