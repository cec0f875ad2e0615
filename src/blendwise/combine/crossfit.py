"""Fit the combiner, and score it on rows that none of its choices has seen."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.messages import warn
from ..runtime.records import Verdict
from ..splits.layout import Layout
from ..task.metrics import RowMean
from .combiners import alone
from .forward import leaning_on_latest
from .sample import PARTS, Combiner, Recipe, Sample
from .verdict import Judge, Scored

# "auto" falls back when the blend trails by this share of the interval's half-width. A blend
# that trails by less is still the better bet, since choosing one member is noisy too.
FALL_BACK = 0.5
# A score of labels is so jumpy that the blend must trail by all of it.
FALL_BACK_FOR_LABELS = 1.0
# The best member of past stretches is often not the best of the next, so it must win clearly.
FALL_BACK_WITH_TIME = 1.0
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
    """`threshold` is "auto", which leaves the decision to the metric, or a probability."""
    metric = sample.metric

    def decision(rows: Sample, predictions: Array) -> Decision:
        if isinstance(threshold, str):
            return metric.decide(rows.y, predictions, rows.weights)
        return Decision(float(threshold), metric.positive)

    if layout.time is not None and recipe.may_fall_back:
        recipe = leaning_on_latest(recipe, layout)
    combiner = recipe.fit(sample)
    # One group or one time is cut by row. The judge still sees one block, and gives no interval.
    by_row = Layout(layout.rows, layout.strata)
    pairs = layout.cross_fits(PARTS, seed) or by_row.cross_fits(PARTS, seed)
    if not pairs:
        raise ValueError("One held-out row cannot both fit and score a blend. Hold out more.")
    rows = np.concatenate([rest for _, rest in pairs])
    parts = [(sample.take(fit), sample.take(rest)) for fit, rest in pairs]
    scored = sample.take(rows)
    judge = Judge(metric, scored.y, scored.weights, layout.take(rows), seed)

    pieces, judged = [], []
    for fit, rest in parts:
        predict = _refitted(recipe, fit)
        pieces.append(predict(rest))
        choice = decision(fit, predict(fit)) if metric.judges_labels else Decision()
        judged.append(metric.judged(pieces[-1], choice))
    blend, predictions = judge(np.concatenate(judged)), np.concatenate(pieces)

    @cache
    def member_decision(member: int, fit: Sample) -> Decision:
        return decision(fit, fit.member(member)) if metric.judges_labels else Decision()

    def member_on(member: int, fit: Sample, rest: Sample) -> Array:
        return metric.judged(rest.member(member), member_decision(member, fit))

    members = {
        name: judge(np.concatenate([member_on(member, *each) for each in parts]))
        for member, name in enumerate(sample.names)
    }
    contenders = [sample.names.index(name) for name in judge.ranked(members)]
    # Where the leaderboard is long and the metric slow, those far down it cannot win a part.
    contenders = contenders if isinstance(metric, RowMean) else contenders[:MOST_CONTENDERS]

    def rival_on(fit: Sample, rest: Sample) -> Array:
        losses = [metric.loss(fit.y, member_on(i, fit, fit), fit.weights) for i in contenders]
        return member_on(contenders[int(np.argmin(losses))], fit, rest)

    rival = judge(np.concatenate([rival_on(*each) for each in parts]))
    gain = judge.gain(blend, rival)
    leeway = FALL_BACK_FOR_LABELS if metric.judges_labels else FALL_BACK
    if layout.time is not None:
        leeway = FALL_BACK_WITH_TIME
    fell_back = recipe.may_fall_back and gain.score < -leeway * (gain.interval[1] - gain.score)
    if fell_back:
        combiner, predictions = alone(sample, contenders[0]), scored.member(contenders[0])
    kept = [sample.names[i] for i in combiner.members]
    verdict = judge.verdict(blend, members, rival, bool(fell_back), kept)
    return Combined(
        combiner=combiner,
        decision=decision(scored, predictions),
        member_decisions={
            sample.names[i]: decision(sample, sample.member(i)) for i in combiner.members
        },
        weights=combiner.by_name(sample.names),
        scored=scored,
        scored_rows=rows,
        predictions=predictions,
        judge=judge,
        blend=rival if fell_back else blend,
        members=members,
        verdict=verdict,
    )


def _refitted(recipe: Recipe, fit: Sample) -> Any:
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
