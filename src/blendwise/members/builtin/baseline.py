"""A generalised linear model with a trend, seasons, and a trend of its own for each level.

Time is counted in *spans*: 0 is the first date of the training rows and 1 the last.
"""

from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
from scipy import sparse

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Indicators, Pairs, Ramps
from ...runtime.seasons import Waves
from ...runtime.steps import Affine, Apply, Clip, Linear, Mix, Step, chain, concat
from ...splits.dates import time_column, usual_range
from ...splits.layout import Layout, ranks
from ..base import Data, Work
from .encoding import Cross, cells, lookup
from .holidays import find_holidays
from .inputs import SharedInputs, SplitModel, dense_inputs
from .preprocessing import is_common, scaled_numbers, split_table
from .ridge import IDENTITY, LOG, LOGIT, Block, Design, Link, RidgeFit, fit_ridge

# A row weighs half as much as one that is this share of the training rows later.
HALF_LIFE = 0.5
# It reads at most so many rows and levels, and bends each number at so many ramps.
MAX_ROWS, MAX_LEVELS, RAMPS = 20_000, 120, 8
# The trend is a straight line, and a random walk of so many steps about it.
STEPS = 16
# A yearly season that is seen only a few times can take up any chance movement that the walk is
# too coarse to follow, and would repeat it next year. So between these spans the steps are finer.
# Outside them, finer steps made blends of real tables slightly worse.
FINE_FROM_YEARS, FINE_TO_YEARS, FINE_STEPS = 1.1, 3, 48
# A walk can imitate any season, so it starts stiff, and loosens only for what seasons leave.
FIRST_WALK_PENALTY = 0.3
# The damping is how well the line so far foretold the next such share of the span, from here on.
FORETOLD_SHARE, FIRST_TESTED_SHARE = 1 / 8, 1 / 4
# A level's own trend is a line, and a change in this last share of the span.
RECENT_SHARE = 0.15
# The least penalties, for each row, on a level's height, line and change. Rows of one day share
# their luck, which would pass for evidence, and what all levels share belongs to the main trend.
LEVEL_PENALTIES = [1e-5, 5e-4, 1e-3]
# Trends go on for so many spans beyond the last date, and are then flat.
REACH = 1.0
YEAR, WEEK, YEARLY_WAVES, DAILY_WAVES = 365.2425, 7, 6, 4
# Where the weekday is among a date's columns in the matrix.
WEEKDAY = 4
# On a logarithmic scale, predictions stay between these multiples of the mean and of the largest.
LEAST_OF_MEAN, MOST_OF_LARGEST = 0.01, 4.0


@dataclass(frozen=True, eq=False)
class Baseline:
    """`step` gives predictions, and `drift` what the trend adds to scores after the last date.

    If it `multiplies`, its effects do, and its predictions are above zero.
    """

    step: Step
    drift: Step
    multiplies: bool


def recent_weights(work: Work) -> Array:
    """The weights of all rows, with those of the older training rows reduced."""
    data, train = work.data, work.split.train
    time, column = data.layout.time, _time_column(data)
    if time is None and column is not None:
        time = ranks(np.nan_to_num(data.matrix[:, column], nan=-np.inf))
    weights = np.ones(len(data.y)) if data.weights is None else data.weights.copy()
    weights[train] *= Layout(len(data.y), time=time).take(train).recency(HALF_LIFE)
    return weights


def fit_baseline(work: Work) -> Baseline:
    """Fitted to the split's training rows alone."""
    data, train = work.data, work.split.train
    sample = np.sort(np.random.default_rng(work.seed).permutation(len(train))[:MAX_ROWS])
    rows = train[sample]
    columns, time_terms, levels = _Columns(work), _TimeTerms(data, train), _Levels(work)
    matrix = columns.shared.prepare(data.matrix[rows])
    by_level = levels.blocks(sample, time_terms.level_terms(damping=0.0)(matrix))
    by_column = [Block(block[sample]) for block in columns.blocks]
    weights = recent_weights(work)[rows]

    def fitted(scale: _Scale) -> tuple[_Scale, RidgeFit]:
        design = Design(time_terms.blocks(matrix) + by_column, by_level)
        return scale, fit_ridge(design, scale.targets, weights, scale.link)

    scale, fit = min(
        map(fitted, _scales(data, rows)), key=lambda each: each[0].unit * each[1].error
    )
    if time_terms.has_years and data.task.width == 1:
        residuals = fit.residuals[:, 0]
        if holidays := find_holidays(matrix[:, time_terms.column], residuals, time_terms.column):
            time_terms.terms.append(holidays)
            scale, fit = fitted(scale)

    of_time, blocks = fit.blocks[: len(time_terms.terms)], fit.blocks[len(time_terms.terms) :]
    of_columns, of_levels = blocks[: len(columns.blocks)], blocks[len(columns.blocks) :]
    drift = time_terms.drift(*of_time[:2])
    terms = [
        chain(concat(*time_terms.terms), Linear(np.vstack(of_time), fit.intercept)),
        drift,
        columns.step(of_columns),
        *levels.steps(of_levels, time_terms),
    ]
    scores = chain(columns.shared.prepare, concat(*terms), Mix(np.ones(len(terms))))
    step, drift = chain(scores, scale.ending), chain(columns.shared.prepare, drift)
    return Baseline(step, drift, multiplies=scale.link is LOG)


