import json

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

from blendwise.combine.crossfit import combine
from blendwise.combine.recipes import recipe_for
from blendwise.combine.sample import Sample
from blendwise.report.summary import summarise
from blendwise.runtime.metadata import Metadata
from blendwise.splits.layout import Layout
from blendwise.splits.plan import Split
from blendwise.task.scoring import metric_for
from blendwise.task.target import task_for


def combined(y, predictions, classes=0, weights=None, positive=1, time=None, combiner="mean"):
    task = task_for(np.arange(classes) if classes else None)
    names = [f"m{i}" for i in range(len(predictions))]
    columns = [np.reshape(each, (len(y), -1)).astype(float) for each in predictions]
    metric = metric_for(None, task, positive)
    features = [[name] for name in names]
    sample = Sample(metric, names, columns, np.asarray(y), weights, columns, features)
    recipe = recipe_for(combiner, task, names, None, 0)
    return combine(sample, Layout(len(y), time=time), recipe, "auto", 0)


def summary_of(result, splits=None):
    """The summary as a model file gives it back, which it can only if it is strict JSON."""
    rows = np.arange(len(result.scored.all_y))
    summary = summarise(result, splits or [Split(rows[:0], rows)], len(rows), [])
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    return summary


def two_classes(rows=600, shift=0.0, members=3):
    rng = np.random.default_rng(0)
    odds = 1.5 * rng.normal(size=rows) + shift
    y = (rng.random(rows) < expit(odds)).astype(int)
    return y, [expit(odds + rng.normal(size=rows) / 3) for _ in range(members)]


def many_classes(classes, rows=600):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    scores = [2 * np.eye(classes)[y] + rng.normal(size=(rows, classes)) for _ in range(2)]
    return y, [softmax(each, axis=1) for each in scores]


