"""Any scikit-learn scorer as a metric of stored predictions."""

import warnings
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.messages import message, option
from ..runtime.predictor import probabilities
from .metrics import Metric
from .target import Task


class _StoredValues(RegressorMixin, BaseEstimator):
    """Stands in for a model before a scorer: its "X" is the predictions themselves."""

    def predict(self, predictions: Array) -> Array:
        return predictions[:, 0]


class _StoredLabels(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: Array) -> None:
        self.classes = self.classes_ = classes

    def predict(self, predictions: Array) -> Array:
        return self.classes_[Decision().codes(predictions)]


class _StoredProbabilities(_StoredLabels):
    def predict_proba(self, predictions: Array) -> Array:
        return probabilities(predictions)


@dataclass(frozen=True, eq=False)
class Scorer(Metric):
    """Any scikit-learn scorer. One given by name sees class codes, with the positive class as 1."""

    scorer: Any = None
    by_name: bool = False
    slow = True

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        try:
            return self.call(y, predictions, weights)
        except ValueError:  # Some scores have no value on a part of the rows that lacks a class.
            return np.nan

    def call(self, y: Array, predictions: Array, weights: Array | None) -> float:
        model: Any = _StoredValues()
        if self.task.classes is not None:
            classes = np.arange(self.task.n_classes) if self.by_name else self.task.classes
            if self.by_name and self.positive == 0:
                y, predictions = 1 - y, 1 - predictions
            model = (_StoredLabels if self.judges_labels else _StoredProbabilities)(classes)
            y = classes[y]
        options = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            return -self.sign * float(self.scorer(model, predictions, y, **options))


def scorer_metric(scoring: Any, task: Task, positive: int) -> Metric:
    """`scoring` is a scorer, or the name of one with or without its "neg_"."""
    if callable(scoring):
        name = repr(scoring).removeprefix("make_scorer(").split(",")[0].rstrip(")")
        return _tried(scoring, getattr(scoring, "__name__", name), True, task, positive)
    name = scoring.lower().removeprefix("neg_")
    for known, greater_is_better in (name, True), (f"neg_{name}", False):
        if known in get_scorer_names():
            return _tried(known, name, greater_is_better, task, positive)
    near = get_close_matches(scoring, [*get_scorer_names(), "rmse", "mse", "mae"], cutoff=0.5)
    examples = ", ".join(near or ["log_loss", "roc_auc", "f1", "rmse"])
    raise ValueError(
        message(
            t'There is no metric "{scoring}". {option("scoring", "--metric")} takes the name of a '
            t"scikit-learn scorer, such as {examples}."
        )
    )


def _tried(scoring: Any, name: str, greater: bool, task: Task, positive: int) -> Metric:
    """Try the scorer out, which tells whether labels are enough for it, and whether it works."""
    y = np.tile(np.arange(task.n_classes), 2) if task.n_classes else np.arange(1.0, 5)
    for labels in (True, False) if task.n_classes else (False,):
        by_name = isinstance(scoring, str)
        metric = Scorer(task, name, greater, labels, positive, get_scorer(scoring), by_name)
        try:
            metric.call(y, task.perfect(y), None)
        except (AttributeError, ValueError) as error:
            problem = error
        else:
            return metric
    raise ValueError(f'The metric "{name}" does not suit a {task.kind} target: {problem}')