@dataclass(frozen=True, eq=False)
class _Scale:
    """`targets` are in multiples of `unit`, and `ending` makes predictions of scores."""

    link: Link
    targets: Array
    unit: float
    ending: Step


def _scales(data: Data, rows: Array) -> list[_Scale]:
    """The ways in which effects could combine: in each class's odds, or as sums or products."""
    y = data.task.perfect(data.y[rows])
    if data.task.n_classes:
        ending = chain(Apply("sigmoid"), Apply("normalise") if data.task.width > 1 else chain())
        return [_Scale(LOGIT, y, 1.0, ending)]
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    sums = _Scale(IDENTITY, (y - mean) / spread, spread, Affine(floats([spread]), floats([mean])))
    if y.min() < 0 or mean == 0:
        return [sums]
    limits = Clip(np.log(LEAST_OF_MEAN), np.ceil(np.log(MOST_OF_LARGEST * y.max() / mean)))
    ending = chain(limits, Apply("exp"), Affine(floats([mean]), np.zeros(1)))
    products = _Scale(LOG, y / mean, mean, ending)
    # A Tweedie loss cannot be trained on the negative residuals that sums leave.
    return [sums, products] if data.objective.tweedie_power is None else [products]


def _time_column(data: Data) -> int | None:
    return data.shared("time", lambda: time_column(data.schema, data.matrix, data.layout.time))


class _TimeTerms:
    """The `terms` of time: the line, the walk's steps, and then any seasons that the dates show.

    Without a column that tells the time, the terms are all 0.
    """

    def __init__(self, data: Data, rows: Array) -> None:
        column = _time_column(data)
        times = np.empty(0) if column is None else data.matrix[rows, column]
        self.first, last = usual_range(times)
        self.column, self.span = column or 0, last - self.first
        is_date = column is not None and data.schema.columns[column].kind == "date"
        has_few_years = is_date and FINE_FROM_YEARS < self.span / YEAR < FINE_TO_YEARS
        steps = FINE_STEPS if has_few_years else STEPS
        line, walk = self._ramps([0], length=1), self._ramps(np.arange(steps) / steps, 1 / steps)
        self.terms, self.has_years = [line, walk], False
        if is_date and self.span:
            self.terms += self._seasons(data, np.unique(times[np.isfinite(times)]))

    def _ramps(self, starts: Any, length: float) -> Step:
        """Terms that rise from 0 to 1 over a `length` of time, and are 0 without a date."""
        starts = self.first + floats(starts) * self.span
        slopes = np.full(len(starts), 1 / (length * self.span) if self.span else 0.0)
        return Ramps(indices([self.column] * len(starts)), starts, slopes, np.zeros(len(starts)))

    def _seasons(self, data: Data, days: Array) -> list[Step]:
        """A season needs a whole cycle of rows, and dates that are finer than it."""
        resolution, seasons = np.median(np.diff(days)), list[Step]()
        if self.span > YEAR > 2 * resolution:
            seasons.append(Waves(self.column, YEAR / np.arange(1, YEARLY_WAVES + 1)))
        self.has_years = self.span > YEAR and resolution < WEEK
        if self.span > WEEK > resolution:
            weekday = np.flatnonzero(data.schema.owners == self.column)[WEEKDAY]
            seasons.append(Indicators(indices([weekday] * WEEK), floats(range(WEEK))))
        if self.span > 1 and np.ptp(days % 1) > 0:
            seasons.append(Waves(self.column, 1 / np.arange(1, DAILY_WAVES + 1)))
        return seasons

    def blocks(self, matrix: Array) -> list[Block]:
        line, walk, *seasons = (term(matrix) for term in self.terms)
        return [Block(line), Block(walk, first_penalty=FIRST_WALK_PENALTY), *map(Block, seasons)]

    def drift(self, line: Array, steps: Array) -> Step:
        """The mean slope so far, damped to the share of itself that it bore out in the past."""
        count = len(steps)
        path = np.vstack([np.zeros_like(line), (steps + line / count).cumsum(axis=0)])
        ahead = round(FORETOLD_SHARE * count)
        origins = np.arange(round(FIRST_TESTED_SHARE * count), count + 1 - ahead)
        foretold = path[origins] * (ahead / origins)[:, None]
        actual = path[origins + ahead] - path[origins]
        borne_out = (foretold * actual).sum(axis=0) / (np.square(foretold).sum(axis=0) + 1e-12)
        slope = path[-1:] * np.clip(borne_out, 0, 1)
        return chain(self._ramps([1], REACH), Linear(slope * REACH, np.zeros(line.shape[1])))

    def level_terms(self, damping: float) -> Step:
        """What a level's three weights multiply: 1, a line, and the recent change."""
        recent = self._ramps([1 - RECENT_SHARE], RECENT_SHARE)
        ramps = concat(self._ramps([0], 1), self._ramps([1], REACH), recent)
        weights = floats([[0, 1, 0], [0, damping * REACH, 0], [0, 0, 1]])
        return chain(ramps, Linear(weights, floats([1, -1 / 2, 0])))


