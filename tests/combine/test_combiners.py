import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from blendwise import blend_predictions


def members(rows, count, classes, seed=0, noise=1.0):
    """Members with independent errors, and the truth."""
    rng = np.random.default_rng(seed)
    signal = 1.5 * rng.normal(size=(rows, max(classes, 1) if classes != 2 else 1))
    link = {0: np.squeeze, 2: lambda s: expit(s[:, 0])}.get(classes, lambda s: softmax(s, axis=1))
    predictions = {
        f"m{i}": link(signal + noise * rng.normal(size=signal.shape)) for i in range(count)
    }
    if classes == 0:
        return predictions, signal[:, 0] + rng.normal(size=rows)
    if classes == 2:
        return predictions, (rng.random(rows) < link(signal)).astype(int)
    return predictions, (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)


def blended(blend, predictions):
    return (
        blend.predict(predictions) if blend.classes_ is None else blend.predict_proba(predictions)
    )


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("name", ["auto", "greedy", "pool", "mean", "rank", "linear", "tree"])
def test_a_row_does_not_depend_on_its_batch(name, classes):
    predictions, y = members(200, 3, classes)
    blend = blend_predictions(predictions, y, final_estimator=name)
    first = blend.predict({name: values[:1] for name, values in predictions.items()})
    assert first[0] == pytest.approx(blend.predict(predictions)[0], abs=1e-12)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("name", ["auto", "greedy", "pool", "mean", "rank"])
def test_independent_errors_are_averaged_away(name, classes):
    blend = blend_predictions(*members(1500, 5, classes, noise=1.5), final_estimator=name)
    assert blend.verdict_.outcome == "better"
    assert blend.leaderboard_[0].name == "blend"
    assert sum(blend.weights_.values()) == pytest.approx(1)


def test_fixed_weights_give_exactly_that_mean_by_name():
    predictions, y = members(100, 3, 4)
    blend = blend_predictions(predictions, y, final_estimator={"m2": 0.3, "m0": 0.5, "m1": 0.2})
    expected = 0.5 * predictions["m0"] + 0.2 * predictions["m1"] + 0.3 * predictions["m2"]
    np.testing.assert_allclose(blend.predict_proba(predictions), expected, atol=1e-15)


def test_logistic_is_scikit_learns_on_raw_probabilities():
    predictions, y = members(150, 2, 4)
    features = np.hstack(list(predictions.values()))
    expected = LogisticRegression(max_iter=1000).fit(features, y).predict_proba(features)
    blend = blend_predictions(predictions, y, final_estimator="logistic")
    np.testing.assert_allclose(blend.predict_proba(predictions), expected, atol=1e-12)


def test_the_pool_undoes_a_shifted_prior():
    rng = np.random.default_rng(0)
    logits = rng.normal(-3, 1, 6000)
    y = rng.random(6000) < expit(logits)
    shifted = {"a": expit(logits + 3), "b": expit(logits + 3 + rng.normal(0, 0.3, 6000))}
    blend = blend_predictions(shifted, y, final_estimator="pool")
    assert blend.predict_proba(shifted)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize(
    ("classes", "scoring", "score"),
    [
        (0, "rmse", lambda y, p: -metrics.root_mean_squared_error(y, p)),
        (0, "mae", lambda y, p: -metrics.mean_absolute_error(y, p)),
        (2, "log_loss", lambda y, p: -metrics.log_loss(y, p)),
        (2, "roc_auc", metrics.roc_auc_score),
    ],
)
def test_greedy_selection_matches_the_textbook_loop(classes, scoring, score):
    predictions, y = members(300, 4, classes)
    total, best = 0, -np.inf
    for step in range(1, 41):
        total = max((total + p for p in predictions.values()), key=lambda t: score(y, t / step))
        best = max(best, score(y, total / step))
    blend = blend_predictions(predictions, y, final_estimator="greedy", scoring=scoring)
    ours = sum(weight * predictions[name] for name, weight in blend.weights_.items())
    assert score(y, ours) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("name", ["auto", "greedy", "pool", "mean", "logistic"])
def test_max_members_caps_the_blend_and_the_rest_are_not_needed(name):
    predictions, y = members(300, 6, 2)
    blend = blend_predictions(predictions, y, final_estimator=name, max_members=2)
    assert len(blend.members_) <= 2
    assert len(blend.predict({name: predictions[name] for name in blend.members_})) == 300


def test_one_good_member_among_bad_ones_on_128_rows():
    ratios = []
    for seed in range(10):
        good, y = members(3000, 1, 2, seed, noise=0.2)
        rng = np.random.default_rng(seed + 100)
        predictions = good | {f"bad{i}": expit(rng.normal(size=3000)) for i in range(5)}
        blend = blend_predictions({name: p[:128] for name, p in predictions.items()}, y[:128])
        losses = [metrics.log_loss(y, p) for p in (blend.predict_proba(predictions), good["m0"])]
        ratios.append(losses[0] / losses[1])
    assert np.mean(ratios) < 1.025


