"""From the user's `final_estimator` to the recipe that fits it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..task.target import Task
from . import combiners
from .sample import Recipe

WEIGHTING = {
    "auto": combiners.auto,
    "greedy": combiners.greedy,
    "pool": combiners.pool,
    "mean": combiners.mean,
    "rank": combiners.rank,
}
NAMES = (*WEIGHTING, "logistic", "linear", "tree")


def _check(choice: Any) -> None:
    named = isinstance(choice, str) and choice in NAMES
    estimator = hasattr(choice, "fit") and hasattr(choice, "predict")
    if not (named or estimator or isinstance(choice, Mapping)):
        raise ValueError(
            f"The combiner (final_estimator) must be one of {', '.join(NAMES)}, a dict of "
            f"weights or an estimator; got {choice!r}."
        )


def recipe_for(choice: Any, task: Task, names: Sequence[str], most: Any, seed: int) -> Recipe:
    _check(choice)
    if most is not None and not (isinstance(most, int | np.integer) and most >= 1):
        raise ValueError(f"max_members must be None or a whole number from 1 up; got {most!r}.")
    most = None if most is None else int(most)
    if isinstance(choice, Mapping):
        combiners.check_fixed(choice, names, most)
        return Recipe(partial(combiners.fixed, most=most, weights=choice))
    if isinstance(choice, str) and choice in WEIGHTING:
        return Recipe(partial(WEIGHTING[choice], most=most), may_fall_back=choice == "auto")
    # Only these need scikit-learn, which is slow to import.
    from .estimator import estimator_recipe

    return estimator_recipe(choice, task, most, seed)
