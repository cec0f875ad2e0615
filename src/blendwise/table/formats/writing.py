"""Write results batch by batch, in the format that the file's extension names."""

import math
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from ...runtime.atomic import replacing
from ...runtime.wording import listed
from . import limits
from .cells import as_text
from .source import StrPath

# What a sheet can hold, under its header.
_EXCEL_ROWS = 1_048_575
_EXCEL_COLUMNS = 16_384
_EXCEL_CHARACTERS = 32_767
_EXCEL_WHOLE_NUMBERS = 10**15
_EXCEL_FIRST_YEAR = 1900
_EXCEL_DATE_FORMAT = "yyyy-mm-dd hh:mm:ss"
# A reader holds one row group at a time.
_PARQUET_GROUP_ROWS = 65_536
_FORMULA_START = r"^\s*[-+=@]"
# Signs alone, signed figures and single words cannot compute anything.
_HARMLESS = r"^\s*([-+=@]+|[-+]\p{Sc}?[0-9., ]+([eE][-+]?[0-9]+)?[%\p{Sc}]?|[-+@]\p{L}+)\s*$"

type _Writer = Callable[[Iterator[pl.DataFrame], BinaryIO], None]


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
    batches: pl.DataFrame | Iterable[pl.DataFrame],
    path: StrPath | None = None,
    print_json: bool = False,
    verbatim: Collection[str] = (),
) -> int:
    """Write frames that have the same columns as one table, and return the number of rows.

    A file appears whole or not at all. Without `path`, CSV or JSON goes to standard output.
    In CSV, the `verbatim` columns get no apostrophe before what looks like a formula.
    """
    height = 0

    def counting() -> Iterator[pl.DataFrame]:
        nonlocal height
        for batch in [batches] if isinstance(batches, pl.DataFrame) else batches:
            height += batch.height
            yield batch

    if path is None:
        _print(_json(counting()) if print_json else _csv(counting(), ",", verbatim))
    else:
        write = _writer(path, verbatim)
        with replacing(path) as file:
            write(counting(), file)
    return height


def _writer(path: StrPath, verbatim: Collection[str] = ()) -> _Writer:
    writers: dict[str, _Writer] = {
        ".csv": lambda batches, file: file.writelines(_csv(batches, ",", verbatim)),
        ".tsv": lambda batches, file: file.writelines(_csv(batches, "\t", verbatim)),
        ".parquet": _write_parquet,
        ".xlsx": _write_workbook,
        ".json": lambda batches, file: file.writelines(_json(batches)),
        ".jsonl": lambda batches, file: file.writelines(map(_json_lines, batches)),
    }
    aliases = {"": ".csv", ".txt": ".csv", ".pq": ".parquet", ".ndjson": ".jsonl"}
    suffix = Path(path).suffix.lower()
    if write := writers.get(aliases.get(suffix, suffix)):
        return write
    raise ValueError(f"Cannot write {path}: the extension must be one of {listed(writers)}.")


def _print(parts: Iterator[bytes]) -> None:
    """Print in UTF-8 whatever the locale is, so that redirected output equals a written file."""
    sys.stdout.flush()
    if binary := getattr(sys.stdout, "buffer", None):
        binary.writelines(parts)
    else:
        sys.stdout.writelines(part.decode() for part in parts)
    sys.stdout.flush()


def _csv(
    batches: Iterator[pl.DataFrame], separator: str, verbatim: Collection[str]
) -> Iterator[bytes]:
    for index, batch in enumerate(batches):
        names = _escape_formulas(pl.Series(batch.columns, dtype=pl.String))
        columns = [
            _flat(each) if each.name in verbatim else _escape_formulas(_flat(each))
            for each in batch
        ]
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        yield frame.write_csv(include_header=index == 0, separator=separator).encode()


def _flat(values: pl.Series) -> pl.Series:
    """Numbers and booleans as they are, and anything else as text."""
    values = values.alias("")
    return values if values.dtype.is_numeric() or values.dtype == pl.Boolean else as_text(values)


def _escape_formulas(values: pl.Series) -> pl.Series:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    if values.dtype != pl.String or not (starts := values.str.contains(_FORMULA_START)).any():
        return values
    return ("'" + values).zip_with(starts & ~values.str.contains(_HARMLESS), values)


def _json_lines(batch: pl.DataFrame) -> bytes:
    columns = [as_text(values) if values.dtype == pl.Binary else values for values in batch]
    return pl.DataFrame(columns).write_ndjson().encode()


def _json(batches: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    """One JSON array. It opens with the first batch, so an early error leaves the output empty."""
    opened = False
    for batch in batches:
        if batch.height:
            yield (b",\n" if opened else b"[\n") + b",\n".join(_json_lines(batch).splitlines())
            opened = True
    yield b"\n]\n" if opened else b"[\n]\n"


def _write_parquet(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Stream the batches from temporary files, because polars cannot append to a Parquet file."""
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for index, batch in enumerate(batches):
            parts.append(Path(folder, f"{index}.parquet"))
            batch.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False).sink_parquet(file, row_group_size=_PARQUET_GROUP_ROWS)


def _write_workbook(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    first = next(batches)
    _check_excel(first.width, _EXCEL_COLUMNS, "columns")
    # Rows are held back until all are known to fit: writing a million only to refuse is slow.
    held, height = [], 0
    for batch in chain([first], batches):
        height += batch.height
        _check_excel(height, _EXCEL_ROWS, "rows")
        held.append(pl.DataFrame([_for_excel(values).alias(values.name) for values in batch]))
    settings = {
        "constant_memory": True,
        "use_zip64": True,
        "default_date_format": _EXCEL_DATE_FORMAT,
    }
    with Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, first.width - 1, width=len(_EXCEL_DATE_FORMAT))
        rows = chain([first.columns], *(batch.iter_rows() for batch in held))
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                _write_cell(sheet, row, column, value)


def _check_excel(amount: int, limit: int, unit: str) -> None:
    unit = f"{unit} that Excel holds. Write .csv or .parquet instead"
    limits.check(amount, limit, unit, "The result")


def _for_excel(values: pl.Series) -> pl.Series:
    if values.dtype in (pl.Date, pl.Datetime) and not getattr(values.dtype, "time_zone", None):
        return values
    values = _flat(values)
    if values.dtype == pl.String and values.count():
        longest = values.str.len_chars().top_k(1).item()
        _check_excel(longest, _EXCEL_CHARACTERS, "characters in a cell")
    return values


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Text is never taken for a formula or a link. What Excel cannot hold is written as text."""
    if value is None or value != value:
        return
    too_long = type(value) is int and abs(value) >= _EXCEL_WHOLE_NUMBERS
    too_early = isinstance(value, date) and value.year < _EXCEL_FIRST_YEAR
    if isinstance(value, str) or too_long or too_early or value in (math.inf, -math.inf):
        sheet.write_string(row, column, str(value))
    else:
        sheet.write(row, column, value)
