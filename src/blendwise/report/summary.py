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
from ..runtime.splitting import as_date
from ..splits.layout import Layout
from ..splits.plan import Split
from .plot import round_steps

# In rows. The stored counts are rounded, so a lighter class is as good as absent.
LEAST_WEIGHT_OF_A_CLASS = 0.01
MOST_SPLITS = 10
ROLES = ("unused", "train", "held_out")
MOST_MEMBERS = 12
MOST_CLASSES_IN_FULL = 30
COMMONEST_MISTAKES = 20
# The small ones serve a rare class, whose probabilities may all lie far below a half.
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
# Calibration and the error bands have one point for each group of rows.
MOST_GROUPS = 10
ROWS_IN_A_GROUP = 30
MOST_STRETCHES = 20
ROWS_IN_A_STRETCH = 15
CURVE_POINTS = 101


def summarise(
    combined: Combined, splits: Sequence[Split], rows: int, refitted: Sequence[str]
) -> dict[str, Any]:
    """The summary. `refitted` names the kept members that were fitted again on all `rows`."""
    scored = combined.scored
    # A figure that has no value, such as a constant's correlation, is stored as None.
    with np.errstate(all="ignore"):
        weights = _row_weights(scored.weights, len(scored.y))
        return {
            "rows": int(rows),
            "scored_rows": len(scored.y),
            "weighted": bool(np.ptp(weights)),
            "training": _training(splits, rows, refitted),
            "likeness": _likeness(combined, weights),
            **_of_predictions(combined, weights),
        }


def _of_predictions(combined: Combined, weights: Array) -> dict[str, Any]:
    """The sections that depend on the task."""
    task, y = combined.scored.task, combined.scored.y
    predictions, decision = combined.predictions, combined.decision
    usable = task.width == 1 and np.isfinite(predictions).all()
    if not task.n_classes:
        return {"residuals": _residuals(y, predictions[:, 0], weights)} if usable else {}
    sections = {"confusion": _confusion(y, decision.codes(predictions), weights, task.n_classes)}
    has_both_classes = np.bincount(y, weights, minlength=2).min() >= LEAST_WEIGHT_OF_A_CLASS
    if usable and has_both_classes and combined.combiner.gives != "labels":
        probabilities = decision.chances(predictions)
        sections["ranking"] = _ranking(y == decision.positive, probabilities, weights)
    return sections


# Which rows trained what.


def _training(splits: Sequence[Split], rows: int, refitted: Sequence[str]) -> dict[str, Any]:
    """Each split's roles, with the rows in the order of the first split that holds them out."""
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


def _likeness(combined: Combined, weights: Array) -> dict[str, Any]:
    """Correlations among the members that matter most: the heaviest, and then the best."""
    ranked = combined.judge.ranked(combined.members)
    heaviest = sorted(ranked, key=lambda name: -combined.weights.get(name, 0))[:MOST_MEMBERS]
    names = [name for name in ranked if name in heaviest]
    rows = _sampled_rows(len(weights))
    sample = combined.scored.take(rows)
    errors = np.array([_errors(sample, sample.names.index(name)) for name in names])
    return {"members": names, "correlations": _figures(_correlations(errors, weights[rows]))}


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
    return np.round(products / np.outer(spreads, spreads), decimals=4)


# Which classes are taken for which.


def _confusion(y: Array, codes: Array, weights: Array, classes: int) -> dict[str, Any]:
    grid = _cross_counts(y, codes, weights, classes)
    rows, right = _counts(grid.sum(axis=1)), _counts(grid.diagonal())
    np.fill_diagonal(grid, 0)
    places = np.flatnonzero(grid > 0)
    places = places[np.argsort(-grid.flat[places], kind="stable")]
    complete = classes <= MOST_CLASSES_IN_FULL
    mistakes = _cells(grid, places if complete else places[:COMMONEST_MISTAKES])
    return {"rows": rows, "right": right, "mistakes": mistakes, "complete": complete}


# For two classes: how well the probabilities sort the rows, and whether they can be believed.