def numbers(rows=600, members=3):
    rng = np.random.default_rng(0)
    y = 50 + 10 * rng.normal(size=rows)
    shared = y + 3 * rng.normal(size=rows)
    return y, [shared + rng.normal(size=rows) for _ in range(members)]


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request):
    uneven = np.random.default_rng(1).exponential(size=600)
    return None if request.param == "unweighted" else uneven / uneven.mean()


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("decimals", [1, 9])
def test_ranking_matches_scikit_learn(weights, positive, decimals):
    y, predictions = two_classes(members=1)
    result = combined(y, np.round(predictions, decimals), 2, weights, positive)
    ranking = summary_of(result)["ranking"]
    truth = result.scored.y == positive
    probabilities = result.decision.chances(result.predictions)
    options = {"sample_weight": result.scored.weights}
    assert ranking["auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities, **options))

    exact = np.transpose(
        metrics.roc_curve(truth, probabilities, drop_intermediate=False, **options)[:2]
    )
    curve = np.transpose([ranking["curve"]["negatives"], ranking["curve"]["positives"]])
    assert np.abs(curve[:, None] / curve[-1] - exact).sum(axis=2).min(axis=1).max() < 1e-4

    table = ranking["thresholds"]
    assert len(table["chances"]) >= 8
    for chance, found, raised in zip(*table.values(), strict=True):
        flagged = metrics.confusion_matrix(truth, probabilities >= chance, **options)[:, 1]
        assert [raised, found] == pytest.approx(flagged, abs=1e-3)


def test_calibration_follows_the_weights():
    probabilities = np.repeat([0.2, 0.8], 100)
    y = np.tile([0, 1], 100)
    stored = summary_of(combined(y, [probabilities], 2, np.where(y, 3.0, 1.0)))["ranking"][
        "calibration"
    ]
    assert stored["predicted"] == pytest.approx([0.2, 0.8])
    assert stored["actual"] == pytest.approx([0.75, 0.75])
    assert stored["effective_rows"] == [80, 80]


def test_a_rare_class_gets_low_thresholds_and_several_calibration_groups():
    y, predictions = two_classes(50_000, shift=-6.5)
    ranking = summary_of(combined(y, predictions, 2))["ranking"]
    table, calibration = ranking["thresholds"], ranking["calibration"]
    assert y.mean() < 0.01
    assert sum(chance < 0.1 for chance in table["chances"]) >= 6
    assert table["positives"][-1] >= 0.98 * y.sum()
    assert sum(chance > y.mean() for chance in calibration["predicted"]) >= 4


def test_confusion_matches_scikit_learn(weights):
    result = combined(*many_classes(26), 26, weights)
    stored = summary_of(result)["confusion"]
    matrix = np.diag(stored["right"]).astype(float)
    for actual, predicted, rows in stored["mistakes"]:
        matrix[actual, predicted] = rows
    expected = metrics.confusion_matrix(
        result.scored.y, result.predictions.argmax(axis=1), sample_weight=result.scored.weights
    )
    assert matrix == pytest.approx(expected, abs=1e-3)
    assert stored["rows"] == pytest.approx(expected.sum(axis=1), abs=1e-3)


def test_a_thousand_classes_keep_only_the_commonest_confusions():
    y, predictions = many_classes(1000, 300)
    y[:9] = 7
    for each in predictions:
        each[:9] = np.eye(1000)[500]
    summary = summary_of(combined(y, predictions, 1000))
    assert summary["confusion"]["mistakes"][0] == [7, 500, 9]
    assert not summary["confusion"]["complete"]
    assert len(json.dumps(summary)) < 10_000


def test_residuals_match_scikit_learn_and_numpy(weights):
    result = combined(*numbers(), weights=weights)
    stored = summary_of(result)["residuals"]
    y, predicted, w = result.scored.y, result.predictions[:, 0], result.scored.weights
    for name, score in [
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
        ("r2", metrics.r2_score),
    ]:
        assert stored[name] == pytest.approx(score(y, predicted, sample_weight=w))

    histogram, grid = stored["histogram"], stored["grid"]
    expected = np.histogram(y - predicted, histogram["edges"], weights=w)[0]
    assert histogram["rows"] == pytest.approx(expected, abs=1e-3)
    assert expected.sum() + histogram["outside"] == pytest.approx(600, abs=1e-2)
    expected = np.histogram2d(y, predicted, [grid["edges"]] * 2, weights=w)[0]
    actual, guessed, rows = zip(*grid["cells"], strict=True)
    assert rows == pytest.approx(expected[actual, guessed], abs=1e-3)
    assert sum(rows) + grid["outside"] == pytest.approx(600, abs=0.1)


def test_error_bands_are_weighted_percentiles(weights):
    y, _ = numbers()
    bands = summary_of(combined(y, [np.full(600, 40)], weights=weights))["residuals"]["bands"]
    expected = np.quantile(y - 40, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    assert bands["predicted"] == pytest.approx([40])
    assert bands["p10"] + bands["p50"] + bands["p90"] == pytest.approx(expected)


def test_one_wild_value_does_not_squeeze_the_plots():
    y, predictions = numbers(2000)
    y[0] = 1e9
    grid = summary_of(combined(y, predictions))["residuals"]["grid"]
    assert grid["edges"][-1] < 100
    assert 1 <= grid["outside"] < 20


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_likeness_is_the_weighted_correlation_of_errors(weights, classes):
    y, predictions = {0: numbers(), 2: two_classes(), 5: many_classes(5)}[classes]
    stored = summary_of(combined(y, predictions, classes, weights))["likeness"]
    errors = [p[np.arange(600), y] if classes > 2 else p - y for p in predictions]
    covariance = np.cov([errors[int(name[1:])] for name in stored["members"]], aweights=weights)
    spreads = np.sqrt(covariance.diagonal())
    assert stored["correlations"] == pytest.approx(
        covariance / np.outer(spreads, spreads), abs=1e-4
    )


def test_of_sixty_members_those_with_weight_are_compared():
    y, predictions = numbers(members=60)
    predictions[59] = predictions[59] + 100
    fixed = {f"m{i}": float(i in (3, 59)) for i in range(60)}
    members = summary_of(combined(y, predictions, combiner=fixed))["likeness"]["members"]
    assert len(members) == 12
    assert {"m3", "m59"} <= set(members)


def training(splitter):
    splits = [Split(*pair) for pair in splitter.split(np.arange(60))]
    return summary_of(combined(*numbers(60)), splits)["training"]


def test_shuffled_folds_are_drawn_as_blocks():
    assert training(KFold(3, shuffle=True, random_state=0))["runs"] == [
        [["held_out", 20], ["train", 40]],
        [["train", 20], ["held_out", 20], ["train", 20]],
        [["train", 40], ["held_out", 20]],
    ]


def test_forward_splits_are_drawn_in_time_order():
    stored = training(TimeSeriesSplit(2))
    assert stored["held_out_rows"] == 40
    assert stored["runs"] == [
        [["train", 20], ["held_out", 20], ["unused", 20]],
        [["train", 40], ["held_out", 20]],
    ]


def test_only_the_first_of_many_splits_are_drawn():
    stored = training(LeaveOneOut())
    assert (stored["splits"], len(stored["runs"]), stored["held_out_rows"]) == (60, 10, 60)


def test_with_time_only_the_scored_rows_count():
    summary = summary_of(combined(*two_classes(), 2, time=np.arange(600)))
    assert sum(summary["confusion"]["rows"]) == summary["scored_rows"] == 480
    assert summary["training"]["held_out_rows"] == 600


@pytest.mark.parametrize(
    ("y", "predictions", "classes", "sections"),
    [
        ([0, 1], [0.3, 0.6], 2, {"confusion", "ranking"}),
        ([0] * 9, [0.2] * 9, 2, {"confusion"}),
        ([0, 1] * 50, [0.0] * 100, 2, {"confusion", "ranking"}),
        ([0, 1] * 50, [1.0] * 100, 2, {"confusion", "ranking"}),
        ([0, 1] * 50, [0, 1] * 50, 2, {"confusion", "ranking"}),
        ([0, 2, 0], [[1, 0, 0]] * 3, 3, {"confusion"}),
        ([1.0, 2.0], [1.0, 2.0], 0, {"residuals"}),
        ([0.0] * 70, [0.0] * 70, 0, {"residuals"}),
        ([0.1] * 70, [0.3] * 70, 0, {"residuals"}),
        (1e15 + np.arange(70.0), [1e15] * 70, 0, {"residuals"}),
        (1e-200 * np.arange(70), [0] * 70, 0, {"residuals"}),
    ],
)
def test_degenerate_rows_give_the_sections_that_have_a_meaning(
    models, page, y, predictions, classes, sections
):
    summary = summary_of(combined(y, [predictions] * 2, classes))
    assert set(summary) & {"confusion", "ranking", "residuals"} == sections
    model = models[{0: "regression", 2: "binary"}.get(classes, "multiclass")]
    markup = page(model.predictor_, Metadata(summary=summary))
    assert all(f'id="{name}"' in markup for name in sections)


def test_a_class_of_next_to_no_weight_is_not_ranked():
    y, predictions = two_classes()
    assert "ranking" not in summary_of(combined(y, predictions, 2, np.where(y, 1e-9, 1)))


def test_figures_without_a_value_are_none():
    summary = summary_of(combined([0.1] * 70, [[0.3] * 70, np.arange(70)]))
    assert summary["residuals"]["r2"] is None
    assert summary["likeness"]["correlations"] == [[None, None], [None, 1]]


def test_the_summary_neither_grows_with_the_rows_nor_quotes_them():
    y, predictions = numbers(40_000)
    text = json.dumps(summary_of(combined(y, predictions)))
    assert len(text) < 12_000
    assert not any(repr(value) in text for value in [*y[:500].tolist(), y.max().item()])
