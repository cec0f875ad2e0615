"""The figures and plots for a classifier, from the summary's `confusion` and `ranking`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..runtime.blend import Decision
from .plot import HEADROOM, Axis, Plot

# Lift among fewer rows than this is mostly luck.
LEAST_ROWS_FOR_LIFT = 20
NORMAL_QUANTILE = 1.96  # For 95%.
# The axes reach this far beyond the highest point, to leave room for its interval.
CALIBRATION_HEADROOM = 1.25
TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix: each class's `rows`, how many were `right`, and the `mistakes`.

    Those are (actual, predicted, rows), commonest first. Unless `complete`, only some are kept.
    """

    rows: list[float]
    right: list[float]
    mistakes: list[Any]
    complete: bool

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Confusion:
        return cls(stored["rows"], stored["right"], stored["mistakes"], stored["complete"])

    @property
    def accuracy(self) -> float:
        return sum(self.right) / sum(self.rows)

    @property
    def commonest_share(self) -> float:
        return max(self.rows) / sum(self.rows)

    @cached_property
    def matrix(self) -> list[list[float]]:
        matrix = np.diag(np.array(self.right, dtype=float))
        for actual, predicted, rows in self.mistakes:
            matrix[actual, predicted] = rows
        return matrix.tolist()


class OperatingPoint(NamedTuple):
    """The rows that are flagged from some point in the ranking upward."""

    rows: float
    share: float
    precision: float
    recall: float
    false_positive_rate: float
    lift: float


@dataclass(frozen=True)
class Ranking:
    """The tables and plots of how well the probabilities rank the positive class of two."""

    stored: Mapping[str, Any]
    confusion: Confusion
    decision: Decision

    @property
    def rows(self) -> float:
        return sum(self.confusion.rows)

    @property
    def positives(self) -> float:
        return self.confusion.rows[self.decision.positive]

    @property
    def base_rate(self) -> float:
        return self.positives / self.rows

    def _point(self, positives: float, negatives: float) -> OperatingPoint:
        rows = positives + negatives
        precision = ratio(positives, rows)
        recall = ratio(positives, self.positives)
        false_positive_rate = ratio(negatives, self.rows - self.positives)
        lift = ratio(precision, self.base_rate)
        return OperatingPoint(rows, rows / self.rows, precision, recall, false_positive_rate, lift)

    def _points(self, stored: Mapping[str, Any]) -> list[OperatingPoint]:
        return list(map(self._point, stored["positives"], stored["negatives"], strict=True))

    @cached_property
    def in_use(self) -> OperatingPoint:
        """The rows that the model's own threshold flags."""
        matrix, positive = self.confusion.matrix, self.decision.positive
        return self._point(matrix[positive][positive], matrix[1 - positive][positive])

    @property
    def threshold(self) -> float:
        return self.decision.cut

    def thresholds(self) -> list[tuple[float, OperatingPoint]]:
        stored = self.stored["thresholds"]
        points = dict(zip(stored["chances"], self._points(stored), strict=True))
        return sorted((points | {self.threshold: self.in_use}).items(), reverse=True)

    def _top(self, share: float) -> OperatingPoint:
        """The likeliest `share` of the rows, interpolated among rows of equal probability."""
        curve, rows = self.stored["curve"], share * self.rows
        flagged = np.add(curve["positives"], curve["negatives"])
        found = float(np.interp(rows, [0, *flagged], [0, *curve["positives"]]))
        return self._point(found, rows - found)

    def tops(self) -> list[OperatingPoint]:
        return [self._top(s) for s in TOP_SHARES if s * self.rows >= LEAST_ROWS_FOR_LIFT]

    def roc(self) -> Plot:
        plot = Plot(_shares("Other rows flagged by mistake"), _shares("Positive rows found"))
        plot.diagonal()
        points = [self._point(0, 0), *self._points(self.stored["curve"])]
        plot.line([(point.false_positive_rate, point.recall) for point in points], "curve")
        plot.dot((self.in_use.false_positive_rate, self.in_use.recall), "dot chosen")
        return plot

    def lift(self) -> Plot:
        # Even a tiny table gets the second half of the curve.
        first_percent = min(math.ceil(100 * LEAST_ROWS_FOR_LIFT / self.rows), 50)
        points = [self._top(percent / 100) for percent in range(first_percent, 101)]
        highest = max(1, *(point.lift for point in points))
        lifts = Axis(0, HEADROOM * highest, "Lift (times better than random)")
        plot = Plot(_shares("Rows taken, likeliest first"), lifts)
        plot.level(1)
        plot.line([(point.share, point.lift) for point in points], "curve")
        return plot

    def calibration(self) -> Plot:
        stored = self.stored["calibration"]
        points = list(zip(stored["predicted"], stored["actual"], strict=True))
        ranges = list(map(wilson_interval, stored["actual"], stored["effective_rows"], strict=True))
        top = min(CALIBRATION_HEADROOM * max(map(max, points)), 1) or 1
        plot = Plot(_shares("Predicted chance", top), _shares("Share that was positive", top))
        plot.diagonal()
        for (predicted, actual), (low, high) in zip(points, ranges, strict=True):
            plot.line([(predicted, low), (predicted, high)], "whisker")
            plot.dot((predicted, actual))
        return plot


def _shares(title: str, top: float = 1) -> Axis:
    return Axis(0, top, title, percent=True)


def wilson_interval(share: float, rows: float) -> tuple[float, float]:
    """A share's 95% interval, which stays sensible at shares of 0 and 1."""
    prior = NORMAL_QUANTILE**2 / rows
    centre = share + prior / 2
    half_width = math.sqrt(prior * max(share * (1 - share), 0) + prior**2 / 4)
    return (centre - half_width) / (1 + prior), (centre + half_width) / (1 + prior)
