import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

from blendwise import BlendClassifier, BlendRegressor, load


def probabilities(table):
    return table["proba_yes"].cast(float).to_numpy()


def test_one_row_for_each_row_with_its_id_and_kept_columns_as_written(run, customers):
    new = customers[120:].with_columns(code=pl.lit("1.50"))
    new.select(reversed(new.columns)).write_csv("more.csv")
    table = run("predict churn.blend more.csv --keep code").table
    assert table.columns == ["customer_id", "code", "prediction", "proba_no", "proba_yes"]
    assert table.select("customer_id", "code").equals(new.select("customer_id", "code"))
    assert table["prediction"].to_list() == load("churn.blend").predict(new).tolist()
    np.testing.assert_allclose(probabilities(table), load("churn.blend").predict_proba(new)[:, 1])


def test_the_id_and_the_target_may_be_absent(run, customers):
    customers.drop("customer_id", "churned").write_csv("bare.csv")
    assert run("predict churn.blend bare.csv").table.columns[0] == "prediction"


def test_a_file_without_rows_gives_a_header(run, customers):
    customers.clear().write_csv("none.csv")
    assert run("predict churn.blend none.csv").out == "customer_id,prediction,proba_no,proba_yes\n"
    assert run("predict churn.blend none.csv --json").json == []


def test_intervals_are_those_of_the_loaded_model(run, customers):
    table = pl.DataFrame(run("predict spend.blend new.csv --interval 0.8 --json").json)
    expected = load("spend.blend").predict_interval(customers[120:], 0.8)
    np.testing.assert_allclose(table.select("lower", "upper"), expected)


def test_quantiles_are_those_of_the_loaded_model(run, refusal, customers):
    table = pl.DataFrame(run("predict spend.blend new.csv --quantile 0.1,0.9 --json").json)
    expected = load("spend.blend").predict_quantile(customers[120:], [0.1, 0.9])
    np.testing.assert_allclose(table.select("quantile_0.1", "quantile_0.9"), expected)
    assert "between 0 and 1" in refusal("predict spend.blend new.csv --quantile 10,90")
    assert "--quantile is for regression" in refusal("predict churn.blend new.csv --quantile 0.5")


@pytest.mark.parametrize(
    ("no", "yes"), [("-1", "+1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("01", "02"), ("0.5", "1.50")]
)
def test_classes_come_back_as_they_were_written(fit, run, customers, no, yes):
    customers.with_columns(pl.col("churned").replace({"no": no, "yes": yes})).write_csv("t.csv")
    fit(f"t.csv --target churned --task classification --positive {yes} --metric f1")
    table = run("predict model.blend t.csv").table
    assert table.columns[2:] == [f"proba_{no}", f"proba_{yes}"]
    assert set(table["prediction"]) == {no, yes}
    assert run("evaluate model.blend t.csv --json").json["verdict"]["blend_score"] > 0.6


def test_unparsed_values_and_unseen_categories_are_reported(run, customers):
    cities, ages = ["OSLO", "Rome", "Rome", None], ["31", "old", "52.5", "40"]
    customers[:4].with_columns(city=pl.Series(cities), age=pl.Series(ages)).write_csv("odd.csv")
    ended = run("predict churn.blend odd.csv --out out.parquet --json")
    [unseen] = ended.json["unseen"]
    assert (unseen["column"], unseen["count"], unseen["examples"]) == ("city", 2, ["Rome"])
    assert ended.json["unparsed"][0]["examples"] == ["old"]
    assert [line[:18] for line in ended.err.splitlines()] == [
        'Note: Column "age"',
        'Note: Column "city',
    ]
    assert pl.read_parquet("out.parquet").height == ended.json["rows"] == 4


def test_an_error_midway_leaves_the_old_output(refusal, customers, folder, monkeypatch):
    monkeypatch.setattr("blendwise.table.formats.parquet.BATCH_CELLS", 1)
    dates = pl.Series(["2020-01-31"] * 1100 + ["01/02/2020"] * 20)
    pl.concat([customers] * 7).with_columns(joined=dates).write_parquet("late.parquet")
    (folder / "out.csv").write_text("old")
    before = set(folder.iterdir())
    assert "--date-format" in refusal("predict churn.blend late.parquet --out out.csv")
    assert ((folder / "out.csv").read_text(), set(folder.iterdir())) == ("old", before)


def test_a_kept_column_cannot_hide_the_prediction(refusal, customers):
    customers.with_columns(prediction=1).write_csv("again.csv")
    assert "own column" in refusal("predict churn.blend again.csv --keep prediction")


def european(frame, path):
    text = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    path.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))


def titled(frame, path):
    path.write_text(f"Customers\n\n{frame.write_csv(separator=chr(9))}\n", encoding="utf-16")


def shouted(frame, path):
    priced = frame.with_columns(spend=pl.format("${}", "spend"), city=pl.format(" {}", "city"))
    priced.rename(lambda name: f"{name.upper()} ").write_csv(path, include_bom=True)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", european),
        ("t.txt", titled),
        ("t.csv", shouted),
        ("t.parquet", pl.DataFrame.write_parquet),
        ("t.jsonl", pl.DataFrame.write_ndjson),
        ("t.xlsx", pl.DataFrame.write_excel),
    ],
)
def test_a_table_gives_the_same_predictions_in_any_saved_form(
    fit, run, customers, folder, name, save
):
    expected = probabilities(run("predict churn.blend train.csv").table)
    save(customers[:120], folder / name)
    fit(f"{name} --target churned")
    for line in (f"churn.blend {name}", "model.blend train.csv", f"model.blend {name}"):
        np.testing.assert_allclose(probabilities(run(f"predict {line}").table), expected, atol=1e-9)


