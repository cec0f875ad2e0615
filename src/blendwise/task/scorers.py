"""scikit-learn's scorers: as one of our own metrics where we have it, and otherwise as they are."""

import warnings
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import signature
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ..runtime.arrays import Array
from ..runtime.blend import Decision, margins, probabilities
from ..runtime.messages import message, option
from ..runtime.steps import Step
from .label_metrics import LabelMetric
from .metrics import Metric, Objective, weighted_quantile
from .target import Task

# For each function that we have a metric for: the metric's name, which is filled in from the
# scorer's options, and the sign of a scorer that uses the function in its usual direction.
EQUIVALENTS: dict[Any, tuple[str, int]] = {
    metrics.root_mean_squared_error: ("rmse", -1),
    metrics.mean_squared_error: ("mse", -1),
    metrics.r2_score: ("r2", 1),
    metrics.mean_absolute_error: ("mae", -1),
    metrics.mean_absolute_percentage_error: ("mape", -1),
    metrics.root_mean_squared_log_error: ("rmsle", -1),
    metrics.mean_squared_log_error: ("msle", -1),
    metrics.mean_pinball_loss: ("quantile:{alpha}", -1),
    metrics.mean_poisson_deviance: ("poisson", -1),
    metrics.mean_gamma_deviance: ("gamma", -1),
    metrics.mean_tweedie_deviance: ("tweedie:{power}", -1),
    metrics.accuracy_score: ("accuracy", 1),
    metrics.balanced_accuracy_score: ("balanced_accuracy", 1),
    metrics.cohen_kappa_score: ("{weights}_kappa", 1),
    metrics.f1_score: ("f1_{average}", 1),
    metrics.precision_score: ("precision_{average}", 1),
    metrics.recall_score: ("recall_{average}", 1),
}
# For a scorer of unknown shape, members train for the mean and for these.
OTHER_OBJECTIVES = tuple(Objective(quantile=level) for level in (0.5, 0.15, 0.85))
# Its best constant is sought among this many quantiles of the target, or commonest classes.
TRIED_CONSTANTS = 41


def _settings(scorer: Any) -> tuple[Any, int, dict[str, Any]]:
    """The function, sign and options that `make_scorer` was given. It has no public way to tell.

    If these attributes ever go, its scorers still work, as those of unknown shape do.
    """
    function, sign = getattr(scorer, "_score_func", None), getattr(scorer, "_sign", 0)
    return function, sign, dict(getattr(scorer, "_kwargs", {}))


def equivalent_name(scorer: Any) -> str | None:
    """The name that our metric of the same scores would have."""
    function, sign, given = _settings(scorer)
    template, usual_sign = next((v for k, v in EQUIVALENTS.items() if k is function), ("", None))
    if sign != usual_sign:
        return None
    if getattr(scorer, "_response_method", None) != "predict":
        return None
    if given.get("zero_division") == 0:
        del given["zero_division"]
    defaults = {name: each.default for name, each in signature(function).parameters.items()}
    if any(f"{{{name}}}" not in template and name != "pos_label" for name in given):
        return None
    return template.format_map(defaults | given).removesuffix("_binary")


def scored_label(scorer: Any, task: Task) -> Any:
    """The class that a scorer takes to be the positive one, if it says."""
    function, _, given = _settings(scorer)
    if "pos_label" in given or not hasattr(function, "__code__"):
        return given.get("pos_label")
    default = getattr(signature(function).parameters.get("pos_label"), "default", None)
    return default if default in task.labels(np.arange(task.n_classes)).tolist() else None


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

    def decision_function(self, predictions: Array) -> Array:
        return margins(predictions)


@dataclass(frozen=True, eq=False)
class Scorer(Metric):
    """A scorer of probabilities. One given by name sees class codes, the positive class as 1."""

    scorer: Any = None
    greater_is_better: bool = True  # type: ignore[misc]
    known_by_name: bool = False  # type: ignore[misc]
    slow = True

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        try:
            return self.call(y, predictions, weights)
        except ValueError:  # Some scores have no value on a part of the rows that lacks a class.
            return np.nan

    def call(self, y: Array, predictions: Array, weights: Array | None) -> float:
        arguments = self._arguments(y, predictions)
        options = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            return -self.sign * float(self.scorer(*arguments, **options))

    def _arguments(self, y: Array, predictions: Array) -> tuple[Any, Array, Array]:
        classes = np.arange(self.task.n_classes)
        if not self.known_by_name:
            classes = self.task.labels(classes)
        elif self.positive == 0:
            y, predictions = 1 - y, 1 - predictions
        model = _StoredLabels if self.judges_labels else _StoredProbabilities
        return model(classes), predictions, classes[y]


class LabelScorer(Scorer, LabelMetric):
    """A scorer for which labels are enough."""

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        commonest = np.argsort(-np.bincount(y, weights, self.task.n_classes))[:TRIED_CONSTANTS]
        return self._best_among(self.task.perfect(commonest), y, weights)


class ValueScorer(Scorer):
    """A scorer of a quantity. It chooses among members of several losses."""

    def _arguments(self, y: Array, predictions: Array) -> tuple[Any, Array, Array]:
        return _StoredValues(), predictions, y

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return Objective(), *OTHER_OBJECTIVES

    @property
    def pooling_scale(self) -> tuple[Step, Step] | None:
        return None

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        quantiles = weighted_quantile(y, np.linspace(0, 1, TRIED_CONSTANTS), weights)
        constants = np.append(quantiles, self.task.constant(y, weights))
        return self._best_among(constants[:, None], y, weights)


def scorer_metric(scoring: Any, task: Task, positive: int, own_names: list[str]) -> Metric:
    """`scoring` is a scorer, or the name of one with or without its "neg_"."""
    if callable(scoring):
        name = repr(scoring).removeprefix("make_scorer(").split(",")[0].rstrip(")")
        return _tried(scoring, getattr(scoring, "__name__", name), task, positive)
    name = scoring.lower().removeprefix("neg_")
    for known in name, f"neg_{name}":
        if known in metrics.get_scorer_names():
            return _tried(known, name, task, positive)
    near = get_close_matches(scoring, {*own_names, *metrics.get_scorer_names()}, cutoff=0.5)
    examples = ", ".join(near or ["log_loss", "roc_auc", "f1", "rmse", "mae", "quantile:0.9"])
    raise ValueError(
        message(
            t'There is no metric "{scoring}". {option("scoring", "--metric")} takes the name '
            t"of one of ours or of a scikit-learn scorer, such as {examples}."
        )
    )


def _tried(scoring: Any, name: str, task: Task, positive: int) -> Metric:
    """Try the scorer out, which tells whether labels are enough for it, and whether it works."""
    by_name = isinstance(scoring, str)
    y = np.tile(np.arange(task.n_classes), 2) if task.n_classes else np.arange(1.0, 5)
    for kind in (LabelScorer, Scorer) if task.n_classes else (ValueScorer,):
        metric = kind(
            task,
            name,
            positive,
            scorer=metrics.get_scorer(scoring),
            greater_is_better=not (by_name and scoring.startswith("neg_")),
            known_by_name=by_name,
        )
        try:
            metric.call(y, task.perfect(y), None)
        except (AttributeError, ValueError) as error:
            problem = error
        else:
            return metric
    raise ValueError(f'The metric "{name}" does not suit a {task.kind} target: {problem}')
