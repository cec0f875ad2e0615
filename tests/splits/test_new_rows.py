"""Whole fits on dated and repeated tables: the reported score is the one that new rows get."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error as rmse

from blendwise import BlendRegressor, compare, load
from blendwise.cli.program import main

PAST = 900


@pytest.fixture(scope="module")
def sales():
    rng, day = np.random.default_rng(0), np.arange(1000)
    X = pd.DataFrame({"date": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")})
    X["price"] = rng.normal(size=len(day))
    weekend = X.date.dt.day_of_week > 4
    return X, day / 40 + 2 * weekend - X.price**2 + rng.normal(size=len(day))


@pytest.fixture(scope="module")
def model(sales):
    return BlendRegressor("fast", n_jobs=1).fit(*(each[:PAST] for each in sales))


def visits(patients, seed):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), 5)
    traits = rng.normal(size=(patients, 3))
    X = pd.DataFrame(traits[who], columns=list("abc")).assign(pulse=rng.normal(size=len(who)))
    y = (traits[:, 0] + rng.normal(size=patients))[who] + 0.2 * rng.normal(size=len(who))
    return X, y, who


def test_later_rows_get_the_reported_score_and_coverage(model, sales):
    X, y = (each[PAST:] for each in sales)
    error, (low, high) = rmse(y, model.predict(X)), model.predict_interval(X).T
    assert model.splits_.kind == "forward"
    assert 0.75 < error / model.leaderboard_["blend"].score < 1.25
    assert error < 1.3
    assert 0.82 < ((low <= y) & (y <= high)).mean() < 0.98


def test_every_kept_member_is_refitted_on_all_rows(model):
    refitted = model.predictor_.metadata.summary["training"]["refitted"]
    assert refitted == [member.name for member in model.predictor_.members]


def test_a_loaded_model_and_its_report_tell_of_the_splits(model, tmp_path):
    model.save(tmp_path / "m.blend")
    assert load(tmp_path / "m.blend").splits_ == model.splits_
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Rows were split forward in time" in page
    assert "Error over time" in page


def test_new_entities_get_the_reported_score_and_its_interval_counts_entities():
    model = BlendRegressor("fast", n_jobs=1).fit(*visits(120, seed=0)[:2])
    X, y, who = visits(400, seed=1)
    assert model.splits_.kind == "grouped"
    assert 0.8 < rmse(y, model.predict(X)) / model.leaderboard_["blend"].score < 1.25
    found, told, by_row = (
        np.ptp(model.evaluate(X, y, groups=groups).leaderboard["blend"].interval)
        for groups in (None, who, np.arange(len(y)))
    )
    assert found == pytest.approx(told, rel=0.2)
    assert found > 1.5 * by_row


def test_compare_follows_the_chosen_splits_unless_cv_is_named(sales):
    def scores(result):
        return [method.score for method in result]

    estimator = BlendRegressor(["linear", "trend"], n_jobs=1)
    chosen = compare(estimator, *sales)
    assert chosen.splits.kind == "forward"
    assert scores(chosen) == scores(compare(estimator, *sales, time=sales[0].date))
    assert compare(estimator.set_params(cv=3), *sales).splits.kind == "shuffled"


def test_the_cache_keeps_chosen_and_shuffled_splits_apart(sales, tmp_path):
    def predicted(**settings):
        return BlendRegressor(["trend"], n_jobs=1, **settings).fit(*sales).predict(sales[0])

    predicted(memory=tmp_path, cv=5)
    fresh = predicted()
    assert (predicted(memory=tmp_path) == fresh).all()
    assert (predicted(memory=tmp_path) == fresh).all()


def test_the_command_line_warns_only_of_dates_far_ahead(model, sales, tmp_path, capsys):
    model.save(tmp_path / "m.blend")

    def said(X):
        X.to_csv(tmp_path / "new.csv", index=False)
        main(["predict", str(tmp_path / "m.blend"), str(tmp_path / "new.csv")])
        return " ".join(capsys.readouterr().err.split())

    near = sales[0][PAST:]
    assert "ahead" not in said(near)
    far = near.assign(date=near.date + pd.Timedelta(days=365))
    assert 'In 100 rows, "date" is more than 180 days after 2022-06-18' in said(far)


def test_the_command_line_says_its_choice_and_groups_by_an_id_that_repeats(tmp_path, capsys):
    X, y, who = visits(80, seed=0)
    noisy = X + 0.1 * np.random.default_rng(1).normal(size=X.shape)
    noisy.assign(ref=who, y=y).to_csv(tmp_path / "t.csv", index=False)
    options = ["--target", "y", "--id", "ref", "--members", "linear", "--jobs", "1"]
    main(["fit", str(tmp_path / "t.csv"), *options, "--out", str(tmp_path / "m.blend")])
    said = " ".join(capsys.readouterr().out.split())
    assert 'Rows were split by group, because 80 values of "ref" repeat' in said
    assert "--folds 5" in said


def test_a_date_in_the_index_is_followed_by_evaluate_and_the_report(sales, tmp_path):
    X, y = sales[0].set_index("date"), sales[1]
    model = BlendRegressor(["linear"], n_jobs=1).fit(X[:PAST], y[:PAST])
    assert model.splits_.time == "date"
    found, told = (model.evaluate(X, y, time=time).leaderboard for time in (None, X.index))
    assert found == told
    model.report(tmp_path / "report.html")
    assert "Error over time" in (tmp_path / "report.html").read_text(encoding="utf-8")
