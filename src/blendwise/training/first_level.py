"""Fit the members on the splits, and gather what they predict for the held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..combine.crossfit import PARTS
from ..combine.estimator import certain
from ..combine.pool import cross_calibrate
from ..combine.sample import Sample
from ..members.base import Data, Fit, Learner
from ..runtime.arrays import Array
from ..runtime.predictor import Member
from ..runtime.rows import take_rows
from ..runtime.steps import Chain, Step, chain
from ..splits.plan import Split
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
    """A member with all its splits done. `calibration` makes predictions of its raw outputs."""

    name: str
    learner: Learner
    fits: Sequence[Fit]
    raw: Array
    predictions: Array
    calibration: Step

    @property
    def stacks_raw(self) -> bool:
        """Whether `stack_method` asked for the margins or labels themselves."""
        return (
            getattr(self.learner, "method", "auto") != "auto"
            and self.learner.gives != "predictions"
        )

    @property
    def outputs(self) -> Array:
        return self.raw if self.stacks_raw else self.predictions

    def member(self, step: Step) -> Member:
        if self.stacks_raw:
            return Member(self.name, step, self.calibration)
        return Member(self.name, chain(step, self.calibration))


def held_out_rows(splits: Sequence[Split]) -> Array:
    rows = [split.held_out for split in splits]
    return rows[0] if len(rows) == 1 else np.unique(np.concatenate(rows))


def gather(
    name: str, learner: Learner, fits: Sequence[Fit], splits: Sequence[Split], data: Data
) -> Trained:
    rows = held_out_rows(splits)
    outputs = [fit.outputs for fit in fits if fit.outputs is not None]
    total, count = np.zeros((len(data.y), outputs[0].shape[1])), np.zeros((len(data.y), 1))
    for each, split in zip(outputs, splits, strict=True):
        total[split.held_out] += each
        count[split.held_out] += 1
    raw = total[rows] / count[rows]
    if learner.gives == "predictions":
        return Trained(name, learner, fits, raw, raw, Chain())
    margins = certain(data.task) if learner.gives == "labels" else Chain()
    parts = data.layout.take(rows).deal(PARTS, data.seed)
    step, predictions = cross_calibrate(
        data.task, margins(raw), data.y[rows], data.weights_of(rows), parts
    )
    return Trained(name, learner, fits, raw, predictions, chain(margins, step))


def as_sample(
    data: Data,
    metric: Metric,
    trained: Sequence[Trained],
    rows: Array,
    drop_last: bool = False,
    passthrough: bool = False,
) -> Sample:
    """The rows that the combiner learns from."""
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
    if data.task.classes is None or member.outputs.shape[1] == 1:
        taken = member.name in data.schema.names
        return [f"{member.name}_prediction" if taken else member.name]
    classes = data.task.classes[:-1] if drop_last and not member.stacks_raw else data.task.classes
    return [f"{member.name}_{label}" for label in classes]
