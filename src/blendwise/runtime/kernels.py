"""Loops that Numba compiles, but only once the work has earned the wait."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Importing Numba and loading a cached kernel takes about this long. Spending as much on the
# plain version first keeps a process within a factor of two of the best choice in hindsight.
PATIENCE_SECONDS = 0.25
# In a new installation nothing is cached, and compiling takes so many times as long.
COMPILING_FACTOR = 10
# Many small calls suggest a service, which will make many more. So each counts as this much extra.
SECONDS_A_CALL = 0.03

thread_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
_compiling: ContextVar[bool | None] = ContextVar("compiling", default=None)


def compiling(at_once: bool) -> AbstractContextManager[object]:
    """Compile what is called at once, or else not at all, whatever the work has earned."""
    return _compiling.set(at_once)


@cache
def _has_numba() -> bool:
    """A serving install may leave it out. Every kernel has a slower form in NumPy."""
    return find_spec("numba") is not None


class Kernel:
    """A loop over rows, `loop(start, stop, *arrays)`."""

    def __init__(self, loop: Callable[..., None]):
        self.loop = loop
        self.compiled: Callable[..., None] | None = None
        self.spent, self.calls = 0.0, 0

    def pays(self, plain_seconds: float) -> bool:
        """Whether to `run` it, in place of an uncompiled way that would take so long."""
        if self.compiled is not None:
            return True
        if not _has_numba():
            return False
        if (decided := _compiling.get()) is not None:
            return decided
        self.spent, self.calls = self.spent + plain_seconds, self.calls + 1
        if self.spent >= COMPILING_FACTOR * PATIENCE_SECONDS:
            return True
        return self.spent + self.calls * SECONDS_A_CALL >= PATIENCE_SECONDS and self._is_cached

    def run(self, rows: int, parallel: bool, *arrays: Any) -> None:
        self.compiled = loop = self._dispatcher
        if parallel:
            in_threads(rows, lambda start, stop: loop(start, stop, *arrays))
        else:
            loop(0, rows, *arrays)

    @cached_property
    def _dispatcher(self) -> Any:
        """The loop as Numba's function, which is compiled or loaded by its first call."""
        import numba

        try:
            return numba.njit(self.loop, nogil=True, cache=True)
        except RuntimeError:  # Neither the install folder nor the home folder is writable.
            return numba.njit(self.loop, nogil=True)

    @cached_property
    def _is_cached(self) -> bool:
        folder = self._dispatcher.stats.cache_path
        return bool(folder) and any(Path(folder).glob(f"*.{self.loop.__name__}-*.nbc"))


def in_threads(rows: int, work: Callable[[int, int], None]) -> None:
    """Share the rows out. The threads end with the call, so the process stays safe to fork."""
    threads = min(thread_budget.get() or os.process_cpu_count() or 1, rows)
    if threads <= 1:
        work(0, rows)
        return
    bounds = [rows * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(work, bounds[1:-1], bounds[2:])
        work(0, bounds[1])
        list(others)
