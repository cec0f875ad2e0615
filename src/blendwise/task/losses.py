"""What the built-in members minimise: each loss with its link, gradient and best constant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ..runtime.arrays import Array, floats
from ..runtime.steps import Affine, Apply, Clip, Step, chain
from .metrics import Objective, pinball_losses, tweedie_deviance, weighted_quantile
from .target import Task

# A target that is never negative has a long upper tail from this skewness up.
MIN_LOG_LINK_SKEW = 1.0
# The pinball loss's corner is rounded over this share of the typical error, times the level's
# distance from 0 or 1. That speeds learning, but would push a far quantile outward.
SMOOTHING, LEAST_SMOOTHING = 0.4, 0.02
# About Newton's step for that loss, in typical errors.
BOOSTING_STEP = 4.4
# The Tweedie gradient divides by the mean, so that stays above this logarithm of the usual one.
LEAST_LOG_MEAN = -15.0
# Poisson scores, which are logarithms of a multiple of the mean, stay in this range.
LEAST_POISSON_SCORE, MOST_POISSON_SCORE = -30, 10
# LightGBM damps each Poisson step by the exponential of this. Its default, 0.7, halves them.
POISSON_DAMPING = 0.1
# Predictions on a logarithmic scale are capped a little above this multiple of the largest target.
HEADROOM = 1.35
# These keep a logarithm, and a curvature, finite where all targets are equal.
LEAST_MEAN, LEAST_CURVATURE = 1e-6, 1e-4
TINY = 1e-300


@dataclass(frozen=True)
class Loss(ABC):
    """A loss in units that suit some training rows, so that one step size serves any target.

    A model gives raw *scores* and is fitted to `targets`. `means` are the targets that scores
    imply. A prediction is `inverse_link(scores * scale + shift)`, whose input is held under
    `max_score`.
    """

    task: Task
    scale: float = 1.0
    shift: float = 0.0
    max_score: float = np.inf

    # The second derivative on an ordinary table, to which penalties are proportional.
    typical_curvature: ClassVar[float] = 1.0

    @property
    @abstractmethod
    def lightgbm_parameters(self) -> dict[str, Any]: ...

    @abstractmethod
    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array: ...

    @property
    def inverse_link(self) -> Step:
        return self.task.inverse_link

    @property
    def least_squares(self) -> Loss:
        """The loss for a member that can only solve least squares."""
        return self

    def targets(self, y: Array) -> Array:
        return ((self.task.perfect(y) - self.shift) / self.scale).astype(np.float32)

    def lightgbm_labels(self, y: Array) -> Array:
        return self.targets(y)[:, 0]

    def means(self, scores: Array) -> Array:
        return self.task.inverse_link(scores)

    def gradient(self, means: Array, targets: Array) -> Array:
        """The derivative of `row_losses` by the scores."""
        return means - targets

    def boosting_objective(self, y: Array, weights: Array) -> Any:
        """LightGBM's `fobj` for these training rows, or None if it has the loss built in."""
        return None

    @property
    def leaf_size(self) -> float:
        """The rows that a tree's leaf needs, as a multiple of those that it needs for a mean."""
        return 1.0

    @property
    def link_kind(self) -> Any:
        """Models whose losses agree in this can have their scores averaged."""
        return type(self)

    def curvature(self, targets: Array, weights: Array) -> float:
        """The mean second derivative at the best constant."""
        return 1.0

    def residuals(self, means: Array, targets: Array) -> Array:
        """What is left to explain, with about the same spread in every row."""
        return targets - means

    def best_constant(self, targets: Array, weights: Array) -> Array:
        """The score of least loss that ignores the features."""
        return self.task.link(np.average(targets, axis=0, weights=weights))

    def predict(self, scores: Array) -> Array:
        return self.inverse_link(floats(scores) * self.scale + self.shift)

    def predict_from_means(self, means: Array) -> Array:
        return means * self.scale + self.shift

    def stopping_losses(self, y: Array, predictions: Array) -> Array:
        """Each held-out row's loss, by which a member chooses among its rounds."""
        return self.task.row_losses(y, predictions)

    def log_likelihood(self, total_loss: Array, rows: Array) -> Array:
        """From a sum of `stopping_losses`: here for normal errors of unknown variance."""
        return -rows / 2 * np.log(total_loss)


