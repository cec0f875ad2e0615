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
        require(1 <= self.k <= points, "the number of neighbours is out of range")
        require(self.norm in (1, 2), "unknown norm")
        require(len(self.ends) == nodes, "each node of a search tree needs its end")
        require(nodes % 2 == 1, "a search tree is uneven")
        require(self.bounds.shape == (2, nodes, inputs), "boxes have the wrong size")
        require(within(self.starts, points + 1), "a node starts out of range")
        require(within(self.ends, points + 1), "a node ends out of range")
        return self.targets.shape[1]


def _search(X: Array, products: Array, nearest: Array, norm: int, *layout: Array) -> None:
    """Depth first, nearer child first, with the distances of the best so far in a max-heap."""
    points, starts, ends, bounds = layout
    heap = np.empty(nearest.shape[1])
    # A stack of the nodes to visit, and the least distance that a point in each can have.
    waiting, least = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH)
    for row in range(len(X)):
        heap[:] = np.inf
        if len(products):
            _search_products(products[row], heap, nearest[row])
            continue
        x, found = X[row], nearest[row]
        waiting[0], least[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = waiting[depth]
            if least[depth] > heap[0]:
                continue
            near, far = 2 * node + 1, 2 * node + 2
            if far >= len(starts):
                _search_leaf(x, points, starts[node], ends[node], norm, heap, found)
                continue
            to_near, to_far = _to_box(x, bounds, near, norm), _to_box(x, bounds, far, norm)
            if to_near > to_far:
                near, far, to_near, to_far = far, near, to_far, to_near
            waiting[depth], least[depth] = far, to_far
            waiting[depth + 1], least[depth + 1] = near, to_near
            depth += 2


def _to_box(x: Array, bounds: Array, node: int, norm: int) -> float:
    """Like all distances in a search, it is left squared in the 2-norm."""
    distance = 0.0
    for j in range(len(x)):
        gap = max(bounds[0, node, j] - x[j], x[j] - bounds[1, node, j], 0.0)
        distance += gap * gap if norm == 2 else gap
    return distance


def _search_leaf(
    x: Array, points: Array, start: int, end: int, norm: int, heap: Array, found: Array
) -> None:
    for point in range(start, end):
        distance = 0.0
        for j in range(len(x)):
            gap = x[j] - points[np.uint64(point), j]
            distance += gap * gap if norm == 2 else abs(gap)
        if distance < heap[0]:
            _replace_farthest(heap, found, distance, point)


def _search_products(distances: Array, heap: Array, found: Array) -> None:
    """Most runs of points hold no nearer one, and vector instructions see that at once."""
    for start in range(0, len(distances), RUN):
        end, farthest = start + RUN, heap[0]
        has_nearer = end > len(distances)
        if not has_nearer:
            for j in range(RUN):
                has_nearer |= distances[np.uint64(start + j)] < farthest
        if has_nearer:
            for point in range(start, min(end, len(distances))):
                if distances[np.uint64(point)] < heap[0]:
                    _replace_farthest(heap, found, distances[point], point)


def _replace_farthest(heap: Array, found: Array, distance: float, point: int) -> None:
    hole = 0
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= distance:
            break
        heap[hole], found[hole] = heap[child], found[child]
        hole = child
    heap[hole], found[hole] = distance, point


SEARCH = Kernel(_search, (_to_box, _search_leaf, _search_products, _replace_farthest))
