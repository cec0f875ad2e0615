"""Scores of stored predictions. The common ones are computed here, many times faster than a
scikit-learn scorer, because the combiner and the verdict ask for thousands of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from .target import Task


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """Scores are in the metric's usual units: log loss is positive, and lower is better."""

    task: Task
    name: str
    greater_is_better: bool
    judges_labels: bool = False
    positive: int = 1
    # Whether a score costs so much that it must be asked for sparingly.
    slow: ClassVar[bool] = False

    @abstractmethod
    def score(self, y: Array, predictions: Array, weights: Array | None) -> float: ...

    @property
    def sign(self) -> int:
        """The factor that makes a score into a loss."""
        return -1 if self.greater_is_better else 1

    def loss(self, y: Array, predictions: Array, weights: Array | None) -> float:
        loss = self.sign * self.score(y, predictions, weights)
        return np.inf if np.isnan(loss) else loss

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        """The scores with each block of rows left out in turn, for a jackknife."""
        rests = (blocks != block for block in range(blocks.max() + 1))
        return np.array([self.score(y[r], predictions[r], part(weights, r)) for r in rests])

    def at_thresholds(self, y: Array, chances: Array, weights: Array | None, cuts: Array) -> Array:
        """The score when the positive class is chosen from each of the rising `cuts` upward."""
        labels = ((chances >= cut) == self.positive for cut in cuts)
        return np.array([self.score(y, self.task.perfect(each), weights) for each in labels])

    def judged(self, predictions: Array, decision: Decision) -> Array:
        """What the metric looks at: the predictions, or the labels decided from them."""
        return self.task.perfect(decision.codes(predictions)) if self.judges_labels else predictions


def part(weights: Array | None, rows: Any) -> Array | None:
    return None if weights is None else weights[rows]


def _means_without_each(values: Array, weights: Array | None, blocks: Array) -> Array:
    totals = np.bincount(blocks, values if weights is None else values * weights)
    sizes = np.bincount(blocks, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (totals.sum() - totals) / (sizes.sum() - sizes)


class RowMean(Metric):
    """The mean of a loss that each row has on its own."""

    def _rows(self, y: Array, predictions: Array) -> Array:
        if self.name == "mae":
            return np.abs(predictions[:, 0] - y)
        if self.name == "brier_score":
            return ((predictions - self.task.perfect(y)) ** 2).sum(axis=1)
        return self.task.row_losses(y, predictions)

    def _finish(self, mean: Any, y: Array, weights: Array | None) -> Any:
        if self.name == "r2":
            spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
            return 1 - mean / (spread or np.nan)
        return np.sqrt(np.maximum(mean, 0)) if self.name == "rmse" else mean

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        mean = np.average(self._rows(y, predictions), weights=weights)
        return float(self._finish(mean, y, weights))

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        means = _means_without_each(self._rows(y, predictions), weights, blocks)
        return self._finish(means, y, weights)


class Auc(Metric):
    """The area under the ROC curve, for two classes."""

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        positive = y == 1
        if positive.all() or not positive.any():
            return np.nan
        placements = self._placements(positive, predictions[:, 0], weights)
        return float(np.average(placements[positive], weights=part(weights, positive)))

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        # To first order, each class moves the area by the change in its own mean placement.
        placements = self._placements(y == 1, predictions[:, 0], weights)
        shares = np.ones(len(y)) if weights is None else weights
        each = [_means_without_each(placements, shares * (y == code), blocks) for code in (0, 1)]
        return each[0] + each[1] - self.score(y, predictions, weights)

    @staticmethod
    def _placements(positive: Array, scores: Array, weights: Array | None) -> Array:
        """For each row, the share of the other class that it is rightly ordered against."""
        levels = np.unique(scores, return_inverse=True)[1]
        shares = np.ones(len(scores)) if weights is None else weights
        below = []
        for side in (~positive, positive):
            mass = np.bincount(levels, shares * side)
            below.append(((mass.cumsum() - mass / 2) / (mass.sum() or np.nan))[levels])
        return np.where(positive, below[0], 1 - below[1])


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, 1)


# Each takes, by class along the last axis: rows rightly labelled, rows given the label, true rows.
COUNTED: dict[str, Callable[[Array, Array, Array], Array]] = {
    "accuracy": lambda right, given, true: _ratio(right.sum(-1), true.sum(-1)),
    "balanced_accuracy": lambda right, given, true: _ratio(
        _ratio(right, true).sum(-1), (true > 0).sum(-1)
    ),
    "f1_macro": lambda right, given, true: _ratio(
        _ratio(2 * right, given + true).sum(-1), (given + true > 0).sum(-1)
    ),
    "f1": lambda right, given, true: _ratio(2 * right, given + true),
    "precision": lambda right, given, true: _ratio(right, given),
    "recall": lambda right, given, true: _ratio(right, true),
}
FOR_ONE_CLASS = ("f1", "precision", "recall")


class Counted(Metric):
    """A function of how many rows of each class were labelled rightly and wrongly."""

    def _finish(self, right: Array, given: Array, true: Array) -> Array:
        scores = COUNTED[self.name](right, given, true)
        return scores[..., self.positive] if self.name in FOR_ONE_CLASS else scores

    def _counts(self, y: Array, predictions: Array, weights: Array | None, blocks: Array) -> Array:
        codes, classes = Decision().codes(predictions), self.task.n_classes
        shares = np.ones(len(y)) if weights is None else weights
        cells = (blocks.max() + 1) * classes
        tallies = [(y, shares * (codes == y)), (codes, shares), (y, shares)]
        counts = [np.bincount(blocks * classes + by, share, cells) for by, share in tallies]
        return np.reshape(counts, (3, -1, classes))

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        return float(self._finish(*self._counts(y, predictions, weights, np.zeros_like(y)))[0])

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        counts = self._counts(y, predictions, weights, blocks)
        return self._finish(*(counts.sum(axis=1, keepdims=True) - counts))

    def at_thresholds(self, y: Array, chances: Array, weights: Array | None, cuts: Array) -> Array:
        cells = 2 * cuts.searchsorted(chances, side="right") + y
        passed_over = np.bincount(cells, weights, 2 * len(cuts) + 2).reshape(-1, 2).cumsum(axis=0)
        true, passed_over = passed_over[-1], passed_over[:-1]
        right = np.where(np.arange(2) == self.positive, true - passed_over, passed_over)
        return self._finish(
            right, right + (true - right)[:, ::-1], np.broadcast_to(true, right.shape)
        )
