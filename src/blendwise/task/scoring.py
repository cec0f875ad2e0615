"""From the user's `scoring` to a metric."""

from typing import Any

from .metrics import COUNTED, FOR_ONE_CLASS, Auc, Counted, Metric, RowMean
from .target import Task

SHORT_NAMES = {
    "root_mean_squared_error": "rmse",
    "mean_squared_error": "mse",
    "mean_absolute_error": "mae",
    "logloss": "log_loss",
    "auc": "roc_auc",
    "brier": "brier_score",
}
REGRESSION = ("rmse", "mse", "mae", "r2")


def metric_for(scoring: Any, task: Task, positive: int = 1) -> Metric:
    """The metric that `scoring` names. Names work with and without scikit-learn's "neg_"."""
    if scoring is None:
        scoring = task.default_scoring
    if not (callable(scoring) or isinstance(scoring, str)):
        raise ValueError(f"scoring must be None, a scorer or a scorer's name; got {scoring!r}.")
    if isinstance(scoring, str):
        name = scoring.lower().removeprefix("neg_")
        name = SHORT_NAMES.get(name, name)
        if name in (*REGRESSION, "log_loss", "brier_score", "roc_auc", *COUNTED):
            return _common(name, task, positive)
    # Importing scikit-learn takes longer than scoring most tables does.
    from .scorers import scorer_metric

    return scorer_metric(scoring, task, positive)


def _common(name: str, task: Task, positive: int) -> Metric:
    if (name in REGRESSION) != (task.kind == "regression"):
        raise ValueError(f'The metric "{name}" does not suit a {task.kind} target.')
    if name in ("roc_auc", *FOR_ONE_CLASS) and task.kind != "binary":
        other = "roc_auc_ovr" if name == "roc_auc" else f"{name}_macro"
        raise ValueError(
            f'"{name}" needs two classes, and there are {task.n_classes}. Use "{other}".'
        )
    if name in COUNTED:
        return Counted(task, name, True, True, positive)
    return (Auc if name == "roc_auc" else RowMean)(
        task, name, name in ("roc_auc", "r2"), False, positive
    )
