"""What a fit holds while it runs: workers, a cache, thread limits and a progress bar."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from tqdm import tqdm

from .cache import Cache, Memo
from .executors import Executor, Local
from .planning import Plan
from .process_state import native_limit
from .scheduler import Scheduler
from .settings import Settings


@contextmanager
def open_scheduler(
    settings: Settings, plan: Plan, cores: int, memo: Memo | None
) -> Iterator[Scheduler]:
    cache = memo if settings.memory is None else Cache(settings.memory, plan.data, plan.members)
    quiet = not settings.verbose
    with (
        closing(_executor(settings, plan, cores)) as executor,
        # One BLAS thread for each job keeps to the budget, and gives one result on any cores.
        native_limit(1),
        tqdm(total=0, desc="Fitting members", unit="fit", disable=quiet, leave=False) as progress,
    ):
        yield Scheduler(plan.data, executor, cache, progress)


def _executor(settings: Settings, plan: Plan, cores: int) -> Executor:
    if settings.client is None:
        return Local(plan.data, cores, plan.members)
    from .cluster import Cluster

    return Cluster(plan.data, settings.client)
