"""Presets beside the user's own members, the user's recipe, and one member on its own."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from blendwise import BlendClassifier, BlendRegressor, load


def tried(model):
    return list(model.held_out_.predictions)


def test_a_preset_stands_in_a_list(regression):
    preset = tried(BlendRegressor("fast", cv=0.3).fit(*regression))
    model = BlendRegressor([("mine", Ridge()), "fast", "knn"], cv=0.3).fit(*regression)
    assert tried(model) == list(model.named_estimators_) == ["mine", *preset, "knn"]


def test_a_listed_name_replaces_or_drops_a_presets_member(regression):
    members = ["fast", ("linear", Ridge(alpha=3)), ("lightgbm", "drop")]
    model = BlendRegressor(members, "mean", cv=0.3).fit(*regression)
    assert model.named_estimators_.linear.alpha == 3
    assert "lightgbm" not in tried(model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": ["fast", "best"]}, "one preset"),
        ({"estimators": ["fast", Ridge()], "cv": "prefit"}, "a preset is not"),
    ],
)
def test_a_preset_that_cannot_stand_there_is_refused(settings, message, regression):
    with pytest.raises(ValueError, match=message):
        BlendRegressor(**settings).fit(*regression)


@pytest.mark.parametrize("method", ["auto", "decision_function"])
@pytest.mark.parametrize("table", ["binary", "multiclass"])
def test_one_member_saves_and_loads_as_a_blend_of_itself(table, method, request, tmp_path):
    X, y = request.getfixturevalue(table)
    members = [("svm", LinearSVC()), LogisticRegression()]
    blend = BlendClassifier(members, "logistic", cv=2, refit=False, stack_method=method).fit(X, y)
    member = blend.named_estimators_.svm
    member.save(tmp_path / "m.blend")
    loaded = load(tmp_path / "m.blend")
    np.testing.assert_array_equal(loaded.predict_proba(X), member.predict_proba(X))
    assert loaded.weights_ == {"svm": 1.0}
    assert loaded.verdict_.blend_score == blend.leaderboard_["svm"].score
