"""Whole fits for a metric other than the default, and for targets of awkward shape."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.task.scoring import metric_for
from blendwise.task.target import Regression, task_for

QUICK = {"cv": 2, "n_jobs": 1}


def columns(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(rows, 3))


def claims(rows, seed):
    rng, X = columns(rows, seed)
    return X, ((X[:, 0] > 0) & (X[:, 1] > 0)) * rng.gamma(4, 100 * np.exp(X[:, 2] / 2))


def shortfall_costs_more(y, predicted):
    return np.mean(np.where(y > predicted, 6, 1) * np.abs(y - predicted))


UNKNOWN = metrics.make_scorer(shortfall_costs_more, greater_is_better=False)
FOR_AMOUNTS = ["rmse", "mae", "mape", "rmsle", "poisson", "tweedie", "gamma", "quantile:0.9"]


@pytest.mark.parametrize("scoring", [*FOR_AMOUNTS, "quantile:0.1", UNKNOWN])
def test_on_noise_a_regressor_lands_near_the_best_constant(scoring):
    rng, X = columns(5000)
    y, metric = rng.lognormal(3, 1, 5000), metric_for(scoring, Regression())
    model = BlendRegressor("fast", scoring=scoring, **QUICK).fit(X[:800], y[:800])
    predicted, truth = model.predict(X[800:]), y[800:]
    best = metric.best_constant(truth, None)[0]
    assert np.median(predicted) == pytest.approx(best, rel=0.2)
    losses = [metric.loss(truth, np.c_[each], None) for each in (predicted, np.full(4200, best))]
    assert losses[0] < 1.03 * losses[1]
    assert "constant guess" in str(model.verdict_).partition(",")[0]


@pytest.mark.parametrize(
    ("shares", "scoring"),
    [
        *(((0.8, 0.2), name) for name in ("f1", "balanced_accuracy", "roc_auc")),
        *(
            ((0.6, 0.3, 0.1), name)
            for name in ("log_loss", "accuracy", "balanced_accuracy", "qwk", "f1_weighted")
        ),
        ((0.6, 0.3, 0.1), "f1_macro"),
    ],
)
def test_on_noise_a_classifier_lands_near_the_best_constant(shares, scoring):
    rng, X = columns(5000)
    y = rng.choice(len(shares), 5000, p=shares)
    model = BlendClassifier("fast", scoring=scoring, **QUICK).fit(X[:500], y[:500])
    verdict = model.evaluate(X[500:], y[500:]).verdict
    metric = metric_for(scoring, task_for(np.arange(len(shares))))
    behind = metric.sign * (verdict.score - verdict.baseline_score)
    # Guessing several classes at random earns more F1, on average over them, than guessing one.
    assert (-0.1 if scoring.startswith("f1_") else -0.04) < behind < 0.04


@pytest.mark.parametrize("member", ["linear", "line", "lightgbm", "lightgbm_crosses", "mlp_pieces"])
@pytest.mark.parametrize("scoring", ["mae", "mape", "rmsle", "tweedie", "quantile:0.9"])
def test_each_member_trains_for_the_metric(member, scoring):
    rng, X = columns(1200)
    X[:, 0] = X[:, 0] > 0
    noise = rng.lognormal(3, 1, 1200)
    y, best = noise * (1 + X[:, 0]), metric_for(scoring, Regression()).best_constant(noise, None)
    model = BlendRegressor([member], "mean", scoring=scoring, **QUICK).fit(X, y)
    assert np.median(model.predict(X) / (1 + X[:, 0])) == pytest.approx(best[0], rel=0.2)


def test_counts_that_are_all_zero_in_a_split_can_be_fitted():
    model = BlendRegressor("fast", scoring="poisson", **QUICK)
    model.fit(columns(100)[1], np.arange(100) == 7)
    assert not model.failures_
    assert 0 < model.predict(np.zeros((1, 3)))[0] < 0.1


def test_a_scorer_of_unknown_shape_chooses_among_members_of_several_losses():
    rng, X = columns(1500)
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=1500)
    model = BlendRegressor("fast", scoring=UNKNOWN, **QUICK).fit(X, y)
    assert max(model.weights_, key=model.weights_.get).endswith("_q85")
    assert np.mean(y < model.predict(X)) == pytest.approx(6 / 7, abs=0.04)


def test_a_loaded_model_decides_and_is_judged_by_the_same_metric(tmp_path):
    rng, X = columns(500)
    y = np.digitize(X[:, 0] + rng.normal(size=500), [0, 1, 2])
    scorer = metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic")
    model = BlendClassifier("fast", scoring=scorer, **QUICK).fit(X, y)
    model.save(tmp_path / "model.blend")
    loaded = load(tmp_path / "model.blend")
    assert "linear_ordinal" in model.leaderboard_
    assert loaded.metadata.scoring == "qwk"
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.predict(X) != loaded.predict_proba(X).argmax(axis=1)).any()


def test_a_loaded_model_is_judged_by_its_costs(tmp_path):
    rng, X = columns(400)
    y = np.array(["ok", "worn", "broken"])[np.digitize(X[:, 0] + rng.normal(size=400), [0.5, 1.5])]
    model = BlendClassifier(["linear"], costs={("broken", "ok"): 20}, **QUICK).fit(X, y)
    model.save(tmp_path / "model.blend")
    predicted = load(tmp_path / "model.blend").predict(X)
    costs = np.where((y == "broken") & (predicted == "ok"), 20, y != predicted)
    assert model.evaluate(X, y).leaderboard["blend"].score == pytest.approx(costs.mean())
    assert np.mean(predicted[y == "broken"] == "ok") < 0.15


def test_a_preset_keeps_an_amount_from_going_negative_and_own_members_are_left_alone(tmp_path):
    (X, y), (new, _) = claims(1000, seed=0), claims(1000, seed=1)
    model = BlendRegressor("fast", **QUICK).fit(X, y)
    assert model.predict(new).min() >= 0
    assert model.predict_interval(new, coverage=0.99).min() >= 0
    model.save(tmp_path / "model.blend")
    assert load(tmp_path / "model.blend").predict_quantile(new, [0.001]).min() >= 0
    own = BlendRegressor([Ridge()], "mean", **QUICK).fit(X, y)
    np.testing.assert_allclose(own.predict(new), Ridge().fit(X, y).predict(new), atol=1e-6)


@pytest.mark.parametrize("scoring", ["rmse", "mae"])
@pytest.mark.parametrize("case", ["skewed", "beyond the range"])
def test_a_straight_line_is_about_as_easy_as_for_ridge(case, scoring):
    rng, X = columns(2000)
    if case == "skewed":
        X[:, 0] = np.exp(1.5 * X[:, 0])
    else:
        X[400:, 0] += 6
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 2000)
    ours, ridge = (
        metrics.root_mean_squared_error(y[400:], model.fit(X[:400], y[:400]).predict(X[400:]))
        for model in (BlendRegressor("fast", scoring=scoring, n_jobs=1), Ridge(1e-6))
    )
    assert ours < 1.3 * ridge


def test_a_wild_target_is_named_and_only_a_preset_leaves_it_out():
    rng, X = columns(300)
    y = 50 + 2 * X[:, 0] + rng.normal(0, 0.3, 300)
    y[3], weights = 99_999_999, np.ones(300)
    with pytest.warns(UserWarning, match="99,999,999 in row 3 .* left out"):
        model = BlendRegressor("fast", **QUICK).fit(X, y, sample_weight=weights)
    assert model.verdict_.score < 0.4
    assert 3 not in model.held_out_.rows
    assert weights.all()
    with pytest.warns(UserWarning, match="99,999,999 in row 3 .* distort"):
        assert 3 in BlendRegressor([Ridge()], **QUICK).fit(X, y).held_out_.rows


def test_a_wild_target_does_not_bring_weights_to_a_scorer_that_takes_none():
    X = columns(100)[1]
    with pytest.warns(UserWarning, match="left out"):
        model = BlendRegressor("fast", scoring=UNKNOWN, **QUICK).fit(X, np.append(X[1:, 0], 1e9))
    assert len(model.held_out_.rows) == 99


def test_no_row_of_a_long_tail_is_left_out():
    rng, X = columns(600)
    model = BlendRegressor("fast", **QUICK).fit(X, rng.pareto(1.1, 600))
    assert len(model.held_out_.rows) == 600


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A saved model whose errors are skewed, and wider where the second column is high."""
    rng, X = columns(8000)
    y = 3 * X[:, 0] + np.where(X[:, 1] > 0, 3, 0.5) * (rng.exponential(size=8000) - 1)
    path = tmp_path_factory.mktemp("uneven") / "model.blend"
    BlendRegressor([Ridge()], **QUICK).fit(X[:3000], y[:3000]).save(path)
    return load(path), X[3000:], y[3000:]


