from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from blendwise import BlendRegressor
from blendwise.report.effects import effects


@pytest.fixture(scope="module")
def model():
    rng, rows = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0, 10, rows)),
            "city": rng.choice(["Oslo", "Lima", "Pune"], rows, p=[0.6, 0.385, 0.015]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
        }
    )
    X.loc[:3, "city"] = "Tiny"
    y = 3 * X["size"].fillna(20) + 8 * (X.city == "Lima") + X.day.dt.year + rng.normal(size=rows)
    return BlendRegressor(["linear"], cv=2, n_jobs=1).fit(X, y).predictor_


def test_effects_are_the_true_ones_strongest_first(model):
    size, city, day = effects(model)
    assert (size.is_curve, city.is_curve, day.is_curve) == (True, False, True)
    slope = np.polyfit(size.values[:-1], size.means[:-1, 0], deg=1)[0]
    assert slope == pytest.approx(3, abs=0.2)
    assert size.when_missing > size.means[:-1].max()
    bars = dict(city.bars())
    assert set(bars) == {"Oslo", "Lima", "Pune"}
    assert bars["Lima"] - bars["Oslo"] == pytest.approx(8, abs=0.5)


def test_a_date_axis_shows_dates_and_a_model_without_a_background_has_no_effects(model, page):
    assert ">2021-0" in page(model)
    assert 'id="effects"' not in page(model, replace(model.metadata, background=()))
