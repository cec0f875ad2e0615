"""A penalised linear model on piecewise numbers, one-hot categories and their crosses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize

from ...runtime.arrays import Array, floats
from ...runtime.rows import is_sparse
from ...runtime.steps import Linear, Mix, Step, chain, concat
from ...task.losses import Loss
from ..base import Data, Fit, Learner, Work
from .encoding import Cross, cells, lookup
from .inputs import Inputs, SharedInputs, SplitModel, averaged, dense_inputs, high_cardinality
from .monotone import Directions, feature_directions, weight_bounds
from .preprocessing import STRAIGHT, is_common, split_table
from .stopping import Stopper

RAMPS = 8
CROSSED_COLUMNS = 10
MAX_ROWS = 100_000
CACHED_CELLS = 32_000
# An axis with less than this share of the widest one's sum of squares is rounding error.
ROUNDING = 1e-6
PENALTIES = 200 * 0.25 ** np.arange(7)
# Crosses are mostly noise, so their one-hot columns are smaller, which penalises them more.
CROSS_SIZE = 0.4
# Features with bounds stay correlated, so L-BFGS needs more steps with them.
MAX_STEPS, MAX_STEPS_WITH_BOUNDS = 20, 60


class Coefficients(NamedTuple):
    """`sparse` is for the columns of a sparse table, or else for each cell of the `crosses`."""

    intercept: Array
    dense: Array
    sparse: Array
    crosses: Sequence[Cross] = ()


@dataclass(frozen=True)
class Additive(Learner):
    """A ridge-penalised linear model. The penalty falls until the held-out rows say to stop.

    With `crossing`, it has a coefficient for each cell of each pair of the richest categories.
    If `straight`, it is a plain line in each number, which goes on beyond the training rows.
    """

    crossing: bool = False
    straight: bool = False
    monotone: Directions = ()

    @property
    def _ramps(self) -> int:
        return STRAIGHT if self.straight else RAMPS

    def cost(self, data: Data, rows: int) -> float:
        return (0.01 + 3e-6 * min(rows, MAX_ROWS)) * (1 + 3 * self.crossing) * data.task.width**0.5

    def _crosses(self, work: Work) -> list[Cross]:
        levels = split_table(work.data, work.split.train).levels if self.crossing else {}
        richest = sorted(levels, key=lambda column: -len(levels[column]))[:CROSSED_COLUMNS]
        return high_cardinality(work) + list(combinations(sorted(richest), 2))

    def _dense_inputs(self, work: Work) -> Inputs:
        return dense_inputs(work, self._ramps)

    def fit(self, work: Work) -> Fit:
        data, split, crosses = work.data, work.split, self._crosses(work)
        if is_sparse(data.matrix):
            no_columns = np.empty((len(data.y), 0), np.float32)
            dense = Inputs([], no_columns[split.train], no_columns[split.held_out])
            matrix = (data.matrix / _sparse_unit(data)).astype(np.float32)
            sparse_train, sparse_held_out = matrix[split.train], matrix[split.held_out]
        else:
            dense = self._dense_inputs(work)
            sparse_train, sparse_held_out = _one_hot_cells(work, crosses)
        loss = data.loss(split.train, log_link=not self.straight)
        some = slice(None, None, 1 + len(split.train) // MAX_ROWS)
        directions = feature_directions(data, dense.names, self.monotone, self._ramps)
        problem = PenalisedProblem(
            work, loss, split.train[some], dense.train[some], sparse_train[some], directions
        )

        def predict(model: Coefficients) -> Array:
            scores = dense.held_out @ model.dense + sparse_held_out @ model.sparse
            return loss.predict(scores + model.intercept)

        stopper = Stopper[Coefficients](work, loss, patience=1, tolerance=1e-3)
        for penalty in loss.typical_curvature * PENALTIES:
            model = problem.solve(penalty)
            if not stopper.goes_on(partial(predict, model), model):
                break
        intercept, *weights = (floats(each) * loss.scale for each in stopper.model[:3])
        model = Coefficients(intercept + loss.shift, weights[0], weights[1], crosses)
        return stopper.result(SplitModel(model, dense.names, loss))

    def assemble(self, data: Data, models: Sequence[SplitModel[Coefficients]], rows: Array) -> Step:
        return averaged(models, partial(_merged, data, rows, self._ramps))


def _merged(data: Data, rows: Array, ramps: int, models: list[SplitModel[Coefficients]]) -> Step:
    fitted = [model.parameters for model in models]
    intercept = np.mean([each.intercept for each in fitted], axis=0)
    if is_sparse(data.matrix):
        weights = np.mean([each.sparse for each in fitted], axis=0)
        return Linear(weights / _sparse_unit(data), intercept)
    shared = SharedInputs(data, models, rows, ramps)
    weights = np.mean([shared.widened(model, model.parameters.dense) for model in models], axis=0)
    by_cell: dict[Cross, Array] = {}
    for each in fitted:
        ends = np.cumsum([len(cells(data, cross).keys) for cross in each.crosses], dtype=int)
        for cross, values in zip(each.crosses, np.split(each.sparse, ends)[:-1], strict=True):
            by_cell[cross] = by_cell.get(cross, 0) + values * _cell_size(cross) / len(models)
    line = chain(shared.features, Linear(weights, intercept))
    if not by_cell:
        return chain(shared.prepare, line)
    terms = concat(line, lookup(data, by_cell))
    return chain(shared.prepare, terms, Mix(np.ones(1 + len(by_cell))))


def _cell_size(cross: Cross) -> float:
    return CROSS_SIZE ** (len(cross) - 1)


def _one_hot_cells(work: Work, crosses: Sequence[Cross]) -> tuple[Any, Any]:
    """A column for each cell. A rare cell's is empty in training, so its coefficient stays 0."""
    data, train, held_out = work.data, work.split.train, work.split.held_out
    rows, layout = np.append(train, held_out), data.layout.take(train)
    blocks = [sparse.csr_array((len(rows), 0), dtype=np.float32)]
    for cross in crosses:
        table = cells(data, cross)
        values = np.full(len(rows), _cell_size(cross), np.float32)
        values[: len(train)] *= is_common(layout, table.of_row[train])
        entries = (values, table.of_row[rows], np.arange(len(rows) + 1))
        blocks.append(sparse.csr_array(entries, shape=(len(rows), len(table.keys))))
    joined = sparse.hstack(blocks, format="csr")
    joined.eliminate_zeros()
    return joined[: len(train)], joined[len(train) :]


