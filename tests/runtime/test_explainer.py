import math
import pickle
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.runtime.shapley import Shapley

QUICK = {"cv": 2, "n_jobs": 1}
ALL_KINDS = {"estimators": ["linear", "lightgbm", "mlp", "kernel"], "final_estimator": "mean"}


def exact_values(function, row, background):
    """Shapley's formula, written out."""
    columns = range(len(row))
    sets = [each for size in range(len(row) + 1) for each in combinations(columns, size)]
    mixed = np.concatenate([np.where(np.isin(columns, each), row, background) for each in sets])
    outputs = function(mixed).reshape(len(sets), len(background), -1)
    worth = dict(zip(sets, outputs.mean(axis=1), strict=True))
    return np.array(
        [
            sum(
                (worth[tuple(sorted((*others, column)))] - worth[others])
                / (len(row) * math.comb(len(row) - 1, len(others)))
                for others in sets
                if column not in others
            )
            for column in columns
        ]
    )


def relative_error(values, exact):
    return np.abs(values - exact).mean() / np.abs(exact).mean()


def shapley_values(function, row, background):
    shapley = Shapley(function, function, background, np.arange(len(row)))
    return shapley.values(row, function(row[None])[0])


@pytest.fixture(scope="module")
def eight_columns():
    X, y = make_classification(500, 8, n_informative=6, random_state=0)
    return BlendClassifier(**ALL_KINDS, **QUICK).fit(X, y), X


@given(seed=st.integers(0, 10_000), columns=st.integers(1, 30), rows=st.integers(1, 40))
def test_values_are_exact_when_columns_interact_in_pairs(seed, columns, rows):
    rng = np.random.default_rng(seed)
    pairs, table = rng.normal(size=(columns, columns)), rng.integers(3, size=(rows + 1, columns))
    row, background = table[0].astype(float), table[1:].astype(float)
    values = shapley_values(lambda X: (X @ pairs * X).sum(axis=1, keepdims=True), row, background)
    exact = ((row - background) * ((row + background) @ (pairs + pairs.T)) / 2).mean(axis=0)
    np.testing.assert_allclose(values[:, 0], exact, atol=1e-9)


@pytest.mark.parametrize("rows", [1, 5, 20, 150])
def test_eight_columns_are_near_exact_however_strongly_they_interact(rows):
    def function(X):
        return np.prod(X[:, :5], axis=1, keepdims=True) + np.sin(X[:, 5:].sum(axis=1))[:, None]

    table = np.random.default_rng(0).normal(size=(rows + 3, 8))
    values, exact = (
        np.array([method(function, row, table[3:]) for row in table[:3]])
        for method in (shapley_values, exact_values)
    )
    assert relative_error(values, exact) < 0.05


def test_a_blends_values_are_near_exact(eight_columns):
    model, X = eight_columns
    exact = [exact_values(model.decision_function, row, X[:50])[:, 0] for row in X[-4:]]
    explanation = model.explain(X[-4:], background=X[:50])
    assert relative_error(explanation.values, np.array(exact)) < 0.05
    assert explanation.base == pytest.approx(model.decision_function(X[:50]).mean())


def test_the_stored_background_stands_for_the_training_table(eight_columns):
    model, X = eight_columns
    assert relative_error(model.explain(X[:6]).values, model.explain(X[:6], X).values) < 0.2


def test_a_rows_values_do_not_depend_on_its_batch(eight_columns):
    model, X = eight_columns
    together = model.predictor_.explain(X[:9]).values
    np.testing.assert_allclose(model.explain(X[[7, 2]]).values, together[[7, 2]], atol=1e-10)
    assert model.explain(X[:0]).values.shape == (0, 8)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_shares_add_up_to_the_prediction_for_the_blend_and_each_member(kind, request):
    X, y = request.getfixturevalue(kind)
    blend = BlendRegressor if kind == "regression" else BlendClassifier
    fitted = blend(["linear", "lightgbm"], "mean", **QUICK).fit(X, y)
    for model in (fitted, *fitted.estimators_):
        explanation = model.explain(X[:4])
        output = model.predict if kind == "regression" else model.decision_function
        assert explanation.values.shape == ((4, 6, 3) if kind == "multiclass" else (4, 6))
        total = explanation.base + explanation.values.sum(axis=1)
        np.testing.assert_allclose(total, output(X[:4]), rtol=1e-10, atol=1e-10)


