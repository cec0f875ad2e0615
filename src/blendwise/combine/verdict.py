"""Scores with intervals, and whether the blend beats the best member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from ..runtime.arrays import Array
from ..runtime.records import BLEND, Entry, Leaderboard, Verdict
from ..splits.layout import Layout
from ..task.metrics import Metric

# Intervals have this confidence, and come from a jackknife over so many blocks of rows.
CONFIDENCE, BLOCKS = 0.95, 100
# For time, so that neighbouring stretches are nearly independent, and for scorers that are slow.
FEW_BLOCKS = 20
# Averaging or refitting the members shrinks the gain that the split models show, so "better"
# needs the interval to clear this share of the gain, and not only zero.
MARGIN = 0.15
# A difference of this share of the score is rounding, however steady it is.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Scored:
    """A score, and the same score without each block of rows."""

    score: float
    without_each: Array

    def __sub__(self, other: Scored) -> Scored:
        return Scored(self.score - other.score, self.without_each - other.without_each)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """By the jackknife over blocks, with Student's t."""
        values = self.without_each[np.isfinite(self.without_each)]
        if len(values) < 2:
            return -np.inf, np.inf
        standard_error = np.sqrt((len(values) - 1) * values.var())
        half = stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * standard_error
        return float(self.score - half), float(self.score + half)


class Judge:
    """Scores predictions for one set of rows, always resampling the same blocks."""

    def __init__(self, metric: Metric, y: Array, weights: Array | None, layout: Layout, seed: int):
        self.metric, self.y, self.weights = metric, y, weights
        # Unstratified, because new rows' classes will vary by chance too.
        plain = replace(layout, strata=None)
        few = layout.time is not None or metric.slow
        self.blocks = plain.deal(FEW_BLOCKS if few else BLOCKS, seed)

    def __call__(self, predictions: Array) -> Scored:
        rows = (self.y, predictions, self.weights)
        many = self.blocks.any()
        rest = self.metric.without_each(*rows, self.blocks) if many else np.empty(0)
        return Scored(self.metric.score(*rows), rest)

    @cached_property
    def baseline(self) -> Scored:
        """The best constant prediction for these very rows."""
        return self(self.metric.baseline(self.y, self.weights))

    def gain(self, new: Scored, old: Scored) -> Scored:
        """How much better `new` is than `old`, whichever way the metric runs."""
        return new - old if self.metric.greater_is_better else old - new

    def ranked(self, scores: Mapping[str, Scored]) -> list[str]:
        """The names, best first."""
        losses = {name: self.metric.sign * scored.score for name, scored in scores.items()}
        return sorted(losses, key=lambda name: np.inf if np.isnan(losses[name]) else losses[name])

    def leaderboard(
        self,
        blend: Scored,
        members: Mapping[str, Scored],
        weights: Mapping[str, float],
        times: Mapping[str, tuple[float | None, float | None]],
    ) -> Leaderboard:
        scores = {**members, BLEND: blend}
        entries = [
            Entry(
                name,
                scores[name].score,
                scores[name].interval,
                weights.get(name),
                *times.get(name, ()),
            )
            for name in self.ranked(scores)
        ]
        metric = self.metric
        return Leaderboard(
            tuple(entries), metric.name, metric.greater_is_better, self.baseline.score
        )

    def verdict(
        self,
        blend: Scored,
        members: Mapping[str, Scored],
        rival: Scored | None = None,
        *,
        fell_back: bool,
        kept: Sequence[str] | None = None,
    ) -> Verdict:
        """`rival` is the best member as chosen without the rows that score it, if there is one.

        The top of the leaderboard flatters the members, and the rival does the opposite where
        they are close. So an outcome has to hold against both. By default, all members are `kept`.
        """
        best = self.ranked(members)[0]
        rival = rival or members[best]
        gains = [self.gain(blend, rival), self.gain(blend, members[best])]
        skilled = self.gain(rival if fell_back else blend, self.baseline).interval[0] > 0
        tiny = ROUNDING * abs(blend.score)
        is_a_blend = len(members) > 1 and not fell_back
        is_ahead = all(gain.interval[0] > max(MARGIN * gain.score, tiny) for gain in gains)
        outcome = "unclear"
        if is_a_blend and is_ahead and skilled:
            outcome = "better"
        elif all(gain.interval[1] < -tiny for gain in gains):
            outcome = "worse"
        return Verdict(
            outcome=outcome,
            best_member=best,
            blend_score=blend.score,
            member_score=rival.score,
            gain=gains[0].score,
            interval=gains[0].interval,
            fell_back=fell_back,
            metric=self.metric.name,
            skilled=skilled,
            steady=rival.score == members[best].score,
            members=len(members),
            baseline_score=self.baseline.score,
            kept=tuple(members if kept is None else kept),
            greater_is_better=self.metric.greater_is_better,
        )
