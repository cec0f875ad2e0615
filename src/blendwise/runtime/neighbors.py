"""Nearest neighbours, with ties between equally near points settled as scikit-learn does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Cube, Indices, Matrix, require, within
from .kernels import Kernel
from .steps import Step

RUN = 32


@dataclass(frozen=True, eq=False)
class Neighbors(Step):
    """The mean of the `targets` of the `k` nearest `points`, in the 1-norm or the 2-norm.

    The points form a k-d tree: node i holds those from `starts[i]` to `ends[i]`, inside the box
    `bounds[:, i]`, and its children are 2i + 1 and 2i + 2. One node alone is a search of all.
    """

    points: Matrix
    targets: Matrix
    starts: Indices
    ends: Indices
    bounds: Cube
    k: int
    norm: int
    by_distance: bool

    def __call__(self, X: Array) -> Array:
        X = np.ascontiguousarray(X)
        by_product = len(self.starts) == 1 and self.norm == 2
        size = max(16, 500_000 // len(self.points)) if by_product else 4096
        blocks = [self._block(X[i : i + size], by_product) for i in range(0, len(X), size)]
        return np.concatenate(blocks)

    def _block(self, X: Array, by_product: bool) -> Array:
        products = np.empty((0, 0))
        if by_product:
            products = np.column_stack([X, np.ones(len(X))]) @ self._folded
        nearest = np.zeros((len(X), self.k), np.int64)
        reads = products.size if by_product else X.size * min(len(self.points), 1000)
        arrays: tuple[Any, ...] = (X, products, nearest, self.norm, *self._layout)
        if SEARCH.pays(3e-7 * reads):
            SEARCH.run(len(X), not by_product and len(X) > 200, *arrays)
        else:
            _search(0, len(X), *arrays)
        if not self.by_distance:
            return self.targets[nearest].sum(axis=1) / self.k
        distances = np.linalg.norm(self.points[nearest] - X[:, None], self.norm, axis=2)
        exact = distances == 0
        weights = np.where(exact.any(axis=1, keepdims=True), exact, 1 / (distances + exact))
        total = np.einsum("nk,nkw->nw", weights, self.targets[nearest])
        return total / weights.sum(axis=1, keepdims=True)

    @cached_property
    def _folded(self) -> Array:
        """A row and a 1, times this, is its squared distances less its own squared length."""
        return np.vstack([-2 * self.points.T, np.einsum("ij,ij->i", self.points, self.points)])

    @cached_property
    def _layout(self) -> tuple[Array, ...]:
        return tuple(map(np.array, (self.points, self.starts, self.ends, self.bounds)))

    def width(self, inputs: int) -> int:
        points, nodes = len(self.points), len(self.starts)
        require(self.points.shape == (len(self.targets), inputs), "points have the wrong size")
        require(1 <= self.k <= points and self.norm in (1, 2), "bad neighbour settings")
        require(len(self.ends) == nodes and nodes % 2 == 1, "a search tree is uneven")
        require(self.bounds.shape == (2, nodes, inputs), "boxes have the wrong size")
        require(within(self.starts, points + 1) and within(self.ends, points + 1), "bad ranges")
        return self.targets.shape[1]


def _search(
    start: int, stop: int, X: Array, products: Array, nearest: Array, norm: int, *layout: Array
) -> None:
    """Depth first, nearer child first, with the best so far in a max-heap."""
    points, starts, ends, bounds = layout
    k = nearest.shape[1]
    heap = np.empty(k)
    waiting, least = np.empty(64, np.int64), np.empty(64)
    for row in range(start, stop):
        heap[:] = np.inf
        waiting[0], least[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = waiting[depth]
            if least[depth] > heap[0]:
                continue
            if 2 * node + 2 < len(starts):
                for child in (2 * node + 2, 2 * node + 1):
                    distance = 0.0
                    for j in range(X.shape[1]):
                        gap = max(
                            bounds[0, child, j] - X[row, j], X[row, j] - bounds[1, child, j], 0.0
                        )
                        distance += gap * gap if norm == 2 else gap
                    waiting[depth], least[depth] = child, distance
                    depth += 1
                if least[depth - 1] > least[depth - 2]:
                    waiting[depth - 1], waiting[depth - 2] = waiting[depth - 2], waiting[depth - 1]
                    least[depth - 1], least[depth - 2] = least[depth - 2], least[depth - 1]
                continue
            worst, point, end = heap[0], np.uint64(starts[node]), np.uint64(ends[node])
            while point < end:
                if len(products) and point % np.uint64(RUN) == 0 and point + np.uint64(RUN) <= end:
                    # Most runs hold no nearer point, and vector instructions see that at once.
                    nearer = False
                    for j in range(RUN):
                        nearer |= products[row, point + np.uint64(j)] < worst
                    if not nearer:
                        point += np.uint64(RUN)
                        continue
                if len(products):
                    distance = products[row, point]
                else:
                    distance = 0.0
                    for j in range(X.shape[1]):
                        gap = X[row, j] - points[point, j]
                        distance += gap * gap if norm == 2 else abs(gap)
                if distance < worst:
                    hole = 0
                    while 2 * hole + 1 < k:
                        child = 2 * hole + 1
                        if child + 1 < k and heap[child + 1] > heap[child]:
                            child += 1
                        if heap[child] <= distance:
                            break
                        heap[hole], nearest[row, hole] = heap[child], nearest[row, child]
                        hole = child
                    heap[hole], nearest[row, hole] = distance, point
                    worst = heap[0]
                point += np.uint64(1)


SEARCH = Kernel(_search)
