"""One small table, saved as people save it, reads as the clean file does."""

import csv
import io
import json
from datetime import datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from readers import read_batches, read_file

from blendwise.runtime.messages import on_command_line
from blendwise.table.formats import delimited
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.source import ReadOptions

NAMES = ["id", "age", "income", "joined", "city"]
ROWS = [
    ["001", 31, 1234.5, datetime(2024, 1, 31), "Paris"],
    ["002", 45, -20.25, datetime(2024, 2, 1), "Zürich"],
    ["003", None, 1250000.0, datetime(2023, 12, 25), "Paris"],
    ["004", 28, 0.75, None, None],
    ["005", 52, 980.0, datetime(2022, 3, 4), "Paris"],
    ["006", 39, 15.5, datetime(2021, 11, 9), "São Paulo"],
]
HEADER = ",".join(NAMES)
CLEAN = pl.DataFrame(ROWS, NAMES, orient="row")
KINDS = {"id": "text", "age": "number", "income": "number", "joined": "date"}


def text(separator=",", money=str, date="%Y-%m-%d", gap="", end="\n", quoting=csv.QUOTE_MINIMAL):
    def cell(value):
        if isinstance(value, datetime):
            return value.strftime(date)
        return gap if value is None else money(value) if isinstance(value, float) else value

    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([NAMES, *(map(cell, row) for row in ROWS)])
    return file.getvalue()


def grouped(group, decimal):
    return lambda value: f"{value:,.2f}".translate({ord(","): group, ord("."): decimal})


VARIANTS = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "windows line ends": text(end="\r\n"),
    "old mac line ends": text(end="\r"),
    "doubled line ends": text(end="\r\r\n"),
    "no last line end": text().rstrip(),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "spaces after commas": text().replace(",", ", "),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "spaces around cells": text().replace(",", " , "),
    "trailing separators": text().replace("\n", ",\n"),
    "separator hint": "sep=;\n" + text(";"),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "utf-16 without a mark": text().encode("utf-16-be"),
    "windows encoding": text().encode("cp1252"),
    "decomposed accents": text().replace("ü", "u\u0308"),
    "decimal commas": text(";", grouped("", ",")),
    "thousands points": text(";", grouped(".", ",")),
    "thousands spaces": text(";", grouped("\xa0", ",")),
    "thousands commas": text(",", grouped(",", ".")),
    "thousands apostrophes": text(";", grouped("'", ".")),
    "dollars": text(money=lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})"),
    "euros": text(";", lambda v: grouped(".", ",")(v) + " €"),
    "percent signs": text(money=lambda v: f"{v}%"),
    "units": text(money=lambda v: f"{v} kg"),
    "units on most cells": text(money=lambda v: f"{v} kg" if v > 1 else v),
    "trailing minus": text(money=lambda v: f"{-v}-" if v < 0 else v),
    "typographic minus": text().replace("-20.25", "−20.25"),
    "exponents": text(money=lambda v: f"{v:E}"),
    "title": "Customers, 2024\n\n" + text(),
    "padded title": "Customers;;;;\n;;;;\n" + text(";") + ";;;;\n;;;;\n",
    "comments": "# Exported on Monday\n# by the CRM\n" + text(),
    "group names": ",Person,Money,Other,\n" + text(),
    "units row": text().replace("city\n", "city\n,years,EUR,,\n"),
    "units row of dashes": text().replace("city\n", "city\n,-,-,,\n"),
    "dashes for all units": text().replace("city\n", "city\n-,-,-,-,-\n"),
    "rule under the header": text("|").replace("city\n", "city\n--|---|:---:|====|---\n"),
    "printed by a database": text("|").replace("city\n", "city\n--+--+--+--+--\n") + "(6 rows)\n",
    "boxed": "+--+--+\n" + text("|").replace("city\n", "city\n+--+--+\n") + "+--+--+\n",
    "end-of-file mark": text() + "\x1a",
    "repeated header": text().replace("\n004", f"\n{HEADER}\n004"),
    "files joined end to end": text(quoting=csv.QUOTE_ALL).replace(
        '\n"004"', '\n\ufeff"' + '","'.join(NAMES) + '"\n"004"'
    ),
    "titled blocks": "North\n" + text().replace("\n004", f"\n\nSouth\n{HEADER}\n004"),
    "blocks with units and totals": text()
    .replace("\n004", f"\nTotal,76,9,,\n,,,,\nSouth region,,,,\n{HEADER}\n004")
    .replace("city\n", "city\n,years,EUR,,\n"),
    "total": text() + "Total,195,1252210.5,,\n",
    "remark": text() + "\nSource: our CRM\n",
    "empty lines": "\n\n" + text().replace("\n003", "\n  \n\n003") + "\n\n",
    "short line": text().replace("0.75,,", "0.75"),
    "letter case": text().replace("Paris", "PARIS", 1),
    **{f"missing as {gap}": text(gap=gap) for gap in ("NA", "n/a", "?", "NULL", "#N/A", "nan")},
    **{
        f"dates as {date}": text(date=date)
        for date in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%Y/%m/%d", "%d %b %Y"),
            *("%B %d, %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
            *("%Y-%m-%d 05:30:00+05:30", "%a, %d %b %Y 00:00:00 GMT"),
        )
    },
}


