"""Tree ensembles from any library, in one layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Bytes, Indices, Matrix, Vector, indices, is_sparse, require, within
from .kernels import Kernel
from .steps import Step

LARGEST = np.finfo(np.float64).max
NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("left", "u4")])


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
        X = X[:, self.columns].toarray() if is_sparse(X) else X.take(self.columns, axis=1)
        if self.single_precision:
            X = X.astype(np.float32).astype(np.float64)
        out = np.zeros((len(X), len(self.base)))
        walks = len(X) * len(self.roots)
        WALK.run(len(X), 0.03 + 1.5e-7 * walks, walks > 100_000, X, out, *self._layout)
        return out + self.base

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
        require(within(self.roots, nodes) and len(self.output) == len(self.roots), "bad roots")
        require(within(self.output, len(self.base) - self.values.shape[1] + 1), "bad tree outputs")
        position = np.arange(nodes, dtype=np.int32)
        leaves = self.left == position
        # Children lie after their parent, so every walk ends.
        require((leaves | (self.left > position) & (self.left < nodes - 1)).all(), "bad children")
        require(((self.threshold == np.inf) | ~leaves).all(), "a leaf has a threshold")
        require(within(self.slot[leaves], len(self.values)), "a leaf has no value")
        by_set = ~leaves & (self.slot >= 0)
        last_bit = self.levels[self.feature[by_set] // 2].astype(np.int64) + 1
        require(within(self.slot[by_set] + last_bit // 8, len(self.sets)), "a set is out of range")
        return len(self.base)

    def reading(self, columns: Any) -> "Trees":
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


def _walk(start: int, stop: int, X: Array, out: Array, *layout: Array) -> None:
    """Step many (row, tree) pairs together, without branches, and retire those at a leaf.

    The pairs do not depend on each other, so the processor overlaps their memory reads.
    Indices are unsigned because Numba tests signed ones for being negative.
    """
    nodes, levels, roots, output, slot, starts, sets, values = layout
    u = np.uint64
    stride = 2 * X.shape[1]
    block = max(1, min(stop - start, max(64, 32768 // stride), 2048))
    span = max(1, 1024 // block)
    x = np.empty(block * stride)
    bit = np.zeros(block * stride if len(starts) else 0, np.uint32)
    at = np.empty(block * span, np.uint32)
    offset = np.empty(block * span, np.uint32)
    moving = np.empty(block * span, np.uint32)
    for first in range(start, stop, block):
        rows = min(block, stop - first)
        for row in range(rows):
            for column in range(X.shape[1]):
                value, place = X[first + row, column], row * stride + 2 * column
                x[place] = value
                x[place + 1] = min(value, LARGEST) if value == value else np.inf
                if len(starts):
                    code = int(min(value, levels[column])) + 1 if value > -1 else levels[column] + 1
                    bit[place] = bit[place + 1] = code if value == value else 0
        for tree in range(0, len(roots), span):
            trees = min(span, len(roots) - tree)
            for t in range(trees):
                for row in range(rows):
                    pair = u(t * rows + row)
                    at[pair], offset[pair], moving[pair] = roots[u(tree + t)], row * stride, pair
            count = u(trees * rows)
            while count:
                still = u(0)
                for i in range(count):
                    pair = moving[i]
                    node, row_start = u(at[pair]), u(offset[pair])
                    if len(starts):
                        for _ in range(2):
                            cell = row_start + u(nodes[node].feature)
                            byte = sets[u(starts[node]) + (u(bit[cell]) >> u(3))]
                            right = (u(byte) >> (u(bit[cell]) & u(7))) & u(1)
                            node = u(nodes[node].left) + (
                                right | u(x[cell] > nodes[node].threshold)
                            )
                    else:
                        for _ in range(3):
                            cell = row_start + u(nodes[node].feature)
                            node = u(nodes[node].left) + u(x[cell] > nodes[node].threshold)
                    at[pair], moving[still] = node, pair
                    still += u(u(nodes[node].left) != node)
                count = still
            for t in range(trees):
                column = output[u(tree + t)]
                if values.shape[1] == 1:
                    for row in range(rows):
                        out[u(first + row), column] += values[slot[at[u(t * rows + row)]], 0]
                else:
                    for row in range(rows):
                        leaf = slot[at[u(t * rows + row)]]
                        for k in range(values.shape[1]):
                            out[u(first + row), u(column + k)] += values[leaf, k]


def _walk_plain(start: int, stop: int, X: Array, out: Array, *layout: Array) -> None:
    """The same walk in NumPy. It adds the leaves in the same order, so it gives the same bits."""
    nodes, levels, roots, output, slot, starts, sets, values = layout
    gaps = np.isnan(X)
    x = np.stack([X, np.where(gaps, np.inf, np.minimum(X, LARGEST))], axis=2).ravel()
    bit = np.where(gaps, 0, np.where(X > -1, np.trunc(np.fmin(X, levels)), levels) + 1)
    bit = bit.astype(np.intp).ravel()
    rows = np.repeat(np.arange(start, stop), len(roots))
    at = np.tile(roots.astype(np.intp), stop - start)
    moving = np.arange(len(at))
    while len(moving):
        node = at[moving]
        fields = nodes.take(node)
        cell = rows[moving] * (2 * X.shape[1]) + fields["feature"]
        right = x[cell] > fields["threshold"]
        if len(starts):
            code = bit[cell // 2]
            right |= (sets[starts[node] + (code >> 3)] >> (code & 7)) & 1 == 1
        at[moving] = after = fields["left"] + right
        moving = moving[after != node]
    cells, leaves = rows * out.shape[1] + np.tile(output, stop - start), slot[at]
    for k in range(values.shape[1]):
        out += np.bincount(cells + k, values[leaves, k], out.size).reshape(out.shape)


WALK = Kernel(_walk, _walk_plain)
