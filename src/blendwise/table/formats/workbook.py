"""Read a sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ...runtime.messages import message
from ...runtime.wording import counted, examples, quoted
from . import limits
from .body import Body, is_filled
from .cells import cell_text, column_type, exact, to_column
from .content import Content
from .header import SAMPLE_ROWS, Row, find_header
from .names import name_key
from .source import SHEET, ReadOptions, Source, with_row_numbers

# A sheet with fewer cells, and under half as many as the largest, is a cover page.
_CELLS_BEYOND_A_COVER = 200
_ROWS_ABOVE_A_HEADER = 10
_LEAST_NAMES_IN_A_CODEBOOK = 3
# The column letters and row number of a cell, in a sheet's XML.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,7})(\d{1,10})"[^>/]*>')
_XML_CHUNK_BYTES = 1 << 22
# Chunks overlap by more than the length of a cell's tag.
_XML_OVERLAP_BYTES = 200


def open_workbook(content: Content, options: ReadOptions, notes: list[str]) -> Source:
    file = str(content)
    assumptions: list[str] = []
    top, rows = _sheet_rows(content, options.sheet, assumptions)
    notes += assumptions
    limits.check_columns(max(map(len, rows), default=0), file)
    skipped = max(0, (options.header_row or 1) - top)
    sample = [
        Row(number, [cell_text(_value(cell)).strip() for cell in row])
        for number, row in enumerate(rows[skipped : skipped + SAMPLE_ROWS], top + skipped)
    ]
    header = find_header(sample, options, file, "row", notes)
    body = rows[header.first_data - top :]

    def batches(_: Sequence[str]) -> Iterator[pl.DataFrame]:
        if not body:
            return
        columns = zip(*body, strict=True)
        frame = pl.DataFrame(list(map(_column, header.names, columns, strict=True)))
        frame = with_row_numbers(frame, header.first_data)
        filled = is_filled(frame)
        if not filled.all():
            notes.append(f"Skipped {counted(frame.height - int(filled.sum()), 'empty row')}.")
        yield from Body(header, file, "row", notes).data_rows(iter([frame.filter(filled)]))

    return Source(
        file,
        options,
        header.names,
        batches,
        notes,
        unnamed=header.unnamed,
        assumptions=assumptions + header.assumptions,
    )


def _value(cell: Any) -> Any:
    return cell.value if type(cell) is CellError else exact(cell)


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    values = list(map(_value, cells))
    return to_column(name, values, column_type(set(map(type, values))))


def _sheet_rows(
    content: Content, wanted: str | None, notes: list[str]
) -> tuple[int, list[list[Any]]]:
    """The number of the sheet's first used row, and its rows from there."""
    file = str(content)
    with content.open() as stream:
        stored = io.BytesIO(stream.read())
    try:
        if zipfile.is_zipfile(stored):
            _check_size(stored, file)
        stored.seek(0)
        with CalamineWorkbook.from_filelike(stored) as book:
            sheet = _named_sheet(book, wanted, file) if wanted else _main_sheet(book, file, notes)
            top = sheet.start[0] + 1 if sheet.start else 1
            return top, sheet.to_python(preserve_errors=True, empty_as_none=True)
    except PasswordError:
        raise ValueError(f"{file} has a password. Save a copy without one.") from None
    except CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise ValueError(f"{file} is a damaged workbook, or another kind of document.") from None


def _named_sheet(book: CalamineWorkbook, wanted: str, file: str) -> CalamineSheet:
    """The sheet with this name, or else this number."""
    names = book.sheet_names
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name_key(name): name for name in names} | {name: name for name in names}
    name = known.get(str(wanted)) or known.get(name_key(str(wanted)))
    if name is None:
        raise ValueError(
            f"{file} has no sheet {quoted(wanted)}. It has: {examples(names, most=20)}."
        )
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _main_sheet(book: CalamineWorkbook, file: str, notes: list[str]) -> CalamineSheet:
    """The first visible sheet that is more than a cover page, and is not another's codebook."""
    sheets = [
        book.get_sheet_by_name(entry.name, load_merged_cells=False)
        for entry in book.sheets_metadata
        if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError(f"{file} has no visible sheet with anything on it.")
    largest = max(sheets, key=_area)
    enough = min(_CELLS_BEYOND_A_COVER, _area(largest) / 2)
    chosen = next(
        sheet
        for sheet in sheets
        if sheet is largest or (_area(sheet) >= enough and not _is_codebook(sheet, largest))
    )
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        choice = f"Read sheet {quoted(chosen.name)}, not {examples(others)}"
        notes.append(message(t"{choice}. See {SHEET}."))
    return chosen


def _area(sheet: CalamineSheet) -> int:
    return sheet.height * sheet.width


def _is_codebook(sheet: CalamineSheet, table: CalamineSheet) -> bool:
    """Whether one of the sheet's columns lists most of the names in the table's header."""

    def keys(cells: Iterable[Any]) -> list[str]:
        return [name_key(cell) for cell in cells if type(cell) is str and cell]

    headers = [set(keys(row)) for row in table.to_python(nrows=_ROWS_ABOVE_A_HEADER)]
    names = max(headers, key=len)
    for column in zip(*sheet.to_python(nrows=limits.MAX_COLUMNS), strict=True):
        listed = Counter(key for key in keys(column) if key in names)
        # In a table of data, the same words would be values that repeat.
        once = sum(count == 1 for count in listed.values())
        if once >= _LEAST_NAMES_IN_A_CODEBOOK and once * 2 > len(names):
            return True
    return False


def _check_size(stored: IO[bytes], file: str) -> None:
    """Refuse a huge workbook before calamine unpacks it and lays out every cell up to the last."""
    with zipfile.ZipFile(stored) as archive:
        parts = archive.infolist()
        unpacked = sum(part.file_size for part in parts)
        limits.check(unpacked, limits.MAX_WORKBOOK_BYTES, "bytes unpacked", f"The workbook {file}")
        area = 0
        for part in parts:
            # Reading to the end also exposes a part that is larger than the archive declares.
            with archive.open(part) as xml:
                area += _used_area(xml) * ("worksheets/" in part.filename)
            subject = f"The area of {file}, up to its farthest filled cells,"
            limits.check(area, limits.MAX_SHEET_CELLS, "cells", subject)


def _used_area(xml: IO[bytes]) -> int:
    """The number of cells from A1 to the farthest filled row and column."""
    height = width = 0
    tail = b""
    while chunk := xml.read(_XML_CHUNK_BYTES):
        if cells := _FILLED_CELL.findall(tail + chunk):
            columns, rows = map(set, zip(*cells, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, columns))
        tail = chunk[-_XML_OVERLAP_BYTES:]
    return height * width


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))
    )