def _sparse_unit(data: Data) -> float:
    return float(np.sqrt(np.mean(np.square(data.matrix.data)))) if data.matrix.data.any() else 1.0


class PenalisedProblem:
    """L-BFGS in coordinates that undo the columns' correlations, so that it needs few steps.

    A `point` has a row for the intercept, each principal axis of `dense`, and each sparse column.
    A column of `dense` that has one of the `directions` is an axis of its own, with a bound.
    """

    def __init__(
        self, work: Work, loss: Loss, rows: Array, dense: Array, sparse: Any, directions: Array
    ) -> None:
        self.deadline, self.loss = work.deadline, loss
        weights, self.targets = work.data.shares_of(rows), loss.targets(work.data.y[rows])
        self.weights = weights.astype(np.float32)[:, None]
        self.centre = dense.mean(axis=0)
        self.dense, self.sparse, self.transposed = dense - self.centre, sparse, sparse.T.tocsr()
        dense_squares, self.axes = _principal_apart(self.dense, directions != 0)
        sparse_squares = np.asarray(sparse.power(2).sum(axis=0)).ravel()
        squares = np.concatenate([[len(rows)], dense_squares, sparse_squares])
        self.curvatures = loss.curvature(self.targets, weights) * squares
        self.point = np.zeros((len(squares), self.targets.shape[1]))
        self.point[0] = loss.best_constant(self.targets, weights)
        self.bounds = None
        if directions.any():
            signs = np.zeros(len(squares))
            signs[1 : 1 + np.count_nonzero(directions)] = directions[directions != 0]
            self.bounds = Bounds(*weight_bounds(signs))

    def _coefficients(self, point: Array) -> Coefficients:
        point, end = point.astype(np.float32), 1 + self.axes.shape[1]
        return Coefficients(point[0], self.axes @ point[1:end], point[end:])

    def _loss_and_gradient(self, point: Array, penalty: float) -> tuple[float, Array]:
        model = self._coefficients(point)
        errors = self.dense @ model.dense
        if len(model.sparse):
            errors += self.sparse @ model.sparse
        total, size = 0.0, max(1, CACHED_CELLS // len(model.intercept))
        # Each block of scores is replaced by its errors, without leaving the processor's cache.
        for rows in (slice(start, start + size) for start in range(0, len(errors), size)):
            scores, targets = floats(errors[rows] + model.intercept), self.targets[rows]
            means = self.loss.means(scores)
            losses = self.loss.row_losses(scores, means, targets)
            total += float((losses * self.weights[rows]).sum())
            # Errors too small for single precision would be denormal numbers, which are slow.
            errors[rows] = self.loss.gradient(means, targets) + 1e-20
            errors[rows] *= self.weights[rows]
        gradient = np.vstack(
            [errors.sum(axis=0), self.axes.T @ (self.dense.T @ errors), self.transposed @ errors]
        )
        gradient[1:] += penalty * point[1:]
        return float(total + penalty * np.square(point[1:]).sum() / 2), gradient

    def solve(self, penalty: float) -> Coefficients:
        units = (self.curvatures + penalty)[:, None] ** -0.5

        def objective(flat: Array) -> tuple[float, Array]:
            loss, gradient = self._loss_and_gradient(flat.reshape(len(units), -1) * units, penalty)
            return loss, (gradient * units).ravel()

        def watch(intermediate_result: Any) -> None:
            if self.deadline.expired():
                raise StopIteration

        steps = MAX_STEPS if self.bounds is None else MAX_STEPS_WITH_BOUNDS
        options = {"maxiter": steps, "ftol": 2e-5, "maxcor": 6}
        start = (self.point / units).ravel()
        found = minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=self.bounds,
            options=options,
            callback=watch,
        )
        self.point = found.x.reshape(self.point.shape) * units
        model = self._coefficients(self.point)
        return model._replace(intercept=model.intercept - self.centre @ model.dense)


def _principal_apart(dense: Array, apart: Array) -> tuple[Array, Array]:
    """The columns that are kept `apart`, as they are, and then the others' principal axes."""
    if not apart.any():
        return _principal(dense)
    squares, axes = _principal(dense[:, ~apart])
    joined = np.zeros((len(apart), apart.sum() + len(squares)), axes.dtype)
    joined[np.argsort(~apart, kind="stable")] = block_diag(np.eye(apart.sum()), axes)
    return np.append(np.square(dense[:, apart]).sum(axis=0), squares), joined


def _principal(dense: Array) -> tuple[Array, Array]:
    """The sums of squares along the principal axes, and the axes as columns."""
    if dense.shape[1] > len(dense):
        # The rows' inner products give the same axes several times sooner than an SVD.
        values, of_rows = np.linalg.eigh(dense @ dense.T)
        kept = values > ROUNDING * values[-1]
        return values[kept], dense.T @ (of_rows[:, kept] / np.sqrt(values[kept]))
    values, axes = np.linalg.eigh(dense.T @ dense)
    return np.maximum(values, 0), axes
