"""The user's own estimators as members: what they are given, and what is made of their answers."""

import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import spies
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from spies import Spy, numbered
from xgboost import XGBClassifier, XGBRegressor
from xgboost.callback import EarlyStopping

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.adapter import Adapter
from blendwise.runtime.foreign import FEW_ROWS, Foreign

WEIGHTS = np.arange(240) % 3 + 1.0
GROUPS = np.array([f"g{row // 8}" for row in range(240)])


@pytest.fixture(autouse=True)
def _forget_calls():
    spies.CALLS.clear()


@pytest.fixture
def catboost():
    return pytest.importorskip("catboost")


def blend(member, kind=BlendClassifier, **settings):
    return kind([("m", member)], "mean", **{"cv": 2, "n_jobs": 1} | settings)


def fitted_spies():
    return [spy for kind, spy, _ in spies.CALLS if kind == "fit"]


def piped(model):
    return make_pipeline(FunctionTransformer(), model)


WRAPPERS = {
    "search": GridSearchCV(Spy(), {"tag": ["a"]}, cv=2),
    "searched pipeline": GridSearchCV(piped(Spy()), {"spy__tag": ["a"]}, cv=2, scoring="roc_auc"),
    "models in a grid": GridSearchCV(piped(Spy()), {"spy": [Spy("a"), Spy("b")]}, cv=2),
    "calibrated pipeline": CalibratedClassifierCV(piped(Spy()), cv=2),
    "one versus rest": piped(OneVsRestClassifier(Spy())),
    "threshold": FixedThresholdClassifier(Spy()),
    "vote": VotingClassifier([("a", Spy()), ("b", KNeighborsClassifier())], voting="soft"),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_reach_the_model_inside_a_wrapper(name, routing, binary):
    with config_context(enable_metadata_routing=routing):
        blend(WRAPPERS[name]).fit(numbered(binary[0]), binary[1], sample_weight=WEIGHTS)
    assert len(fitted_spies()) >= 3
    for spy in fitted_spies():
        np.testing.assert_array_equal(spy.weights_, WEIGHTS[spy.seen_])


def test_weights_reach_a_target_transformers_model_but_no_scaler(regression):
    member = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), Ridge()), transformer=StandardScaler()
    )
    model = blend(member, BlendRegressor).fit(*regression, sample_weight=WEIGHTS)
    by_hand = clone(member).fit(*regression, ridge__sample_weight=WEIGHTS)
    np.testing.assert_allclose(model.predict(regression[0]), by_hand.predict(regression[0]))


def test_weights_reach_a_search_over_a_model_without_routing(binary):
    member = GridSearchCV(AdaBoostClassifier(n_estimators=3, random_state=0), {}, cv=GroupKFold(2))
    model = blend(member).fit(*binary, sample_weight=WEIGHTS, groups=GROUPS)
    by_hand = clone(member).fit(*binary, sample_weight=WEIGHTS, groups=GROUPS)
    np.testing.assert_allclose(model.predict_proba(binary[0]), by_hand.predict_proba(binary[0]))


@pytest.mark.parametrize("wrap", [GridSearchCV, CalibratedClassifierCV])
def test_groups_reach_a_members_own_splitter(wrap, binary):
    member = piped(
        wrap(Spy(), cv=GroupKFold(2), **{"param_grid": {}} if wrap is GridSearchCV else {})
    )
    blend(member).fit(numbered(binary[0]), binary[1], groups=GROUPS)
    inner = [(train, rows) for train, rows in spies.splits_seen() if len(train) < 100]
    assert inner
    assert not any(set(GROUPS[train]) & set(GROUPS[rows]) for train, rows in inner)


def test_groups_reach_a_model_that_cross_validates_itself(regression):
    model = blend(RidgeCV(cv=GroupKFold(2)), BlendRegressor).fit(*regression, groups=GROUPS)
    assert model.score(*regression) > 0.5


