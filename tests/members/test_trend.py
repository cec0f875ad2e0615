import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.base import Work
from blendwise.members.presets import MEMBERS
from blendwise.runtime.seasons import EASTER_REACH, YearlyDays
from blendwise.splits.plan import Split
from blendwise.training.inputs import FitArguments, prepare
from blendwise.training.settings import Settings

TRENDS = ["trend", "trend_lightgbm"]


def daily(days, rows_a_day=1, seed=0):
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(days), rows_a_day)
    X = pd.DataFrame({"date": pd.Timestamp("2015-01-01") + pd.to_timedelta(day, "D")})
    return rng, X.assign(x=rng.normal(size=len(day))), day


def fitted(member, X, y, train):
    """One fit on the first rows: its held-out outputs for the others, and its model."""
    y, rows = np.asarray(y), np.arange(len(y))
    settings = Settings(for_classes=y.dtype.kind in "bi")
    data = prepare(FitArguments(X, y, time=X.date), settings, {}).data
    fit = MEMBERS[member].fit(Work(data, Split(rows[:train], rows[train:]), seed=0))
    return fit.outputs, lambda new: fit.model(data.schema.encode(new))


def ahead(member, X, y, train):
    outputs = fitted(member, X, y, train)[0]
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@pytest.mark.parametrize("member", TRENDS)
@pytest.mark.parametrize("effects", ["add", "multiply"])
def test_a_trend_and_its_seasons_go_on(member, effects):
    rng, X, day = daily(1100)
    season = np.sin(2 * np.pi * day / 365.25) + (X.date.dt.day_of_week > 4) + X.x / 2
    mean = day / 100 + season - 3 if effects == "add" else 10 * np.exp(day / 700 + season / 4)
    y = mean + 0.5 * rng.normal(size=len(day))
    assert rmse(mean[900:], ahead(member, X, y, 900)) < 0.02 * np.ptp(mean)


def test_a_random_walk_is_hardly_carried_on():
    carried = []
    for seed in range(8):
        rng, X, _ = daily(600, seed=seed)
        y = rng.normal(size=600).cumsum()
        model = fitted("trend", X.assign(x=1.0), y, 350)[1]
        first, last = model(X.iloc[[350, 595]])[:, 0]
        carried.append(abs(last - first) / (abs(y[349] - y[0]) * 245 / 350))
    assert np.median(carried) < 0.4


def test_a_random_walk_is_not_taken_for_a_yearly_season():
    ours, by_last_value = [], []
    for seed in range(12):
        rng, X, _ = daily(560, seed=seed)
        y = rng.normal(size=560).cumsum()
        ours.append(rmse(y[480:], ahead("trend", X, y, 480)))
        by_last_value.append(rmse(y[480:], np.full(80, y[479])))
    assert np.mean(ours) < 1.3 * np.mean(by_last_value)


def test_a_trend_is_flat_in_the_end_and_a_missing_date_is_predicted():
    rng, X, day = daily(300)
    model = fitted("trend", X, day + rng.normal(size=300), 290)[1]
    new = pd.DataFrame({"date": pd.to_datetime(["2030-01-07", "2130-01-02", None]), "x": 0.0})
    far, further, undated = model(new)[:, 0]
    assert far == pytest.approx(further, abs=1)
    assert far == pytest.approx(580, rel=0.05)
    assert 0 <= undated + 5 < 300


@pytest.mark.parametrize("member", TRENDS)
def test_each_level_has_a_trend_of_its_own(member):
    rng, X, day = daily(120, rows_a_day=12)
    shop = np.arange(len(day)) % 12
    mean = (shop - 6) * day / 60 + shop
    y = mean + 0.3 * rng.normal(size=len(day))
    predicted = ahead(member, X.assign(shop=[f"s{each}" for each in shop]), y, 1200)
    flat = (shop - 6) * 99 / 60 + shop
    assert rmse(mean[1200:], predicted) < 0.4 * rmse(mean[1200:], flat[1200:])


def test_fixed_floating_and_easter_holidays_are_found():
    rng, X, _ = daily(365 * 8)
    date = X.date.dt
    last_monday_of_may = (date.month == 5) & (date.day_of_week == 0) & (date.day > 24)
    good_friday = (X.date + pd.Timedelta(days=2)).dt.date == date.year.map(easter)
    closed = ((date.month == 12) & (date.day == 25)) | last_monday_of_may | good_friday
    y = 100 - 60 * closed + 3 * rng.normal(size=len(X))
    train = 365 * 7
    assert np.abs(ahead("trend", X, y, train) - (100 - 60 * closed[train:])).max() < 8


