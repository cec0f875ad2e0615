"""Array forms against the estimators that they came from."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, preprocessing, svm, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

from blendwise import BlendClassifier, BlendRegressor
from blendwise.members.convert.to_arrays import form_of
from blendwise.runtime import batch_traversal as sieve
from blendwise.runtime import kernels
from blendwise.runtime import neighbors as searches
from blendwise.runtime import traversal as walk
from blendwise.runtime.foreign import call

TAKES_GAPS = {
    "forest": ensemble.RandomForestClassifier(8),
    "forest_r": ensemble.RandomForestRegressor(8),
    "extra": ensemble.ExtraTreesClassifier(8),
    "tree": tree.DecisionTreeClassifier(),
    "tree_r": tree.DecisionTreeRegressor(),
    "hist": ensemble.HistGradientBoostingClassifier(max_iter=8),
    "hist_r": ensemble.HistGradientBoostingRegressor(max_iter=8),
    "lightgbm": LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
    "lightgbm_r": LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=8, n_jobs=1),
    "xgboost_r": XGBRegressor(n_estimators=8, n_jobs=1),
    "imputed": make_pipeline(
        SimpleImputer(add_indicator=True),
        preprocessing.RobustScaler(),
        linear_model.LogisticRegression(),
    ),
}
OTHERS = {
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=8),
    "boosting_r": ensemble.GradientBoostingRegressor(n_estimators=8),
    "ridge_r": make_pipeline(preprocessing.MinMaxScaler(clip=True), linear_model.Ridge()),
    "linear_svc": svm.LinearSVC(),
    "svc": make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
    "svc_poly": svm.SVC(kernel="poly", coef0=1.0, decision_function_shape="ovo"),
    "svc_calibrated": CalibratedClassifierCV(svm.SVC(), ensemble=False),
    "svm_r": svm.SVR(kernel="linear"),
    "knn": neighbors.KNeighborsClassifier(),
    "knn_brute": neighbors.KNeighborsClassifier(algorithm="brute", weights="distance"),
    "knn_r": neighbors.KNeighborsRegressor(7, p=1),
    "mlp": neural_network.MLPClassifier((9, 5), max_iter=20),
    "mlp_r": neural_network.MLPRegressor(hidden_layer_sizes=(9,), activation="tanh", max_iter=20),
}
if "probability" in svm.SVC().get_params():
    OTHERS["svc_platt"] = svm.SVC(probability=True)
MODELS = TAKES_GAPS | OTHERS


@functools.cache
def fitted(name, classes, gaps):
    """Whole numbers make many ties, and halves between them lie exactly on thresholds."""
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (200, 4)).astype(float)
    y = X[:, 0] * X[:, 1] / 3 + X[:, 2] + rng.normal(size=200)
    y = y if name.endswith("_r") else np.argsort(np.argsort(y)) * classes // 200
    X[rng.random(X.shape) < 0.1 * gaps] = np.nan
    with warnings.catch_warnings(action="ignore"):
        model = clone(MODELS[name]).fit(X, y)
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    return model, method, form_of(model, method)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", MODELS)
@given(data=st.data(), classes=st.sampled_from([2, 3]), gaps=st.booleans())
def test_a_form_predicts_as_its_estimator(name, data, classes, gaps):
    model, method, form = fitted(name, classes, gaps and name in TAKES_GAPS)
    values = [*np.arange(-4, 4.5, 0.5), *[np.nan] * 3 * (name in TAKES_GAPS)]
    values += [np.inf, -np.inf] * name.startswith(("lightgbm", "hist"))
    cells = st.sampled_from(values) | st.floats(-5, 5).map(lambda x: round(x, 6))
    X = np.array(
        data.draw(st.lists(st.lists(cells, min_size=4, max_size=4), min_size=1, max_size=9))
    )
    X = X.round() if name == "knn_brute" else X
    assert form.width(4) == form(X).shape[1]
    np.testing.assert_allclose(form(X), call(model, method, X), atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(form(X[-1:]), form(X)[-1:], atol=1e-12, rtol=1e-12)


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
def test_categorical_splits_and_unseen_categories(booster, compiled, monkeypatch):
    monkeypatch.setattr(walk.BY_ROW, "compiled", None)
    monkeypatch.setattr(kernels, "PATIENCE_SECONDS", 0 if compiled else np.inf)
    X, y = categorical()
    model = BlendRegressor([("b", booster)], "mean", cv=0.3).fit(X, y)
    assert not model.predictor_.foreign
    np.testing.assert_allclose(model.predict(X), model.estimators_[0].predict(X), atol=1e-5)
    assert model.predict({"a": "new", "b": 1.0}) == model.predict({"a": None, "b": 1.0})


@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost_r", "knn", "knn_brute"])
def test_compiled_and_plain_kernels_give_the_same_bits(name, monkeypatch):
    form = fitted(name, 3, name in TAKES_GAPS)[2]
    X = np.random.default_rng(1).integers(-8, 8, (300 if "knn" in name else 15_000, 4)) / 2
    X[::7, 1] = np.nan if name in TAKES_GAPS else 0
    monkeypatch.setattr(kernels, "PATIENCE_SECONDS", 0)
    quick = form(X)
    monkeypatch.setattr(kernels, "PATIENCE_SECONDS", np.inf)
    for kernel in (walk.BY_ROW, sieve.BY_NODE, searches.SEARCH):
        monkeypatch.setattr(kernel, "compiled", None)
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
