"""Loops that Numba compiles, but only once the work has earned the wait."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array
from .threads import batch_count

# Importing Numba and loading a cached kernel takes about this long. Spending as much on the
# plain version first keeps a process within a factor of two of the best choice in hindsight.
LOADING_SECONDS = 0.25
# The same in a new installation, where nothing is cached.
COMPILING_SECONDS = 2.5
# Many small calls suggest a service, which will make many more. So each counts as this much extra.
SECONDS_A_CALL = 0.03
CACHE_LINE_BYTES = 64

_compiling: ContextVar[bool | None] = ContextVar("compiling", default=None)


def compiling(at_once: bool) -> AbstractContextManager[object]:
    """Use compiled loops at once, or else not at all, whatever the work has earned."""
    return _compiling.set(at_once)


@cache
def has_numba() -> bool:
    """A serving install may leave it out. Every kernel has a slower form in NumPy."""
    return find_spec("numba") is not None


def aligned_zeros(size: int, dtype: Any) -> Array:
    """For use in a kernel. Vectors that straddle two cache lines are slower to load."""
    zeros = np.zeros(size + CACHE_LINE_BYTES, dtype)
    start = (CACHE_LINE_BYTES - np.int64(zeros.ctypes.data) % CACHE_LINE_BYTES) // zeros.itemsize
    return zeros[start : start + size]


class Kernel:
    """A `loop` over arrays and the `helpers` that it calls, which its first call compiles.

    With `fused`, a * b + c may be one instruction, which rounds only once.
    """

    def __init__(
        self, loop: Callable[..., None], helpers: Sequence[Any] = (), fused: bool = False
    ) -> None:
        self.loop, self.helpers, self.fused = loop, helpers, fused
        self.compiled: Callable[..., None] | None = None
        self.spent, self.calls = 0.0, 0

    def pays(self, plain_seconds: float) -> bool:
        """Whether to call it, in place of an uncompiled way that takes so long for each batch."""
        if not has_numba():
            return False
        if (decided := _compiling.get()) is not None:
            return decided
        if self.compiled is not None:
            return True
        foreseen = self.spent + plain_seconds * batch_count.get()
        self.spent += plain_seconds
        self.calls += 1
        if foreseen >= COMPILING_SECONDS:
            return True
        return foreseen + self.calls * SECONDS_A_CALL >= LOADING_SECONDS and self._is_cached

    def __call__(self, *arrays: Any) -> None:
        if self.compiled is None:
            self.compiled = self._dispatcher
        self.compiled(*arrays)

    @cached_property
    def _dispatcher(self) -> Any:
        """The loop as Numba's function, which is compiled or loaded by its first call."""
        import numba
        from numba.extending import register_jitable

        options: dict[str, Any] = {"nogil": True, "fastmath": {"contract"} if self.fused else False}
        for helper in self.helpers:
            register_jitable(**options)(helper)
        try:
            return numba.njit(self.loop, cache=True, **options)
        except RuntimeError:  # Neither the install folder nor the home folder is writable.
            return numba.njit(self.loop, **options)

    @cached_property
    def _is_cached(self) -> bool:
        """An upgrade leaves the old cache behind, and Numba would then compile after all."""
        folder = self._dispatcher.stats.cache_path
        files = Path(folder).glob(f"*.{self.loop.__name__}-*.nbc") if folder else ()
        installed = Path(self.loop.__code__.co_filename).stat().st_mtime
        return any(file.stat().st_mtime >= installed for file in files)
