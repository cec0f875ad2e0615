"""Generalised ridge regression in which the rows choose a penalty for each block of columns.

It alternates iteratively reweighted least squares with MacKay's (1992) update of the penalties.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import expit

from ...runtime.arrays import Array

ITERATIONS = 6
FIRST_PENALTY, MAX_PENALTY = 1.0, 1e9
# The least penalty, for each row, keeps columns that repeat each other from growing apart.
MIN_PENALTY_PER_ROW = 1e-6
# A step changes a row's score by at most about this much, so that it cannot overshoot.
MAX_STEP = 5.0
MAX_SCORE = 12.0


@dataclass(frozen=True)
class Link:
    """From scores to means, and the slope there. With `scaled`, the noise has an unknown size."""

    mean: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    scaled: bool


IDENTITY = Link(np.positive, np.ones_like, scaled=True)
LOG = Link(np.exp, np.positive, scaled=True)
LOGIT = Link(expit, lambda means: means * (1 - means), scaled=False)


class Design:
    """Blocks of `dense` and of `sparse` columns, after a column of ones.

    `sparse_floors` has the least penalty, for each row, of each sparse block.
    """

    def __init__(self, dense: list[Array], sparse: list[Any], sparse_floors: list[float]) -> None:
        floors = [0.0] * (1 + len(dense)) + sparse_floors
        self.least_penalties = np.maximum(floors, MIN_PENALTY_PER_ROW) * len(dense[0])
        self.dense = np.hstack([np.ones((len(dense[0]), 1)), *dense])
        self.sparse = _side_by_side(sparse, len(self.dense))
        self.sizes = [1, *(block.shape[1] for block in (*dense, *sparse))]

    def times(self, coefficients: Array) -> Array:
        end = self.dense.shape[1]
        return self.dense @ coefficients[:end] + self.sparse @ coefficients[end:]

    def transposed_times(self, values: Array) -> Array:
        return np.concatenate([self.dense.T @ values, self.sparse.T @ values])

    def gram(self, weights: Array) -> Array:
        roots = np.sqrt(weights)[:, None]
        dense, thin = self.dense * roots, self.sparse.multiply(roots).tocsr()
        mixed = thin.T @ dense
        return np.block([[dense.T @ dense, mixed.T], [mixed, (thin.T @ thin).toarray()]])


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """Coefficients have a column for each output. `error` is the root mean square on the rows.

    `residuals` are scaled to have about the same spread in every row.
    """

    intercept: Array
    blocks: list[Array]
    error: float
    residuals: Array


def fit_ridge(design: Design, targets: Array, weights: Array, link: Link) -> RidgeFit:
    """One model for each column of `targets`, which should be of the order of 1."""
    weights = weights / weights.mean()
    coefficients = np.column_stack([_fit_one(design, y, weights, link) for y in targets.T])
    scores = design.times(coefficients)
    means = link.mean(scores if link is IDENTITY else np.clip(scores, -MAX_SCORE, MAX_SCORE))
    error = float(np.sqrt(np.mean(weights @ (targets - means) ** 2) / len(means)))
    intercept, *blocks = np.split(coefficients, np.cumsum(design.sizes)[:-1])
    return RidgeFit(intercept[0], blocks, error, (targets - means) / np.sqrt(link.slope(means)))


def _fit_one(design: Design, y: Array, weights: Array, link: Link) -> Array:
    rows, block_of = len(y), np.repeat(np.arange(len(design.sizes)), design.sizes)
    penalties = np.full(len(design.sizes), FIRST_PENALTY)
    scores, gram = np.zeros(rows), None
    for _ in range(ITERATIONS):
        means = link.mean(scores)
        slopes = link.slope(means)
        if gram is None or link is not IDENTITY:
            gram = design.gram(weights * slopes)
        steps = (y - means) / slopes
        goals = scores + (steps if link is IDENTITY else np.clip(steps, -MAX_STEP, MAX_STEP))
        penalties[0] = MIN_PENALTY_PER_ROW
        factor = np.linalg.cholesky(gram + np.diag(penalties[block_of]))
        inverse_factor = lapack.dtrtri(factor, lower=True)[0]
        pull = design.transposed_times(weights * slopes * goals)
        coefficients = inverse_factor.T @ (inverse_factor @ pull)
        scores = design.times(coefficients)

        # How many of each block's coefficients the rows determine, and how large those are.
        variances = np.square(inverse_factor).sum(axis=0)
        determined = np.bincount(block_of, 1 - penalties[block_of] * variances, len(penalties))
        sizes = np.bincount(block_of, coefficients**2, len(penalties))
        noise = 1.0
        if link.scaled:
            noise = weights * slopes @ (goals - scores) ** 2 / max(rows - determined.sum(), 1)
        penalties = noise * determined / (sizes + 1e-30)
        penalties = np.clip(penalties, design.least_penalties, MAX_PENALTY)
        scores = scores if link is IDENTITY else np.clip(scores, -MAX_SCORE, MAX_SCORE)
    return coefficients


def _side_by_side(blocks: list[Any], rows: int) -> Any:
    return sparse.hstack([sparse.csr_array((rows, 0)), *blocks], format="csr")
