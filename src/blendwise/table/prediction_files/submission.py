"""Lay predictions out as a competition's sample submission shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ...runtime.messages import message
from ...runtime.wording import counted, examples, listed, quoted
from ..formats.cells import as_text, stripped
from ..formats.names import match_columns
from ..formats.opening import open_source
from ..formats.source import ReadOptions, StrPath
from .columns import ClassNames
from .joining import Rows, key_among

_METRIC_OF_PROBABILITIES = re.compile(r"auc|log_?loss|brier|average_precision")
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?$|^[0-9]+[eE]-[0-9]+$"
_PLACEHOLDERS_READ = 1000


@dataclass(frozen=True)
class Predicted:
    """What a model predicts. `classes` are as the training file writes them, or None for a value.

    `positive` is the position of the class to find, and `metric` the one that the user named.
    """

    target: str | None
    classes: Sequence[Any] | None = None
    positive: int = 1
    metric: str | None = None


class Submission:
    """A sample file, to be filled in for rows that have the `available` columns.

    The rows are matched by `id_columns`: those of the sample's that they have too, or else their
    `own_id`. `submit` is "labels" or "probabilities", where the sample is not to decide. The
    `copied` columns stay exactly as the sample has them.
    """

    def __init__(
        self,
        path: StrPath,
        predicted: Predicted,
        available: Sequence[str],
        own_id: str | None = None,
        submit: str | None = None,
    ) -> None:
        self._source = open_source(path, ReadOptions())
        self._cells, self._file = self._source.read(), self._source.file
        self._predicted, self._submit = predicted, submit
        self._classes = list(predicted.classes or ())
        self._class_names = ClassNames(self._classes, predicted.target or "")
        self.notes: list[str] = [message(t"{self._file}: {note}") for note in self._source.notes]
        if submit and not self._classes:
            raise ValueError(f"--submit {submit} is for classes, and the target is a quantity.")

        names = [name for name in self._source.names if not self._is_padding(name)]
        shared = match_columns(names, available, "the rows to predict")
        self._filled = self._columns_to_fill(names, shared)
        self.copied = [name for name in names if name not in self._filled]
        self._names = names
        self._check_copied(shared)
        self._ids = self._matched_ids(shared, own_id)
        self.id_columns = list(self._ids.values())

    def filled(self, predictions: pl.DataFrame, file: str) -> pl.DataFrame:
        """`predictions` has the `id_columns` of the rows in `file`, and what `predict` writes."""
        ordered = predictions[np.argsort(self._positions(predictions, file))]
        columns = {name: self._cells[name] for name in self.copied}
        for name, position in self._filled.items():
            columns[name] = self._values(name, position, ordered)
        blank = self._source.unnamed[:1]
        return pl.DataFrame({"" if name in blank else name: columns[name] for name in self._names})

    def _is_padding(self, name: str) -> bool:
        """Whether a column comes only from trailing separators."""
        return name in self._source.unnamed and not len(self._placeholders(name))

    def _placeholders(self, name: str) -> pl.Series:
        """The distinct values that the sample has in a column."""
        text = stripped(as_text(self._cells[name].alias("").unique(maintain_order=True)))
        return text.filter(text != "")

    def _columns_to_fill(self, names: list[str], shared: dict[str, str]) -> dict[str, int | None]:
        """Each with the position of the class that it is named for, if any."""
        by_class = self._class_columns(names)
        if not by_class:
            return {self._lone_column(names, shared): None}
        of_labels = [self._predicted.target or "", "prediction", "label"]
        return dict.fromkeys(self._source.match(of_labels).values()) | by_class

    def _class_columns(self, names: list[str]) -> dict[str, int | None]:
        """The columns that are named for a class, with its position. Of two, one is enough."""
        named = {name: self._class_names.of_column(name) for name in names}
        named = {name: position for name, position in named.items() if position is not None}
        absent = [label for i, label in enumerate(self._classes) if i not in named.values()]
        if absent and len(named) > 1:
            raise ValueError(
                f"{self._file} has a column for each class, but none for {examples(absent)}."
            )
        is_target = match_columns([self._predicted.target or ""], names, self._file)
        return {} if absent and (is_target or len(self._classes) > 2) else named

    def _lone_column(self, names: list[str], shared: dict[str, str]) -> str:
        """The one named like the target, or else the last that the rows lack and is no ID."""
        target = self._predicted.target
        if target and (found := self._source.match([target])):
            return found[target]
        new = [name for name in names if name not in shared]
        if not new:
            raise ValueError(
                f"{self._file} has no column for the predictions: the rows to predict have all of "
                f"{examples(names, most=10)}."
            )
        return max(reversed(new), key=lambda name: not self._is_id(name))

    def _is_id(self, name: str) -> bool:
        """Whether a column tells the rows apart, and holds no fractions."""
        values = self._placeholders(name)
        is_fraction = values.str.contains(_FRACTION).any()
        return len(values) == self._cells.height and not is_fraction

    def _check_copied(self, shared: dict[str, str]) -> None:
        """Refuse a column of another target, whose placeholders would pass for predictions."""
        first_filled = min(map(self._names.index, self._filled))
        for name in self.copied:
            if name in shared or self._is_id(name):
                continue
            values = self._placeholders(name)
            is_number = values.is_in(["0", "1"]).all() or values.str.contains(_FRACTION).any()
            if len(values) < 2 or is_number or self._names.index(name) > first_filled:
                predicts = (
                    f"the classes {listed(self._classes, most=10)}"
                    if self._classes
                    else "one quantity"
                )
                raise ValueError(
                    f"Column {quoted(name)} of {self._file} is neither an ID nor something that "
                    f"the model predicts, which is {predicts}."
                )

    def _matched_ids(self, shared: dict[str, str], own_id: str | None) -> dict[str, str]:
        """The sample's ID columns, each with its name among the rows to predict."""
        both = [name for name in self.copied if name in shared]
        if key := key_among([self._cells[name] for name in both]):
            return {name: shared[name] for name in key}
        distinct = [name for name in self.copied if self._is_id(name)]
        if own_id and distinct:
            self.notes.append(
                f"Matched {quoted(distinct[0])} of {self._file} with {quoted(own_id)}."
            )
            return {distinct[0]: own_id}
        return {name: shared[name] for name in both}

    def _positions(self, predictions: pl.DataFrame, file: str) -> np.ndarray:
        """The sample's row for each of the predictions."""
        height = self._cells.height
        if self._ids:
            sample = Rows(self._file, height, tuple(self._cells[name] for name in self._ids))
            ids = tuple(predictions[own].alias(name) for name, own in self._ids.items())
            return sample.positions(Rows(file, predictions.height, ids))
        if predictions.height != height:
            raise ValueError(
                f"{self._file} has {counted(height, 'row')}, but {file} has "
                f"{predictions.height:,}, and they have no ID column in common."
            )
        self.notes.append(
            f"{self._file} and {file} have no ID column in common, so rows are matched by position."
        )
        return np.arange(height)

    def _values(self, name: str, position: int | None, predictions: pl.DataFrame) -> pl.Series:
        """What goes into a column. `position` is that of the class that it is named for."""
        if not self._classes:
            return predictions["prediction"]
        if position is not None:
            return self._probabilities(predictions, position)
        shown = self._placeholders(name).head(_PLACEHOLDERS_READ).to_list()
        if len(self._filled) > 1 or not self._wants_probabilities(name, shown):
            return self._labels(name, shown, predictions)
        if len(self._classes) > 2:
            raise ValueError(
                f"{self._file} has one column for a probability or a quantity, but the model "
                f"predicts {len(self._classes):,} classes. If the target is a quantity, use --task "
                "regression; to hand in labels, --submit labels."
            )
        label = quoted(self._classes[self._predicted.positive])
        self.notes.append(f"Column {quoted(name)} holds the probability of {label}.")
        return self._probabilities(predictions, self._predicted.positive)

    def _wants_probabilities(self, name: str, shown: list[str]) -> bool:
        """Whether a lone column with these placeholders is for probabilities, and not labels."""
        if self._submit:
            return self._submit == "probabilities"
        fractions = [text for text in shown if re.match(_FRACTION, text)]
        if len(self._classes) > 2:
            return any(self._class_names.of_label(text) is None for text in fractions)
        if fractions:
            return not set(fractions) <= set(map(str, self._classes))
        if len(shown) > 1 or not set(shown) <= {"0", "1"}:
            return False
        # Samples have a column of zeros, or an empty one, for labels and probabilities alike.
        has_labels = any(self._class_names.of_label(text) is not None for text in shown)
        judges_probabilities = _METRIC_OF_PROBABILITIES.search(self._predicted.metric or "")
        wanted = bool(judges_probabilities) or not has_labels
        doubt = f"Column {quoted(name)} of {self._file} could be for labels or for probabilities."
        choice, other = ("probabilities", "labels") if wanted else ("labels", "probabilities")
        self.notes.append(f"{doubt} It gets {choice}; for the other, use --submit {other}.")
        return wanted

    def _probabilities(self, predictions: pl.DataFrame, position: int) -> pl.Series:
        if (name := f"proba_{self._classes[position]}") not in predictions.columns:
            raise ValueError(
                f"{self._file} is for probabilities, and this blend gives only labels."
            )
        return predictions[name]

    def _labels(self, name: str, shown: list[str], predictions: pl.DataFrame) -> pl.Series:
        """Labels in the sample's spelling, or the likeliest few if it lists several in a cell."""
        labels, of_label = predictions["prediction"], self._class_names.of_label
        spellings = {of_label(text): text for text in shown}
        if None in spellings and len(self._classes) == 2 and set(shown) <= {"0", "1"}:
            positive = self._classes[self._predicted.positive]
            self.notes.append(f"Column {quoted(name)} has 1 for {quoted(positive)}, and else 0.")
            return (labels == positive).cast(pl.Int64)
        words = spellings.get(None, "").split()
        if len(words) > 1 and None not in map(of_label, words):
            return self._likeliest(predictions, count=len(words))
        if None in spellings:
            self.notes.append(
                f"Column {quoted(name)} gets labels, though {quoted(spellings[None])} in "
                f"{self._file} is none of the classes."
            )
        if self._cells[name].dtype != pl.String:
            return labels
        written = [spellings.get(i, str(label)) for i, label in enumerate(self._classes)]
        if labels.dtype == pl.Boolean and shown and shown[0].islower():
            written = [text.lower() for text in written]
        if written == list(map(str, self._classes)) and labels.dtype != pl.Boolean:
            return labels
        return labels.replace_strict(self._classes, written, return_dtype=pl.String)

    def _likeliest(self, predictions: pl.DataFrame, count: int) -> pl.Series:
        each = [self._probabilities(predictions, i) for i in range(len(self._classes))]
        ranked = np.argsort(-np.column_stack(each), axis=1, kind="stable")[:, :count]
        return pl.Series(np.array(self._classes, dtype=str)[ranked].tolist()).list.join(" ")
