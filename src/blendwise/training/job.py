"""One member on one split: the unit that is scheduled, cached and sent to workers."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from threadpoolctl import get_cached_controller

from ..members.base import Data, Deadline, Fit, Learner, Work
from ..runtime.threads import thread_budget
from ..splits.plan import Split

GLOBAL_GENERATOR = threading.Lock()


@dataclass(frozen=True, eq=False)
class Job:
    """One member on one split. `number` is the split's place in the plan.

    Without `keep`, only the outputs come back. Jobs that are `exclusive` share a random generator,
    so a process runs one of them at a time.
    """

    member: str
    learner: Learner
    split: Split
    number: int
    rounds: int | None = None
    keep: bool = True
    exclusive: bool = False
    sharpness: float = 1.0


@dataclass(frozen=True, eq=False)
class Done:
    """A finished job. A fit that was `cut_short` by the time limit is not the one it asked for."""

    fit: Fit
    cut_short: bool = False


def run(
    job: Job,
    data: Data,
    threads: int,
    seconds: float | None,
    cancelled: Callable[[], bool] = bool,
    config: dict[str, Any] | None = None,
) -> Done:
    """Fit in this thread. The caller holds BLAS to one thread."""
    seed = int(np.random.SeedSequence([data.seed, job.number]).generate_state(1)[0])
    thread_budget.set(threads)
    with (
        GLOBAL_GENERATOR if job.exclusive else nullcontext(),
        config_context(**config or {}),
        get_cached_controller().select(user_api="openmp").limit(limits=threads),
        np.errstate(all="ignore"),
    ):
        deadline = Deadline(seconds, cancelled)
        work = Work(data, job.split, seed, threads, job.rounds, job.keep, deadline, job.sharpness)
        fit = job.learner.fit(work)
    if fit.outputs is not None:
        if len(fit.outputs) != len(job.split.held_out):
            raise ValueError(
                f"it gave {len(fit.outputs)} predictions for {len(job.split.held_out)} rows"
            )
        if gaps := np.count_nonzero(~np.isfinite(fit.outputs).all(axis=1)):
            raise ValueError(f"it predicted NaN or infinity for {gaps} held-out rows")
    fit_time = time.perf_counter() - work.deadline.started
    return Done(
        replace(fit, model=fit.model if job.keep else None, fit_time=fit_time),
        work.deadline.cut_short,
    )
