"""Search for crosses of categories, and arithmetic on pairs of numbers, that explain residuals."""

from itertools import combinations

import numpy as np

from ...runtime.arrays import Array
from ...runtime.features import OPERATIONS
from ...table.values.levels import MIN_ROWS
from ..base import Data
from .encoding import MAX_ENCODED_CLASSES, Cross, cells
from .inputs import Pair
from .preprocessing import MAX_ONE_HOT_LEVELS, SplitTable

SEARCHED_COLUMNS, SEARCHED_CODES, SEARCHED_ROWS = 8, 20, 20_000
PAIR_BINS, TREE_BINS = 24, 255
PRIOR_ROWS = 5.0
# A candidate must stand this many standard errors above chance.
MIN_EVIDENCE = 3.0
# Residuals are clipped at so many standard deviations.
MAX_RESIDUAL = 5
# A number can be a code only if each of its values has about so many rows.
MIN_ROWS_PER_CODE = 2.5
# So many single codes are kept, and so many of the best pairs are grown into triples.
MAX_SINGLES, GROWN_PAIRS = 6, 3


def _gain(cell_of_row: Array, residuals: Array) -> float:
    """How much squared error cell means would remove on new rows, or 0 if it may be chance."""
    sizes = np.bincount(cell_of_row)
    # A cell is encoded for a row only if enough other rows are in it.
    shrinkage = (sizes > MIN_ROWS) / (sizes + PRIOR_ROWS)
    cross_products = sum(
        np.bincount(cell_of_row, r) ** 2 - np.bincount(cell_of_row, r * r) for r in residuals
    )
    gain = float(shrinkage @ cross_products)
    standard_error = np.sqrt(2 * len(residuals) * (shrinkage**2 @ (sizes * (sizes - 1.0))))
    return gain if gain > MIN_EVIDENCE * standard_error else 0.0


def _standardised(residuals: Array) -> Array:
    """One row for each of a few outputs, clipped so that no single row decides."""
    widest = residuals[:, np.argsort(-residuals.std(axis=0))[:MAX_ENCODED_CLASSES]].T
    centred = widest - widest.mean(axis=1, keepdims=True)
    scaled = np.clip(centred / (widest.std() or 1), -MAX_RESIDUAL, MAX_RESIDUAL)
    return np.ascontiguousarray(scaled / (scaled.std() or 1))


def _best[T](gains: dict[T, float], most: int) -> list[T]:
    return sorted((key for key in gains if gains[key] > 0), key=lambda key: -gains[key])[:most]


def _binned(values: Array, count: int) -> Array:
    """Each value's bin, among about equally full ones."""
    sample = np.sort(values[:: 1 + len(values) // max(1000, 20 * count)])
    return sample[np.arange(1, count) * len(sample) // count].searchsorted(values)


def find_crosses(
    data: Data, table: SplitTable, residuals: Array, ranked: list[int], most: int
) -> list[Cross]:
    """Singles, pairs and triples among categories, and numbers that repeat as codes do.

    `ranked` has the table's columns, the most useful first.
    """
    errors = _standardised(residuals)

    def cell_of_row(cross: Cross) -> Array:
        return cells(data, cross).of_row[table.rows]

    def gains(crosses: list[Cross]) -> dict[Cross, float]:
        return {cross: _gain(cell_of_row(cross), errors) for cross in crosses}

    def is_code(column: int) -> bool:
        """On a large table even a measurement repeats, so a code must tell more than its bin."""
        if not MAX_ONE_HOT_LEVELS < distinct[column] < len(table.rows) / MIN_ROWS_PER_CODE:
            return False
        if distinct[column] <= 8 * TREE_BINS:
            return True
        bins = _binned(table.matrix[table.rows, column], TREE_BINS)
        bin_means = [np.bincount(bins, each)[bins] / np.bincount(bins)[bins] for each in errors]
        return _gain(cell_of_row((column,)), errors - bin_means) > 0

    numbers = [column for column in ranked[:SEARCHED_CODES] if column not in table.levels]
    distinct = {column: np.count_nonzero(np.bincount(cell_of_row((column,)))) for column in numbers}
    singles = gains([(column,) for column in numbers if is_code(column)])
    ordinal = {column for column in numbers if distinct[column] <= MAX_ONE_HOT_LEVELS}
    coded = {cross[0] for cross in _best(singles, most)} | set(table.levels) | ordinal
    columns = sorted([column for column in ranked if column in coded][:SEARCHED_COLUMNS])
    # Trees cross two ordered numbers well enough on their own.
    pairs = gains([pair for pair in combinations(columns, 2) if not set(pair) <= ordinal])
    grown = {
        tuple(sorted({*pair, third})) for pair in _best(pairs, GROWN_PAIRS) for third in columns
    }
    triples = gains(sorted(grown - set(pairs)))
    return _best(singles, MAX_SINGLES) + _best(pairs | triples, most)


def find_pairs(table: SplitTable, residuals: Array, ranked: list[int], most: int) -> list[Pair]:
    """The sorted pairs of numbers, each with its best operation."""
    thinned = slice(None, None, 1 + len(table.rows) // SEARCHED_ROWS)
    errors = _standardised(residuals[thinned])
    columns = [column for column in ranked if column not in table.levels][:SEARCHED_COLUMNS]
    values = {column: table.matrix[table.rows[thinned], column] for column in columns}
    bins = int(np.clip(errors.shape[1] // 100, 4, PAIR_BINS))
    gains: dict[Pair, float] = {}
    for first, second in combinations(sorted(columns), 2):
        options = {}
        for name, operation in OPERATIONS.items():
            with np.errstate(all="ignore"):
                combined = operation(values[first], values[second])
            options[name, first, second] = _gain(_binned(combined, bins), errors)
        gains |= {pair: options[pair] for pair in _best(options, most=1)}
    return sorted(_best(gains, most))
