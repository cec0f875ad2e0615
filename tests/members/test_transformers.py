"""Pipelines that prepare a mixed table, as arrays and as scikit-learn runs them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBRegressor

from blendwise import BlendRegressor, load

WORDS, NUMBERS = ["city", "plan"], ["age", "rooms"]


def table(rows, seed, cities=("Oslo", "Lima", "Pune"), rooms=4):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "city": rng.choice(cities, rows),
            "age": rng.normal(size=rows),
            "plan": rng.choice(list("abcdefgh"), rows, p=[0.3, 0.3, 0.2, 0.1, *[0.025] * 4]),
            "rooms": rng.integers(rooms, size=rows),
            "note": [f"row {i} of many" for i in range(rows)],
        }
    )
    y = X.age + (X.city == "Oslo") - 2 * (X.plan == "b") + X.rooms % 2
    X.loc[::7, "age"], X.loc[::9, "city"] = np.nan, np.nan
    return X, y


def prepared(encoder, model, columns=WORDS, **options):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((encoder, columns), (numbers, ["age"]), **options)
    return make_pipeline(columns, model)


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore", **options})


ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
PIPELINES = {
    "one-hot": prepared(one_hot(), Ridge()),
    "sparse": prepared(one_hot(), RandomForestRegressor(5), sparse_threshold=1),
    "imputed": prepared(make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), Ridge()),
    "rare": prepared(one_hot(handle_unknown="infrequent_if_exist", min_frequency=15), Ridge()),
    "first dropped": prepared(one_hot(drop="first"), Ridge()),
    "numbers as categories": prepared(one_hot(), Ridge(), ["rooms", "plan"]),
    "ordinal": prepared(ORDINAL, HistGradientBoostingRegressor(max_iter=9)),
    "target means": prepared(make_pipeline(TargetEncoder(), StandardScaler()), Ridge()),
    "selected": make_pipeline(
        make_column_transformer(
            (one_hot(sparse_output=False), [0, 2]),
            (SimpleImputer(), make_column_selector(dtype_include=float)),
            ("drop", ["note"]),
            remainder="passthrough",
        ),
        SelectKBest(f_regression, k=9),
        PCA(5, whiten=True),
        Ridge(),
    ),
}


def fitted(pipeline, X, y):
    return BlendRegressor([("m", pipeline)], "mean", cv=0.2).fit(X, y)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_keeps_its_own_way_with_gaps_and_unseen_categories(name, tmp_path):
    model = fitted(PIPELINES[name], *table(300, 0))
    model.save(tmp_path / "m.blend")
    new = table(200, 1, ("Oslo", "Rome", "oslo", "Pune "), rooms=6)[0]
    new.loc[::5, "plan"] = np.nan
    expected = model.estimators_[0].predict(new)
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-9)
    served = load(tmp_path / "m.blend").predict(new.to_dict("records"))
    np.testing.assert_allclose(served, expected, atol=1e-9)


@pytest.mark.parametrize("container", [pl.from_pandas, lambda X: X.to_numpy(), lambda X: X])
def test_an_encoder_may_read_the_whole_table(container):
    X, y = table(300, 0)
    X, new = (container(each[WORDS].fillna("-")) for each in (X, table(50, 1, ("Rome",))[0]))
    model = fitted(make_pipeline(one_hot(), Ridge()), X, y)
    assert not model.predictor_.foreign
    np.testing.assert_allclose(model.predict(new), model.estimators_[0].predict(new), atol=1e-9)


def test_an_unknown_category_is_refused_where_the_encoder_refuses_it():
    X, y = table(300, 0)
    model = fitted(prepared(OneHotEncoder(), Ridge()), X, y)
    assert not model.predictor_.foreign
    with pytest.raises(ValueError, match='"city" has a gap or an unknown category'):
        model.predict(X.assign(city="Rome"))


@pytest.mark.parametrize(
    "pipeline",
    [
        prepared(CountVectorizer(), Ridge(), "note"),
        prepared(one_hot(), XGBRegressor(n_estimators=5), sparse_threshold=1),
    ],
)
def test_other_pipelines_keep_their_own_predict(pipeline):
    X, y = table(300, 0)
    model = fitted(pipeline, X, y)
    assert model.predictor_.foreign
    np.testing.assert_allclose(model.predict(X), model.estimators_[0].predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_member_without_a_form_gets_its_types_back_from_dicts(frame):
    seen = []

    def noted(rows):
        seen.append(list(rows.dtypes))
        return rows[["count"]]

    X = frame(
        {
            "count": np.arange(40),
            "zip": np.arange(40) % 3 + 1000,
            "size": np.arange(40, dtype=np.float32) / 7,
            "wait": np.arange(40).astype("timedelta64[us]") * 10**6,
        }
    )
    member = make_pipeline(FunctionTransformer(noted), Ridge())
    model = BlendRegressor([member], columns={"zip": "category"}).fit(X, np.arange(40) % 7)
    model.predict({"count": "3", "zip": "1002", "size": 0.5, "wait": timedelta(seconds=2)})
    assert seen[-1] == list(X.dtypes)
