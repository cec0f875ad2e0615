"""Kernel ridge regression that learns its own distance, and stores no training row.

The distance is stretched along the directions in which the last fit changed most, as in the
recursive feature machine (Radhakrishnan and others, 2024). The model is a sum of kernels around
centres that each average several rows (Nyström's method). One solve serves all classes.
"""

import os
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
from ...table.values.levels import MIN_ROWS
from ...task.losses import Loss
from ..base import Data, Fit, Learner, Work
from .inputs import SharedInputs, SplitModel, dense_inputs, high_cardinality
from .preprocessing import whitening
from .stopping import Stopper

CUSP_OFFSET = 1e-4
PASSES = 4
PILOT_ROWS, GRADIENT_ROWS = 1500, 600
MAX_DIRECTIONS, MAX_GRADIENT_OUTPUTS = 64, 8

# The projection of a row, and the step from there to a prediction.
type Machine = tuple[Linear, Step]


@dataclass(frozen=True)
class KernelRidge(Learner):
    """Kernel ridge regression on at most `max_rows` rows.

    `power` is how far the distance follows the last fit, and `by_column` how far it stretches
    single columns and not mixtures of them.
    """

    kernel: str = "laplace"
    bandwidth: float = 3.0
    ridge: float = 0.003
    power: float = 0.35
    by_column: float = 0.5
    whiten: float = 0.0
    max_rows: int = 3000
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
        return 0.01 + 5e-8 * min(rows, self.max_rows) ** 2

    def fit(self, work: Work) -> Fit:
        loss = work.data.loss(work.split.train).least_squares
        inputs = dense_inputs(work, crosses=high_cardinality(work))
        stretch = self._pilot_stretch(work, loss, inputs.train)
        chosen = np.random.default_rng(work.seed).permutation(len(inputs.train))[: self.max_rows]
        passes = self._passes(work, loss, inputs.train, chosen, stretch)
        stopper = Stopper[Machine](work, loss, patience=1, tolerance=0.003)
        for machine in islice(passes, PASSES if stretch is None else 1):
            if not stopper.goes_on(partial(chain(*machine), floats(inputs.held_out)), machine):
                break
        return stopper.result(SplitModel(stopper.model, inputs.names, loss))

    def _pilot_stretch(self, work: Work, loss: Loss, X: Array) -> Array | None:
        """A solve's cost grows with the cube of the rows, so many learn their distance on a few."""
        data, rows, rng = work.data, work.split.train, np.random.default_rng(work.seed)
        folds = data.layout.take(rows).cross_fits(count=4, seed=work.seed)
        if len(rows) < 1.4 * PILOT_ROWS or not folds:
            return None
        fitted, judged = (rng.permutation(side)[:PILOT_ROWS] for side in folds[-1])
        y, weights = data.y[rows[judged]], data.shares_of(rows[judged])
        least_error, best = np.inf, None
        for projection, rest in islice(self._passes(work, loss, X, fitted, None), PASSES):
            error = float(weights @ loss.stopping_losses(y, rest(projection(X[judged]))))
            if error > 1.005 * least_error:
                break
            least_error, best = min(error, least_error), projection.weights.astype(np.float32)
        return best

    def _passes(
        self, work: Work, loss: Loss, X: Array, chosen: Array, stretch: Array | None
    ) -> Iterator[Machine]:
        """Models of the `chosen` training rows, each with a distance learned from the last."""
        rows, rng = work.split.train[chosen], np.random.default_rng(work.seed)
        targets, weights = loss.targets(work.data.y[rows]), work.data.shares_of(rows)
        mean_target = np.average(targets, axis=0, weights=weights)
        unscale = Affine(
            np.full(len(mean_target), loss.scale), mean_target * loss.scale + loss.shift
        )
        mean_row = X[chosen].mean(axis=0)
        X = X[chosen] - mean_row
        stretch = whitening(X, self.whiten) if stretch is None else stretch
        stretch = np.eye(X.shape[1], dtype=np.float32) if stretch is None else stretch
        while True:
            points = X @ stretch
            mean_distance = np.sqrt(2 * np.square(points).sum(axis=1).mean()) or 1
            stretch, points = stretch / mean_distance, points / mean_distance
            centres = floats(_centres(points, rng))
            machine = KernelMachine(
                centres.T, np.empty(0), self.kernel, 1 / self.bandwidth, CUSP_OFFSET
            )
            similarities = machine.similarities(floats(points))
            penalty = self.ridge * machine.similarities(centres)
            solution = _solve(similarities, penalty, targets - mean_target, weights)
            machine = replace(machine, points=floats(centres.T), weights=floats(solution))
            projection = Linear(floats(stretch), floats(-mean_row @ stretch))
            yield projection, chain(machine, unscale)
            stretch = self._next_stretch(stretch, points[:GRADIENT_ROWS], machine)

    def _next_stretch(self, stretch: Array, points: Array, machine: KernelMachine) -> Array:
        """A root of the mean outer product of the fit's gradients at some points."""
        slopes, solution = machine.similarities(floats(points)), machine.weights
        if self.kernel == "laplace":
            slopes /= 1e-6 - np.log(slopes + 1e-30)  # In proportion to the distances.
        if solution.shape[1] > MAX_GRADIENT_OUTPUTS:
            solution = (
                solution @ np.linalg.eigh(solution.T @ solution)[1][:, -MAX_GRADIENT_OUTPUTS:]
            )
        outer = np.zeros((len(stretch), len(stretch)))
        for weights in solution.T:
            gradients = slopes @ (machine.points * weights).T - (slopes @ weights)[:, None] * points
            gradients = gradients @ stretch.T
            outer += gradients.T @ gradients
        outer = (1 - self.by_column) * outer + self.by_column * np.diag(outer.diagonal())
        values, vectors = np.linalg.eigh(outer)
        values = np.maximum(values / (values[-1] or 1), 0)
        kept = np.flatnonzero(values >= min(1e-5, values[-1]))[-MAX_DIRECTIONS:]
        return (vectors[:, kept] * values[kept] ** self.power).astype(np.float32)

    def assemble(self, data: Data, models: Sequence[SplitModel[Machine]], rows: Array) -> Step:
        shared, steps = SharedInputs(data, models, rows), []
        for model in models:
            projection, rest = model.parameters
            weights = shared.widened(model, projection.weights)
            steps.append(chain(replace(projection, weights=weights), rest))
        return chain(shared.step, average(*steps))


