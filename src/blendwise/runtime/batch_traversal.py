"""Small trees on many rows: each node in turn moves on all the rows that stand at it.

That visits every node for every row, where a traversal by row visits a few. But a row's values
and its place in a tree are held in single bytes, so one vector instruction serves dozens of rows.

A *place* names a leaf, and also each node from which only left turns lead to that leaf. So a row
that turns left keeps its place. A *plane* holds a byte for each row. For a number, that is how
many of a run of 127 thresholds it exceeds, or else a bit for a gap. For a category, it has a bit
for each of 8 levels. A *move* takes the rows at one place to another, if their byte in a plane,
less the bits outside a mask, is above a rank. A *source* is a column, read as one of those kinds.
"""

import numpy as np

from .arrays import Array
from .kernels import Kernel, aligned_zeros
from .threads import LANES
from .traversal import LARGEST, Nodes

# So many rows go through all the trees together, which keeps their planes in the cache.
ROWS = 8 * LANES
BITS, MAX_LEAVES = 8, 256
MAX_RANK, GAP_BIT = 127, 128
# The kernel makes this many moves for each time that it loads and stores the rows' places.
MOVES_A_PASS = 4
# It adds up the leaves of this many trees for each time that it loads and stores the rows' sums.
TREES_A_PASS = 4


def batch_layout(trees: Nodes) -> tuple[Array, ...]:
    """The arrays that a traversal by node reads, moves first, or none if it cannot be used."""
    is_leaf = trees.left == np.arange(len(trees.left))
    tree_of = trees.roots.searchsorted(np.arange(len(is_leaf)), side="right") - 1
    splits = np.flatnonzero(~is_leaf)
    leaf_counts = np.bincount(tree_of[is_leaf])
    reached = np.concatenate([trees.roots, trees.left[splits], trees.left[splits] + 1])
    is_reached_once = np.bincount(reached, minlength=len(is_leaf)) == 1
    if leaf_counts.max() > MAX_LEAVES or not is_reached_once.all():
        return ()
    places = _places(trees, splits, tree_of[splits])
    leaf_starts = leaf_counts.cumsum() - leaf_counts
    leaves = np.zeros(leaf_counts.sum() + 1)
    leaves[(leaf_starts[tree_of] + places)[is_leaf]] = trees.values[trees.slot[is_leaf], 0]

    node, byte = _bytes_to_test(trees, splits)
    by_set, threshold = trees.slot[node] >= 0, trees.threshold[node]
    column, gaps_go_right = np.divmod(trees.feature[node].astype(np.int64), 2)
    sources, source = np.unique(2 * column + by_set, return_inverse=True)
    cuts, cut_starts, cut = _distinct(np.where(by_set, 0, threshold), source)
    run, rank = np.divmod(cut - cut_starts[source], MAX_RANK)
    offsets, plane_starts, plane = _distinct(np.where(by_set, BITS * byte, MAX_RANK * run), source)
    # To such a node, a gap is infinity, and infinity is the largest finite number.
    parts_gaps = (gaps_go_right == 1) & ~by_set
    rank[parts_gaps & (threshold == LARGEST)] = MAX_RANK
    mask = np.where(parts_gaps & (threshold < np.inf), MAX_RANK | GAP_BIT, MAX_RANK)
    mask[by_set] = trees.sets[(trees.slot[node] + byte)[by_set]]
    here, there = places[node], places[trees.left[node] + 1]
    moves = here | there << 8 | mask << 16 | rank << 24 | plane << 32
    moves, move_bounds = _in_passes(moves, np.bincount(tree_of[node], minlength=len(trees.roots)))

    # The trees of each output keep their order. One that fills a pass has no moves, and adds zero.
    by_tree = np.column_stack([move_bounds[:-1], move_bounds[1:], leaf_starts, trees.output])
    passes = []
    for output in np.unique(trees.output):
        own = by_tree[trees.output == output]
        passes += [own, np.tile([0, 0, len(leaves) - 1, output], (-len(own) % TREES_A_PASS, 1))]

    columns, is_category = np.divmod(sources, 2)
    by_source = (columns, is_category, trees.levels[columns], cut_starts, plane_starts)
    whole = (np.vstack(passes), offsets, *by_source)
    return moves.astype(np.uint64), leaves, cuts, *(each.astype(np.uint32) for each in whole)


def _places(trees: Nodes, splits: Array, tree_of_split: Array) -> Array:
    """Each node's place: 0 for a root, and n for the right child of its tree's nth split."""
    places = np.zeros(len(trees.left), np.int64)
    first_split = tree_of_split.searchsorted(tree_of_split)
    places[trees.left[splits] + 1] = 1 + np.arange(len(splits)) - first_split
    # A left child has its parent's place. Each round doubles the length of these links.
    ancestor = np.arange(len(places))
    ancestor[trees.left[splits]] = splits
    for _ in range(BITS):
        ancestor = ancestor[ancestor]
    return places[ancestor]


