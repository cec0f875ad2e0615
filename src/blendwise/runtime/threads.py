"""Work on a table in batches of rows, on as many cores as the caller allows."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from .arrays import Array
from .rows import count_rows, take_rows

# Compiled loops take rows so many at a time, one in each lane of some vector registers.
LANES = 128

# The most threads that a call may use. None is one for each core.
thread_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
# How many batches like the present one make up the caller's whole table.
batch_count: ContextVar[int] = ContextVar("batch_count", default=1)


def in_batches(work: Callable[[Any], Array], X: Any, max_rows: int, threaded: bool = True) -> Array:
    """`work(X)`, from batches of at most `max_rows` rows that are shared among threads.

    The threads end with the call, so the process stays safe to fork.
    """
    rows = count_rows(X)
    if rows <= max_rows:
        return work(X)
    cores, fewest_batches = _cores(), math.ceil(rows / max_rows)
    threads = min(cores, fewest_batches) if threaded else 1
    even_size = rows / _rounded_up(fewest_batches, threads)
    size = min(_rounded_up(even_size, LANES), max_rows)
    batches = (take_rows(X, slice(start, start + size)) for start in range(0, rows, size))
    with thread_budget.set(cores // threads), batch_count.set(batch_count.get() * fewest_batches):
        if threads == 1:
            return np.concatenate([work(batch) for batch in batches])
        context = copy_context()
        # BLAS's own threads would only contend with these.
        with blas_limit.held_to(cores // threads), ThreadPoolExecutor(threads) as pool:
            results = pool.map(
                lambda batch: context.copy().run(work, batch), batches, buffersize=4 * threads
            )
            return np.concatenate(list(results))


def in_threads(work: Callable[[Any], Array], X: Any) -> Array:
    """`work(X)`, from one batch for each core."""
    return in_batches(work, X, max_rows=math.ceil(count_rows(X) / _cores()))


def _cores() -> int:
    return thread_budget.get() or os.process_cpu_count() or 1


def _rounded_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


def is_process_wide(library: Any) -> bool:
    """OpenMP, MKL and any BLAS that is built on OpenMP have a count for each thread."""
    on_openmp = getattr(library, "threading_layer", None) == "openmp"
    return library.user_api == "blas" and library.internal_api != "mkl" and not on_openmp


class _BlasLimit:
    """The thread count of the BLAS libraries that have one count for the whole process.

    A plain context manager puts back what it found. If two overlap in threads, the second finds
    the first one's setting, and puts that back for good. Here the last to leave restores the first.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limits: list[int] = []
        self.originals: dict[str, tuple[Any, int]] = {}

    @contextmanager
    def held_to(self, threads: int) -> Iterator[None]:
        """While several hold it, the lowest of their limits counts."""
        try:
            from threadpoolctl import get_cached_controller
        except ImportError:  # A serving install may leave it out.
            libraries = []
        else:
            libraries = list(filter(is_process_wide, get_cached_controller().lib_controllers))
        with self.lock:
            for library in libraries:
                self.originals.setdefault(library.filepath, (library, library.num_threads))
            self.limits.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                self.limits.remove(threads)
                self._apply()

    def _apply(self) -> None:
        if not self.originals:
            return
        from threadpoolctl import OpenBLASController

        # threadpoolctl heeds only one thread at a time, and the last holder may be any thread.
        OpenBLASController.clear_controlling_thread(force=True)
        for library, original in self.originals.values():
            library.set_num_threads(min(self.limits, default=original))
        OpenBLASController.clear_controlling_thread()
        if not self.limits:
            self.originals.clear()


blas_limit = _BlasLimit()
