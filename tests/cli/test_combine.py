import numpy as np
import polars as pl
import pytest

from blendwise import blend_predictions

COMBINE = "combine a.csv b.csv --truth train.csv --target spend --id customer_id"


@pytest.fixture
def members(customers):
    """Two members' files for the training rows and for the new rows."""
    rng, frames = np.random.default_rng(1), {}
    for name in "ab":
        noisy = customers["spend"] + rng.normal(0, 10, 160)
        frames[name] = customers.select("customer_id", prediction=noisy)
        frames[name][:120].write_csv(f"{name}.csv")
        frames[name][120:].write_csv(f"{name}_test.csv")
    return frames


def test_rows_join_by_id_in_any_order(run, members):
    expected = run(f"{COMBINE} --json").json
    members["b"][:120].reverse().write_csv("b.csv")
    assert run(f"{COMBINE} --json").json == expected
    assert expected["verdict"]["outcome"] == "better"


@pytest.mark.parametrize(
    ("rows", "message"), [([*range(120), 7], "duplicate ID"), (range(119), "missing 1 ID")]
)
def test_a_duplicate_or_missing_id_is_refused(refusal, members, rows, message):
    members["b"][list(rows)].write_csv("b.csv")
    assert message in refusal(COMBINE)


def test_test_files_are_paired_and_blended_as_in_python(run, members, customers):
    members["b"][120:].reverse().write_csv("b_test.csv")
    ended = run(f"{COMBINE} --apply b_test.csv --apply a_test.csv")
    held_out, new = (
        {name: frame["prediction"][rows].to_numpy() for name, frame in members.items()}
        for rows in (slice(120), slice(120, None))
    )
    expected = blend_predictions(held_out, customers["spend"][:120]).predict(new)
    assert ended.table["customer_id"].equals(customers["customer_id"][120:])
    np.testing.assert_allclose(ended.table["prediction"].cast(float), expected)
    assert "Paired a.csv with a_test.csv." in ended.err
    listed = run(f"{COMBINE} --apply a_test.csv b_test.csv --json").json["predictions"]
    np.testing.assert_allclose([row["prediction"] for row in listed], expected)


def test_an_unclear_pairing_is_refused(refusal, members):
    assert "belongs to b.csv" in refusal(f"{COMBINE} --apply a_test.csv new.csv")


def test_a_duplicate_member_is_flagged(run, members):
    members["a"][:120].write_csv("b.csv")
    ended = run(f"{COMBINE} --max-members 1 --json")
    assert 'Note: "b" is a duplicate of "a"' in ended.err
    assert len(ended.json["flags"]) == np.count_nonzero(list(ended.json["weights"].values())) == 1