def test_every_kind_of_column_has_one_share_and_ignored_ones_have_none(mixed, tmp_path):
    X, y = mixed
    model = BlendRegressor(**ALL_KINDS, **QUICK).fit(X, y)
    new = X[:5].assign(constant=7, city=["Oslo", "Mars", None, "Lima", "Pune"])
    explanation = model.explain(new)
    assert explanation.columns == list(X.columns)
    used = explanation.values.any(axis=0)
    assert list(X.columns[~used]) == ["customer_id", "constant", "empty"]
    np.testing.assert_allclose(explanation.base + explanation.values.sum(1), model.predict(new))

    model.save(tmp_path / "model.blend")
    for copy in (load(tmp_path / "model.blend"), pickle.loads(pickle.dumps(model))):
        for rows in (new.to_dict("records"), pl.from_pandas(new)):
            np.testing.assert_allclose(copy.explain(rows).values, explanation.values, atol=1e-9)


class Tariff(RegressorMixin, BaseEstimator):
    """A member with no array form, which insists on the training frame's types."""

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return X["size"] * 2 + X["zone"].map({1: 0, 2: 10}).astype(float) + X["day"].dt.year - 2020


def test_the_users_own_members_are_explained():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "unused": rng.normal(size=200)})
    X["zone"] = pd.Categorical(rng.choice([1, 2], 200))
    X["day"] = pd.to_datetime(rng.choice(["2020-05-01", "2021-05-01"], 200)).as_unit("ns")
    model = BlendRegressor([Tariff()], "mean", **QUICK).fit(X, Tariff().predict(X))
    terms = np.column_stack([2 * X["size"], 0 * X["size"], 10 * (X.zone == 2), X.day.dt.year])
    expected = (terms - terms.mean(axis=0))[:5]
    np.testing.assert_allclose(model.explain(X[:5], X).values, expected, atol=1e-9)
    explanation = model.explain(X[:5])
    np.testing.assert_allclose(explanation.values, expected, atol=0.2)
    assert not explanation.values[:, 1].any()


