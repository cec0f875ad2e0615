"""Where jobs run. This file has the interface, and the executor for this machine's cores."""

import contextlib
import os
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from numbers import Integral
from typing import Any

import joblib
from sklearn import get_config
from sklearn.ensemble import BaseEnsemble
from threadpoolctl import get_cached_controller

from ..combine.inspection import nested
from ..members.adapter import Adapter
from ..members.base import Data, Learner
from ..runtime.threads import thread_budget
from .fingerprint import is_library_code
from .job import Done, Job, run
from .process_state import despite_emptied_filters, limit_in_this_thread, native_limit
from .workers import (
    CannotSend,
    TableFile,
    Worker,
    mapped_table,
    may_start_workers,
    spare_workers,
    table_file,
)

# A worker process is slow to start, so it pays only for fits longer than this,
PROCESS_SECONDS = 0.7
# or for tables so large that it is a small price for surviving a crash.
PROCESS_CELLS = 1_000_000
# Once one has been started, it also serves fits of this share of that length.
STARTED_SHARE = 0.25
# On so few rows, much of a forest's fit is Python code, which threads cannot share out.
SMALL_FOREST_ROWS = 4000


class ExecutorLost(Exception):
    """No more jobs can run. The message says why."""


class Executor(ABC):
    """`cores` jobs run at once. With `shares_cores`, one job may be given several of them.

    With `queues`, jobs beyond that number wait in the executor, which may add cores for them.
    """

    cores: int
    stack: contextlib.ExitStack
    shares_cores: bool = False
    queues: bool = False

    @abstractmethod
    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        """Start a job. `expected` is how long it will take, once its member has been timed."""

    @abstractmethod
    def abandon(self) -> None:
        """Stop the running jobs that can be stopped, without waiting for the rest."""

    def check(self, out_of_time: bool) -> None:  # noqa: B027
        """Called while jobs are waited for. Raises `ExecutorLost` if the wait is in vain."""

    def close(self) -> None:
        with self.stack:
            self.abandon()


def core_budget(n_jobs: Any) -> int:
    """joblib's count respects the CPU affinity and a container's quota."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a whole number other than 0; got {n_jobs!r}.")
    cores = joblib.cpu_count()
    return min(int(n_jobs), cores) if int(n_jobs) > 0 else max(1, cores + 1 + int(n_jobs))


@contextlib.contextmanager
def thread_limit(n_jobs: Any) -> Iterator[None]:
    """Hold a prediction's own threads, and those of BLAS, to `n_jobs`."""
    cores = core_budget(n_jobs)
    fewer = cores < core_budget(-1)
    with thread_budget.set(cores), native_limit(cores) if fewer else contextlib.nullcontext():
        yield


def run_in_worker(
    job: Job, data: Data, threads: int, seconds: float | None, config: dict[str, Any]
) -> Done:
    """Run a job in a process that is not the fit's, and so has none of its limits."""
    with native_limit(1):
        return run(job, data, threads, seconds, config=config)


