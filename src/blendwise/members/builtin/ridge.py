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
# Penalties for each row. The least keeps columns that repeat each other from growing apart.
MIN_PENALTY, MAX_PENALTY = 1e-6, 1e6
# A step changes a row's score by at most about this much, so that it cannot overshoot.
MAX_STEP = 5.0
# Scores on a logarithmic scale stay within this distance of zero.
MAX_SCORE = 12.0
TINY = 1e-30


@dataclass(frozen=True)
class Link:
    """From scores to means, and the slope there. With `scaled`, the noise has an unknown size."""

    mean: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    scaled: bool


IDENTITY = Link(np.positive, np.ones_like, scaled=True)
LOG = Link(np.exp, np.positive, scaled=True)
LOGIT = Link(expit, lambda means: means * (1 - means), scaled=False)


@dataclass(frozen=True, eq=False)
class Block:
    """Columns that share a penalty. Its first and its least value are for each row."""

    columns: Any
    first_penalty: float = 1e-3
    least_penalty: float = MIN_PENALTY


class Design:
    """A column of ones, then the `dense` blocks, and then those of sparse columns."""

    def __init__(self, dense: list[Block], thin: list[Block]) -> None:
        rows = len(dense[0].columns)
        dense = [Block(np.ones((rows, 1))), *dense]
        self.blocks = dense + thin
        self.sizes = [block.columns.shape[1] for block in self.blocks]
        self.dense = np.hstack([block.columns for block in dense])
        no_columns = sparse.csr_array((rows, 0))
        self.sparse = sparse.hstack([no_columns, *(block.columns for block in thin)], format="csr")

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
    penalties = rows * np.array([block.first_penalty for block in design.blocks])
    least = rows * np.array([block.least_penalty for block in design.blocks])
    scores, gram = np.zeros(rows), None
    for _ in range(ITERATIONS):
        means = link.mean(scores)
        slopes = link.slope(means)
        if gram is None or link is not IDENTITY:
            gram = design.gram(weights * slopes)
        steps = (y - means) / slopes
        goals = scores + (steps if link is IDENTITY else np.clip(steps, -MAX_STEP, MAX_STEP))
        penalties[0] = MIN_PENALTY  # The intercept is free.
        factor = np.linalg.cholesky(gram + np.diag(penalties[block_of]))
        inverse_factor = lapack.dtrtri(factor, lower=True)[0]
        right_side = design.transposed_times(weights * slopes * goals)
        coefficients = inverse_factor.T @ (inverse_factor @ right_side)
        scores = design.times(coefficients)

        # How many of each block's coefficients the rows determine, and how large those are.
        variances = np.square(inverse_factor).sum(axis=0)
        determined = np.bincount(block_of, 1 - penalties[block_of] * variances, len(penalties))
        sizes = np.bincount(block_of, coefficients**2, len(penalties))
        noise = 1.0
        if link.scaled:
            noise = weights * slopes @ (goals - scores) ** 2 / max(rows - determined.sum(), 1)
        penalties = noise * determined / (sizes + TINY)
        penalties = np.clip(penalties, least, rows * MAX_PENALTY)
        scores = scores if link is IDENTITY else np.clip(scores, -MAX_SCORE, MAX_SCORE)
    return coefficients