class SquaredLoss(Loss):
    """Half the squared error of a standardised target."""

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "l2"}

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return (scores - targets) ** 2 / 2


class BrierLoss(SquaredLoss):
    """Squared error on a 0 or 1 for each class. Its predictions need calibrating."""

    @property
    def inverse_link(self) -> Step:
        return chain()

    def stopping_losses(self, y: Array, predictions: Array) -> Array:
        return np.square(np.clip(predictions, 0, 1) - self.task.perfect(y)).sum(axis=1)


class PoissonLoss(Loss):
    """Poisson loss with a log link. Targets are multiples of their mean, `exp(shift)`."""

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "poisson", "poisson_max_delta_step": POISSON_DAMPING}

    @property
    def least_squares(self) -> Loss:
        return SquaredLoss(self.task, scale=float(np.exp(self.shift)))

    @property
    def inverse_link(self) -> Step:
        return chain(Clip(self.shift + LEAST_POISSON_SCORE, self.max_score), Apply("exp"))

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return means - targets * scores

    def targets(self, y: Array) -> Array:
        return (y[:, None] / np.exp(self.shift)).astype(np.float32)

    def means(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, MOST_POISSON_SCORE))

    def residuals(self, means: Array, targets: Array) -> Array:
        return (targets - means) / np.sqrt(means)

    def best_constant(self, targets: Array, weights: Array) -> Array:
        return np.log(np.average(targets, axis=0, weights=weights) + LEAST_MEAN)

    def predict_from_means(self, means: Array) -> Array:
        return self.predict(np.log(means))


@dataclass(frozen=True)
class TweedieLoss(PoissonLoss):
    """Half the Tweedie deviance of a `power` from 1 to 2, by which the rounds are chosen too."""

    power: float = 1.5

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        if self.power == 1:
            return super().lightgbm_parameters
        if self.power == 2:
            return {"objective": "gamma"}
        return {"objective": "tweedie", "tweedie_variance_power": self.power}

    def lightgbm_labels(self, y: Array) -> Array:
        """LightGBM refuses a split whose counts are all zero."""
        return np.maximum(super().lightgbm_labels(y), np.float32(np.exp(LEAST_LOG_MEAN)))

    def means(self, scores: Array) -> Array:
        return super().means(np.maximum(scores, LEAST_LOG_MEAN))

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return tweedie_deviance(floats(targets), means, self.power) / 2

    def gradient(self, means: Array, targets: Array) -> Array:
        return (means - targets) * means ** (1 - self.power)

    def residuals(self, means: Array, targets: Array) -> Array:
        return (targets - means) / means ** (self.power / 2)

    def stopping_losses(self, y: Array, predictions: Array) -> Array:
        return tweedie_deviance(y, predictions[:, 0], self.power)


@dataclass(frozen=True)
class PinballLoss(Loss):
    """The loss for the quantile of a `level`, with its corner rounded.

    With a `unit` above zero it is learned as log(1 + target / unit), since the quantile of a
    logarithm is the logarithm of the quantile.
    """

    level: float = 0.5
    unit: float = 0.0

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "none"}

    def boosting_objective(self, y: Array, weights: Array) -> Any:
        """LightGBM's own quantile objective sorts every leaf, and allows no monotone constraint."""
        targets = self.lightgbm_labels(y)

        def objective(scores: Array, _: Any) -> tuple[Array, Array]:
            # Steps and the rounded corner shrink with the errors, as they do for squared error.
            errors = scores - targets
            typical = float(np.abs(errors) @ weights) / len(errors) or 1.0
            slopes = expit(errors / (self._smoothing * typical)) - self.level
            return weights * slopes * (BOOSTING_STEP * typical), weights

        return objective

    @property
    def _smoothing(self) -> float:
        return max(SMOOTHING / self.leaf_size, LEAST_SMOOTHING)

    @property
    def _slope_spread(self) -> float:
        """The gradient's standard deviation. Dividing by it makes one penalty suit any level."""
        return float(np.sqrt(self.level * (1 - self.level)))

    @property
    def leaf_size(self) -> float:
        return 1 / min(self.level, 1 - self.level)

    @property
    def link_kind(self) -> Any:
        return type(self), self.unit

    @property
    def inverse_link(self) -> Step:
        if not self.unit:
            return chain()
        in_units = Affine(floats([self.unit]), np.zeros(1))
        return chain(Clip(0.0, self.max_score), Apply("expm1"), in_units)

    def targets(self, y: Array) -> Array:
        return super().targets(np.log1p(y / self.unit) if self.unit else y)

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        errors = scores - targets
        losses = self._smoothing * np.logaddexp(0, errors / self._smoothing) - self.level * errors
        return losses / self._slope_spread

    def gradient(self, means: Array, targets: Array) -> Array:
        return (expit((means - targets) / self._smoothing) - self.level) / self._slope_spread

    def residuals(self, means: Array, targets: Array) -> Array:
        return -self.gradient(means, targets)

    def best_constant(self, targets: Array, weights: Array) -> Array:
        return np.quantile(targets, self.level, axis=0, weights=weights, method="inverted_cdf")

    def predict_from_means(self, means: Array) -> Array:
        return self.predict(means)

    def stopping_losses(self, y: Array, predictions: Array) -> Array:
        return pinball_losses(y, predictions[:, 0], self.level)

    def log_likelihood(self, total_loss: Array, rows: Array) -> Array:
        """That of an asymmetric Laplace distribution of unknown scale."""
        return -rows * np.log(total_loss)


