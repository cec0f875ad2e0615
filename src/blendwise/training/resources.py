"""What a fit holds while it runs: workers, a cache, thread limits and a progress bar."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from .cache import Cache, Memo
from .executors import Executor, Local
from .planning import Plan
from .scheduler import Scheduler
from .settings import Settings


@contextmanager
def _members_warnings() -> Iterator[None]:
    """Members rewrite the warning filters from many threads, so those are put back afterwards.

    A forest that finds them empty meanwhile complains for each tree, which no filter can stop.
    """
    show = warnings.showwarning

    def show_others(message: Warning | str, *place: Any, **more: Any) -> None:
        if not str(message).startswith("`sklearn.utils.parallel.delayed` should be used"):
            show(message, *place, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_others
        # Forests would repeat this for every tree, and rare classes have had their own warning.
        warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
        yield


@contextmanager
def open_scheduler(
    settings: Settings, plan: Plan, cores: int, memo: Memo | None
) -> Iterator[Scheduler]:
    data, pools = plan.data, ThreadpoolController()
    cache = memo if settings.memory is None else Cache(settings.memory, data)
    executor: Executor
    if settings.client is None:
        executor = Local(data, cores, pools)
    else:
        from .cluster import Cluster

        executor = Cluster(data, settings.client)
    # One BLAS thread for each job keeps to the budget, and makes results the same on any cores.
    with pools.limit(limits=1), _members_warnings(), _progress(settings.verbose) as progress:
        try:
            yield Scheduler(data, executor, cache, progress)
        finally:
            executor.close()


def _progress(verbose: Any) -> Any:
    return tqdm(total=0, desc="Fitting members", unit="fit", disable=not verbose, leave=False)
