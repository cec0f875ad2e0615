import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from blendwise.runtime.predictor import probabilities
from blendwise.task.metrics import Metric
from blendwise.task.scoring import metric_for
from blendwise.task.target import Regression, task_for

CASES = [
    (0, "neg_root_mean_squared_error", metrics.root_mean_squared_error),
    (0, "mse", metrics.mean_squared_error),
    (0, "mae", metrics.mean_absolute_error),
    (0, "r2", metrics.r2_score),
    (0, "neg_median_absolute_error", metrics.median_absolute_error),
    (2, "neg_log_loss", metrics.log_loss),
    (3, "log_loss", metrics.log_loss),
    (2, "neg_brier_score", metrics.brier_score_loss),
    (2, "roc_auc", metrics.roc_auc_score),
    (2, "average_precision", metrics.average_precision_score),
    (3, "accuracy", metrics.accuracy_score),
    (3, "balanced_accuracy", metrics.balanced_accuracy_score),
    (3, "f1_macro", lambda *rows, **weights: metrics.f1_score(*rows, average="macro", **weights)),
    (2, "f1", metrics.f1_score),
    (2, "precision", metrics.precision_score),
    (2, "recall", metrics.recall_score),
    (2, "matthews_corrcoef", metrics.matthews_corrcoef),
]


def rows_for(classes, seed):
    rng = np.random.default_rng(seed)
    if not classes:
        return Regression(), rng.normal(size=60), rng.normal(size=(60, 1)), rng.random(60)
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


@pytest.mark.parametrize(("classes", "name"), [(0, "rmse"), (3, "log_loss"), (2, "f1"), (2, "auc")])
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
    np.testing.assert_allclose(metric.at_thresholds(*rows), Metric.at_thresholds(metric, *rows))


@pytest.mark.parametrize(
    ("classes", "name", "message"),
    [(2, "acuracy", "accuracy"), (0, "f1", "regression"), (3, "roc_auc", "roc_auc_ovr")],
)
def test_a_wrong_metric_is_named(classes, name, message):
    with pytest.raises(ValueError, match=message):
        metric_for(name, rows_for(classes, 0)[0])