@pytest.mark.parametrize("scoring", ["log_loss", "roc_auc"])
def test_200_members_of_noise_show_no_skill(scoring):
    rng = np.random.default_rng(0)
    predictions, y = {f"m{i}": rng.random(500) for i in range(200)}, rng.integers(2, size=500)
    verdict = blend_predictions(predictions, y, scoring=scoring).verdict_
    assert verdict.outcome != "better"
    assert verdict.blend_score == pytest.approx(
        np.log(2) if scoring == "log_loss" else 0.5, abs=0.07
    )


@pytest.mark.parametrize("classes", [0, 2])
def test_how_often_better_is_claimed(classes):
    def outcomes(make):
        return np.mean(
            [blend_predictions(*make(seed)).verdict_.outcome == "better" for seed in range(40)]
        )

    def one_is_perfect(seed):
        predictions, y = members(400, 4, classes, seed)
        return predictions | {"perfect": members(400, 1, classes, seed, noise=0)[0]["m0"]}, y

    assert outcomes(one_is_perfect) <= 0.05
    assert outcomes(lambda seed: members(400, 8, classes, seed, noise=1.5)) >= 0.9


def test_copies_in_groups_do_not_narrow_the_interval():
    predictions, y = members(100, 3, 0)
    copies = {name: np.tile(values, 9) for name, values in predictions.items()}

    def width(*rows, **options):
        return np.ptp(blend_predictions(*rows, final_estimator="mean", **options).verdict_.interval)

    grouped = width(copies, np.tile(y, 9), groups=np.tile(np.arange(100), 9))
    assert grouped == pytest.approx(width(predictions, y), rel=0.3)
    assert width(copies, np.tile(y, 9)) < grouped / 2


@pytest.mark.parametrize("rare", ["churn", "zzz"])
def test_a_threshold_is_tuned_for_the_rare_positive_class(rare):
    rng = np.random.default_rng(0)
    logits = rng.normal(-3, 1.2, 4000)
    y = np.where(rng.random(4000) < expit(logits), rare, "stay")
    side = 1 if rare > "stay" else -1
    predictions = {name: expit(side * (logits + rng.normal(0, 0.3, 4000))) for name in "ab"}

    def f1(**options):
        blend = blend_predictions(predictions, y, scoring="f1", pos_label=rare, **options)
        return metrics.f1_score(y, blend.predict(predictions), pos_label=rare)

    assert f1() > f1(threshold=0.5) + 0.1


def test_margins_are_calibrated_and_class_columns_match_by_name():
    predictions, y = members(400, 2, 4)
    expected = blend_predictions(predictions, y).predict_proba(predictions)
    frames = {name: pd.DataFrame(p).iloc[:, ::-1] for name, p in predictions.items()}
    np.testing.assert_allclose(blend_predictions(frames, y).predict_proba(frames), expected)
    margins = {name: 7 * np.log(p) for name, p in predictions.items()}
    assert np.abs(blend_predictions(margins, y).predict_proba(margins) - expected).mean() < 0.03


def test_duplicate_and_leaky_members_are_flagged():
    predictions, y = members(200, 2, 0)
    with pytest.warns(UserWarning, match='"copy" is a duplicate of "m0"'):
        blend_predictions(predictions | {"copy": predictions["m0"]}, y)
    with pytest.warns(UserWarning, match='"leak" is suspiciously good'):
        blend_predictions(predictions | {"leak": y + 0.01}, y)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"m1": np.zeros(7)}, {}, r'"m1" has shape \(7,\)'),
        ({"m1": np.full(50, np.nan)}, {}, '"m1" has 50 missing'),
        ({}, {"final_estimator": "best"}, "must be one of"),
        ({}, {"final_estimator": {"m0": 1, "m9": 1}}, "members are m0, m1"),
        ({}, {"max_members": 0}, "max_members"),
        ({}, {"threshold": 0.4}, "two classes"),
    ],
)
def test_bad_input_is_named(change, options, message):
    predictions, y = members(50, 2, 0)
    with pytest.raises(ValueError, match=message):
        blend_predictions(predictions | change, y, **options)


def test_a_class_that_the_held_out_rows_lack():
    predictions, y = members(200, 2, 4)
    blend = blend_predictions(predictions, np.where(y == 2, 1, y), classes=range(4))
    assert blend.predict_proba(predictions).shape == (200, 4)


def test_half_of_a_scale_and_shift_is_kept_with_time():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=4000)
    predictions = {name: signal + rng.normal(size=4000) / 50 for name in "ab"}
    y, new = 2 * signal + 4 + rng.normal(size=4000) / 5, np.array([-1.0, 0.0, 1.0])
    shuffled, forward = (
        blend_predictions(predictions, y, time=time).predict({"a": new, "b": new})
        for time in (None, np.arange(4000))
    )
    np.testing.assert_allclose(shuffled, 2 * new + 4, atol=0.3)
    np.testing.assert_allclose(forward, (shuffled + new) / 2, atol=0.1)
