import json
import re
import zipfile
from datetime import datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from readers import read_file

from blendwise.runtime.messages import on_command_line
from blendwise.table.formats import delimited, limits
from blendwise.table.formats.names import find_column
from blendwise.table.formats.source import ReadOptions


@pytest.fixture
def column(save):
    """Read values as column "v" of a file, and give them with the notes."""

    def column(values, separator=";", **options):
        lines = [f"{index}{separator}{value}" for index, value in enumerate(values)]
        table = read_file(save("\n".join([f"n{separator}v", *lines])), ReadOptions(**options))
        json.dumps(table.conventions)
        return table.frame["v"].to_list(), " ".join(map(on_command_line, table.notes))

    return column


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["12345678901234567890123", "5"],
        ["+", "-", "+"],
        ["None", "Gravel"],
        ["NA", "EU", "AS", "AF"],
        ["1.2.10", "1.3.11"],
        ["1-5", "6-10"],
        ["0", "1", "2", "3+"] + ["0", "1"] * 6,
        ["hid", "hId", "had", "hAd"],
        ["AA", "Aa", "aa"],
        ["a1f", "A1F", "A1F", "b2c"],
        ["$5", "€6", "£7"],
        ["3 million", "4 million", "500"],
        ["3 kg", "4 kg", "5 lb", "6 lb"],
        ["0012-05", "0013-11"],
        ["true", "false"],
    ],
)
def test_text_that_must_stay_as_it_is(values, column):
    assert column(values)[0] == values


@pytest.mark.parametrize(
    ("values", "options", "expected", "note"),
    [
        (["1"] * 700 + ["1.5"], {}, [1] * 700 + [1.5], ""),
        (["9007199254740993", "1"], {}, [9007199254740993, 1], ""),
        (["1.234", "5"], {"decimal": ","}, [1234, 5], "decimal comma"),
        (["1.234", "5"], {"decimal": "."}, [1.234, 5], ""),
        (["1.234", "5"], {"separator": ","}, [1.234, 5], ""),
        (['"1,234"', "5"], {"separator": ","}, [1234, 5], "--decimal"),
        (["1,234", "0,5"], {}, [1.234, 0.5], "decimal comma"),
        (["1.5", "2,5"], {}, [1.5, 2.5], ""),
        (["12,34,567", "１２"], {}, [1234567, 12], ""),
        (["12%", "7.5 %"], {}, [12, 7.5], '"%"'),
        (["12 kg", "7.5 kg", "9", "3 kg"], {}, [12, 7.5, 9, 3], '"kg"'),
        (["1 year", "2 years", "3 years", "0"], {}, [1, 2, 3, 0], '"years"'),
        (["0850-03-01", "1066-10-14"], {}, [datetime(850, 3, 1), datetime(1066, 10, 14)], ""),
        (["0001-01-01", "9999-12-31"], {}, [datetime(1, 1, 1), datetime(9999, 12, 31)], ""),
        (["25/12/0800", "4 Jul 1776"], {}, [datetime(800, 12, 25), datetime(1776, 7, 4)], ""),
        (["1", "-", "none", "2"], {}, [1, None, None, 2], "as missing in 2 rows"),
        (["1.5", "-999.0", "?!"], {"na": ["-999", "?!"]}, [1.5, None, None], "as missing"),
        (["Red", "red ", "Red", "Blue"], {}, ["Red", "Red", "Red", "Blue"], "merged 1 spelling"),
        (["Red", "Ｒｅｄ", "Red", "Blue"], {}, ["Red", "Red", "Red", "Blue"], "merged 1 spelling"),
        (["1.5", "inf"], {}, [1.5, float("inf")], "infinite"),
        (["01/02/2024"], {"date_format": "%m/%d/%Y"}, [datetime(2024, 1, 2)], ""),
        (["20240102"], {"date_format": "%Y%m%d"}, [datetime(2024, 1, 2)], ""),
        (["01.02.2024"], {}, [datetime(2024, 2, 1)], "day first"),
        (["2024-03", "Jan 2023"], {}, [datetime(2024, 3, 1), datetime(2023, 1, 1)], ""),
        (["2024-01-02T22:00:00.5-03:30"], {}, [datetime(2024, 1, 3, 1, 30, 0, 500000)], "UTC"),
    ],
)
def test_values_are_read_and_a_note_says_how(values, options, expected, note, column):
    read, notes = column(values, **options)
    assert read == expected
    assert note in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\nx;5\ny;1.234\n", r'"1.234" in line 3 .*--decimal'),
        ("a,b\nx,01/02/2024\n", r'"01/02/2024" in line 2 .*--date-format'),
        ("a,b\n" + "".join(f"x,{n}\n" for n in range(9)) + "\ny,many", r'line 12 .*--na "many"'),
        ("a,b\n" + "x,2024-01-05\n" * 5 + "y,2024-02-30\n", "line 7 .*not a date"),
        ("39, Private, 77516\n50, State, 83311\n38, Private, 215646\n", "--no-header"),
        ("p,x,s\ne,x,s\np,b,y\n", "--no-header"),
        ("X1,X2,Y\nage,pay,kind\n1,2,a\n3,4,b\n5,6,a\n", "--header-row 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells, but the header has 2"),
        ('a,b\n1,"x\n2,y\n', "Line 2 .*never closed"),
        ("a,b\n" + "".join(f"x,{n} kg\n" for n in range(9)) + "y,5 lb\nz,6 lb", '--number "b"'),
        ("a,b\n", "no rows"),
        ("a,b\nx,24-01-31\ny,24-02-15\n", "--date-format"),
        ('{"a": [1, 2], "b": [3, 4]}', "one object for each row"),
        ("\n \n", "is empty"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        ('{"a": 1}\n{"a": \n', "Line 2 .*not valid JSON"),
        ('{"a": 1}\n[1]\n', "Line 2 .*not an object"),
    ],
)
def test_messages_name_the_cause(content, message, save):
    with pytest.raises(ValueError, match=r".") as raised:
        read_file(save(content))
    assert re.search(message, on_command_line(raised.value))