class LogLoss(Loss):
    """Log loss, for two classes."""

    typical_curvature = 0.15

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "binary"}

    @property
    def least_squares(self) -> Loss:
        return BrierLoss(self.task)

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return -np.log(np.abs(means + (targets - 1)) + TINY)

    def lightgbm_labels(self, y: Array) -> Array:
        return y

    def curvature(self, targets: Array, weights: Array) -> float:
        shares = np.average(targets, axis=0, weights=weights)
        return float(np.mean(shares * (1 - shares))) + LEAST_CURVATURE

    def log_likelihood(self, total_loss: Array, rows: Array) -> Array:
        return -total_loss


class MulticlassLogLoss(LogLoss):
    """Log loss, with a score for each class."""

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "multiclass", "num_class": self.task.width}

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return -np.log((means * targets).sum(axis=1, keepdims=True) + TINY)


def loss_for(
    task: Task, y: Array, weights: Array | None, objective: Objective, *, log_link: bool
) -> Loss:
    """The loss for these training targets.

    With `log_link`, an amount with a long upper tail, whose effects tend to multiply, is learned
    on a logarithmic scale: its mean by the Poisson loss, and a quantile as that of its logarithm.
    """
    if task.n_classes:
        return LogLoss(task) if task.width == 1 else MulticlassLogLoss(task)
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    skewed = y.min() >= 0 and np.mean(((y - mean) / spread) ** 3) > MIN_LOG_LINK_SKEW
    logarithmic = bool(log_link and skewed and not objective.on_logarithms)
    if objective.quantile is not None:
        return _pinball_loss(task, y, weights, objective.quantile, logarithmic=logarithmic)
    if objective.tweedie_power is None and not logarithmic:
        return SquaredLoss(task, scale=spread, shift=mean)
    shift = float(np.log(mean or 1.0))
    max_score = shift + _headroom(y.max() / mean if mean else 1.0)
    if objective.tweedie_power is None:
        return PoissonLoss(task, shift=shift, max_score=max_score)
    return TweedieLoss(task, shift=shift, max_score=max_score, power=objective.tweedie_power)


def _pinball_loss(
    task: Task, y: Array, weights: Array | None, level: float, *, logarithmic: bool
) -> Loss:
    unit, max_score = 0.0, np.inf
    if logarithmic:
        # A power of two near the median, so that most splits agree and their models can merge.
        unit = float(2 ** np.floor(np.log2(np.median(y[y > 0]))))
        y, max_score = np.log1p(y / unit), _headroom(1 + y.max() / unit)
    median, quantile = weighted_quantile(y, [0.5, level], weights)
    scale = float(np.average(np.abs(y - median), weights=weights)) or 1.0
    # Rounded, because it is stored and would otherwise be one row's target.
    shift = float(np.round(quantile / scale, decimals=2) * scale)
    return PinballLoss(task, scale, shift, max_score, level=level, unit=unit)


def _headroom(largest: float) -> float:
    """A cap on the logarithm, for strange rows. Rounding up to a quarter hides the largest."""
    return float(np.ceil(4 * np.log(HEADROOM * largest)) / 4)
