import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, StackingRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from spies import CALLS, Spy, numbered, splits_seen

from blendwise import BlendClassifier, BlendRegressor

WEIGHTS = "The built-in members choose their bins and settings by the number of rows."


def expected_failures(estimator):
    if not isinstance(estimator.estimators[0], str):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": WEIGHTS,
        "check_sample_weight_equivalence_on_sparse_data": WEIGHTS,
    }


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        BlendClassifier([LogisticRegression(), DecisionTreeClassifier(max_depth=3)], cv=2),
        BlendRegressor([Ridge(), DecisionTreeRegressor(max_depth=3)], cv=2),
        BlendClassifier(["linear", "lightgbm"], cv=2),
        BlendRegressor(["linear", "lightgbm"], cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def pairs():
    return [("rf", RandomForestClassifier(10, random_state=0)), ("lr", LogisticRegression())]


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("method", ["auto", "predict", "decision_function"])
@pytest.mark.parametrize("table", ["binary", "multiclass"])
def test_stacking_equals_scikit_learns(table, method, passthrough, request):
    X, y = request.getfixturevalue(table)
    members = [("svm", LinearSVC()), pairs()[1]] if method == "decision_function" else pairs()
    options = {"cv": StratifiedKFold(3), "stack_method": method, "passthrough": passthrough}
    ours = BlendClassifier(members, LogisticRegression(max_iter=999), **options).fit(X, y)
    theirs = StackingClassifier(members, LogisticRegression(max_iter=999), **options).fit(X, y)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)


def test_none_stands_for_scikit_learns_defaults(multiclass, regression):
    ours = BlendClassifier(pairs(), None, cv=None).fit(*multiclass)
    theirs = StackingClassifier(pairs()).fit(*multiclass)
    np.testing.assert_allclose(
        ours.predict_proba(multiclass[0]), theirs.predict_proba(multiclass[0])
    )
    assert ours.stack_method_ == theirs.stack_method_
    assert ours.named_estimators.keys() == theirs.named_estimators.keys()

    members = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(random_state=0))]
    ours = BlendRegressor(members, None, cv=None).fit(*regression)
    theirs = StackingRegressor(members).fit(*regression)
    np.testing.assert_allclose(ours.predict(regression[0]), theirs.predict(regression[0]))


def test_cv_none_keeps_groups_whole(binary):
    groups = np.arange(240) % 20
    model = BlendClassifier([Spy()], cv=None)
    CALLS.clear()
    model.fit(numbered(binary[0]), binary[1], groups=groups)
    assert len(splits_seen()) == 5
    assert not any(set(groups[train]) & set(groups[rows]) for train, rows in splits_seen())


def test_keywords_of_predict_reach_the_combiner(regression):
    X, y = regression
    model = BlendRegressor([Ridge()], BayesianRidge(), cv=2).fit(X, y)
    mean, deviation = model.predict(X, return_std=True)
    np.testing.assert_allclose(mean, model.predict(X))
    assert deviation.mean() == pytest.approx(np.std(y - mean), rel=0.2)
    with pytest.raises(TypeError, match="return_std on to an estimator as final_estimator"):
        BlendRegressor([Ridge()], cv=2).fit(X, y).predict(X, return_std=True)


def test_grid_search_tunes_a_member_and_leaves_the_original(binary):
    blend = BlendClassifier(pairs(), "mean", cv=0.3)
    search = GridSearchCV(blend, {"rf__max_depth": [1, 4]}, cv=2).fit(*binary)
    assert (
        search.best_estimator_.named_estimators_.rf.max_depth
        == search.best_params_["rf__max_depth"]
    )
    assert blend.estimators[0][1].max_depth is None


def test_members_are_named_replaced_and_dropped(binary):
    blend = BlendClassifier(
        [LogisticRegression(), LogisticRegression(max_iter=9), "linear"], "mean"
    )
    blend.set_params(**{"logisticregression-1": "drop", "logisticregression-2__max_iter": 300}).fit(
        *binary
    )
    assert blend.named_estimators_["logisticregression-1"] == "drop"
    assert blend.named_estimators_["logisticregression-2"].max_iter == 300
    assert blend.weights_ == {"logisticregression-2": 0.5, "linear": 0.5}


def test_pipeline_cross_validation_clone_and_pickle(binary):
    pipeline = make_pipeline(StandardScaler(), BlendClassifier(pairs(), cv=2))
    assert cross_val_score(pipeline, *binary, cv=2).min() > 0.6
    expected = pipeline.fit(*binary).predict_proba(binary[0])
    for twin in (clone(pipeline).fit(*binary), pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_array_equal(twin.predict_proba(binary[0]), expected)


def test_transform_can_give_a_named_frame(multiclass):
    blend = BlendClassifier(pairs(), "logistic", cv=2, drop_last_proba=True).set_output(
        transform="pandas"
    )
    features = blend.fit(*multiclass).transform(multiclass[0])
    assert isinstance(features, pd.DataFrame)
    assert list(features) == ["rf_A", "rf_D", "lr_A", "lr_D"]


def test_several_targets_need_a_wrapper(regression):
    X, y = regression
    blend, targets = BlendRegressor([Ridge()]), np.column_stack([y, -y])
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        blend.fit(X, targets)
    assert MultiOutputRegressor(blend).fit(X, targets).predict(X).shape == (240, 2)


def test_a_blend_can_be_the_combiner(multiclass):
    top = BlendClassifier([LogisticRegression(), DecisionTreeClassifier(max_depth=2)], cv=2)
    assert BlendClassifier(pairs(), top, cv=2).fit(*multiclass).score(*multiclass) > 0.6
