"""Open a file with the reader for its format."""

import os
from pathlib import Path

from .delimited import open_delimited
from .json_lines import open_json
from .options import ReadOptions
from .parquet import open_parquet
from .source import Source, StrPath

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARCHIVES = (b"\x1f\x8b", b"\xfd7zX", b"\x28\xb5\x2f\xfd")


def open_source(path: StrPath, options: ReadOptions, usual_encoding: str | None = None) -> Source:
    """The first bytes decide, because exports often carry another format's extension."""
    path = Path(path)
    check_input(path)
    with path.open("rb") as file:
        start = file.read(4)
    if start in _WORKBOOKS:
        from .workbook import open_workbook  # Other files need not wait for calamine's import.

        return open_workbook(path, options)
    if start == b"PAR1":
        return open_parquet(path, options)
    if start.startswith(_ARCHIVES):
        raise ValueError(f"{path} is compressed. Unpack it first.")
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or start.startswith(b'{"'):
        return open_json(path, options, usual_encoding)
    return open_delimited(path, options, usual_encoding)


def check_input(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"Cannot read {path}: there is no such file.")
    if not path.is_file():
        raise OSError(f"Cannot read {path}: it is a folder or a pipe, not a file.")
    if not os.access(path, os.R_OK):
        raise PermissionError(f"Cannot read {path}: permission denied.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
