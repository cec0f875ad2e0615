"""Which member-by-split fits are asked for, and when: the first split, the others, the refits."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ..combine.sample import Sample
from ..combine.screening import hopeless
from ..members.base import Fit
from ..members.presets import shows_interactions
from ..splits.plan import Split, held_out_rows
from ..task.metrics import Metric
from .held_out import Trained, as_sample, gather
from .job import Job
from .planning import Plan
from .scheduler import OUT_OF_TIME, Scheduler
from .sizes import combining_seconds

# The share of the members' time that assembling them is expected to add, up to so many seconds.
FINISHING_SHARE, MOST_FINISHING_SECONDS = 0.05, 10
# Screening saves enough to be worth its wait from this many splits up.
LEAST_SCREENED_SPLITS = 3
# Fewer held-out rows than this say too little, and tables that small are quick to fit anyway.
LEAST_SCREENED_ROWS = 500
# Under a time limit, members are screened in batches of so many, or of one for each core, if a
# batch's first split is expected to take at most this share of the time that is left.
SCREENED_AT_ONCE, SCREENING_SHARE = 6, 0.2
# A refit is expected to take this multiple of a split's fit.
REFIT_MARGIN = 1.2
# Where only the heavy members are refitted, they take about this share of all the refits' time.
HEAVY_SHARE = 0.5
# Each member's jobs, in the order of the splits.
type Jobs = dict[str, list[Job]]


def train(
    plan: Plan, metric: Metric, scheduler: Scheduler, deadline: float | None
) -> list[Trained]:
    """Fit the members on the splits, and return those that finished all of them."""
    jobs = {name: _split_jobs(plan, name, deadline) for name in plan.members}
    if deadline is None:
        jobs, fits = _fit_screened(plan, metric, scheduler, jobs)
    else:
        jobs, fits = _fit_in_time(plan, metric, scheduler, jobs, deadline)
    floor, trained = plan.least_prediction(metric), []
    for name, own_jobs in jobs.items():
        if not all(job in fits for job in own_jobs):
            scheduler.failures.setdefault(name, OUT_OF_TIME)
        if name in scheduler.failures:
            continue
        own_fits = [fits[job] for job in own_jobs]
        member = gather(name, plan.members[name], own_fits, plan.splits, plan.data)
        trained.append(member.floored(floor) if name in plan.from_preset else member)
    return trained


def _split_jobs(plan: Plan, name: str, deadline: float | None) -> list[Job]:
    """A member's job on each split. Their models are kept unless a refit is sure to follow."""
    is_refit_sure = name in plan.refitted and deadline is None and not plan.least_refitted_weight
    return [
        plan.job(name, split, number, keep=not is_refit_sure)
        for number, split in enumerate(plan.splits)
    ]


def _screens(plan: Plan) -> bool:
    has_rows = len(plan.splits[0].held_out) >= LEAST_SCREENED_ROWS
    return bool(plan.screened) and len(plan.splits) >= LEAST_SCREENED_SPLITS and has_rows


def _fit_screened(
    plan: Plan, metric: Metric, scheduler: Scheduler, jobs: Jobs
) -> tuple[Jobs, dict[Job, Fit]]:
    """Fit the first split, and then the others. Return the members that stayed, and the fits."""
    fits: dict[Job, Fit] = {}

    def first_split(names: Iterable[str]) -> Sample | None:
        fits.update(scheduler.run([jobs[name][0] for name in names if jobs[name][0] not in fits]))
        return _first_sample(plan, metric, fits)

    waiting = plan.screened & plan.for_interactions
    if waiting:
        sample = first_split(name for name in jobs if name not in waiting)
        if not (
            sample and shows_interactions(dict(zip(sample.names, sample.losses(), strict=True)))
        ):
            jobs = {name: each for name, each in jobs.items() if name not in waiting}
    if _screens(plan) and (sample := first_split(jobs)):
        dropped = plan.screened.intersection(hopeless(sample))
        jobs = {name: each for name, each in jobs.items() if name not in dropped}
    others = [job for job in chain.from_iterable(jobs.values()) if job not in fits]
    return jobs, fits | scheduler.run(others)


