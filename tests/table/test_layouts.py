"""Tables as they are published: headers of several rows, repeated headers, aligned columns."""

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from readers import read_file

from blendwise.table.formats import delimited
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.source import ReadOptions

DATA = "a,1,2,3,4\nb,5,6,7,8\nc,9,10,11,12\nd,13,14,15,16\n"


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Pre,,Post,\nid,lo,hi,lo,hi\n", "id,Pre lo,Pre hi,Post lo,Post hi"),
        ("id,Pre,Pre,Post,Post\n,lo,hi,lo,hi\n", "id,Pre lo,Pre hi,Post lo,Post hi"),
        ("Trial 7,,,,\n,,,,\nid,Pulse,,age,kg\n,lo,hi,,\n", "id,Pulse lo,Pulse hi,age,kg"),
        ("id,GDP,,Tax,\n,2020,2021,2020,2021\n", "id,GDP 2020,GDP 2021,Tax 2020,Tax 2021"),
        ("id,2020,,2021,\n,m,f,m,f\n", "id,2020 m,2020 f,2021 m,2021 f"),
        (",Pre,,Post,\nid,w,x,y,z\n", "id,w,x,y,z"),
        ("By:,Ann,,,\n,w,x,y,z\n", "c1,w,x,y,z"),
    ],
)
def test_header_rows_are_joined_where_one_cannot_name_the_columns(header, names, save):
    frame = read_file(save(header + DATA)).frame
    assert frame.columns == names.split(",")
    assert (frame.height, frame.row(0)) == (4, ("a", 1, 2, 3, 4))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_pandas_columns_of_three_levels(suffix, tmp_path):
    columns = pd.MultiIndex.from_product([["pre", "post"], ["x", "y"], ["lo", "hi"]])
    index = pd.Index(list("abcdefghijkl"), name="id")
    frame = pd.DataFrame([range(n, n + 8) for n in range(12)], index, columns)
    (frame.to_csv if suffix == "csv" else frame.to_excel)(tmp_path / f"t.{suffix}")
    read = read_file(tmp_path / f"t.{suffix}").frame
    assert read.columns == ["id", *map(" ".join, columns)]
    assert read.rows() == list(frame.itertuples(name=None))


