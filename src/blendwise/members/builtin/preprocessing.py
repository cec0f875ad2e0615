"""The table as the built-in members see it. Nothing here looks at the target.

Column types, scales and bins are shared by all splits. Whatever counts rows is in `SplitTable`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.columns import UNSEEN_BITS
from ...runtime.features import Ramps, Recode, Squash
from ...runtime.rows import is_sparse
from ...runtime.steps import Affine, Step, chain, concat, select
from ...splits.layout import Layout, ranks
from ...table.values.levels import MIN_ROWS
from ..base import Data

# A category with more levels is described by its target means, and only so many are one-hot.
MAX_ONE_HOT_LEVELS = 32
MAX_SPARSE_COLUMNS, MAX_SPARSE_CANDIDATES = 500, 600
DAYS_A_YEAR = 365
# The places of the month and of the day of the year among a date's parts.
YEARLY_PARTS = [0, 2]
# All of a table's numbers together have at most so many ramps.
MAX_RAMPS = 320
# Scales and quantiles come from about so many rows.
SAMPLED_ROWS = 20_000
# In place of a number of ramps: each number as it is, without squashing its outliers.
STRAIGHT = -1
# A straight number is followed for this many times its range beyond the training rows.
REACH = 20
# A blurred value is one of so many steps to each power of two.
BLUR_STEPS = 16
# Scaled numbers are made in batches of about this many.
BATCH_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Candidates:
    """The columns from which a split chooses: a dense `matrix`, which `step` makes of the schema's.

    `categories` maps a column to its number of levels.
    """

    step: Step
    matrix: Array
    numbers: Array
    categories: dict[int, int]


def candidates(data: Data) -> Candidates:
    return data.shared("candidates", partial(_candidates, data))


def _candidates(data: Data) -> Candidates:
    if is_sparse(data.matrix):
        step = select(_fullest(data.matrix.getnnz(axis=0), MAX_SPARSE_CANDIDATES))
        return Candidates(step, step(data.matrix), np.arange(len(step.columns)), {})
    numbers, categories = [], {}
    for position, column in enumerate(data.schema.columns):
        if column.left_out:
            continue
        extras = data.schema.width + np.flatnonzero(
            data.schema.owners[data.schema.width :] == position
        )
        if column.kind == "category":
            categories[position] = len(column.levels)
        elif column.kind == "text":
            numbers.append(position)
        elif column.kind == "date" and _is_within_a_year(data, position):
            numbers += [position, *np.delete(extras, YEARLY_PARTS)]
        else:
            numbers += [position, *extras]
    return Candidates(chain(), data.matrix, indices(sorted(numbers)), categories)


def _is_within_a_year(data: Data, position: int) -> bool:
    """Whether new rows are later, and no month of this date has come round a second time.

    The month would then stand in for the trend, and turn it back in January.
    """
    days = data.matrix[:, position]
    return (
        data.layout.time is not None and np.fmax.reduce(days) - np.fmin.reduce(days) < DAYS_A_YEAR
    )


def _fullest(counts: Array, most: int) -> Array:
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def peer_totals(layout: Layout, cells: Array, values: Array, *, same_time: bool = False) -> Array:
    """For each row, and each row of `values`, the total over the row's peers in its cell.

    A row's peers are to it what the training rows are to a new row: they are in other groups,
    they are earlier (or with `same_time`, no later), and the row itself is not among them.
    """

    def totals(keys: Array) -> Array:
        if layout.time is None:
            keys = keys if keys.max() < 20 * len(keys) else ranks(keys)
            return np.array([np.bincount(keys, each)[keys] for each in values])
        span = layout.time.max() + 1
        moments = keys * span + layout.time
        order = np.argsort(moments, kind="stable")
        running = np.pad(values[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        start, end = moments[order].searchsorted([keys * span, moments + same_time])
        return running[:, end] - running[:, start]

    cells = cells.astype(np.int64)
    if layout.groups is not None:
        own_group = cells * (layout.groups.max() + 1) + layout.groups
        return totals(cells) - totals(own_group if layout.time is None else ranks(own_group))
    return totals(cells) - values * (layout.time is None or same_time)


def is_common(layout: Layout, cells: Array) -> Array:
    """Whether each training row's level, word or cell has enough rows to be learned.

    Where some are rare, being common is itself a feature. A customer's first row must not show
    that four more will follow, so only a row's peers count then.
    """
    common = np.bincount(cells)[cells] >= MIN_ROWS
    if np.count_nonzero(~common) < MIN_ROWS or (layout.time is None and layout.groups is None):
        return common
    return 1 + peer_totals(layout, cells, np.ones((1, len(cells))), same_time=True)[0] >= MIN_ROWS


class SplitTable:
    """The columns and levels that the training `rows` of one split choose.

    `levels` maps each category to its codes in use, commonest first. Rare and unseen levels share
    one more code, or are gaps if even together they have too few rows. `recode` does that.
    """

    def __init__(self, data: Data, rows: Array) -> None:
        shared, self.layout = candidates(data), data.layout.take(rows)
        self.matrix, self.rows, self.numbers = shared.matrix, rows, shared.numbers
        self.levels: dict[int, Array] = {}
        self._codes: dict[int, Array] = {}
        # For a column, the training rows to which its value is not yet common, and what they see.
        self._hidden: list[tuple[int, Array, float]] = []
        if is_sparse(data.matrix):
            filled = data.matrix[rows].getnnz(axis=0)
            self.numbers = _fullest(shared.step(floats(filled)[None])[0], MAX_SPARSE_COLUMNS)
        for column, n_levels in shared.categories.items():
            self._choose_levels(column, n_levels)
        self.categories = indices(list(self.levels))
        self.columns = np.concatenate([self.numbers, self.categories])
        self.high_cardinality = [
            column for column, codes in self.levels.items() if len(codes) > MAX_ONE_HOT_LEVELS
        ]

    def _choose_levels(self, column: int, n_levels: int) -> None:
        values = self.matrix[self.rows, column]
        codes = with_unseen_apart(values, first_code=n_levels)
        present = np.flatnonzero(~np.isnan(codes))
        codes = codes[present].astype(np.intp)
        common = is_common(self.layout.take(present), codes)
        other = n_levels if np.count_nonzero(~common) >= MIN_ROWS else np.nan
        counts = np.bincount(codes[common], minlength=n_levels)
        known = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self.levels[column] = known if np.isnan(other) else np.append(other, known)
        self._hidden.append((column, present[~common], other))
        if len(known) < n_levels or not np.isnan(other):
            self._codes[column] = np.append(other, np.where(counts, np.arange(n_levels), other))

    @property
    def recode(self) -> Step:
        if not self._codes:
            return chain()
        sizes = indices([len(codes) for codes in self._codes.values()])
        codes = np.concatenate(list(self._codes.values()))
        return Recode(indices(list(self._codes)), indices(sizes.cumsum() - sizes), floats(codes))

    def training_matrix(self) -> Array:
        matrix = self.matrix[self.rows]
        for column, rows, value in self._hidden:
            matrix[rows, column] = value
        return matrix

    def held_out_matrix(self, rows: Array) -> Array:
        return self.recode(self.matrix[rows])


def split_table(data: Data, rows: Array | None = None) -> SplitTable:
    """The table for these training rows, or for all."""
    rows = np.arange(len(data.y)) if rows is None else rows
    return data.shared(("split", rows.tobytes()), partial(SplitTable, data, rows))


def with_unseen_apart(values: Array, first_code: int) -> Array:
    """Give each value that the schema does not know a code of its own, as if its level had one row.

    The schema drops a level by its rows in the whole table, so a split must not tell it from any
    other rare level.
    """
    fresh_codes = first_code + np.arange(values.size).reshape(values.shape)
    return np.where(values.view(np.uint64) == UNSEEN_BITS, fresh_codes, values)


@dataclass(frozen=True, eq=False)
class Scaled:
    """Numbers for linear models, networks and kernels: `n_squashed` scaled ones, then ramps.

    `steps` make `matrix` of the candidates' matrix, and `sources` has each output's column there.
    """

    steps: list[Step]
    matrix: Array
    sources: Array
    n_squashed: int


def scaled_numbers(data: Data, ramps: int) -> Scaled:
    """Each number is cut into up to `ramps` linear pieces."""
    return data.shared(("scaled", ramps), partial(_scaled_numbers, candidates(data), ramps))


def _scaled_numbers(table: Candidates, ramps: int) -> Scaled:
    sample = table.matrix[:: 1 + len(table.matrix) // SAMPLED_ROWS, table.numbers]
    columns = zip(table.numbers.tolist(), map(_sorted_and_blurred, sample.T), strict=True)
    varied = {column: values for column, values in columns if len(values) and np.ptp(values) > 0}
    steps: list[Step] = []
    sources = indices(list(varied))
    if varied:
        steps.append(_straight(varied) if ramps == STRAIGHT else _squash(varied))
    if len((pieces := _ramps(varied, ramps)).columns):
        steps.append(pieces)
        sources = np.append(sources, pieces.columns)
    matrix = np.empty((len(table.matrix), len(sources)), np.float32)
    batch = 1 + BATCH_CELLS // (1 + len(sources))
    for start in range(0, len(matrix), batch) if steps else ():
        matrix[start : start + batch] = concat(*steps)(table.matrix[start : start + batch])
    return Scaled(steps, matrix, sources, len(varied))


def _sorted_and_blurred(column: Array) -> Array:
    """Quantiles are stored, so a value that few rows have keeps only its rough size.

    That is its distance from the mean of the middle values, to the nearest tenth or so.
    """
    values = np.sort(column[np.isfinite(column)])
    if len(values) < MIN_ROWS:
        return values[:0]
    middle = (values[(len(values) - MIN_ROWS) // 2 :][:MIN_ROWS] / MIN_ROWS).sum()
    mantissas, exponents = np.frexp(values - middle)
    mantissas = np.sign(mantissas) * (np.floor(np.abs(mantissas) * BLUR_STEPS) + 0.5) / BLUR_STEPS
    counts = np.unique(values, return_counts=True)[1]
    common = np.repeat(counts >= MIN_ROWS, counts)
    return np.sort(np.where(common, values, middle + np.ldexp(mantissas, exponents)))


def _quantiles(ordered: Array, shares: list[float]) -> Array:
    return ordered[np.rint(np.multiply(shares, len(ordered) - 1)).astype(int)]


def _squash(varied: dict[int, Array]) -> Squash:
    medians, spreads = [], []
    for values in varied.values():
        low, median, high = _quantiles(values, [0.16, 0.5, 0.84])
        distances = np.abs(values - median)
        medians.append(median)
        # A column that is mostly one value is scaled by how far the other values lie from it.
        spreads.append(max(high - low, np.median(distances[distances > 0])))
    return Squash(indices(list(varied)), floats(medians), 1 / floats(spreads))


def _straight(varied: dict[int, Array]) -> Step:
    """Standardised numbers, made of one long ramp each. A gap is 0, which is the mean."""
    means, spreads, ranges = (
        floats([f(v) for v in varied.values()]) for f in (np.mean, np.std, np.ptp)
    )
    lengths, middles = 2 * (REACH + 1) * ranges, np.full(len(varied), 0.5)
    ramps = Ramps(indices(list(varied)), means - lengths / 2, 1 / lengths, middles)
    return chain(ramps, Affine(lengths / spreads, -middles * lengths / spreads))


def _ramps(varied: dict[int, Array], most: int) -> Ramps:
    """Pieces between quantiles, with values that are very common counted only in part."""
    graded = {
        column: values
        for column, values in varied.items()
        if ((values > values[0]) & (values < values[-1])).any()
    }
    count = min(most, MAX_RAMPS // max(len(graded), 1))
    pieces: list[Array] = [np.empty((4, 0))]
    for column, values in graded.items() if count > 1 else ():
        distinct, counts = np.unique(values, return_counts=True)
        mass = np.minimum(counts, len(values) / count).cumsum()
        places = mass.searchsorted(np.linspace(0, mass[-1], count + 1)).clip(max=len(mass) - 1)
        edges = distinct if len(distinct) <= count + 1 else distinct[np.unique(places)]
        starts, widths = edges[:-1], np.diff(edges)
        fills = np.clip((_quantiles(values, [0.5]) - starts) / widths, 0, 1)
        pieces.append(np.array([np.full(len(starts), column), starts, 1 / widths, fills]))
    columns, starts, slopes, fills = np.concatenate(pieces, axis=1)
    return Ramps(indices(columns), floats(starts), floats(slopes), floats(fills))


def whitening(centred: Array, floor: float) -> Array | None:
    """A matrix that evens out the spread in all directions, down to a variance of `floor`.

    Where columns nearly repeat each other, it is often their small differences that matter.
    """
    if not floor or centred.shape[1] > min(len(centred) / 2, 500):
        return None
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return (axes * (np.maximum(variances, 0) + floor) ** -0.5 @ axes.T).astype(np.float32)
