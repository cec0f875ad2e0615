"""The scale on which a member learns the target."""

from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.steps import Affine, Apply, Clip, Step, chain
from ...task.target import Task
from ..base import Data

LEAST_SKEW = 1.0


@dataclass(frozen=True, eq=False)
class Scale:
    """What to fit for each row, and the step from a model's raw scores to predictions.

    With `logarithmic`, the targets are multiples of the mean and a score is their logarithm.
    """

    targets: Array
    ending: Step
    task: Task
    logarithmic: bool = False

    def means(self, scores: Array) -> Array:
        """The targets that scores imply. Less the true targets, they are the loss's gradient."""
        return (
            np.exp(np.minimum(scores, 10)) if self.logarithmic else self.task.inverse_link(scores)
        )

    def losses(self, scores: Array, means: Array, targets: Array) -> Array:
        """Each row's loss: Poisson, squared or logarithmic."""
        if self.logarithmic:
            return means - targets * scores
        if not self.task.n_classes:
            return (scores - targets) ** 2 / 2
        if self.task.width == 1:
            return -np.log(np.abs(means + (targets - 1)) + 1e-300)
        return -np.log((means * targets).sum(axis=1, keepdims=True) + 1e-300)

    def usual_score(self, targets: Array, weights: Array) -> Array:
        usual = np.average(targets, axis=0, weights=weights)
        return np.log(usual + 1e-6) if self.logarithmic else self.task.link(usual)

    def predict(self, scores: Array) -> Array:
        return self.ending(floats(scores).reshape(len(scores), -1))


def is_skewed(data: Data) -> bool:
    """Whether the target is an amount with a long upper tail, whose effects tend to multiply."""
    if data.task.n_classes or data.y.min() < 0:
        return False
    return bool(np.mean((data.y - data.y.mean()) ** 3) > LEAST_SKEW * data.y.std() ** 3)


def scale_for(data: Data, logarithmic: bool = False) -> Scale:
    return data.shared(
        ("scale", logarithmic), lambda: _scale(data, logarithmic and is_skewed(data))
    )


def _scale(data: Data, logarithmic: bool) -> Scale:
    if data.task.n_classes:
        return Scale(
            data.task.perfect(data.y).astype(np.float32), data.task.inverse_link, data.task
        )
    y = data.y[:, None]
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    if logarithmic:
        # An exponential must not run away on a strange row.
        limit = Clip(-30.0, float(np.log(1.5 * y.max() / mean)))
        ending = chain(limit, Apply("exp"), Affine(floats([mean]), np.zeros(1)))
        return Scale((y / mean).astype(np.float32), ending, data.task, True)
    ending = Affine(floats([spread]), floats([mean]))
    return Scale(((y - mean) / spread).astype(np.float32), ending, data.task)
