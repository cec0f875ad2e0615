import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from blendwise.table.values.infer import as_table, infer_schema

ROWS = np.arange(60)


@pytest.mark.parametrize(
    ("name", "values", "kind", "left_out"),
    [
        ("x", ROWS / 3, "number", ""),
        ("x", ROWS, "number", ""),
        ("CustomerID", ROWS * 7, "number", "it looks like an ID"),
        ("shop_id", ROWS % 5, "number", ""),
        ("x", [f"k{i}" for i in ROWS], "category", "it looks like an ID"),
        ("x", [f"0{i % 9}12" for i in ROWS], "category", ""),
        ("x", [f"{i % 9}.5" for i in ROWS], "number", ""),
        ("x", [None if i % 3 == 0 else i % 2 == 0 for i in range(60)], "number", ""),
        ("x", [f"2024-01-{i % 28 + 1:02}" for i in ROWS], "date", ""),
        ("x", [datetime.date(2024, 1, i % 28 + 1) for i in range(60)], "date", ""),
        ("x", [f"it was {i % 7} and {i} then" for i in ROWS], "text", ""),
        ("x", ["same"] * 60, "category", "it has one value"),
        ("x", ["same", None] * 30, "category", ""),
        ("x", [np.nan] * 60, "number", "it is empty"),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_kinds_of_column(frame, name, values, kind, left_out):
    [column] = infer_schema(as_table(frame({name: values}))).columns
    assert (column.kind, column.left_out) == (kind, left_out)


def test_a_declared_category_stays_one():
    schema = infer_schema(pd.DataFrame({"x": pd.Categorical([3, 3, 5])}))
    assert schema["x"].levels == ("3", "5")


def test_a_name_used_twice_is_refused():
    with pytest.raises(ValueError, match='"a" appears more than once'):
        infer_schema(pd.DataFrame([[1, 2]], columns=["a", "a"]))
