"""Which member-by-split fits are asked for, and when: the first split, the others, the refits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..combine.estimator import certain
from ..combine.pool import cross_calibrate
from ..combine.sample import Sample
from ..combine.screening import hopeless
from ..members.base import Data, Fit, Learner
from ..members.presets import FOR_LOW_NOISE, has_low_noise
from ..runtime.arrays import Array
from ..runtime.predictor import Member
from ..runtime.rows import take_rows
from ..runtime.steps import Chain, Clip, Step, chain
from ..splits.plan import Split
from ..task.metrics import Metric
from .goal import least_prediction
from .job import Job
from .planning import Plan
from .scheduler import OUT_OF_TIME, Scheduler
from .sizes import combining_seconds

# The share of the members' time that assembling them is expected to add, up to so many seconds.
FINISHING_SHARE, MOST_FINISHING_SECONDS = 0.05, 10
# A refit is expected to take this multiple of a split's fit.
REFIT_MARGIN = 1.2


def train(
    plan: Plan, metric: Metric, scheduler: Scheduler, deadline: float | None
) -> list[Trained]:
    """The members that finished all their splits."""
    # A member that may do without its refit needs its split models.
    spared = deadline is not None or plan.least_refitted_weight > 0
    jobs = {
        name: [
            plan.job(name, split, number, None, spared or name not in plan.refitted)
            for number, split in enumerate(plan.splits)
        ]
        for name in plan.members
    }
    if deadline is not None:
        fits = _in_time(plan, scheduler, jobs, deadline)
    elif plan.screened and (len(plan.splits) > 2 or plan.screened.intersection(FOR_LOW_NOISE)):
        waiting = plan.screened.intersection(FOR_LOW_NOISE)
        fits = scheduler.run([each[0] for name, each in jobs.items() if name not in waiting])
        for name in plan.screened.intersection(_not_worth_fitting(plan, metric, fits)):
            del jobs[name]
        fits |= scheduler.run([job for each in jobs.values() for job in each if job not in fits])
    else:
        fits = scheduler.run([job for each in jobs.values() for job in each])
    for name in jobs:
        if not all(job in fits for job in jobs[name]):
            scheduler.failures.setdefault(name, OUT_OF_TIME)
    trained = [
        gather(name, plan.members[name], [fits[job] for job in each], plan.splits, plan.data)
        for name, each in jobs.items()
        if name not in scheduler.failures
    ]
    floor = least_prediction(plan, metric)
    return [each.floored(floor) if each.name in plan.from_preset else each for each in trained]


def _not_worth_fitting(plan: Plan, metric: Metric, first_fits: Mapping[Job, Fit]) -> list[str]:
    """The hopeless members, and those for low noise if the first split shows much of it."""
    data, split = plan.data, plan.splits[0]
    by_name = {job.member: fit for job, fit in first_fits.items()}
    tried = [
        gather(n, each, [by_name[n]], [split], data)
        for n, each in plan.members.items()
        if n in by_name
    ]
    if not tried:
        return []
    sample = as_sample(data, metric, tried, split.held_out)
    names = hopeless(sample) if len(plan.splits) > 2 else []
    losses = dict(zip(sample.names, sample.losses(), strict=True))
    return names if has_low_noise(losses) else [*names, *FOR_LOW_NOISE]


def _in_time(
    plan: Plan, scheduler: Scheduler, jobs: Mapping[str, list[Job]], deadline: float
) -> dict[Job, Fit]:
    """One member after another, so that those begun are finished. The cheapest goes first."""
    held_out = len(held_out_rows(plan.splits))

    def cutoff(fits: Mapping[Job, Fit]) -> float:
        """The deadline, less the time that the members so far will still need."""
        refits = {
            job.member: fit.fit_time for job, fit in fits.items() if job.member in plan.refitted
        }
        fitting = sum(fit.fit_time for fit in fits.values())
        finishing = min(FINISHING_SHARE * fitting, MOST_FINISHING_SECONDS)
        combining = held_out * combining_seconds(plan.data, len({job.member for job in fits}))
        refitting = REFIT_MARGIN * sum(refits.values())
        return deadline - combining - (finishing + refitting) / scheduler.executor.cores

    everything = [job for each in jobs.values() for job in each]
    return scheduler.run(everything, cutoff, needs_one=True, cheapest_first=not plan.from_preset)


def refit(
    plan: Plan,
    kept: Sequence[Trained],
    weights: Mapping[str, float],
    scheduler: Scheduler,
    deadline: float | None,
) -> dict[str, Sequence[Fit]]:
    """Each member's final fits. One that there was no time to refit keeps its split models."""
    rows = np.arange(len(plan.data.y))
    jobs = []
    for each in kept:
        if each.name in plan.refitted and weights.get(each.name, 1) >= plan.least_refitted_weight:
            stops = [fit.rounds for fit in each.fits if fit.rounds is not None]
            rounds = int(np.ceil(np.mean(stops))) if stops else None
            jobs.append(plan.job(each.name, Split(rows, rows[:0]), len(plan.splits), rounds, True))
    fits = scheduler.run(jobs, None if deadline is None else lambda _: deadline)
    refits = {job.member: [fit] for job, fit in fits.items()}
    return {each.name: refits.get(each.name, each.fits) for each in kept}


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

    def floored(self, floor: float) -> Trained:
        if floor == -np.inf:
            return self
        clip = Clip(floor, np.inf)
        calibration = chain(self.calibration, clip)
        return replace(self, predictions=clip(self.predictions), calibration=calibration)

    def member(self, step: Step) -> Member:
        stores_rows = self.learner.stores_rows
        if self.stacks_raw:
            return Member(self.name, step, self.calibration, stores_rows)
        return Member(self.name, chain(step, self.calibration), stores_rows=stores_rows)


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
    step, predictions = cross_calibrate(
        data.task,
        margins(raw),
        data.y[rows],
        data.weights_of(rows),
        data.layout.take(rows),
        data.seed,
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
