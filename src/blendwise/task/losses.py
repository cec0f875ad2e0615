"""What the built-in members minimise: each loss with its link, gradient and best constant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.steps import Apply, Clip, Step, chain
from .target import Binary, Multiclass, Task

MIN_POISSON_SKEW = 1.0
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
    # Dropout's noise is larger than the error that a good regression has left.
    suits_dropout: ClassVar[bool] = False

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
        return {"objective": "poisson", "poisson_max_delta_step": 0.1}

    @property
    def inverse_link(self) -> Step:
        return chain(Clip(self.shift - 30, self.max_score), Apply("exp"))

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return means - targets * scores

    def targets(self, y: Array) -> Array:
        return (y[:, None] / np.exp(self.shift)).astype(np.float32)

    def means(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 10))

    def residuals(self, means: Array, targets: Array) -> Array:
        return (targets - means) / np.sqrt(means)

    def best_constant(self, targets: Array, weights: Array) -> Array:
        return np.log(np.average(targets, axis=0, weights=weights) + 1e-6)

    def predict_from_means(self, means: Array) -> Array:
        return self.predict(np.log(means))


class LogLoss(Loss):
    """Log loss, for two classes."""

    typical_curvature = 0.15
    suits_dropout = True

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
        return float(np.mean(shares * (1 - shares))) + 1e-4

    def log_likelihood(self, total_loss: Array, rows: Array) -> Array:
        return -total_loss


class MulticlassLogLoss(LogLoss):
    """Log loss, with a score for each class."""

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": "multiclass", "num_class": self.task.width}

    def row_losses(self, scores: Array, means: Array, targets: Array) -> Array:
        return -np.log((means * targets).sum(axis=1, keepdims=True) + TINY)


def loss_for(task: Task, y: Array, *, log_link: bool) -> Loss:
    """The loss for these training targets.

    With `log_link`, an amount with a long upper tail, whose effects tend to multiply, is Poisson.
    """
    if isinstance(task, Binary | Multiclass):
        return LogLoss(task) if isinstance(task, Binary) else MulticlassLogLoss(task)
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    skew = np.mean(((y - mean) / spread) ** 3)
    if not (log_link and y.min() >= 0 and skew > MIN_POISSON_SKEW):
        return SquaredLoss(task, scale=spread, shift=mean)
    # An exponential must not run away on a strange row. Rounding hides the largest target.
    headroom = np.ceil(4 * np.log(1.35 * y.max() / mean)) / 4
    return PoissonLoss(task, shift=float(np.log(mean)), max_score=float(np.log(mean) + headroom))