def test_a_pipeline_that_refuses_unknown_levels_takes_the_background(mixed):
    X, y = mixed[0][["shop", "note"]], mixed[1]
    X = X.assign(shop=X.shop.where(X.index % 3 > 0, "rare " + (X.index // 12).astype(str)))
    encoder = OneHotEncoder(categories=[sorted(set(X.shop))])
    words = CountVectorizer(token_pattern=r"\w")
    member = make_pipeline(make_column_transformer((encoder, ["shop"]), (words, "note")), Ridge())
    model = BlendRegressor([member], **QUICK).fit(X, y)
    explanation = model.explain(X[:3])
    np.testing.assert_allclose(explanation.base + explanation.values.sum(1), model.predict(X[:3]))


def test_a_member_that_refuses_the_made_up_rows_gets_advice():
    X = pd.DataFrame({"day": [f"{day}/01/2020" for day in range(10, 30)] * 3})
    parse = FunctionTransformer(lambda X: X[["day"]].map(lambda text: int(text.split("/")[0])))
    model = BlendRegressor([make_pipeline(parse, Ridge())], **QUICK).fit(X, np.arange(60) % 20)
    with pytest.raises(ValueError, match=r"refuses the made-up.*background="):
        model.explain(X[:1])
    assert model.explain(X[:1], background=X).values[0, 0] == pytest.approx(-9.5, abs=0.1)


def test_sparse_rows_are_explained_up_to_the_limit_on_columns():
    X = sparse.random(150, 1001, density=0.1, format="csr", random_state=0)
    y = X[:, 0].toarray()[:, 0]
    model = BlendRegressor(["linear", "lightgbm"], "mean", **QUICK).fit(X[:, :12], y)
    explanation = model.explain(X[:3, :12])
    total = explanation.base + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total, model.predict(X[:3, :12]))
    with pytest.raises(ValueError, match="up to 1,000 columns; the model has 1,001"):
        BlendRegressor(["linear"], **QUICK).fit(X, y).explain(X[:1])


def test_a_long_background_is_sampled_and_an_empty_one_refused(regression):
    X, y = regression
    model = BlendRegressor([Ridge()], **QUICK).fit(X, y)
    long = np.random.default_rng(0).random((5000, 6))
    assert model.explain(X[:1], long).base == pytest.approx(model.predict(long).mean(), rel=1e-3)
    with pytest.raises(ValueError, match="background has no rows"):
        model.explain(X[:1], X[:0])


def test_a_model_of_format_1_needs_a_background():
    folder = Path(__file__).parent / "format_1_command_line"
    model = load(folder / "model.blend")
    rows = [dict.fromkeys(model.schema), dict.fromkeys(model.schema)]
    with pytest.raises(ValueError, match=r"format 1.*background="):
        model.explain(rows)
    assert not model.explain(rows, background=rows).values.any()


def test_the_background_holds_no_row_and_nothing_rare(mixed):
    X, y = mixed
    X.loc[:3, "city"], X.loc[:3, "note"] = "Tiny", "a b c secret d"
    X.loc[100:199, "shop"] = [f"own {i // 4}" for i in range(100)]
    for members in (
        ["linear"],
        ["linear", make_pipeline(make_column_transformer(("passthrough", ["member"])), Ridge())],
    ):
        rows = BlendRegressor(members, **QUICK).fit(X, y).predictor_.metadata.background
        background = pd.DataFrame(rows, columns=X.columns)
        assert not any(word in str(rows) for word in ("Tiny", "secret", "own "))
        assert not set(background.age.dropna()) & set(X.age)
        assert not set(background.note) & set(X.note)
        assert background.age.mean() == pytest.approx(40, abs=1.5)


def test_reasons_name_the_column_its_value_and_the_direction():
    X = pd.DataFrame({"income": [10_000, 30_000.5] * 20, "home": ["rent"] * 20 + ["own"] * 20})
    y = X.income / 1000 + 4 * (X.home == "own")
    explanation = BlendRegressor(["linear"], **QUICK).fit(X, y).explain(X[:2])
    assert [[text.split(" by ")[0] for text in row] for row in explanation.reasons(5)] == [
        [
            "income is 10000, which lowers the prediction",
            'home is "rent", which lowers the prediction',
        ],
        [
            "income is 30000.5, which raises the prediction",
            'home is "rent", which lowers the prediction',
        ],
    ]
    assert "income is 30000.5" in str(explanation[1])
    with pytest.raises(ValueError, match="from 1 up"):
        explanation.reasons(0)

    labels = np.where(X.income > 20_000, "paid", "late")
    for positive, direction in ("late", "raises"), ("paid", "lowers"):
        model = BlendClassifier(["linear"], pos_label=positive, **QUICK).fit(X, labels)
        reason = f'income is 10000, which {direction} the chance of "{positive}"'
        assert model.explain(X[:1]).reasons(1) == [[reason]]


def test_a_loaded_model_explains_and_displays_with_numpy_alone(eight_columns, tmp_path):
    model, X = eight_columns
    model.save(tmp_path / "model.blend")
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["jinja2", "scipy", "sklearn", "numba", "threadpoolctl"]))
import blendwise
model = blendwise.load("model.blend")
explanation = model.explain([{X[0].tolist()}])
assert explanation._repr_html_() is model._repr_html_() is None
assert "<table>" in model.leaderboard_._repr_html_()
print(*explanation.values[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    values = np.array(printed.split(), dtype=float)
    np.testing.assert_allclose(values, model.explain(X[:1]).values[0], atol=1e-4)
