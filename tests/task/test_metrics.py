from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from blendwise.runtime.predictor import probabilities
from blendwise.task.label_metrics import LabelMetric
from blendwise.task.metrics import Metric
from blendwise.task.scoring import chosen_metric, metric_for
from blendwise.task.target import Regression, classification, task_for

CASES = [
    (0, "neg_root_mean_squared_error", metrics.root_mean_squared_error),
    (0, "mse", metrics.mean_squared_error),
    (0, "mae", metrics.mean_absolute_error),
    (0, "r2", metrics.r2_score),
    (0, "mape", metrics.mean_absolute_percentage_error),
    (0, "rmsle", metrics.root_mean_squared_log_error),
    (0, "neg_mean_squared_log_error", metrics.mean_squared_log_error),
    (0, "poisson", metrics.mean_poisson_deviance),
    (0, "gamma", metrics.mean_gamma_deviance),
    (0, "tweedie", partial(metrics.mean_tweedie_deviance, power=1.5)),
    (0, "tweedie:1.2", partial(metrics.mean_tweedie_deviance, power=1.2)),
    (0, "quantile:0.9", partial(metrics.mean_pinball_loss, alpha=0.9)),
    (4, "qwk", partial(metrics.cohen_kappa_score, weights="quadratic")),
    (3, "f1_weighted", partial(metrics.f1_score, average="weighted")),
    (3, "f1_micro", partial(metrics.f1_score, average="micro")),
    (3, "precision_macro", partial(metrics.precision_score, average="macro")),
    (3, "recall_macro", partial(metrics.recall_score, average="macro")),
    (0, "neg_median_absolute_error", metrics.median_absolute_error),
    (2, "neg_log_loss", metrics.log_loss),
    (3, "log_loss", metrics.log_loss),
    (2, "neg_brier_score", metrics.brier_score_loss),
    (2, "roc_auc", metrics.roc_auc_score),
    (2, "average_precision", metrics.average_precision_score),
    (3, "accuracy", metrics.accuracy_score),
    (3, "balanced_accuracy", metrics.balanced_accuracy_score),
    (3, "f1_macro", partial(metrics.f1_score, average="macro")),
    (2, "f1", metrics.f1_score),
    (2, "precision", metrics.precision_score),
    (2, "recall", metrics.recall_score),
    (2, "matthews_corrcoef", metrics.matthews_corrcoef),
]


def rows_for(classes, seed):
    rng = np.random.default_rng(seed)
    if not classes:
        return Regression(), rng.gamma(2, size=60), rng.gamma(2, size=(60, 1)), rng.random(60)
    chances = rng.dirichlet(np.ones(classes), 60)
    predictions = chances if classes > 2 else chances[:, 1:].round(1).clip(0.05, 0.95)
    return task_for(np.arange(classes)), np.arange(60) % classes, predictions, rng.random(60)


@pytest.mark.parametrize(("classes", "name", "reference"), CASES)
@given(seed=st.integers(0, 999), weighted=st.booleans())
def test_scores_equal_scikit_learns(classes, name, reference, seed, weighted):
    task, y, predictions, weights = rows_for(classes, seed)
    metric, weights = metric_for(name, task), weights if weighted else None
    theirs = probabilities(predictions).argmax(1) if metric.judges_labels else predictions.squeeze()
    expected = reference(y, theirs, sample_weight=weights)
    assert metric.score(y, predictions, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("classes", "name"), [(0, "rmse"), (3, "log_loss"), (2, "f1"), (2, "auc"), (4, "qwk")]
)
def test_quick_jackknife_equals_leaving_each_block_out(classes, name):
    task, *rows = rows_for(classes, 0)
    metric, blocks = metric_for(name, task), np.arange(60) // 3
    slow = Metric.without_each(metric, *rows, blocks)
    np.testing.assert_allclose(
        metric.without_each(*rows, blocks), slow, atol=0.004 * (name == "auc")
    )


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("name", ["f1", "balanced_accuracy", "precision"])
def test_quick_threshold_scores_equal_trying_each(name, positive):
    task, y, predictions, weights = rows_for(2, 1)
    metric, rows = (
        metric_for(name, task, positive),
        (y, predictions[:, 0], weights, np.arange(1, 9) / 10),
    )
    np.testing.assert_allclose(
        metric.at_thresholds(*rows), LabelMetric.at_thresholds(metric, *rows)
    )


@pytest.mark.parametrize(
    ("classes", "name", "message"),
    [
        (2, "acuracy", "accuracy"),
        (0, "f1", "regression"),
        (3, "roc_auc", "roc_auc_ovr"),
        (0, "quantile:90", "a level between 0 and 1"),
        (0, "quantile", "quantile:0.9"),
        (0, "tweedie:7", "a power from 1 to 2"),
    ],
)
def test_a_wrong_metric_is_named(classes, name, message):
    with pytest.raises(ValueError, match=message):
        metric_for(name, rows_for(classes, 0)[0])


def loss_scorer(function, **options):
    return metrics.make_scorer(function, greater_is_better=False, **options)


