"""Write results piece by piece, in the format that the file's extension names."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ...runtime.atomic import replacing
from ...runtime.wording import listed
from ..values.stored import as_flat, as_text
from .excel_output import write_workbook
from .source import StrPath

_FORMULA_START = r"^\s*[-+=@]"
# Signs alone, signed figures and single words cannot compute anything.
_HARMLESS = r"^\s*([-+=@]+|[-+]\p{Sc}?[0-9., ]+([eE][-+]?[0-9]+)?[%\p{Sc}]?|[-+@]\p{L}+)\s*$"


def check_output(path: StrPath, inputs: Iterable[StrPath | None] = (), table: bool = False) -> None:
    """Refuse a path that cannot be written or that is one of `inputs`, before any work is done.

    With `table`, the extension must also be one that `write_table` knows.
    """
    target = Path(path).resolve()
    if target.exists():
        if not target.is_file():
            raise OSError(f"Cannot write {path}: it is a folder or a device, not a file.")
        if any(given and os.path.exists(given) and target.samefile(given) for given in inputs):
            raise ValueError(f"Cannot write {path}: it is also an input. Choose another name.")
        if not os.access(target, os.W_OK):
            raise PermissionError(f"Cannot write {path}: the file is read-only.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from None
    if table:
        _writer(path)


def write_table(
    pieces: pl.DataFrame | Iterable[pl.DataFrame],
    path: StrPath | None = None,
    print_json: bool = False,
) -> int:
    """Write frames that have the same columns as one table, and return the number of rows.

    A file appears whole or not at all. Without `path`, CSV or JSON goes to standard output.
    """
    height = 0

    def counting() -> Iterator[pl.DataFrame]:
        nonlocal height
        for piece in [pieces] if isinstance(pieces, pl.DataFrame) else pieces:
            height += piece.height
            yield piece

    if path is None:
        _print(_json(counting()) if print_json else _csv(counting(), ","))
    else:
        write = _writer(path)
        with replacing(path) as file:
            write(counting(), file)
    return height


def _writer(path: StrPath) -> Callable[[Iterator[pl.DataFrame], BinaryIO], None]:
    writers: dict[str, Callable[[Iterator[pl.DataFrame], BinaryIO], None]] = {
        ".csv": lambda pieces, file: file.writelines(map(str.encode, _csv(pieces, ","))),
        ".tsv": lambda pieces, file: file.writelines(map(str.encode, _csv(pieces, "\t"))),
        ".parquet": _write_parquet,
        ".xlsx": write_workbook,
        ".json": lambda pieces, file: file.writelines(map(str.encode, _json(pieces))),
        ".jsonl": _write_json_lines,
    }
    aliases = {"": ".csv", ".txt": ".csv", ".pq": ".parquet", ".ndjson": ".jsonl"}
    suffix = Path(path).suffix.lower()
    if write := writers.get(aliases.get(suffix, suffix)):
        return write
    raise ValueError(f"Cannot write {path}: the extension must be one of {listed(writers)}.")


def _print(texts: Iterator[str]) -> None:
    """In UTF-8 whatever the locale is, so that redirected output equals a written file."""
    sys.stdout.flush()
    binary = getattr(sys.stdout, "buffer", None)
    for text in texts:
        if binary:
            binary.write(text.encode())
        else:
            sys.stdout.write(text)
    sys.stdout.flush()


def _csv(pieces: Iterator[pl.DataFrame], separator: str) -> Iterator[str]:
    for index, piece in enumerate(pieces):
        names = _defused(pl.Series(piece.columns, dtype=pl.String))
        columns = [_defused(as_flat(values)) for values in piece]
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        yield frame.write_csv(include_header=index == 0, separator=separator)


def _defused(values: pl.Series) -> pl.Series:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    if values.dtype != pl.String or not (starts := values.str.contains(_FORMULA_START)).any():
        return values
    return ("'" + values).zip_with(starts & ~values.str.contains(_HARMLESS), values)


def _write_json_lines(pieces: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for piece in pieces:
        file.write(_json_lines(piece).encode())


def _json_lines(piece: pl.DataFrame) -> str:
    columns = [as_text(values) if values.dtype == pl.Binary else values for values in piece]
    return pl.DataFrame(columns).write_ndjson()


def _json(pieces: Iterator[pl.DataFrame]) -> Iterator[str]:
    """Nothing comes before the first piece, so that an early error leaves the output empty."""
    opened = False
    for piece in pieces:
        if piece.height:
            yield (",\n" if opened else "[\n") + _json_lines(piece).rstrip().replace("\n", ",\n")
            opened = True
    yield "\n]\n" if opened else "[\n]\n"


def _write_parquet(pieces: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """polars cannot append to a Parquet file, so pieces wait on disk and are then streamed."""
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for index, piece in enumerate(pieces):
            parts.append(Path(folder, f"{index}.parquet"))
            piece.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False).sink_parquet(file, row_group_size=65_536)