def _first_sample(plan: Plan, metric: Metric, fits: Mapping[Job, Fit]) -> Sample | None:
    """The members' predictions for the first split's held-out rows, unless they all failed."""
    data, split = plan.data, plan.splits[0]
    by_name = {job.member: fit for job, fit in fits.items() if job.split is split}
    tried = [
        gather(name, learner, [by_name[name]], [split], data)
        for name, learner in plan.members.items()
        if name in by_name
    ]
    return as_sample(data, metric, tried, split.held_out) if tried else None


def _fit_in_time(
    plan: Plan, metric: Metric, scheduler: Scheduler, jobs: Jobs, deadline: float
) -> tuple[Jobs, dict[Job, Fit]]:
    """Fit one member after another, so that those begun are finished. Return as `_fit_screened`.

    A preset lists its members in the order that pays best. Otherwise the cheapest goes first.
    """
    jobs, waiting = dict(jobs), list(jobs)
    fits: dict[Job, Fit] = {}
    cores, held_out = scheduler.executor.cores, len(held_out_rows(plan.splits))

    def cutoff(new_fits: Mapping[Job, Fit]) -> float:
        return deadline - _finishing_seconds(plan, {**fits, **new_fits}, held_out, cores)

    def is_whole(name: str) -> bool:
        return name not in scheduler.failures and all(job in fits for job in jobs[name])

    def run(some: Iterable[Job]) -> None:
        missing = [job for job in some if job not in fits]
        needs_one = not any(map(is_whole, jobs))
        fits.update(scheduler.run(missing, cutoff, needs_one, cheapest_first=not plan.from_preset))

    while waiting and _screens(plan):
        batch = waiting[: max(SCREENED_AT_ONCE, cores)]
        first_jobs = [jobs[name][0] for name in batch]
        seconds = sum(map(scheduler.expected, first_jobs)) / cores
        if seconds > SCREENING_SHARE * (cutoff({}) - time.perf_counter()):
            break
        run(first_jobs)
        if sample := _first_sample(plan, metric, fits):
            for name in plan.screened.intersection(batch, hopeless(sample)):
                del fits[jobs.pop(name)[0]]
        run(chain.from_iterable(jobs.get(name, ()) for name in batch))
        waiting = waiting[len(batch) :]
    run(chain.from_iterable(jobs[name] for name in waiting))
    return jobs, fits


def _finishing_seconds(plan: Plan, fits: Mapping[Job, Fit], held_out: int, cores: int) -> float:
    """The time that the members so far will still need: to be combined, refitted and assembled."""
    combining = held_out * combining_seconds(plan.data, len({job.member for job in fits}))
    refits = {job.member: fit.fit_time for job, fit in fits.items() if job.member in plan.refitted}
    refitted_share = HEAVY_SHARE if plan.least_refitted_weight else 1
    refitting = REFIT_MARGIN * refitted_share * sum(refits.values())
    fitting = sum(fit.fit_time for fit in fits.values())
    assembling = min(FINISHING_SHARE * fitting, MOST_FINISHING_SECONDS)
    return combining + (refitting + assembling) / cores


def refit(
    plan: Plan,
    kept: Sequence[Trained],
    weights: Mapping[str, float],
    scheduler: Scheduler,
    deadline: float | None,
) -> dict[str, Sequence[Fit]]:
    """Each member's final fits. One that there was no time to refit keeps its split models."""
    rows = np.arange(len(plan.data.y))
    all_rows, jobs = Split(train=rows, held_out=rows[:0]), []
    for each in kept:
        if each.name in plan.refitted and weights.get(each.name, 1) >= plan.least_refitted_weight:
            stops = [fit.rounds for fit in each.fits if fit.rounds is not None]
            rounds = int(np.ceil(np.mean(stops))) if stops else None
            sharpness = float(np.mean([fit.sharpness for fit in each.fits]))
            job = plan.job(each.name, all_rows, len(plan.splits))
            jobs.append(replace(job, rounds=rounds, sharpness=sharpness))
    fits = scheduler.run(jobs, None if deadline is None else lambda _: deadline)
    refits = {job.member: fit for job, fit in fits.items()}
    final: dict[str, Sequence[Fit]] = {}
    for each in kept:
        if each.name not in refits:
            final[each.name] = each.fits
        elif plan.least_refitted_weight and each.learner.averages:
            # A preset's one split model has seen nearly all rows, and two models beat one.
            final[each.name] = [refits[each.name], *each.fits]
        else:
            final[each.name] = [refits[each.name]]
    return final