@pytest.mark.parametrize(
    ("classes", "scorer", "name"),
    [
        (0, loss_scorer(metrics.mean_absolute_error), "mae"),
        (0, metrics.get_scorer("neg_root_mean_squared_log_error"), "rmsle"),
        (0, loss_scorer(metrics.mean_pinball_loss, alpha=0.9), "quantile:0.9"),
        (0, loss_scorer(metrics.mean_pinball_loss), "quantile:0.5"),
        (0, loss_scorer(metrics.mean_tweedie_deviance, power=1.3), "tweedie:1.3"),
        (4, metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic"), "qwk"),
        (3, metrics.make_scorer(metrics.f1_score, average="macro", zero_division=0), "f1_macro"),
        (2, metrics.make_scorer(metrics.f1_score), "f1"),
        # These differ from every metric of ours, so they are called as they are.
        (0, metrics.make_scorer(metrics.mean_absolute_error), "mean_absolute_error"),
        (0, loss_scorer(metrics.mean_tweedie_deviance, power=3), "mean_tweedie_deviance"),
        (4, metrics.make_scorer(metrics.cohen_kappa_score, weights="linear"), "cohen_kappa_score"),
        (3, metrics.make_scorer(metrics.f1_score, average="macro", labels=[0, 1]), "f1_score"),
    ],
)
def test_a_scorer_is_our_metric_only_if_it_gives_the_same_scores(classes, scorer, name):
    task, y, predictions, weights = rows_for(classes, 0)
    metric = metric_for(scorer, task)
    values = probabilities(predictions).argmax(1) if classes else predictions[:, 0]
    theirs = scorer._sign * scorer._score_func(y, values, sample_weight=weights, **scorer._kwargs)
    assert metric.name == name
    assert -metric.loss(y, predictions, weights) == pytest.approx(theirs)


@pytest.mark.parametrize(("classes", "name"), [case[:2] for case in CASES])
@given(seed=st.integers(0, 999))
@settings(max_examples=5)
def test_no_constant_beats_the_best_constant(classes, name, seed):
    task, y, _, weights = rows_for(classes, seed)
    metric = metric_for(name, task)
    others = task.perfect(np.arange(classes)) if classes else np.linspace(0.1, 6, 15)[:, None]
    if not metric.judges_labels and classes:
        others = 0.3 * others + 0.7 / classes
    best = metric.loss(y, metric.baseline(y, weights), weights)
    losses = [metric.loss(y, np.tile(each, (len(y), 1)), weights) for each in others]
    # The constant for a scorer of unknown shape comes from a search.
    assert best <= min(losses) + (0.15 * abs(best) if metric.slow else 1e-9)


@pytest.mark.parametrize(
    ("first", "second", "share_of_first", "found"),
    [
        ("bad", "good", 0.08, "bad"),
        ("bad", "good", 0.5, "good"),
        ("bad", "good", 0.92, "good"),
        ("No", "Yes", 0.08, "Yes"),
        ("0", "1", 0.08, "1"),
        (1, 2, 0.08, 2),
        (False, True, 0.08, True),
    ],
)
@pytest.mark.parametrize("dtype", [None, object])
def test_the_class_to_find(first, second, share_of_first, found, dtype):
    labels = np.array([first, second], dtype=dtype)[(np.arange(100) >= 100 * share_of_first) * 1]
    task = classification(labels)
    assert task.classes[chosen_metric(task, task.encode(labels)).positive] == found


def test_a_scorer_names_its_own_class_to_find():
    task, y = task_for(np.array(["bad", "good"])), np.array([0, 1, 1, 1])
    scorer = metrics.make_scorer(metrics.f1_score, pos_label="good")
    metric = chosen_metric(task, y, scoring=scorer)
    assert (metric.name, metric.positive) == ("f1", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": [1, 2]}, "must be a dict"),
        ({"costs": {0: 5}}, "must be a dict"),
        ({"costs": {(0, 1): np.nan}}, "to a number"),
        ({"costs": {(0, 7): 5}}, "not one of the classes"),
        ({"costs": {(1, 1): 5}}, "costs less than the right answer"),
        ({"costs": {(0, 1): 0, (1, 0): 0}}, "no mistake costs more"),
        ({"costs": {(0, 1): 5}, "scoring": "f1"}, "leave out scoring"),
        ({"costs": {(0, 1): 5}, "threshold": 0.3}, "leave out threshold"),
    ],
)
def test_wrong_costs_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        chosen_metric(task_for(np.arange(2)), np.arange(2), **options)


@pytest.mark.parametrize(
    ("name", "value"), [("mape", 0), ("gamma", 0), ("rmsle", -3), ("poisson", -3)]
)
def test_a_target_that_the_metric_cannot_score_is_refused(name, value):
    with pytest.raises(ValueError, match=f'"{name}" has no value .* in 1 row'):
        chosen_metric(Regression(), np.array([value, 1.0, 2.0]), scoring=name)


def test_kappa_says_which_order_it_takes_words_in():
    task = task_for(np.array(["high", "low", "medium"]))
    with pytest.warns(UserWarning, match='"high", "low", "medium"'):
        chosen_metric(task, np.arange(3), scoring="qwk")
