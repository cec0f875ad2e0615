"""Trees as arrays, and each row's path from their roots to their leaves, compiled and in NumPy."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Bytes, Indices, Matrix, Vector
from .kernels import Kernel

LARGEST = np.finfo(np.float64).max
NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("left", "u4")])
# A block of rows has about so many values, so that it stays in the cache, within these bounds.
BLOCK_VALUES, LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS = 16_384, 64, 1024
# A small block takes several trees at once, to have so many pairs of a row and a tree.
PAIRS_AT_ONCE = 512
# A pass takes each pair down so many levels. Those not yet at a leaf get so many passes at a time.
LEVELS_A_PASS, LATE_PASSES = 2, 2


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of trees whose leaves are summed and added to `base`.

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


def row_layout(trees: Nodes) -> tuple[Array, ...]:
    """The arrays that a traversal by row reads."""
    nodes = np.empty(len(trees.left), NODE)
    nodes["threshold"], nodes["feature"] = trees.threshold, trees.feature
    nodes["left"] = trees.left
    leaves = trees.left == np.arange(len(trees.left))
    # Nodes without a set point at a run of clear bits, so that the walk needs no branch.
    clear = np.zeros(int(trees.levels.max(initial=0)) // 8 + 2, np.uint8)
    starts = np.where(leaves | (trees.slot < 0), 0, trees.slot + len(clear))
    if not trees.sets.size:
        starts = starts[:0]
    whole = (trees.levels, trees.roots, trees.output, trees.slot, starts)
    unsigned = [each.astype(np.uint32) for each in whole]
    return nodes, *unsigned, np.concatenate([clear, trees.sets]), np.array(trees.values)


def _traverse_by_row(X: Array, out: Array, *layout: Array) -> None:
    """Step many (row, tree) pairs together, without branches, and retire those at a leaf.

    The pairs do not depend on each other, so the processor overlaps their memory reads. Retiring
    has loops of its own, because a store whose place depends on a walk would stall the next one.
    Indices are unsigned because Numba tests signed ones for being negative.
    """
    nodes, levels, roots, output, slot, starts, sets, values = layout
    u = np.uint64
    stride = 2 * X.shape[1]
    block = max(1, min(len(X), max(LEAST_BLOCK_ROWS, BLOCK_VALUES // stride), MOST_BLOCK_ROWS))
    span = max(1, PAIRS_AT_ONCE // block)
    x = np.empty(block * stride)
    bit = np.zeros(block * stride if len(starts) else 0, np.uint32)
    lanes = np.empty((6, block * span), np.uint32)
    leaves, row_starts, inner = lanes[0], lanes[1], lanes[2]
    late, late_starts, late_pairs = lanes[3], lanes[4], lanes[5]
    # Few walks end before the depth of a balanced tree of the usual size.
    usual_leaves = len(nodes) / len(roots) / 2
    first_passes = max(1, int(np.ceil(np.log2(usual_leaves) / LEVELS_A_PASS)))
    for first in range(0, len(X), block):
        rows = min(block, len(X) - first)
        for row in range(rows):
            for column in range(X.shape[1]):
                value, place = X[u(first + row), column], u(row * stride + 2 * column)
                x[place] = value
                x[place + u(1)] = min(value, LARGEST) if value == value else np.inf
                if len(starts):
                    code = int(min(value, levels[column])) + 1 if value > -1 else levels[column] + 1
                    bit[place] = bit[place + u(1)] = code if value == value else 0
            for t in range(span):
                row_starts[u(t * rows + row)] = row * stride
        for tree in range(0, len(roots), span):
            trees = min(span, len(roots) - tree)
            for t in range(trees):
                root = roots[u(tree + t)]
                for row in range(rows):
                    leaves[u(t * rows + row)] = root
            at, at_starts, count = leaves, row_starts, u(trees * rows)
            passes, fresh = first_passes, True
            while count:
                for _ in range(passes):
                    if len(starts):
                        for i in range(count):
                            node = u(at[i])
                            for _ in range(LEVELS_A_PASS):
                                cell = u(at_starts[i]) + u(nodes[node].feature)
                                byte = sets[u(starts[node]) + (u(bit[cell]) >> u(3))]
                                right = (u(byte) >> (u(bit[cell]) & u(7))) & u(1)
                                right |= u(x[cell] > nodes[node].threshold)
                                node = u(nodes[node].left) + right
                            at[i] = node
                    else:
                        for i in range(count):
                            node = u(at[i])
                            for _ in range(LEVELS_A_PASS):
                                cell = u(at_starts[i]) + u(nodes[node].feature)
                                node = u(nodes[node].left) + u(x[cell] > nodes[node].threshold)
                            at[i] = node
                unfinished = still = u(0)
                for i in range(count):
                    inner[i] = nodes[at[i]].left != at[i]
                    unfinished += u(inner[i])
                if not fresh:
                    for i in range(count):
                        leaves[late_pairs[i]] = at[i]
                for i in range(count if unfinished else u(0)):
                    moved = at[i], at_starts[i], np.uint32(i) if fresh else late_pairs[i], inner[i]
                    late[still], late_starts[still], late_pairs[still] = moved[:3]
                    still += u(moved[3])
                at, at_starts, count = late, late_starts, still
                passes, fresh = LATE_PASSES, False
            for t in range(trees):
                column = output[u(tree + t)]
                if values.shape[1] == 1:
                    for row in range(rows):
                        out[u(first + row), column] += values[slot[leaves[u(t * rows + row)]], 0]
                else:
                    for row in range(rows):
                        leaf = slot[leaves[u(t * rows + row)]]
                        for k in range(values.shape[1]):
                            out[u(first + row), u(column + k)] += values[leaf, k]


def traverse_in_numpy(X: Array, out: Array, *layout: Array) -> None:
    """The same in NumPy. It adds the leaves in the same order, so it gives the same bits."""
    nodes, levels, roots, output, slot, starts, sets, values = layout
    gaps = np.isnan(X)
    x = np.stack([X, np.where(gaps, np.inf, np.minimum(X, LARGEST))], axis=2).ravel()
    bit = np.where(gaps, 0, np.where(X > -1, np.trunc(np.fmin(X, levels)), levels) + 1)
    bit = bit.astype(np.intp).ravel()
    rows = np.repeat(np.arange(len(X)), len(roots))
    at = np.tile(roots.astype(np.intp), len(X))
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
    cells, leaves = rows * out.shape[1] + np.tile(output, len(X)), slot[at]
    for k in range(values.shape[1]):
        out += np.bincount(cells + k, values[leaves, k], out.size).reshape(out.shape)


BY_ROW = Kernel(_traverse_by_row)
