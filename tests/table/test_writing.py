import csv
import os
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from readers import read_file

from blendwise.table.formats.writing import check_output, write_table

FRAME = pl.DataFrame(
    {
        "id": ["007", "008", "009"],
        "名前": ["a,b", None, 'say "hi"'],
        "when": [datetime(2024, 1, 2, 3, 4, 5), None, datetime(2024, 1, 3)],
        "prediction": [-1.5, 0.1234567890123, 2.0],
    }
)
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "-cmd|x"]
LABELS = ["-1", "+", "-", "<=50K", "-1.5e-3", "+5%", "-ve", "a=b"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx", "json", "jsonl"])
def test_batches_read_back_as_one_table(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    assert write_table(iter([FRAME[:1], FRAME[:0], FRAME[1:]]), path) == 3
    assert_frame_equal(read_file(path).frame, FRAME)


def test_standard_output_guards_formulas_and_leaves_labels(capsys):
    write_table(pl.DataFrame({"=name": FORMULAS + LABELS, "n": -1}))
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1"] for text in [f"'{f}" for f in FORMULAS] + LABELS]


def test_a_workbook_keeps_text_and_long_ids_as_text(tmp_path):
    write_table(pl.DataFrame({"text": FORMULAS, "id": 10**17 + 1}), tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in row] for row in rows] == [
        [f, str(10**17 + 1)] for f in FORMULAS
    ]
    assert {cell.data_type for row in rows for cell in row} == {"s"}


def test_dates_before_excels_first_year_read_back(tmp_path):
    frame = pl.DataFrame({"born": [datetime(1642, 12, 25), datetime(1912, 6, 23)]})
    write_table(frame, tmp_path / "out.xlsx")
    assert_frame_equal(read_file(tmp_path / "out.xlsx").frame, frame)


@pytest.mark.parametrize(
    ("values", "message"),
    [(range(1_048_576), "1,048,575 rows"), (["x" * 40_000], "32,767 characters")],
    ids=["rows", "cell"],
)
def test_a_refusal_leaves_the_old_file(values, message, save):
    path = save("old", "out.xlsx")
    with pytest.raises(ValueError, match=message):
        write_table(pl.DataFrame({"v": values}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_outputs_are_checked_before_any_work(save, tmp_path):
    table = save("a\n1\n")
    os.link(table, tmp_path / "link.csv")
    for path, message in [
        (tmp_path / "link.csv", "also an input"),
        (tmp_path / "absent" / "out.csv", "does not exist"),
        (tmp_path, "a folder"),
        (tmp_path / "out.xls", "extension"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            check_output(path, [None, table], table=True)
    check_output(tmp_path / "model.blend", [table])
    assert len(list(tmp_path.iterdir())) == 2
