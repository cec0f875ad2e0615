"""Kernel ridge regression that learns its own distance.

The distance is stretched along the directions in which the last fit changed most, as in the
recursive feature machine (Radhakrishnan and others, 2024). One solve serves all classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ...runtime.arrays import Array, floats
from ...runtime.dense import KernelMachine, squared_distances
from ...runtime.steps import Affine, Linear, Step, average, chain
from ..base import Data, Fit, Learner, Work
from .encoding import step_with_means, with_means
from .scale import scale_for
from .stopping import Stopper
from .views import smooth

F = np.float32
CUSP = 1e-4


@dataclass(frozen=True)
class KernelRidge(Learner):
    """At most `most_rows` rows are used. `power` is how far the distance follows the last fit."""

    most_rows: int = 3000
    bandwidth: float = 3.0
    ridge: float = 0.003
    power: float = 0.5
    diagonal: float = 0.0
    passes: int = 4
    kernel: str = "laplace"
    for_classes: bool = True

    def suited(self, data: Data) -> Learner:
        return replace(self, for_classes=bool(data.task.n_classes))

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        return "margins" if self.for_classes else "predictions"

    @property
    def averages(self) -> bool:
        return False

    def cost(self, data: Data, rows: int) -> float:
        return 0.02 + 1.2e-7 * min(rows, self.most_rows) ** 2

    def fit(self, work: Work) -> Fit:
        data, task = work.data, work.data.task
        X, held_out = with_means(work, smooth(data))
        chosen = np.random.default_rng(work.seed).permutation(len(X))[: self.most_rows]
        X, rows, held_out = X[chosen], work.split.train[chosen], floats(held_out)
        weights = data.weights_of(rows)
        scale = scale_for(data)
        usual = np.average(scale.targets[rows], axis=0, weights=weights)
        targets = (scale.targets[rows] - usual).astype(F)
        ending = chain(
            Affine(np.ones(task.width), floats(usual)), *([] if task.n_classes else [scale.ending])
        )
        centre = X.mean(axis=0)
        X = X - centre
        stretch = np.eye(X.shape[1], dtype=F)

        def squared_errors(y: Array, outputs: Array) -> Array:
            if task.n_classes:
                return np.square(np.clip(outputs, 0, 1) - task.perfect(y)).sum(axis=1)
            return task.row_losses(y, outputs)

        stopper = Stopper(work, patience=1, tolerance=0.003, losses=squared_errors)
        for _ in range(self.passes):
            points = X @ stretch
            size = F(np.sqrt(2 * np.square(points).sum(axis=1).mean()) or 1)
            stretch, points = stretch / size, points / size
            distances = _distances(points)
            similarities = np.exp(distances * F(-1 / self.bandwidth))
            ridge = self.ridge if weights is None else self.ridge * weights.mean() / weights
            solution = _solve(similarities, ridge, targets)
            machine = KernelMachine(
                floats(points.T), floats(solution), "laplace", 1 / self.bandwidth, CUSP
            )
            step = chain(Linear(floats(stretch), floats(-centre @ stretch)), machine, ending)
            if not stopper.goes_on(lambda: step(held_out), lambda: step):  # noqa: B023
                break
            similarities /= distances
            stretch = self._stretch(stretch, points, similarities, solution)
        return stopper.result()

    def _stretch(self, stretch: Array, points: Array, pulls: Array, solution: Array) -> Array:
        """A root of the mean outer product of the fitted function's gradients."""
        np.fill_diagonal(pulls, 0)
        some = slice(0, 600)
        if solution.shape[1] > 8:
            solution = solution @ np.linalg.eigh(solution.T @ solution)[1][:, -8:]
        outer = np.zeros((len(stretch), len(stretch)))
        for weights in solution.T:
            slopes = (
                pulls[some] @ (weights[:, None] * points)
                - (pulls[some] @ weights)[:, None] * points[some]
            )
            slopes = slopes @ stretch.T
            outer += slopes.T @ slopes
        outer = (1 - self.diagonal) * outer + self.diagonal * np.diag(outer.diagonal())
        values, vectors = np.linalg.eigh(outer)
        values = np.maximum(values / (values[-1] or 1), 0)
        kept = np.flatnonzero(values >= min(1e-5, values[-1]))[-64:]
        return (vectors[:, kept] * values[kept] ** self.power).astype(F)

    def assemble(self, data: Data, models: Sequence[Step], rows: Array) -> Step:
        return chain(step_with_means(data, smooth(data), rows), average(*models))


def _distances(points: Array) -> Array:
    norms = np.square(points).sum(axis=1)
    squares = squared_distances(points, points.T, norms + F(CUSP))
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _solve(similarities: Array, ridge: Array | float, targets: Array) -> Array:
    diagonal = similarities.diagonal().copy()
    np.fill_diagonal(similarities, diagonal + ridge)
    factor = cho_factor(similarities.T, lower=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)
