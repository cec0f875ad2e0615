from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from readers import read_file

from blendwise.table.prediction_files.file import write_held_out
from blendwise.table.prediction_files.held_out import HeldOutFiles, pair_files

BINARY = ["no", "yes"]
EXPECTED = [[0.9, 0.1], [0.2, 0.8], [0.7, 0.3]]
SECOND = [0.1, 0.8, 0.3]


@pytest.fixture
def truth(save):
    return read_file(save("id,x,y\n01,5,no\n02,5,yes\n03,6,no\n04,7,\n", "truth.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "id,p\n03,0.3\n01,0.1\n02,0.8\n",
        "ID,y\n03,0.3\n01,0.1\n02,0.8\n04,0.5\n",
        "id,proba_no\n01,0.9\n02,0.2\n03,0.7\n",
        "id,yes,no\n01,0.1,0.9\n02,0.8,0.2\n03,0.3,0.7\n",
        "id,prediction,proba_no,proba_yes\n01,no,0.9,0.1\n02,yes,0.2,0.8\n03,no,0.7,0.3\n",
        ",id,fold,y,oof\n0,01,0,no,0.1\n1,02,1,yes,0.8\n2,03,0,no,0.3\n",
        "p\n0.1\n0.8\n0.3\n",
        "id,y,pred\n03,0,0.3\n01,0,0.1\n02,1,0.8\n",
        "id,y_true,Fold ID,x,pred\n01,0,1,5,0.1\n02,1,2,5,0.8\n03,0,1,6,0.3\n",
        "id,pred,remark\n01,0.1,checked\n02,0.8,\n03,0.3,late\n",
        "id,y_no,y_yes\n01,0.9,0.1\n02,0.2,0.8\n03,0.7,0.3\n",
    ],
)
def test_one_members_file_may_have_any_usual_layout(content, truth, save):
    held_out = HeldOutFiles([save(content, "a.csv")], truth, "y", BINARY)
    assert held_out.rows.tolist() == [0, 1, 2]
    assert list(held_out.predictions) == ["a"]
    assert_allclose(held_out.predictions["a"].reshape(3, -1)[:, -1], SECOND)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,p\n01,0.1\n02,0.8\n", 'missing 1 ID, such as "03"'),
        ("id,p\n01,0.1\n02,0.8\n02,0.3\n", 'duplicate ID, such as "02"'),
        ("id,p\n01,0.1\n02,0.8\n09,0.3\n", '"09", which .*truth.csv lacks'),
        ("id,p\n01,0.1\n,0.8\n03,0.3\n", "row 2 .* has no ID"),
        ("id,p\n01,0.1\n02,\n03,0.3\n", "missing or infinite prediction in 1 row"),
        ("id,p\n01,1\n02,3\n03,2\n", "Divide ranks by the number of rows"),
        ("id,p\n01,no\n02,yes\n03,no\n", "must hold numbers"),
        ("id,proba_no,proba_si\n01,0.5,0.5\n02,1,0\n03,0,1\n", "names none of the classes"),
        ("p\n0.1\n0.8\n0.3\n", 'ID column "id" is missing'),
        ("id,y\n01,0\n02,1\n03,0\n", "no column of predictions"),
        ("row,p\n0,0.1\n9,0.8\n", "from 0 to 3"),
    ],
)
def test_faulty_files_are_refused(content, message, truth, save):
    with pytest.raises(ValueError, match=message):
        HeldOutFiles([save(content, "a.csv")], truth, "y", BINARY, "id")


def test_an_array_holds_a_column_for_each_class_or_the_positive_one(truth, tmp_path):
    np.save(tmp_path / "a.npy", EXPECTED)
    np.save(tmp_path / "b.npy", [0.9, 0.2, 0.7])
    held_out = HeldOutFiles(sorted(tmp_path.glob("*.npy")), truth, "y", BINARY, positive="no")
    assert_allclose(held_out.predictions["a"], EXPECTED)
    assert_allclose(held_out.predictions["b"], SECOND)
    for array, message in [(np.array([{}]), "not a NumPy array"), (np.zeros(2), "has 2 rows")]:
        np.save(tmp_path / "c.npy", array)
        with pytest.raises(ValueError, match=message):
            HeldOutFiles([tmp_path / "c.npy"], truth, "y", BINARY)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("id_column", ["id", None])
@pytest.mark.parametrize("classes", [None, [0, 1], ["a:b", "c", "d"]])
@pytest.mark.parametrize("rows", [[2, 0], [0, 1, 2]])
def test_written_predictions_read_back(suffix, id_column, classes, rows, truth, tmp_path):
    values = np.random.default_rng(0).dirichlet(np.ones(len(classes or "ab")), (2, 3))
    values = values if classes else values[..., 0]
    # A member may have the name of one of the table's columns.
    predictions = {"gbm": values[0], "x": values[1]}
    path, ids = tmp_path / f"oof.{suffix}", id_column and truth.written(id_column)
    write_held_out(path, {k: v[rows] for k, v in predictions.items()}, np.array(rows), classes, ids)
    held_out = HeldOutFiles([path], truth, "y", classes, id_column)
    assert held_out.rows.tolist() == sorted(rows)
    assert list(held_out.predictions) == list(predictions)
    assert_allclose(list(held_out.predictions.values()), values[:, sorted(rows)])


