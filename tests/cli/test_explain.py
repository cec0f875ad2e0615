from pathlib import Path

import numpy as np
import polars as pl
import pytest

from blendwise import load
from blendwise.runtime.kernels import compiling

FORMAT_1 = Path(__file__).parent.parent / "runtime" / "format_1_command_line"


def test_reasons_are_the_strongest_columns_with_their_values(run):
    table = run("predict churn.blend new.csv --reasons 2").table
    assert table.columns[-2:] == ["reason_1", "reason_2"]
    new = pl.read_csv("new.csv")
    explanation = load("churn.blend").explain(new)
    for row, reason in enumerate(table["reason_1"]):
        column = np.abs(explanation.values[row]).argmax()
        name, value = explanation.columns[column], new[explanation.columns[column]][row]
        direction = "raises" if explanation.values[row, column] > 0 else "lowers"
        assert reason.startswith(f"{name} is ")
        assert str(value).removesuffix(".0") in reason
        assert reason.endswith(f'which {direction} the chance that churned is "yes"')


def test_reasons_name_gaps_and_new_levels_and_stop_at_the_models_columns(run):
    Path("odd.csv").write_text("age,city,joined\n,Atlantis,2021-03-04\n")
    table = run("predict spend.blend odd.csv --reasons 99").table
    assert table.columns == ["prediction", "reason_1", "reason_2", "reason_3"]
    facts = {reason.split(", which")[0] for reason in table.row(0)[1:]}
    assert facts == {"age is missing", 'city is "Atlantis"', "joined is 2021-03-04"}


def test_a_reason_is_never_a_formula(run, fit, customers):
    customers.select("spend", pl.col("age").alias("=1+cmd()")).write_csv("formula.csv")
    fit("formula.csv --target spend --out formula.blend")
    reasons = run("predict formula.blend formula.csv --reasons 1").table["reason_1"]
    assert reasons.str.starts_with("'=1+cmd() is ").all()


def test_a_model_of_format_1_gives_reasons_against_a_background(run, refusal):
    command = f"predict {FORMAT_1 / 'model.blend'} {FORMAT_1 / 'new.csv'}"
    assert "add --background" in refusal(f"{command} --reasons 1")
    assert "Add --reasons" in refusal(f"{command} --background new.csv")
    table = run(f"{command} --reasons 1 --background {FORMAT_1 / 'new.csv'}").table
    assert table["reason_1"].str.contains("which (raises|lowers)").all()


@pytest.fixture
def uncompiled():
    """Compiled loops round differently, and take over whenever earlier work has earned them."""
    with compiling(at_once=False):
        yield


@pytest.mark.usefixtures("uncompiled")
def test_subgroups_match_the_rows_that_have_a_target(run, customers):
    new = customers[120:].with_columns(
        region=pl.Series(["NA", " EU", "EU", None] * 10),
        churned=pl.when(pl.int_range(40) > 2).then("churned"),
    )
    new.write_csv("regions.csv")
    results = run("evaluate churn.blend regions.csv --by REGION --json").json
    assert results["by"] == "region"
    subgroups = {each["value"]: each for each in results["subgroups"]}
    assert {key: each["rows"] for key, each in subgroups.items()} == {"EU": 18, "NA": 9, None: 10}
    new.filter(region="NA").write_csv("one.csv")
    assert (
        subgroups["NA"]["leaderboard"]
        == run("evaluate churn.blend one.csv --json").json["leaderboard"]
    )
    names = [measure["name"] for measure in subgroups["NA"]["measures"]]
    assert names == ["flag_rate", "precision", "recall"]


@pytest.mark.parametrize(("model", "word"), [("churn", "flagged"), ("spend", "coverage")])
def test_subgroups_of_an_input_are_printed_and_reported(run, model, word):
    text = run(f"evaluate {model}.blend new.csv --by city --report page.html").out
    page = Path("page.html").read_text(encoding="utf-8").partition('id="subgroups"')[2]
    for output in (text, page):
        assert all(each in output for each in ("Málaga", "Oslo", "Pune", word))


def test_an_absent_column_is_named(refusal):
    assert 'Column "town" is not in' in refusal("evaluate churn.blend new.csv --by town")


def test_directions_hold_even_against_the_table(fit, refusal):
    fit("train.csv --target churned --decreasing AGE --increasing spend --out model.blend")
    rows = [{"age": age, "city": "Oslo", "joined": "2021-01-01", "spend": 90} for age in range(99)]
    assert np.diff(load("model.blend").predict_proba(rows)[:, 1]).max() <= 0
    command = "fit train.csv --target churned --out model.blend"
    assert "both" in refusal(f"{command} --increasing spend,AGE --decreasing age")
