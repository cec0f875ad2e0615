"""Settings that belong to the whole process, held so that fits in threads cannot undo each other's.

A plain context manager puts back what it found. If two overlap in threads, the second finds the
first one's setting, and puts that back for good. Here the last to leave restores the original.
"""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from threadpoolctl import get_cached_controller

from ..runtime.threads import blas_limit, is_process_wide

EMPTY_FILTERS_COMPLAINT = "`sklearn.utils.parallel.delayed` should be used"
# A fit that another thread's forest has upset is tried so many more times.
RETRIES = 3


class _Shared:
    """A context that the first of its holders enters, and the last of them leaves."""

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self.context, self.holders = context, 0
        self.stack, self.lock = ExitStack(), threading.Lock()

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.stack.enter_context(self.context())
            self.holders += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.stack.close()


def limit_in_this_thread(threads: int) -> AbstractContextManager[Any]:
    """Limit the native libraries that have a count for each thread."""
    pools = get_cached_controller()
    paths = [each.filepath for each in pools.lib_controllers if not is_process_wide(each)]
    return pools.select(filepath=paths).limit(limits=threads)


@contextmanager
def native_limit(threads: int) -> Iterator[None]:
    """Limit the threads of all BLAS and OpenMP work that this thread starts."""
    with blas_limit.held_to(threads), limit_in_this_thread(threads):
        yield


@contextmanager
def _guarded_filters() -> Iterator[None]:
    with warnings.catch_warnings():
        show = warnings.showwarning

        def show_others(message: Warning | str, *place: Any, **more: Any) -> None:
            if not str(message).startswith(EMPTY_FILTERS_COMPLAINT):
                show(message, *place, **more)

        warnings.showwarning = show_others
        warnings.filterwarnings("ignore", re.escape(EMPTY_FILTERS_COMPLAINT))
        # Forests would repeat this for every tree, and rare classes have had their own warning.
        warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
        yield


_shared_filters = _Shared(_guarded_filters)


def despite_emptied_filters[T](work: Callable[[], T]) -> T:
    """Try again if a forest's complaint is raised, as it can be where warnings are errors."""
    for _ in range(RETRIES):
        try:
            return work()
        except UserWarning as warning:
            if not str(warning).startswith(EMPTY_FILTERS_COMPLAINT):
                raise
    return work()


def guarded_warnings() -> AbstractContextManager[None]:
    """Members rewrite the warning filters from many threads, so those are put back afterwards.

    A forest that finds them empty meanwhile complains for each tree. The filters may be still
    empty or back by then, so both the handler and a filter hide that.
    """
    # With this flag, as in free-threaded Python, each thread has filters of its own.
    return _guarded_filters() if sys.flags.context_aware_warnings else _shared_filters
