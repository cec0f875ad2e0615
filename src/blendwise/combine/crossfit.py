"""Fit the combiner, and score it on rows that none of its choices has seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.messages import warn
from ..runtime.records import Verdict
from ..splits.layout import Layout
from ..task.metrics import Metric, RowMean
from .combiners import alone
from .recipes import leaning_on_latest
from .sample import PARTS, Combiner, Recipe, Sample
from .verdict import Judge, Scored

# "auto" falls back when the blend trails by this share of the interval's half-width. A blend
# that trails by less is still the better bet, since choosing one member is noisy too.
FALL_BACK = 0.5
# A score of labels is so jumpy that the blend must trail by all of it.
FALL_BACK_FOR_LABELS = 1.0
# The best member of past stretches is often not the best of the next, so it must win clearly.
FALL_BACK_WITH_TIME = 1.0
# Where a metric is slow, only so many leaders are tried as the best member of each part.
MOST_CONTENDERS = 40


@dataclass(frozen=True, eq=False)
class Combined:
    """A fitted combiner with its decision, and how it and each member scored.

    `predictions` are the blend's cross-fitted ones, for the rows of `scored`, which are the
    sample's `scored_rows`.
    """

    combiner: Combiner
    decision: Decision
    member_decisions: dict[str, Decision]
    weights: dict[str, float]
    scored: Sample
    scored_rows: Array
    predictions: Array
    judge: Judge
    blend: Scored
    members: dict[str, Scored]
    verdict: Verdict


def combine(sample: Sample, layout: Layout, recipe: Recipe, threshold: Any, seed: int) -> Combined:
    """Fit the recipe on all rows, cross-fit it for its score, and compare it with the members.

    `threshold` is "auto", which leaves the decision to the metric, or a probability.
    """
    metric = sample.metric
    if layout.time is not None and recipe.may_fall_back:
        recipe = leaning_on_latest(recipe, layout)
    combiner = recipe.fit(sample)

    parts = _Parts(sample, layout, threshold, seed)
    scored = sample.take(parts.rows)
    judge = Judge(metric, scored.y, scored.weights, layout.take(parts.rows), seed)
    predictions, judged = parts.of_blend(recipe)
    blend = judge(judged)
    members = {name: judge(parts.of_member(i)) for i, name in enumerate(sample.names)}
    ranked = [sample.names.index(name) for name in judge.ranked(members)]
    rival = judge(
        parts.of_best(ranked if isinstance(metric, RowMean) else ranked[:MOST_CONTENDERS])
    )

    fell_back = recipe.may_fall_back and _trails(judge.gain(blend, rival), metric, layout)
    if fell_back:
        combiner, predictions = alone(sample, ranked[0]), scored.member(ranked[0])
    kept = {sample.names[i]: i for i in combiner.members}
    return Combined(
        combiner=combiner,
        decision=_decision(scored, predictions, threshold),
        member_decisions={
            name: _decision(sample, sample.member(i), threshold) for name, i in kept.items()
        },
        weights=combiner.by_name(sample.names),
        scored=scored,
        scored_rows=parts.rows,
        predictions=predictions,
        judge=judge,
        blend=rival if fell_back else blend,
        members=members,
        verdict=judge.verdict(blend, members, rival, fell_back=fell_back, kept=list(kept)),
    )


def _decision(sample: Sample, predictions: Array, threshold: Any) -> Decision:
    if isinstance(threshold, str):
        return sample.metric.decide(sample.y, predictions, sample.weights)
    return Decision(float(threshold), sample.metric.positive)


def _trails(gain: Scored, metric: Metric, layout: Layout) -> bool:
    """Whether the blend's gain over the best member is so far below zero that it should go."""
    leeway = FALL_BACK_FOR_LABELS if metric.judges_labels else FALL_BACK
    if layout.time is not None:
        leeway = FALL_BACK_WITH_TIME
    half_width = gain.interval[1] - gain.score
    return bool(gain.score < -leeway * half_width)


class _Parts:
    """The held-out rows in parts, each of which is predicted by choices made on the others.

    The methods give what the metric judges, predictions or labels, for `rows` in that order.
    """

    def __init__(self, sample: Sample, layout: Layout, threshold: Any, seed: int) -> None:
        # One group or one time is cut by row. The judge still sees one block, so gives no interval.
        by_row = Layout(layout.rows, layout.strata)
        pairs = layout.cross_fits(PARTS, seed) or by_row.cross_fits(PARTS, seed)
        if not pairs:
            raise ValueError("One held-out row cannot both fit and score a blend. Hold out more.")
        self.metric, self.threshold = sample.metric, threshold
        self.rows = np.concatenate([rest for _, rest in pairs])
        self.pairs = [(sample.take(fit), sample.take(rest)) for fit, rest in pairs]
        self._decisions: dict[tuple[int, Sample], Decision] = {}

    def of_blend(self, recipe: Recipe) -> tuple[Array, Array]:
        """The blend's predictions, and what the metric judges of them."""
        predictions, judged = [], []
        for fit, rest in self.pairs:
            predict, decision = _refitted(recipe, fit), Decision()
            if self.metric.judges_labels:
                decision = _decision(fit, predict(fit), self.threshold)
            predictions.append(predict(rest))
            judged.append(self.metric.judged(predictions[-1], decision))
        return np.concatenate(predictions), np.concatenate(judged)

    def of_member(self, member: int) -> Array:
        return np.concatenate([self._judged(member, fit, rest) for fit, rest in self.pairs])

    def of_best(self, members: Sequence[int]) -> Array:
        """In each part, the member that is best on the other parts."""
        judged = []
        for fit, rest in self.pairs:
            on_fit = (self._judged(member, fit, fit) for member in members)
            losses = [self.metric.loss(fit.y, each, fit.weights) for each in on_fit]
            judged.append(self._judged(members[int(np.argmin(losses))], fit, rest))
        return np.concatenate(judged)

    def _judged(self, member: int, fit: Sample, rows: Sample) -> Array:
        """A member's predictions for `rows`, or its labels by the decision that `fit` suggests."""
        if not self.metric.judges_labels:
            return rows.member(member)
        if (member, fit) not in self._decisions:
            self._decisions[member, fit] = _decision(fit, fit.member(member), self.threshold)
        return self.metric.judged(rows.member(member), self._decisions[member, fit])


def _refitted(recipe: Recipe, fit: Sample) -> Callable[[Sample], Array]:
    """The predictions of the combiner as fitted on a part of the rows."""
    try:
        combiner = recipe.fit(fit)
        combiner.predict(fit.take(np.arange(1)))
    except ValueError as error:
        warn(
            f"The combiner cannot be fitted on {len(fit.y)} of the held-out rows ({error}), so "
            "its score counts a constant guess for the rest of them."
        )
        constant = fit.metric.surrogate.best_constant(fit.y, fit.weights)
        return lambda rows: np.tile(constant, (len(rows.y), 1))
    return combiner.predict
