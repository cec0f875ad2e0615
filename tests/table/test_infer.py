import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from blendwise import BlendRegressor, read_table
from blendwise.table.values.infer import as_table, infer_schema

ROWS = np.arange(60)
ID = "it looks like an ID"
TITLES = [f"{a} {b}" for a in ("red", "old", "tall", "new", "big", "raw") for b in "abcdefghij"]
UNCLEAR_DATES = [f"0{i % 3 + 1}/0{i % 4 + 1}/2024" for i in ROWS]


def encoded(schema, name, values):
    return schema.encode([{name: value} for value in values])[:, 0].tolist()


def fitted(X, y, members=("linear",), **settings):
    return BlendRegressor(list(members), cv=2, n_jobs=1, **settings).fit(X, y)


@pytest.mark.parametrize(
    ("name", "values", "kind", "left_out"),
    [
        ("x", ROWS / 3, "number", ""),
        *((name, ROWS, "number", "") for name in ("day", "price_index", "no_of_views", "casino")),
        *((name, ROWS * 7, "number", ID) for name in ("CustomerID", "index", "Sr. No.", "a_id")),
        ("Unnamed: 0", ROWS, "number", ID),
        ("id", ROWS + 0.5, "number", ""),
        ("shop_id", ROWS % 5, "number", ""),
        ("x", [f"k{i}" for i in ROWS], "category", ID),
        ("x", [f"ORD-{i:04}" for i in ROWS], "category", ID),
        ("x", [f"k{i // 3}" for i in ROWS], "category", "no value is in 5 rows"),
        ("x", TITLES, "text", ""),
        ("x", [f"0{i % 9}12" for i in ROWS], "category", ""),
        ("x", [f"{i % 9}.5" for i in ROWS], "number", ""),
        ("x", [f"{i},5 €" if i else "?" for i in ROWS], "number", ""),
        ("x", [i / 2 if i else "?" for i in range(60)], "number", ""),
        ("x", ["TRUE", "false"] * 30, "number", ""),
        ("x", [None if i % 3 == 0 else i % 2 == 0 for i in range(60)], "number", ""),
        ("x", [f"2024-01-{i % 28 + 1:02}" for i in ROWS], "date", ""),
        ("x", [f"{i % 28 + 1}/01/2024" for i in ROWS], "date", ""),
        ("x", [datetime.date(2024, 1, i % 28 + 1) for i in range(60)], "date", ""),
        ("x", [f"it was {i % 7} and {i} then" for i in ROWS], "text", ""),
        ("x", ["same"] * 60, "category", "it has one value"),
        ("x", ["same", None] * 30, "category", ""),
        ("x", [np.nan] * 60, "number", "it is empty"),
    ],
)
@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_a_columns_kind_and_use_are_inferred(container, name, values, kind, left_out):
    [column] = infer_schema(as_table(container({name: values})), quiet=True).columns
    assert (column.kind, column.left_out) == (kind, left_out)


def test_an_id_is_named_with_the_way_to_keep_it():
    X = pd.DataFrame({"order_no": ROWS})
    with pytest.warns(UserWarning, match='left out.*columns={"order_no": "number"}'):
        assert "order_no" not in infer_schema(X)
    assert "order_no" in infer_schema(X, columns={"order_no": "number"})


@pytest.mark.parametrize(
    ("values", "setting", "new", "expected"),
    [
        (UNCLEAR_DATES, "date:%m/%d/%Y", "01/02/1970", 1),
        (UNCLEAR_DATES, "date:%d/%m/%Y", "01/02/1970", 31),
        (["1,234", "2,345"] * 30, "number:.", "3,456", 3456),
        (["1,234", "2,345"] * 30, "number:,", "3.456", 3456),
        ([str(i % 30) for i in ROWS[1:]] * 3 + ["many"], "number", "many", np.nan),
    ],
)
def test_an_unclear_column_is_a_category_until_it_is_declared(values, setting, new, expected):
    X = pd.DataFrame({"x": values})
    with pytest.warns(UserWarning, match="read as categories.*columns="):
        assert infer_schema(X)["x"].kind == "category"
    schema = infer_schema(X, columns={"x": setting})
    np.testing.assert_equal(encoded(schema, "x", [new]), [expected])


