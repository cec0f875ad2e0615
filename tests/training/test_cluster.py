import json
import os
import pickle
import subprocess
import sys

import distributed
import numpy as np
import polars as pl
import psutil
import pytest
from runs import ENVIRONMENT, unseeded, wait_until
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from spies import Faulty, logged

from blendwise import BlendClassifier, load
from blendwise.cli import main
from blendwise.training import executors
from blendwise.training.cluster import Cluster
from blendwise.training.scheduler import Scheduler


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


@pytest.fixture
def empty_cluster():
    """A cluster in this process that has no workers yet, and its client."""
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    options = {
        "threads_per_worker": 1,
        "processes": False,
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=0, **local, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


def test_an_adaptive_cluster_starts_workers_for_the_fit(empty_cluster, binary, monkeypatch):
    monkeypatch.setattr("blendwise.training.cluster.NOTE_SECONDS", 60)
    cluster, client = empty_cluster
    cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
    assert BlendClassifier([Faulty()], cv=2, client=client).fit(*binary).score(*binary) > 0.6


def test_the_wait_for_workers_is_announced_and_ends(empty_cluster, binary, monkeypatch):
    monkeypatch.setattr("blendwise.training.cluster.NOTE_SECONDS", 0)
    monkeypatch.setattr("blendwise.training.cluster.WORKER_SECONDS", 3)
    with (
        pytest.warns(UserWarning, match="Waiting up to 3 s"),
        pytest.raises(ValueError, match="had no workers for 3 s"),
    ):
        BlendClassifier(client=empty_cluster[1]).fit(*binary)


def test_the_wait_for_workers_ends_at_the_time_limit(empty_cluster, binary):
    with pytest.raises(ValueError, match="no workers when the time limit came"):
        BlendClassifier(client=empty_cluster[1], time_limit=0.2).fit(*binary)


@pytest.mark.parametrize("loss", ["last worker", "client"])
def test_members_that_finished_outlive_the_cluster(loss, empty_cluster, binary, monkeypatch):
    monkeypatch.setattr("blendwise.training.cluster.NOTE_SECONDS", 60)
    monkeypatch.setattr("blendwise.training.cluster.WORKER_SECONDS", 1)
    cluster, client = empty_cluster
    cluster.scale(1)
    client.wait_for_workers(1)
    submit = Cluster.submit

    def submit_after_loss(self, job, *arguments):
        if job.member == "late" and loss == "client":
            client.close()
        elif job.member == "late":
            cluster.scale(0)
            wait_until(lambda: not client.nthreads())
        return submit(self, job, *arguments)

    monkeypatch.setattr(Cluster, "submit", submit_after_loss)
    monkeypatch.setattr(Scheduler, "_cheapest_first", lambda self, job: job.member == "late")
    members = [("early", LogisticRegression()), ("late", Faulty())]
    with pytest.warns(UserWarning, match='"late" is left out: .*Dask'):
        model = BlendClassifier(members, cv=2, client=client, time_limit=600).fit(*binary)
    assert model.weights_ == {"early": 1}
    assert model.score(*binary) > 0.6
