import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def sample(customers):
    """The new rows' IDs in another order, saved with a placeholder for each."""
    sample = customers[120:].reverse().select("customer_id", churned=0.5)
    sample.write_csv("sample.csv")
    return sample


def test_from_zipped_tables_to_a_submission_that_matches_its_sample(run, fit, sample, customers):
    for name in ("train", "new", "sample"):
        with zipfile.ZipFile(f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(f"{name}.csv")
    fit("train.zip --target churned")
    run("predict model.blend new.zip --submission sample.zip --out submission.csv")
    written = pl.read_csv("submission.csv", schema=sample.schema)
    assert Path("submission.csv").read_text().startswith("customer_id,churned\n00159,0.")
    assert written["customer_id"].equals(sample["customer_id"])
    expected = run("predict churn.blend new.csv").table["proba_yes"].cast(float).reverse()
    np.testing.assert_allclose(written["churned"], expected)
    assert (
        (written["churned"] > 0.5) == (customers["churned"][120:].reverse() == "yes")
    ).mean() > 0.7


def test_combine_fills_a_sample(run, sample, customers):
    rng, churned = np.random.default_rng(2), (customers["churned"] == "yes").to_numpy()
    for name in "ab":
        probabilities = 1 / (1 + np.exp(1 - 2 * churned + rng.normal(size=160)))
        frame = customers.select("customer_id", p=probabilities)
        frame[:120].write_csv(f"{name}.csv")
        frame[120:].write_csv(f"{name}_test.csv")
    command = "combine a.csv b.csv --truth train.csv --target churned --apply a_test.csv b_test.csv"
    plain = run(command).table.reverse()
    for more, column in [("", "proba_yes"), ("--submit labels", "prediction")]:
        filled = run(f"{command} --submission sample.csv {more}").table
        assert filled.equals(plain.select("customer_id", churned=column))


def test_ids_that_look_like_formulas_stay_as_the_sample_has_them(run, customers):
    rows = customers[120:].with_columns(customer_id="-x_" + pl.col("customer_id"))
    rows.write_csv("new.csv")
    rows.select("customer_id", spend=0).write_csv("sample.csv")
    filled = run("predict spend.blend new.csv --submission sample.csv").table
    assert filled["customer_id"].equals(rows["customer_id"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train.csv --submission sample.csv", 'has 120 IDs, such as "00000"'),
        ("new.csv --submission sample.csv --out sample.csv", "also an input"),
        ("new.csv --submission sample.csv --keep city", "--keep cannot add any"),
        ("new.csv --submit labels", "with --submission"),
    ],
)
def test_a_wrong_submission_is_refused(arguments, message, refusal, sample):
    assert message in refusal(f"predict churn.blend {arguments}")
