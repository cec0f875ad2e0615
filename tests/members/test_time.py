"""Every built-in member, fitted with `time=`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from blendwise import BlendClassifier, BlendRegressor
from blendwise.members.presets import MEMBERS

ROWS, PAST, LATEST = 300, 240, 230


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=ROWS)})
    X["x"], X["shop"] = rng.normal(size=ROWS), rng.choice(list("abcdef"), ROWS)
    signal = X.x.to_numpy()
    X["note"] = np.where(signal > 0, "it sold well today", "it was a slow day")
    return X, signal + rng.normal(size=ROWS) / 3


def fitted(kind, member, X, y):
    model = kind([member], "mean", cv=0.4, columns={"note": "text"}, n_jobs=1)
    return model.fit(X[:PAST], y[:PAST], time=X.date[:PAST])


@pytest.mark.parametrize("member", MEMBERS)
def test_a_member_predicts_later_rows_and_no_later_target_changes_a_held_out_one(member, table):
    X, y = table
    model = fitted(BlendRegressor, member, X, y)
    assert model.score(X[PAST:], y[PAST:]) > 0.3

    changed = fitted(BlendRegressor, member, X, np.where(np.arange(ROWS) < LATEST, y, -y))
    earlier = model.held_out_.rows < LATEST
    before, after = (each.held_out_.predictions[member][earlier] for each in (model, changed))
    # An SVM's settings follow the spread of all the targets.
    np.testing.assert_allclose(before, after, atol=0.01 if member == "svm" else 1e-6)


@pytest.mark.parametrize("member", MEMBERS)
def test_a_member_predicts_later_classes_though_one_begins_among_the_held_out_rows(member, table):
    X, y = table
    classes = np.where(y > 0, "high", "low")
    classes[200:PAST:8] = "new"
    model = fitted(BlendClassifier, member, X, classes)
    assert np.isfinite(model.leaderboard_[member].score)
    assert model.score(X[PAST:], classes[PAST:]) > 0.65


@pytest.mark.parametrize("combiner", ["auto", "pool"])
@pytest.mark.parametrize("members", ["fast", [LogisticRegression(), GaussianNB()], [LinearSVC()]])
def test_a_class_that_the_split_models_never_saw_does_not_take_over(members, combiner):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    classes = np.where(X[:, 0] + rng.normal(size=900) / 2 > 0, "high", "low")
    classes[530::7] = "new"
    model = BlendClassifier(members, combiner, cv=0.3, n_jobs=1)
    model.fit(X[:600], classes[:600], time=np.arange(600))
    assert model.predict_proba(X[600:])[:, 2].mean() < 0.2
    assert model.score(X[600:], classes[600:]) > 0.65
