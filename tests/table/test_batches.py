import subprocess
import sys
import threading
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from readers import read_batches, read_file

from blendwise.table.formats import delimited, json_lines, parquet
from blendwise.table.formats.source import ReadOptions
from blendwise.table.formats.writing import write_table


def rows(batches):
    return [row for batch in batches for row in batch.frame.rows()]


def test_columns_come_under_the_models_names_and_types(save):
    path = save("Ref,CODE , Age,other\n 007,1,TRUE,x\n8.0,02, false,y\n9,?,3,z\n")
    (batch,) = read_batches(path, {"age": "number", "code": "text"}, keep=["ref"])
    assert batch.frame.to_dict(as_series=False) == {"age": [1, 0, 3], "code": ["1", "02", None]}
    assert batch.kept["Ref"].to_list() == [" 007", "8.0", "9"]


def test_an_absent_column_is_named(save):
    kinds = {"age": "number", "income": "number", "city": "text"}
    message = r'Column "age" is missing from .*new.csv. The model needs: age, income, city\.'
    with pytest.raises(ValueError, match=message):
        read_batches(save("income,city\n1,Rome\n", "new.csv"), kinds)


def test_unparsed_values_are_counted_and_keep_their_rows(save):
    path = save("a,d\n1,2024-01-02\nold,soon\n,\nold,n/a\n3 million,-\n")
    batches = read_batches(path, {"a": "number", "d": "date"})
    assert rows(batches) == [(1, datetime(2024, 1, 2))] + [(None, None)] * 4
    assert [(u.count, u.examples) for u in batches.unparsed.values()] == [
        (3, ["old", "3 million"]),
        (1, ["soon"]),
    ]
    assert "line 3" in str(batches.unparsed["a"])


@pytest.mark.parametrize(
    ("training", "new", "kind", "expected"),
    [
        ("k;v\na;1.234,5", "k;v\na;1.234", "number", 1234),
        ("k;v\na;1.234,5", "k,v\na,1.234", "number", 1.234),
        ("k,v\na,1.5", "k;v\na;1,5", "number", 1.5),
        ("k,v\na,0.5\nb,0.2", "k,v\na,12.5%", "number", 0.125),
        ("k,v\na,50.5", "k,v\na,12.5%", "number", 12.5),
        ("k,v\na,$5", "k,v\na,€5", "number", None),
        ("k,v\na,31/01/2024", "k,v\na,01/02/2024", "date", datetime(2024, 2, 1)),
        ("k,v\na,01/31/2024", "k,v\na,01/02/2024", "date", datetime(2024, 1, 2)),
        ("k,v\na,01/31/2024", "k,v\na,13/02/2024", "date", datetime(2024, 2, 13)),
        ("k,v\na,31/01/2024", "k,v\na,2024-01-02", "date", datetime(2024, 1, 2)),
        ("k,v\na,31/01/2024", "k,v\na,45294.5", "date", datetime(2024, 1, 3, 12)),
        ("k,v\na,NA\nb,Rome", "k,v\na,NA", "text", None),
    ],
)
def test_training_settles_only_what_the_new_file_leaves_open(training, new, kind, expected, save):
    training = read_file(save(training))
    assert rows(read_batches(save(new), {"v": kind}, training)) == [(expected,)]


def test_trainings_options_carry_over(save):
    options = ReadOptions(na=["unknown"], date_format="%d%m%Y")
    training = read_file(save("a,d\nunknown,31012024\n1,01012024\n"), options)
    batches = read_batches(save("a,d\nunknown,01022024\n"), {"a": "number", "d": "date"}, training)
    assert rows(batches) == [(None, datetime(2024, 2, 1))]
    assert not batches.unparsed


def test_what_neither_file_settles_is_an_error(save):
    training = read_file(save("k,v\na,2024-01-31\n"))
    with pytest.raises(ValueError, match="date_format="):
        rows(read_batches(save("k,v\na,01/02/2024\n"), {"v": "date"}, training))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_large_files_come_in_batches(name, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1000)
    monkeypatch.setattr(json_lines, "BATCH_CELLS", 1000)
    write_table(pl.DataFrame({"n": range(3000), "k": "x"}), tmp_path / name)
    batches = list(read_batches(tmp_path / name, {"n": "number"}))
    assert max(batch.frame.height for batch in batches) <= 1200
    assert rows(batches) == [(n,) for n in range(3000)]


def test_a_file_without_rows_gives_one_empty_batch(save):
    (batch,) = read_batches(save("a,d,t\n"), {"a": "number", "d": "date", "t": "text"})
    assert batch.frame.dtypes == [pl.Float64, pl.Datetime("us"), pl.String]
    assert batch.frame.is_empty()


def test_an_empty_line_is_a_row_in_a_file_of_one_column(save):
    assert rows(read_batches(save("a\n1\n\n2\n\n"), {"a": "number"})) == [(1,), (None,), (2,)]


def test_a_plain_csv_file_loads_no_other_readers(save):
    script = (
        "import sys, readers; from blendwise.table.formats import writing;"
        "list(readers.read_batches(sys.argv[1], {'a': 'number', 'é': 'text'}));"
        "print({'pandas', 'pyarrow', 'python_calamine', 'xlsxwriter'}"
        " & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, save("a,é\n1,x\n")]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[1]).strip() == b"set()"


@pytest.mark.parametrize(
    ("separator", "cells", "options"),
    [
        (",", ["1.5", "NA", "", "-3"], None),
        (",", ["1.234", "5", "-999"], ReadOptions(na=["-999"])),
        (",", ["1.5", "many"], None),
        (";", ["1.234", "1,5"], None),
        (";", ["1.234", "7.5"], ReadOptions(decimal=",")),
    ],
)
def test_a_wide_file_reads_as_it_would_column_by_column(
    separator, cells, options, save, monkeypatch
):
    kinds = {f"v{i}": "number" for i in range(60)}
    lines = [kinds, *(np.resize(np.roll(cells, shift), 60) for shift in (0, 0, 0))]
    path = save("\n".join(map(separator.join, lines)))
    together = rows(read_batches(path, kinds, options=options))
    monkeypatch.setattr("blendwise.table.values.batches._MANY_COLUMNS", 61)
    assert together == rows(read_batches(path, kinds, options=options))


def test_stopping_midway_leaves_no_thread(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1000)
    before = set(threading.enumerate())
    batches = iter(read_batches(save("a,b\n" + "1,x\n" * 5000), {"a": "number"}))
    assert 0 < next(batches).frame.height < 5000
    batches.close()
    assert set(threading.enumerate()) <= before