class Local(Executor):
    """Threads, which share the table. Fits that would hold the GIL for long go to processes."""

    def __init__(self, data: Data, cores: int, members: dict[str, Learner]) -> None:
        self.data, self.cores, self.config = data, cores, get_config()
        # joblib's workers hold OpenMP to their share of the cores. More threads than that would
        # spin while they wait for each other, so each fit then keeps to one.
        openmp = get_cached_controller().select(user_api="openmp").lib_controllers
        self.shares_cores = all(library.num_threads >= cores for library in openmp)
        self.stack = contextlib.ExitStack()
        self.cancelled = threading.Event()
        self.in_threads: set[Job] = set()

        self.uses_processes = cores > 1 and may_start_workers()
        self.busy: set[Worker] = set()
        self.idle: list[Worker] = []
        self.table: TableFile | None = None
        self.table_lock = threading.Lock()
        self.warning_registry: dict[Any, Any] = {}

        self.spares = spare_workers(os.getpid())
        self.small_forests: set[str] = set()
        if self.uses_processes and len(data.y) <= SMALL_FOREST_ROWS:
            self.small_forests = {name for name, each in members.items() if _is_forest(each)}
        if self.small_forests:
            self.spares.start_if_due(wanted=cores - 1)

    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        future: Future[Done] = Future()
        cancelled, worker, is_spare = self.cancelled, None, False
        if self._wants_process(job, expected):
            worker = self.idle.pop() if self.idle else self._new_worker()
        elif job.member in self.small_forests and self.in_threads:
            worker, is_spare = self.spares.take(), True
        if worker:
            self.busy.add(worker)
        else:
            self.in_threads.add(job)

        def attempt() -> Done:
            if worker:
                try:
                    return self._in_process(worker, job, threads, seconds, cancelled)
                except CannotSend:
                    if cancelled.is_set():
                        raise
                finally:
                    self._release(worker, is_spare)
            return self._here(job, threads, seconds, cancelled)

        def work() -> None:
            try:
                future.set_result(attempt())
            except BaseException as error:
                future.set_exception(error)

        # A daemon, so that an abandoned fit cannot keep the program from ending.
        threading.Thread(target=work, daemon=True, name=f"blendwise-{job.member}").start()
        return future

    def _wants_process(self, job: Job, expected: float | None) -> bool:
        if job.learner.isolation == "none" or not self.uses_processes:
            return False
        if self.data.matrix.size >= PROCESS_CELLS:
            return True
        if expected is not None:
            return expected > PROCESS_SECONDS * (STARTED_SHARE if self.busy or self.idle else 1)
        # In threads these would run one at a time, so the member's own guess is acted on.
        takes_turns = job.learner.isolation == "random"
        return takes_turns and job.learner.cost(self.data, len(job.split.train)) > PROCESS_SECONDS

    def _new_worker(self) -> Worker | None:
        try:
            return Worker()
        except OSError, NotImplementedError:  # The system has no semaphores, as on AWS Lambda.
            self.uses_processes = False
            return None

    def _release(self, worker: Worker, is_spare: bool) -> None:
        self.busy.discard(worker)
        if is_spare:
            self.spares.give_back(worker)
        elif not worker.broken:
            self.idle.append(worker)

    def _here(
        self, job: Job, threads: int, seconds: float | None, cancelled: threading.Event
    ) -> Done:
        started = time.perf_counter()
        try:
            with limit_in_this_thread(1):
                return despite_emptied_filters(
                    lambda: run(job, self.data, threads, seconds, cancelled.is_set, self.config)
                )
        finally:
            self.in_threads.discard(job)
            if job.member in self.small_forests and self.in_threads:
                self.spares.contended_seconds += time.perf_counter() - started

    def _in_process(
        self,
        worker: Worker,
        job: Job,
        threads: int,
        seconds: float | None,
        cancelled: threading.Event,
    ) -> Done:
        with self.table_lock:
            if cancelled.is_set() or not self.uses_processes:
                raise CannotSend
            try:
                self.table = self.table or self.stack.enter_context(table_file(self.data))
            except Exception as error:  # The disk is full, or a cell cannot be pickled.
                self.uses_processes = False
                raise CannotSend from error
        done, caught = worker.call(_run_from_file, job, self.table, threads, seconds, self.config)
        for each in caught:
            warnings.warn_explicit(*each, registry=self.warning_registry)
        return done

    def abandon(self) -> None:
        self.cancelled.set()
        self.cancelled = threading.Event()
        for worker in [*self.busy, *self.idle]:
            worker.kill()
        self.busy, self.idle = set(), []

    def close(self) -> None:
        self.abandon()
        # A copy of the table that is being written must be finished before it can be deleted.
        with self.table_lock:
            self.stack.close()


def _is_forest(learner: Learner) -> bool:
    """Whether it is the user's ensemble of many small fits, with no code of the user's in it.

    A worker that stays between fits would go on running code that has since been edited.
    """
    if type(learner) is not Adapter or learner.prefit:
        return False
    has_ensemble = any(isinstance(each, BaseEnsemble) for each in nested(learner.estimator))
    return has_ensemble and is_library_code(learner)


def _run_from_file(
    job: Job, table: TableFile, threads: int, seconds: float | None, config: dict[str, Any]
) -> tuple[Done, list[tuple[str, type[Warning], str, int]]]:
    """In a worker: the fit, and its warnings for the user's own filters to judge."""
    with warnings.catch_warnings(record=True, action="default") as caught:
        done = run_in_worker(job, mapped_table(table), threads, seconds, config)
    distinct = dict.fromkeys((str(w.message), w.category, w.filename, w.lineno) for w in caught)
    return done, list(distinct)