def test_descriptions_under_the_names_are_skipped_once_the_names_are_chosen(save):
    path = save("id,Q1,Q2,Q3,Q4\nWho?,Age?,Pay?,Kids?,Cars?\nstr,int,float,int,int\n" + DATA)
    with pytest.raises(ValueError, match="header_row=2 or header_row=1"):
        read_file(path)
    for row, name in [(1, "Q1"), (2, "Age?")]:
        table = read_file(path, ReadOptions(header_row=row))
        assert table.frame[name].to_list() == [1, 5, 9, 13]
        assert "under the header as descriptions" in table.notes[-1]


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    sizes=st.lists(st.sampled_from([3, 40, 130]), min_size=2, max_size=4),
    title=st.sampled_from(["", "Region {}\n", "\nRegion {},\n\n"]),
    block=st.sampled_from([60, 900, 100_000]),
)
def test_blocks_under_repeated_headers_are_one_table(sizes, title, block, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    blocks = [[(f"r{n}", str(n), str(i)) for n in range(size)] for i, size in enumerate(sizes)]
    content = "".join(
        title.format(i) + "id,n,block\n" + "".join(",".join(row) + "\n" for row in rows)
        for i, rows in enumerate(blocks)
    )
    source = open_source(save(content), ReadOptions())
    assert source.read().select(source.names).rows() == [row for rows in blocks for row in rows]
    assert sum("as a repeated header" in note for note in source.notes) == len(sizes) - 1
    assert not any("fewer cells" in note for note in source.notes)


def test_a_repeated_header_in_another_order_is_refused(save):
    with pytest.raises(ValueError, match=r"Line 4 .* in another order"):
        read_file(save("a,b\n1,2\n3,4\nb,a\n6,5\n8,7\n"))


@pytest.mark.parametrize("content", ["0,1,2\n5,3,1\n0,1,2\n2,2,2\n", "word\nthe\nword\nis\n"])
def test_data_may_equal_a_header_of_numbers_or_of_one_word(content, save):
    assert read_file(save(content)).frame.height == 3


@pytest.mark.parametrize(
    "content",
    [
        '"mpg" "name"\n"1" 18.5 "buick 320"\n"2" 15 "vw"\n',
        '"mpg","name"\n"1",18.5,"buick 320"\n"2",15,"vw"\n',
        '"mpg";"name"\n"first";18,5;"buick 320"\n"second";15;"vw"\n',
        "mpg\tname\nfirst\t18.5\tbuick 320\nsecond\t15\tvw\n",
    ],
)
def test_r_writes_no_name_over_its_row_names(content, save):
    table = read_file(save(content))
    assert table.frame.columns == ["c1", "mpg", "name"]
    assert table.frame.drop("c1").rows() == [(18.5, "buick 320"), (15, "vw")]
    assert "one name short" in table.notes[0]


def test_a_comma_in_every_value_is_not_taken_for_row_names(save):
    with pytest.raises(ValueError, match="has 3 cells, but the header has 2"):
        read_file(save("id,price\n1,3,5\n2,4,25\n"))


def test_an_absent_column_names_the_skipped_row_that_could_be_the_header(save):
    with pytest.raises(ValueError, match=r'as units: "id, p"\. If those .* header_row=2'):
        open_source(save("Details,Values\nid,p\n1,0.5\n2,0.25\n3,0.5\n"), ReadOptions()).find("p")


def test_an_absent_column_says_that_each_line_is_one_cell(save):
    with pytest.raises(ValueError, match="each line is a single cell"):
        open_source(save('"a,b,c"\n"1,2,x"\n"3,4,y"\n'), ReadOptions()).find("b")


CARS = '18.0   8   307.0\t"chevy, malibu"\n15.0   ?   350.0\t"buick 320"\n9.5    4    97.0\t"vw"\n'


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("mpg  cyl  size  name\n" + CARS, {}),
        ("mpg  cyl  size\tname\n" + CARS, {}),
        (CARS, {"no_header": True}),
        ("mpg cyl size name\n" + CARS.replace("\t", "  "), {}),
        ("Cars of 1970\n\nmpg  cyl  size  name\n" + CARS.replace("\t", " ") * 2, {}),
    ],
)
def test_aligned_numbers_and_a_quoted_name(content, options, save):
    frame = read_file(save(content), ReadOptions(**options)).frame
    assert frame.rows()[:2] == [(18, 8, 307, "chevy, malibu"), (15, None, 350, "buick 320")]


def test_aligned_numbers_and_a_name_without_quotes_name_the_cause(save):
    with pytest.raises(ValueError, match="Put quotes around"):
        read_file(save("mpg  cyl  name\n18.0   8  vw\n15.0   6  buick skylark\n9.5    4  fiat\n"))


def test_spaces_inside_tab_separated_cells_separate_nothing(save):
    content = "full name\tnet pay\nAnn Lee\t1 234\nBo Chen\t2 500\n"
    assert read_file(save(content)).frame.row(0) == ("Ann Lee", 1234)


def test_an_absent_column_names_the_sheet_that_was_read(save_workbook):
    path = save_workbook(Old=[["a"], [1], [2]], New=[["b"], [1], [2]])
    with pytest.raises(ValueError, match=r'Read sheet "Old", not "New"\. See sheet='):
        open_source(path, ReadOptions()).find("b")


def test_a_table_is_no_codebook_of_a_summary_by_its_values(save_workbook):
    towns = ["Rome", "Oslo", "Pune"]
    data = [["town", "n"], *([towns[n % 3], n] for n in range(120))]
    path = save_workbook(Data=data, Wide=[towns, *[[1, 2, 3]] * 100])
    assert read_file(path).frame.columns == ["town", "n"]
