import polars as pl
import pytest

from blendwise.runtime.messages import on_command_line
from blendwise.table.prediction_files.submission import Predicted, Submission

IDS = {"id": ["b", "a"]}
VALUES = pl.DataFrame({**IDS, "prediction": [2.5, 1.5]})
THREE = pl.DataFrame(
    {**IDS, "prediction": ["z", "x"], "proba_x": [0.1, 0.5], "proba_w": [0.2, 0.3]}
).with_columns(proba_z=pl.Series([0.7, 0.2]))


def two(first, second):
    """Row "a" is of the first class, and row "b" of the second."""
    probabilities = {f"proba_{first}": [0.25, 0.9], f"proba_{second}": [0.75, 0.1]}
    return pl.DataFrame({**IDS, "prediction": [second, first], **probabilities})


@pytest.fixture
def fill(save):
    """Fill a sample in, and give it as CSV with the notes."""

    def fill(sample, predictions, classes=None, own_id=None, submit=None, **model):
        available = predictions.columns[: predictions.columns.index("prediction")]
        predicted = Predicted("y", classes, **model)
        submission = Submission(save(sample, "sample.csv"), predicted, available, own_id, submit)
        filled = submission.filled(predictions, "test.csv")
        return filled.write_csv(), " ".join(map(on_command_line, submission.notes))

    return fill


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("ID,Y\na,0\nb,0\n", "ID,Y\na,1.5\nb,2.5\n"),
        ("price,id\n7.1,a\n8.2,b\n", "price,id\n1.5,a\n2.5,b\n"),
        ("id,price\na,\nb,\n", "id,price\na,1.5\nb,2.5\n"),
        (",id,y\n0,a,0\n1,b,0\n", '"",id,y\n0,a,1.5\n1,b,2.5\n'),
        ("id;y;\na;0,0;\nb;0,0;\n", "id,y\na,1.5\nb,2.5\n"),
    ],
)
def test_values_follow_the_samples_columns_and_rows(sample, expected, fill):
    assert fill(sample, VALUES)[0] == expected


@pytest.mark.parametrize(
    ("classes", "shown", "options", "expected"),
    [
        ([0, 1], "0.5 0.5", {}, "0.1 0.75"),
        ([0, 1], "0.0 0.0", {}, "0.1 0.75"),
        ([0, 1], "1 0", {"metric": "roc_auc"}, "0 1"),
        ([0, 1], "0 0", {}, "0 1"),
        ([0, 1], "0 0", {"metric": "roc_auc"}, "0.1 0.75"),
        ([0, 1], "0 0", {"submit": "probabilities"}, "0.1 0.75"),
        ([0, 1], "0.5 0.5", {"submit": "labels"}, "0 1"),
        (["bad", "good"], "0.5 0.5", {"positive": 0}, "0.9 0.25"),
        (["no", "yes"], "No Yes", {}, "No Yes"),
        (["no", "yes"], "no no", {"metric": "roc_auc"}, "no yes"),
        (["no", "yes"], "1 0", {}, "0 1"),
        (["no", "yes"], "0 0", {}, "0.1 0.75"),
        ([False, True], "False False", {}, "False True"),
        ([False, True], "false false", {}, "false true"),
    ],
)
def test_one_column_for_two_classes(classes, shown, options, expected, fill):
    layout = "id,y\na,{}\nb,{}\n"
    filled, _ = fill(layout.format(*shown.split()), two(*classes), classes, **options)
    assert filled == layout.format(*expected.split())


def test_a_column_of_zeros_names_the_option_for_the_other_reading(fill):
    assert "--submit probabilities" in fill("id,y\na,0\nb,0\n", two(0, 1), [0, 1])[1]


@pytest.mark.parametrize("names", ["z,x,w", "y_z,y_x,y_w", "Class_z,Class_x,Class_w"])
def test_a_column_for_each_class(names, fill):
    filled, _ = fill(f"id,{names}\na,1,0,0\nb,1,0,0\n", THREE, ["w", "x", "z"])
    assert filled == f"id,{names}\na,0.2,0.5,0.3\nb,0.7,0.1,0.2\n"


def test_columns_named_by_numbered_classes(fill):
    assert (
        fill("id,1,2\na,0,0\nb,0,0\n", two(1, 2), [1, 2])[0] == "id,1,2\na,0.9,0.1\nb,0.25,0.75\n"
    )
    assert fill("id,p_1\na,0\nb,0\n", two(1, 2), [1, 2])[0] == "id,p_1\na,0.9\nb,0.25\n"


def test_labels_beside_a_column_for_each_class(fill):
    filled, _ = fill("id,label,no,yes\na,yes,0,0\nb,no,0,0\n", two("no", "yes"), ["no", "yes"])
    assert filled == "id,label,no,yes\na,no,0.9,0.1\nb,yes,0.25,0.75\n"


def test_labels_of_many_classes_and_lists_of_the_likeliest(fill):
    assert fill("id,y\na,w\nb,w\n", THREE, ["w", "x", "z"])[0] == "id,y\na,x\nb,z\n"
    assert fill("id,y\na,w x\nb,w x\n", THREE, ["w", "x", "z"])[0] == "id,y\na,x w\nb,z w\n"


def test_rows_match_by_two_columns_by_another_name_or_by_position(fill):
    keyed = pl.DataFrame({"item": ["A", "A", "B"], "shop": [1, 2, 1], "prediction": [1, 2, 3]})
    filled, _ = fill("item,shop,y\nB,1,0\nA,1,0\nA,2,0\n", keyed)
    assert filled == "item,shop,y\nB,1,3\nA,1,1\nA,2,2\n"
    sample = "key,price\na,0\nb,0\n"
    assert fill(sample, VALUES, own_id="id")[0] == "key,price\na,1.5\nb,2.5\n"
    filled, notes = fill(sample, VALUES.drop("id"))
    assert filled == "key,price\na,2.5\nb,1.5\n"
    assert "by position" in notes


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("id,y\na,0\n", 'test.csv has 1 ID, such as "b", which .*sample.csv lacks'),
        ("id,y\na,0\nb,0\nc,0\n", 'test.csv is missing 1 ID, such as "c"'),
        ("id,y\na,0\nb,0\nb,0\n", 'sample.csv has 1 duplicate ID, such as "b"'),
        ("key,y\na,0\nb,0\nc,0\n", "has 3 rows, but test.csv has 2"),
        ("id,y,other\na,0,0\nb,0,0\n", '"other" .* is neither an ID nor'),
        ("id,other,y\na,0,0\nb,1,0\nc,1,0\n", '"other" .* is neither an ID nor'),
        ("id\na\nb\n", "no column for the predictions"),
    ],
)
def test_a_sample_that_does_not_fit_the_rows_is_refused(sample, message, fill):
    with pytest.raises(ValueError, match=message):
        fill(sample, VALUES)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("id,w,x\na,0,0\nb,0,0\n", 'none for "z"'),
        ("id,v,w,x,z\na,0,0,0,0\nb,0,0,0,0\n", '"v" .* the classes w, x, z'),
        ("id,y\na,0.5\nb,0.5\n", "predicts 3 classes"),
    ],
)
def test_a_sample_that_does_not_fit_the_classes_is_refused(sample, message, fill):
    with pytest.raises(ValueError, match=message):
        fill(sample, THREE, ["w", "x", "z"])