def assert_reads_clean(path):
    table = read_file(path)
    assert_frame_equal(table.frame, CLEAN)
    expected = CLEAN.drop("city").cast({"age": pl.Float64})
    for training in (None, table):
        batches = read_batches(path, KINDS, training)
        assert_frame_equal(pl.concat(batch.frame for batch in batches), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_text_variant_reads_as_the_clean_file(variant, save):
    assert_reads_clean(save(VARIANTS[variant]))


def test_workbook_with_a_cover_sheet_a_title_and_a_margin(save_workbook):
    rows = [
        [],
        [None, "Customers"],
        [],
        *([None, *row] for row in [NAMES, *ROWS[:2], [], *ROWS[2:]]),
    ]
    assert_reads_clean(save_workbook(About=[["Exported on Monday"]], Data=rows))


def test_workbook_with_a_codebook_first_and_a_repeated_header(save_workbook):
    codebook = [["Variable", "Meaning"], *([name, f"The {name}"] for name in [*NAMES, *"uvwxyz"])]
    rows = [["North"], NAMES, *ROWS[:3], [], ["South"], NAMES, *ROWS[3:]]
    assert_reads_clean(save_workbook(Variables=codebook, Data=rows))


def test_parquet_with_narrow_types(tmp_path):
    narrow = CLEAN.cast({"age": pl.UInt8, "joined": pl.Date, "city": pl.Categorical})
    narrow.write_parquet(tmp_path / "[a].parquet")
    assert_reads_clean(tmp_path / "[a].parquet")


@pytest.mark.parametrize("lines", [True, False])
def test_json_reads_as_the_clean_file(lines, save):
    records = [json.dumps(record, default=str) for record in CLEAN.to_dicts()]
    assert_reads_clean(save("\n".join(records) if lines else f"[{','.join(records)}]", "t.json"))


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", ["城市", "北京", "上海"]),
        ("gbk", ["sex", "男", "女"]),
        ("cp1251", ["город", "Москва", "Казань"]),
        ("cp932", ["都市", "とうきょう", "おおさか"]),
        ("cp949", ["도시", "서울", "부산"]),
        ("cp1250", ["město", "Plzeň", "Třebíč"]),
        ("cp1252", ["t (°C)", "Crème", "Mañana"]),
        ("cp1252", ["name", "José", "Peña"]),
        ("cp1252", ["price (£)", "low", "high"]),
        ("cp1252", ["año", "low", "high"]),
        ("cp1252", ["dose µg", "A – B", "C"]),
        ("cp1251", ["sex", "м", "ж"]),
        ("latin-1", ["Temperature(°C)", "low", "high"]),
        ("latin-1", ["t (°C)", "Genève", "São Paulo"]),
    ],
)
def test_a_code_page_is_detected_and_named(encoding, words, repeats, save):
    name, *cells = words
    content = f"n,{name}\n" + "1,{}\n2,{}\n".format(*cells) * repeats
    table = read_file(save(content, encoding=encoding))
    assert table.frame[name].to_list() == cells * repeats
    assert "--encoding" in on_command_line(table.notes[0])