def test_intervals_follow_the_row(uneven):
    model, X, y = uneven
    low, high = model.predict_interval(X).T
    covered, wide = (low <= y) & (y <= high), X[:, 1] > 0
    assert [covered[wide].mean(), covered[~wide].mean()] == pytest.approx([0.9, 0.9], abs=0.05)
    assert np.median((high - low)[wide]) > 4 * np.median((high - low)[~wide])
    assert np.median((high - model.predict(X)) / (model.predict(X) - low)) > 1.5


def test_quantiles_are_calibrated_in_any_order_and_never_cross(uneven):
    model, X, y = uneven
    levels = np.array([0.9, 0.5, 0.1, 0.975, 1e-6, 0.503, 1 - 1e-6])
    values = model.predict_quantile(X, levels)
    assert (y[:, None] < values).mean(axis=0) == pytest.approx(levels, abs=0.03)
    assert (np.diff(values[:, levels.argsort()]) >= 0).all()
    np.testing.assert_allclose(model.predict_quantile(X[:1], levels), values[:1])
    both = model.predict_columns(X, interval=0.9, quantiles=[0.9])
    np.testing.assert_allclose(both["quantile_0.9"], values[:, 0])
    np.testing.assert_allclose(both["lower"], model.predict_interval(X)[:, 0])


@pytest.mark.parametrize("levels", [[10, 90], [0], [], "high", [[0.5]], [np.nan]])
def test_wrong_levels_are_named(uneven, levels):
    with pytest.raises(ValueError, match="between 0 and 1"):
        uneven[0].predict_quantile(uneven[1], levels)
