"""For two classes: how well the chances sort the rows, and whether they can be believed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from .tallies import counts, figures, group_count

# The small ones serve a rare class, whose chances may all lie far below a half.
THRESHOLDS = np.array(
    [tenths / 10 for tenths in range(9, 0, -1)]
    + [digit / 10**power for power in range(2, 6) for digit in (5, 3, 2, 1)]
)
# The table of thresholds ends once it has flagged this share of the positive rows.
NEARLY_ALL = 0.98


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