class Doubler(BaseEstimator):
    """A sampler that repeats the rows of class 1, and makes up one more."""

    def fit_resample(self, X, y):
        extra = np.flatnonzero(y == 1)
        return np.vstack([X[::-1], X[extra], -np.ones_like(X[:1])]), np.r_[y[::-1], y[extra], 1]


class SamplingPipeline(Pipeline):
    def fit(self, X, y, **params):
        self[-1].fit(*self[0].fit_resample(X, y))
        return self

    def predict_proba(self, X):
        return self[-1].predict_proba(X)


def test_weights_follow_their_rows_through_a_sampler(binary):
    X, y = numbered(binary[0]), binary[1]
    blend(SamplingPipeline([("sampler", Doubler()), ("spy", Spy())])).fit(
        X, y, sample_weight=WEIGHTS
    )
    refit = fitted_spies()[-1]
    assert len(refit.seen_) == 240 + y.sum() + 1
    np.testing.assert_array_equal(refit.weights_[:-1], WEIGHTS[refit.seen_[:-1]])
    assert refit.weights_[-1] == pytest.approx(WEIGHTS[y == 1].mean())


def test_a_member_that_takes_no_weights_is_named(binary):
    with pytest.warns(UserWarning, match="m cannot take sample_weight"):
        blend(OneVsRestClassifier(KNeighborsClassifier())).fit(*binary, sample_weight=WEIGHTS)


def test_requests_say_which_metadata_a_member_gets(binary):
    X, y = numbered(binary[0]), binary[1]
    with config_context(enable_metadata_routing=True):
        members = [
            ("without", Spy("without").set_fit_request(sample_weight=False)),
            ("renamed", piped(Spy("renamed").set_fit_request(sample_weight="trust"))),
        ]
        weights, trust = np.arange(240.0) % 4, np.arange(240.0) + 1
        BlendClassifier(members, "mean", cv=2).fit(X, y, sample_weight=weights, trust=trust)
        with pytest.raises(TypeError, match="trsut"):
            BlendClassifier(members).fit(X, y, trsut=trust)
    for spy in fitted_spies():
        expected = None if spy.tag == "without" else trust[spy.seen_]
        np.testing.assert_array_equal(spy.weights_, expected)
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        BlendClassifier(members).fit(X, y, trust=trust)


def test_a_blend_inside_a_router_gets_its_weights_and_groups(binary):
    given = {"sample_weight": WEIGHTS, "groups": GROUPS}
    with config_context(enable_metadata_routing=True):
        cross_val_score(
            blend(Spy()),
            numbered(binary[0]),
            binary[1],
            cv=GroupKFold(2),
            params=given,
            scoring="accuracy",
            error_score="raise",
        )
    assert all((spy.weights_ == WEIGHTS[spy.seen_]).all() for spy in fitted_spies())
    assert not any(set(GROUPS[train]) & set(GROUPS[rows]) for train, rows in spies.splits_seen())


def wipe(X):
    before = np.array(X)
    X[:] = 0
    return before


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_member_that_edits_its_rows_edits_a_copy(container, binary):
    X = container(binary[0])
    wiping = make_pipeline(FunctionTransformer(wipe), LogisticRegression())
    scaling = make_pipeline(StandardScaler(copy=False), FunctionTransformer(abs), SVC())
    model = BlendClassifier([wiping, scaling, ("plain", LogisticRegression())], clone(wiping), cv=2)
    features = model.fit(X, binary[1]).transform(X)
    model.predict(X)
    np.testing.assert_array_equal(X, binary[0])
    np.testing.assert_allclose(features[:, 0], features[:, 2])


def test_a_frozen_step_is_left_as_it_is(binary):
    frozen = FrozenEstimator(LogisticRegression().fit(*binary))
    blend(CalibratedClassifierCV(frozen), random_state=5).fit(*binary)
    assert frozen.estimator.random_state is None


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("weights", [None, np.arange(240) % 9 > 0])
def test_a_precomputed_kernel_is_cut_in_both_directions(refit, weights, binary):
    X, y = binary
    settings = {"sample_weight": weights}
    by_kernel = blend(SVC(kernel="precomputed"), refit=refit).fit(X @ X.T, y, **settings)
    by_rows = blend(SVC(kernel="linear"), refit=refit).fit(X, y, **settings)
    new = X[:9] + 1
    np.testing.assert_allclose(
        by_kernel.predict_proba(new @ X.T), by_rows.predict_proba(new), atol=1e-3
    )


