"""Search for crosses of categories, and arithmetic on pairs of numbers, that explain residuals."""

from itertools import combinations

import numpy as np

from ...runtime.arrays import Array, indices
from ...runtime.features import OPERATIONS, Pairs
from ...runtime.steps import Step
from ..base import Data
from .encoding import Cross, cells
from .preprocessing import FEW_LEVELS, plain

type Pair = tuple[str, int, int]

SEARCHED_COLUMNS = 8
SEARCHED_ROWS = 20_000
BINS, TREE_BINS = 24, 255
# A candidate must stand this many standard errors above chance.
LEAST_EVIDENCE = 3.0


def _gain(cell_of_row: Array, residuals: Array) -> float:
    """How much squared error cell means would remove on new rows, or 0 if it may be chance."""
    sizes = np.bincount(cell_of_row)
    damping = 1 / (sizes + 5.0)
    shared = sum(
        np.bincount(cell_of_row, r) ** 2 - np.bincount(cell_of_row, r * r) for r in residuals
    )
    gain = float(damping @ shared)
    noise = np.sqrt(2 * len(residuals) * (damping**2 @ (sizes * (sizes - 1.0))))
    return gain if gain > LEAST_EVIDENCE * noise else 0.0


def _standardised(residuals: Array) -> Array:
    """One row for each of a few outputs, clipped so that no single row decides."""
    widest = residuals[:, np.argsort(-residuals.std(axis=0))[:4]].T
    scaled = np.clip((widest - widest.mean(axis=1, keepdims=True)) / (widest.std() or 1), -5, 5)
    return np.ascontiguousarray(scaled / (scaled.std() or 1))


def _best[T](gains: dict[T, float], most: int) -> list[T]:
    return sorted((key for key in gains if gains[key] > 0), key=lambda key: -gains[key])[:most]


def _is_code(data: Data, column: int, rows: Array, errors: Array) -> bool:
    """Whether a number's exact values tell more than the stretches that trees cut it into.

    On a large table, even a rounded measurement repeats its values.
    """
    exact = cells(data, (column,))
    if len(exact.keys) <= 8 * TREE_BINS:
        return True
    stretch = _binned(plain(data).matrix[rows, column], TREE_BINS)
    sizes = np.bincount(stretch)[stretch]
    rest = np.array([each - np.bincount(stretch, each)[stretch] / sizes for each in errors])
    return _gain(exact.of_row[rows], rest) > 0


def _binned(values: Array, count: int) -> Array:
    """Each value's place among about equally full stretches."""
    glimpse = np.sort(values[:: 1 + len(values) // max(1000, 20 * count)])
    return glimpse[np.arange(1, count) * len(glimpse) // count].searchsorted(values)


def find_crosses(
    data: Data, rows: Array, residuals: Array, ranked: Array, most: int
) -> list[Cross]:
    """Singles, pairs and triples among categories, and numbers that repeat as codes do."""
    table, errors = plain(data), _standardised(residuals)

    def gains(crosses: list[Cross]) -> dict[Cross, float]:
        return {cross: _gain(cells(data, cross).of_row[rows], errors) for cross in crosses}

    numbers = [int(c) for c in ranked[:20] if c in table.numbers]
    repeating = [c for c in numbers if FEW_LEVELS < len(cells(data, (c,)).keys) < len(data.y) / 3]
    singles = gains([(c,) for c in repeating if _is_code(data, c, rows, errors)])
    coded = {cross[0] for cross in _best(singles, most)} | set(table.categories.tolist())
    few = [c for c in numbers if len(cells(data, (c,)).keys) <= FEW_LEVELS]
    coded |= set(few)
    columns = sorted([int(c) for c in ranked if c in coded][:SEARCHED_COLUMNS])
    # Trees cross two ordered numbers well enough on their own.
    pairs = gains([pair for pair in combinations(columns, 2) if not set(pair) <= set(few)])
    grown = {
        tuple(sorted({*pair, c})) for pair in _best(pairs, 3) for c in columns if c not in pair
    }
    return _best(singles, 6) + _best(pairs | gains(sorted(grown)), most)


def find_pairs(data: Data, rows: Array, residuals: Array, ranked: Array, most: int) -> list[Pair]:
    table, thinned = plain(data), slice(None, None, 1 + len(rows) // SEARCHED_ROWS)
    errors = _standardised(residuals[thinned])
    columns = [int(c) for c in ranked if c in table.numbers][:SEARCHED_COLUMNS]
    values = {column: table.matrix[rows[thinned], column] for column in columns}
    count = min(BINS, max(4, errors.shape[1] // 100))
    gains: dict[Pair, float] = {}
    for first, second in combinations(sorted(columns), 2):
        options = {}
        for name, operation in OPERATIONS.items():
            with np.errstate(all="ignore"):
                combined = operation(values[first], values[second])
            options[name, first, second] = _gain(_binned(combined, count), errors)
        gains |= {pair: options[pair] for pair in _best(options, 1)}
    return sorted(_best(gains, most))


def pair_steps(pairs: list[Pair]) -> list[Step]:
    """Steps whose outputs, side by side, are the sorted `pairs`."""
    steps: list[Step] = []
    for name in sorted({pair[0] for pair in pairs}):
        first, second = zip(*(pair[1:] for pair in pairs if pair[0] == name), strict=True)
        steps.append(Pairs(name, indices(first), indices(second)))
    return steps