def test_columns_without_a_header_must_keep_their_places(fit, run, refusal, customers):
    table = customers.select("churned", "age", "spend", "customer_id")
    table.write_csv("bare.csv", include_header=False)
    table.drop("churned").write_csv("shifted.csv", include_header=False)
    fit("bare.csv --target c1 --no-header")
    assert run("predict model.blend bare.csv --no-header").table.height == 160
    assert "same place" in refusal("predict model.blend shifted.csv --no-header")
    assert "was read with --no-header" in refusal("predict model.blend new.csv")


def test_a_model_from_python_keeps_its_odd_categories(run, refusal, customers):
    table = customers.with_columns(pl.col("city").replace("Oslo", "?"))
    X, y = table.drop("churned"), table["churned"]
    model = BlendClassifier(["linear"], cv=2).fit(X, y)
    model.save("python.blend")
    table.write_csv("all.csv")
    predicted = run("predict python.blend all.csv").table
    np.testing.assert_allclose(probabilities(predicted), model.predict_proba(X)[:, 1])
    assert "--target" in refusal("evaluate python.blend all.csv")
    verdict = run("evaluate python.blend all.csv --target churned --json").json["verdict"]
    assert verdict["blend_score"] == pytest.approx(model.evaluate(X, y).verdict.blend_score)


def test_a_model_fitted_on_an_array_takes_columns_by_position(run, refusal, regression):
    X, y = regression
    model = BlendRegressor(["linear"], cv=2).fit(X, y)
    model.save("array.blend")
    pl.DataFrame({"y": y, **dict(zip("abcdef", X.T, strict=True))}).write_csv("array.csv")
    predicted = run("predict array.blend array.csv --keep y").table["prediction"].cast(float)
    np.testing.assert_allclose(predicted, model.predict(X))
    assert run("evaluate array.blend array.csv --target y --json").json["rows"] == len(y)
    assert "by position" in refusal("predict array.blend array.csv")


def test_a_model_with_code_opens_only_with_trust(run, refusal, customers):
    model = BlendClassifier([GaussianNB()], cv=2).fit(customers[["age"]], customers["churned"])
    with pytest.warns(UserWarning, match="array form"):
        model.save("own.blend")
    for line in ("predict {} new.csv", "evaluate {} new.csv --target churned", "report {}"):
        assert "add --trust" in refusal(line.format("own.blend"))
        assert run(line.format("own.blend") + " --trust").out


def test_evaluate_uses_the_weights_of_training_where_the_file_has_them(fit, run, customers):
    table = customers.with_columns(w=pl.int_range(pl.len()) % 4)
    table.write_csv("w.csv")
    fit("w.csv --target spend --weight w --time joined")
    errors = load("model.blend").predict(table) - table["spend"].to_numpy()
    results = run("evaluate model.blend w.csv --metric mae --json").json
    expected = np.average(np.abs(errors), weights=table["w"])
    assert (results["rows"], results["verdict"]["blend_score"]) == (120, pytest.approx(expected))
    assert "scored without --weight" in run("evaluate model.blend new.csv").err


def test_json_has_null_where_one_row_gives_no_interval(run, customers):
    customers[:1].write_csv("one.csv")
    assert run("evaluate spend.blend one.csv --json").json["verdict"]["interval"] == [None, None]


def test_evaluate_orders_rows_by_any_column_of_dates_or_numbers(run, customers):
    stamps = pl.col("joined").dt.epoch("s")
    customers.with_columns(day=pl.col("joined").dt.strftime("%d/%m/%Y"), stamp=stamps).write_csv(
        "times.csv"
    )
    plain, *ordered = (
        run(f"evaluate spend.blend times.csv {option} --json").json["leaderboard"]
        for option in ("", "--time joined", "--time day", "--time stamp")
    )
    assert plain != ordered[0] == ordered[1] == ordered[2]


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Float64, pl.Int8])
def test_typed_classes_keep_their_values(fit, run, customers, dtype):
    table = customers.with_columns((pl.col("churned") == "yes").cast(dtype))
    table.write_parquet("typed.parquet")
    table.write_csv("typed.csv")
    fit("typed.parquet --target churned --test typed.csv --oof-out oof.csv")
    run("predict model.blend typed.parquet --out out.parquet")
    assert (pl.read_parquet("out.parquet")["prediction"] == table["churned"]).mean() > 0.6
    assert run("combine oof.csv --truth typed.parquet --target churned --json").json["rows"] == 160


def test_names_are_never_taken_for_patterns(fit, run, customers):
    names = {"customer_id": "^id$", "city": "*", "churned": "^流失$", "age": "a, b"}
    customers.rename(names).with_columns(w=pl.int_range(pl.len()) % 5).write_csv("odd.csv")
    fit("odd.csv --target ^流失$ --id ^id$ --categorical * --weight w --test odd.csv")
    table = run("predict model.blend odd.csv --keep * --keep 'a, b'").table
    assert table.columns[:3] == ["^id$", "*", "a, b"]