def test_declared_kinds_override_types_and_the_schema_prints_them():
    X = pd.DataFrame({"zip": ROWS % 3, "day": 20240101 + ROWS % 9, "code": "007", "ref": [[]] * 60})
    X = X.assign(price=[f"{i},5 €" for i in ROWS], title=TITLES[:6] * 10)
    kinds = {"zip": "category", "day": "date", "code": "number", "ref": "ignore", "title": "text"}
    schema = infer_schema(X, columns=kinds)
    assert str(schema).splitlines() == [
        'Numbers (1): "price" (decimal comma, in €)',
        'Categories (1): "zip"',
        'Dates (1): "day" (%Y%m%d)',
        'Text (1): "title"',
        'Left out (it has one value): "code"',
        'Left out (it is to be ignored): "ref"',
    ]
    assert schema.encode(X)[1, [0, 1, 4]].tolist() == [1, 19724, 1.5]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"cty": "text"}, 'Did you mean "city"'),
        ({"city": "words"}, 'The kinds are "number"'),
        (["city"], "must be a dict"),
        ({"city": "number"}, "no value is a number"),
        ({"day": "date"}, "date:%d/%m/%Y"),
    ],
)
def test_a_wrong_declaration_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        infer_schema(pd.DataFrame({"city": "Oslo", "day": UNCLEAR_DATES}), columns=columns)


def test_variants_of_a_level_read_alike_in_training_and_prediction():
    schema = infer_schema(pl.DataFrame({"x": ["Oslo", "Oslo", "Ｏｓｌｏ", "Rome", "?"] * 12}))
    assert schema["x"].levels == ("Oslo", "Rome")
    assert encoded(schema, "x", ["Ｏｓｌｏ", " OSLO", "ｒｏｍｅ"]) == [0, 0, 1]


@pytest.mark.parametrize("value", ["many", "1,234", "$5"])
def test_python_refuses_a_cell_that_it_cannot_read(value):
    with pytest.raises(ValueError, match="which is not a number"):
        encoded(infer_schema(pd.DataFrame({"x": ROWS})), "x", [value])


def test_whole_numbers_as_text_are_numbers_and_a_warning_says_so():
    with pytest.warns(UserWarning, match='codes, use columns={"zip": "category"}'):
        assert infer_schema(pd.DataFrame({"zip": ["10115", "20095"] * 9}))["zip"].kind == "number"


def test_a_declared_category_stays_one():
    schema = infer_schema(pd.DataFrame({"x": pd.Categorical([3, 3, 5] * 5)}))
    assert schema["x"].levels == ("3", "5")


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D"])
def test_a_pandas_period_is_the_date_on_which_it_starts(frequency):
    periods = pd.Series([*pd.period_range("1990-01-01", periods=59, freq=frequency), pd.NaT])
    X, starts = pd.DataFrame({"when": periods}), pd.DataFrame({"when": periods.dt.start_time})
    y = np.sin(ROWS / 9)
    model = fitted(X, y)
    assert model.schema_["when"].kind == "date"
    np.testing.assert_allclose(model.predict(X), fitted(starts, y).predict(starts))


def test_a_name_used_twice_is_refused():
    with pytest.raises(ValueError, match='"a" appears more than once'):
        infer_schema(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_durations_are_seconds_and_numbered_columns_match_by_label():
    X = pl.DataFrame({"d": [datetime.timedelta(seconds=s) for s in (5, 9)], "x": [1.0, 2.0]})
    assert infer_schema(X).encode(X).tolist() == [[5, 1], [9, 2]]
    X = pd.DataFrame([[1, 2], [3, 4]])
    assert infer_schema(X).encode(X[[1, 0]]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "levels", [["1", "2", "?", "1.0"], ["Oslo", "OSLO", "Oslo ", "NA"], ["31/01/2024", "1/2/2024"]]
)
def test_an_own_encoder_keeps_its_spellings(levels):
    X, y = pd.DataFrame({"x": levels * 20}), np.arange(20 * len(levels)) % len(levels) * 1.0
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["x"])), Ridge())
    model = fitted(X, y, [("own", own)], final_estimator="mean", refit=True)
    assert not model.predictor_.foreign
    np.testing.assert_allclose(model.predict(X.to_dict("records")), own.fit(X, y).predict(X))


def test_own_members_do_not_see_an_ignored_column():
    X = pd.DataFrame({"x": np.sin(ROWS), "leak": ROWS})
    model = fitted(X, ROWS * 1.0, [("own", Ridge())], columns={"leak": "ignore"})
    assert model.score(X, ROWS) < 0.5
    assert '"leak"' in str(model.schema_)


def test_read_table_warns_of_its_notes_and_leaves_out_row_numbers(save):
    path = save(";zip;price\n1;10;1,5\n2;20;unknown\n")
    with pytest.warns(UserWarning, match="Column") as said:
        table = read_table(path, na="unknown", columns={"zip": "category"})
    assert table.to_dict(as_series=False) == {"zip": ["10", "20"], "price": [1.5, None]}
    assert table["zip"].dtype == pl.Categorical
    assert any("decimal comma" in str(each.message) for each in said)
    assert 'columns={"c1": "number"}' in str(said[-1].message)
