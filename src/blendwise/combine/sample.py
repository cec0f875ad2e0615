"""The rows that a combiner learns from, and the record of a fitted combiner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import beside
from ..runtime.rows import take_rows
from ..runtime.steps import Step
from ..task.metrics import Metric, default_metric
from ..task.target import Task

# Whatever is fitted on the held-out rows is cross-fitted over this many parts of them.
PARTS = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """Held-out rows. Taking some of them copies no member's predictions until they are read.

    `features` has, for each member, the columns that an estimator as combiner is given, and
    `passthrough` has the user's own columns if it is given those too. `information` is how
    much a row tells, as a share of what an independent one would. With `is_forward`, the rows
    were predicted from earlier ones.
    """

    metric: Metric
    names: Sequence[str]
    predictions: Sequence[Array]
    all_y: Array
    all_weights: Array | None
    features: Sequence[Array]
    feature_names: Sequence[Sequence[str]]
    passthrough: Any = None
    rows: Array | None = None
    information: float = 1.0
    is_forward: bool = False

    @property
    def task(self) -> Task:
        return self.metric.task

    @cached_property
    def y(self) -> Array:
        return self._some(self.all_y)

    @cached_property
    def weights(self) -> Array | None:
        return None if self.all_weights is None else self._some(self.all_weights)

    @cached_property
    def shares(self) -> Array:
        return self.information * shares(self.weights, len(self.y))

    def _some(self, values: Array) -> Array:
        return values if self.rows is None else values.take(self.rows, axis=0)

    def take(self, rows: Array) -> Sample:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def member(self, index: int, stretch: slice = slice(None)) -> Array:
        """A member's predictions for the rows, or for a `stretch` of them."""
        values = self.predictions[index]
        return values[stretch] if self.rows is None else values.take(self.rows[stretch], axis=0)

    def row_losses(self, index: int) -> Array:
        """A member's loss in each row, by the metric's surrogate."""
        return self.metric.surrogate.row_losses(self.y, self.member(index))

    def losses(self) -> Array:
        """Each member's loss, by the metric's surrogate."""
        loss, members = self.metric.surrogate.loss, range(len(self.names))
        return np.array([loss(self.y, self.member(i), self.weights) for i in members])

    def trails(self, index: int, other_losses: Array, *, standard_errors: float) -> bool:
        """Whether a member's row losses exceed the others by so many standard errors."""
        excess = (self.row_losses(index) - other_losses) * self.shares
        return bool(excess.sum() > standard_errors * excess.std() * len(excess) ** 0.5)

    def on_scale(self, link: Step) -> Sample:
        """The same rows with targets and predictions transformed, for the task's usual loss."""
        predictions = [link(each) for each in self.predictions]
        metric = default_metric(self.task)
        return replace(self, metric=metric, predictions=predictions, all_y=link(self.all_y))

    def inputs(self, members: Sequence[int], *, features: bool) -> Any:
        """The members' predictions side by side, or the `features` that an estimator gets."""
        source = self.features if features else self.predictions
        joined = np.concatenate([self._some(source[i]) for i in members], axis=1)
        if not features or self.passthrough is None:
            return joined
        X = self.passthrough if self.rows is None else take_rows(self.passthrough, self.rows)
        return beside(joined, [name for i in members for name in self.feature_names[i]], X)


def shares(weights: Array | None, rows: int) -> Array:
    """Weights that add up to the number of equally weighted rows that would tell as much."""
    return np.ones(rows) if weights is None else weights * (weights.sum() / (weights @ weights))


@dataclass(frozen=True, eq=False)
class Combiner:
    """A fitted combiner, whose `step` makes the blend from the kept `members`.

    Those are positions in the sample. `gives` is empty where the step gives ordinary predictions,
    and is "margins" or "labels" where an estimator without probabilities stands in for them.
    """

    members: tuple[int, ...]
    step: Step
    weights: Array | None = None
    estimator: Any = None
    gives: str = ""

    def by_name(self, names: Sequence[str]) -> dict[str, float]:
        """Every member's weight, or nothing for a combiner that has no weights."""
        if self.weights is None:
            return {}
        kept = dict(zip(self.members, self.weights.tolist(), strict=True))
        return {name: kept.get(member, 0.0) for member, name in enumerate(names)}

    def predict(self, sample: Sample) -> Array:
        return self.step(sample.inputs(self.members, features=self.estimator is not None))


@dataclass(frozen=True)
class Recipe:
    """How to fit a combiner, and whether the best member may take its place if that wins.

    `usual_scoring` is for one that has no probabilities, which log loss could not judge.
    """

    fit: Callable[[Sample], Combiner]
    may_fall_back: bool = False
    usual_scoring: str | None = None
