"""After the first split, a preset drops the members that the other splits would be wasted on."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from blendwise import BlendRegressor
from blendwise.combine.sample import Sample
from blendwise.combine.screening import hopeless
from blendwise.task.metrics import default_metric
from blendwise.task.target import Regression


def sample(**errors):
    """Members that miss the target by independent errors of these sizes."""
    rng, rows = np.random.default_rng(0), 2000
    y = 5 * rng.normal(size=rows)
    predictions = [(y + size * rng.normal(size=rows))[:, None] for size in errors.values()]
    metric = default_metric(Regression())
    return Sample(metric, list(errors), predictions, y, None, predictions, feature_names=())


def test_a_member_far_behind_is_hopeless_and_one_that_adds_something_is_not():
    assert hopeless(sample(first=1, slightly_worse=1.1, poor=5)) == ["poor"]


def test_equal_members_all_stay():
    assert hopeless(sample(a=1, b=1, c=1, d=1)) == []


def test_the_first_member_stays_however_poor():
    assert hopeless(sample(first=5, good=1)) == []


@pytest.fixture(scope="module")
def fitted():
    """Fits a preset, and a member of no use, to a target that no straight line explains."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 2))
    y = np.abs(X[:, 0]) + rng.normal(size=1600) / 4
    members = ["fast", ("mine", DummyRegressor())]

    def fit(combiner="auto", rows=1600, **settings):
        model = BlendRegressor(members, combiner, cv=3, n_jobs=1, **settings)
        return model.fit(X[:rows], y[:rows])

    return fit


@pytest.mark.parametrize("time_limit", [None, 600])
def test_only_a_presets_members_are_dropped_and_at_no_cost_in_error(fitted, time_limit):
    screened, unscreened = fitted(time_limit=time_limit), fitted("linear")
    assert "mine" in screened.leaderboard_
    assert set(screened.held_out_.predictions) < set(unscreened.held_out_.predictions)
    assert not screened.failures_
    assert screened.verdict_.score < 1.02 * unscreened.verdict_.score


def test_few_rows_condemn_no_member(fitted):
    screened, unscreened = fitted(rows=1400), fitted("linear", rows=1400)
    assert set(screened.held_out_.predictions) == set(unscreened.held_out_.predictions)


def test_fixed_weights_keep_every_member(fitted):
    names = list(fitted("mean").weights_)
    weights = dict.fromkeys(names, 1 / len(names))
    assert fitted(weights).weights_ == pytest.approx(weights)
