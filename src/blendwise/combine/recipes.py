"""From the user's `final_estimator` to the recipe that fits it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..task.target import Task
from . import combiners
from .sample import Combiner, Recipe, Sample

WEIGHTING = {
    "auto": combiners.auto,
    "greedy": combiners.greedy,
    "pool": combiners.pool,
    "mean": combiners.mean,
    "rank": combiners.rank,
}
NAMES = (*WEIGHTING, "logistic", "linear", "tree")
# The simplest member stands alone if its loss is within this share of the best member's,
SIMPLEST_TOLERANCE = 0.01
# is under this share of the best constant's, so that there is a clear slope to follow,
SIMPLEST_MOST_LOSS = 0.85
# and the blend beats it by fewer than so many standard errors.
SIMPLEST_ERRORS = 2.5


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


def with_floor(recipe: Recipe, floor: float) -> Recipe:
    return replace(recipe, fit=lambda sample: combiners.floored(recipe.fit(sample), floor))


def preferring(recipe: Recipe, simplest: str) -> Recipe:
    """A recipe that gives the `simplest` member alone, unless the rows show that more is needed.

    Members that agree on the held-out rows part ways beyond their range. If a straight line
    explains those rows as well as anything does, it is the best guess out there too.
    """

    def fit(sample: Sample) -> Combiner:
        combiner = recipe.fit(sample)
        if simplest not in sample.names:
            return combiner
        member, losses = sample.names.index(simplest), sample.losses()
        metric, y, weights = sample.metric.surrogate, sample.y, sample.weights
        if losses[member] > (1 + SIMPLEST_TOLERANCE) * losses.min():
            return combiner
        if losses[member] > SIMPLEST_MOST_LOSS * metric.loss(
            y, metric.baseline(y, weights), weights
        ):
            return combiner
        blended = metric.row_losses(y, combiner.predict(sample))
        if sample.trails(member, blended, standard_errors=SIMPLEST_ERRORS):
            return combiner
        return combiners.alone(sample, member)

    return replace(recipe, fit=fit)
