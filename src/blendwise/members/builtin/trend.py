"""Members that carry a trend past the last date: a baseline, alone or under another member."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Pairs
from ...runtime.steps import Affine, Mix, Step, average, chain, concat
from ..base import Data, Fit, Learner, Work
from .baseline import MAX_ROWS, Baseline, fit_baseline, recent_weights

# Roughly what a baseline's fit takes for each output.
SECONDS, SECONDS_PER_ROW = 0.02, 5e-6
# A baseline predicts so many rows at a time, to limit the memory of its features.
BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Trend(Learner):
    """A linear model with a damped trend and seasons, which leans on the recent rows.

    A `residual_learner` is then fitted to what that leaves unexplained. Classes have no
    residuals, so there it learns the classes, and the trend moves its odds beyond the last date.
    """

    residual_learner: Learner | None = None

    @property
    def averages(self) -> bool:
        return False

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        return self.residual_learner.threading if self.residual_learner else "single"

    def cost(self, data: Data, rows: int) -> float:
        own = (SECONDS + SECONDS_PER_ROW * min(rows, MAX_ROWS)) * data.task.width
        return own + (self.residual_learner.cost(data, rows) if self.residual_learner else 0.0)

    def fit(self, work: Work) -> Fit:
        baseline, learner = fit_baseline(work), self.residual_learner
        if learner is None:
            return _alone(work, baseline)
        if work.data.task.n_classes:
            return _with_drift(work, baseline, learner)
        return _under_residuals(work, baseline, learner)

    def assemble(self, data: Data, models: Sequence[Step], rows: Array) -> Step:
        return average(*models)


def _alone(work: Work, baseline: Baseline) -> Fit:
    step, level = baseline.step, work.data.objective.quantile
    if level is not None:
        step = chain(step, _to_quantile(work, baseline, level))
    held_out, started = work.split.held_out, time.perf_counter()
    outputs = _in_batches(step, work.data.matrix[held_out]) if len(held_out) else None
    return Fit(step, outputs, predict_time=time.perf_counter() - started)


def _to_quantile(work: Work, baseline: Baseline, level: float) -> Step:
    """From the baseline's mean to the quantile of a `level`, by the training rows' residuals."""
    train, expected = work.split.train, _in_batches(baseline.step, work.data.matrix)
    residuals, weights = _residuals(work, baseline, expected)
    quantile = np.quantile(residuals[train], [level], weights=weights[train], method="inverted_cdf")
    return Affine(quantile, np.zeros(1)) if baseline.multiplies else Affine(np.ones(1), quantile)


def _residuals(work: Work, baseline: Baseline, expected: Array) -> tuple[Array, Array]:
    """Each row's ratio to, or difference from, what is `expected`, and its weight."""
    y, weights = work.data.y, recent_weights(work)
    if baseline.multiplies:
        # A ratio to a larger amount is known more closely, as a Poisson count is.
        return y / expected[:, 0], weights * expected[:, 0]
    return y - expected[:, 0], weights


def _under_residuals(work: Work, baseline: Baseline, learner: Learner) -> Fit:
    held_out, expected = work.split.held_out, _in_batches(baseline.step, work.data.matrix)
    fit = _fitted(learner, work, *_residuals(work, baseline, expected))
    together = Pairs("product" if baseline.multiplies else "sum", indices([0]), indices([1]))
    model = fit.model and chain(concat(baseline.step, fit.model), together)
    if fit.outputs is None:
        return replace(fit, model=model)
    return replace(fit, model=model, outputs=together(np.hstack([expected[held_out], fit.outputs])))


def _with_drift(work: Work, baseline: Baseline, learner: Learner) -> Fit:
    data, task = work.data, work.data.task
    fit = _fitted(learner, work, data.y, recent_weights(work))
    together = chain(Mix(floats([1, 1])), task.inverse_link)
    model = fit.model and chain(concat(chain(fit.model, task.link), baseline.drift), together)
    if fit.outputs is None:
        return replace(fit, model=model)
    drift = baseline.drift(data.matrix[work.split.held_out])
    return replace(fit, model=model, outputs=together(np.hstack([task.link(fit.outputs), drift])))


def _fitted(learner: Learner, work: Work, y: Array, weights: Array) -> Fit:
    """A fit to other targets and weights. Its model is a step, if it is to be kept."""
    data = work.data.with_target(work.data.task, y, weights, work.data.objective)
    fit = learner.fit(replace(work, data=data))
    model = learner.assemble(data, [fit.model], work.split.train) if work.keep else None
    return replace(fit, model=model)


def _in_batches(step: Step, matrix: Array) -> Array:
    starts = range(0, matrix.shape[0], BATCH_ROWS)
    return np.concatenate([step(matrix[start : start + BATCH_ROWS]) for start in starts])
