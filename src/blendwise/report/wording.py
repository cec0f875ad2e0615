"""Numbers and metrics as a reader with no statistics would have them."""

import math

from ..runtime.wording import figure

ABSENT = "–"
METRICS = {
    "log_loss": "how far the predicted chances are from what happened; confident errors cost most",
    "brier_score": "the average squared gap between the predicted chances and what happened",
    "roc_auc": "how often a positive row is ranked above a negative one; 0.5 is guessing",
    "accuracy": "the share of rows that get the right class",
    "balanced_accuracy": "the share of each class that is recognised, averaged over the classes",
    "precision": "the share of flagged rows that really are positive",
    "recall": "the share of positive rows that are flagged",
    "f1": "a balance between finding the positive rows and flagging few others; 1 is perfect",
    "qwk": "agreement between grades, from 0 for chance to 1, with far misses counting most",
    "cost": "the average cost of a row’s decision",
    "rmse": "the typical size of an error, in the target’s units; large errors count extra",
    "mse": "the average squared error",
    "mae": "the average size of an error, in the target’s units",
    "r2": "the share of the target’s variation that the predictions explain; 1 is perfect",
    "mape": "the average error as a share of the true value",
    "rmsle": "the typical error in the logarithm of 1 + the value, so roughly a relative error",
    "msle": "the average squared error in the logarithm of 1 + the value",
    "quantile": "the pinball loss, which is least with that share of values below the prediction",
    **dict.fromkeys(
        ("poisson", "tweedie", "gamma"),
        "a deviance, which judges errors against the size of the prediction",
    ),
}
# Scores that are averaged over the classes, with names such as f1_macro.
AVERAGED_METRICS = {
    "f1": "a balance between finding each class and seldom naming it wrongly; 1 is perfect",
    "precision": "how often a predicted class is right, averaged over the classes",
    "recall": "how much of each class is recognised, averaged over the classes",
}


def meaning(metric: str) -> str | None:
    """What a metric measures. Its name may carry a parameter, as in quantile:0.9."""
    name, _, average = metric.rpartition("_")
    if average in ("macro", "micro", "weighted"):
        return AVERAGED_METRICS.get(name)
    return METRICS.get(metric.partition(":")[0])


def known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None) -> str:
    return figure(value) if known(value) else ABSENT


def percent(share: float | None) -> str:
    """A share as a percentage, with enough decimals that it is never rounded to 0% or 100%."""
    if share is None or not known(share):
        return ABSENT
    gap = round(100 * min(abs(share), abs(1 - share)), 7)
    decimals = max(1, -math.floor(math.log10(gap) + 0.02)) if gap else 0
    return f"{share:.{decimals}%}"


def count(rows: float) -> str:
    """A weighted number of rows, which may come to less than one."""
    return "<1" if 0 < rows <= 0.5 else f"{rows:,.0f}"
