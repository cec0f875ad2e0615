"""Write results as an Excel workbook in which text stays text."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import polars as pl

from ..values.stored import as_flat
from . import limits

_EXCEL_ROWS = 1_048_575
_EXCEL_COLUMNS = 16_384
_EXCEL_CHARACTERS = 32_767
_EXCEL_WHOLE_NUMBERS = 10**15


def write_workbook(pieces: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    first = next(pieces)
    _check_excel(first.width, _EXCEL_COLUMNS, "columns")
    # Rows are held back until all are known to fit: writing a million only to refuse is slow.
    held, height = [], 0
    for piece in chain([first], pieces):
        height += piece.height
        _check_excel(height, _EXCEL_ROWS, "rows")
        held.append(pl.DataFrame([_for_excel(values).alias(values.name) for values in piece]))
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(file, settings | {"use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, first.width - 1, 19)
        rows = chain([first.columns], *(piece.iter_rows() for piece in held))
        for row, values in enumerate(rows):
            for column, value in enumerate(values):
                _write_cell(sheet, row, column, value)


def _check_excel(amount: int, limit: int, unit: str) -> None:
    unit = f"{unit} that Excel holds. Write .csv or .parquet instead"
    limits.check(amount, limit, unit, "The result")


def _for_excel(values: pl.Series) -> pl.Series:
    if values.dtype in (pl.Date, pl.Datetime) and not getattr(values.dtype, "time_zone", None):
        return values
    values = as_flat(values)
    if values.dtype == pl.String and values.count():
        longest = values.str.len_chars().top_k(1).item()
        _check_excel(longest, _EXCEL_CHARACTERS, "characters in a cell")
    return values


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Text is never taken for a formula or a link, and long IDs keep their last digits."""
    if value is None or value != value:
        return
    too_long = type(value) is int and abs(value) >= _EXCEL_WHOLE_NUMBERS
    if isinstance(value, str) or too_long or value in (math.inf, -math.inf):
        sheet.write_string(row, column, str(value))
    else:
        sheet.write(row, column, value)
