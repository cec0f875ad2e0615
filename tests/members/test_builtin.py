from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss, r2_score

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.presets import MEMBERS


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", [name for name in MEMBERS if name != "text"])
def test_a_member_learns_from_mixed_columns_and_has_an_array_form(name, classes, mixed, tmp_path):
    X, y = mixed
    y = pd.qcut(y, classes, labels=False) if classes else y
    blend = BlendClassifier if classes else BlendRegressor
    model = blend([name], "mean", cv=0.25, refit=False).fit(X, y)
    with pytest.warns(match="holds training rows") if name in ("svm", "knn") else nullcontext():
        model.save(tmp_path / "m.blend")
    rows, loaded = X.iloc[model.held_out_.rows], load(tmp_path / "m.blend")
    predictions = loaded.predict_proba(rows) if classes else loaded.predict(rows)
    # The stored member is the one that was judged, give or take a stopping round.
    assert np.corrcoef(predictions.ravel(), model.held_out_.predictions[name].ravel())[0, 1] > 0.9
    if classes:
        assert (predictions.argmax(axis=1) == model.held_out_.y).mean() > 1 / classes + 0.08
    else:
        assert r2_score(model.held_out_.y, predictions) > 0.15
    assert {"customer_id", "constant", "empty"}.isdisjoint(loaded.schema_)


@pytest.mark.parametrize("classes", [0, 2])
def test_noise_shows_no_skill(classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 8))).add_prefix("x")
    for levels in (5, 60, 250):
        X[f"c{levels}"] = pd.Categorical(rng.integers(levels, size=600))
    y = rng.integers(2, size=600) if classes else rng.normal(size=600)
    model = (BlendClassifier if classes else BlendRegressor)().fit(X, y)
    constant = log_loss(y, np.full(600, y.mean())) if classes else y.std()
    assert min(entry.score for entry in model.leaderboard_) > 0.99 * constant
    assert model.verdict_.outcome != "better"


def test_crosses_find_what_no_single_category_tells():
    rng = np.random.default_rng(0)
    a, b = rng.integers(34, size=(2, 16_000))
    y = rng.random(16_000) < rng.choice([0.1, 0.9], (34, 34))[a, b]
    X = pd.DataFrame({"a": a, "b": b, "c": rng.integers(500, size=16_000)}).astype("category")
    model = BlendClassifier(["lightgbm_crosses", "linear_crosses"], "mean", cv=0.2).fit(
        X[:15_000], y[:15_000]
    )
    assert all(entry.score < 0.6 for entry in model.evaluate(X[15_000:], y[15_000:]).leaderboard)


def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(160, 600))
    y = X[:, 0] + X[:, 1] / 2 > 0
    assert BlendClassifier("fast").fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.7


def test_a_sparse_matrix_stays_sparse():
    X = sparse.random(600, 3000, density=0.02, format="csr", random_state=0)
    totals = X[:, :1500].sum(axis=1).A1 - X[:, 1500:].sum(axis=1).A1
    model = BlendClassifier("fast").fit(X, totals > 0)
    assert model.leaderboard_["linear"].score < 0.69
    np.testing.assert_allclose(model.predict_proba(X[:5]), model.predict_proba(X[:5].toarray()))


def test_a_column_that_gives_the_target_away_is_named(mixed):
    X, y = mixed
    with pytest.warns(UserWarning, match='"refund" alone nearly gives away'):
        BlendClassifier(["linear"]).fit(X.assign(refund=np.where(y > 15, "yes", "no")), y > 15)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_targets_unit_does_not_matter(unit, regression):
    X, y = regression
    expected = BlendRegressor("fast").fit(X, y).predict(X)
    np.testing.assert_allclose(
        BlendRegressor("fast").fit(X, y * unit).predict(X) / unit, expected, atol=0.3
    )


@pytest.mark.parametrize("coded", [False, True])
def test_a_number_is_encoded_by_value_only_if_its_values_are_codes(coded):
    rng = np.random.default_rng(0)
    values = rng.integers(4000, size=60_000)
    effects = rng.normal(size=4000) if coded else np.sin(np.arange(4000) / 400)
    y = effects[values] + rng.normal(size=len(values)) / 2
    model = BlendRegressor(["lightgbm_crosses"], "mean", cv=0.2, refit=False, n_jobs=1)
    [member] = model.fit(values[:, None], y).predictor_.members
    assert ("Lookup" in repr(member.step)) == coded
    assert model.verdict_.member_score < 0.55
