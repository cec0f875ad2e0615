"""Non-negative weights on scores, with intercepts, by Newton's method.

With the members' log probabilities this is the "pool" combiner. With one score it is a
temperature, or the calibration of a member's margins.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from ..runtime.arrays import Array, floats
from ..runtime.steps import Affine, Linear, Step, chain
from ..splits.layout import Layout
from ..task.metrics import rows_of
from ..task.target import Task
from .sample import PARTS, shares

# The precisions of normal priors: on the sum of the weights about 1, and on each intercept.
SUM_PRECISION = 4.0
INTERCEPT_PRECISION = 30.0
# A member's margins can be on any scale, so their calibration has far weaker priors.
CALIBRATION_PRIORS = {"precision": 0.0, "sum_precision": 0.05, "intercept_precision": 0.25}
# Newton's method ends once a step promises less log-likelihood than this.
LEAST_GAIN = 1e-3
MOST_STEPS, MOST_HALVINGS = 50, 20
# This share of its diagonal is added to the curvature, for members that are copies of each other.
JITTER = 1e-10
NNLS_STEPS_PER_MEMBER = 30
# The curvature is added up over blocks of about this many numbers, which stay in the cache.
CACHED_CELLS = 200_000


def fit_pool(
    task: Task,
    scores: Array,
    y: Array,
    row_shares: Array,
    *,
    prior: Array,
    precision: float,
    sum_precision: float = SUM_PRECISION,
    intercept_precision: float = INTERCEPT_PRECISION,
) -> tuple[Array, Array]:
    """Weights, shrunk toward `prior`, and intercepts. `scores` is (members, rows, width)."""
    count, width = len(scores), task.width
    # In these units, the priors weigh the same whatever the target's scale.
    centre, unit = task.score_units(y, np.tensordot(prior, scores, 1), row_shares)
    if (centre, unit) != (0, 1):
        scores, y = (scores - centre) / unit, (y - centre) / unit
    targets = task.perfect(y)
    penalty = np.diag(floats([precision] * count + [intercept_precision] * width))
    penalty[:count, :count] += sum_precision - precision / count
    start = np.append(prior, np.zeros(width))

    def assess(point: Array) -> tuple[float, Array]:
        predictions = task.inverse_link(np.tensordot(point[:count], scores, 1) + point[count:])
        misfit = task.likelihood_scale * row_shares @ task.row_losses(y, predictions)
        return float(misfit + (point - start) @ penalty @ (point - start) / 2), predictions

    point = start
    loss, predictions = assess(point)
    for _ in range(MOST_STEPS):
        errors = (predictions - targets) * row_shares[:, None]
        gradient = np.append(scores.reshape(count, -1) @ errors.ravel(), errors.sum(axis=0))
        gradient += penalty @ (point - start)
        curvature = _curvature(task, scores, predictions, row_shares) + penalty
        move = _bounded_step(curvature, gradient, point, count)
        if -gradient @ move < LEAST_GAIN:
            break
        for size in 0.5 ** np.arange(MOST_HALVINGS):
            trial_loss, trial_predictions = assess(point + size * move)
            if trial_loss < loss:
                point, loss, predictions = point + size * move, trial_loss, trial_predictions
                break
        else:
            break
    weights = np.maximum(point[:count], 0)
    return weights, point[count:] * unit + centre * (1 - weights.sum())


def _curvature(task: Task, scores: Array, predictions: Array, row_shares: Array) -> Array:
    """The loss's Hessian by the weights and then the intercepts."""
    count, width = len(scores), task.width
    total = np.zeros((count + width, count + width))
    size = max(1, CACHED_CELLS // (count * width))
    for start in range(0, len(predictions), size):
        block, chances = scores[:, start : start + size], predictions[start : start + size]
        roots = np.sqrt(row_shares[start : start + size, None])
        if width == 1:
            spread = roots * np.sqrt(task.curvature(chances))
            rows = np.vstack([block[:, :, 0] * spread.T, spread.T])
            total += rows @ rows.T
            continue
        spread = roots * np.sqrt(chances)
        rows = block * spread
        flat = rows.reshape(count, -1)
        total[:count, :count] += flat @ flat.T
        mixed = np.einsum("mnk,nk->mk", rows, spread)
        total[:count, count:] += mixed
        total[count:, :count] += mixed.T
        total[count:, count:] += np.diag((spread**2).sum(axis=0))
        means = np.vstack([np.einsum("mnk,nk->mn", block, chances), chances.T]) * roots.T
        total -= means @ means.T
    return total


def _bounded_step(curvature: Array, gradient: Array, point: Array, count: int) -> Array:
    """The Newton step that keeps the first `count` coordinates from going below zero."""
    # With the free coordinates first, the factor's last block is the problem without them.
    order, free = np.roll(np.arange(len(point)), -count), len(point) - count
    jitter = JITTER * np.diag(curvature.diagonal())
    factor = np.linalg.cholesky((curvature + jitter)[np.ix_(order, order)]).T
    goal = factor @ point[order] - solve_triangular(factor, gradient[order], trans="T")
    weights = nnls(factor[free:, free:], goal[free:], maxiter=NNLS_STEPS_PER_MEMBER * count)[0]
    rest = solve_triangular(factor[:free, :free], goal[:free] - factor[:free, free:] @ weights)
    return np.append(weights, rest) - point


def fit_calibration(task: Task, margins: Array, y: Array, weights: Array | None) -> Step:
    """From margins to probabilities, by one scale and an intercept for each class."""
    spread: Step = chain()
    if margins.shape[1] < task.width:
        # One number for many classes is an estimate of the class code: nearer codes score higher.
        codes = np.arange(task.width, dtype=np.float64)
        spread = Linear(2 * codes[None], -(codes**2))
    scores = spread(margins)
    centre = float(np.mean(scores)) if task.width == 1 else 0.0
    unit = float(np.mean(np.std(scores, axis=1 if task.width > 1 else 0))) or 1.0
    standard = floats((scores - centre) / unit)[None]
    row_shares = shares(weights, len(y))
    [scale], shift = fit_pool(task, standard, y, row_shares, prior=np.ones(1), **CALIBRATION_PRIORS)
    line = Affine(np.full(task.width, scale / unit), shift - scale * centre / unit)
    return chain(spread, line, task.inverse_link)


def cross_calibrate(
    task: Task, margins: Array, y: Array, weights: Array | None, layout: Layout, seed: int
) -> tuple[Step, Array]:
    """The calibration from all rows, and for each row probabilities from the other parts' rows.

    With time, those are the earlier parts. The earliest, which is never scored, serves itself.
    """
    step = fit_calibration(task, margins, y, weights)
    predictions, pairs = step(margins), layout.cross_fits(PARTS, seed)
    if pairs and layout.time is not None:
        earliest = pairs[0][0]
        pairs = [(earliest, earliest), *pairs]
    for fit, rest in pairs:
        calibration = fit_calibration(task, margins[fit], y[fit], rows_of(weights, fit))
        predictions[rest] = calibration(margins[rest])
    return step, predictions