@dataclass(frozen=True, eq=False)
class _Roc:
    """The ROC curve in rows: each distinct probability, falling, and the rows that reach it."""

    probabilities: Array
    positives: Array
    negatives: Array

    @classmethod
    def of(cls, positive: Array, probabilities: Array, weights: Array) -> _Roc:
        order = np.argsort(-probabilities)
        falling, signed = probabilities[order], np.where(positive, weights, -weights)[order]
        last = np.append(falling[1:] != falling[:-1], True)
        totals = (np.maximum(side, 0).cumsum()[last] for side in (signed, -signed))
        return cls(falling[last], *totals)

    def at(self, places: Array) -> dict[str, Any]:
        positives, negatives = self.positives[places], self.negatives[places]
        return {"positives": _counts(positives), "negatives": _counts(negatives)}


def _ranking(positive: Array, probabilities: Array, weights: Array) -> dict[str, Any]:
    roc = _Roc.of(positive, probabilities, weights)
    return {
        "auc": _figures(_auc(roc)),
        "curve": _curve(roc),
        "thresholds": _thresholds(roc),
        "calibration": _calibration(roc, positive, probabilities, weights),
    }


def _auc(roc: _Roc) -> Any:
    positives, negatives = np.append(0, roc.positives), np.append(0, roc.negatives)
    return np.trapezoid(positives, negatives) / (positives[-1] * negatives[-1])


def _curve(roc: _Roc) -> dict[str, Any]:
    """Points spread over all rows, and over the positive ones, which may crowd at the top."""
    flagged, shares = roc.positives + roc.negatives, np.linspace(0, 1, CURVE_POINTS)
    places = [each.searchsorted(shares * each[-1]) for each in (flagged, roc.positives)]
    return roc.at(np.unique(np.concatenate([*places, [len(flagged) - 1]])))


def _thresholds(roc: _Roc) -> dict[str, Any]:
    """Round thresholds, less those that flag no more rows than the one above."""
    places = (-roc.probabilities).searchsorted(-THRESHOLDS, side="right") - 1
    useful = np.flatnonzero(np.diff(places, prepend=-1))
    short = roc.positives[places[useful]] < NEARLY_ALL * roc.positives[-1]
    useful = useful[: short.sum() + 1]
    return {"chances": THRESHOLDS[useful].tolist(), **roc.at(places[useful])}


def _calibration(
    roc: _Roc, positive: Array, probabilities: Array, weights: Array
) -> dict[str, Any]:
    groups = np.zeros(len(probabilities), np.intp)
    for edge in _group_edges(roc, _group_count(len(probabilities))):
        groups += probabilities > edge
    rows = np.bincount(groups, weights)
    filled = rows > 0
    predicted, actual, squares = (
        np.bincount(groups, weights * each)[filled] / rows[filled]
        for each in (probabilities, positive, weights)
    )
    return {
        "predicted": _figures(predicted),
        "actual": _figures(actual),
        "effective_rows": _counts(rows[filled] / squares),
    }


def _group_edges(roc: _Roc, groups: int) -> Array:
    """The groups' edges, spaced by rows, by expected positives and by probability at once.

    Groups of equal size would hide a rare class in the last one, and groups of equal width would
    be mostly empty.
    """
    flagged = roc.positives + roc.negatives
    expected = (np.diff(flagged, prepend=0) * roc.probabilities).cumsum()
    measures = (flagged, expected, roc.probabilities[0] - roc.probabilities)
    progress = np.sum([each / (each[-1] or 1) for each in measures], axis=0)
    return roc.probabilities[progress.searchsorted(np.arange(1, groups) / groups * progress[-1])]


# For regression: the size and the pattern of the errors, which are actual less predicted.


def _residuals(y: Array, predictions: Array, weights: Array) -> dict[str, Any]:
    errors, some = y - predictions, _sampled_rows(len(y))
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
    return {name: _figures(size) for name, size in sizes.items()}


def _quantiles(values: Array, weights: Array, shares: Any) -> Array:
    """Weighted quantiles."""
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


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
    return {"edges": edges, "rows": _counts(rows), "outside": _counts(weights[~inside].sum())}


