"""Loops that Numba compiles, but only once the work has earned the wait."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

# Importing Numba and loading a cached kernel takes about this long. Spending as much on the
# plain version first keeps a process within a factor of two of the best choice in hindsight.
PATIENCE_SECONDS = 0.25

thread_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
_compiling: ContextVar[bool | None] = ContextVar("compiling", default=None)


def compiling(at_once: bool) -> AbstractContextManager[object]:
    """Compile what is called at once, or else not at all, whatever the work has earned."""
    return _compiling.set(at_once)


class Kernel:
    """A loop over rows, `loop(start, stop, *arrays)`."""

    def __init__(self, loop: Callable[..., None]):
        self.loop = loop
        self.compiled: Callable[..., None] | None = None
        self.spent = 0.0
        self.lock = threading.Lock()

    def pays(self, plain_seconds: float) -> bool:
        """Whether to `run` it, in place of an uncompiled way that would take so long."""
        if self.compiled is not None:
            return True
        if (decided := _compiling.get()) is not None:
            return decided
        self.spent += plain_seconds
        return self.spent >= PATIENCE_SECONDS

    def run(self, rows: int, parallel: bool, *arrays: Any) -> None:
        loop = self.compiled or self._compile()
        if parallel:
            in_threads(rows, lambda start, stop: loop(start, stop, *arrays))
        else:
            loop(0, rows, *arrays)

    def _compile(self) -> Callable[..., None]:
        import numba

        with self.lock:
            if self.compiled is None:
                try:
                    self.compiled = numba.njit(self.loop, nogil=True, cache=True)
                except RuntimeError:  # Neither the install folder nor the home folder is writable.
                    self.compiled = numba.njit(self.loop, nogil=True)
            return self.compiled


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
