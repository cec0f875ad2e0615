"""Tree ensembles from any library, in one layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Bytes, Indices, Matrix, Vector, indices, require, within
from .batch_traversal import LANES, SIEVE, sieve_layout
from .rows import dense_columns
from .steps import Step
from .traversal import WALK, walk_plain

NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("left", "u4")])
# Trees of more nodes than this are quicker to walk than to sieve.
MOST_MOVES = 400


@dataclass(frozen=True, eq=False)
class Trees(Step):
    """The sum of the trees' leaves, added to `base`.

    A row goes from a node to `left`, or to `left + 1` if its value exceeds `threshold`. A leaf
    is its own `left`. Feature 2i is `columns[i]` with gaps sent left, and 2i + 1 with gaps sent
    right. A leaf's `slot` is its row of `values`, which is added to the outputs from its tree's
    `output` onward. A categorical node's `slot` is where its bits start in `sets`: one for a gap,
    one for each of its column's `levels`, and one for any other value. A set bit means right.
    """

    columns: Indices
    levels: Indices
    roots: Indices
    output: Indices
    feature: Indices
    threshold: Vector
    left: Indices
    slot: Indices
    sets: Bytes
    values: Matrix
    base: Vector
    single_precision: bool

    def __call__(self, X: Any) -> Array:
        X = dense_columns(X, self.columns)
        if self.single_precision:
            X = X.astype(np.float32).astype(np.float64)
        out = np.zeros((len(X), len(self.base)))
        walks = len(X) * len(self.roots)
        sieved = self._sieves(len(X))
        if not (SIEVE if sieved else WALK).pays(0.03 + 1.5e-7 * walks):
            walk_plain(X, out, *self._layout)
        elif sieved:
            SIEVE.run(len(X), walks > 1_000_000, X, out, *self._sieve_layout)
        else:
            WALK.run(len(X), walks > 100_000, X, out, *self._layout)
        return out + self.base

    def _sieves(self, rows: int) -> bool:
        """A sieve's work grows with a tree's nodes, and a walk's with its depth."""
        if rows < LANES // 4 or self.values.shape[1] > 1:
            return False
        affordable = MOST_MOVES * len(self.roots) * min(rows / LANES, 1)
        if len(self.left) // 2 > affordable:
            return False
        return bool(self._sieve_layout) and len(self._sieve_layout[0]) <= affordable

    @cached_property
    def _sieve_layout(self) -> tuple[Array, ...]:
        return sieve_layout(self)

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        nodes = np.empty(len(self.left), NODE)
        nodes["threshold"], nodes["feature"] = self.threshold, self.feature
        nodes["left"] = self.left
        leaves = self.left == np.arange(len(self.left))
        # Nodes without a set point at a run of clear bits, so that the walk needs no branch.
        clear = np.zeros(int(self.levels.max(initial=0)) // 8 + 2, np.uint8)
        starts = np.where(leaves | (self.slot < 0), 0, self.slot + len(clear))
        if not self.sets.size:
            starts = starts[:0]
        whole = (self.levels, self.roots, self.output, self.slot, starts)
        unsigned = [each.astype(np.uint32) for each in whole]
        return nodes, *unsigned, np.concatenate([clear, self.sets]), np.array(self.values)

    def width(self, inputs: int) -> int:
        nodes = len(self.left)
        require(len(self.feature) == len(self.threshold) == len(self.slot) == nodes, "uneven nodes")
        require(len(self.columns) and within(self.columns, inputs), "trees read a bad column")
        require(len(self.levels) == len(self.columns), "trees have the wrong number of levels")
        require(within(self.levels, 8 * len(self.sets) + 1), "trees have too many levels")
        require(within(self.feature, 2 * len(self.columns)), "a node reads a bad feature")
        sizes = np.diff(self.roots, append=nodes)
        require(
            len(self.output) == len(sizes) > 0 and sizes.min() > 0 == self.roots[0], "bad roots"
        )
        require(within(self.output, len(self.base) - self.values.shape[1] + 1), "bad tree outputs")
        position = np.arange(nodes, dtype=np.int32)
        leaves = self.left == position
        # Children lie after their parent and in its tree, so every walk ends there.
        last = np.repeat(self.roots + sizes - 1, sizes)
        require((leaves | (self.left > position) & (self.left < last)).all(), "bad children")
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
