"""Open a file with the reader for its format, or say which other format it has."""

import os
import re
from pathlib import Path

from .content import ZIP_SIGNATURE, Content, compression_of, content_of
from .delimited import open_delimited
from .json_lines import open_json
from .parquet import open_parquet
from .source import ReadOptions, Source, StrPath
from .text import text_file

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SAVE_AS = "Save the table as CSV or Parquet"
# The formats that are not read: how each starts, and what to do about it.
_OTHER_FORMATS = {
    "an ARFF file": (
        rb"(?i)(\xef\xbb\xbf)?(\s*+%[^\r\n]*+)*+\s*+@relation\s",
        f"{_SAVE_AS}; Weka and scipy.io.arff open it",
    ),
    "a Stata file": (
        rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
        f"{_SAVE_AS}; pandas.read_stata opens it",
    ),
    "an SPSS file": (
        rb"\$FL[23]@|.{40}ASCII SPSS PORT FILE",
        f"{_SAVE_AS}; pandas.read_spss opens a .sav file",
    ),
    "a SAS file": (
        rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}|\*\*COMPRESSED\*\*",
        f"{_SAVE_AS}; pandas.read_sas opens it",
    ),
    "an R data file": (rb"RD[XA][23]\n|X\n\x00\x00\x00", _SAVE_AS),
    "a MATLAB file": (rb"MATLAB \d\.\d MAT-file", _SAVE_AS),
    "an HDF5 file": (rb"\x89HDF\r\n", _SAVE_AS),
    "a Feather or Arrow file": (rb"ARROW1\x00", _SAVE_AS),
    "a Python pickle": (rb"\x80[\x02-\x05][\x95c}\]]", _SAVE_AS),
    "a NumPy array": (rb"\x93NUMPY", f"{_SAVE_AS}; only predictions may be a plain .npy file"),
    "an SQLite database": (rb"SQLite format 3\x00", _SAVE_AS),
    "a web page or an XML file": (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)[\s>]",
        _SAVE_AS,
    ),
    "a PDF file": (rb"%PDF-", _SAVE_AS),
    "a picture": (rb"\x89PNG|\xff\xd8\xff", _SAVE_AS),
    "a Git LFS pointer": (rb"version https://git-lfs", "Fetch the table with git lfs pull"),
    "a tar archive": (rb"(?s).{257}ustar(\x00|  \x00)", "Unpack it first"),
    "a 7z or RAR archive": (rb"7z\xbc\xaf|Rar!\x1a", "Unpack it first"),
}


def open_source(path: StrPath, options: ReadOptions, usual_encoding: str | None = None) -> Source:
    """Open a table. Its first bytes decide the format, since exports often carry a wrong extension.

    `usual_encoding` is that of the training file, when these are new rows.
    """
    check_input(Path(path))
    notes: list[str] = []
    content = content_of(Path(path), notes)
    head = content.head()
    _refuse_other_formats(content, head)
    if head.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE)):
        from .workbook import open_workbook  # Other files need not wait for calamine's import.

        return open_workbook(content, options, notes)
    if head.startswith(b"PAR1"):
        return open_parquet(content, options, notes)
    text = text_file(content, options, usual_encoding)
    notes += text.assumptions
    if content.suffix in (".json", ".jsonl", ".ndjson") or head.startswith(b'{"'):
        return open_json(text, options, notes)
    return open_delimited(text, options, notes)


def check_input(path: Path) -> None:
    """Refuse a path that is no readable file with something in it."""
    if not path.exists():
        raise FileNotFoundError(f"Cannot read {path}: there is no such file.")
    if not path.is_file():
        raise OSError(f"Cannot read {path}: it is a folder or a pipe, not a file.")
    if not os.access(path, os.R_OK):
        raise PermissionError(f"Cannot read {path}: permission denied.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")


def _refuse_other_formats(content: Content, head: bytes) -> None:
    if compression_of(head):
        raise ValueError(f"{content} is compressed twice. Unpack it first.")
    for name, (start, advice) in _OTHER_FORMATS.items():
        if re.match(start, head):
            raise ValueError(f"{content} is {name}, which blendwise does not read. {advice}.")
