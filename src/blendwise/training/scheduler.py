"""Keep the cores busy with jobs, within the time limit, and survive those that fail."""

import contextlib
import queue
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ..members.base import Data, Fit
from .cache import Cache, Memo
from .executors import Executor, ExecutorLost
from .job import Done, Job
from .workers import WorkerDied

OUT_OF_TIME = "it did not finish within the time limit"
# A job that runs out of memory, or kills its worker, is started so many times in all.
TRIES = 3
# Shorter jobs gain little from threads, and lose much on a busy machine.
THREADED_SECONDS = 0.4
# Under a time limit, a member may use this share of the time that is left when it starts.
MEMBER_SHARE = 0.5
# The last member, and a refit, leave nothing to later ones, only a margin.
LAST_MEMBER_SHARE = 0.85
# Waits are short, so that Ctrl-C is heard on every platform and a lost cluster is noticed.
WAIT_SECONDS = 0.5
# An executor that queues gets this many jobs for each core, so that it sees a need for more.
QUEUED_PER_CORE = 2
# A job waits for all the cores if it would outlast the pending jobs and the running ones by these
# factors. The second is larger, because the cores stand idle while the running ones end.
OUTLASTS_PENDING, OUTLASTS_RUNNING = 1.3, 2.5
LEAST_COST = 1e-4
# How LightGBM, XGBoost and CatBoost word an invalid parameter. They have no exception for it.
BAD_SETTING = re.compile(
    r"Check failed: \(\w+\) [<>]|Unknown \w+ (type|function)|Parameter \w+ should be|"
    r"Invalid Input:|for Parameter \w+|Invalid Parameter format|catboost/private/libs/options"
)


@dataclass(frozen=True)
class _Running:
    job: Job
    threads: int
    started: float


