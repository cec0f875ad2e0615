"""The executor for a Dask cluster."""

import contextlib
import uuid
from concurrent.futures import Future
from typing import Any, cast

try:
    import distributed
except ImportError as error:
    raise ImportError(
        'Training on a cluster needs Dask. In a clone of blendwise, run: pip install ".[dask]"'
    ) from error

from ..members.base import Data
from .executors import Executor, WorkerDied
from .job import Done, Job, run

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


class _Table(distributed.WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join or restart."""

    def __init__(self, data: Data) -> None:
        self.data = data


def _run_on_worker(job: Job, table: str, seconds: float | None) -> Done:
    data = cast(_Table, distributed.get_worker().plugins[table]).data
    return run(job, data, 1, seconds)


class Cluster(Executor):
    """Each job takes one of a worker's threads."""

    def __init__(self, data: Data, client: Any) -> None:
        self.futures: set[Any] = set()
        self.table = f"blendwise-{uuid.uuid4().hex}"
        with contextlib.ExitStack() as stack:
            if isinstance(client, str):
                client = stack.enter_context(_connect(client))
            elif not isinstance(client, distributed.Client):
                raise ValueError(f"client must be a Dask Client or an address; got {client!r}.")
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            client.register_plugin(_Table(data), name=self.table)
            stack.callback(client.unregister_worker_plugin, self.table)
            self.client, self.cores = client, sum(client.nthreads().values())
            self.stack = stack.pop_all()

    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        future: Future[Done] = Future()

        def relay(remote: Any) -> None:
            try:
                future.set_result(remote.result())
            except distributed.KilledWorker:
                future.set_exception(WorkerDied())
            except BaseException as error:
                future.set_exception(error)
            self.futures.discard(remote)

        remote = self.client.submit(_run_on_worker, job, self.table, seconds, pure=False)
        self.futures.add(remote)
        remote.add_done_callback(relay)
        self.cores = max(self.cores, sum(self.client.nthreads().values()))
        return future

    def abandon(self) -> None:
        self.client.cancel(list(self.futures))


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"No Dask scheduler answered at {address} in {CONNECT_SECONDS} s.") from error