class _Columns:
    """The other columns, in `blocks`: numbers as they are, their ramps, and indicators."""

    def __init__(self, work: Work) -> None:
        data, inputs = work.data, dense_inputs(work, RAMPS)
        scaled, time = scaled_numbers(data, RAMPS), _time_column(data)

        def block(kind: str, which: Any) -> str | None:
            if kind != "scaled":
                # The baseline is run on `data.matrix`, which has no scores of texts.
                return None if kind == "text" else "indicators"
            if time is not None and data.schema.owners[scaled.sources[which]] == time:
                return None
            return "ramps" if which >= scaled.n_squashed else "numbers"

        blocks = [block(*name) for name in inputs.names]
        self._places = [
            np.flatnonzero([each == name for each in blocks])
            for name in ("numbers", "ramps", "indicators")
        ]
        self._model = SplitModel(None, inputs.names, data.loss(work.split.train))
        self.blocks = [inputs.train[:, places] for places in self._places]
        self.shared = SharedInputs(data, [self._model], work.split.train, RAMPS)

    def step(self, blocks: list[Array]) -> Step:
        weights = np.zeros((len(self._model.names), blocks[0].shape[1]))
        weights[np.concatenate(self._places)] = np.vstack(blocks)
        line = Linear(self.shared.widened(self._model, weights), np.zeros(weights.shape[1]))
        return chain(self.shared.features, line)


class _Levels:
    """The commonest levels of all categories. Each has a height, a line and a recent change."""

    def __init__(self, work: Work) -> None:
        self._data, train = work.data, work.split.train
        layout, one_hot = self._data.layout.take(train), dict[Cross, Any]()
        for column in split_table(self._data, train).categories.tolist():
            table = cells(self._data, (column,))
            of_row = table.of_row[train]
            entries = (floats(is_common(layout, of_row)), of_row, np.arange(len(train) + 1))
            one_hot[column,] = sparse.csr_array(entries, shape=(len(train), len(table.keys)))
        counts = {cross: each.sum(axis=0) for cross, each in one_hot.items()}
        ranked = -np.sort(-np.concatenate([np.zeros(MAX_LEVELS), *counts.values()]))
        room = MAX_LEVELS
        self._chosen: dict[Cross, Array] = {}
        for cross, each in counts.items():
            chosen = np.flatnonzero(each >= max(ranked[MAX_LEVELS - 1], 1))[:room]
            if len(chosen) > 1:
                self._chosen[cross], room = chosen, room - len(chosen)
        self._one_hot = [one_hot[cross][:, chosen] for cross, chosen in self._chosen.items()]

    def blocks(self, sample: Array, terms: Array) -> list[Block]:
        """For each category, a block of heights, one of lines and one of recent changes."""
        return [
            Block(one_hot[sample].multiply(term[:, None]), least_penalty=least)
            for one_hot in self._one_hot
            for term, least in zip(terms.T, LEVEL_PENALTIES, strict=True)
        ]

    def steps(self, blocks: list[Array], time_terms: _TimeTerms) -> list[Step]:
        if not blocks:
            return []
        values, outputs, count = {}, blocks[0].shape[1], len(LEVEL_PENALTIES)
        by_category = list(batched(blocks, count, strict=True))
        for (cross, chosen), own in zip(self._chosen.items(), by_category, strict=True):
            values[cross] = np.zeros((len(cells(self._data, cross).keys), count * outputs))
            values[cross][chosen] = np.hstack(own)
        _, lines, changes = map(np.vstack, zip(*by_category, strict=True))
        # Lines go on as far as they, and not the recent changes, explain the latest stretch.
        by_lines = np.square(RECENT_SHARE * lines).sum()
        by_changes = np.square(changes).sum()
        terms = time_terms.level_terms(damping=by_lines / (by_lines + by_changes or 1))
        weights = chain(lookup(self._data, values), Mix(np.ones(len(values))))
        places = np.arange(count * outputs)
        products = Pairs("product", indices(count + places), indices(places // outputs))
        return [chain(concat(terms, weights), products, Mix(np.ones(count)))]
