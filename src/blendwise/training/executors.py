"""Where jobs run. This file has the interface, and the executor for this machine's cores."""

import contextlib
import functools
import os
import pickle
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from numbers import Integral
from typing import Any

import joblib
from sklearn import get_config
from threadpoolctl import ThreadpoolController

from ..members.base import Data
from ..runtime.kernels import thread_budget
from .job import Done, Job, run

# A worker process takes about a second to start, so it pays only for fits longer than this,
PROCESS_SECONDS = 0.7
# or for tables so large that it is a small price for surviving a crash.
PROCESS_CELLS = 1_000_000


_pools = functools.cache(ThreadpoolController)


class WorkerDied(Exception):
    """The process that ran a job ended without an answer."""


class Executor(ABC):
    cores: int
    stack: contextlib.ExitStack
    shares_cores: bool = False

    @abstractmethod
    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        """Start a job. `expected` is how long it will take, once its member has been timed."""

    @abstractmethod
    def abandon(self) -> None:
        """Stop the running jobs that can be stopped, without waiting for the rest."""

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
    with thread_budget.set(cores), _pools().limit(limits=cores if fewer else None):
        yield


class Local(Executor):
    """Threads, which share the table. Long fits of code that may hold the GIL go to processes."""

    def __init__(self, data: Data, cores: int, pools: ThreadpoolController):
        self.data, self.cores, self.pools = data, cores, pools
        # joblib's workers hold OpenMP to their share of the cores. More threads than that would
        # spin while they wait for each other, so each fit then keeps to one.
        allowed = [pool["num_threads"] for pool in pools.select(user_api="openmp").info()]
        self.shares_cores = min(allowed, default=cores) >= cores
        self.config = get_config()
        self.cancelled = threading.Event()
        self.workers: list[Any] = []
        self.idle: list[Any] = []
        self.path = ""
        self.stack = contextlib.ExitStack()

    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        future: Future[Done] = Future()
        worker = self._worker() if self._wants_process(job, expected) else None

        def work() -> None:
            try:
                done = self._in_process(worker, job, threads, seconds) if worker else None
                future.set_result(done or self._here(job, threads, seconds))
            except BaseException as error:
                future.set_exception(error)

        # A daemon, so that an abandoned fit cannot keep the program from ending.
        threading.Thread(target=work, daemon=True, name=f"blendwise-{job.member}").start()
        return future

    def _wants_process(self, job: Job, expected: float | None) -> bool:
        if job.learner.isolation == "none" or self.cores == 1:
            return False
        slow = expected is not None and expected > PROCESS_SECONDS / (4 if self.workers else 1)
        if job.learner.isolation == "random" and expected is None:
            slow = job.learner.cost(self.data, len(job.split.train)) > PROCESS_SECONDS
        return slow or self.data.matrix.size >= PROCESS_CELLS

    def _here(self, job: Job, threads: int, seconds: float | None) -> Done:
        cancelled = self.cancelled.is_set
        return run(job, self.data, threads, seconds, self.pools, cancelled, self.config)

    def _worker(self) -> Any:
        """A pool of one process, so that a crash is pinned on the job that caused it."""
        from loky import ProcessPoolExecutor

        if self.idle:
            return self.idle.pop()
        if not self.path:
            folder = tempfile.TemporaryDirectory(prefix="blendwise-", ignore_cleanup_errors=True)
            self.path = os.path.join(self.stack.enter_context(folder), "table")
            joblib.dump(self.data, self.path)
        self.workers.append(ProcessPoolExecutor(1, timeout=30, env={"OPENBLAS_NUM_THREADS": "1"}))
        return self.workers[-1]

    def _in_process(
        self, worker: Any, job: Job, threads: int, seconds: float | None
    ) -> Done | None:
        """None if the job cannot travel to a process."""
        from loky.process_executor import BrokenProcessPool, TerminatedWorkerError

        try:
            return worker.submit(
                _run_from_file, job, self.path, threads, seconds, self.config
            ).result()
        except TerminatedWorkerError as error:
            worker = None
            raise WorkerDied from error
        except BrokenProcessPool:
            worker = None
            return None
        except pickle.PicklingError:
            return None
        finally:
            if worker in self.workers:
                self.idle.append(worker)

    def abandon(self) -> None:
        self.cancelled.set()
        for worker in self.workers:
            worker.shutdown(kill_workers=True)
        self.cancelled, self.workers, self.idle = threading.Event(), [], []


@functools.cache
def _mapped(path: str) -> Data:
    """The table's arrays are mapped from the file, so that all workers share one copy."""
    return joblib.load(path, mmap_mode="r")


def _run_from_file(job: Job, path: str, threads: int, seconds: float | None, config: Any) -> Done:
    return run(job, _mapped(path), threads, seconds, config=config)
