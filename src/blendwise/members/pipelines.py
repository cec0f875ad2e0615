"""Fit a pipeline step by step, so that weights follow a sampler and stopping rows are prepared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from ..combine.routing import WEIGHTS, is_sampler, passing, take_metadata
from ..runtime.arrays import Array
from ..runtime.rows import is_sparse, take_rows


@dataclass(frozen=True, eq=False)
class Rows:
    """What an estimator is fitted on. `metadata` has the weights, groups and further arguments."""

    X: Any
    y: Array
    metadata: Mapping[str, Any]

    @property
    def weights(self) -> Array | None:
        return self.metadata.get(WEIGHTS)

    def take(self, rows: Array) -> Rows:
        metadata = take_metadata(self.metadata, rows, len(self.y))
        return Rows(take_rows(self.X, rows), self.y[rows], metadata)


def before_last(estimator: Any) -> list[Any]:
    """The transformers and samplers of any pipelines, in their order."""
    steps = []
    while hasattr(estimator, "steps"):
        *early, estimator = (step for _, step in estimator.steps)
        steps += [step for step in early if step is not None and not isinstance(step, str)]
    return steps


def fit_before_last(
    estimator: Any, training: Rows, stopping: Rows | None
) -> tuple[Rows, Rows | None]:
    """Fit those steps in place, and give the rows as the last step will get them."""
    for step in before_last(estimator):
        if is_sampler(step):
            training = _resampled(step, training)
            continue
        with passing(step, training.metadata) as arguments:
            if hasattr(step, "fit_transform"):
                X = step.fit_transform(training.X, training.y, **arguments)
            else:
                X = step.fit(training.X, training.y, **arguments).transform(training.X)
        training = replace(training, X=X)
        stopping = stopping and replace(stopping, X=step.transform(stopping.X))
    return training, stopping


def _resampled(sampler: Any, rows: Rows) -> Rows:
    """A copied row keeps its metadata. A made-up row has the mean weight of its class."""
    keys = _keys(rows.X, rows.y)
    X, y = sampler.fit_resample(rows.X, rows.y)
    y = np.asarray(y)
    sources = getattr(sampler, "sample_indices_", None)
    if sources is None or len(sources) != len(y):
        sources = _sources(keys, _keys(X, y))
    is_new = np.asarray(sources) < 0
    # For groups and other metadata, a made-up row stands for the first row of its class.
    labels, firsts, classes = np.unique(rows.y, return_index=True, return_inverse=True)
    new_classes = labels.searchsorted(y).clip(max=len(labels) - 1)
    sources = np.where(is_new, firsts[new_classes], sources)
    metadata = take_metadata(rows.metadata, sources, len(rows.y))
    if rows.weights is not None:
        means = np.bincount(classes, rows.weights) / np.bincount(classes)
        metadata[WEIGHTS] = np.where(is_new, means[new_classes], metadata[WEIGHTS])
    return Rows(X, y, metadata)


def _sources(before: list[int], after: list[int]) -> Array:
    """For each row after, the same row before, or -1. Equal rows are matched in turn."""
    places: dict[int, list[int]] = {}
    for place, key in enumerate(before):
        places.setdefault(key, []).append(place)
    turns = {key: cycle(each) for key, each in places.items()}
    return np.array([next(turns[key]) if key in turns else -1 for key in after])


def _keys(X: Any, y: Array) -> list[int]:
    """A hash of each row with its target."""
    if is_sparse(X):
        table = X.tolil()
        rows = zip(table.rows, table.data, strict=True)
    else:
        rows = np.asarray(X).tolist()
    return [hash(repr(pair)) for pair in zip(rows, y.tolist(), strict=True)]
