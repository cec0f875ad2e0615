"""Worker processes that end with this one, and the file through which they share the table.

They use joblib's own copy of loky. Importing the separate package would take over the process
context of that name, and the user's `joblib.Parallel` would then lose track of its files.
"""

import ctypes
import functools
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import resource_tracker
from joblib.externals.loky.process_executor import (
    BrokenProcessPool,
    ShutdownExecutorError,
    TerminatedWorkerError,
)

from ..members.base import Data

# An idle worker ends after this long.
IDLE_SECONDS = 60
# It counts as running for a little less, so that it cannot end just as it is given a job.
WARM_SECONDS = 0.9 * IDLE_SECONDS
# A worker takes about this long to start and to import scikit-learn.
START_SECONDS = 2.0
MOST_SPARE_WORKERS = 7
# A worker looks this often whether its parent still runs.
WATCH_SECONDS = 0.5
# The option of Linux's prctl that names a signal to get when the parent ends.
PR_SET_PDEATHSIG = 1


class WorkerDied(Exception):
    """The process that ran a job ended without an answer."""


class CannotSend(Exception):
    """The job, its table or its result cannot pass between processes."""


def may_start_workers() -> bool:
    """A daemon process, such as one of Celery's, may have no children."""
    return not multiprocessing.current_process().daemon


class Worker:
    """A pool of one process, so that a crash is pinned on the job that caused it."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(
            max_workers=1,
            timeout=IDLE_SECONDS,
            initializer=_end_with_parent,
            initargs=(os.getpid(),),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        self.broken = False
        self.last_answer: float | None = None

    @property
    def warm(self) -> bool:
        """Whether its process is running, with its imports done."""
        if self.broken or self.last_answer is None:
            return False
        return time.monotonic() - self.last_answer < WARM_SECONDS

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        sent = _launcher(os.getpid()).submit(self.pool.submit, function, *arguments)
        if error := sent.exception():
            self.broken = True
            raise CannotSend from error
        answer: Future[T] = sent.result()
        error = answer.exception()
        self.broken |= isinstance(error, BrokenProcessPool)
        self.last_answer = time.monotonic()
        if isinstance(error, TerminatedWorkerError):
            raise WorkerDied from error
        if isinstance(error, BrokenProcessPool | ShutdownExecutorError | pickle.PicklingError):
            raise CannotSend from error
        return answer.result()

    def kill(self) -> None:
        self.broken = True
        self.pool.shutdown(kill_workers=True)


class SpareWorkers:
    """Workers that stay between fits, for jobs too short to be worth starting one.

    They are started only once such jobs have held each other up for as long as that takes, so
    a program that makes one small fit never has them.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[Worker] = []
        self.count = 0
        self.contended_seconds = 0.0

    def take(self) -> Worker | None:
        """A worker that is ready now. Pass it to `give_back` afterwards."""
        with self.lock:
            self._drop_cold()
            return self.idle.pop() if self.idle else None

    def give_back(self, worker: Worker) -> None:
        with self.lock:
            self.idle.append(worker)

    def start_if_due(self, wanted: int) -> None:
        """Start workers in the background, until there are as many as `wanted`."""
        with self.lock:
            self._drop_cold()
            if self.contended_seconds < START_SECONDS:
                return
            missing = max(0, min(wanted, MOST_SPARE_WORKERS) - self.count)
            self.count += missing
            self.contended_seconds = 0.0
        for _ in range(missing):
            threading.Thread(target=self._start_one, daemon=True).start()

    def _start_one(self) -> None:
        # Where no process can be started, the jobs stay in threads.
        with suppress(CannotSend, WorkerDied, OSError, RuntimeError):
            worker = Worker()
            worker.call(_import_members)
            self.give_back(worker)

    def _drop_cold(self) -> None:
        warm = [worker for worker in self.idle if worker.warm]
        self.count -= len(self.idle) - len(warm)
        self.idle = warm


@functools.cache
def spare_workers(process: int) -> SpareWorkers:
    """Those of the process with this id. A forked child must not use its parent's."""
    return SpareWorkers()


def _import_members() -> None:
    importlib.import_module("..members.adapter", __package__)


@functools.cache
def _launcher(process: int) -> ThreadPoolExecutor:
    """The thread that starts workers. Linux ends a worker with that thread, so it must last."""
    return ThreadPoolExecutor(max_workers=1, thread_name_prefix="blendwise-launcher")


def _end_with_parent(parent: int) -> None:
    """In a worker: do not outlive the parent, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    # Ctrl-C reaches every process of a terminal. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Unlike the watching thread, this works while native code holds the GIL.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "win32":
        threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class TableFile:
    """Where workers find a table. A path may be used again for another, and a `token` is not."""

    path: str
    token: uuid.UUID


@contextmanager
def table_file(data: Data) -> Iterator[TableFile]:
    """A copy of the table that is deleted however this process ends."""
    with _nameless_file() if os.path.isdir("/proc/self/fd") else _tracked_file() as path:
        joblib.dump(data, path)
        yield TableFile(path, uuid.uuid4())


@contextmanager
def _nameless_file() -> Iterator[str]:
    """It is in no folder, so the system frees it once no process has it open."""
    with tempfile.TemporaryFile() as file:
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"


@contextmanager
def _tracked_file() -> Iterator[str]:
    """If this process is killed, loky's tracking process deletes the folder."""
    with tempfile.TemporaryDirectory(prefix="blendwise-", ignore_cleanup_errors=True) as folder:
        resource_tracker.register(folder, "folder")
        try:
            yield os.path.join(folder, "table")
        finally:
            resource_tracker.unregister(folder, "folder")


@functools.lru_cache(maxsize=1)
def mapped_table(file: TableFile) -> Data:
    """In a worker: the table with its arrays mapped from the file, so that all share one copy."""
    try:
        return joblib.load(file.path, mmap_mode="r")
    except Exception as error:
        raise CannotSend from error
