"""Which classes are taken for which."""

from typing import Any

import numpy as np

from ...runtime.arrays import Array
from .tallies import cells, counts, cross_counts

MOST_CLASSES_IN_FULL = 30
COMMONEST = 20


def confusion(y: Array, codes: Array, weights: Array, classes: int) -> dict[str, Any]:
    grid = cross_counts(y, codes, weights, classes)
    rows, right = counts(grid.sum(axis=1)), counts(grid.diagonal())
    np.fill_diagonal(grid, 0)
    places = np.flatnonzero(grid > 0)
    places = places[np.argsort(-grid.flat[places], kind="stable")]
    complete = classes <= MOST_CLASSES_IN_FULL
    mistakes = cells(grid, places if complete else places[:COMMONEST])
    return {"rows": rows, "right": right, "mistakes": mistakes, "complete": complete}
