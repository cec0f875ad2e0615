import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.builtin.boosting import Boosting
from blendwise.splits.plan import Folds
from blendwise.training import sampling, sizes
from blendwise.training.inputs import FitArguments, prepare
from blendwise.training.settings import Settings


@pytest.fixture
def rows_seen(monkeypatch):
    """Makes 1,000 rows a long table, and gives the targets that each booster trained on."""
    for name in ("BOOSTER_ROWS", "CROSSING_BOOSTER_ROWS", "SMALL_MODEL_ROWS", "MAX_ROWS"):
        monkeypatch.setattr(sampling, name, 1000)
    seen, fit = [], Boosting.fit

    def watched(self, work):
        seen.append(work.data.y[work.split.train])
        return fit(self, work)

    monkeypatch.setattr(Boosting, "fit", watched)
    return seen


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=rows), rng.integers(50, size=rows)
    return pl.DataFrame({"x": x, "shop": [f"s{each}" for each in shop]}), x + shop % 2, rng


def test_a_preset_samples_a_long_table_and_says_so(rows_seen, tmp_path):
    X, signal, rng = table(5000)
    model = BlendRegressor("fast", cv=0.2).fit(X, signal + rng.normal(size=5000) / 2)
    assert len(rows_seen[0]) == pytest.approx(np.sqrt(4000 * 1000), rel=0.1)
    assert "trained on a sample of about 750 to 2,000 rows." in str(model.splits_)
    new, truth, rng = table(5000, seed=1)
    error = np.std(model.predict(new) - truth - rng.normal(size=5000) / 2)
    assert error == pytest.approx(model.leaderboard_["blend"].score, rel=0.07)
    assert error < 0.56
    model.save(tmp_path / "model.blend")
    np.testing.assert_allclose(load(tmp_path / "model.blend").predict(new), model.predict(new))


def test_a_sample_keeps_a_rare_class_and_its_probability(rows_seen):
    X, signal, rng = table(20_000)
    y = signal + rng.logistic(size=20_000) > 5.2
    model = BlendClassifier("fast", "mean", cv=0.2, refit=False).fit(X, y)
    assert len(rows_seen[0]) < 5000
    assert rows_seen[0].sum() == y.sum() - model.held_out_.y.sum()
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, np.full(len(y), y.mean()))


def test_members_listed_by_name_get_every_row(rows_seen):
    X, signal, _ = table(3000)
    model = BlendRegressor(["lightgbm"], cv=0.2, refit=False).fit(X, np.round(signal / 9))
    assert list(map(len, rows_seen)) == [2400]
    assert "sample" not in str(model.splits_)


def test_a_tight_limit_makes_samples_and_a_holdout(rows_seen, monkeypatch):
    monkeypatch.setattr(sizes, "FEATURE_SECONDS", 1e-2)
    monkeypatch.setattr(sampling, "LEAST_ROWS", 256)
    X, signal, rng = table(2500)
    model = BlendRegressor("fast", time_limit=600).fit(X, signal + rng.normal(size=2500))
    assert len(model.held_out_.y) == sizes.LEAST_ROWS
    assert len(rows_seen[0]) == pytest.approx(256, rel=0.2)


def data_of(y):
    arguments = FitArguments(np.arange(len(y))[:, None] % 7.5, y)
    return prepare(arguments, Settings(for_classes=True), {}).data


@pytest.mark.parametrize(
    ("rows", "classes", "usual", "held_out"),
    [
        (20_000, 26, Folds(5), None),
        (50_000, 200, Folds(5), 5000),
        (300_000, 2, 0.1, 30_000),
        (1_000_000, 2, 0.1, 50_000),
    ],
)
def test_held_out_rows_stop_growing_with_rows_and_classes(rows, classes, usual, held_out):
    share = sizes.smaller_holdout(data_of(np.arange(rows) % classes), usual, time_limit=None)
    assert (share and round(share * rows)) == held_out


@given(st.integers(50, 20_000), st.integers(2, 25), st.none() | st.floats(0.001, 100))
def test_a_smaller_holdout_has_enough_of_the_rarer_class(rows, every, time_limit):
    y = np.arange(rows) % every == 0
    share = sizes.smaller_holdout(data_of(y), Folds(5), time_limit)
    if share is not None:
        assert share <= sizes.SHARE_IN_PLACE_OF_FOLDS
        assert round(share * min(y.sum(), (~y).sum())) >= sizes.LEAST_OF_A_CLASS


def test_a_sample_has_its_own_rows_texts(rows_seen):
    def notes(seed):
        words = np.random.default_rng(seed).integers(30, size=(3000, 6))
        texts = [" ".join(f"word{word}" for word in row) for row in words]
        return pl.DataFrame({"note": texts}), (words < 10).sum(axis=1) * 1.0

    model = BlendRegressor("fast", cv=0.2, columns={"note": "text"}).fit(*notes(0))
    assert "sample" in str(model.splits_)
    assert model.score(*notes(1)) > 0.8
