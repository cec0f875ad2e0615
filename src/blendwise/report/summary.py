"""What the report shows of the held-out rows, reduced to a size that a model file can carry.

The result is part of the file format, which docs/report.md describes. Keys may be added, but a key
never changes its meaning, and the page copes without any section.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ..combine.crossfit import Combined
from ..combine.sample import Sample
from ..runtime.arrays import Array
from ..splits.plan import Split
from .plot import round_steps

# In rows. The stored counts are rounded, so a lighter class is as good as absent.
LEAST_WEIGHT_OF_A_CLASS = 0.01
MOST_SPLITS = 10
ROLES = ("unused", "train", "held_out")
MOST_MEMBERS = 12
MOST_CLASSES_IN_FULL = 30
COMMONEST_MISTAKES = 20
# The small ones serve a rare class, whose chances may all lie far below a half.
THRESHOLDS = np.array(
    [tenths / 10 for tenths in range(9, 0, -1)]
    + [digit / 10**power for power in range(2, 6) for digit in (5, 3, 2, 1)]
)
# The table of thresholds ends once it has flagged this share of the positive rows.
NEARLY_ALL = 0.98
MOST_BINS = 40
# A few wild values would squeeze all the others into one bin, so the plots end here.
PLOTTED_QUANTILES = (0.002, 0.998)
# Quantiles and correlations from this many rows are as exact as a drawing can show.
ENOUGH_ROWS = 30_000
MOST_GROUPS = 10
ROWS_IN_A_GROUP = 30


def summarise(
    combined: Combined, splits: Sequence[Split], rows: int, refitted: Sequence[str]
) -> dict[str, Any]:
    """Plain JSON. `refitted` names the kept members that were fitted again on all `rows`."""
    scored = combined.scored
    # A figure that has no value, such as a constant's correlation, is stored as None.
    with np.errstate(all="ignore"):
        weights = row_weights(scored.weights, len(scored.y))
        return {
            "rows": int(rows),
            "scored_rows": len(scored.y),
            "weighted": bool(np.ptp(weights)),
            "training": training(splits, rows, refitted),
            "likeness": likeness(combined, weights),
            **_of_predictions(combined, weights),
        }


def _of_predictions(combined: Combined, weights: Array) -> dict[str, Any]:
    task, y = combined.scored.task, combined.scored.y
    predictions, decision = combined.predictions, combined.decision
    usable = task.width == 1 and np.isfinite(predictions).all()
    if not task.n_classes:
        return {"residuals": residuals(y, predictions[:, 0], weights)} if usable else {}
    sections = {"confusion": confusion(y, decision.codes(predictions), weights, task.n_classes)}
    both = np.bincount(y, weights, 2).min() >= LEAST_WEIGHT_OF_A_CLASS
    if usable and both and combined.combiner.gives != "labels":
        chances = decision.chances(predictions)
        sections["ranking"] = ranking(y == decision.positive, chances, weights)
    return sections


# Which rows trained what.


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


# How alike the members' errors are.


def likeness(combined: Combined, weights: Array) -> dict[str, Any]:
    """Correlations among the members that matter most: the heaviest, and then the best."""
    ranked = combined.judge.ranked(combined.members)
    heaviest = sorted(ranked, key=lambda name: -combined.weights.get(name, 0))[:MOST_MEMBERS]
    names = [name for name in ranked if name in heaviest]
    rows = enough_of(len(weights))
    sample = combined.scored.take(rows)
    errors = np.array([_errors(sample, sample.names.index(name)) for name in names])
    return {"members": names, "correlations": figures(_correlations(errors, weights[rows]))}


def _errors(sample: Sample, member: int) -> Array:
    if sample.task.width == 1:
        return sample.member(member)[:, 0] - sample.y
    # Only the true class's probability is read, as a copy of all of them could be large.
    return sample.predictions[member][sample.rows, sample.y] - 1


def _correlations(errors: Array, weights: Array) -> Array:
    # Dividing by the range avoids overflow, and makes NaN of errors that never vary.
    scaled = errors / np.ptp(errors, axis=1, keepdims=True)
    centred = scaled - np.average(scaled, axis=1, weights=weights, keepdims=True)
    products = (centred * weights) @ centred.T
    spreads = np.sqrt(products.diagonal())
    return np.round(products / np.outer(spreads, spreads), 4)


# Which classes are taken for which.


def confusion(y: Array, codes: Array, weights: Array, classes: int) -> dict[str, Any]:
    grid = cross_counts(y, codes, weights, classes)
    rows, right = counts(grid.sum(axis=1)), counts(grid.diagonal())
    np.fill_diagonal(grid, 0)
    places = np.flatnonzero(grid > 0)
    places = places[np.argsort(-grid.flat[places], kind="stable")]
    complete = classes <= MOST_CLASSES_IN_FULL
    mistakes = cells(grid, places if complete else places[:COMMONEST_MISTAKES])
    return {"rows": rows, "right": right, "mistakes": mistakes, "complete": complete}


# For two classes: how well the chances sort the rows, and whether they can be believed.


@dataclass(frozen=True, eq=False)
class Sweep:
    """Each distinct chance from the highest down, and the rows that have at least that chance."""

    chances: Array
    positives: Array
    negatives: Array

    @classmethod
    def of(cls, positive: Array, chances: Array, weights: Array) -> Sweep:
        order = np.argsort(-chances)
        falling, signed = chances[order], np.where(positive, weights, -weights)[order]
        last = np.append(falling[1:] != falling[:-1], True)
        totals = (np.maximum(side, 0).cumsum()[last] for side in (signed, -signed))
        return cls(falling[last], *totals)

    def at(self, places: Array) -> dict[str, Any]:
        positives, negatives = self.positives[places], self.negatives[places]
        return {"positives": counts(positives), "negatives": counts(negatives)}


def ranking(positive: Array, chances: Array, weights: Array) -> dict[str, Any]:
    sweep = Sweep.of(positive, chances, weights)
    return {
        "auc": figures(_area(sweep)),
        "curve": _curve(sweep),
        "thresholds": _thresholds(sweep),
        "calibration": _calibration(sweep, positive, chances, weights),
    }


def _area(sweep: Sweep) -> Any:
    found, raised = (np.append(0, side) for side in (sweep.positives, sweep.negatives))
    return np.trapezoid(found, raised) / (found[-1] * raised[-1])


def _curve(sweep: Sweep) -> dict[str, Any]:
    """Points spread over all rows, and over the positive ones, which may crowd at the top."""
    flagged, shares = sweep.positives + sweep.negatives, np.linspace(0, 1, 101)
    places = [each.searchsorted(shares * each[-1]) for each in (flagged, sweep.positives)]
    return sweep.at(np.unique(np.concatenate([*places, [len(flagged) - 1]])))


def _thresholds(sweep: Sweep) -> dict[str, Any]:
    """Round thresholds, less those that flag no more rows than the one above."""
    places = (-sweep.chances).searchsorted(-THRESHOLDS, side="right") - 1
    useful = np.flatnonzero(np.diff(places, prepend=-1))
    short = sweep.positives[places[useful]] < NEARLY_ALL * sweep.positives[-1]
    useful = useful[: short.sum() + 1]
    return {"chances": THRESHOLDS[useful].tolist(), **sweep.at(places[useful])}


def _calibration(sweep: Sweep, positive: Array, chances: Array, weights: Array) -> dict[str, Any]:
    groups = np.zeros(len(chances), np.intp)
    for edge in _group_edges(sweep, group_count(len(chances))):
        groups += chances > edge
    rows = np.bincount(groups, weights)
    filled = rows > 0
    predicted, actual, squares = (
        np.bincount(groups, weights * each)[filled] / rows[filled]
        for each in (chances, positive, weights)
    )
    return {
        "predicted": figures(predicted),
        "actual": figures(actual),
        "effective_rows": counts(rows[filled] / squares),
    }


def _group_edges(sweep: Sweep, groups: int) -> Array:
    """Spaced by rows, by expected positives and by chance at once.

    Groups of equal size would hide a rare class in the last one, and groups of equal width would
    be mostly empty.
    """
    flagged = sweep.positives + sweep.negatives
    expected = (np.diff(flagged, prepend=0) * sweep.chances).cumsum()
    measures = (flagged, expected, sweep.chances[0] - sweep.chances)
    progress = np.sum([each / (each[-1] or 1) for each in measures], axis=0)
    return sweep.chances[progress.searchsorted(np.arange(1, groups) / groups * progress[-1])]


# For regression: the size and the pattern of the errors, which are actual less predicted.


def residuals(y: Array, predictions: Array, weights: Array) -> dict[str, Any]:
    errors, some = y - predictions, enough_of(len(y))
    spans = [
        _quantiles(each[some], weights[some], PLOTTED_QUANTILES)
        for each in (errors, y, predictions)
    ]
    return {
        **_sizes(y, errors, weights),
        "histogram": _histogram(errors, weights, _edges(spans[0])),
        "grid": _grid(y, predictions, weights, _edges(np.concatenate(spans[1:]))),
        "bands": _bands(predictions[some], errors[some], weights[some]),
    }


def _sizes(y: Array, errors: Array, weights: Array) -> dict[str, Any]:
    def mean(values: Array) -> Any:
        return values @ weights / len(weights)

    squared, variance = mean(errors**2), mean((y - mean(y)) ** 2) if np.ptp(y) else np.nan
    sizes = {
        "mean": mean(errors),
        "mae": mean(np.abs(errors)),
        "rmse": np.sqrt(squared),
        "r2": 1 - squared / variance,
    }
    return {name: figures(size) for name, size in sizes.items()}


def _quantiles(values: Array, weights: Array, shares: Any) -> Array:
    order = np.argsort(values)
    below = weights[order].cumsum()
    return values[order[below.searchsorted(np.multiply(shares, below[-1]))]]


def _edges(values: Array) -> list[float]:
    return round_steps(float(values.min()), float(values.max()), MOST_BINS)


def _bins(values: Array, edges: list[float]) -> tuple[Array, Array]:
    """Each value's bin, and whether it really lies between the edges."""
    count = len(edges) - 1
    places = (values - edges[0]) * (count / (edges[-1] - edges[0]))
    inside = (values >= edges[0]) & (values <= edges[-1])
    return np.clip(places, 0, count - 1).astype(np.intp), inside


