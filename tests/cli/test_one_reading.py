"""One table gives one model and one answer, whatever holds it and whichever front fits it."""

import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from blendwise import BlendRegressor, load, read_table

ROWS = 80
NUMBER_STYLES = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "decimal comma": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    "accounting": lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})",
    "percent": "{:.2f}%".format,
}
DATE_STYLES = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y", "%b %d, %Y")
CITIES = ("Oslo", "Oslo", "Oslo", "OSLO ", "Ｏｓｌｏ", "Rome", "Rome", "rome", "Lima", "Lima")


def table_of_text(seed, number_style, date_style, gap):
    rng = np.random.default_rng(seed)
    amounts, days = rng.normal(1000, 2000, ROWS), rng.integers(0, 900, ROWS)
    cells = {
        "amount": list(map(NUMBER_STYLES[number_style], amounts)),
        "day": [(datetime(2021, 1, 1) + timedelta(int(d))).strftime(date_style) for d in days],
        "city": rng.choice(CITIES, ROWS).tolist(),
        "member": rng.choice(["true", "false"], ROWS).tolist(),
        "remark": [" ".join(rng.choice(["good", "Bad", "ｌａｔｅ", "ok"], 4)) for _ in days],
    }
    for values in cells.values():
        values[rng.integers(ROWS)] = gap
    return pl.DataFrame(cells), (amounts / 2000 + days / 300 + rng.normal(size=ROWS)).round(4)


@settings(
    max_examples=8,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    seed=st.integers(0, 1000),
    number_style=st.sampled_from(list(NUMBER_STYLES)),
    date_style=st.sampled_from(DATE_STYLES),
    gap=st.sampled_from(["?", "N/A", "", None]),
)
def test_every_container_and_front_agree(run, seed, number_style, date_style, gap):
    X, y = table_of_text(seed, number_style, date_style, gap)
    X.with_columns(y=y).write_csv("table.csv")
    with warnings.catch_warnings(action="ignore"):
        typed = read_table("table.csv").drop("y")
    tables = [X, pd.DataFrame(X.to_dicts()), X.to_dicts(), typed]
    run("fit table.csv --target y --members linear --folds 2 --jobs 1 --out 0.blend")
    for number, table in enumerate(tables, 1):
        BlendRegressor(["linear"], cv=2, n_jobs=1).fit(table, y).save(f"{number}.blend")

    expected = load("0.blend").predict(typed)
    assert np.corrcoef(expected, y)[0, 1] > 0.5
    for number in range(len(tables) + 1):
        model = load(f"{number}.blend")
        # A model that was fitted on typed columns never saw how their text is written.
        for table in [typed] if number == len(tables) else [*tables, X.row(0, named=True)]:
            predicted = model.predict(table)
            np.testing.assert_allclose(predicted, expected[: len(predicted)], atol=1e-9)
        from_file = run(f"predict {number}.blend table.csv").table["prediction"]
        np.testing.assert_allclose(from_file.cast(float), expected, atol=1e-5)


def test_options_declare_kinds_and_row_numbers_are_left_out(fit):
    rows = np.arange(ROWS)
    sizes = ["many" if row == 9 else str(row % 30) for row in rows]
    table = {"size": sizes, "day": 20240101 + rows % 20, "tag": ["a b", "a c"] * 40, "y": rows / 7}
    pd.DataFrame(table).to_csv("table.csv")
    printed = fit("table.csv --target y --number size --date day --text tag").out
    kinds = {name: column.kind for name, column in load("model.blend").schema_.items()}
    assert kinds == {"size": "number", "day": "date", "tag": "text"}
    assert 'To learn from it, use --number "c1".' in printed


def test_a_loaded_model_uses_the_files_decimal_mark_and_missing_values(fit):
    rows = np.arange(ROWS)
    pd.DataFrame({"x": rows * 50.5, "y": rows / 7}).to_csv(
        "t.csv", sep=";", decimal=",", index=False
    )
    fit("t.csv --target y --na -999 --na unknown")
    schema = load("model.blend").schema_
    cells = ["1.234", 1.234, "1,5", "-999", -999, "Unknown"]
    read = schema.encode([{"x": cell} for cell in cells])[:, 0]
    np.testing.assert_equal(read, [1234, 1.234, 1.5, np.nan, np.nan, np.nan])
    assert np.isnan(schema.encode(pd.DataFrame({"x": [-999.0]}))).all()


def test_a_declared_date_may_be_a_spreadsheets_day_number(run, fit):
    days, y = np.arange(ROWS) * 3, np.sin(np.arange(ROWS) / 9)
    numbered = pl.DataFrame({"day": 45292 + days, "y": y})  # From 1 January 2024.
    dated = numbered.with_columns(day=np.datetime64("2024-01-01") + days)
    numbered.write_csv("numbered.csv")
    expected = BlendRegressor(["linear"], cv=2).fit(dated[["day"]], y).predict(dated)

    assert "read numbers as spreadsheet dates" in fit("numbered.csv --target y --date day").out
    from_file = run("predict model.blend numbered.csv").table["prediction"].cast(float)
    np.testing.assert_allclose(from_file, expected, atol=1e-6)
    declared = BlendRegressor(["linear"], cv=2, columns={"day": "date"}).fit(numbered[["day"]], y)
    for model in (declared, load("model.blend")):
        for table in (numbered, numbered.cast(pl.String), dated):
            np.testing.assert_allclose(model.predict(table), expected, atol=1e-6)