def _bytes_to_test(trees: Nodes, splits: Array) -> tuple[Array, Array]:
    """Each move's node, and its byte of the node's set. An empty byte would move no row."""
    by_set = trees.slot[splits] >= 0
    counts = np.where(by_set, (trees.levels[trees.feature[splits] // 2] + 1) // BITS + 1, 1)
    node, byte = splits.repeat(counts), _counted_up(counts)
    is_needed = ~by_set.repeat(counts)
    is_needed[~is_needed] = trees.sets[(trees.slot[node] + byte)[~is_needed]] > 0
    return node[is_needed], byte[is_needed]


def _distinct(values: Array, group: Array) -> tuple[Array, Array, Array]:
    """Each group's sorted distinct values end to end, their starts, and where each value is."""
    distinct, position = np.unique(values, return_inverse=True)
    pairs, pair = np.unique(group * len(distinct) + position, return_inverse=True)
    starts = pairs.searchsorted(np.arange(group.max(initial=-1) + 2) * len(distinct))
    return distinct[pairs % max(len(distinct), 1)], starts, pair


def _in_passes(moves: Array, counts: Array) -> tuple[Array, Array]:
    """The moves, and each tree's bounds. A pass is filled with repeats, which move no row."""
    padded = counts + -counts % MOVES_A_PASS
    first, last = (counts.cumsum() - counts).repeat(padded), (counts.cumsum() - 1).repeat(padded)
    return moves[np.minimum(first + _counted_up(padded), last)], np.append(0, padded.cumsum())


def _counted_up(counts: Array) -> Array:
    """[0, 1, 0, 1, 2] for the counts [2, 3]."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _traverse_by_node(X: Array, sums: Array, *layout: Array) -> None:
    """`X` and `sums` are transposed. Indices are unsigned, since Numba tests others for sign."""
    moves, leaves, cuts, trees, offsets = layout[:5]
    columns, is_category, levels, cut_starts, plane_starts = layout[5:]
    u = np.uint64
    planes = aligned_zeros(len(offsets) * ROWS, np.uint8).reshape(len(offsets), ROWS)
    places = aligned_zeros(TREES_A_PASS * ROWS, np.uint8).reshape(TREES_A_PASS, ROWS)
    codes = np.empty(ROWS, np.int64)
    for first in range(0, X.shape[1], ROWS):
        rows = min(ROWS, X.shape[1] - first)
        for source in range(len(columns)):
            values = X[columns[source], first : first + rows]
            own = slice(plane_starts[source], plane_starts[source + 1])
            if is_category[source]:
                _fill_with_levels(planes[own], offsets[own], values, levels[source], codes)
            else:
                thresholds = cuts[cut_starts[source] : cut_starts[source + 1]]
                _fill_with_ranks(planes[own], offsets[own], values, thresholds, codes)
        lanes = (rows + LANES - 1) // LANES * LANES
        for tree in range(0, len(trees), TREES_A_PASS):
            for k in range(TREES_A_PASS):
                _make_moves(moves, trees[tree + k, 0], trees[tree + k, 1], planes, lanes, places, k)
            starts = trees[tree, 2], trees[tree + 1, 2], trees[tree + 2, 2], trees[tree + 3, 2]
            output = trees[tree, 3]
            for row in range(rows):
                total = sums[output, u(first + row)]
                for k in range(TREES_A_PASS):
                    total += leaves[u(starts[k]) + u(places[k, row])]
                sums[output, u(first + row)] = total


def _fill_with_levels(
    planes: Array, offsets: Array, values: Array, levels: int, bits: Array
) -> None:
    """A value's bit in a set is 0 for a gap, then one for each level, then one for any other."""
    for row in range(len(values)):
        x = values[row]
        bits[row] = 0 if x != x else int(min(x, levels)) + 1 if x > -1 else levels + 1
    for plane in range(len(offsets)):
        offset = offsets[plane]
        for row in range(len(values)):
            bit = bits[row] - offset
            planes[plane, row] = 1 << bit if 0 <= bit < BITS else 0


def _fill_with_ranks(
    planes: Array, offsets: Array, values: Array, cuts: Array, ranks: Array
) -> None:
    """A binary search in which all rows halve their ranges together, and so need no branch."""
    u, size = np.uint64, len(cuts)
    ranks[: len(values)] = 0
    while size > 1:
        half = size >> 1
        for row in range(len(values)):
            ranks[row] += half * (values[row] > cuts[u(ranks[row] + half)])
        size -= half
    for row in range(len(values)):
        ranks[row] += values[row] > cuts[u(ranks[row])]
    for plane in range(len(offsets)):
        offset = offsets[plane]
        for row in range(len(values)):
            rank = min(max(ranks[row] - offset, 0), MAX_RANK)
            planes[plane, row] = rank if values[row] == values[row] else GAP_BIT


def _make_moves(
    moves: Array, start: int, stop: int, planes: Array, lanes: int, places: Array, tree: int
) -> None:
    """Take all rows from a tree's root to their leaves."""
    u, byte = np.uint64, np.uint8
    for row in range(lanes):
        places[tree, row] = 0
    for at in range(start, stop, MOVES_A_PASS):
        this_pass = moves[at], moves[at + 1], moves[at + 2], moves[at + 3]
        for row in range(lanes):
            place = places[tree, row]
            for move in this_pass:
                here, there = byte(move), byte(move >> u(8))
                mask, rank = byte(move >> u(16)), byte(move >> u(24))
                turns = byte(planes[move >> u(32), row] & mask) > rank
                place = there if turns & (place == here) else place
            places[tree, row] = place


BY_NODE = Kernel(
    _traverse_by_node, (aligned_zeros, _fill_with_levels, _fill_with_ranks, _make_moves)
)