@pytest.mark.parametrize(
    ("table", "fitting"),
    [
        ("--target churned", "--folds 2"),
        ("--target churned --id city", "--holdout 0.4"),
        ("--target stars", "--folds 2"),
        ("--target stars", "--folds 2 --task regression"),
        ("--target c6 --no-header", "--holdout 0.4"),
    ],
)
def test_combine_reads_what_fit_writes(run, customers, table, fitting):
    stars = (pl.col("spend") // 50).clip(1, 3).cast(int)
    gaps = pl.when(pl.int_range(pl.len()) % 11 > 0)
    frame = customers.with_columns(gaps.then("churned"), spend=stars).rename({"spend": "stars"})
    frame.write_csv("t.csv", include_header="--no-header" not in table)
    fitted = run(f"fit t.csv {table} {fitting} --members linear,knn --oof-out oof.csv --json").json
    combined = run(f"combine oof.csv --truth t.csv {table.split(' --id')[0]} --json").json
    assert (combined["task"], combined["rows"]) == (fitted["task"], fitted["held_out"]["rows"])
    scores = [{e["name"]: e["score"] for e in each["leaderboard"]} for each in (fitted, combined)]
    for name in ("linear", "knn"):
        assert scores[1][name] == pytest.approx(scores[0][name])


def test_arrays_of_one_class_give_labels_and_probabilities(run, customers):
    rng, churned = np.random.default_rng(2), (customers["churned"] == "yes").to_numpy()
    for name in "ab":
        probabilities = 1 / (1 + np.exp(1 - 2 * churned + rng.normal(size=160)))
        np.save(f"oof_{name}.npy", probabilities[:120])
        np.save(f"test_{name}.npy", probabilities[120:])
    files = "oof_a.npy oof_b.npy --apply test_a.npy test_b.npy --out blend.csv"
    assert "roc_auc" in run(f"combine {files} --truth train.csv --target churned --metric auc").out
    table = pl.read_csv("blend.csv")
    assert table.columns == ["prediction", "proba_no", "proba_yes"]
    assert (table["prediction"] == customers["churned"][120:]).mean() > 0.7


def test_one_member_is_said_to_be_rescaled_and_its_key_is_kept(run, customers):
    scaled = customers.select("city", "joined", spend=pl.col("spend") * 1.3)
    scaled[:120].select(oof="spend").write_csv("oof.csv")
    scaled[120:].write_csv("test.csv")
    command = "combine oof.csv --truth train.csv --target spend --apply test.csv"
    ended = run(command)
    assert 'one member, "oof", and rescales' in ended.err
    assert ended.table.columns == ["city", "joined", "prediction"]
    assert ended.table["prediction"].cast(float).mean() < 0.9 * scaled["spend"][120:].mean()
    ended = run(f"{command} --combiner mean")
    assert "rescales" not in ended.err
    np.testing.assert_allclose(ended.table["prediction"].cast(float), scaled["spend"][120:])


def test_estimated_grades_become_classes_for_a_metric_of_classes(run):
    rng = np.random.default_rng(3)
    grades = rng.integers(1, 5, 200)
    pl.DataFrame({"grade": grades}).write_csv("truth.csv")
    np.save("a.npy", grades + rng.normal(0, 0.4, 200))
    pl.DataFrame({"grade": grades + rng.normal(0, 0.4, 200)}).write_csv("b.csv")
    command = "combine a.npy b.csv --truth truth.csv --target grade --json"
    assert run(command).json["task"] == "regression"
    results = run(f"{command} --metric qwk").json
    assert results["classes"] == [1, 2, 3, 4]
    assert min(entry["score"] for entry in results["leaderboard"]) > 0.8


def test_margins_are_calibrated_as_in_python(run, customers):
    rng, churned = np.random.default_rng(2), (customers["churned"] == "yes").to_numpy()
    margins = {name: 2 * churned - 1 + rng.normal(size=160) for name in "ab"}
    margins["b"][120:] = rng.random(40)
    for name, values in margins.items():
        pl.DataFrame({"score": values[:120]}).write_csv(f"{name}.csv")
        pl.DataFrame({"score": values[120:]}).write_csv(f"{name}_test.csv")
    ended = run(
        "combine a.csv b.csv --truth train.csv --target churned --apply a_test.csv b_test.csv"
    )
    assert 'Calibrated the scores of "a", "b"' in ended.err
    blend = blend_predictions({name: v[:120] for name, v in margins.items()}, churned[:120])
    expected = blend.predict_proba({name: v[120:] for name, v in margins.items()})
    np.testing.assert_allclose(ended.table["proba_yes"].cast(float), expected[:, 1])


def test_the_probability_of_the_other_class_is_flagged(run, customers):
    churned = (customers["churned"] == "yes").to_numpy()[:120]
    noise = np.random.default_rng(2).random((2, 120)) * 0.7
    np.save("a.npy", 0.3 * churned + noise[0])
    np.save("b.npy", 0.3 * ~churned + noise[1])
    [flag] = run("combine a.npy b.npy --truth train.csv --target churned --json").json["flags"]
    assert flag == '"b" does worse than chance as the probability of "yes". Is it that of "no"?'


def test_the_truths_other_columns_may_hold_anything(run, members, customers):
    expected = run(f"{COMBINE} --json").json["leaderboard"]
    messy = pl.Series([*map(str, range(119)), "see above"])
    customers[:120].with_columns(age=messy, joined=pl.lit("01/02/2024")).write_csv("train.csv")
    assert run(f"{COMBINE} --json").json["leaderboard"] == expected
