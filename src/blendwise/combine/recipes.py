"""From the user's `final_estimator` to the recipe that fits it, and the recipes' variations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..splits.layout import Layout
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
# A row weighs half as much as one that is later by this multiple of the held-out rows. The lean
# is gentle, because one stretch of time is a poor guide to which member suits the next.
HALF_LIFE = 2.0
# Shared errors are measured in so many stretches, and never make the rows count as fewer than this.
STRETCHES, LEAST_EFFECTIVE_ROWS = 20, 100


def recipe_for(choice: Any, task: Task, names: Sequence[str], most: Any, seed: int) -> Recipe:
    """The recipe for `final_estimator`, which keeps at `most` so many of the members' `names`."""
    is_named = isinstance(choice, str) and choice in NAMES
    is_estimator = hasattr(choice, "fit") and hasattr(choice, "predict")
    if not (is_named or is_estimator or isinstance(choice, Mapping)):
        raise ValueError(
            f"The combiner (final_estimator) must be one of {', '.join(NAMES)}, a dict of "
            f"weights or an estimator; got {choice!r}."
        )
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
    """A recipe whose blend predicts nothing below `floor`."""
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
        constant_loss = metric.loss(y, metric.baseline(y, weights), weights)
        if losses[member] > SIMPLEST_MOST_LOSS * constant_loss:
            return combiner
        blended = metric.row_losses(y, combiner.predict(sample))
        if sample.trails(member, blended, standard_errors=SIMPLEST_ERRORS):
            return combiner
        return combiners.alone(sample, member)

    return replace(recipe, fit=fit)


def leaning_on_latest(recipe: Recipe, layout: Layout) -> Recipe:
    """A recipe that weighs late rows more, and counts rows that share their errors as fewer.

    A month in which every prediction was too low is one piece of luck, however many rows it has.
    Taken at face value, it would shift all later predictions and pick their member.
    """

    def fit(sample: Sample) -> Combiner:
        rows = np.arange(layout.rows) if sample.rows is None else sample.rows
        own = layout.take(rows)
        weights = np.ones(layout.rows) if sample.all_weights is None else sample.all_weights.copy()
        weights[rows] *= own.recency(HALF_LIFE)
        information = max(1 / _design_effect(sample, own), LEAST_EFFECTIVE_ROWS / len(rows))
        return recipe.fit(
            replace(sample, all_weights=weights, information=min(information, 1.0), is_forward=True)
        )

    return replace(recipe, fit=fit)


def _design_effect(sample: Sample, layout: Layout) -> float:
    """How many times more the errors' sums vary between stretches than independent ones' would."""
    best = sample.member(int(np.argmin(sample.losses())))
    errors: Array = (sample.task.perfect(sample.y) - best) * sample.shares[:, None]
    errors -= errors.mean(axis=0)
    stretches = layout.deal(STRETCHES, seed=0)
    between = sum(np.square(np.bincount(stretches, each)).sum() for each in errors.T)
    return max(float(between / (np.square(errors).sum() or 1)), 1.0)