@pytest.mark.parametrize(
    "options",
    [
        {"header_row": 0},
        {"decimal": ";"},
        {"encoding": "zip"},
        {"header_row": 1, "no_header": True},
    ],
)
def test_invalid_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options)) + "="):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("content", "options", "names", "first"),
    [
        ("1,a\n2,b\n", {"no_header": True}, ["c1", "c2"], (1, "a")),
        (" 1.5   2\n 3.5  14\n", {"no_header": True}, ["c1", "c2"], (1.5, 2)),
        ("X1,X2\nage,pay\n1,2\n", {"header_row": 2}, ["age", "pay"], (1, 2)),
        ("0,1,2\n5,3,1\n2,2,2\n", {}, ["0", "1", "2"], (5, 3, 1)),
        ("land,2020,2021\nPeru,5,3\n", {}, ["land", "2020", "2021"], ("Peru", 5, 3)),
        (",a\n0,x\n1,y\n", {}, ["c1", "a"], (0, "x")),
        ("a,a,a_2\n1,2,3\n", {}, ["a", "a_3", "a_2"], (1, 2, 3)),
        ('"two\nlines",*,^a$\n1,x,\n', {}, ["two\nlines", "*", "^a$"], (1, "x", None)),
        ('a,b\n5" nail,#1\n7" nail,#2\n', {}, ["a", "b"], ('5" nail', "#1")),
        ("a;b;c\nx;1.234;0,5\n", {}, ["a", "b", "c"], ("x", 1234, 0.5)),
        ("name\nAnn Lee\nBo Chen\n", {}, ["name"], ("Ann Lee",)),
        ("x\n1,5\n2,25\n", {}, ["x"], (1.5,)),
        ("# of kids,b,\n1,2,3\n4,5,6\n", {}, ["# of kids", "b", "c3"], (1, 2, 3)),
        ("Date:,2024-01-01\nBy:,Ann\n\na,b,c\n1,2,3\n4,5,6\n", {}, ["a", "b", "c"], (1, 2, 3)),
    ],
)
def test_the_header_and_the_first_row_are_found(content, options, names, first, save):
    frame = read_file(save(content), ReadOptions(**options)).frame
    assert (frame.columns, frame.row(0)) == (names, first)


@pytest.mark.parametrize(
    "content",
    [
        "name,city\nAnn,Rome\nCy,Oslo\nDi,Rome\nBo Chen,\n",
        "a,b\n-,-\n1,2\n3,-\n5,6\n",
        "a,b\nunknown,unknown\n1,2\n3,4\n5,6\n",
        "a,b\n3 kg,4 kg\n1,2\n3,4\n5,6\n",
    ],
)
def test_odd_first_and_last_rows_are_still_data(content, save):
    assert read_file(save(content)).frame.height == 4


def test_ids_are_available_as_written(save):
    table = read_file(save("ID,code,v\n 1.50 ,10,a\nNA,20,b\n"), as_text=["CODE"])
    assert table.written("id").to_list() == [" 1.50 ", "NA"]
    assert table.frame["code"].to_list() == ["10", "20"]


