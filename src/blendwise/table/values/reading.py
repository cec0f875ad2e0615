"""Read a whole table for training, and work out each column's type."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ...runtime.wording import listed, quoted
from ..formats.loading import Loaded, load
from ..formats.names import find_column
from ..formats.options import ReadOptions
from ..formats.source import Source
from . import stored
from .categories import gap_note, tidy_training
from .conventions import Conventions
from .dates import ORDERS, Dates, order_of
from .guessing import guess
from .missing import stripped, without_codes
from .numerals import Numerals

_THREADS_PAY_FROM_ROWS = 20_000


@dataclass(frozen=True)
class Table:
    """A file's table.

    Attributes
    ----------
    file : str
        The path, for messages.
    frame : polars.DataFrame
        Columns of Int64, Float64, Boolean, Datetime or String, with nulls for missing values.
    formats : dict
        How the file writes its values, as plain JSON data for `Pieces`.
    notes : list of str
        A sentence for each thing that was skipped, changed or assumed.
    """

    file: str
    frame: pl.DataFrame
    formats: dict[str, Any]
    notes: list[str]
    _loaded: Loaded = field(repr=False)

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        return find_column(name, self.frame.columns, self.file)

    def written(self, name: str) -> pl.Series:
        """A column exactly as the file holds it: as text, unless the file has types."""
        return self._loaded.written(self.find(name))


@dataclass
class _Column:
    cells: stored.Cells
    content: pl.Series | Numerals | Dates
    notes: list[str] = field(default_factory=list)
    format: dict[str, Any] = field(default_factory=dict)


def read_table(source: Source, as_text: Iterable[str] = ()) -> Table:
    """The whole of an opened file. One that is ambiguous or malformed raises `ValueError`.

    The columns in `as_text` are stripped and their missing values are null, but they stay text
    and keep their letter case.
    """
    options = source.options
    texts = {find_column(name, source.names, source.file) for name in as_text}
    loaded = load(source, () if options.date_format else set(source.names) - texts)
    raw = loaded.cells
    conventions = Conventions(source)

    def examine(name: str) -> _Column:
        return _examined(stored.cells_of(raw, name, source), options, name in texts)

    names = _used_names(source, raw)
    if raw.height < _THREADS_PAY_FROM_ROWS:
        columns = list(map(examine, names))
    else:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            columns = list(pool.map(examine, names))
    for column in columns:
        conventions.observe(column.cells.name, column.content)
        if column.cells.name in loaded.parsed and column.cells.values.dtype == pl.Float64:
            conventions.marks[column.cells.name] = {"."}
            column.format["decimal"] = "."
    frame = pl.DataFrame([_settled(c, conventions).alias(c.cells.name) for c in columns])
    notes = source.notes + _column_notes(columns)
    return Table(source.file, frame, _formats(columns, source), notes, loaded)


def _used_names(source: Source, raw: pl.DataFrame) -> list[str]:
    """All columns but those with neither a name nor a value, which trailing separators make."""
    unused = set()
    for name in source.unnamed:
        if (stripped(stored.as_text(raw[name])) != "").any():
            position = source.names.index(name) + 1
            source.notes.append(f"Column {position} has no name; it is now {name}.")
        else:
            unused.add(name)
    return [name for name in source.names if name not in unused]


def _examined(cells: stored.Cells, options: ReadOptions, keep_text: bool) -> _Column:
    values = cells.values
    if values.dtype != pl.String and not keep_text:
        return _Column(cells, without_codes(values, options.na))
    notes: list[str] = []
    if not keep_text and (content := guess(cells, options, notes)):
        return _Column(cells, content, notes)
    tidied = tidy_training(stored.as_text(values), options.na, not keep_text, notes)
    return _Column(cells, tidied, notes)


def _settled(column: _Column, conventions: Conventions) -> pl.Series:
    content = column.content
    if isinstance(content, pl.Series):
        values = content
    else:
        if isinstance(content, Numerals):
            values = _settled_numbers(column, content, conventions)
        else:
            values = _settled_dates(column, content, conventions)
        _note_gaps(column, values)
    if values.dtype == pl.Float64 and isinstance(largest := values.abs().max(), float):
        if largest == math.inf:
            column.notes.append("has infinite values")
        elif largest <= 1 and "unit" not in column.format:
            column.format["fractions"] = True
    return values


def _settled_numbers(column: _Column, numerals: Numerals, conventions: Conventions) -> pl.Series:
    name = column.cells.name
    mark = conventions.decimal(name, numerals, column.cells)
    if mark:
        column.format["decimal"] = mark
    if mark == ",":
        column.notes.append("read with a decimal comma")
    elif mark and not numerals.marks and numerals.plain is None:
        column.notes.append("read with a decimal point, so 1,234 is 1234 (see --decimal)")
    if numerals.unit:
        column.format["unit"] = numerals.unit
        column.notes.append(f"took {quoted(numerals.unit)} off the numbers, without scaling them")
    return without_codes(numerals.values(mark or "."), conventions.source.options.na)


def _settled_dates(column: _Column, dates: Dates, conventions: Conventions) -> pl.Series:
    key = conventions.date_order(column.cells.name, dates, column.cells)
    if key in ORDERS:
        column.format["date_order"] = key
        column.notes.append(f"read as dates with the {ORDERS[key]}")
    elif key:
        column.format |= {"date_format": key, "date_order": order_of(key)}
    if dates.has_offsets:
        column.notes.append("converted the times to UTC")
    return dates.readings[key]


def _note_gaps(column: _Column, values: pl.Series) -> None:
    written = column.cells.values
    if values.null_count() > written.null_count():
        words = stripped(written.filter(values.is_null()))
        if len(words := words.filter(words != "")):
            column.notes.append(gap_note(words, len(words)))


def _column_notes(columns: list[_Column]) -> list[str]:
    """One sentence for each distinct remark, naming the columns that it applies to."""
    named: dict[str, list[str]] = {}
    for column in columns:
        for note in column.notes:
            named.setdefault(note, []).append(quoted(column.cells.name))
    return [
        f"Column{'s' if len(names) > 1 else ''} {listed(names, 5)}: {note}."
        for note, names in named.items()
    ]


def _formats(columns: list[_Column], source: Source) -> dict[str, Any]:
    options = source.options
    marks = {column.format.get("decimal") for column in columns} - {None}
    return {
        "separator": source.separator,
        "encoding": source.encoding,
        "decimal": options.decimal or (marks.pop() if len(marks) == 1 else None),
        "na": list(options.na),
        "columns": {column.cells.name: column.format for column in columns if column.format},
    }
