import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge

from blendwise import BlendClassifier, BlendRegressor, load

QUICK = {"cv": 3, "n_jobs": 1}
ROWS = 300
REGIONS = np.random.default_rng(0).choice(["North", "South", "West"], ROWS)


def classifier(classes=2, **options):
    X, y = make_classification(2 * ROWS, 6, n_informative=4, n_classes=classes, random_state=0)
    y = np.array(["bad", "good", "unsure"])[y]
    model = BlendClassifier([LogisticRegression()], **QUICK, **options)
    return model.fit(X[:ROWS], y[:ROWS]), X[ROWS:], y[ROWS:]


@pytest.fixture(scope="module")
def regressor():
    X, y = make_regression(2 * ROWS, 4, noise=10, random_state=0)
    return BlendRegressor([Ridge()], **QUICK).fit(X[:ROWS], y[:ROWS]), X[ROWS:], y[ROWS:]


def test_evaluate_scores_the_shipped_model(multiclass):
    X, y = multiclass
    model = BlendClassifier([LogisticRegression(), "knn"], "mean").fit(X[:160], y[:160])
    leaderboard, verdict = model.evaluate(X[160:], y[160:])
    assert verdict.blend_score == pytest.approx(
        metrics.log_loss(y[160:], model.predict_proba(X[160:]))
    )
    assert verdict.gain == pytest.approx(
        leaderboard[verdict.best_member].score - verdict.blend_score
    )


def test_the_command_that_scores_a_saved_model_does_not_import_scikit_learn():
    script = "import sys, blendwise.cli.evaluate; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_subgroup_is_scored_as_its_rows_would_be_alone(positive):
    model, X, y = classifier(pos_label=positive, threshold=0.3)
    weights = np.random.default_rng(1).integers(3, size=ROWS)
    evaluation = model.evaluate(X, y, by=REGIONS, sample_weight=weights)
    assert list(evaluation.by) == ["North", "South", "West"]
    assert evaluation.leaderboard == model.evaluate(X, y, sample_weight=weights).leaderboard
    for region, subgroup in evaluation.by.items():
        rows = region == REGIONS
        leaderboard, verdict = model.evaluate(X[rows], y[rows], sample_weight=weights[rows])
        assert (subgroup.leaderboard, subgroup.verdict) == (leaderboard, verdict)
        assert subgroup.rows == np.count_nonzero(weights[rows])
        pair = y[rows] == positive, model.predict(X[rows]) == positive
        weighted = {"sample_weight": weights[rows]}
        assert subgroup.flag_rate == pytest.approx(np.average(pair[1], weights=weights[rows]))
        assert subgroup.precision == pytest.approx(metrics.precision_score(*pair, **weighted))
        assert subgroup.recall == pytest.approx(metrics.recall_score(*pair, **weighted))


def test_each_of_many_classes_has_its_own_measures():
    model, X, y = classifier(classes=3)
    north = model.evaluate(X, y, by=REGIONS).by["North"]
    rows = REGIONS == "North"
    recalls = metrics.recall_score(y[rows], model.predict(X[rows]), average=None)
    assert north.recall == pytest.approx(dict(zip(model.classes_, recalls, strict=True)))


def test_bias_and_coverage_find_the_subgroup_that_is_off(regressor):
    model, X, y = regressor
    by = model.evaluate(X, y + 30 * (REGIONS == "West"), by=REGIONS).by
    assert by["West"].bias == pytest.approx(-30, abs=3)
    assert by["West"].coverage < 0.3 < 0.8 < by["North"].coverage
    low, high = by["North"].measures[0].interval
    assert low < 0 < high


def test_gaps_lone_rows_and_one_class_are_subgroups_too():
    model, X, y = classifier(scoring="roc_auc")
    by = pd.Series(np.where(y == "bad", "all bad", None), name="kind")
    by[0] = "alone"
    evaluation = model.evaluate(X, y, by=by)
    assert list(evaluation.by) == ["all bad", "alone", None]
    assert math.isnan(evaluation.by["all bad"].leaderboard["blend"].score)
    assert math.isnan(evaluation.by["all bad"].recall)
    precision = evaluation.by[None].measures[1]
    assert precision.interval[0] < precision.value == 1
    lines = str(evaluation).splitlines()
    assert lines[-5].split()[:3] == ["kind", "rows", "roc_auc"]
    assert lines[-2].startswith("(missing)")
    assert "nan" not in str(evaluation)


@given(values=st.lists(st.integers(-20, 20) | st.none(), min_size=30, max_size=30))
def test_subgroups_are_in_order_and_share_out_the_rows(regressor, values):
    model, X, y = regressor
    by = model.evaluate(X[:30], y[:30], by=values).by
    assert list(by) == sorted(set(values), key=lambda v: math.inf if v is None else v)
    assert all(each.rows == values.count(value) for value, each in by.items())


def test_a_wrong_by_is_refused(regressor):
    model, X, y = regressor
    with pytest.raises(ValueError, match="one value for each of 300 rows; got 'region'"):
        model.evaluate(X, y, by="region")
    with pytest.raises(ValueError, match=r"300 different values.*bands"):
        model.evaluate(X, y, by=X[:, 0])


def test_a_file_keeps_the_subgroups_but_not_the_tiny_ones(regressor, tmp_path):
    model, X, y = regressor
    evaluation = model.evaluate(X, y, by=["Tiny"] * 4 + list(REGIONS[4:]))
    model.save(tmp_path / "model.blend")
    assert b"Tiny" not in (tmp_path / "model.blend").read_bytes()
    stored = load(tmp_path / "model.blend").metadata.subgroups
    assert stored.by == {key: evaluation.by[key] for key in ("North", "South", "West")}


def test_a_model_with_costs_is_judged_by_them():
    model, X, y = classifier(classes=3, costs={("bad", "good"): 5})
    predicted = model.predict(X)
    costs = (predicted != y) + 4 * ((y == "bad") & (predicted == "good"))
    for entry in model.evaluate(X, y, by=REGIONS).by["West"].leaderboard:
        assert entry.score == pytest.approx(costs[REGIONS == "West"].mean())
