"""`compare`."""

from typing import Any

from ..training.comparison import Comparison, compare_methods
from ..training.inputs import FitArguments
from .base import BaseBlend


def compare(
    estimator: BaseBlend,
    X: Any,
    y: Any,
    *,
    test_size: float = 0.25,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Comparison:
    """Score each member, blending and stacking on the same test rows.

    Parameters
    ----------
    estimator : BlendClassifier or BlendRegressor
        Gives the members, the combiner and the metric. A float or an int as its `cv` sets the
        holdout's share or the number of folds. It is not changed.
    X, y, sample_weight, groups, time
        As for `fit`.
    test_size : float
        The share of the rows that no method is fitted on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from blendwise import BlendClassifier
    >>> result = compare(BlendClassifier(["linear", "knn"]), *load_wine(return_X_y=True))
    >>> result["stacking"].combiner_share
    1.0
    """
    if not isinstance(estimator, BaseBlend) or estimator._settings().prefit:
        raise ValueError(
            "compare needs a BlendClassifier or BlendRegressor whose members it can fit."
        )
    arguments = FitArguments(X, y, sample_weight, groups, time)
    return compare_methods(estimator._settings(), arguments, test_size)
