"""Extremely randomised trees whose leaves are then fitted all together.

A forest of one-row leaves is good at recalling near neighbours, but each leaf gives a row away.
Here every leaf has several rows. The detail comes back through a ridge-penalised linear model on
the leaves of all trees, as in the globally refined forest (Ren and others, 2015).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor

from ...runtime.arrays import Array, floats
from ...runtime.steps import Clip, Step, chain
from ...runtime.trees import Trees, average_trees
from ...table.values.levels import MIN_ROWS
from ..base import Data, Fit, Learner, Work
from ..convert.trees import sklearn_nodes
from .inputs import SharedInputs, SplitModel, averaged, high_cardinality, tree_inputs
from .linear import Coefficients, PenalisedProblem
from .preprocessing import split_table
from .stopping import Stopper

PENALTIES = 10 * 0.3 ** np.arange(7)
# A tree's leaves hold at most about this many numbers, so large tables get larger leaves.
MAX_TREE_VALUES = 30_000
# A split tries random cuts in at most this many columns.
MAX_TRIED_COLUMNS = 16
# The trees compare in single precision.
WITHIN_SINGLE_PRECISION = Clip(-1e35, 1e35)


@dataclass(frozen=True)
class RefinedForest(Learner):
    """A forest of so many `trees`, in which each split tries a share of the columns."""

    trees: int = 50
    column_share: float = 0.6

    def cost(self, data: Data, rows: int) -> float:
        return self.trees * (5e-4 + 1e-7 * rows * (self._tried_columns(data) + data.task.width))

    def _tried_columns(self, data: Data) -> int:
        columns = len(split_table(data).columns)
        return min(round(self.column_share * columns), MAX_TRIED_COLUMNS) or 1

    def fit(self, work: Work) -> Fit:
        data, rows = work.data, work.split.train
        loss, inputs = data.loss(rows), tree_inputs(work, crosses=high_cardinality(work))
        train, held_out = (
            np.ascontiguousarray(WITHIN_SINGLE_PRECISION(side), dtype=np.float32)
            for side in (inputs.train, inputs.held_out)
        )
        trees = self._grow(work, train, loss.targets(data.y[rows]))

        # A small leaf says more about its rows than a large one, so it is penalised less.
        leaves = _leaf_indicators(trees, train)
        scales = (np.maximum(leaves.sum(axis=0), 1) * leaves.shape[1] / len(rows)) ** -0.5
        design = (leaves * scales).astype(np.float32).tocsr()
        problem = PenalisedProblem(work, loss, rows, train[:, :0], design, np.empty(0))
        held_out_design = _leaf_indicators(trees, held_out) * scales

        def predict(model: Coefficients) -> Array:
            return loss.predict(held_out_design @ model.sparse + model.intercept)

        stopper = Stopper[Coefficients](work, loss, patience=1, tolerance=1e-3)
        for penalty in loss.typical_curvature * PENALTIES:
            model = problem.solve(penalty)
            if not stopper.goes_on(partial(predict, model), model):
                break
        nodes = replace(
            sklearn_nodes(trees),
            leaf_values=stopper.model.sparse * scales[:, None] * loss.scale,
            base=floats(stopper.model.intercept) * loss.scale + loss.shift,
        )
        return stopper.result(SplitModel(nodes.as_step(single_precision=True), inputs.names, loss))

    def _grow(self, work: Work, X: Array, targets: Array) -> list[ExtraTreeRegressor]:
        leaf_rows = max(MIN_ROWS, targets.size // MAX_TREE_VALUES)
        generator, trees = np.random.RandomState(work.seed), []
        for _ in range(self.trees):
            tree = ExtraTreeRegressor(
                min_samples_leaf=leaf_rows,
                max_features=self._tried_columns(work.data),
                random_state=generator,
            )
            trees.append(tree.fit(X, targets, work.data.weights_of(work.split.train)))
            if work.deadline.expired():
                break
        return trees

    def assemble(self, data: Data, models: Sequence[SplitModel[Trees]], rows: Array) -> Step:
        shared = SharedInputs(data, models, rows)

        def merge(group: list[SplitModel[Trees]]) -> Step:
            return average_trees([each.parameters.reading(shared.places(each)) for each in group])

        return chain(shared.step, WITHIN_SINGLE_PRECISION, averaged(models, merge))


def _leaf_indicators(trees: Sequence[ExtraTreeRegressor], X: Array) -> Any:
    """A sparse matrix with a column for each leaf, tree by tree, and a 1 where a row falls."""
    is_leaf = [each.tree_.children_left < 0 for each in trees]
    roots = np.cumsum([0, *map(len, is_leaf[:-1])])
    nodes = np.column_stack([each.tree_.apply(X) for each in trees]) + roots
    leaves_so_far = np.concatenate(is_leaf).cumsum()
    row_starts = np.arange(len(X) + 1) * len(trees)
    entries = (np.ones(nodes.size, np.float32), leaves_so_far[nodes.ravel()] - 1, row_starts)
    return sparse.csr_array(entries, shape=(len(X), leaves_so_far[-1]))
