"""How the combiner reads held-out rows that follow each other in time."""

from dataclasses import replace

import numpy as np

from ..runtime.arrays import Array
from ..splits.layout import Layout
from .sample import Combiner, Recipe, Sample

# A row weighs half as much as one that is later by this multiple of the held-out rows. The lean
# is gentle, because one stretch of time is a poor guide to which member suits the next.
HALF_LIFE = 2.0
STRETCHES = 20
LEAST_EFFECTIVE_ROWS = 100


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
        return recipe.fit(replace(sample, all_weights=weights, information=min(information, 1.0)))

    return replace(recipe, fit=fit)


def _design_effect(sample: Sample, layout: Layout) -> float:
    """How many times more the errors' sums vary between stretches than independent ones' would."""
    best = sample.member(int(np.argmin(sample.losses())))
    errors: Array = (sample.task.perfect(sample.y) - best) * sample.shares[:, None]
    errors -= errors.mean(axis=0)
    stretches = layout.deal(STRETCHES, seed=0)
    between = sum(np.square(np.bincount(stretches, each)).sum() for each in errors.T)
    return max(float(between / (np.square(errors).sum() or 1)), 1.0)
