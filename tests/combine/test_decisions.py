from itertools import product

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from blendwise import blend_predictions


def calibrated(rows, shares=(0.85, 0.11, 0.04), seed=0):
    """True probabilities of ordered classes, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    chances = softmax(np.log(shares) + rng.normal(size=(rows, 1)) * np.arange(len(shares)), axis=1)
    return chances, (np.log(chances) + rng.gumbel(size=chances.shape)).argmax(axis=1)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (metrics.balanced_accuracy_score, {}),
        (metrics.f1_score, {"average": "macro"}),
        (metrics.f1_score, {"average": "weighted"}),
        (metrics.cohen_kappa_score, {"weights": "quadratic"}),
        (metrics.cohen_kappa_score, {"weights": "linear"}),
        (metrics.matthews_corrcoef, {}),
    ],
)
def test_the_decision_is_as_good_as_class_weights_chosen_with_hindsight(function, options):
    (chances, y), (new, truth) = calibrated(2000), calibrated(6000, seed=1)
    scorer = metrics.make_scorer(function, **options)
    blend = blend_predictions({"a": chances}, y, scoring=scorer, final_estimator="mean")
    score = function(truth, blend.predict({"a": new}), **options)
    grid = product([1], [1, 2, 3, 6], [1, 2, 4, 8])
    assert score > max(function(truth, (new * each).argmax(1), **options) for each in grid) - 0.02
    assert blend.verdict_.score == pytest.approx(score, abs=0.05)
    np.testing.assert_allclose(blend.predict_proba({"a": new}), new)


def test_probabilities_that_are_already_balanced_are_not_balanced_twice():
    chances, y = calibrated(4000)
    balanced = chances / chances.mean(axis=0)
    balanced /= balanced.sum(axis=1, keepdims=True)
    options = {"scoring": "balanced_accuracy", "final_estimator": "mean"}
    labels = blend_predictions({"a": balanced}, y, **options).predict({"a": balanced})
    best = metrics.balanced_accuracy_score(y, balanced.argmax(axis=1))
    assert metrics.balanced_accuracy_score(y, labels) > best - 0.02


def test_tuning_on_noise_is_not_scored_as_skill():
    rng = np.random.default_rng(0)
    predictions = {f"m{i}": rng.dirichlet(np.ones(4), 400) for i in range(5)}
    verdict = blend_predictions(predictions, rng.integers(4, size=400), scoring="qwk").verdict_
    assert not verdict.skilled
    assert verdict.baseline_score == 0


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.85, 0.11, 0.04)])
@pytest.mark.parametrize("names", [["a", "b", "c"], ["z", "y", "x"]])
def test_costs_give_the_label_of_least_expected_cost(shares, names):
    chances, y = calibrated(1500, shares)
    names = np.array(names[: len(shares)])
    costs = {(names[-1], names[0]): 12, (names[0], names[1]): 2, (names[1], names[1]): -1}
    matrix = 1 - np.eye(len(shares))
    matrix[-1, 0], matrix[0, 1], matrix[1, 1] = 12, 2, -1
    predictions = {"a": chances[:, np.argsort(names)]}
    blend = blend_predictions(predictions, names[y], costs=costs, final_estimator="mean")
    expected = (chances @ matrix).argmin(axis=1)
    np.testing.assert_array_equal(blend.predict(predictions), names[expected])
    assert blend.leaderboard_.metric == "cost"
    assert blend.leaderboard_["blend"].score == pytest.approx(matrix[y, expected].mean())
    assert blend.verdict_.baseline_score == pytest.approx(matrix[y].mean(axis=0).min())


def test_estimated_grades_are_blended_into_grades():
    rng = np.random.default_rng(0)
    quality = rng.normal(5.5, 0.7, 1500)
    grades = np.rint(quality + rng.normal(0, 0.7, 1500)).clip(3, 8).astype(int)
    predictions = {name: quality + rng.normal(0, 0.1, 1500) for name in "ab"}
    labels = blend_predictions(predictions, grades, scoring="qwk").predict(predictions)
    ours, rounded = (
        metrics.cohen_kappa_score(grades, each, weights="quadratic")
        for each in (labels, np.rint(quality))
    )
    assert ours > rounded + 0.01
