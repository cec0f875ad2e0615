"""From the user's `final_estimator` to the function that fits it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ..task.target import Task
from . import combiners
from .estimator import classifies, fit_estimator, seeded
from .sample import Recipe

WEIGHTING = {
    "auto": combiners.auto,
    "greedy": combiners.greedy,
    "pool": combiners.pool,
    "mean": combiners.mean,
    "rank": combiners.rank,
}
NAMES = (*WEIGHTING, "logistic", "linear", "tree")


def as_estimator(choice: Any, task: Task) -> Any:
    """The estimator that a choice stands for, or None for one that only weights members."""
    if isinstance(choice, Mapping):
        return None
    if not isinstance(choice, str) and hasattr(choice, "fit") and hasattr(choice, "predict"):
        if not task.n_classes and classifies(choice):
            raise ValueError(f"final_estimator must be a regressor; got {choice!r}.")
        return choice
    if not isinstance(choice, str) or choice not in NAMES:
        raise ValueError(
            f"The combiner (final_estimator) must be one of {', '.join(NAMES)}, a dict of "
            f"weights or an estimator; got {choice!r}."
        )
    if choice == "logistic" and not task.n_classes:
        raise ValueError('The combiner "logistic" needs classes. For regression, use "linear".')
    tree = DecisionTreeClassifier if task.n_classes else DecisionTreeRegressor
    built = {
        "logistic": LogisticRegression(max_iter=1000),
        "linear": LinearRegression(),
        "tree": tree(),
    }
    return built.get(choice)


def recipe_for(choice: Any, task: Task, names: Sequence[str], most: Any, seed: int) -> Recipe:
    if most is not None and not (isinstance(most, int | np.integer) and most >= 1):
        raise ValueError(f"max_members must be None or a whole number from 1 up; got {most!r}.")
    most = None if most is None else int(most)
    estimator = as_estimator(choice, task)
    if estimator is not None:
        return partial(fit_estimator, most=most, estimator=seeded(estimator, seed, 1))
    if isinstance(choice, Mapping):
        combiners.check_fixed(choice, names, most)
        return partial(combiners.fixed, most=most, weights=choice)
    return partial(WEIGHTING[choice], most=most)
