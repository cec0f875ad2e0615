import json
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
import spies
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from spies import Faulty, logged
from threadpoolctl import threadpool_limits

from blendwise import BlendClassifier, load
from blendwise.cli import main
from blendwise.training import executors

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(spies.__file__).parent)}
needs_two_cores = pytest.mark.skipif(executors.core_budget(-1) < 2, reason="needs two cores")


def unseeded():
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(10))
    booster = LGBMClassifier(n_estimators=20, subsample=0.5, subsample_freq=1)
    return [
        forest,
        booster,
        LinearSVC(dual=True, C=0.01),
        SVC(),
        "lightgbm_crosses",
        "mlp",
        "kernel",
    ]


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


@pytest.mark.parametrize(
    ("fault", "reason"), [("raise", "no luck"), ("nan", "NaN"), ("memory", "MemoryError")]
)
def test_a_failing_member_is_left_out_and_reported(fault, reason, binary):
    with pytest.warns(UserWarning, match=f'"faulty" is left out.*{reason}'):
        model = BlendClassifier([Faulty(fault), LogisticRegression()]).fit(*binary)
    assert reason in model.failures_["faulty"]
    assert model.weights_ == {"logisticregression": 1}


class Unfiltered(RandomForestClassifier):
    """Finds the warning filters as a forest in another thread can leave them for a moment."""

    def fit(self, X, y):
        warnings.resetwarnings()
        warnings.warn("worth knowing", stacklevel=1)
        return super().fit(X, y)


def test_a_forest_that_finds_no_warning_filters_does_not_complain(binary):
    with warnings.catch_warnings(record=True) as caught:
        filters = list(warnings.filters)
        BlendClassifier([Unfiltered(3), LogisticRegression()], n_jobs=1).fit(*binary)
        assert warnings.filters == filters
    assert {str(each.message) for each in caught} == {"worth knowing"}


def test_when_all_fail_every_reason_is_given(binary):
    with pytest.raises(ValueError, match=r"(?s)(?=.*a: RuntimeError: no luck)(?=.*b: .*NaN)"):
        BlendClassifier([("a", Faulty("raise")), ("b", Faulty("nan"))]).fit(*binary)


def test_a_member_whose_refit_fails_is_left_out(binary):
    class FailsOnAllRows(LogisticRegression):
        def fit(self, X, y):
            assert len(y) < 240
            return super().fit(X, y)

    with pytest.warns(UserWarning, match="left out"):
        model = BlendClassifier([FailsOnAllRows(), SVC()], "mean").fit(*binary)
    assert model.weights_ == {"svc": 1}


def test_a_memory_error_is_tried_again(binary, tmp_path):
    assert BlendClassifier([Faulty("memory", tmp_path / "once")]).fit(*binary).failures_ == {}


@needs_two_cores
def test_a_dead_worker_is_replaced_and_a_killer_left_out(binary, tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "PROCESS_CELLS", 0)
    members = [("once", Faulty("die", tmp_path / "once")), ("always", Faulty("die"))]
    with pytest.warns(UserWarning, match='"always" is left out: its worker process died'):
        model = BlendClassifier(members, cv=0.3, refit=False).fit(*binary)
    assert list(model.failures_) == ["always"]


@pytest.mark.parametrize("own", [-1, 8])
@pytest.mark.parametrize("limit", ["n_jobs", "affinity"])
def test_threads_stay_within_the_budget(own, limit, binary, tmp_path):
    blend = BlendClassifier(
        [Faulty(log=tmp_path / "log", seconds=0.05, n_jobs=own)], cv=4, n_jobs=2
    )
    if limit == "n_jobs":
        blend.fit(*binary)
    elif not hasattr(os, "sched_setaffinity"):
        pytest.skip("no CPU affinity here")
    else:
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        try:
            blend.set_params(n_jobs=-1).fit(*binary)
        finally:
            os.sched_setaffinity(0, cores)
    fits = logged(tmp_path / "log")
    at_once = [sum(other[3] for other in fits if other[1] <= fit[1] < other[2]) for fit in fits]
    assert 0 < max(at_once) <= (2 if limit == "n_jobs" else 1)


def test_one_seed_gives_one_model_on_any_cores(multiclass, monkeypatch):
    monkeypatch.setattr(executors.joblib, "cpu_count", lambda: 4)
    blend = BlendClassifier(unseeded(), "mean", cv=2)
    results = [
        clone(blend).set_params(n_jobs=n).fit(*multiclass).predict_proba(multiclass[0])
        for n in (1, 2, 4)
    ]
    np.testing.assert_allclose(results[1:], results[:1] * 2, atol=1e-12, rtol=0)
    assert not np.allclose(
        blend.set_params(random_state=1).fit(*multiclass).predict_proba(multiclass[0]), results[0]
    )


@pytest.mark.parametrize(
    "quick", [LogisticRegression(), pytest.param(Faulty(), marks=needs_two_cores)]
)
def test_a_member_that_is_not_done_in_time_is_left_out(quick, binary):
    with pytest.warns(UserWarning, match="time limit"):
        model = BlendClassifier(
            [("slow", Faulty(seconds=600)), ("quick", quick)], time_limit=1
        ).fit(*binary)
    assert model.weights_ == {"quick": 1}


