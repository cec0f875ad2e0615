from dataclasses import replace

import numpy as np
import pytest

from blendwise import blend_predictions
from blendwise.runtime.records import Verdict

HELPED = Verdict(
    outcome="better",
    best_member="ridge",
    blend_score=52.0,
    member_score=54.5,
    gain=2.5,
    interval=(1.0, 4.0),
    fell_back=False,
    metric="rmse",
    skilled=True,
    steady=True,
    members=3,
    baseline_score=77.0,
    kept=("ridge", "forest"),
)


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        (
            {},
            "The model is a blend of 2 members and scores rmse 52.00; blending helped: it gains "
            "2.500 (95% interval 1.000 to 4.000) over its best member, ridge.",
        ),
        (
            {"outcome": "unclear", "interval": (-1.0, 6.0)},
            "The model is a blend of 2 members and scores rmse 52.00; it is unclear whether "
            "blending helped: it gains 2.500 (95% interval -1.000 to 6.000) over its best member, "
            "ridge.",
        ),
        (
            {"outcome": "worse", "blend_score": 57.0, "gain": -2.5, "interval": (-4.0, -1.0)},
            "The model is a blend of 2 members and scores rmse 57.00; blending hurt: it loses "
            "2.500 (95% interval 1.000 to 4.000) to its best member, ridge.",
        ),
        (
            {"outcome": "unclear", "blend_score": 55.0, "gain": -0.5, "fell_back": True},
            "The model is ridge alone and scores rmse 54.50; blending did not help.",
        ),
        (
            {"outcome": "unclear", "members": 1, "skilled": False, "baseline_score": 51.0},
            "The model does not beat a constant guess, which scores rmse 51.00. It is ridge alone "
            "and scores rmse 52.00; there is only one member, so nothing was blended.",
        ),
    ],
)
def test_the_verdict_says_what_was_shipped_what_it_scores_and_whether_it_helped(changes, sentence):
    assert str(replace(HELPED, **changes)) == sentence


def test_the_best_constant_is_printed_under_the_leaderboard():
    y = np.random.default_rng(0).lognormal(size=301)
    blend = blend_predictions({"a": y[::-1]}, y, scoring="mae", final_estimator="mean")
    expected = np.abs(y - np.median(y)).mean()
    assert blend.verdict_.baseline_score == pytest.approx(expected)
    assert str(blend.leaderboard_).endswith(f"constant prediction scores {expected:#.4g}.")
    assert str(blend.verdict_).startswith("The model does not beat a constant guess")


def test_members_that_predict_the_mean_are_shifted_to_the_quantile():
    rng = np.random.default_rng(0)
    signal = rng.normal(100, 10, 2000)
    y, predictions = signal + rng.normal(0, 5, 2000), {"a": signal, "b": signal - 1}
    blend = blend_predictions(predictions, y, scoring="quantile:0.9")
    assert np.mean(y < blend.predict(predictions)) == pytest.approx(0.9, abs=0.01)