def test_test_files_follow_their_members_and_join_by_id(truth, save):
    held = [save("id,p\n01,1\n02,2\n03,3\n", name) for name in ("a.csv", "oof_b.csv")]
    tests = [save("id,p\n8,80\n7,70\n", "test_b.csv"), save("id,q\n7,1\n8,2\n", "a_test.csv")]
    held_out = HeldOutFiles(held, truth, "y")
    rows, predictions = held_out.read_test(pair_files(held, tests))
    assert rows.ids[0].to_list() == ["7", "8"]
    assert {k: v.tolist() for k, v in predictions.items()} == {"a": [1, 2], "oof_b": [70, 80]}
    save("id,p\n8,80\n", "test_b.csv")
    with pytest.raises(ValueError, match='missing 1 ID, such as "7"'):
        held_out.read_test(pair_files(held, tests))


@pytest.mark.parametrize("second_name", ["pred", "other_pred"])
@pytest.mark.parametrize("truth_name", ["a.csv", "copy.csv"])
def test_the_truth_may_be_one_of_the_files(second_name, truth_name, save):
    first = "id,x,w,y,kfold,pred\nr1,1.5,0.5,no,0,0.1\nr2,2.5,1,yes,1,0.8\nr3,0.5,1,no,0,0.3\n"
    second = f"id,x,y,{second_name}\nr3,0.5,no,0.1\nr2,2.5,yes,0.8\nr1,1.5,no,0.3\n"
    files = [save(first, "a.csv"), save(second, "b.csv")]
    truth = read_file(save(first, truth_name))
    held_out = HeldOutFiles(files, truth, "y", BINARY, set_aside=["w"])
    assert list(held_out.predictions) == ["a", "b"]
    assert_allclose(list(held_out.predictions.values()), [SECOND, SECOND[::-1]])


@pytest.mark.parametrize(("targets", "classes"), [("0,0,1", [0, 1]), ("1.5,2.5,3.5", None)])
def test_targets_in_another_order_show_that_rows_do_not_line_up(targets, classes, save):
    targets = targets.split(",")
    truth = read_file(save("\n".join(["y", *targets]), "truth.csv"))
    shuffled = save("y,p\n" + "".join(f"{y},0.5\n" for y in reversed(targets)), "a.csv")
    with pytest.raises(ValueError, match="in another order"):
        HeldOutFiles([shuffled], truth, "y", classes)


def test_a_key_of_two_columns_joins_held_out_and_test_files(save):
    truth = read_file(save("item,shop,y\nA,1,1.5\nA,2,2.5\nB,1,3.5\n", "truth.csv"))
    held = [save("shop,item,p\n1,B,3\n2,A,2\n1,A,1\n", "a.csv"), save("p\n1\n2\n4\n", "b.csv")]
    tests = [
        save("item,shop,y\nC,1,10\nC,2,20\nD,1,30\n", "a_test.csv"),
        save("item,shop,p\nD,1,33\nC,1,11\nC,2,22\n", "b_test.csv"),
    ]
    held_out = HeldOutFiles(held, truth, "y")
    assert held_out.predictions["a"].tolist() == [1, 2, 3]
    rows, predictions = held_out.read_test(pair_files(held, tests))
    assert [column.to_list() for column in rows.ids] == [["C", "C", "D"], ["1", "2", "1"]]
    assert_allclose(list(predictions.values()), [[10, 20, 30], [11, 22, 33]])
    save("item,shop,p\nD,1,33\nC,1,11\n", "b_test.csv")
    with pytest.raises(ValueError, match='missing 1 ID, such as "C 2"'):
        held_out.read_test(pair_files(held, tests))


@pytest.mark.parametrize(("name", "ids"), [("Id", ["7", "8"]), ("image", ["a.png", "b.png"])])
def test_test_files_keep_an_id_that_the_truth_lacks(name, ids, save):
    truth = read_file(save("y\n1.5\n2.5\n", "truth.csv"))
    held = [save("oof\n1\n2\n", "a.csv")]
    test = save(f"{name},y\n{ids[0]},10\n{ids[1]},20\n", "test.csv")
    rows, predictions = HeldOutFiles(held, truth, "y").read_test(pair_files(held, [test]))
    assert (rows.id_names, rows.ids[0].to_list()) == ([name], ids)
    assert predictions["a"].tolist() == [10, 20]


def test_a_skipped_row_of_names_explains_a_column_of_text(truth, save):
    path = save("Details,Values\nid,p\n01,0.1\n02,0.8\n03,0.3\n", "a.csv")
    with pytest.raises(ValueError, match="If those are the names, use header_row=2"):
        HeldOutFiles([path], truth, "y", BINARY)


def test_compressed_files_pair_by_their_names_without_extensions():
    pairs = pair_files(["a.csv.gz", "b.csv.gz"], ["b_test.csv", "a_test.zip"])
    assert pairs[Path("a.csv.gz")] == Path("a_test.zip")


def test_files_of_one_name_pair_by_folder():
    pairs = pair_files(["a/oof.csv", "b/oof.csv"], ["b/test.csv", "a/test.csv"])
    assert pairs[Path("a/oof.csv")] == Path("a/test.csv")


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        (["a_test.csv", "c_test.csv"], "belongs to b.csv"),
        (["a_test.csv", "test_a.csv", "b_test.csv"], "belongs to a.csv"),
        (["a_test.csv", "b_test.csv", "c_test.csv"], "No held-out file belongs to c_test.csv"),
        (["a_test.csv", "a_test.csv"], "given twice"),
    ],
)
def test_unclear_pairing_is_an_error(tests, message):
    with pytest.raises(ValueError, match=message):
        pair_files(["a.csv", "b.csv"], tests)
