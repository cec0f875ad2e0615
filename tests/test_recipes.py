"""The two textbook recipes equal the same steps written by hand."""

import inspect
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from blendwise import BlendClassifier
from blendwise.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"


def calibrated_svc(seed):
    return CalibratedClassifierCV(SVC(random_state=seed), ensemble=False)


def svc_with_probability(seed):
    if "probability" not in inspect.signature(SVC).parameters:
        pytest.skip("This scikit-learn's SVC has no probability parameter.")
    return SVC(probability=True, random_state=seed)


deprecated = pytest.mark.filterwarnings("ignore:.*probability.*deprecated:FutureWarning")
either_svc = pytest.mark.parametrize(
    "svc", [calibrated_svc, pytest.param(svc_with_probability, marks=deprecated)]
)


class ByHand:
    """Blending in scikit-learn alone, on the first `columns` probabilities of each member."""

    def __init__(self, members, combiner, seed, stratified, columns):
        def split(X, y, share):
            strata = y if stratified else None
            return train_test_split(X, y, test_size=share, random_state=seed, stratify=strata)

        def features(X):
            return np.hstack([member.predict_proba(X)[:, :columns] for member in self.members])

        self.X, self.X_test, self.y, self.y_test = split(*load_iris(return_X_y=True), 0.2)
        X_train, self.X_holdout, y_train, self.y_holdout = split(self.X, self.y, 0.3)
        self.members = [clone(member).fit(X_train, y_train) for member in members]
        self.combiner = clone(combiner).fit(features(self.X_holdout), self.y_holdout)
        self.features = features(self.X_test)
        self.predictions = np.rint(self.combiner.predict(self.features)).clip(0, 2)
        self.accuracy = np.mean(self.predictions == self.y_test)


def recipe_a(svc):
    members = [RandomForestClassifier(100, random_state=42), svc(42), KNeighborsClassifier(5)]
    return members, ByHand(members, LogisticRegression(), 42, stratified=True, columns=3)


def recipe_b(svc, combiner):
    members = [svc(1), RandomForestClassifier(5, random_state=1), KNeighborsClassifier()]
    return members, ByHand(members, combiner, 1, stratified=False, columns=2)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@either_svc
def test_recipe_a_equals_the_steps_by_hand(svc):
    members, hand = recipe_a(svc)
    model = BlendClassifier(members, LogisticRegression(), cv=0.3, refit=False, random_state=42)
    model.fit(hand.X, hand.y)
    assert_close(model.transform(hand.X_test), hand.features)
    assert_close(model.predict_proba(hand.X_test), hand.combiner.predict_proba(hand.features))


@either_svc
@pytest.mark.parametrize("combiner", [LinearRegression(), DecisionTreeClassifier(random_state=1)])
def test_recipe_b_equals_the_steps_by_hand(svc, combiner):
    members, hand = recipe_b(svc, combiner)
    holdout = ShuffleSplit(1, test_size=0.3, random_state=1)
    model = BlendClassifier(members, combiner, cv=holdout, drop_last_proba=True, refit=False)
    features = model.fit(hand.X, hand.y).transform(hand.X_test)
    assert_close(features, hand.features)
    assert_close(model.final_estimator_.predict(features), hand.combiner.predict(hand.features))
    assert_close(model.predict(hand.X_test), hand.predictions)


def test_the_demo_gives_the_figures_of_the_steps_by_hand(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--json"]) == 0
    printed = capsys.readouterr()
    assert (printed.err, list(tmp_path.iterdir())) == ("", [])
    a, b, blend = json.loads(printed.out).values()

    hand = recipe_a(calibrated_svc)[1]
    holdout = [member.score(hand.X_holdout, hand.y_holdout) for member in hand.members]
    test = [member.score(hand.X_test, hand.y_test) for member in hand.members]
    assert a["rows"] == {"train": 84, "holdout": 36, "test": 30}
    assert_close(list(a["holdout_accuracy"].values())[:3], holdout)
    assert_close(list(a["test_accuracy"].values()), [*test, hand.accuracy])
    assert a["reached_best_member"] == (hand.accuracy >= max(test))

    combiners = LinearRegression(), DecisionTreeClassifier(random_state=1)
    hands = [recipe_b(calibrated_svc, combiner)[1] for combiner in combiners]
    alone = SVC().fit(hands[0].X, hands[0].y).score(hands[0].X_test, hands[0].y_test)
    assert_close(list(b["test_accuracy"].values()), [*(each.accuracy for each in hands), alone])
    assert blend["verdict"]["skilled"]


def test_the_example_of_recipe_a_runs(capsys):
    example = runpy.run_path(str(EXAMPLES / "recipe_a.py"))
    hand = recipe_a(calibrated_svc)[1]
    assert_close(example["model"].transform(hand.X_test), hand.features)
    assert "84 training rows, 36 holdout rows, 30 test rows" in capsys.readouterr().out


def test_the_example_of_recipe_b_runs(capsys):
    runpy.run_path(str(EXAMPLES / "recipe_b.py"))
    hand = recipe_b(calibrated_svc, LinearRegression())[1]
    assert f"LinearRegression: {hand.accuracy:.4f}" in capsys.readouterr().out
