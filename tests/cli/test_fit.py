import numpy as np
import polars as pl
import pytest

from blendwise import BlendClassifier, load


def test_fit_says_what_it_understood_and_then_the_verdict(fit, customers):
    gaps = pl.when(pl.int_range(pl.len()) >= 3).then("churned")
    customers.with_columns(churned=gaps, shop=1).write_csv("gaps.csv")
    ended = fit("gaps.csv --target Churned --drop spend")
    lines = ended.out.splitlines()
    assert lines[0] == "Read 160 rows from gaps.csv."
    assert lines[2:9] == [
        "Task: classification, because the target holds labels.",
        'Numbers (1): "age"',
        'Categories (1): "city"',
        'Dates (1): "joined"',
        'Left out (it looks like an ID): "customer_id"',
        'Left out (it has one value): "shop"',
        'Left out (named by --drop): "spend"',
    ]
    assert "Note: Left out 3 rows without a target." in lines
    assert lines[-4:] == [
        str(load("model.blend").verdict_),
        "",
        'The positive class is "yes", predicted from a probability of 0.5.',
        "Wrote the model to model.blend.",
    ]
    assert ended.err == ""


def test_the_model_is_the_one_that_python_fits(customers):
    X, y = customers.drop("churned"), customers["churned"]
    model = BlendClassifier(["linear"], cv=2).fit(X[:120], y[:120])
    np.testing.assert_allclose(load("churn.blend").predict_proba(X), model.predict_proba(X))


def test_columns_with_a_role_are_not_features_except_time(fit, customers):
    rows = pl.int_range(pl.len())
    customers.with_columns(shop=rows // 4, w=rows % 3, zip=rows % 5).write_csv("roles.csv")
    roles = "--id customer_id --group shop --weight w --time joined --categorical zip"
    results = fit(f"roles.csv --target churned {roles} --drop spend,city --json").json
    kinds = {name: column.kind for name, column in load("model.blend").schema_.items()}
    assert results["columns"] == kinds == {"age": "number", "joined": "date", "zip": "category"}
    assert "Left out 54 rows of zero weight." in results["notes"]


def test_time_orders_the_splits(run, customers):
    run("fit train.csv --target spend --time joined --members linear --holdout 0.3 --oof-out o.csv")
    held = np.isin(np.arange(120), pl.read_csv("o.csv")["row"])
    joined = customers["joined"][:120]
    assert joined.filter(held).min() > joined.filter(~held).max()


def test_groups_stay_together(run, customers):
    customers.with_columns(shop=pl.int_range(pl.len()) // 8).write_csv("g.csv")
    run("fit g.csv --target spend --group shop --members linear --holdout 0.3 --oof-out o.csv")
    assert set((pl.read_csv("o.csv")["row"] // 8).unique_counts()) == {8}


def test_a_dropped_column_may_hold_anything(fit, refusal, customers):
    messy = [*map(str, range(159)), "see above"]
    customers.with_columns(remark=pl.Series(messy)).write_csv("messy.csv")
    assert "see above" in refusal("fit messy.csv --target churned")
    assert "remark" in fit("messy.csv --target churned --drop remark --json").json["left_out"]


def test_a_few_whole_numbers_are_classes_unless_told_otherwise(fit, customers):
    customers.with_columns(spend=(pl.col("spend") // 50).clip(1, 3)).write_csv("stars.csv")
    assert "use --task regression" in fit("stars.csv --target spend").out
    assert fit("stars.csv --target spend --task regression --json").json["metric"] == "rmse"


def test_test_rows_decide_and_equal_evaluate(fit, run):
    results = fit("train.csv --target churned --test new.csv --metric roc_auc --json").json
    assert results["scored_on"] == "test"
    assert results["verdict"] == run("evaluate model.blend new.csv --json").json["verdict"]
    assert results["verdict"] != results["held_out"]["verdict"]
    assert load("model.blend").metadata.importance.on_training_rows is False


@pytest.mark.parametrize("target", ["churned", "spend"])
def test_the_textbook_recipe_runs_on_a_mixed_table(run, customers, target):
    gaps = pl.when(pl.int_range(pl.len()) % 9 > 0)
    customers.with_columns(gaps.then("age"), gaps.then("city")).write_csv("gaps.csv")
    recipe = "--members random_forest,svm,knn --combiner logistic --holdout 0.3"
    ended = run(f"fit gaps.csv --target {target} {recipe} --json")
    assert ended.json["held_out"]["rows"] == 48
    assert [member.name for member in load("model.blend").members] == recipe.split()[1].split(",")
    assert ("linear regression takes the place" in ended.err) == (target == "spend")


def test_a_threshold_applies_to_the_positive_class(fit, run):
    assert '"no", predicted from a probability of 0.8' in (
        fit("train.csv --target churned --positive no --threshold 0.8").out
    )
    table = run("predict model.blend new.csv").table
    assert ((table["prediction"] == "no") == (table["proba_no"].cast(float) >= 0.8)).all()


def test_a_spent_time_limit_still_gives_a_model_but_skips_importance(fit):
    fit("train.csv --target churned --time-limit 0.001")
    assert load("model.blend").metadata.importance is None
    assert load("churn.blend").metadata.importance


def test_the_report_is_the_same_from_fit_and_from_the_file(fit, run, folder):
    fit("train.csv --target churned --report first.html")
    assert run("report model.blend --json").json == {"report": "report.html"}
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "churned" in page
    assert page == (folder / "first.html").read_text(encoding="utf-8")


def test_the_model_outlives_a_failed_report(refusal, monkeypatch):
    def fail(model, path):
        raise OSError(28, "No space left on device", path)

    monkeypatch.setattr("blendwise.report.page.write_report", fail)
    message = refusal("fit train.csv --target churned --members linear --report r.html")
    assert "r.html: No space left on device." in message
    assert load("model.blend").classes == ("no", "yes")


def test_compare_scores_members_blending_and_stacking(run):
    results = run("compare train.csv --target churned --members linear --folds 2 --json").json
    names = {method["name"] for method in results["methods"]}
    assert names == {"linear", "blending", "blending + refit", "stacking"}
    assert results["test_rows"] == 30


@pytest.mark.parametrize(
    ("rare", "common", "options", "positive"),
    [
        ("churned", "stayed", "", "churned"),
        ("churned", "stayed", "--positive stayed", "stayed"),
        ("stayed", "churned", "", "stayed"),
        ("no", "yes", "", "yes"),
        ("0", "1", "", "1"),
    ],
)
def test_the_class_to_find_is_a_yes_or_else_the_rare_one(fit, rare, common, options, positive):
    labels = np.where(np.arange(200) % 10, common, rare)
    pl.DataFrame({"x": np.random.default_rng(0).random(200), "y": labels}).write_csv("t.csv")
    out = fit(f"t.csv --target y {options}").out
    assert f'The positive class is "{positive}"' in out
    assert ("--metric f1" in out) == (positive == rare)


def test_na_among_codes_stays_a_category_and_a_group(fit, run):
    codes = np.resize(["NA", "EU", "AS", "AF"], 80)
    pl.DataFrame({"area": codes, "g": np.sort(codes), "y": 9.5 * (codes == "NA")}).write_csv(
        "t.csv"
    )
    fit("t.csv --target y --group g")
    predicted = run("predict model.blend t.csv").table["prediction"].cast(float)
    assert predicted[0] > 8
    assert run("evaluate model.blend t.csv --json").json["rows"] == 80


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
