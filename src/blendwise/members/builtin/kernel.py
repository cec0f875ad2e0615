"""Kernel ridge regression that learns its own distance.

The distance is stretched along the directions in which the last fit changed most, as in the
recursive feature machine (Radhakrishnan and others, 2024). One solve serves all classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ...runtime.arrays import Array, floats
from ...runtime.dense import KernelMachine
from ...runtime.steps import Affine, Linear, Step, average, chain
from ...task.target import Task
from ..base import Data, Fit, Learner, Work
from .encoding import step_with_means, with_means
from .preprocessing import smooth, whitening
from .scale import scale_for
from .stopping import Stopper

F = np.float32
CUSP = 1e-4
PASSES = 4
PILOT_ROWS, SLOPE_ROWS = 1500, 600
MOST_DIRECTIONS = 64


@dataclass(frozen=True)
class KernelRidge(Learner):
    """At most `most_rows` rows are used. `power` is how far the distance follows the last fit,
    and `by_column` how far it stretches single columns and not mixtures of them."""

    kernel: str = "laplace"
    bandwidth: float = 3.0
    ridge: float = 0.003
    power: float = 0.35
    by_column: float = 0.5
    whiten: float = 0.0
    most_rows: int = 3000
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
        return 0.01 + 5e-8 * min(rows, self.most_rows) ** 2

    def fit(self, work: Work) -> Fit:
        data, rows = work.data, work.split.train
        X, held_out = with_means(work, smooth(data))
        stretch = self._piloted(work, X)
        chosen = np.random.default_rng(work.seed).permutation(len(X))[: self.most_rows]
        passes = self._passes(data, X[chosen], rows[chosen], stretch)
        errors = partial(_squared_errors, data.task)
        stopper = Stopper(work, patience=1, tolerance=0.003, squared_errors=errors)
        for step, _ in islice(passes, PASSES if stretch is None else 1):
            if not stopper.goes_on(partial(step, floats(held_out)), step):
                break
        return stopper.result(stopper.model)

    def _piloted(self, work: Work, X: Array) -> Array | None:
        """A solve's cost grows with the cube of the rows, so many learn their distance on a few."""
        data, rows, rng = work.data, work.split.train, np.random.default_rng(work.seed)
        sides = data.layout.take(rows).cross_fits(4, work.seed)
        if len(rows) < 1.4 * PILOT_ROWS or not sides:
            return None
        few, others = (rng.permutation(side)[:PILOT_ROWS] for side in sides[-1])
        y, shares = data.y[rows[others]], data.shares_of(rows[others])
        least, best = np.inf, None
        for step, stretch in islice(self._passes(data, X[few], rows[few], None), PASSES):
            loss = float(shares @ _squared_errors(data.task, y, step(floats(X[others]))))
            if loss > 1.005 * least:
                break
            least, best = min(loss, least), stretch
        return best

    def _passes(
        self, data: Data, X: Array, rows: Array, stretch: Array | None
    ) -> Iterator[tuple[Step, Array]]:
        """Models, each with the matrix that stretches the rows for it, learned from the last."""
        scale, weights = scale_for(data), data.shares_of(rows)
        usual = np.average(scale.targets[rows], axis=0, weights=weights)
        targets = (scale.targets[rows] - usual).astype(F)
        shift = Affine(np.ones(data.task.width), floats(usual))
        ending = shift if self.for_classes else chain(shift, scale.ending)
        centre = X.mean(axis=0)
        X = X - centre
        stretch = whitening(X, self.whiten) if stretch is None else stretch
        stretch = np.eye(X.shape[1], dtype=F) if stretch is None else stretch
        while True:
            points = X @ stretch
            size = F(np.sqrt(2 * np.square(points).sum(axis=1).mean()) or 1)
            stretch, points = stretch / size, points / size
            machine = KernelMachine(points.T, targets, self.kernel, 1 / self.bandwidth, CUSP)
            similarities = machine.similarities(points)
            pulls = similarities[:SLOPE_ROWS].copy()
            solution = _solve(similarities, self.ridge / weights, targets)
            machine = replace(machine, points=floats(points.T), weights=floats(solution))
            yield (
                chain(Linear(floats(stretch), floats(-centre @ stretch)), machine, ending),
                stretch,
            )
            if self.kernel == "laplace":
                pulls /= 1e-6 - np.log(pulls + F(1e-30))  # In proportion to the distances.
            stretch = self._stretch(stretch, points, pulls, solution)

    def _stretch(self, stretch: Array, points: Array, pulls: Array, solution: Array) -> Array:
        """A root of the mean outer product of the fit's gradients, at the first few points."""
        np.fill_diagonal(pulls, 0)
        if solution.shape[1] > 8:
            solution = solution @ np.linalg.eigh(solution.T @ solution)[1][:, -8:]
        outer = np.zeros((len(stretch), len(stretch)))
        for weights in solution.T:
            slopes = (
                pulls @ (weights[:, None] * points)
                - (pulls @ weights)[:, None] * points[: len(pulls)]
            )
            slopes = slopes @ stretch.T
            outer += slopes.T @ slopes
        outer = (1 - self.by_column) * outer + self.by_column * np.diag(outer.diagonal())
        values, vectors = np.linalg.eigh(outer)
        values = np.maximum(values / (values[-1] or 1), 0)
        kept = np.flatnonzero(values >= min(1e-5, values[-1]))[-MOST_DIRECTIONS:]
        return (vectors[:, kept] * values[kept] ** self.power).astype(F)

    def assemble(self, data: Data, models: Sequence[Step], rows: Array) -> Step:
        return chain(step_with_means(data, smooth(data), rows), average(*models))


def _squared_errors(task: Task, y: Array, outputs: Array) -> Array:
    if task.n_classes:
        return np.square(np.clip(outputs, 0, 1) - task.perfect(y)).sum(axis=1)
    return task.row_losses(y, outputs)


def _solve(similarities: Array, ridge: Array, targets: Array) -> Array:
    diagonal = similarities.diagonal().copy()
    try:
        np.fill_diagonal(similarities, diagonal + ridge)
        factor = cho_factor(similarities.T, lower=True, check_finite=False)
    except np.linalg.LinAlgError:  # Rounding in single precision outweighed the ridge.
        np.fill_diagonal(similarities, diagonal + np.maximum(30 * ridge, 0.1))
        factor = cho_factor(similarities.T, lower=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)
