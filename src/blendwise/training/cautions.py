"""Warnings about a training table that can be fitted, but may mislead."""

import warnings

import numpy as np

from ..members.base import Data
from ..runtime.wording import listed


def warn_of_rare_classes(data: Data) -> None:
    if data.task.classes is None:
        return
    counts = np.bincount(data.y, minlength=data.task.n_classes)
    if rare := data.task.classes[counts == 1].tolist():
        quantity = len(rare) > 5 and data.task.classes.dtype.kind in "iuf"
        advice = " If y is a quantity, use regression (BlendRegressor, or --task regression)."
        warnings.warn(
            f"Only one row has the class {listed(rare)}, so it can be learned but not checked. "
            f"Its probabilities will be unreliable.{advice if quantity else ''}",
            stacklevel=5,
        )


def warn_of_giveaways(data: Data) -> None:
    """Name columns in whose order neighbouring rows nearly always share their target."""
    used = [i for i, column in enumerate(data.schema.described) if not column.left_out]
    if len(data.y) < 50 or len(used) < 2:
        return
    rows = np.random.default_rng(0).permutation(len(data.y))[:3000]
    y = data.y[rows]
    neighbours = y[np.argsort(data.matrix[rows][:, used].T, axis=1, kind="stable")]
    if data.task.n_classes:
        changes = np.count_nonzero(np.diff(neighbours), axis=1) - (data.task.n_classes - 1)
        by_chance = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum())
        telling = (changes < 0.03 * by_chance) & (by_chance > 15)
    else:
        telling = np.square(np.diff(neighbours)).mean(axis=1) < 0.01 * 2 * y.var()
    for column in np.array(used)[telling][:5]:
        warnings.warn(
            f'Column "{data.schema.names[column]}" alone nearly gives away the target. If it is '
            "not known at the time of a prediction, leave it out.",
            stacklevel=5,
        )