def test_a_wrong_encoding_names_the_option(save):
    path = save("n,city\n" + "1,Rome\n" * 30_000 + "2,Málaga\n", encoding="cp1252")
    with pytest.raises(ValueError, match="encoding="):
        read_file(path, ReadOptions(encoding="utf-8"))


def test_line_numbers_and_the_footer_hold_across_blocks(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    body = "a,b\n" + "".join(f'"x\ny",{n}\n' for n in range(300))
    assert read_file(save(body + "Total,9\n" + ",\n" * 300)).frame.height == 300
    with pytest.raises(ValueError, match="line 602 "):
        read_file(save(body + "z,many\n"))


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    usual=st.sampled_from(["7", "0.50", "1.234"]),
    odd=st.sampled_from(
        ["", "007", "+1", "2.5", "2,5", "1e3", "NA", "nan", "inf", "many", "9" * 20]
    ),
    position=st.sampled_from([0, 60, 249]),
    other=st.sampled_from(["x", "1.234", "0,5"]),
)
def test_numbers_read_block_by_block_as_they_do_at_once(
    usual, odd, position, other, save, monkeypatch
):
    cells = [odd if row == position else usual for row in range(250)]
    path = save("^v.*$;w\n" + "".join(f"{cell};{other}\n" for cell in cells) + "Total;9\n")

    def outcome(block):
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
        try:
            table = read_file(path)
        except ValueError as error:
            return str(error)
        written = table.written("^v.*$").to_list()
        return table.frame.schema, table.frame.rows(), table.formats, table.notes, written

    assert outcome(block=650) == outcome(block=10**6)


def test_a_sheet_is_chosen_by_name_or_number_and_may_mix_types(save_workbook):
    mixed = [["a", "b"], [1.234, True], ["2,5", False]]
    path = save_workbook(First=[["x", "y"], [1, 2], [3, 4]], Mixed=mixed)
    assert "sheet=" in read_file(path).notes[0]
    for sheet in ("mixed", "2"):
        frame = read_file(path, ReadOptions(sheet=sheet)).frame
        assert frame.rows() == [(1.234, True), (2.5, False)]
    with pytest.raises(ValueError, match=r'no sheet "Third"\. It has: "First", "Mixed"'):
        read_file(path, ReadOptions(sheet="Third"))


def test_parquet_types_come_down_to_five(tmp_path):
    moment = pl.Series([datetime(2024, 1, 1, 1)]).dt.replace_time_zone("Europe/Paris")
    big = pl.Series([2**64 - 1], dtype=pl.UInt64)
    frame = pl.DataFrame({"t": moment, "big": big, "nan": [float("nan")], "list": [[1, 2]]})
    frame.write_parquet(tmp_path / "t.parquet")
    row = read_file(tmp_path / "t.parquet").frame.row(0)
    assert row == (datetime(2024, 1, 1), str(2**64 - 1), None, "[1, 2]")


def test_json_keys_may_come_late(save):
    frame = read_file(save('{"a": 1}\n\n{"a": 2.5, "b": true}\n', "t.jsonl")).frame
    assert frame.rows() == [(1, None), (2.5, True)]


def test_a_column_is_found_whatever_its_case_and_spaces():
    assert find_column("sale price ", ["Sale_Price"]) == "Sale_Price"
    assert find_column("a", ["A", "a"]) == "a"
    with pytest.raises(ValueError, match='Did you mean "income"'):
        find_column("incme", ["age", "income"])
    with pytest.raises(ValueError, match="could be any of"):
        find_column("ab", ["AB", "Ab"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a," * limits.MAX_COLUMNS + "a\n", "20,000 columns"),
        ("a,b\n1," + "x" * (limits.MAX_CELL_CHARACTERS + 1), "1,000,000 characters"),
        ("a,b\n" + "1,x\n" * 200 + "1," + "x" * (limits.MAX_CELL_CHARACTERS + 1), "line 202"),
        ("x" * (limits.MAX_LINE_CHARACTERS + 1), "16,000,000 characters"),
    ],
    ids=["columns", "early cell", "late cell", "line"],
)
def test_a_file_past_a_limit_is_refused(content, message, save):
    with pytest.raises(ValueError, match=message):
        read_file(save(content))


def test_a_workbook_is_measured_before_it_is_unpacked(save_workbook, monkeypatch):
    far = save_workbook(Data=[["a"], *[[]] * 5000, [None] * 16_000 + [1]])
    with pytest.raises(ValueError, match="50,000,000 cells"):
        read_file(far)
    path = save_workbook(Data=[["a"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 200_000)
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 100_000)
    with pytest.raises(ValueError, match="100,000 bytes unpacked"):
        read_file(path)