def _grid(y: Array, predictions: Array, weights: Array, edges: list[float]) -> dict[str, Any]:
    (actual, known), (predicted, shown) = _bins(y, edges), _bins(predictions, edges)
    inside = known & shown
    grid = _cross_counts(actual, predicted, weights * inside, len(edges) - 1)
    outside = _counts(weights[~inside].sum())
    return {"edges": edges, "cells": _cells(grid, np.flatnonzero(grid)), "outside": outside}


def _bands(predictions: Array, errors: Array, weights: Array) -> dict[str, Any]:
    """For groups of like predictions: the mean prediction, and three percentiles of the error."""
    count = _group_count(len(errors))
    groups = _quantiles(predictions, weights, np.arange(1, count) / count).searchsorted(predictions)
    table = []
    for group in np.flatnonzero(np.bincount(groups, weights)):
        rows = np.flatnonzero(groups == group)
        centre = np.average(predictions[rows], weights=weights[rows])
        table.append([centre, *_quantiles(errors[rows], weights[rows], (0.1, 0.5, 0.9))])
    return dict(zip(("predicted", "p10", "p50", "p90"), _figures(np.transpose(table)), strict=True))


# After forward splits.


def over_time(combined: Combined, time: Array, days: Array | None) -> dict[str, Any]:
    """The blend's error in each stretch of time, as a further section, or nothing.

    `time` and `days` are those of the scored rows. `places` are in days after the date `start`, or
    without dates, number the stretches.
    """
    scored, predictions = combined.scored, combined.predictions
    count = min(len(time) // ROWS_IN_A_STRETCH, MOST_STRETCHES)
    stretches = Layout(len(time), time=time).deal(max(count, 1), seed=0)
    if not stretches.any() or not np.isfinite(predictions).all():
        return {}

    def means(values: Array) -> Array:
        totals = np.bincount(stretches, values * scored.shares)
        return totals / np.bincount(stretches, scored.shares)

    losses = means(scored.task.row_losses(scored.y, predictions))
    series = {"places": np.arange(1.0, len(losses) + 1), "errors": losses}
    if not scored.task.n_classes:
        series |= {"errors": np.sqrt(losses), "biases": means(scored.y - predictions[:, 0])}
    start = None
    if days is not None:
        start, series["places"] = as_date(days.min()), means(days) - np.floor(days.min())
    if not np.isfinite(list(series.values())).all():
        return {}
    return {"over_time": {"start": start, **{key: each.tolist() for key, each in series.items()}}}


# Weighted counts of rows, and numbers as JSON can hold them.


def _row_weights(weights: Array | None, rows: int) -> Array:
    """Weights with a mean of 1, so that their sums read as numbers of rows."""
    if weights is None:
        return np.ones(rows)
    scaled = weights / weights.max()
    return scaled / scaled.mean()


def _sampled_rows(rows: int) -> Array:
    """All the positions, or a fixed random choice, since a stride could follow a cycle in time."""
    if rows <= ENOUGH_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, ENOUGH_ROWS, replace=False))


def _group_count(rows: int) -> int:
    """How many groups the rows can fill, for a plot with one point for each group."""
    return min(max(rows // ROWS_IN_A_GROUP, 1), MOST_GROUPS)


def _counts(values: Any) -> Any:
    """Weighted numbers of rows, as whole numbers where they all are."""
    rounded = np.round(values, decimals=3)
    return (rounded.astype(np.int64) if (rounded % 1 == 0).all() else rounded).tolist()


def _figures(values: Any) -> Any:
    """A number or nested lists of numbers, with None for those that are not finite."""
    return np.where(np.isfinite(values), np.asarray(values, dtype=object), np.array(None)).tolist()


def _cells(grid: Array, places: Array) -> list[list[float]]:
    """[row, column, count] for some flat `places` of a grid of counts."""
    rows, columns = np.divmod(places, grid.shape[1])
    triples = zip(rows.tolist(), columns.tolist(), _counts(grid.flat[places]), strict=True)
    return [list(triple) for triple in triples]


def _cross_counts(rows: Array, columns: Array, weights: Array, size: int) -> Array:
    """A square table of the total weight of each pair of codes."""
    return np.bincount(rows * size + columns, weights, size * size).reshape(size, size)