class Scheduler:
    """Runs jobs on an executor. `failures` gathers, over all runs, why members were left out."""

    def __init__(
        self, data: Data, executor: Executor, cache: Cache | Memo | None, progress: Any
    ) -> None:
        self.data, self.executor, self.cache, self.progress = data, executor, cache, progress
        self.failures: dict[str, str] = {}
        self.most_at_once: int | None = None
        self._lost: ExecutorLost | None = None
        self._without_models: set[str] = set()
        # Each member's measured time, as a multiple of its own guess.
        self._slowness: dict[str, float] = {}
        self._tries: Counter[Job] = Counter()
        self._costs: dict[Job, float] = {}
        self._ends: dict[str, float] = {}
        self._running: dict[Future[Done], _Running] = {}
        self._finished: queue.SimpleQueue[Future[Done]] = queue.SimpleQueue()

    def expected(self, job: Job) -> float:
        """Seconds on one core: the member's own guess, corrected by its fits so far."""
        if job not in self._costs:
            self._costs[job] = job.learner.cost(self.data, len(job.split.train)) + LEAST_COST
        return self._costs[job] * self._slowness.get(job.member, 1.0)

    def run(
        self,
        jobs: Sequence[Job],
        deadline: Callable[[dict[Job, Fit]], float] | None = None,
        needs_one: bool = False,
        cheapest_first: bool = False,
    ) -> dict[Job, Fit]:
        """The fits that finished. With a `deadline`, jobs start as given, or `cheapest_first`.

        The deadline may depend on the fits so far. With `needs_one`, it waits for a whole member.
        """
        fits = {job: fit for job in jobs if self.cache and (fit := self.cache.get(job))}
        self._without_models |= {job.member for job in jobs if not job.keep}
        self._ends.clear()
        self.progress.total = (self.progress.total or 0) + len(jobs)
        self.progress.update(len(fits))
        try:
            if self._lost:
                raise self._lost
            self._run(jobs, fits, deadline, needs_one, cheapest_first)
        except ExecutorLost as lost:
            self._lost = lost
            self._abandon()
            for job in jobs:
                # A member can do without its refit if its split models were kept.
                is_needed = len(job.split.held_out) or job.member in self._without_models
                if job not in fits and is_needed:
                    self.failures.setdefault(job.member, str(lost))
        return fits

    def _run(
        self,
        jobs: Sequence[Job],
        fits: dict[Job, Fit],
        deadline: Callable[[dict[Job, Fit]], float] | None,
        needs_one: bool,
        cheapest_first: bool,
    ) -> None:
        """Add to `fits` until all jobs are done, have failed or are out of time."""
        pending = [job for job in jobs if job not in fits]
        order: Callable[[Job], float] | None = self._longest_first
        if deadline:
            order = self._cheapest_first if cheapest_first else None
        while unfinished := {job.member for job in jobs if job not in fits} - set(self.failures):
            left = None if deadline is None else deadline(fits) - time.perf_counter()
            out_of_time = left is not None and left <= 0
            finished = {job.member for job in fits} - unfinished - set(self.failures)
            if out_of_time and (finished or not needs_one):
                self._abandon()
                return
            pending = [job for job in pending if job.member not in self.failures]
            self._start(pending, left, order)
            if not self._running:
                return
            wait = WAIT_SECONDS if left is None or out_of_time else min(left, WAIT_SECONDS)
            with contextlib.suppress(queue.Empty):
                future = self._finished.get(timeout=wait)
                if future in self._running:
                    self._collect(future, fits, pending)
            self.executor.check(out_of_time)

    def _abandon(self) -> None:
        self._running.clear()
        self.executor.abandon()

    def _longest_first(self, job: Job) -> float:
        return -self.expected(job)

    def _cheapest_first(self, job: Job) -> float:
        """A member that is on its first fit may be very slow, so it takes no second core yet."""
        on_trial = job.member not in self._slowness and any(
            running.job.member == job.member for running in self._running.values()
        )
        return float("inf") if on_trial else self.expected(job)

    def _start(
        self, pending: list[Job], left: float | None, order: Callable[[Job], float] | None
    ) -> None:
        """Start pending jobs for as long as there are free cores."""
        cores = self.executor.cores
        if self.executor.queues and left is None:
            cores *= QUEUED_PER_CORE
        # Spare cores are shared out evenly when all start together.
        worth_threads = max(map(self.expected, pending), default=0) > THREADED_SECONDS
        even = max(1, cores // len(pending)) if worth_threads and not self._running else 1
        while pending and len(self._running) < (self.most_at_once or cores):
            if order:
                pending.sort(key=order)
            free = cores - sum(running.threads for running in self._running.values())
            threads = self._threads(pending, free, even)
            if not 0 < threads <= free:
                return
            job = pending.pop(0)
            timed = self.expected(job) if job.member in self._slowness else None
            future = self.executor.submit(job, threads, self._allowance(job, pending, left), timed)
            self._running[future] = _Running(job, threads, time.perf_counter())
            future.add_done_callback(self._finished.put)

    def _threads(self, pending: list[Job], free: int, even: int) -> int:
        """How many cores the next job should wait for."""
        job, cores = pending[0], self.executor.cores
        if job.learner.threading == "single" or not self.executor.shares_cores:
            return 1
        own, now = self.expected(job), time.perf_counter()
        if even > 1 or own <= THREADED_SECONDS:
            return even
        # A job that is overdue may well take as long again.
        rests = [
            abs(each.started + self.expected(each.job) / each.threads - now)
            for each in self._running.values()
        ]
        others = sum(map(self.expected, pending[1:])) / max(cores - 1, 1)
        # One that would still be running long after all the others is worth waiting for them.
        if own > OUTLASTS_PENDING * others + OUTLASTS_RUNNING * max(rests, default=0):
            return cores
        # LightGBM has one thread count for the whole process, so its running fits must agree.
        return 1 if job.learner.threading == "global" else max(1, free // len(pending))

    def _allowance(self, job: Job, pending: list[Job], left: float | None) -> float | None:
        """The seconds after which a member that trains in rounds should make do."""
        if left is None:
            return None
        now = time.perf_counter()
        last = all(other.member == job.member for other in pending) or not len(job.split.held_out)
        end = self._ends.setdefault(
            job.member, now + max(left, 0) * (LAST_MEMBER_SHARE if last else MEMBER_SHARE)
        )
        turns = sum(other.member == job.member for other in pending) // self.executor.cores + 1
        return max(end - now, 0) / turns

    def _collect(self, future: Future[Done], fits: dict[Job, Fit], pending: list[Job]) -> None:
        """Keep a finished job's fit, or else queue it again or note its member's failure."""
        running = self._running.pop(future)
        job, error = running.job, future.exception()
        if error is None:
            done = future.result()
            # Half a refit is worse than the split models, which are whole.
            if len(job.split.held_out) or not done.cut_short:
                fits[job] = done.fit
            seconds = done.fit.fit_time * running.threads
            self._slowness[job.member] = seconds / self._costs[job]
            if self.cache and not done.cut_short:
                self.cache.put(job, done.fit)
            self.progress.update()
        elif isinstance(error, KeyboardInterrupt | ExecutorLost):
            raise error
        elif _is_invalid_parameter(error):
            kind = type(error) if isinstance(error, ValueError) else ValueError
            raise kind(f'Member "{job.member}" has an invalid parameter. {error}') from error
        elif isinstance(error, MemoryError | WorkerDied) and self._tries[job] + 1 < TRIES:
            self._tries[job] += 1
            half = max(1, (len(self._running) + 1) // 2)
            self.most_at_once = half if self._tries[job] == 1 else 1
            pending.insert(0, job)
        elif isinstance(error, WorkerDied):
            self.failures[job.member] = f"its worker process died {TRIES} times"
            self.most_at_once = None
        else:
            self.failures.setdefault(job.member, f"{type(error).__name__}: {str(error).strip()}")


def _is_invalid_parameter(error: BaseException) -> bool:
    return type(error).__name__ == "InvalidParameterError" or bool(BAD_SETTING.search(str(error)))
