import numpy as np
import polars as pl
import pytest

from blendwise import load


def test_quantiles(run, refusal, customers):
    table = pl.DataFrame(run("predict spend.blend new.csv --quantile 0.1,0.9 --json").json)
    expected = load("spend.blend").predict_quantile(customers[120:], [0.1, 0.9])
    np.testing.assert_allclose(table.select("quantile_0.1", "quantile_0.9"), expected)
    assert "between 0 and 1" in refusal("predict spend.blend new.csv --quantile 10,90")
    assert "--quantile is for regression" in refusal("predict churn.blend new.csv --quantile 0.5")


def test_costs_set_the_threshold_and_the_leaderboard(fit, customers):
    labels = pl.col("churned").replace({"yes": "left, for good", "no": "a=b"})
    customers.with_columns(labels).write_csv("t.csv")
    options = "--positive 'left, for good' --cost 'left, for good,a=b=9' --json"
    results = fit(f"t.csv --target churned {options}").json
    assert (results["metric"], results["threshold"]) == ("cost", pytest.approx(0.1))
    assert results["verdict"]["baseline_score"] == pytest.approx(
        (customers["churned"] == "no").mean()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("churned --cost yes=5", "expected TRUE,PREDICTED=COST"),
        ("churned --cost yes,no=high", 'a number after "="'),
        ("churned --cost yes,maybe=5", 'two of the classes "no", "yes"'),
        ("churned --cost yes,no=5 --metric f1", "leave out --metric"),
        ("spend --cost yes,no=5", "--cost needs classes"),
    ],
)
def test_wrong_costs_are_named(refusal, options, message):
    assert message in refusal(f"fit train.csv --target {options}")
