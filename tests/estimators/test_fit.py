"""The rules that keep results right, through the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import spies
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from spies import Faulty, Spy, numbered, splits_seen
from xgboost import XGBClassifier

from blendwise import BlendClassifier, BlendRegressor
from blendwise.training.inputs import FitArguments, prepare, warn_of_hazards
from blendwise.training.settings import Settings


@pytest.fixture(autouse=True)
def _forget_calls():
    spies.CALLS.clear()


@pytest.mark.parametrize("cv", ["auto", 0.3, 4])
def test_no_held_out_row_reaches_a_fit(cv, binary):
    X, y = binary
    model = BlendClassifier([Spy()], cv=cv).fit(numbered(X), y)
    assert {row for _, rows in splits_seen() for row in rows} == set(model.held_out_.rows)
    assert not any(set(train) & set(rows) for train, rows in splits_seen())
    assert (model.held_out_.y == y[model.held_out_.rows]).all()


@pytest.mark.parametrize("options", [{"cv": TimeSeriesSplit(3)}, {"cv": 3, "time": np.arange(100)}])
def test_time_runs_forward_and_members_are_refitted(options, binary):
    X, y = binary
    model = BlendClassifier([Spy()], cv=options["cv"]).fit(
        numbered(X[:100]), y[:100], time=options.get("time")
    )
    assert model.held_out_.rows.tolist() == list(range(25, 100))
    assert all(train.max() < rows.min() for train, rows in splits_seen())
    assert len(model.estimators_[0].seen_) == 100


@pytest.mark.parametrize("cv", [GroupKFold(4), 4, 0.3, "auto"])
def test_no_group_is_on_both_sides(cv, binary):
    X, y = binary
    groups = np.array([f"g{i // 5}" for i in range(100)])
    BlendClassifier([Spy()], cv=cv).fit(numbered(X[:100]), y[:100], groups=groups)
    assert splits_seen()
    assert not any(set(groups[train]) & set(groups[rows]) for train, rows in splits_seen())


def test_copied_rows_do_not_reward_memorising():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(100, 4)), (3, 1)), np.tile(rng.integers(2, size=100), 3)
    model = BlendClassifier([KNeighborsClassifier(1)], scoring="accuracy").fit(X, y)
    assert model.leaderboard_["kneighborsclassifier"].score < 0.65


@pytest.mark.parametrize("cv", ["auto", 0.3, 5, TimeSeriesSplit(3)])
@pytest.mark.parametrize("combiner", ["auto", "logistic"])
def test_a_class_of_one_row(cv, combiner):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [50, 1, 50]))
    X = rng.normal(size=(101, 3)) + y[:, None]
    members = [LogisticRegression(), SVC(), XGBClassifier(n_estimators=5), "lightgbm"]
    with pytest.warns(UserWarning, match="Only one row has the class 1"):
        model = BlendClassifier(members, combiner, cv=cv).fit(X, y)
    assert model.predict_proba(X).shape == (101, 3)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("combiner", ["auto", "logistic"])
@pytest.mark.parametrize("prefit", [True, False])
def test_a_holdout_that_lacks_a_class(prefit, combiner, multiclass):
    X, y = multiclass
    two = np.flatnonzero(y != "D")[:60]
    if prefit:
        model = BlendClassifier([LogisticRegression().fit(X, y)], combiner, cv="prefit").fit(
            X[two], y[two]
        )
    else:
        model = BlendClassifier([LogisticRegression()], combiner).fit(
            X, y, X_val=X[two], y_val=y[two]
        )
    assert model.classes_.tolist() == ["A", "D", "H"]
    assert model.predict_proba(X).shape == (240, 3)
    assert model.held_out_.rows.tolist() == list(range(60))


def test_fitted_members_are_never_trained_again(binary):
    member = Faulty().fit(*binary).set_params(fault="raise")
    for blend in (
        BlendClassifier([member], cv="prefit"),
        BlendClassifier([FrozenEstimator(member)], refit=True),
    ):
        assert clone(blend).fit(*binary).failures_ == {}


@pytest.mark.parametrize(
    "booster",
    [
        XGBClassifier(n_estimators=300, early_stopping_rounds=3),
        LGBMClassifier(n_estimators=300, early_stopping_round=3),
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=300, early_stopping_rounds=3)),
        "catboost",
        XGBClassifier(n_estimators=5),
    ],
)
@pytest.mark.parametrize("refit", [True, False])
def test_boosters_stop_early_and_give_the_users_labels(booster, refit, multiclass):
    if booster == "catboost":
        booster = pytest.importorskip("catboost").CatBoostClassifier(
            iterations=300, learning_rate=0.5, depth=3, early_stopping_rounds=3
        )
    X, y = multiclass
    model = BlendClassifier([("b", booster)], cv=2, refit=refit).fit(
        X, y, sample_weight=np.arange(240) % 2 + 1
    )
    alone = model.named_estimators_.b.predict(X).ravel()
    assert set(model.predict(X)) == set(alone) == {"A", "D", "H"}
    assert model.leaderboard_["b"].score < 1.05
    assert model.score(X, y) > 0.7


def test_class_weights_are_keyed_by_the_users_labels(multiclass):
    member = LogisticRegression(class_weight={"A": 1, "D": 500, "H": 1}, max_iter=999)
    model = BlendClassifier([member], "mean").fit(*multiclass)
    assert (model.predict(multiclass[0]) == "D").mean() > 0.8


def test_margins_are_calibrated(multiclass):
    model = BlendClassifier([SVC()], "mean").fit(*multiclass)
    assert model.leaderboard_["svc"].score < 0.85
    np.testing.assert_allclose(model.predict_proba(multiclass[0]).sum(axis=1), 1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_passthrough_gives_the_combiner_a_named_frame(frame, binary):
    X = frame({"x": binary[0][:, 0], "city": np.where(binary[1], "Oslo", "Lima").tolist()})
    member = make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression())
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = BlendClassifier(
        [("m", member)], make_pipeline(columns, LogisticRegression()), passthrough=True
    )
    assert model.fit(X, binary[1]).score(X, binary[1]) == 1
    assert model.final_estimator_.feature_names_in_.tolist() == ["m", "x", "city"]
    assert model.predict({"city": "Oslo", "x": "0.5"}) == [1]


def test_each_member_decides_about_gaps_for_itself(binary):
    X, y = binary
    X[::5, 1] = np.nan
    members = [
        LGBMClassifier(n_estimators=9),
        ("imputed", make_pipeline(SimpleImputer(), SVC())),
        SVC(),
    ]
    with pytest.warns(UserWarning, match='"svc" is left out.*NaN'):
        model = BlendClassifier(members, "mean").fit(X, y)
    assert list(model.failures_) == ["svc"]
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("cv", [0.3, 3])
def test_weights_follow_their_rows(cv, binary):
    X, y = numbered(binary[0]), binary[1]
    weights = np.arange(240) % 4.0
    X[weights == 0, 1:] = np.nan
    member = make_pipeline(FunctionTransformer(), Spy())
    model = BlendClassifier([member], "mean", cv=cv).fit(X, y, sample_weight=weights)
    assert all((spy.weights_ == weights[spy.seen_]).all() for _, spy, _ in spies.CALLS)
    held = model.held_out_
    assert weights[held.rows].all()
    expected = log_loss(held.y, held.predictions["spy"], sample_weight=weights[held.rows])
    assert model.leaderboard_["spy"].score == pytest.approx(expected)
    stacked = BlendClassifier([member], "logistic", cv=cv).fit(X, y, sample_weight=weights)
    by_hand = LogisticRegression().fit(held.predictions["spy"][:, 1:], held.y, weights[held.rows])
    np.testing.assert_allclose(stacked.final_estimator_.coef_, by_hand.coef_)


def test_forests_stacked_on_forests_are_not_better_on_noisy_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    y = (X[:, 0] > 0) ^ (rng.random(400) < 0.35)
    members = [RandomForestClassifier(30), ExtraTreesClassifier(30)]
    assert (
        BlendClassifier(members, RandomForestClassifier(30)).fit(X, y).verdict_.outcome != "better"
    )


def test_a_pruned_member_is_neither_refitted_nor_called(binary):
    X, y = numbered(binary[0]), binary[1]
    model = BlendClassifier([Spy(), DummyClassifier()], {"spy": 0, "dummyclassifier": 1}, cv=3).fit(
        X, y
    )
    model.predict(X)
    assert len(spies.CALLS) == 6
    assert model.named_estimators_.spy == "drop"


def test_without_refit_the_split_models_are_averaged(binary):
    X, y = numbered(binary[0]), binary[1]
    model = BlendClassifier([Spy()], "mean", cv=3, refit=False).fit(X, y)
    expected = np.mean(
        [spy.predict_proba(X) for kind, spy, _ in list(spies.CALLS) if kind == "fit"], axis=0
    )
    np.testing.assert_allclose(model.predict_proba(X), expected)
    np.testing.assert_allclose(model.estimators_[0].predict_proba(X), expected)


def test_a_regressor_as_combiner_gives_rounded_codes(multiclass):
    X, y = multiclass
    model = BlendClassifier([LogisticRegression()], LinearRegression()).fit(X, y)
    codes = model.final_estimator_.predict(model.transform(X)).round().clip(0, 2).astype(int)
    assert (model.predict(X) == model.classes_[codes]).all()
    assert not hasattr(model, "predict_proba")


def test_sparse_rows_and_texts_reach_members_as_they_are(binary):
    X, y = binary
    members = [LogisticRegression(), RandomForestClassifier(5), SVC()]
    expected = BlendClassifier(members, "mean", cv=3).fit(X, y).predict_proba(X)
    thin = sparse.csr_matrix(X)
    np.testing.assert_allclose(
        BlendClassifier(members, "mean", cv=3).fit(thin, y).predict_proba(thin), expected, atol=0.02
    )
    texts = [f"{'good' if label else 'poor'} thing number {i}" for i, label in enumerate(y)]
    assert (
        BlendClassifier([make_pipeline(CountVectorizer(), LogisticRegression())])
        .fit(texts, y)
        .score(texts, y)
        == 1
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "member", ["linear", make_pipeline(FunctionTransformer(np.asarray), Ridge())]
)
def test_importance_ranks_the_signal_first(member, frame):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=300) for name in "abcdef"}
    X, y = frame(columns), columns["d"] + rng.normal(size=300) / 2
    rises = BlendRegressor([member]).fit(X[:200], y[:200]).importance(X[200:], y[200:])
    assert next(iter(rises)) == "d"
    assert rises["d"] > 10 * abs(rises["a"])


def test_a_giveaway_is_found_among_thousands_of_columns():
    X = np.random.default_rng(0).normal(size=(1000, 2500))
    settings = Settings(for_classes=True)
    with pytest.warns(UserWarning, match='"x1234" alone nearly gives away') as caught:
        warn_of_hazards(prepare(FitArguments(X, X[:, 1234] > 1), settings, {}).data)
    assert len(caught) == 1


def test_intervals_cover_at_every_scale():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (9000, 1))
    y = X[:, 0] * (1 + rng.normal(size=9000) / 5)
    low, high = BlendRegressor([Ridge()], cv=3).fit(X[:3000], y[:3000]).predict_interval(X[3000:]).T
    covered = (low <= y[3000:]) & (y[3000:] <= high)
    assert 0.88 < covered.mean() < 0.93
    assert min(tenth.mean() for tenth in np.split(covered[np.argsort(low)], 10)) > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": "quick"}, "estimators must be"),
        ({"estimators": []}, "at least one"),
        ({"estimators": ["jungle"]}, "no built-in member"),
        ({"estimators": [("a", SVC()), ("a", SVC())]}, "unique"),
        ({"estimators": [SVC]}, "must be an estimator"),
        ({"estimators": [SVC(C=-1), Ridge()]}, "invalid parameter.*'C'"),
        ({"estimators": [LGBMClassifier(num_leaves=0), Ridge()]}, "invalid parameter"),
        ({"estimators": [XGBClassifier(max_depth=-3), Ridge()]}, "invalid parameter"),
        ({"estimators": [SVC()], "stack_method": "predict_proba"}, "does not implement"),
        ({"estimators": [SVC()], "cv": "prefit"}, "not fitted"),
        ({"refit": "yes"}, "refit must be"),
        ({"time_limit": 0}, "time_limit"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"pos_label": 7}, "not one of the classes"),
    ],
)
def test_a_wrong_setting_is_named(options, message, binary):
    with pytest.raises(ValueError, match=message):
        BlendClassifier(**options).fit(*binary)


def test_validation_rows_take_the_place_of_cv(binary):
    with pytest.raises(ValueError, match="X_val takes the place of cv"):
        BlendClassifier(cv=3).fit(*binary, X_val=binary[0], y_val=binary[1])


def test_a_holdout_of_one_time_gives_a_model_but_no_interval(binary):
    model = BlendClassifier([LogisticRegression(), SVC()], cv=0.2).fit(
        *binary, time=np.arange(240) // 60
    )
    assert model.held_out_.rows.min() == 180
    assert (model.verdict_.outcome, model.verdict_.interval) == ("unclear", (-np.inf, np.inf))


def test_a_quantity_given_to_the_classifier_gets_one_warning(binary):
    with pytest.warns(UserWarning, match="If the target is a quantity") as caught:
        BlendClassifier(["extra_trees"], cv=2).fit(binary[0][:60], np.arange(60) % 40)
    assert len(caught) == 1


def test_a_columns_name_is_no_target(binary):
    with pytest.raises(ValueError, match="not a column's name"):
        BlendClassifier().fit(binary[0], "churned")