def test_even_no_time_gives_a_model(binary):
    assert BlendClassifier(time_limit=0.001).fit(*binary).score(*binary) > 0.6


def test_the_cache_fits_only_what_is_new(binary, tmp_path):
    X, y = binary
    log, members = tmp_path / "log", [("a", Faulty(log=tmp_path / "log"))]

    def fits(blend, *rows, **options):
        before = len(logged(log))
        blend.set_params(memory=tmp_path / "cache").fit(*rows, **options)
        return len(logged(log)) - before

    assert fits(BlendClassifier(members, cv=3), X, y) == 4
    assert fits(BlendClassifier(members, "logistic", cv=3, n_jobs=1), X.copy(order="F"), y) == 0
    assert (
        fits(BlendClassifier([("b", Faulty(log=log, seconds=0.001)), *members], "mean", cv=3), X, y)
        == 4
    )
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert fits(BlendClassifier(members, cv=3), X, y) == 4
    assert fits(BlendClassifier(members, cv=3, random_state=1), X, y) == 4
    assert fits(BlendClassifier(members, cv=3), X + 1e-9, y) == 4
    assert fits(BlendClassifier(members, cv=3), X, 1 - y) == 4


def slow_fit(tmp_path, settings):
    script = f"""
import numpy as np, signal, spies, blendwise, blendwise.training.executors as executors
signal.signal(signal.SIGINT, signal.default_int_handler)
{settings}
X = np.random.default_rng(0).normal(size=(200, 6))
members = [spies.Faulty(log="log", seconds=seconds)]
blendwise.BlendClassifier(members, cv=8, memory="cache", n_jobs=jobs).fit(X, X[:, 0] > 0)
"""
    return subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.DEVNULL
    )


def test_a_killed_fit_resumes(tmp_path):
    with slow_fit(tmp_path, "seconds, jobs = 0.3, 1") as process:
        wait_until(lambda: len(list(tmp_path.glob("cache/*.fit"))) >= 3)
        process.kill()
    finished, before = len(list(tmp_path.glob("cache/*.fit"))), len(logged(tmp_path / "log"))
    assert slow_fit(tmp_path, "seconds, jobs = 0.3, 1").wait() == 0
    assert len(logged(tmp_path / "log")) - before == 9 - finished > 0


@needs_two_cores
def test_ctrl_c_leaves_no_process_behind(tmp_path):
    with slow_fit(tmp_path, "seconds, jobs, executors.PROCESS_CELLS = 600, 2, 0") as process:
        wait_until(lambda: len(psutil.Process(process.pid).children()) >= 3)
        time.sleep(0.5)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) != 0
    alive = psutil.wait_procs(children, timeout=10)[1]
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler and two worker processes, on this machine's loopback address alone."""
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    commands = [["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]]
    quiet = {"env": ENVIRONMENT, "stderr": subprocess.DEVNULL, "cwd": file.parent}
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *each, *common], **quiet)
        for each in commands
    ]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"]
    finally:
        for process in reversed(processes):
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.wait()
            for child in children:
                child.kill()


def test_dask_gives_the_same_model_even_if_a_worker_dies(scheduler, multiclass, tmp_path):
    import distributed

    X, y = multiclass
    local = BlendClassifier([*unseeded(), Faulty()], "mean", cv=2).fit(X, y)
    with distributed.Client(scheduler, set_as_default=False) as client:
        remote = BlendClassifier(
            [*unseeded(), Faulty("die", tmp_path / "once")], "mean", cv=2, client=client
        )
        remote = clone(remote).fit(X, y)
        assert remote.client is client
        assert pickle.loads(pickle.dumps(remote)).client is None
    assert (tmp_path / "once").exists()
    np.testing.assert_allclose(remote.predict_proba(X), local.predict_proba(X), atol=1e-12, rtol=0)
    by_address = BlendClassifier([Faulty(log=tmp_path / "log")], cv=2, client=scheduler).fit(X, y)
    assert by_address.failures_ == {}
    assert os.getpid() not in {fit[0] for fit in logged(tmp_path / "log")}


def test_the_command_line_fits_on_a_cluster(scheduler, binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(binary[0]).with_columns(y=binary[1]).write_csv("t.csv")
    fit = ["fit", "t.csv", "--target", "y", "--members", "linear,lightgbm", "--out"]
    assert main([*fit, "here.blend"]) == 0
    monkeypatch.delattr(executors.Local, "_here")
    assert main([*fit, "there.blend", "--scheduler", scheduler]) == 0
    here, there = (load(f"{name}.blend").predict_proba(binary[0]) for name in ("here", "there"))
    np.testing.assert_allclose(there, here, atol=1e-12, rtol=0)


@needs_two_cores
@pytest.mark.parametrize("allowed", [1, 2])
def test_a_fit_takes_no_more_threads_than_openmp_is_allowed(allowed, binary, monkeypatch):
    monkeypatch.setattr("blendwise.training.scheduler.THREADED_SECONDS", 0)
    with threadpool_limits(allowed, "openmp"):
        model = BlendClassifier([RandomForestClassifier(5)], cv=0.3, refit=False, n_jobs=2)
        [forest] = model.fit(*binary).estimators_
    assert forest.n_jobs == allowed