def test_easter_agrees_with_the_calendar():
    sundays = np.array([easter(year) for year in range(1700, 2400)], "datetime64[D]")
    assert (YearlyDays(0)(sundays.astype(float)[:, None])[:, -1] == EASTER_REACH).all()


@pytest.mark.parametrize("member", TRENDS)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_odds_of_classes_drift_on(member, classes):
    rng, X, day = daily(400, rows_a_day=8)
    latent = (day - 280) / 80 + X.x + rng.logistic(size=len(day))
    y = np.digitize(latent, [0, 1.5][: classes - 1])
    flat = log_loss(y[2240:], ahead("lightgbm", X, y, 2240))
    assert log_loss(y[2240:], ahead(member, X, y, 2240)) < flat - 0.03


@pytest.mark.parametrize("member", TRENDS)
def test_the_model_gives_the_outputs_of_the_fit(member):
    rng, X, day = daily(200, rows_a_day=3)
    X["shop"] = rng.choice([*"abcd", None], len(day))
    outputs, model = fitted(member, X, np.exp(day / 90 + X.x / 3), 500)
    assert model(X[500:]) == pytest.approx(outputs, rel=0.03)


def test_later_rows_change_nothing():
    rng, X, day = daily(200, rows_a_day=3)
    X["shop"] = rng.choice([*"abcd"], len(day))
    y = day / 50 + rng.normal(size=len(day)) + 9
    changed = X.assign(shop=X.shop.where(day < 180, "a"))
    first = ahead("trend", X, y, 480)[:60]
    assert ahead("trend", changed, np.where(day < 160, y, -y), 480)[:60] == pytest.approx(first)


def test_a_level_of_few_rows_has_no_effect_of_its_own():
    rng, X, day = daily(300)
    X["shop"] = np.where(np.arange(300) % 2, "a", "b")
    X.loc[[10, 20, 30, 290, 291, 292], "shop"] = "rare"
    model = fitted("trend", X, day / 50 + 20 * (X.shop == "rare") + rng.normal(size=300), 280)[1]
    rare, unseen = model(X.iloc[[290, 290]].assign(shop=["rare", "new"]))
    assert rare == unseen


@pytest.mark.parametrize("table", ["no date", "one date", "number as time", "few rows", "hours"])
@pytest.mark.parametrize("kind", [BlendRegressor, BlendClassifier])
def test_any_table_is_fitted_saved_and_loaded(kind, table, tmp_path):
    rng, X, day = daily(24 if table == "few rows" else 150)
    y, time = np.arange(len(day)) % 3 + (kind is BlendRegressor) * rng.normal(size=len(day)), None
    if table == "no date":
        X = X[["x"]]
    elif table == "one date":
        X.loc[2:, "date"] = X.date[2]
    elif table == "number as time":
        X, time = X.assign(date=day), day
    elif table == "hours":
        X["date"] = X.date[0] + pd.to_timedelta(day, "h")
    model = kind(TRENDS, final_estimator="mean", cv=2, n_jobs=1).fit(X, y, time=time)
    model.save(tmp_path / "m.blend")
    assert not model.failures_
    assert load(tmp_path / "m.blend").predict(X) == pytest.approx(model.predict(X))


@pytest.mark.parametrize("member", TRENDS)
def test_the_members_train_for_a_quantile(member):
    rng, X, day = daily(400, rows_a_day=3)
    y = day / 40 + rng.normal(size=len(day))
    model = BlendRegressor([member], final_estimator="mean", scoring="quantile:0.9", n_jobs=1)
    model.fit(X[:1000], y[:1000], time=X.date[:1000])
    assert 0.82 < (y[1000:] < model.predict(X[1000:])).mean() < 0.97


@pytest.mark.parametrize("member", ["linear", "lightgbm", "mlp"])
def test_under_a_year_of_rows_does_not_turn_a_trend_back_in_january(member):
    rng, X, day = daily(310, rows_a_day=2)
    X["date"] += pd.Timedelta(days=65)
    y, past = day / 10 + rng.normal(size=len(day)), X.date.dt.year == 2015
    model = BlendRegressor([member], n_jobs=1).fit(X[past], y[past], time=X.date[past])
    assert rmse(y[~past], model.predict(X[~past])) < 4
