import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from blendwise import BlendClassifier, BlendRegressor, load

QUICK = {"cv": 2, "n_jobs": 1}
DIRECTIONS = {"income": 1, "children": -1}
MEMBERS = ["linear", "lightgbm_crosses", "lightgbm_extra", "mlp", "mlp_pieces", "kernel"]


def applicants(rows=600, seed=0):
    """A table whose target goes against both directions in places."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.gamma(2, 1, rows),
            "income": rng.lognormal(1, 0.6, rows),
            "children": rng.integers(5, size=rows).astype(float),
            "city": rng.choice(["Oslo", "Lima", "Pune"], rows),
        }
    )
    y = np.sin(2 * X.income) + X.income / (1 + X.debt) - X.children / 3
    y += (X.children == 2) * (X.city == "Oslo") * 3 + rng.normal(0, 0.3, rows)
    return X.mask(rng.random(X.shape) < 0.08), y.to_numpy()


def sweep(model, rows, column, values):
    """The output for each row, with the column at each of the sorted values."""
    table = rows.loc[rows.index.repeat(len(values))]
    table[column] = np.tile(np.sort(values), len(rows))
    output = model.predict_proba if hasattr(model, "classes_") else model.predict
    return output(table).reshape(len(rows), len(values), -1)[:, :, -1]


@pytest.fixture(scope="module", params=["number", "amount", "quantile", "classes", "ranks", "time"])
def model(request):
    X, y = applicants()
    options = {"monotone": DIRECTIONS, **QUICK}
    match request.param:
        case "number":
            return BlendRegressor(MEMBERS, "mean", **options).fit(X, y)
        case "amount":
            return BlendRegressor(MEMBERS, "pool", **options).fit(X, np.exp(y / 2))
        case "quantile":
            return BlendRegressor("fast", scoring="quantile:0.8", **options).fit(X, y)
        case "classes":
            return BlendClassifier(MEMBERS, "mean", **options).fit(X, y > 1)
        case "ranks":
            return BlendClassifier("fast", "rank", **options).fit(X, y > 1)
    return BlendRegressor("fast", **options).fit(X, y, time=np.arange(len(y)))


@given(
    seed=st.integers(0, 1000),
    column=st.sampled_from(list(DIRECTIONS)),
    extremes=st.lists(st.floats(allow_nan=False), max_size=8),
)
def test_no_sweep_finds_a_reversal(model, seed, column, extremes):
    rows = applicants(rows=7, seed=seed)[0]
    rows.loc[0, ["city", "debt"]] = "Mars", 1e6
    values = [*np.random.default_rng(seed).uniform(-5, 25, 30), *range(6), *extremes]
    assert (DIRECTIONS[column] * np.diff(sweep(model, rows, column, values)) >= 0).all()


def test_the_columns_still_count_and_a_saved_model_is_the_same(model, tmp_path):
    rows = applicants(rows=20, seed=1)[0]
    assert np.diff(sweep(model, rows, "income", [0.5, 12])).mean() > 0.05
    model.save(tmp_path / "model.blend")
    np.testing.assert_array_equal(load(tmp_path / "model.blend").predict(rows), model.predict(rows))


def test_the_sweep_finds_reversals_without_the_constraint():
    X, y = applicants()
    free = BlendRegressor(["lightgbm"], **QUICK).fit(X, y)
    assert np.diff(sweep(free, X[:5], "income", np.arange(1, 6, 0.2))).min() < -0.1


def test_text_and_dates_are_still_learned_beside_a_constraint(mixed):
    X, y = mixed
    model = BlendRegressor("fast", "mean", monotone={"age": -1}, **QUICK).fit(X, y)
    assert "text" in model.leaderboard_
    assert np.diff(sweep(model, X[:10], "age", range(0, 100, 3))).max() <= 0


def test_the_direction_is_that_of_the_positive_class():
    X, y = applicants()
    model = BlendClassifier(["linear"], monotone={"income": -1}, pos_label="bad", **QUICK)
    good = sweep(model.fit(X, np.where(y > 1, "good", "bad")), X[:5], "income", range(12))
    assert np.diff(good).min() >= 0 < np.diff(good).max()


def test_without_pos_label_the_direction_does_not_depend_on_which_class_is_rare():
    X, y = applicants()
    model = BlendClassifier(["linear"], monotone={"income": 1}, **QUICK)
    labels = np.where(y > np.quantile(y, 0.08), "good", "bad")
    good = sweep(model.fit(X, labels), X[:5], "income", range(12))
    assert np.diff(good).min() >= 0 < np.diff(good).max()


def test_every_column_of_an_array_can_be_constrained_by_position():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = BlendRegressor(MEMBERS, "mean", monotone={0: 1, 1: -1}, **QUICK).fit(
        X, X[:, 0] - X[:, 1]
    )
    assert not model.failures_
    assert model.score(X, X[:, 0] - X[:, 1]) > 0.8


@pytest.mark.parametrize(
    "member",
    [
        HistGradientBoostingRegressor(max_iter=10, monotonic_cst={"income": 1}),
        LGBMRegressor(n_estimators=10, monotone_constraints=[0, 1, 0], verbose=-1),
    ],
)
def test_an_own_member_that_sets_the_same_constraint_is_accepted(member):
    X, y = applicants()
    X = X.drop(columns="city")
    model = BlendRegressor([("own", member), "linear"], "mean", monotone={"income": 1}, **QUICK)
    assert np.diff(sweep(model.fit(X, y), X[:20], "income", range(12))).min() >= 0
    with pytest.raises(ValueError, match=r"""Member "own" cannot promise.*'income': -1"""):
        model.set_params(monotone={"income": -1}).fit(X, y)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"estimators": ["fast", ("mine", Ridge())]}, 'Member "mine" cannot promise monotone='),
        ({"estimators": ["linear", "svm"]}, 'Member "svm" cannot promise monotone='),
        ({"final_estimator": Ridge()}, "The combiner Ridge cannot promise"),
        ({"final_estimator": "tree"}, 'The combiner "tree" cannot promise'),
        ({"monotone": {"incme": 1}}, 'Did you mean "income"'),
        ({"monotone": {"city": 1}}, '"city" was read as category'),
        ({"monotone": {"income": "up"}}, 'must give 1 or -1 for column "income"'),
        ({"monotone": {"income": 1, "INCOME": -1}}, "both increasing and decreasing"),
        ({"monotone": [0, 1, 0, 0]}, "must be a dict"),
    ],
)
def test_what_cannot_be_promised_is_refused_by_name(options, problem):
    with pytest.raises(ValueError, match=problem):
        BlendRegressor(**{"monotone": DIRECTIONS, **QUICK, **options}).fit(*applicants(100))


def test_many_classes_have_no_direction():
    X, y = applicants(100)
    with pytest.raises(ValueError, match="a number or two classes to predict, not 3"):
        BlendClassifier(monotone=DIRECTIONS, **QUICK).fit(X, np.digitize(y, [0, 1]))
