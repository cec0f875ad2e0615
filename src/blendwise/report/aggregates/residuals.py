"""For regression: the size and the pattern of the errors, which are actual less predicted."""

from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ..axes import round_steps
from .tallies import cells, counts, cross_counts, enough_of, figures, group_count

MOST_BINS = 40
# A few wild values would squeeze all the others into one bin, so the plots end here.
PLOTTED = (0.002, 0.998)


def residuals(y: Array, predictions: Array, weights: Array) -> dict[str, Any]:
    errors, some = y - predictions, enough_of(len(y))
    spans = [_quantiles(each[some], weights[some], PLOTTED) for each in (errors, y, predictions)]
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
