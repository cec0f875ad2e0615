"""The metric, which a whole fit follows, and those metrics that judge values or probabilities.

The common scores are computed here, many times faster than by a scikit-learn scorer, because the
combiner and the verdict ask for thousands of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.steps import Apply, Chain, Step
from ..runtime.wording import counted
from .target import Task

# A deviance has no value at zero, so lower predictions count as this share of the mean target.
LEAST_SHARE_OF_MEAN = 1e-6


@dataclass(frozen=True)
class Objective:
    """What a built-in member is trained to predict: by default, the mean or the probabilities.

    `quantile` asks for the quantile of that level, and `relative` weighs each row by one over its
    target. `tweedie_power` asks for the mean by that deviance, and `on_logarithms` for the mean of
    log(1 + target). `ordinal` asks for the mean of the classes' places in their order.
    """

    quantile: float | None = None
    relative: bool = False
    tweedie_power: float | None = None
    on_logarithms: bool = False
    ordinal: bool = False


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """What the user wants of a model: the score, and how to train, combine and decide for it.

    Scores are in the metric's usual units: log loss is positive, and lower is better.
    `positive` is the code of the class to find, where there are two.
    """

    task: Task
    name: str
    positive: int = 1
    greater_is_better: ClassVar[bool] = False
    judges_labels: ClassVar[bool] = False
    # Whether a score costs so much that it must be asked for sparingly.
    slow: ClassVar[bool] = False
    # Whether `name` is enough to make the metric again, as a loaded model must.
    known_by_name: ClassVar[bool] = True

    @abstractmethod
    def score(self, y: Array, predictions: Array, weights: Array | None) -> float: ...

    @property
    def objectives(self) -> tuple[Objective, ...]:
        """What built-in members train for. A preset has a few members for each after the first."""
        return (Objective(),)

    @property
    def surrogate(self) -> RowMean:
        """The loss that members are compared and weighted by.

        Labels and rankings are too jumpy for that, and good probabilities serve them best.
        """
        return default_metric(self.task)

    @property
    def pooling_scale(self) -> tuple[Step, Step] | None:
        """To and from the scale on which the task's usual loss serves this metric, if one does."""
        return Chain(), Chain()

    def decide(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        """The rule that makes labels of probabilities like these."""
        return Decision(positive=self.positive)

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        """The best prediction that ignores the features."""
        return self.task.constant(y, weights)

    def baseline(self, y: Array, weights: Array | None) -> Array:
        """The best constant, as a prediction for each row."""
        return np.tile(self.best_constant(y, weights), (len(y), 1))

    def least_prediction(self, y: Array) -> float:
        """The value below which the metric cannot score a prediction."""
        return -np.inf

    def check(self, y: Array) -> None:
        """Raise ValueError if no model can be trained for this metric on these targets."""
        return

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
        return np.array([self.score(y[r], predictions[r], rows_of(weights, r)) for r in rests])

    def judged(self, predictions: Array, decision: Decision) -> Array:
        """What the metric looks at: the predictions, or the labels decided from them."""
        return self.task.perfect(decision.codes(predictions)) if self.judges_labels else predictions

    def _best_among(self, constants: Array, y: Array, weights: Array | None) -> Array:
        losses = [self.loss(y, np.tile(each, (len(y), 1)), weights) for each in constants]
        return constants[np.argmin(losses)]

    def _refuse(self, rows: Array, problem: str, advice: str) -> None:
        """Raise if any of the mask `rows` is set."""
        if count := np.count_nonzero(rows):
            raise ValueError(
                f'The metric "{self.name}" has no value for a target {problem}, as in '
                f"{counted(int(count), 'row')} here. {advice}"
            )


def rows_of(values: Array | None, rows: Any) -> Array | None:
    """Some rows of an optional array, such as the weights."""
    return None if values is None else values[rows]


def weighted_quantile(values: Array, levels: Any, weights: Array | None) -> Array:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def means_without_each(values: Array, weights: Array | None, blocks: Array) -> Array:
    """The weighted mean of the values with each block of rows left out in turn."""
    totals = np.bincount(blocks, values if weights is None else values * weights)
    sizes = np.bincount(blocks, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (totals.sum() - totals) / (sizes.sum() - sizes)


class RowMean(Metric):
    """A function of the mean of a loss that each row has on its own."""

    @abstractmethod
    def row_losses(self, y: Array, predictions: Array) -> Array: ...

    def _from_mean(self, mean: Any, y: Array, weights: Array | None) -> Any:
        return mean

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        mean = np.average(self.row_losses(y, predictions), weights=weights)
        return float(self._from_mean(mean, y, weights))

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        means = means_without_each(self.row_losses(y, predictions), weights, blocks)
        return self._from_mean(means, y, weights)


class LogLoss(RowMean):
    """The mean negative logarithm of the true class's probability."""

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return self.task.row_losses(y, predictions)


class SquaredError(RowMean):
    """Mean squared error, which for probabilities is the Brier score."""

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return np.square(predictions - self.task.perfect(y)).sum(axis=1)


class RootSquaredError(SquaredError):
    def _from_mean(self, mean: Any, y: Array, weights: Array | None) -> Any:
        return np.sqrt(np.maximum(mean, 0))


class RSquared(SquaredError):
    greater_is_better = True

    def _from_mean(self, mean: Any, y: Array, weights: Array | None) -> Any:
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return 1 - mean / (variance or np.nan)


def default_metric(task: Task) -> RowMean:
    """Log loss or RMSE."""
    return LogLoss(task, "log_loss") if task.n_classes else RootSquaredError(task, "rmse")


class SquaredLogError(RowMean):
    """The squared error of log(1 + value). A negative prediction counts as zero."""

    link, inverse_link = Apply("log1p"), Apply("expm1")

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return np.square(self.link(predictions[:, 0]) - self.link(y))

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective(on_logarithms=True),)

    @property
    def surrogate(self) -> RowMean:
        return self

    @property
    def pooling_scale(self) -> tuple[Step, Step]:
        return self.link, self.inverse_link

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return self.inverse_link(self.task.constant(self.link(y), weights))

    def least_prediction(self, y: Array) -> float:
        return 0.0

    def check(self, y: Array) -> None:
        self._refuse(y < 0, "below zero", 'Use "mae" or "rmse".')


class RootSquaredLogError(SquaredLogError):
    def _from_mean(self, mean: Any, y: Array, weights: Array | None) -> Any:
        return np.sqrt(np.maximum(mean, 0))


class Unpooled(RowMean):
    """A loss that is squared error on no scale, so that members are weighted by search."""

    @property
    def surrogate(self) -> RowMean:
        return self

    @property
    def pooling_scale(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Pinball(Unpooled):
    """The loss that is least at the quantile of this `level`."""

    level: float = 0.5

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return pinball_losses(y, predictions[:, 0], self.level)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective(quantile=self.level),)

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return weighted_quantile(y, [self.level], weights)


def pinball_losses(y: Array, values: Array, level: float) -> Array:
    """Each row's error, times `level` if the value is too low and 1 - `level` if too high."""
    return (y - values) * (level - (y < values))


class AbsoluteError(Pinball):
    """Mean absolute error, which is twice the pinball loss of the median."""

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return np.abs(y - predictions[:, 0])


class PercentageError(Unpooled):
    """Absolute error as a share of the target, so that 0.1 is 10%."""

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return np.abs(y - predictions[:, 0]) / self._sizes(y)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective(quantile=0.5, relative=True),)

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return weighted_quantile(y, [0.5], (1 if weights is None else weights) / self._sizes(y))

    def check(self, y: Array) -> None:
        self._refuse(y == 0, "of zero", 'Use "mae", or "rmsle" for errors in proportion.')

    @staticmethod
    def _sizes(y: Array) -> Array:
        return np.maximum(np.abs(y), np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Deviance(Unpooled):
    """Tweedie deviance, from Poisson's at a `power` of 1 to the gamma distribution's at 2."""

    power: float = 1.5

    def row_losses(self, y: Array, predictions: Array) -> Array:
        means = np.maximum(predictions[:, 0], self.least_prediction(y))
        with np.errstate(invalid="ignore", divide="ignore"):
            return tweedie_deviance(y, means, self.power)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective(tweedie_power=self.power),)

    def least_prediction(self, y: Array) -> float:
        return LEAST_SHARE_OF_MEAN * (float(np.abs(y).mean()) or 1.0)

    def check(self, y: Array) -> None:
        self._refuse(y < 0, "below zero", 'Use "mae" or "rmse".')
        if self.power == 2:
            self._refuse(y == 0, "of zero", 'Use "tweedie".')


def tweedie_deviance(y: Array, means: Array, power: float) -> Array:
    """Each row's deviance, for a `power` from 1 to 2."""
    if power == 1:
        return 2 * (y * np.log(np.where(y == 0, 1, y / means)) - y + means)
    if power == 2:
        return 2 * (np.log(means / y) + y / means - 1)
    first, second = 1 - power, 2 - power
    return 2 * (y**second / (first * second) - y * means**first / first + means**second / second)


class Auc(Metric):
    """The area under the ROC curve, for two classes."""

    greater_is_better = True

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        positive = y == 1
        if positive.all() or not positive.any():
            return np.nan
        placements = self._placements(positive, predictions[:, 0], weights)
        return float(np.average(placements[positive], weights=rows_of(weights, positive)))

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        # To first order, each class moves the area by the change in its own mean placement.
        placements = self._placements(y == 1, predictions[:, 0], weights)
        shares = np.ones(len(y)) if weights is None else weights
        each = [means_without_each(placements, shares * (y == code), blocks) for code in (0, 1)]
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