def _histogram(errors: Array, weights: Array, edges: list[float]) -> dict[str, Any]:
    bins, inside = _bins(errors, edges)
    rows = np.bincount(bins, weights * inside, len(edges) - 1)
    return {"edges": edges, "rows": counts(rows), "outside": counts(weights[~inside].sum())}


def _grid(y: Array, predictions: Array, weights: Array, edges: list[float]) -> dict[str, Any]:
    (actual, known), (predicted, shown) = _bins(y, edges), _bins(predictions, edges)
    inside = known & shown
    grid = cross_counts(actual, predicted, weights * inside, len(edges) - 1)
    outside = counts(weights[~inside].sum())
    return {"edges": edges, "cells": cells(grid, np.flatnonzero(grid)), "outside": outside}


def _bands(predictions: Array, errors: Array, weights: Array) -> dict[str, Any]:
    """For groups of like predictions: the mean prediction, and three percentiles of the error."""
    count = group_count(len(errors))
    groups = _quantiles(predictions, weights, np.arange(1, count) / count).searchsorted(predictions)
    table = []
    for group in np.flatnonzero(np.bincount(groups, weights)):
        rows = np.flatnonzero(groups == group)
        centre = np.average(predictions[rows], weights=weights[rows])
        table.append([centre, *_quantiles(errors[rows], weights[rows], (0.1, 0.5, 0.9))])
    return dict(zip(("predicted", "p10", "p50", "p90"), figures(np.transpose(table)), strict=True))


