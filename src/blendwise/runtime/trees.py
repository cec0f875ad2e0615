"""Tree ensembles from any library, in one layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, indices, require, within
from .batch_traversal import BY_NODE, batch_layout
from .rows import dense_columns
from .steps import Step
from .threads import LANES, in_batches, in_threads
from .traversal import BY_ROW, Nodes, row_layout, traverse_in_numpy

# Trees of more moves are quicker to traverse by row than by node. Few rows afford fewer moves.
MAX_MOVES, MAX_MOVES_A_ROW = 800, 3
# Below this, most lanes of a traversal by node would be empty.
MIN_ROWS_BY_NODE = LANES // 4
# A path is one row through one tree. NumPy takes so long for a call, and for each path.
NUMPY_SECONDS, NUMPY_SECONDS_A_PATH = 0.001, 1.5e-7
MAX_PATHS_IN_NUMPY = 200_000
# From so many paths, which take a millisecond or two, threads pay.
PATHS_FOR_THREADS_BY_ROW, PATHS_FOR_THREADS_BY_NODE = 100_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Trees(Nodes, Step):
    """A tree ensemble as a step. With `single_precision`, rows are first rounded to that."""

    single_precision: bool

    def __call__(self, X: Any) -> Array:
        X = dense_columns(X, self.columns)
        if self.single_precision:
            X = X.astype(np.float32).astype(np.float64)
        paths = len(X) * len(self.roots)
        seconds = NUMPY_SECONDS + NUMPY_SECONDS_A_PATH * paths
        if self._goes_by_node(len(X), seconds):
            traverse, in_parallel = self._by_node, paths > PATHS_FOR_THREADS_BY_NODE
        elif BY_ROW.pays(seconds):
            traverse, in_parallel = self._by_row, paths > PATHS_FOR_THREADS_BY_ROW
        else:
            rows = max(MAX_PATHS_IN_NUMPY // len(self.roots), 1)
            return in_batches(self._in_numpy, X, rows) + self.base
        return (in_threads(traverse, X) if in_parallel else traverse(X)) + self.base

    def _goes_by_node(self, rows: int, numpy_seconds: float) -> bool:
        """Work by node grows with a tree's nodes, and work by row with its depth."""
        if rows < MIN_ROWS_BY_NODE or self.values.shape[1] > 1:
            return False
        affordable_moves = len(self.roots) * min(MAX_MOVES, MAX_MOVES_A_ROW * rows)
        # The layout takes a while to make, so it is asked last.
        if len(self.left) // 2 > affordable_moves or not BY_NODE.pays(numpy_seconds):
            return False
        return bool(self._batch_layout) and len(self._batch_layout[0]) <= affordable_moves

    def _by_node(self, X: Array) -> Array:
        sums = np.zeros((len(self.base), len(X)))
        BY_NODE(np.ascontiguousarray(X.T), sums, *self._batch_layout)
        return sums.T

    def _by_row(self, X: Array) -> Array:
        sums = np.zeros((len(X), len(self.base)))
        BY_ROW(np.ascontiguousarray(X), sums, *self._row_layout)
        return sums

    def _in_numpy(self, X: Array) -> Array:
        sums = np.zeros((len(X), len(self.base)))
        traverse_in_numpy(X, sums, *self._row_layout)
        return sums

    @cached_property
    def _batch_layout(self) -> tuple[Array, ...]:
        return batch_layout(self)

    @cached_property
    def _row_layout(self) -> tuple[Array, ...]:
        return row_layout(self)

    def width(self, inputs: int) -> int:
        nodes = len(self.left)
        require(len(self.feature) == len(self.threshold) == len(self.slot) == nodes, "uneven nodes")
        require(len(self.columns) and within(self.columns, inputs), "trees read a bad column")
        require(len(self.levels) == len(self.columns), "trees have the wrong number of levels")
        require(within(self.levels, 8 * len(self.sets) + 1), "trees have too many levels")
        require(within(self.feature, 2 * len(self.columns)), "a node reads a bad feature")
        tree_sizes = np.diff(self.roots, append=nodes)
        require(len(tree_sizes) > 0, "there are no trees")
        require(len(self.output) == len(tree_sizes), "each tree needs an output")
        require(self.roots[0] == 0 and tree_sizes.min() > 0, "roots must start at 0 and increase")
        require(within(self.output, len(self.base) - self.values.shape[1] + 1), "bad tree outputs")
        position = np.arange(nodes, dtype=np.int32)
        leaves = self.left == position
        # Children lie after their parent and in its tree, so every path ends there.
        last = np.repeat(self.roots + tree_sizes - 1, tree_sizes)
        has_later_children = (self.left > position) & (self.left < last)
        require((leaves | has_later_children).all(), "bad children")
        require(((self.threshold == np.inf) | ~leaves).all(), "a leaf has a threshold")
        require(within(self.slot[leaves], len(self.values)), "a leaf has no value")
        by_set = ~leaves & (self.slot >= 0)
        last_bit = self.levels[self.feature[by_set] // 2].astype(np.int64) + 1
        require(within(self.slot[by_set] + last_bit // 8, len(self.sets)), "a set is out of range")
        return len(self.base)

    def reading(self, columns: Any) -> Trees:
        """The same trees, for an input in which their column i has moved to `columns[i]`."""
        return replace(self, columns=indices(np.asarray(columns)[self.columns]))


def average_trees(ensembles: Sequence[Trees]) -> Trees:
    """One ensemble whose output is the mean of the outputs of all."""
    if len(ensembles) == 1:
        return ensembles[0]
    # A column stands once for each count of levels, as sets are laid out by that count.
    uses = [np.column_stack([each.columns, each.levels]) for each in ensembles]
    shared, places = np.unique(np.concatenate(uses), axis=0, return_inverse=True)
    roots, feature, left, slot = [], [], [], []
    columns = nodes = values = sets = 0
    for each in ensembles:
        leaves = each.left == np.arange(len(each.left))
        roots.append(each.roots + nodes)
        left.append(each.left + nodes)
        feature.append(2 * places.ravel()[columns + each.feature // 2] + each.feature % 2)
        slot.append(np.where(each.slot < 0, -1, each.slot + np.where(leaves, values, sets)))
        columns, nodes = columns + len(each.columns), nodes + len(each.left)
        values, sets = values + len(each.values), sets + len(each.sets)
    return Trees(
        columns=indices(shared[:, 0]),
        levels=indices(shared[:, 1]),
        roots=indices(np.concatenate(roots)),
        output=np.concatenate([each.output for each in ensembles]),
        feature=indices(np.concatenate(feature)),
        threshold=np.concatenate([each.threshold for each in ensembles]),
        left=indices(np.concatenate(left)),
        slot=indices(np.concatenate(slot)),
        sets=np.concatenate([each.sets for each in ensembles]),
        values=np.concatenate([each.values for each in ensembles]) / len(ensembles),
        base=np.mean([each.base for each in ensembles], axis=0),
        single_precision=ensembles[0].single_precision,
    )