def test_cross_validation_cuts_a_precomputed_kernel_for_the_blend(binary):
    X, y = binary
    assert cross_val_score(blend(SVC(kernel="precomputed")), X @ X.T, y, cv=2).min() > 0.6


@pytest.mark.parametrize(
    "settings",
    [
        {"boosting_type": "dart", "early_stopping_rounds": 3},
        {"boosting": "dart", "n_iter_no_change": 3},
        {"early_stopping_rounds": -1},
    ],
)
def test_lightgbm_that_cannot_stop_runs_all_its_rounds(settings, regression):
    model = blend(LGBMRegressor(n_estimators=12, **settings), BlendRegressor).fit(*regression)
    assert model.estimators_[0].booster_.num_trees() == 12


@pytest.mark.parametrize(
    "booster",
    [
        LGBMRegressor(num_round=500, learning_rate=0.5, early_stopping_round=2),
        XGBRegressor(n_estimators=500, callbacks=[EarlyStopping(rounds=2)]),
    ],
)
def test_a_refit_runs_the_rounds_that_the_splits_stopped_at(booster, regression):
    [refit] = blend(booster, BlendRegressor).fit(*regression).estimators_
    is_xgboost = hasattr(refit, "get_booster")
    rounds = refit.get_booster().num_boosted_rounds() if is_xgboost else refit.booster_.num_trees()
    assert 1 < rounds < 100


def test_catboost_is_refitted_at_the_rate_that_it_stopped_with(catboost, regression):
    booster = catboost.CatBoostRegressor(iterations=60, depth=2, early_stopping_rounds=1)
    X, y = regression[0], regression[0][:, 0] + np.random.default_rng(0).normal(size=240)
    [refit] = blend(booster, BlendRegressor, cv=0.1).fit(X, y).estimators_
    [stopped] = blend(booster, BlendRegressor, cv=0.1, refit=False).fit(X, y).estimators_
    assert refit.tree_count_ == stopped.tree_count_ < 60
    assert refit.learning_rate_ == pytest.approx(stopped.learning_rate_, rel=0.1)


@pytest.mark.parametrize("method", ["auto", "predict"])
@pytest.mark.parametrize("labels", [["5", "10"], ["1", "2", "10"], [False, True], [1.0, 4.0]])
def test_catboost_gives_each_class_its_own_column(labels, method, catboost, regression):
    X = regression[0]
    y = np.array(labels)[(X[:, 0] * len(labels)).astype(int)]
    booster = catboost.CatBoostClassifier(iterations=9, depth=2, learning_rate=0.5)
    assert blend(booster, stack_method=method).fit(X, y).score(X, y) > 0.9
    assert BlendClassifier([LogisticRegression()], booster, cv=2).fit(X, y).score(X, y) > 0.8


def test_catboost_gets_the_seed_and_an_array_form(catboost, regression):
    booster = catboost.CatBoostRegressor(iterations=5, depth=2)
    model = blend(booster, BlendRegressor, random_state=7).fit(*regression)
    assert model.estimators_[0].random_seed_ == 7
    assert not model.predictor_.foreign
    assert booster.get_params() == {"iterations": 5, "depth": 2, "loss_function": "RMSE"}


@pytest.mark.filterwarnings("ignore:The scoring CatBoostClassifier.score does not support")
@pytest.mark.parametrize("searched", [False, True])
def test_catboost_with_its_own_list_of_categories(searched, catboost, binary):
    X = pd.DataFrame({"shop": np.arange(240) % 7, "x": binary[0][:, 0]})
    booster = catboost.CatBoostClassifier(iterations=5, depth=2, cat_features=["shop"])
    member = GridSearchCV(booster, {"depth": [1]}, cv=2) if searched else booster
    model = clone(blend(member)).fit(X, binary[1], sample_weight=WEIGHTS)
    expected = model.estimators_[0].predict_proba(X[:3])
    np.testing.assert_allclose(model.predict_proba(X[:3].to_dict("records")), expected)