# Weighted counts of rows, and numbers as JSON can hold them.


def row_weights(weights: Array | None, rows: int) -> Array:
    """Weights with a mean of 1, so that their sums read as numbers of rows."""
    if weights is None:
        return np.ones(rows)
    scaled = weights / weights.max()
    return scaled / scaled.mean()


def enough_of(rows: int) -> Array:
    """All the positions, or a fixed random choice, since a stride could follow a cycle in time."""
    if rows <= ENOUGH_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, ENOUGH_ROWS, replace=False))


def group_count(rows: int) -> int:
    """How many groups the rows can fill, for a plot with one point for each group."""
    return min(max(rows // ROWS_IN_A_GROUP, 1), MOST_GROUPS)


def counts(values: Any) -> Any:
    """Weighted numbers of rows, as whole numbers where they all are."""
    rounded = np.round(values, 3)
    return (rounded.astype(np.int64) if (rounded % 1 == 0).all() else rounded).tolist()


def figures(values: Any) -> Any:
    """A number or nested lists of numbers, with None for those that are not finite."""
    return np.where(np.isfinite(values), np.asarray(values, dtype=object), np.array(None)).tolist()


def cells(grid: Array, places: Array) -> list[list[float]]:
    """[row, column, count] for some flat `places` of a grid of counts."""
    rows, columns = np.divmod(places, grid.shape[1])
    triples = zip(rows.tolist(), columns.tolist(), counts(grid.flat[places]), strict=True)
    return [list(triple) for triple in triples]


def cross_counts(rows: Array, columns: Array, weights: Array, size: int) -> Array:
    return np.bincount(rows * size + columns, weights, size * size).reshape(size, size)
