"""Small trees on many rows: each node in turn moves on all the rows that stand at it.

That visits every node for every row, where a traversal by row visits a few. But a row's values
and its place in a tree are held in single bytes, so one vector instruction serves dozens of rows.

A *place* names a leaf, and also each node from which only left turns lead to that leaf. So a row
that turns left keeps its place. A *plane* holds a byte for each row. For a number, that is how
many of a run of 127 thresholds it exceeds, or else a bit for a gap. For a category, it has a bit
for each of 8 levels. A *move* takes the rows at one place to another, if their byte in a plane,
less the bits outside a mask, is above a rank. A *source* is a column, read as one of those kinds.

A tree with too many leaves for a byte is the sum of *pieces*. Each has a run of its leaves and the
splits above them, and gives zero to the rows that end elsewhere.
"""

import numpy as np

from .arrays import Array
from .kernels import Kernel, aligned_zeros
from .threads import LANES
from .traversal import LARGEST, Nodes

# So many rows go through all the trees together, which keeps their planes in the cache.
ROWS = 8 * LANES
BITS, MAX_PLACES = 8, 256
# The other places of a piece are for the ways out of it, of which a deep tree has many.
LEAVES_OF_A_PIECE = 200
MAX_RANK, GAP_BIT = 127, 128
# The kernel makes this many moves for each time that it loads and stores the rows' places.
MOVES_A_PASS = 4
# It adds up the leaves of this many pieces for each time that it loads and stores the rows' sums.
PIECES_A_PASS = 4


def batch_layout(trees: Nodes) -> tuple[Array, ...]:
    """The arrays that a traversal by node reads, moves first, or none if it cannot be used."""
    is_leaf = trees.left == np.arange(len(trees.left))
    splits_by_depth = _splits_by_depth(trees, is_leaf)
    if splits_by_depth is None:
        return ()
    first_leaf, leaf_count = _leaf_ranges(trees, splits_by_depth)
    node, piece, outputs = _pieces(trees, first_leaf, leaf_count)
    is_split = ~is_leaf[node]
    right = np.where(is_split, trees.left[node] + 1, node)
    distinct, starts, found = _distinct(first_leaf[np.append(node, right)], np.tile(piece, 2))
    if np.diff(starts).max() > MAX_PLACES:
        return ()
    leaves = np.zeros(len(distinct) + 1)
    leaves[found[: len(node)][~is_split]] = trees.values[trees.slot[node[~is_split]], 0]
    here, there = (found.reshape(2, -1) - starts[piece])[:, is_split]

    split, tests, cuts, plane_layout = _tests(trees, node[is_split])
    moves = here[split] | there[split] << 8 | tests << 16
    moves, bounds = _in_passes(moves, np.bincount(piece[is_split][split], minlength=len(outputs)))

    # The pieces of each output keep their order. One that fills a pass has no moves, and adds zero.
    by_piece, passes = np.column_stack([bounds[:-1], bounds[1:], starts[:-1], outputs]), []
    for output in np.unique(outputs):
        own = by_piece[outputs == output]
        passes += [own, np.tile([0, 0, len(distinct), output], (-len(own) % PIECES_A_PASS, 1))]
    whole = (each.astype(np.uint32) for each in (np.vstack(passes), *plane_layout))
    return moves.astype(np.uint64), leaves, cuts, *whole


def _splits_by_depth(trees: Nodes, is_leaf: Array) -> list[Array] | None:
    """None if the trees are too deep for a byte, or if two splits share a child."""
    children = np.append(trees.left[~is_leaf], trees.left[~is_leaf] + 1)
    if (np.bincount(np.append(trees.roots, children), minlength=len(is_leaf)) != 1).any():
        return None
    by_depth, nodes = [], trees.roots
    while len(splits := nodes[~is_leaf[nodes]]):
        by_depth.append(splits)
        nodes = np.append(trees.left[splits], trees.left[splits] + 1)
        if len(by_depth) >= MAX_PLACES:
            return None
    return by_depth


def _leaf_ranges(trees: Nodes, splits_by_depth: list[Array]) -> tuple[Array, Array]:
    """The first of the leaves under each node, counted from its tree's left, and their number."""
    first, count = np.zeros(len(trees.left), np.int64), np.ones(len(trees.left), np.int64)
    for splits in reversed(splits_by_depth):
        count[splits] = count[trees.left[splits]] + count[trees.left[splits] + 1]
    for splits in splits_by_depth:
        left = trees.left[splits]
        first[left], first[left + 1] = first[splits], first[splits] + count[left]
    return first, count