def raw_booster(library):
    if library == "catboost":
        kind = pytest.importorskip("catboost").CatBoostRegressor
        return kind(iterations=25, depth=3, learning_rate=0.4)
    if library == "xgboost":
        return XGBRegressor(n_estimators=20, max_depth=3, early_stopping_rounds=9)
    booster = LGBMRegressor(n_estimators=30, min_data_per_group=5, monotone_constraints=[0, 1])
    return GridSearchCV(booster, {}, cv=2) if library == "search" else booster


@pytest.mark.filterwarnings("ignore:.*has no array form")
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "search"])
def test_a_booster_takes_a_raw_table(library, container, mixed, tmp_path):
    table = mixed[0].rename(columns={"age": "age [years]"})
    y = table["age [years]"].fillna(40).clip(0, 99) / 10 + 3 * table.city.isin(["Lima", None])
    y += 2 * table.note.str.contains("a") + table.customer_id / 1e4
    X = container(table)
    model = blend(raw_booster(library), BlendRegressor).fit(X, y)
    assert model.score(X, y) > 0.85
    np.testing.assert_allclose(model.estimators_[0].predict(X), model.predict(X), atol=1e-4)

    model.save(tmp_path / "m.blend")
    served = load(tmp_path / "m.blend", trusted=library == "catboost")
    row = table.to_dict("records")[1]
    assert served.predict(row | {"city": "Atlantis"}) == model.predict(row | {"city": None})
    assert served.predict(row | {"city": " OSLO"}) == model.predict(row | {"city": "Oslo"})
    assert served.predict(row | {"customer_id": 1}) == model.predict(row | {"customer_id": 9999})


@pytest.mark.parametrize("booster", [XGBClassifier(n_estimators=9), LGBMClassifier(n_estimators=9)])
def test_a_booster_takes_a_raw_table_for_classes(booster, mixed):
    X = mixed[0][["city", "age"]]
    y = X.city.fillna("none")
    assert blend(booster).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("booster", [XGBRegressor(n_estimators=20), LGBMRegressor(n_estimators=40)])
def test_a_booster_takes_categories_that_are_neither_text_nor_integers(booster, regression):
    X = pd.DataFrame({"band": pd.cut(regression[0][:, 0], 3)})
    y = X.band.cat.codes % 2
    assert blend(booster, BlendRegressor).fit(X, y).score(X, y) > 0.99


def test_a_boosters_own_handling_is_not_overruled(mixed):
    with pytest.raises(ValueError, match="Every member failed"):
        blend(XGBRegressor(enable_categorical=False), BlendRegressor).fit(*mixed)


@pytest.mark.parametrize(
    ("member", "stores_rows"),
    [(piped(KNeighborsClassifier()), True), (SVC(), True), (SVC(kernel="linear"), False)],
)
def test_saving_warns_of_members_that_hold_training_rows(member, stores_rows, binary, tmp_path):
    model = blend(member).fit(*binary)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.save(tmp_path / "m.blend")
    assert ["holds training rows" in str(each.message) for each in caught] == [True] * stores_rows


class ThreadCounter(BaseEstimator):
    """Predicts how many threads joblib would give it."""

    def predict(self, X):
        return np.full(len(X), joblib.effective_n_jobs(2))


@pytest.mark.parametrize(("rows", "threads"), [(1, 1), (FEW_ROWS, 1), (FEW_ROWS + 1, 2)])
def test_a_member_starts_no_threads_for_a_few_rows(rows, threads):
    assert (Foreign(ThreadCounter(), "predict", 1)(np.zeros((rows, 1))) == threads).all()


def test_a_text_vectorizer_may_be_given_a_process():
    assert Adapter(make_pipeline(TfidfVectorizer(), Ridge())).isolation == "unknown"
    assert Adapter(make_pipeline(Ridge())).isolation == "none"
