"""Trees as libraries store them, node by node, and the way from there to the runtime's layout."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import treelite

from ...runtime.arrays import Array, floats, indices
from ...runtime.traversal import LARGEST
from ...runtime.trees import Trees
from .supported import decline_if

# Codes of treelite's serialization format, version 4.
LEAF, CATEGORICAL = 0, 2
LESS, LESS_OR_EQUAL = 2, 3


def _none() -> Array:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class CategorySplits:
    """The `nodes` that split by category, in order.

    Each lists `counts` of the `codes`, and sends those right if `listed_right`, and else left.
    Any other code goes the other way.
    """

    nodes: Array = field(default_factory=_none)
    counts: Array = field(default_factory=_none)
    codes: Array = field(default_factory=_none)
    listed_right: Array = field(default_factory=_none)


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeTable:
    """The nodes of all trees, one tree after another, each with its root first.

    `sizes` and `output` have an entry for each tree. `left` and `right` count from the tree's
    root, and are negative at a leaf. A row goes left if its `column` is at most `threshold`.
    `leaf_values` has a row for each leaf, which is added to `base` from the tree's `output` on.
    """

    sizes: Array
    output: Array
    left: Array
    right: Array
    column: Array
    threshold: Array
    gaps_left: Array
    leaf_values: Array
    base: Array
    categories: CategorySplits = field(default_factory=CategorySplits)

    def as_step(self, *, single_precision: bool) -> Trees:
        """The sum of the trees' leaves, before any link function."""
        sizes, is_leaf = self.sizes, self.left < 0
        firsts, tree_of = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
        inner = np.flatnonzero(~is_leaf)
        # Each tree becomes its root, then the two children of each inner node in turn.
        pairs = 2 * np.arange(len(inner)) + tree_of[inner] + 1
        roots = 2 * inner.searchsorted(firsts) + np.arange(len(sizes))
        source = np.empty(2 * len(inner) + len(sizes), np.intp)
        source[roots] = firsts
        source[pairs] = self.left[inner] + firsts[tree_of[inner]]
        source[pairs + 1] = self.right[inner] + firsts[tree_of[inner]]
        left = np.zeros(len(is_leaf), np.intp)
        left[inner] = pairs

        by_threshold = ~is_leaf
        by_threshold[self.categories.nodes] = False
        gaps_right = by_threshold & (self.gaps_left == 0)
        threshold = np.where(gaps_right, np.minimum(self.threshold, LARGEST), self.threshold)
        columns = np.flatnonzero(np.bincount(self.column[inner])) if len(inner) else np.zeros(1)
        place = np.where(is_leaf, 0, columns.searchsorted(self.column))
        slot = np.full(len(is_leaf), -1)
        values, slot[is_leaf] = self._shared_leaves()
        levels, sets, slot[self.categories.nodes] = self._sets(place, len(columns))
        return Trees(
            columns=indices(columns),
            levels=indices(levels),
            roots=indices(roots),
            output=indices(self.output),
            feature=indices((2 * place + gaps_right)[source]),
            threshold=floats(np.where(by_threshold, threshold, np.inf)[source]),
            left=indices(np.where(is_leaf[source], np.arange(len(source)), left[source])),
            slot=indices(slot[source]),
            sets=sets,
            values=values,
            base=floats(self.base).copy(),
            single_precision=single_precision,
        )

    def _shared_leaves(self) -> tuple[Array, Array]:
        """Rows of values, and each leaf's row. A forest's pure leaves, its most, share theirs."""
        values, width = self.leaf_values, self.leaf_values.shape[1]
        pure = (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
        rows = np.where(pure, values.argmax(axis=1), width + (~pure).cumsum() - 1)
        return floats(np.concatenate([np.eye(width), values[~pure]])), rows

    def _sets(self, place: Array, columns: int) -> tuple[Array, Array, Array]:
        """Each column's number of levels, the categorical nodes' bits, and where those start."""
        splits, levels = self.categories, np.zeros(columns, np.intp)
        owner = np.repeat(np.arange(len(splits.nodes)), splits.counts)
        np.maximum.at(levels, place[splits.nodes][owner], splits.codes + 1)
        sizes = (levels[place[splits.nodes]] + 1) // 8 + 1
        starts = sizes.cumsum() - sizes
        bits = np.repeat(splits.listed_right == 0, 8 * sizes)
        bits[8 * starts[owner] + splits.codes + 1] = splits.listed_right[owner]
        bits[8 * starts] = self.gaps_left[splits.nodes] == 0
        return levels, np.packbits(bits, bitorder="little"), starts


def treelite_nodes(model: treelite.Model) -> NodeTable:
    """The nodes of a booster that treelite has read."""
    header: Any = model.get_header_accessor().get_field
    accessors = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]

    def every(name: str) -> Array:
        return np.concatenate([accessor.get_field(name) for accessor in accessors])

    decline_if(header("leaf_vector_shape").max() > 1, "leaves with several values")
    kinds_by_tree = [accessor.get_field("node_type") for accessor in accessors]
    kinds, threshold, test = np.concatenate(kinds_by_tree), floats(every("threshold")), every("cmp")
    numeric = (kinds != LEAF) & (kinds != CATEGORICAL)
    decline_if(not np.isin(test[numeric], (LESS, LESS_OR_EQUAL)).all(), "an unusual comparison")
    categories = CategorySplits()
    if len(nodes := np.flatnonzero(kinds == CATEGORICAL)):
        counts = every("category_list_end") - every("category_list_begin")
        categories = CategorySplits(
            nodes=nodes,
            counts=counts[nodes].astype(np.intp),
            codes=every("category_list").astype(np.intp),
            listed_right=every("category_list_right_child")[nodes],
        )
    # The header's fields are views of treelite's own memory, which goes when its model does.
    return NodeTable(
        sizes=np.array([len(each) for each in kinds_by_tree]),
        output=np.maximum(header("class_id"), 0),
        left=np.where(kinds == LEAF, -1, every("cleft")),
        right=every("cright"),
        column=every("split_index"),
        threshold=np.where(test == LESS, np.nextafter(threshold, -np.inf), threshold),
        gaps_left=every("default_left"),
        leaf_values=every("leaf_value")[kinds == LEAF, None],
        base=header("base_scores").copy(),
        categories=categories,
    )
