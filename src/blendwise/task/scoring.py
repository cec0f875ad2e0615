"""From the user's `scoring`, `costs`, `threshold` and `pos_label` to a metric."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from ..runtime.arrays import Array
from ..runtime.messages import message, option
from .label_metrics import MEASURES, Accuracy, Cost, Counted, QuadraticKappa, cost_matrix
from .metrics import (
    AbsoluteError,
    Auc,
    Deviance,
    LogLoss,
    Metric,
    PercentageError,
    Pinball,
    RootSquaredError,
    RootSquaredLogError,
    RSquared,
    SquaredError,
    SquaredLogError,
    default_metric,
)
from .target import Task

# Each makes a metric of a task, a name and the positive class.
type Makers = dict[str, Callable[[Task, str, int], Metric]]

FOR_VALUES: Makers = {
    "rmse": RootSquaredError,
    "mse": SquaredError,
    "r2": RSquared,
    "mae": AbsoluteError,
    "mape": PercentageError,
    "rmsle": RootSquaredLogError,
    "msle": SquaredLogError,
    "poisson": partial(Deviance, power=1.0),
    "tweedie": partial(Deviance, power=1.5),
    "gamma": partial(Deviance, power=2.0),
}
FOR_TWO_CLASSES: Makers = {
    "roc_auc": Auc,
    **{measure: partial(Counted, measure=measure) for measure in MEASURES},
}
FOR_CLASSES: Makers = {
    "log_loss": LogLoss,
    "brier_score": SquaredError,
    "accuracy": Accuracy,
    "balanced_accuracy": partial(Counted, measure="recall", average="present"),
    "qwk": QuadraticKappa,
    **FOR_TWO_CLASSES,
    **{f"{measure}_micro": Accuracy for measure in MEASURES},
    **{
        f"{measure}_{average}": partial(Counted, measure=measure, average=average)
        for measure in MEASURES
        for average in ("macro", "weighted")
    },
    "recall_weighted": Accuracy,
}
SHORT_NAMES = {
    "root_mean_squared_error": "rmse",
    "mean_squared_error": "mse",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "root_mean_squared_log_error": "rmsle",
    "mean_squared_log_error": "msle",
    "mean_poisson_deviance": "poisson",
    "mean_gamma_deviance": "gamma",
    "logloss": "log_loss",
    "auc": "roc_auc",
    "brier": "brier_score",
    "quadratic_kappa": "qwk",
}
# The names that take a number after a colon, and what that number may be.
FAMILIES = {
    "quantile": 'a level between 0 and 1, as in "quantile:0.9"',
    "tweedie": 'a power from 1 to 2, as in "tweedie:1.5"',
}
SCORING, COSTS = option("scoring", "--metric"), option("costs", "--cost")


def chosen_metric(
    task: Task,
    y: Array,
    *,
    scoring: Any = None,
    costs: Any = None,
    threshold: Any = "auto",
    pos_label: Any = None,
    usual_scoring: str | None = None,
) -> Metric:
    """The metric of a fit to the encoded targets `y`, once the settings have proved to suit them.

    `usual_scoring` stands in where neither `scoring` nor `costs` is given.
    """
    is_fixed = isinstance(threshold, Real) and 0 <= float(threshold) <= 1
    if not is_fixed and not (isinstance(threshold, str) and threshold == "auto"):
        raise ValueError(f'threshold must be "auto" or a number from 0 to 1; got {threshold!r}.')
    if task.n_classes != 2 and (is_fixed or pos_label is not None):
        both = option("threshold and pos_label", "--threshold and --positive")
        raise ValueError(message(t"{both} need two classes; this target is {task.kind}."))
    if costs is not None and (is_fixed or scoring is not None):
        other = option("threshold", "--threshold") if is_fixed else SCORING
        raise ValueError(
            message(t"{COSTS} sets both the metric and the decision, so leave out {other}.")
        )
    if pos_label is None and task.n_classes == 2 and callable(scoring):
        from .scorers import scored_label

        pos_label = scored_label(scoring, task)
    positive = task.class_to_find(y) if pos_label is None else task.code(pos_label)
    if costs is not None:
        return cost_metric(costs, task, positive)
    metric = metric_for(scoring or usual_scoring, task, positive)
    metric.check(y)
    return metric


def cost_metric(costs: Any, task: Task, positive: int) -> Metric:
    return Cost(task, "cost", positive, matrix=cost_matrix(costs, task))


def metric_for(scoring: Any, task: Task, positive: int = 1) -> Metric:
    """The metric that `scoring` stands for. Names work with and without scikit-learn's "neg_"."""
    if scoring is None:
        scoring = default_metric(task).name
    if not (callable(scoring) or isinstance(scoring, str)):
        raise ValueError(f"scoring must be None, a scorer or a scorer's name; got {scoring!r}.")
    if isinstance(scoring, str):
        name = _short_name(scoring)
        if metric := _own_metric(name, task, positive):
            return metric
        family = name.partition(":")[0]
        if family in FAMILIES:
            raise ValueError(f'The metric "{family}" takes {FAMILIES[family]}; got "{scoring}".')
    # Importing scikit-learn takes longer than scoring most tables does.
    from .scorers import equivalent_name, scored_label, scorer_metric

    equivalent = _short_name(equivalent_name(scoring) or "")
    if equivalent in FOR_TWO_CLASSES and task.n_classes == 2:
        label = scored_label(scoring, task)
        equivalent = equivalent if label is None or task.code(label) == positive else ""
    if metric := _own_metric(equivalent, task, positive):
        return metric
    return scorer_metric(scoring, task, positive, own_names=[*FOR_VALUES, *FOR_CLASSES])


def kind_for(scoring: Any) -> str | None:
    """The kind of task that a metric of ours is for: "classification" or "regression"."""
    name = _short_name(scoring) if isinstance(scoring, str) else ""
    if name in FOR_CLASSES:
        return "classification"
    return "regression" if name in FOR_VALUES or name.partition(":")[0] in FAMILIES else None


def _short_name(scoring: str) -> str:
    name = scoring.lower().removeprefix("neg_")
    return SHORT_NAMES.get(name, name)


def _own_metric(name: str, task: Task, positive: int) -> Metric | None:
    make = FOR_CLASSES.get(name) or FOR_VALUES.get(name) or _of_a_family(name)
    if make is None:
        return None
    if (name in FOR_CLASSES) != bool(task.n_classes):
        raise ValueError(f'The metric "{name}" does not suit a {task.kind} target.')
    if name in FOR_TWO_CLASSES and task.n_classes != 2:
        other = "roc_auc_ovr" if name == "roc_auc" else f"{name}_macro"
        raise ValueError(
            f'"{name}" needs two classes, and there are {task.n_classes}. Use "{other}".'
        )
    return make(task, name, positive)


def _of_a_family(name: str) -> Callable[[Task, str, int], Metric] | None:
    """What makes a metric such as "quantile:0.9", or None if the name is not one."""
    family, _, written = name.partition(":")
    try:
        number = float(written)
    except ValueError:
        return None
    if family == "quantile" and 0 < number < 1:
        return partial(Pinball, level=number)
    if family == "tweedie" and 1 <= number <= 2:
        return partial(Deviance, power=number)
    return None