def _pieces(trees: Nodes, first_leaf: Array, leaf_count: Array) -> tuple[Array, Array, Array]:
    """The nodes of each piece in turn, parents first; their pieces; and each piece's output."""
    tree_leaves, tree_nodes = leaf_count[trees.roots], np.diff(trees.roots, append=len(trees.left))
    sizes = np.where(tree_leaves <= MAX_PLACES, MAX_PLACES, LEAVES_OF_A_PIECE)
    tree_pieces = (tree_leaves - 1) // sizes + 1
    size, start = sizes.repeat(tree_nodes), (tree_pieces.cumsum() - tree_pieces).repeat(tree_nodes)
    counts = (first_leaf + leaf_count - 1) // size - first_leaf // size + 1
    piece = (start + first_leaf // size).repeat(counts) + _counted_up(counts)
    order = piece.argsort(kind="stable")
    node = np.arange(len(counts)).repeat(counts)
    return node[order], piece[order], trees.output.repeat(tree_pieces)


def _tests(trees: Nodes, splits: Array) -> tuple[Array, Array, Array, tuple[Array, ...]]:
    """Each move's position in `splits`; its mask, rank and plane as one number; and the
    thresholds and other arrays from which the planes are filled."""
    # A split by a set has a move for each of the set's bytes, but an empty one would move no row.
    set_bytes = (trees.levels[trees.feature[splits] // 2] + 1) // BITS + 1
    counts = np.where(trees.slot[splits] >= 0, set_bytes, 1)
    split, byte = np.arange(len(splits)).repeat(counts), _counted_up(counts)
    slot = trees.slot[splits[split]]
    mask = np.full(len(split), MAX_RANK)
    mask[slot >= 0] = trees.sets[(slot + byte)[slot >= 0]]
    needed = mask > 0
    split, byte, by_set, mask = split[needed], byte[needed], slot[needed] >= 0, mask[needed]

    threshold = np.where(by_set, 0, trees.threshold[splits[split]])
    column, gaps_go_right = np.divmod(trees.feature[splits[split]].astype(np.int64), 2)
    sources, source = np.unique(2 * column + by_set, return_inverse=True)
    cuts, cut_starts, cut = _distinct(threshold, source)
    run, rank = np.divmod(cut - cut_starts[source], MAX_RANK)
    offsets, plane_starts, plane = _distinct(np.where(by_set, BITS * byte, MAX_RANK * run), source)
    # Where gaps go right, a gap counts as infinity, and infinity as the largest finite number.
    moves_gaps = (gaps_go_right == 1) & ~by_set & (threshold < np.inf)
    mask[moves_gaps] |= GAP_BIT
    rank[moves_gaps & (threshold == LARGEST)] = MAX_RANK

    columns, is_category = np.divmod(sources, 2)
    plane_layout = offsets, columns, is_category, trees.levels[columns], cut_starts, plane_starts
    return split, mask | rank << 8 | plane << 16, cuts, plane_layout


def _distinct(values: Array, group: Array) -> tuple[Array, Array, Array]:
    """Each group's sorted distinct values end to end, their starts, and where each value is."""
    distinct, position = np.unique(values, return_inverse=True)
    pairs, pair = np.unique(group * len(distinct) + position, return_inverse=True)
    starts = pairs.searchsorted(np.arange(group.max(initial=-1) + 2) * len(distinct))
    return distinct[pairs % max(len(distinct), 1)], starts, pair


def _in_passes(moves: Array, counts: Array) -> tuple[Array, Array]:
    """The moves, and each piece's bounds. A pass is filled with repeats, which move no row."""
    padded = counts + -counts % MOVES_A_PASS
    first, last = (counts.cumsum() - counts).repeat(padded), (counts.cumsum() - 1).repeat(padded)
    return moves[np.minimum(first + _counted_up(padded), last)], np.append(0, padded.cumsum())


def _counted_up(counts: Array) -> Array:
    """[0, 1, 0, 1, 2] for the counts [2, 3]."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _traverse_by_node(X: Array, sums: Array, *layout: Array) -> None:
    """`X` and `sums` are transposed. Indices are unsigned, since Numba tests others for sign."""
    moves, leaves, cuts, pieces, offsets = layout[:5]
    columns, is_category, levels, cut_starts, plane_starts = layout[5:]
    u = np.uint64
    planes = aligned_zeros(len(offsets) * ROWS, np.uint8).reshape(len(offsets), ROWS)
    places = aligned_zeros(PIECES_A_PASS * ROWS, np.uint8).reshape(PIECES_A_PASS, ROWS)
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
        for at in range(0, len(pieces), PIECES_A_PASS):
            for k in range(PIECES_A_PASS):
                _make_moves(moves, pieces[at + k, 0], pieces[at + k, 1], planes, lanes, places, k)
            starts = pieces[at, 2], pieces[at + 1, 2], pieces[at + 2, 2], pieces[at + 3, 2]
            output = pieces[at, 3]
            for row in range(rows):
                total = sums[output, u(first + row)]
                for k in range(PIECES_A_PASS):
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
    moves: Array, start: int, stop: int, planes: Array, lanes: int, places: Array, piece: int
) -> None:
    """Take all rows from a piece's root to their leaves."""
    u, byte = np.uint64, np.uint8
    for row in range(lanes):
        places[piece, row] = 0
    for at in range(start, stop, MOVES_A_PASS):
        this_pass = moves[at], moves[at + 1], moves[at + 2], moves[at + 3]
        for row in range(lanes):
            place = places[piece, row]
            for move in this_pass:
                here, there = byte(move), byte(move >> u(8))
                mask, rank = byte(move >> u(16)), byte(move >> u(24))
                turns = byte(planes[move >> u(32), row] & mask) > rank
                place = there if turns & (place == here) else place
            places[piece, row] = place


BY_NODE = Kernel(
    _traverse_by_node, (aligned_zeros, _fill_with_levels, _fill_with_ranks, _make_moves)
)
