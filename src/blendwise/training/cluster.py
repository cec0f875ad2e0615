"""The executor for a Dask cluster."""

import contextlib
import time
import uuid
from concurrent.futures import CancelledError, Future
from typing import Any, cast

try:
    import distributed
except ImportError as error:
    raise ImportError(
        'Training on a cluster needs Dask. In a clone of blendwise, run: pip install ".[dask]"'
    ) from error
from sklearn import get_config

from ..members.base import Data
from ..runtime.messages import warn
from .executors import Executor, ExecutorLost, run_in_worker
from .job import Done, Job
from .workers import WorkerDied

CONNECT_SECONDS = 10
# A cluster may have no workers for this long, which an adaptive one needs to start some.
WORKER_SECONDS = 60
# The user is told of such a wait once it has lasted this long.
NOTE_SECONDS = 3
CHECK_EVERY_SECONDS = 0.4


class _Table(distributed.WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join or restart."""

    def __init__(self, data: Data) -> None:
        self.data = data


def _run_on_worker(job: Job, table: str, seconds: float | None, config: dict[str, Any]) -> Done:
    data = cast(_Table, distributed.get_worker().plugins[table]).data
    return run_in_worker(job, data, 1, seconds, config)


class Cluster(Executor):
    """Each job takes one of a worker's threads.

    Jobs are sent even while there are no workers, since an adaptive cluster starts one only for
    a task that is waiting.
    """

    queues = True

    def __init__(self, data: Data, client: Any) -> None:
        self.futures: set[Any] = set()
        self.table, self.config = f"blendwise-{uuid.uuid4().hex}", get_config()
        self.reachable, self.noted = True, False
        with contextlib.ExitStack() as stack:
            if isinstance(client, str):
                client = stack.enter_context(_connect(client))
            elif not isinstance(client, distributed.Client):
                raise ValueError(f"client must be a Dask Client or an address; got {client!r}.")
            self.client = client
            client.register_plugin(_Table(data), name=self.table)
            stack.callback(self._drop_table)
            self.cores = max(1, self._threads())
            self.stack = stack.pop_all()
        self.checked = self.had_workers = time.monotonic()

    def submit(
        self, job: Job, threads: int, seconds: float | None, expected: float | None
    ) -> Future[Done]:
        future: Future[Done] = Future()

        def relay(remote: Any) -> None:
            self.futures.discard(remote)
            try:
                future.set_result(remote.result())
            except distributed.KilledWorker:
                future.set_exception(WorkerDied())
            except CancelledError:
                future.set_exception(ExecutorLost("the Dask cluster cancelled its jobs"))
            except BaseException as error:
                future.set_exception(error)

        if self.client.status != "running":
            raise self._unreachable()
        arguments = (job, self.table, seconds, self.config)
        remote = self.client.submit(_run_on_worker, *arguments, pure=False)
        self.futures.add(remote)
        remote.add_done_callback(relay)
        return future

    def check(self, out_of_time: bool) -> None:
        now = time.monotonic()
        if now - self.checked < CHECK_EVERY_SECONDS and not out_of_time:
            return
        self.checked, threads = now, self._threads()
        self.cores = max(1, threads)
        if threads:
            self.had_workers = now
            return
        waited = now - self.had_workers
        if out_of_time:
            raise ExecutorLost("the Dask cluster had no workers when the time limit came")
        if waited > WORKER_SECONDS:
            raise ExecutorLost(f"the Dask cluster had no workers for {WORKER_SECONDS} s")
        if waited > NOTE_SECONDS and not self.noted:
            self.noted = True
            warn(f"The Dask cluster has no workers. Waiting up to {WORKER_SECONDS} s for one.")

    def _threads(self) -> int:
        if self.client.status != "running":
            raise self._unreachable()
        try:
            return sum(self.client.nthreads(callback_timeout=WORKER_SECONDS).values())
        except (OSError, RuntimeError, AttributeError) as error:  # The client closed meanwhile.
            raise self._unreachable() from error

    def _unreachable(self) -> ExecutorLost:
        self.reachable = False
        return ExecutorLost("the connection to the Dask scheduler was lost")

    def _is_connected(self) -> bool:
        return self.reachable and self.client.status == "running"

    def _drop_table(self) -> None:
        # A worker that is leaving cannot answer, and takes its copy with it.
        if self._is_connected():
            with contextlib.suppress(OSError):
                self.client.unregister_worker_plugin(self.table)

    def abandon(self) -> None:
        if self._is_connected():
            self.client.cancel(list(self.futures))


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"No Dask scheduler answered at {address} in {CONNECT_SECONDS} s.") from error
