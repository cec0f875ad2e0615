"""On a long table, a preset's members train on samples: more rows would cost more than they add."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..members.base import Data, Fit, Learner, Work, Wrapper
from ..members.builtin.boosting import Boosting
from ..members.builtin.linear import MAX_ROWS, Additive
from ..runtime.arrays import Array
from ..runtime.splitting import Splits
from ..runtime.steps import Step, average
from ..runtime.wording import counted
from ..splits.layout import Layout, ranks
from ..splits.plan import Split
from .planning import Plan
from .sizes import preparing_seconds

# A booster takes every row up to its number, and beyond that the geometric mean of the two.
BOOSTER_ROWS, CROSSING_BOOSTER_ROWS = 1_000_000, 300_000
# The other members are small models with a bounded number of steps, so more rows add little.
SMALL_MODEL_ROWS = 300_000
# A sample must leave out this share of the rows to be worth drawing.
LEAST_SAVING = 0.1
# Under a time limit, a member's samples are sized to take this share of the time that is left.
TIME_SHARE = 0.35
LEAST_ROWS = 4000
# A member other than a booster trains for about this many times as long as its features take.
TRAINING_PER_PREPARING = 4
# Rare classes keep their rows, up to this share of a sample for all the classes together.
RARE_SHARE = 0.25
# A refit is not worth its time if it adds less than this share to the training rows.
LEAST_REFIT_GAIN = 0.06


@dataclass(frozen=True)
class Sampled(Wrapper):
    """A built-in member that trains on about `size` of a split's training rows.

    It sees a table of only those and the held-out rows, so neither its time nor its memory
    depends on the rest. Members of different `draw`s get different rows.
    """

    size: int
    draw: int

    def cost(self, data: Data, rows: int) -> float:
        return self.learner.cost(data, min(rows, self.size))

    def fit(self, work: Work) -> Fit:
        data, split = self._sample(work)
        fit = self.learner.fit(replace(work, data=data, split=split))
        # The model refers to the sample's table, so it is assembled while that is at hand.
        return replace(fit, model=self.learner.assemble(data, [fit.model], split.train))

    def assemble(self, data: Data, models: Sequence[Step], rows: Array) -> Step:
        return average(*models)

    def _sample(self, work: Work) -> tuple[Data, Split]:
        data, train, held_out = work.data, work.split.train, work.split.held_out
        chances = _chances(data, train, self.size)
        drawn = np.random.default_rng([work.seed, self.draw]).random(len(train)) < chances
        rows = np.append(train[drawn], held_out)
        weights = data.weights_of(rows)
        if np.ptp(chances):
            # A row that was likelier to be drawn weighs less, so probabilities stay right.
            balance = np.append(chances.min() / chances[drawn], np.ones(len(held_out)))
            weights = balance if weights is None else weights * balance
        sample = replace(
            data,
            X=None,
            matrix=data.matrix[rows],
            y=data.y[rows],
            weights=weights,
            layout=_renumbered(data.layout.take(rows)),
            metadata=None,
        )
        if data.texts is not None:
            shares = sample.shares_of(np.arange(len(rows)))
            sample = replace(sample, texts=replace(data.texts.take(rows), weights=shares))
        return sample, Split(*np.split(np.arange(len(rows)), [np.count_nonzero(drawn)]))


def _chances(data: Data, rows: Array, size: int) -> Array:
    """Each row's chance to be drawn. It is higher in a rare class, which has no rows to spare."""
    usual = min(size / len(rows), 1.0)
    if not data.task.n_classes:
        return np.full(len(rows), usual)
    class_rows = np.maximum(np.bincount(data.y[rows]), 1)
    least_kept = RARE_SHARE * size / data.task.n_classes
    return np.clip(least_kept / class_rows, usual, 1)[data.y[rows]]


def _renumbered(layout: Layout) -> Layout:
    groups, times = (None if each is None else ranks(each) for each in (layout.groups, layout.time))
    return replace(layout, groups=groups, time=times)


def with_samples(plan: Plan, deadline: float | None) -> Plan:
    """The plan with a sample for each of a preset's members that has more rows than it needs."""
    rows = max(len(split.train) for split in plan.splits)
    sampled = {}
    for name, learner in plan.members.items():
        if name not in plan.from_preset:
            continue
        size = min(_enough_rows(learner, rows), _affordable_rows(plan, learner, rows, deadline))
        if size < (1 - LEAST_SAVING) * rows:
            sampled[name] = Sampled(learner, int(size), draw=zlib.crc32(name.encode()))
    refitted = plan.refitted
    if plan.least_refitted_weight:  # The refits are the preset's to choose.
        gains_little = len(plan.data.y) < (1 + LEAST_REFIT_GAIN) * rows
        refitted = frozenset() if gains_little else refitted - set(sampled)
    splitting = _telling_of(list(sampled.values()), plan.splitting)
    return replace(plan, members=plan.members | sampled, refitted=refitted, splitting=splitting)


def _telling_of(sampled: Sequence[Sampled], splitting: Splits) -> Splits:
    if not sampled:
        return splitting
    sizes = sorted({int(float(f"{each.size:.2g}")) for each in sampled})
    span = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    clause = f"; {counted(len(sampled), 'member')} trained on a sample of about {span} rows."
    return replace(
        splitting,
        sentence=splitting.sentence.removesuffix(".") + clause,
        sentence_on_command_line=splitting.sentence_on_command_line.removesuffix(".") + clause,
    )


def _innermost(learner: Learner) -> Learner:
    """The member that does the work inside any that wrap it."""
    while inner := getattr(learner, "learner", None) or getattr(learner, "residual_learner", None):
        learner = inner
    return learner


def _enough_rows(learner: Learner, rows: int) -> float:
    """Where the member's learning curve has flattened, or no longer pays for its time."""
    learner = _innermost(learner)
    if isinstance(learner, Boosting):
        return np.sqrt(rows * (CROSSING_BOOSTER_ROWS if learner.crossing else BOOSTER_ROWS))
    # The linear members thin out any rows beyond their limit, and rare classes add to a sample.
    return (1 - RARE_SHARE) * MAX_ROWS if isinstance(learner, Additive) else SMALL_MODEL_ROWS


def _affordable_rows(plan: Plan, learner: Learner, rows: int, deadline: float | None) -> float:
    """A member can stop training at any moment, but not preparing its features."""
    if deadline is None or len(plan.splits) > 1:
        return np.inf
    preparings = 1 if isinstance(_innermost(learner), Boosting) else TRAINING_PER_PREPARING
    row_seconds = max(
        learner.cost(plan.data, rows) / rows, preparings * preparing_seconds(plan.data)
    )
    size = max(TIME_SHARE * (deadline - time.perf_counter()) / row_seconds, LEAST_ROWS)
    # In steps, so that a second run most likely finds the same fits in the cache.
    return 2 ** (np.round(2 * np.log2(size)) / 2)
