"""Loops that Numba compiles, but only once the work has earned the wait."""

import os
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
# In a new installation nothing is cached, and compiling takes about this long. One table with
# that much work is worth the wait.
COMPILING_SECONDS = 2.5
# A small call should not stall. So only after this much work in all does one of them compile.
PATIENCE_SECONDS = 10.0
# Many small calls suggest a service, which will make many more. So each counts as this much extra:
# toward loading, and toward compiling.
LOADING_CREDIT, COMPILING_CREDIT = 0.03, 0.005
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
        for_table = plain_seconds * batch_count.get()
        foreseen = self.spent + for_table
        self.spent += plain_seconds
        self.calls += 1
        if for_table >= COMPILING_SECONDS:
            return True
        if foreseen + self.calls * COMPILING_CREDIT >= PATIENCE_SECONDS:
            return True
        return foreseen + self.calls * LOADING_CREDIT >= LOADING_SECONDS and self._is_cached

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
        """Importing Numba to ask would stall a call, so its usual folders are searched first."""
        source = Path(self.loop.__code__.co_filename)
        folder = os.environ.get("NUMBA_CACHE_DIR")
        if not folder and os.access(source.parent, os.W_OK):
            folder = str(source.parent / "__pycache__")
        folder = folder or self._dispatcher.stats.cache_path
        files = Path(folder).rglob(f"*.{self.loop.__name__}-*.nbc") if folder else ()
        # An upgrade leaves the old cache behind, which Numba does not use.
        return any(file.stat().st_mtime >= source.stat().st_mtime for file in files)