def _centres(points: Array, rng: np.random.Generator) -> Array:
    g, j, size = os.environ.get("KC", "2,0,1").split(",")
    out = [_neighbour_means(points[rng.permutation(len(points))]) for _ in range(int(g))]
    base = out[0]
    if int(j):
        d = (points**2).sum(1)[:, None] - 2 * points @ base.T + (base**2).sum(1)
        res = points - base[d.argmin(1)]
        for _ in range(int(j)):
            noise = rng.standard_normal((len(base), len(res)), np.float32) @ res / len(res) ** 0.5
            out.append(base + float(size) * noise)
    return np.vstack(out)


def _neighbour_means(points: Array) -> Array:
    """The means of groups of `MIN_ROWS` near points. No point is in two groups."""
    if len(points) < MIN_ROWS:
        return np.zeros_like(points[:1])
    # Half the squared length orders points by distance, and infinity marks those that are taken.
    half_squares = np.square(points).sum(axis=1) / 2
    groups: list[Array] = []
    for first, point in enumerate(points):
        if half_squares[first] < np.inf and len(groups) < len(points) // MIN_ROWS:
            groups.append(
                np.argpartition(half_squares - points @ point, MIN_ROWS - 1)[:MIN_ROWS].copy()
            )
            half_squares[groups[-1]] = np.inf
    return points[np.array(groups)].mean(axis=1)


def _solve(similarities: Array, penalty: Array, targets: Array, weights: Array) -> Array:
    """Weighted least squares with a quadratic penalty."""
    roots = np.sqrt(weights)[:, None]
    similarities *= roots
    normal = similarities.T @ similarities + penalty
    # Centres that coincide make the equations singular.
    normal.flat[:: len(normal) + 1] += 1e-12 * normal.trace()
    factor = cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, similarities.T @ (targets * roots), check_finite=False)
