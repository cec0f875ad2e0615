"""The probability from which the positive class is predicted."""

from numbers import Real
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.messages import message, option
from ..task.metrics import Counted, Metric
from ..task.target import Task


def positive_class(task: Task, threshold: Any, pos_label: Any) -> int:
    """The positive class's code, once both settings have proved to suit the task."""
    number = isinstance(threshold, Real) and 0 <= float(threshold) <= 1
    if not number and not (isinstance(threshold, str) and threshold == "auto"):
        raise ValueError(f'threshold must be "auto" or a number from 0 to 1; got {threshold!r}.')
    if task.kind != "binary" and (number or pos_label is not None):
        both = option("threshold and pos_label", "--threshold and --positive")
        raise ValueError(message(t"{both} need two classes; this target is {task.kind}."))
    return 1 if pos_label is None else task.code(pos_label)


def decide(
    threshold: Any, metric: Metric, y: Array, predictions: Array, weights: Array | None
) -> Decision:
    usual = Decision(None, metric.positive)
    if not isinstance(threshold, str):
        return Decision(float(threshold), metric.positive)
    if metric.task.kind != "binary" or not metric.judges_labels:
        return usual
    chances = usual.chances(predictions)
    cuts = _cuts(chances, 400 if isinstance(metric, Counted) else 30)
    if not len(cuts):
        return usual
    losses = np.nan_to_num(
        metric.sign * metric.at_thresholds(y, chances, weights, cuts), nan=np.inf
    )
    # A lone dip in the curve is luck, so the best cut is judged together with its neighbours.
    reach = len(cuts) // 50
    smooth = np.convolve(np.pad(losses, reach, mode="edge"), np.ones(2 * reach + 1), mode="valid")
    best = np.flatnonzero(smooth == smooth.min())
    place = best[len(best) // 2]
    usual_loss = metric.loss(y, metric.judged(predictions, usual), weights)
    luck = 0.1 * abs(losses[place]) / np.sqrt(len(y))
    return (
        Decision(float(cuts[place]), metric.positive)
        if losses[place] < usual_loss - luck
        else usual
    )


def _cuts(chances: Array, most: int) -> Array:
    """Midpoints between the chances, spread both by rank and by value, for a rare class's sake."""
    values = np.unique(chances)
    middles = (values[1:] + values[:-1]) / 2
    if len(middles) <= most:
        return middles
    by_rank = np.linspace(0, len(middles) - 1, most // 2).astype(int)
    by_value = middles.searchsorted(np.linspace(middles[0], middles[-1], most // 2))
    return middles[np.union1d(by_rank, by_value)]
