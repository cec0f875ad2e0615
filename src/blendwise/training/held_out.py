"""From a member's fits on the splits to its held-out predictions, for the combiner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..combine.estimator import certain
from ..combine.pool import cross_calibrate
from ..combine.sample import Sample
from ..members.adapter import Adapter
from ..members.base import Data, Fit, Learner
from ..runtime.arrays import Array
from ..runtime.predictor import Member
from ..runtime.rows import take_rows
from ..runtime.steps import Chain, Clip, Step, chain
from ..splits.plan import Split, held_out_rows
from ..task.metrics import Metric


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The rows that the combiner learned from, their targets, and each member's predictions.

    Probabilities have one column for each class. A row that was held out more than once has
    the mean of its predictions.
    """

    rows: Array
    y: Array
    predictions: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Trained:
    """A member that has been fitted on all its splits.

    `raw` has its outputs for the held-out rows, which `calibration` turns into `predictions`.
    """

    name: str
    learner: Learner
    fits: Sequence[Fit]
    raw: Array
    predictions: Array
    calibration: Step

    @property
    def stacks_raw(self) -> bool:
        """Whether `stack_method` asked for the margins or labels themselves."""
        names_a_method = isinstance(self.learner, Adapter) and self.learner.method != "auto"
        return names_a_method and self.learner.gives != "predictions"

    @property
    def outputs(self) -> Array:
        """What an estimator as combiner is given."""
        return self.raw if self.stacks_raw else self.predictions

    def floored(self, floor: float) -> Trained:
        """The member with no prediction below `floor`."""
        if floor == -np.inf:
            return self
        clip = Clip(floor, np.inf)
        calibration = chain(self.calibration, clip)
        return replace(self, predictions=clip(self.predictions), calibration=calibration)

    def member(self, step: Step) -> Member:
        """The predictor's member, whose raw outputs come from `step`."""
        stores_rows = self.learner.stores_rows
        if self.stacks_raw:
            return Member(self.name, step, self.calibration, stores_rows)
        return Member(self.name, chain(step, self.calibration), stores_rows=stores_rows)


def gather(
    name: str, learner: Learner, fits: Sequence[Fit], splits: Sequence[Split], data: Data
) -> Trained:
    """Join a member's outputs from all `splits`, and calibrate any margins or labels."""
    rows = held_out_rows(splits)
    outputs = [fit.outputs for fit in fits if fit.outputs is not None]
    total = np.zeros((len(data.y), outputs[0].shape[1]))
    count = np.zeros((len(data.y), 1))
    for each, split in zip(outputs, splits, strict=True):
        total[split.held_out] += each
        count[split.held_out] += 1
    raw = total[rows] / count[rows]
    if learner.gives == "predictions":
        return Trained(name, learner, fits, raw, predictions=raw, calibration=Chain())
    margins = certain(data.task) if learner.gives == "labels" else Chain()
    y, weights, layout = data.y[rows], data.weights_of(rows), data.layout.take(rows)
    step, predictions = cross_calibrate(data.task, margins(raw), y, weights, layout, data.seed)
    return Trained(name, learner, fits, raw, predictions, chain(margins, step))


def as_sample(
    data: Data,
    metric: Metric,
    trained: Sequence[Trained],
    rows: Array,
    drop_last: bool = False,
    passthrough: bool = False,
) -> Sample:
    """The held-out `rows` as the combiner learns from them."""
    names = {each.name: _feature_names(each, data, drop_last) for each in trained}
    return Sample(
        metric=metric,
        names=list(names),
        predictions=[each.predictions for each in trained],
        all_y=data.y[rows],
        all_weights=data.weights_of(rows),
        features=[each.outputs[:, : len(names[each.name])] for each in trained],
        feature_names=list(names.values()),
        passthrough=take_rows(data.X, rows) if passthrough else None,
    )


def _feature_names(member: Trained, data: Data, drop_last: bool) -> list[str]:
    """The member's name for its one output, or else a name for each class."""
    outputs = member.outputs.shape[1]
    if outputs == 1:
        is_taken = member.name in data.schema.names
        return [f"{member.name}_prediction" if is_taken else member.name]
    names = [f"{member.name}_{label}" for label in data.task.labels(np.arange(data.task.width))]
    return names[:-1] if drop_last and not member.stacks_raw else names
