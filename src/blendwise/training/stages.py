"""Which member-by-split fits are asked for, and when: the first split, the others, the refits."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..combine.screening import hopeless
from ..members.base import Fit
from ..splits.plan import Split
from ..task.scoring import metric_for
from .first_level import Trained, as_sample, gather
from .job import Job
from .planning import Plan
from .scheduler import OUT_OF_TIME, Scheduler

# The share of the members' time that combining and assembling them is expected to add.
FINISHING_SHARE = 0.05


def train(plan: Plan, scheduler: Scheduler, deadline: float | None) -> list[Trained]:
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
    elif plan.from_preset and len(plan.splits) > 2:
        fits = scheduler.run([each[0] for each in jobs.values()])
        for name in _hopeless(plan, fits):
            del jobs[name]
        fits |= scheduler.run([job for each in jobs.values() for job in each[1:]])
    else:
        fits = scheduler.run([job for each in jobs.values() for job in each])
    for name in jobs:
        if not all(job in fits for job in jobs[name]):
            scheduler.failures.setdefault(name, OUT_OF_TIME)
    return [
        gather(name, plan.members[name], [fits[job] for job in each], plan.splits, plan.data)
        for name, each in jobs.items()
        if name not in scheduler.failures
    ]


def _hopeless(plan: Plan, first_fits: Mapping[Job, Fit]) -> list[str]:
    data, split = plan.data, plan.splits[0]
    by_name = {job.member: fit for job, fit in first_fits.items()}
    tried = [
        gather(n, each, [by_name[n]], [split], data)
        for n, each in plan.members.items()
        if n in by_name
    ]
    return (
        hopeless(as_sample(data, metric_for(None, data.task), tried, split.held_out))
        if tried
        else []
    )


def _in_time(
    plan: Plan, scheduler: Scheduler, jobs: Mapping[str, list[Job]], deadline: float
) -> dict[Job, Fit]:
    """One member after another, so that those begun are finished. The cheapest goes first."""

    def cutoff(fits: Mapping[Job, Fit]) -> float:
        """The deadline, less the time that the members so far will still need."""
        refits = {
            job.member: fit.fit_time for job, fit in fits.items() if job.member in plan.refitted
        }
        finishing = min(FINISHING_SHARE * sum(fit.fit_time for fit in fits.values()), 10)
        return deadline - (finishing + 1.2 * sum(refits.values())) / scheduler.executor.cores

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