@pytest.mark.parametrize("amount", ["£12.50", "12.50 €", "¥12.50"])
def test_a_currency_sign_may_be_all_that_is_not_ascii(amount, save):
    table = read_file(save(f"n,price\n1,{amount}\n", encoding="cp1252"))
    assert table.frame["price"].to_list() == [12.5]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_megabytes_into_a_file(encoding, save):
    path = save("n,city\n" + "1,Rome\n" * 400_000 + "2,Zürich\n", encoding=encoding)
    assert open_source(path, ReadOptions()).read()["city"][-1] == "Zürich"


def test_big5_needs_its_name_and_new_rows_then_follow_the_training_file(save):
    path = save("n,城市\n1,台北\n", encoding="big5")
    assert open_source(path, ReadOptions(encoding="big5")).names == ["n", "城市"]
    assert open_source(path, ReadOptions(), usual_encoding="big5").names == ["n", "城市"]


def test_an_absent_column_names_an_encoding_that_is_not_unicode(save):
    content = "n,Größe\n1,2\n"
    with pytest.raises(ValueError, match=r"read as cp1252.*encoding=") as caught:
        open_source(save(content, encoding="cp1252"), ReadOptions()).find("age")
    assert on_command_line(caught.value).endswith("use --encoding.")
    with pytest.raises(ValueError, match=r"It has: n, Größe\.$"):
        open_source(save(content), ReadOptions()).find("age")


quick = settings(max_examples=60, suppress_health_check=list(HealthCheck))


@quick
@given(
    rows=st.lists(st.lists(st.text('ab0 ,;"\n#é', max_size=5), min_size=2, max_size=2), min_size=1),
    separator=st.sampled_from(",;\t"),
    block=st.sampled_from([1, 20, 1000]),
)
def test_any_cells_survive_any_block_size(rows, separator, block, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    file = io.StringIO()
    numbered = [[number, *row] for number, row in enumerate(rows)]
    csv.writer(file, delimiter=separator).writerows([["n", "x", "y"], *numbered])
    batches = read_batches(save(file.getvalue()), {"n": "number"}, keep=["x", "y"])
    kept = pl.concat(batch.kept for batch in batches).fill_null("")
    assert list(map(list, kept.rows())) == rows


@quick
@given(cell=st.text(st.characters(codec="utf-8", exclude_characters='"\r'), min_size=1))
def test_any_utf_8_is_read_as_utf_8(cell, save):
    source = open_source(save(f'id,v\n1,"{cell}"\n'), ReadOptions())
    assert source.read()["v"].to_list() == [cell]
    assert not source.notes


@quick
@given(
    lines=st.lists(st.lists(st.sampled_from(["a", "", '5" nail', '"b,c"', '"d"e']), max_size=2)),
    block=st.sampled_from([1, 20, 1000]),
)
def test_stray_quotes_and_short_lines_read_as_in_the_csv_module(lines, block, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    body = [",".join([str(number), *cells]) for number, cells in enumerate([[], *lines])]
    cells = open_source(save("\n".join(["n,x,y", *body])), ReadOptions(header_row=1)).read()
    expected = [(*row, "", "")[:3] for row in csv.reader(body)]
    assert cells.select("n", "x", "y").fill_null("").rows() == expected


@quick
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_amount_in_any_convention(cents, marks, save):
    lines = [f"a;{grouped(*marks)(value / 100)}\n" for value in cents]
    frame = read_file(save("k;v\n" + "".join(lines))).frame
    assert frame["v"].to_list() == [value / 100 for value in cents]


@quick
@given(content=st.binary(max_size=40) | st.text('a1,;".\n\r -{}[]', max_size=40))
def test_any_bytes_give_a_table_or_a_message_that_names_the_file(content, save):
    path = save(content)
    try:
        outcome = read_file(path, ReadOptions()).file
    except ValueError as error:
        outcome = str(error)
    assert str(path) in outcome
