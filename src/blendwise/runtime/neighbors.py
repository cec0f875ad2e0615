"""Nearest neighbours, with ties between equally near points settled as scikit-learn does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Cube, Indices, Matrix, require, within
from .kernels import Kernel
from .steps import Step
from .threads import in_batches

# A search of all points skips this many at once, if none is nearer than those it has.
RUN = 32
# The distances of a batch to all points stay in the processor's cache, if it has enough rows.
CACHED_DISTANCES, MIN_BATCH_ROWS = 100_000, 32
# A search of the tree gives each thread so many rows at a time, and reads about so many points.
TREE_BATCH_ROWS, POINTS_READ_IN_TREE = 256, 1000
PYTHON_SECONDS_A_READ = 3e-7
# A depth-first search of a balanced tree holds one node for each level.
MAX_DEPTH = 64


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
        rows = max(CACHED_DISTANCES // len(self.points), MIN_BATCH_ROWS)
        return in_batches(self._mean_target, X, rows if self._by_product else TREE_BATCH_ROWS)

    @property
    def _by_product(self) -> bool:
        return len(self.starts) == 1 and self.norm == 2

    def _mean_target(self, X: Array) -> Array:
        X = np.array(X, order="C")
        if self._by_product:
            products = np.column_stack([X, np.ones(len(X))]) @ self._folded
            reads = products.size
        else:
            products = np.empty((0, 0))
            reads = X.size * min(len(self.points), POINTS_READ_IN_TREE)
        nearest = np.zeros((len(X), self.k), np.int64)
        search = SEARCH if SEARCH.pays(PYTHON_SECONDS_A_READ * reads) else _search
        search(X, products, nearest, self.norm, *self._layout)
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


def _search(X: Array, products: Array, nearest: Array, norm: int, *layout: Array) -> None:
    """Depth first, nearer child first, with the best so far in a max-heap."""
    points, starts, ends, bounds = layout
    k = nearest.shape[1]
    heap = np.empty(k)
    waiting, least = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH)
    for row in range(len(X)):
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
