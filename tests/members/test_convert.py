"""Which members get an array form. test_exact_forms.py holds the forms to their estimators."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, preprocessing, svm
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

from blendwise import BlendClassifier, BlendRegressor
from blendwise.members.convert.to_arrays import form_of
from blendwise.runtime.kernels import compiling

KERNEL_USERS = {
    "forest": ensemble.RandomForestClassifier(8),
    "lightgbm": LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=8, n_jobs=1),
    "knn": neighbors.KNeighborsClassifier(),
    "knn_brute": neighbors.KNeighborsClassifier(algorithm="brute", weights="distance"),
}


def served(member, X, y, **settings):
    return BlendRegressor([("m", member)], "mean", **{"cv": 0.3} | settings).fit(X, y)


def assert_gives_the_members_answer(model, new):
    np.testing.assert_allclose(model.predict(new), model.estimators_[0].predict(new), atol=1e-4)


def categorical():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": pd.Categorical(rng.choice(list("zyxwvutsrq"), 600)), "b": rng.normal(size=600)}
    )
    X.loc[::20, "a"] = np.nan
    return X, X.a.isin(list("zwq")) + X.a.isna() * 2 + X.b


@pytest.mark.parametrize(
    "booster",
    [
        LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1),
        XGBRegressor(n_estimators=20, enable_categorical=True),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_categorical_splits_and_unseen_categories(booster, compiled):
    X, y = categorical()
    model = BlendRegressor([("b", booster)], "mean", cv=0.3).fit(X, y)
    assert not model.predictor_.foreign
    with compiling(compiled):
        np.testing.assert_allclose(model.predict(X), model.estimators_[0].predict(X), atol=1e-5)
        assert model.predict({"a": "new", "b": 1.0}) == model.predict({"a": None, "b": 1.0})


@pytest.mark.parametrize("name", KERNEL_USERS)
def test_compiled_and_plain_kernels_give_the_same_bits(name):
    """Whole numbers make many ties, and halves between them lie exactly on thresholds."""
    rng = np.random.default_rng(0)
    rows = rng.integers(-3, 4, (200, 4)).astype(float)
    model = clone(KERNEL_USERS[name]).fit(rows, (rows.sum(axis=1) % 3).astype(int))
    form = form_of(model, "predict_proba")
    X = rng.integers(-8, 8, (300 if "knn" in name else 15_000, 4)) / 2
    X[::7, 1] = 0 if "knn" in name else np.nan
    with compiling(True):
        quick = form(X)
    with compiling(False):
        np.testing.assert_array_equal(form(X), quick)


def test_a_form_that_differs_is_not_used(binary, monkeypatch):
    from blendwise.members.convert import to_arrays as forms

    wrong = form_of(linear_model.LogisticRegression(tol=0.1).fit(*binary), "predict_proba")
    monkeypatch.setattr(forms, "form_of", lambda *_: wrong)
    model = BlendClassifier([linear_model.LogisticRegression()], "mean").fit(*binary)
    assert model.predictor_.foreign
    np.testing.assert_allclose(
        model.predict_proba(binary[0]), model.estimators_[0].predict_proba(binary[0])
    )


def test_a_gap_is_refused_where_the_estimator_refuses_it(binary):
    model = BlendClassifier([neighbors.KNeighborsClassifier()]).fit(*binary)
    with pytest.raises(ValueError, match="NaN or infinity, which KNeighborsClassifier"):
        model.predict(np.full((1, 6), np.nan))


@pytest.mark.parametrize(
    "member",
    [
        ensemble.RandomForestRegressor(3),
        ensemble.GradientBoostingRegressor(n_estimators=500, n_iter_no_change=1, learning_rate=1),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        LGBMRegressor(n_estimators=3, colsample_bytree=0.8, reg_lambda=1),
        XGBRegressor(n_estimators=3, subsample=0.8),
        make_pipeline(preprocessing.StandardScaler(), XGBRegressor(n_estimators=3)),
        make_pipeline(preprocessing.StandardScaler(), svm.SVR()),
        neighbors.KNeighborsRegressor(),
        neighbors.KNeighborsRegressor(algorithm="brute"),
        linear_model.RidgeCV(),
    ],
    ids=lambda member: type(member).__name__,
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_common_settings_keep_their_array_form(member, dtype, regression):
    X = regression[0].astype(dtype)
    model = served(member, X, regression[1])
    assert not model.predictor_.foreign
    assert_gives_the_members_answer(model, X)


class Ridge(linear_model.Ridge):
    """A subclass that differs only far from the training rows."""

    def predict(self, X):
        return super().predict(np.clip(X, -5, 5))


@pytest.mark.parametrize(
    "member",
    [
        Ridge(),
        LGBMRegressor(n_estimators=3, a_later_releases_option=1),
        LGBMRegressor(n_estimators=3, zero_as_missing=True),
        XGBRegressor(n_estimators=3, missing=-1),
        ensemble.GradientBoostingRegressor(n_estimators=3, init=linear_model.Ridge()),
        make_pipeline(preprocessing.FunctionTransformer(np.abs), linear_model.Ridge()),
    ],
    ids=lambda member: type(member).__name__,
)
def test_what_is_not_listed_keeps_its_own_predict(member, regression):
    model = served(member, *regression)
    assert model.predictor_.foreign
    assert_gives_the_members_answer(model, 40 * regression[0] - 20)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_ties_between_neighbours_are_the_estimators_to_settle(dtype, regression):
    flags = np.random.default_rng(0).integers(2, size=(300, 20)).astype(dtype)
    model = served(neighbors.KNeighborsRegressor(), flags[:240], regression[1])
    assert_gives_the_members_answer(model, flags[240:])


@pytest.mark.parametrize("declared", [True, False])
def test_a_fitted_member_keeps_a_level_that_the_blend_did_not_see(declared):
    X, y = categorical()
    member = LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1).fit(X, y)
    seen = X[X.a != "z"]
    seen = seen if declared else seen.assign(a=seen.a.cat.remove_unused_categories())
    model = served(member, seen, y[seen.index], cv="prefit")
    assert model.predictor_.foreign != declared
    assert_gives_the_members_answer(model, X)
    np.testing.assert_allclose(model.predict(X.to_dict("records")), model.predict(X))


def test_a_few_copies_of_a_point_are_chosen_between_as_on_one_thread():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 20)), rng.normal(size=400)
    X[-3:] = X[:3]
    model = served(neighbors.KNeighborsRegressor(n_neighbors=1), X, y)
    assert not model.predictor_.foreign
    with threadpool_limits(1):
        assert_gives_the_members_answer(model, X[:3] + rng.normal(size=(3, 20)) / 9)
