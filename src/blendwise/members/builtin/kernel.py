"""Kernel ridge regression that learns its own distance, and stores no training row.

The distance is stretched along the directions in which the last fit changed most, as in the
recursive feature machine (Radhakrishnan and others, 2024). The model is a sum of kernels around
centres that each average several rows (Nyström's method). One solve serves all classes.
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
from ...runtime.steps import Affine, Linear, Mix, Step, average, chain, concat, select
from ...table.values.levels import MIN_ROWS
from ..base import Data, Fit, Learner, Work
from .inputs import SharedInputs, SplitModel, dense_inputs, high_cardinality
from .monotone import Directions, feature_directions, signed_least_squares, without_free_ramps
from .preprocessing import whitening
from .stopping import Stopper

# Rounds the Laplace kernel's cusp.
CUSP_OFFSET = 1e-4
# The distance is learned in at most so many passes.
PASSES = 4
# The rows are divided into groups this many times, and each group gives a centre.
GROUPINGS = 2
MONOTONE_RAMPS = 8
# The noise that is added to a row that is unlike every centre.
UNEXPLAINED_NOISE = 0.03
PILOT_ROWS, GRADIENT_ROWS = 1500, 600
# A pilot pays from so many training rows up, and ends once its error is this multiple of its least.
LEAST_ROWS_FOR_A_PILOT, PILOT_TOLERANCE = 2100, 1.005
# A direction in which the fit changes less than this share of the most is dropped.
LEAST_CHANGE = 1e-5
MAX_DIRECTIONS, MAX_GRADIENT_OUTPUTS = 64, 8

# The projection of a row, and the step from there to a prediction.
type Machine = tuple[Linear, Step]


@dataclass(frozen=True, eq=False)
class _Rows:
    """Centred training rows and targets. A *stretch* is a matrix that `X` is multiplied by.

    The `constrained` features are zeros in `X`, and `targets` are less a first fit to them.
    """

    X: Array
    targets: Array
    weights: Array
    constrained: Array

    def take(self, rows: Array) -> _Rows:
        return _Rows(self.X[rows], self.targets[rows], self.weights[rows], self.constrained[rows])

    def normalised(self, stretch: Array) -> Array:
        """The same stretch, scaled so that the usual distance between rows is 1."""
        usual_distance = np.sqrt(2 * np.square(self.X @ stretch).sum(axis=1).mean()) or 1
        return (stretch / usual_distance).astype(np.float32)


@dataclass(frozen=True)
class KernelRidge(Learner):
    """Kernel ridge regression on at most `max_rows` rows.

    `power` is how far the distance follows the last fit, and `by_column` how far it stretches
    single columns and not mixtures of them. A kernel has no direction, so it does not see the
    `monotone` columns. Each of those adds a piecewise line of its own.
    """

    kernel: str = "laplace"
    bandwidth: float = 3.0
    ridge: float = 0.003
    power: float = 0.35
    by_column: float = 0.5
    whiten: float = 0.0
    max_rows: int = 3000
    for_classes: bool = True
    monotone: Directions = ()

    def suited(self, data: Data) -> Learner:
        return replace(self, for_classes=bool(data.task.n_classes))

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        return "margins" if self.for_classes else "predictions"

    @property
    def averages(self) -> bool:
        return False

    @property
    def _ramps(self) -> int:
        return MONOTONE_RAMPS if self.monotone else 0

    def cost(self, data: Data, rows: int) -> float:
        return 0.01 + 5e-8 * min(rows, self.max_rows) ** 2

    def fit(self, work: Work) -> Fit:
        data, rng = work.data, np.random.default_rng(work.seed)
        loss = data.loss(work.split.train, log_link=True).least_squares
        inputs = dense_inputs(work, self._ramps, high_cardinality(work))
        inputs = without_free_ramps(data, inputs, self.monotone, self._ramps)
        directions = feature_directions(data, inputs.names, self.monotone, self._ramps)
        is_free, signs = directions == 0, directions[directions != 0]
        mean_row = inputs.train.mean(axis=0)
        targets, weights = loss.targets(data.y[work.split.train]), data.shares_of(work.split.train)
        mean_target = np.average(targets, axis=0, weights=weights)
        X, targets = inputs.train - mean_row, targets - mean_target
        constrained = X[:, ~is_free]
        first_slopes = signed_least_squares(constrained, targets, weights, signs)
        targets -= constrained @ first_slopes
        rows = _Rows(X * is_free, targets.astype(np.float32), weights, constrained)
        unscale = Affine(
            np.full(len(mean_target), loss.scale), mean_target * loss.scale + loss.shift
        )

        stretch = self._pilot_stretch(work, rows)
        rows = rows.take(rng.permutation(len(targets))[: self.max_rows])
        stretches = islice(self._stretches(rows), PASSES) if stretch is None else [stretch]
        stopper = Stopper[Machine](work, loss, patience=1, tolerance=0.003)
        for stretch in stretches:
            matrix = floats(stretch) * is_free[:, None]
            step: Step
            if is_free.all():
                step = self._on_centres(rows, stretch, rng)
            else:
                step, slopes = self._with_lines(rows, stretch, rng, first_slopes, signs)
                matrix = np.column_stack([matrix, np.eye(len(matrix))[:, ~is_free] @ slopes])
            machine = Linear(matrix, -mean_row @ matrix), chain(step, unscale, loss.inverse_link)
            if not stopper.goes_on(partial(chain(*machine), floats(inputs.held_out)), machine):
                break
        return stopper.result(SplitModel(stopper.model, inputs.names, loss))

    def _pilot_stretch(self, work: Work, rows: _Rows) -> Array | None:
        """A solve's cost grows with the cube of the rows, so many learn their distance on a few."""
        folds = work.data.layout.take(work.split.train).cross_fits(count=4, seed=work.seed)
        if len(rows.X) < LEAST_ROWS_FOR_A_PILOT or not folds:
            return None
        rng = np.random.default_rng(work.seed)
        fitted, judged = (rows.take(rng.permutation(side)[:PILOT_ROWS]) for side in folds[-1])
        stretch = best = self._first_stretch(fitted)
        least_error = np.inf
        for _ in range(PASSES):
            machine = self._on_rows(fitted, stretch)
            errors = np.square(machine(judged.X @ stretch) - judged.targets).sum(axis=1)
            if judged.weights @ errors > PILOT_TOLERANCE * least_error:
                break
            least_error, best = min(judged.weights @ errors, least_error), stretch
            stretch = self._next_stretch(fitted, stretch, machine)
        return best

    def _stretches(self, rows: _Rows) -> Iterator[Array]:
        stretch = self._first_stretch(rows)
        while True:
            yield stretch
            stretch = self._next_stretch(rows, stretch, self._on_rows(rows, stretch))

    def _first_stretch(self, rows: _Rows) -> Array:
        stretch = whitening(rows.X, self.whiten)
        return rows.normalised(np.eye(rows.X.shape[1]) if stretch is None else stretch)

    def _next_stretch(self, rows: _Rows, stretch: Array, machine: KernelMachine) -> Array:
        """A root of the mean outer product of the machine's gradients at its first points."""
        points, solution = machine.points.T[:GRADIENT_ROWS], machine.weights
        slopes = machine.similarities(points)
        if self.kernel == "laplace":
            slopes /= 1e-6 - np.log(slopes + 1e-30)  # In proportion to the distances.
        np.fill_diagonal(slopes, 0)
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
        kept = np.flatnonzero(values >= min(LEAST_CHANGE, values[-1]))[-MAX_DIRECTIONS:]
        return rows.normalised(vectors[:, kept] * values[kept] ** self.power)

    def _unfitted(self, points: Array) -> KernelMachine:
        return KernelMachine(points.T, np.empty(0), self.kernel, 1 / self.bandwidth, CUSP_OFFSET)

    def _on_rows(self, rows: _Rows, stretch: Array) -> KernelMachine:
        """The exact solution. It holds the rows, so it serves only to learn the distance."""
        points = rows.X @ stretch
        machine = self._unfitted(points)
        solution = _solve(machine.similarities(points), self.ridge / rows.weights, rows.targets)
        return replace(machine, weights=solution)

    def _on_centres(self, rows: _Rows, stretch: Array, rng: np.random.Generator) -> KernelMachine:
        points = rows.X @ stretch
        centres = np.vstack([_neighbour_means(rng.permutation(points)) for _ in range(GROUPINGS)])
        machine = self._unfitted(floats(centres))
        similarities = machine.similarities(floats(points))
        # What the nearest centre cannot say of a row counts as noise, as in FITC.
        noise = self.ridge / rows.weights + UNEXPLAINED_NOISE * (1 - similarities.max(axis=1) ** 2)
        roots = np.sqrt(noise)[:, None]
        similarities /= roots
        normal = similarities.T @ similarities + machine.similarities(floats(centres))
        # Centres that coincide would make the equations singular.
        solution = _solve(normal, 1e-12 * normal.trace(), similarities.T @ (rows.targets / roots))
        return replace(machine, points=floats(centres.T), weights=floats(solution))

    def _with_lines(
        self, rows: _Rows, stretch: Array, rng: np.random.Generator, first: Array, signs: Array
    ) -> tuple[Step, Array]:
        """A step that adds its last input to a kernel of the others, and that input's slopes.

        The slopes explain what the kernel leaves of the targets by what it leaves of the
        constrained features (Speckman, 1988).
        """
        both = np.column_stack([rows.targets + rows.constrained @ first, rows.constrained])
        machine = self._on_centres(replace(rows, targets=both), stretch, rng)
        left = both - machine(floats(rows.X @ stretch))
        slopes = signed_least_squares(left[:, 1:], left[:, :1], rows.weights, signs)
        machine = replace(machine, weights=machine.weights @ np.vstack([1, -slopes]))
        size = stretch.shape[1]
        terms = concat(chain(select(range(size)), machine), select([size]))
        return chain(terms, Mix(np.ones(2))), slopes

    def assemble(self, data: Data, models: Sequence[SplitModel[Machine]], rows: Array) -> Step:
        shared, steps = SharedInputs(data, models, rows, self._ramps), []
        for model in models:
            projection, rest = model.parameters
            weights = shared.widened(model, projection.weights)
            steps.append(chain(replace(projection, weights=weights), rest))
        return chain(shared.step, average(*steps))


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


def _solve(matrix: Array, ridge: Array, targets: Array) -> Array:
    diagonal = matrix.diagonal().copy()
    try:
        np.fill_diagonal(matrix, diagonal + ridge)
        factor = cho_factor(matrix.T, lower=True, check_finite=False)
    except np.linalg.LinAlgError:  # Rounding outweighed the ridge.
        np.fill_diagonal(matrix, diagonal + np.maximum(30 * ridge, 0.1))
        factor = cho_factor(matrix.T, lower=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)
