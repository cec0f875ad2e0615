"""Which rows trained what."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...splits.plan import Split

MOST_SPLITS = 10
ROLES = ("unused", "train", "held_out")


def training(splits: Sequence[Split], rows: int, refitted: Sequence[str]) -> dict[str, Any]:
    """Rows are lined up by the first split that holds them out, which puts time in its order."""
    first = np.zeros(rows, np.intp)
    for number in range(len(splits), 0, -1):
        first[splits[number - 1].held_out] = min(number, MOST_SPLITS + 1)
    return {
        "splits": len(splits),
        "held_out_rows": int(np.count_nonzero(first)),
        "runs": [_runs(split, first) for split in splits[:MOST_SPLITS]],
        "refitted": list(refitted),
    }


def _runs(split: Split, first: Array) -> list[list[Any]]:
    """[role, rows] for each stretch of the line in which the rows have one role."""
    roles = np.zeros(len(first), np.int8)
    roles[split.train], roles[split.held_out] = ROLES.index("train"), ROLES.index("held_out")
    sizes = np.bincount(first * len(ROLES) + roles)
    stretches = groupby(np.flatnonzero(sizes), lambda place: ROLES[place % len(ROLES)])
    return [[role, int(sizes[list(places)].sum())] for role, places in stretches]
