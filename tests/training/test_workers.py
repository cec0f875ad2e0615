import errno
import multiprocessing
import os
import signal
import sys
import time
import warnings

import numpy as np
import psutil
import pytest
from runs import needs_two_cores, slow_fit, wait_until
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from spies import Faulty, logged

from blendwise import BlendClassifier
from blendwise.training import executors, workers

pytestmark = needs_two_cores


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "table_file"),
    [
        ("SIGINT", ""),
        ("SIGTERM", ""),
        ("SIGKILL", "workers._nameless_file = workers._tracked_file"),
    ],
    ids=["SIGINT", "SIGTERM", "SIGKILL without /proc"],
)
def test_a_signal_leaves_no_process_and_no_copy_of_the_table(name, table_file, tmp_path):
    settings = f"""
from blendwise.training import workers
{table_file}
seconds, jobs, executors.PROCESS_CELLS = 600, 2, 0
"""
    with slow_fit(tmp_path, settings) as process:
        wait_until(lambda: len(psutil.Process(process.pid).children()) >= 3)
        time.sleep(0.5)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(getattr(signal, name))
        assert process.wait(timeout=60) != 0

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, children)))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("obstacle", ["daemon", "full disk"])
def test_fits_stay_in_threads_where_workers_cannot_serve(obstacle, binary, tmp_path, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(executors, "PROCESS_CELLS", 0)
    if obstacle == "daemon":
        monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    else:
        monkeypatch.setattr(workers.joblib, "dump", no_space)
    BlendClassifier([Faulty(log=tmp_path / "log")], cv=2).fit(*binary)
    assert [fit[0] for fit in logged(tmp_path / "log")] == [os.getpid()] * 3


def test_a_warning_in_a_worker_reaches_the_caller(binary, monkeypatch):
    class Warns(LogisticRegression):
        def fit(self, X, y):
            warnings.warn(f"from process {os.getpid()}", FutureWarning, stacklevel=1)
            return super().fit(X, y)

    monkeypatch.setattr(executors, "PROCESS_CELLS", 0)
    with pytest.warns(FutureWarning, match=rf"from process (?!{os.getpid()}$)"):
        BlendClassifier([Warns()], cv=0.3, refit=False).fit(*binary)


def test_small_forests_earn_a_spare_worker_that_gives_the_same_model(binary, monkeypatch):
    spares, used = workers.SpareWorkers(), []
    monkeypatch.setattr(executors, "spare_workers", lambda process: spares)
    monkeypatch.setattr(workers, "START_SECONDS", 1e-9)
    blend = BlendClassifier([RandomForestClassifier(20)], cv=4, n_jobs=2)
    in_threads = blend.fit(*binary).held_out_.predictions
    assert spares.count == 0
    blend.fit(*binary)
    wait_until(lambda: spares.idle)
    [worker] = spares.idle
    call = worker.call
    monkeypatch.setattr(worker, "call", lambda *arguments: used.append(1) or call(*arguments))
    try:
        np.testing.assert_equal(blend.fit(*binary).held_out_.predictions, in_threads)
        assert used
        used.clear()
        with_own_code = make_pipeline(FunctionTransformer(lambda X: X), RandomForestClassifier(20))
        BlendClassifier([with_own_code], cv=4, n_jobs=2).fit(*binary)
        assert not used
    finally:
        worker.kill()
