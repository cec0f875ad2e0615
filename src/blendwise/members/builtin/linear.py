"""A penalised linear model on piecewise numbers, one-hot categories and their crosses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from ...runtime.arrays import Array, floats
from ...runtime.rows import is_sparse
from ...runtime.steps import Linear, Mix, Step, chain, concat
from ..base import Data, Fit, Learner, Work
from .encoding import Cross, cells, lookup
from .preprocessing import plain, smooth
from .scale import scale_for
from .stopping import Stopper

F = np.float32
RAMPS = 8
CROSSED_COLUMNS = 10
MOST_ROWS = 100_000
CACHED_CELLS = 32_000
# Crosses are mostly noise, so their one-hot columns are smaller, which penalises them more.
CROSS_SIZE = 0.4


@dataclass(frozen=True)
class Additive(Learner):
    """The penalty falls step by step, and the held-out rows say when to stop."""

    crossing: bool = False

    def cost(self, data: Data, rows: int) -> float:
        return (0.01 + 3e-6 * min(rows, MOST_ROWS)) * (1 + 3 * self.crossing) * data.task.width**0.5

    def _crosses(self, data: Data) -> list[Cross]:
        table = plain(data)
        singles: list[Cross] = [(int(column),) for column in table.crowded]
        if not self.crossing:
            return singles
        richest = sorted(
            table.categories[np.argsort(-table.levels, kind="stable")[:CROSSED_COLUMNS]].tolist()
        )
        return singles + list(combinations(richest, 2))

    def _sparse(self, data: Data) -> Any:
        """The columns that are kept sparse: a sparse table itself, or one for each cell."""
        if is_sparse(data.matrix):
            return data.matrix.multiply(1 / _sparse_unit(data)).tocsr().astype(F)
        blocks = [sparse.csr_matrix((len(data.y), 0), dtype=F)]
        for cross in self._crosses(data):
            table = cells(data, cross)
            sizes = (table.counts > 1)[table.of_row] * F(CROSS_SIZE ** (len(cross) - 1))
            blocks.append(sparse.csr_matrix((sizes, table.of_row, np.arange(len(sizes) + 1))))
        joined = sparse.hstack(blocks, format="csr")
        joined.eliminate_zeros()
        return joined

    def fit(self, work: Work) -> Fit:
        data, scale = work.data, scale_for(work.data, True)
        rows, held_out = (
            work.split.train[:: 1 + len(work.split.train) // MOST_ROWS],
            work.split.held_out,
        )
        dense, thin = self._dense(data), data.shared(("sparse", self), lambda: self._sparse(data))
        problem = _Problem(work, rows, dense[rows], thin[rows])
        dense, thin = dense[held_out], thin[held_out]

        def predict(intercept: Array, weights: Array, thin_weights: Array) -> Array:
            return scale.predict(dense @ weights + thin @ thin_weights + intercept)

        stopper = Stopper(work, patience=1, tolerance=1e-3)
        for penalty in (30 if data.task.n_classes else 200) * 0.25 ** np.arange(7):
            model = problem.solve(penalty)
            if not stopper.goes_on(partial(predict, *model), model):
                break
        return stopper.result(stopper.model)

    def _dense(self, data: Data) -> Array:
        return (
            np.empty((len(data.y), 0), F) if is_sparse(data.matrix) else smooth(data, RAMPS).matrix
        )

    def assemble(self, data: Data, models: Sequence[tuple[Array, ...]], rows: Array) -> Step:
        intercept, weights, thin = (
            floats(np.mean(each, axis=0)) for each in zip(*models, strict=True)
        )
        ending = scale_for(data, True).ending
        if is_sparse(data.matrix):
            return chain(Linear(thin / _sparse_unit(data), intercept), ending)
        line, crosses = (
            chain(smooth(data, RAMPS).step, Linear(weights, intercept)),
            self._crosses(data),
        )
        if not crosses:
            return chain(line, ending)
        values = np.split(thin, np.cumsum([len(cells(data, cross).keys) for cross in crosses])[:-1])
        sized = [v * CROSS_SIZE ** (len(c) - 1) for v, c in zip(values, crosses, strict=True)]
        return chain(
            concat(line, lookup(data, crosses, sized)), Mix(np.ones(1 + len(crosses))), ending
        )


def _sparse_unit(data: Data) -> float:
    return float(np.sqrt(np.mean(np.square(data.matrix.data)))) if data.matrix.data.any() else 1.0


class _Problem:
    """L-BFGS in coordinates that undo the columns' correlations, so that it needs few steps."""

    def __init__(self, work: Work, rows: Array, dense: Array, thin: Any) -> None:
        self.work, self.scale = work, scale_for(work.data, True)
        weights = work.data.shares_of(rows)
        self.shares = weights.astype(F)[:, None]
        self.targets, self.centre = self.scale.targets[rows], dense.mean(axis=0)
        self.dense, self.thin, self.thin_turned = dense - self.centre, thin, thin.T.tocsr()
        usual = np.average(self.targets, axis=0, weights=weights)[None]
        self.stiffness = (
            float(np.mean(usual * (1 - usual))) + 1e-4 if work.data.task.n_classes else 1.0
        )
        singular, self.axes = _principal(self.dense)
        self.spreads = np.concatenate(
            [[len(rows)], singular, np.asarray(thin.power(2).sum(axis=0)).ravel()]
        )
        self.point = np.zeros((len(self.spreads), len(usual[0])))
        self.point[0] = self.scale.usual_score(self.targets, weights)

    def _parts(self, point: Array) -> tuple[Array, Array, Array]:
        split = 1 + self.axes.shape[1]
        return point[0].astype(F), self.axes @ point[1:split].astype(F), point[split:].astype(F)

    def _assess(self, point: Array, penalty: float) -> tuple[float, Array]:
        intercept, weights, thin_weights = self._parts(point)
        errors = self.dense @ weights
        if len(thin_weights):
            errors += self.thin @ thin_weights
        loss, size = 0.0, max(1, CACHED_CELLS // len(intercept))
        # Each block of scores is replaced by its errors, without leaving the processor's cache.
        for rows in (slice(start, start + size) for start in range(0, len(errors), size)):
            scores, targets = floats(errors[rows] + intercept), self.targets[rows]
            means = self.scale.means(scores)
            loss += float((self.scale.losses(scores, means, targets) * self.shares[rows]).sum())
            # Errors too small for single precision would be denormal numbers, which are slow.
            errors[rows] = means + 1e-20
            errors[rows] -= targets
            errors[rows] *= self.shares[rows]
        slope = np.vstack(
            [errors.sum(axis=0), self.axes.T @ (self.dense.T @ errors), self.thin_turned @ errors]
        )
        slope[1:] += penalty * point[1:]
        return loss + float(penalty * np.square(point[1:]).sum() / 2), slope

    def solve(self, penalty: float) -> tuple[Array, Array, Array]:
        units = (self.stiffness * self.spreads + penalty)[:, None] ** -0.5

        def objective(flat: Array) -> tuple[float, Array]:
            loss, slope = self._assess(flat.reshape(self.point.shape) * units, penalty)
            return loss, (slope * units).ravel()

        def watch(intermediate_result: Any) -> None:
            if self.work.deadline.expired():
                raise StopIteration

        options = {"maxiter": 20, "ftol": 2e-5, "maxcor": 6}
        start = (self.point / units).ravel()
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", options=options, callback=watch
        )
        self.point = found.x.reshape(self.point.shape) * units
        intercept, weights, thin_weights = self._parts(self.point)
        return intercept - self.centre @ weights, weights, thin_weights


def _principal(dense: Array) -> tuple[Array, Array]:
    """The sums of squares along the principal axes, and the axes as columns."""
    if dense.shape[1] > len(dense):
        _, singular, axes = np.linalg.svd(dense, full_matrices=False)
        return singular**2, axes.T
    values, axes = np.linalg.eigh(dense.T @ dense)
    return np.maximum(values, 0), axes
