"""What the tests of workers, the cache and clusters share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import spies
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from blendwise.training import executors

ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join([str(Path(spies.__file__).parent), *sys.path]),
}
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
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**ENVIRONMENT, "TMPDIR": str(tmp_path)},
        stderr=subprocess.DEVNULL,
    )
