"""The preset "best", with and without a time limit."""

import numpy as np
import pytest

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.training.inputs import FitArguments, prepare
from blendwise.training.planning import make_plan
from blendwise.training.scheduler import OUT_OF_TIME
from blendwise.training.settings import Settings


def plan(X, y, preset, time_limit=None):
    settings = Settings(for_classes=False, estimators=preset, time_limit=time_limit, n_jobs=1)
    return make_plan(settings, prepare(FitArguments(X, y), settings, {}), {})


def planned_members(X, y, preset, time_limit=None):
    return list(plan(X, y, preset, time_limit).members)


def test_a_tight_limit_costs_folds_before_it_costs_the_defaults_members():
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    assert len(plan(X, X[:, 0], "best", time_limit=600).splits) == 8
    assert len(plan(X, X[:, 0], "best", time_limit=10).splits) == 5


def test_it_has_more_members_than_the_default_and_a_time_limit_takes_none_away(regression):
    default, best = (planned_members(*regression, preset) for preset in ("default", "best"))
    assert len(best) > len(default)
    assert set(planned_members(*regression, "best", time_limit=600)) >= set(best)


def test_without_a_limit_every_member_finishes_and_the_file_predicts_the_same(regression, tmp_path):
    X, y = regression
    model = BlendRegressor("best", cv=0.3, n_jobs=1).fit(X[:180], y[:180])
    assert not model.failures_
    assert model.score(X[180:], y[180:]) > 0.6
    model.save(tmp_path / "model.blend")
    np.testing.assert_allclose(load(tmp_path / "model.blend").predict(X), model.predict(X))


@pytest.mark.parametrize("time_limit", [0.001, 1.5])
def test_under_a_limit_it_blends_the_members_that_finished_without_a_warning(time_limit, binary):
    X, y = binary
    model = BlendClassifier("best", time_limit=time_limit, n_jobs=1).fit(X, y)
    assert set(model.failures_.values()) == {OUT_OF_TIME}
    assert not set(model.failures_) & set(model.held_out_.predictions)
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert model.score(X, y) > 0.6
