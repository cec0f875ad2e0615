"""Failures, cores and the time limit."""

import os

import numpy as np
import pytest
from runs import needs_two_cores, unseeded
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from spies import Faulty, logged
from threadpoolctl import threadpool_limits

from blendwise import BlendClassifier
from blendwise.training import executors


@pytest.mark.parametrize(
    ("fault", "reason"), [("raise", "no luck"), ("nan", "NaN"), ("memory", "MemoryError")]
)
def test_a_failing_member_is_left_out_and_reported(fault, reason, binary):
    with pytest.warns(UserWarning, match=f'"faulty" is left out.*{reason}'):
        model = BlendClassifier([Faulty(fault), LogisticRegression()]).fit(*binary)
    assert reason in model.failures_["faulty"]
    assert model.weights_ == {"logisticregression": 1}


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


@needs_two_cores
@pytest.mark.parametrize("allowed", [1, 2])
def test_a_fit_takes_no_more_threads_than_openmp_is_allowed(allowed, binary, monkeypatch):
    monkeypatch.setattr("blendwise.training.scheduler.THREADED_SECONDS", 0)
    with threadpool_limits(allowed, "openmp"):
        model = BlendClassifier([RandomForestClassifier(5)], cv=0.3, refit=False, n_jobs=2)
        [forest] = model.fit(*binary).estimators_
    assert forest.n_jobs == allowed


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
