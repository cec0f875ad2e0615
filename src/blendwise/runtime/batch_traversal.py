"""Small trees on many rows: each node in turn moves on all the rows that stand at it.

That visits every node for every row, where a traversal by row visits a few. But with values
replaced by their 16-bit ranks among the thresholds, one vector instruction serves dozens.
"""

import numpy as np

from .arrays import Array
from .kernels import Kernel
from .traversal import LARGEST, Nodes

# Rows go through so many at a time, and a shorter run is padded to whole lanes.
ROWS, LANES = 512, 128
BITS = 16
MOST = 2**BITS - 1


def batch_layout(trees: Nodes) -> tuple[Array, ...]:
    """The arrays that a traversal by node reads, moves first, or none if 16 bits are too few.

    Rows are held as planes. A number has one for each side that its gaps go to, and a category
    has one for each 16 of its bits. A move takes the rows at one node to another, or to the one
    after that if their value in a plane, less the bits outside a mask, is above a rank.
    """
    sizes = np.diff(trees.roots, append=len(trees.left))
    inner = np.flatnonzero(trees.left != np.arange(len(trees.left)))
    by_set, column = trees.slot[inner] >= 0, trees.feature[inner] // 2
    counts = np.where(by_set, (trees.levels[column] + 1) // BITS + 1, 1)
    node, by_set = np.repeat(inner, counts), np.repeat(by_set, counts)
    part = np.arange(len(node)) - np.repeat(counts.cumsum() - counts, counts)
    # Parts 0 and 1 are a number's planes, and the later ones a category's.
    feature, parts = trees.feature[node], counts.max(initial=0) + 2
    codes = feature // 2 * parts + np.where(by_set, part + 2, feature % 2)
    planes, plane = np.unique(codes, return_inverse=True)
    cuts, cut_starts, rank = _ranked(np.where(by_set, 0, trees.threshold[node]), plane, len(planes))
    if max(sizes.max(initial=0), rank.max(initial=0)) >= MOST:
        return ()
    sets, place = np.append(trees.sets, [0, 0]), np.where(by_set, trees.slot[node] + 2 * part, 0)
    mask = np.where(by_set, sets[place] + 256 * sets[place + 1], MOST)
    root, left = np.repeat(trees.roots, sizes)[node], trees.left[node]
    moves = np.column_stack([np.where(part, left, node) - root, left - root, mask, rank])
    ends = np.append(node.searchsorted(trees.roots[1:]), len(node))
    leaves = trees.values[:, 0].take(trees.slot, mode="clip")
    whole = (
        *np.divmod(planes, parts),
        trees.levels,
        cut_starts,
        plane,
        ends,
        trees.roots,
        trees.output,
    )
    return moves.astype(np.uint16), cuts, leaves, *(each.astype(np.uint32) for each in whole)


def _ranked(thresholds: Array, plane: Array, planes: int) -> tuple[Array, Array, Array]:
    """Each plane's sorted thresholds end to end, where each plane's start, and each one's rank."""
    values, value = np.unique(thresholds, return_inverse=True)
    pairs, pair = np.unique(plane * len(values) + value, return_inverse=True)
    starts = pairs.searchsorted(np.arange(planes + 1) * len(values))
    return values[pairs % max(len(values), 1)], starts, pair - starts[plane]


def _traverse_by_node(start: int, stop: int, X: Array, out: Array, *layout: Array) -> None:
    moves, cuts, leaves, columns, parts, levels, cut_starts, plane, ends, roots, output = layout
    u, short = np.uint64, np.uint16
    planes, at = np.zeros((len(columns), ROWS), short), np.empty(ROWS, short)
    x, low, totals = np.empty(ROWS), np.empty(ROWS, u), np.empty((out.shape[1], ROWS))
    for first in range(start, stop, ROWS):
        rows = min(ROWS, stop - first)
        for p in range(len(columns)):
            column, part = columns[p], np.int64(parts[p])
            for row in range(rows):
                x[row] = X[u(first + row), column]
            if part > 1:
                for row in range(rows):
                    value, most = x[row], levels[column]
                    code = int(min(value, most)) + 1 if value > -1 else most + 1
                    bit = (code if value == value else 0) - BITS * (part - 2)
                    planes[p, row] = 1 << bit if 0 <= bit < BITS else 0
                continue
            if part:
                for row in range(rows):
                    x[row] = min(x[row], LARGEST) if x[row] == x[row] else np.inf
            # All rows halve their ranges together, which needs no branch.
            size = u(cut_starts[p + 1] - cut_starts[p])
            low[:] = cut_starts[p]
            while size > 1:
                half = size >> u(1)
                for row in range(rows):
                    low[row] += half * u(x[row] > cuts[low[row] + half])
                size -= half
            for row in range(rows):
                planes[p, row] = low[row] + u(x[row] > cuts[low[row]]) - cut_starts[p]
        totals[:] = 0
        move, lanes = u(0), (rows + LANES - 1) // LANES * LANES
        for tree in range(len(roots)):
            at[:] = 0
            while move < ends[tree]:
                here, there = moves[move, 0], moves[move, 1]
                p, mask, rank = plane[move], moves[move, 2], moves[move, 3]
                for row in range(lanes):
                    onward = short(there + (short(planes[p, row] & mask) > rank))
                    at[row] = onward if at[row] == here else at[row]
                move += u(1)
            root, column = u(roots[tree]), output[tree]
            for row in range(rows):
                totals[column, row] += leaves[root + at[row]]
        for row in range(rows):
            for column in range(out.shape[1]):
                out[u(first + row), column] = totals[column, row]


BY_NODE = Kernel(_traverse_by_node)
