"""Compressed files, formats that are refused by name, and Parquet's unusual types."""

import gzip
import io
import pickle
import tarfile
import zipfile
from compression import bz2, lzma, zstd
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from readers import read_file

from blendwise.table.formats import delimited, limits
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.source import ReadOptions
from blendwise.table.formats.writing import write_table

FRAME = pl.DataFrame({"n": [1, 2, 3], "city": ["Zürich", "Málaga", None]})


def zipped(content, name="table.csv", others=()):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for other in others:
            archive.writestr(other, "")
        archive.writestr(name, content)
    return file.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
PACKERS["zip"] = zipped


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_every_format_reads_in_every_packing(packing, suffix, save, tmp_path):
    write_table(FRAME, plain := tmp_path / f"t.{suffix}")
    content = plain.read_bytes()
    packed = zipped(content, plain.name) if packing == "zip" else PACKERS[packing](content)
    assert_frame_equal(read_file(save(packed, f"t.{suffix}.{packing}")).frame, FRAME)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_packed_text_has_its_encoding_whatever_the_extension(encoding, save):
    packed = gzip.compress(FRAME.write_csv().encode(encoding))
    assert_frame_equal(read_file(save(packed, "t.csv")).frame, FRAME)


@pytest.mark.parametrize("packing", PACKERS)
def test_a_packed_file_comes_in_batches_up_to_the_limit(packing, save, monkeypatch):
    path = save(PACKERS[packing](b"a,b\n" + b"1,x\n" * 50_000), f"t.{packing}")
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 40_000)
    heights = [batch.height for batch in open_source(path, ReadOptions()).batches(["a"])]
    assert (sum(heights), len(heights)) == (50_000, 5)
    monkeypatch.setattr(limits, "UNPACKED_BYTES_AT_ANY_RATIO", 100_000)
    with pytest.raises(ValueError, match="limit of 100,000 bytes unpacked"):
        read_file(path)


@pytest.mark.parametrize("packing", PACKERS)
def test_half_a_download_is_refused(packing, save):
    packed = PACKERS[packing](pl.DataFrame({"n": range(30_000)}).write_csv().encode())
    with pytest.raises(ValueError, match="damaged or incomplete"):
        read_file(save(packed[: len(packed) // 2], f"t.{packing}"))


def test_an_archive_holds_one_table_beside_its_documentation(save):
    extras = ["data/", "__MACOSX/data/._t.csv", ".DS_Store", "README.txt", "data/t.names"]
    table = read_file(save(zipped(FRAME.write_csv(), "data/t.csv", extras), "t.zip"))
    assert_frame_equal(table.frame, FRAME)
    assert table.notes[0].startswith('Read "data/t.csv" from')
    for content, message in [
        (zipped("a\n1\n", "train.csv", ["test.csv"]), 'several files: "test.csv", "train.csv"'),
        (zipped("Hello", "README.md"), "holds no table"),
        (zipped(gzip.compress(b"a\n1\n")), "compressed twice"),
        (zipped(""), "is empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_file(save(content, "t.zip"))


def stata(version):
    file = io.BytesIO()
    pd.DataFrame({"a": [1]}).to_stata(file, version=version)
    return file.getvalue()


OTHER_FORMATS = [
    ("ARFF", b"% Loans, 1994\r\n%\r\n\r\n@RELATION loans\r\n@attribute a real\r\n@data\r\n1\r\n"),
    ("ARFF", gzip.compress(b"@relation 'a b'\n@attribute a real\n@data\n1\n")),
    ("Stata", stata(114)),
    ("Stata", stata(118)),
    ("SPSS", b"$FL2@(#) IBM SPSS STATISTICS"),
    ("SAS", bytes(12) + bytes.fromhex("c2ea8160b31411cfbd920800")),
    ("SAS", b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!"),
    ("pickle", pickle.dumps({"a": [1]})),
    ("Feather", FRAME.write_ipc(None).getvalue()),
    ("web page", b"<html>\n<table><tr><td>a</td></tr></table></html>"),
    ("XML", b'<?xml version="1.0"?>\n<Workbook/>'),
    ("PDF", b"%PDF-1.7\n"),
    ("picture", b"\x89PNG\r\n\x1a\n"),
    ("LFS", b"version https://git-lfs.github.com/spec/v1\nsize 12345\n"),
    ("tar", gzip.compress(tarfile.TarInfo("t.csv").tobuf())),
]


@pytest.mark.parametrize(("name", "content"), OTHER_FORMATS, ids=[n for n, _ in OTHER_FORMATS])
def test_other_formats_are_refused_by_name(name, content, save):
    with pytest.raises(ValueError, match=f"{name} .*does not read|{name}, which"):
        read_file(save(content))


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype.B).*:FutureWarning")
def test_pandas_periods_are_the_dates_on_which_they_start(tmp_path):
    frequencies = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "B", "h", "min", "s"]
    moments = pd.to_datetime(["1899-12-29 23:59:58", None, "2021-05-12 13:14:15"])
    periods = pd.DataFrame({each: moments.to_period(each) for each in [*frequencies, "ms", "ns"]})
    periods.assign(span=pd.interval_range(0, 3)).to_parquet(tmp_path / "t.parquet")
    frame = read_file(tmp_path / "t.parquet").frame
    for name in periods:
        first, _, last = periods[name].dt.start_time
        assert frame[name].to_list() == [first, None, last], name
    assert frame["span"][0] == '{"left": 0, "right": 1}'


def test_int96_dates_reach_beyond_nanoseconds_and_other_columns_keep_theirs(tmp_path):
    far = [datetime(9999, 12, 31), None, datetime(1, 1, 1, 5)]
    early = [datetime(1500, 1, 1), None, datetime(2020, 1, 1)]
    table = pa.table({"far": far, "early": early, "exact": pa.array([1, 2, 3], pa.timestamp("ns"))})
    as_spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "t.parquet", **as_spark)
    read = read_file(tmp_path / "t.parquet")
    assert (read.frame["far"].to_list(), read.frame["early"].to_list()) == (far, early)
    assert read.written("exact").to_physical().to_list() == [1, 2, 3]
