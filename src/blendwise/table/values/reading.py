"""Read a whole file for training, with each column as its type."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import polars as pl

from ...runtime.messages import message, warn
from ...runtime.parsing import Format
from ...runtime.wording import listed, quoted
from ..formats.cells import as_text, stripped
from ..formats.opening import open_source
from ..formats.source import ReadOptions, Source, StrPath
from .cells import Cells, column_option, declared_kinds, may_have_nan
from .kinds import ColumnReading, read_together
from .numerals import PROVING_ROWS, plain_numerals


@dataclass(frozen=True)
class Table:
    """A file's table.

    `frame` has columns of Int64, Float64, Boolean, Datetime, String or Categorical, and `formats`
    says how the file wrote each. `notes` has a sentence for each thing that was skipped, changed
    or assumed. `row_numbers` are the columns of distinct whole numbers under a blank header.
    """

    source: Source
    frame: pl.DataFrame
    formats: dict[str, Format]
    notes: list[str]
    row_numbers: list[str]
    _loaded: _Loaded = field(repr=False)

    @property
    def file(self) -> str:
        return self.source.file

    @property
    def conventions(self) -> dict[str, Any]:
        """What holds for the whole file, as plain JSON data for reading new rows."""
        marks = {format.decimal for format in self.formats.values()} - {""}
        return {
            "separator": self.source.separator,
            "encoding": self.source.encoding,
            "decimal": self.source.options.decimal or (marks.pop() if len(marks) == 1 else None),
            "na": list(self.source.options.na),
        }

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        if (found := self.source.find(name)) not in self.formats:
            raise ValueError(f"Column {quoted(found)} of {self.file} has no name and no values.")
        return found

    def written(self, name: str) -> pl.Series:
        """A column exactly as the file holds it: as text, unless the file has types."""
        return self._loaded.written(self.find(name))


def read_table(
    path: StrPath, *, columns: Mapping[str, str] | None = None, **options: Any
) -> pl.DataFrame:
    """Read a CSV, Excel, Parquet or JSON Lines file, compressed or not, as the command line does.

    Whatever is skipped, changed or assumed is a warning, and a file that could mean two things
    raises `ValueError`. Row numbers under a blank header are left out.

    Parameters
    ----------
    path : str or path
    columns : dict, optional
        Column name to "number", "category", "text", "date", "date:FORMAT" or "ignore".
    **options
        `sheet`, `header_row`, `no_header`, `encoding`, `na`, `date_format` and `decimal`, which
        mean what the command line's options of those names do.
    """
    source = open_source(path, ReadOptions(**options))
    declared = declared_kinds(columns, source.find)
    table = read_source(source, declared)
    for note in table.notes:
        warn(note)
    for name in table.row_numbers:
        keep = column_option(name, "number")
        warn(f"Column {quoted(name)} numbers the rows, and is left out. To keep it, use {keep}.")
    left_out = {*table.row_numbers, *(name for name in declared if declared[name] == "ignore")}
    return pl.DataFrame([column for column in table.frame if column.name not in left_out])


def read_source(
    source: Source, declared: Mapping[str, str] | None = None, needed: Collection[str] | None = None
) -> Table:
    """The whole of an opened file, with some columns' kinds `declared` as for `columns=`.

    A column that is declared as neither numbers nor dates keeps its digits and its letter case.
    One that could be read in two ways is an error, or stays text if only others are `needed`.
    """
    declared = declared or {}
    loaded = _load(source, declared)
    names = _used_names(source, loaded.cells)
    columns = [_cells(loaded, name).declared(declared.get(name, "")) for name in names]
    readings = read_together(columns, source.separator)
    typed, row_numbers = {}, []
    for name, reading in zip(names, readings, strict=True):
        if reading.unclear and (needed is None or name in needed):
            raise reading.unclear
        values, kind = reading.values, reading.cells.kind
        typed[name] = values.cast(pl.Categorical) if kind == "category" else values
        if name in source.unnamed and not kind and _are_distinct_and_whole(values):
            row_numbers.append(name)
    formats = {reading.cells.name: reading.format for reading in readings}
    notes = source.notes + _column_notes(readings)
    return Table(source, pl.DataFrame(typed), formats, notes, row_numbers, loaded)


def _cells(loaded: _Loaded, name: str) -> Cells:
    cells = Cells.of_file(loaded.source, loaded.cells, name)
    has_point = name in loaded.converted and cells.values.dtype == pl.Float64
    return replace(cells, decimal=".") if has_point else cells


def _are_distinct_and_whole(values: pl.Series) -> bool:
    return values.dtype == pl.Int64 and values.n_unique() == values.count()


def _used_names(source: Source, raw: pl.DataFrame) -> list[str]:
    """All columns but those with neither a name nor a value, which trailing separators make."""
    unused = set()
    for name in source.unnamed:
        if (stripped(as_text(raw[name])) != "").any():
            position = source.names.index(name) + 1
            source.notes.append(f"Column {position} has no name; it is now {name}.")
        else:
            unused.add(name)
    return [name for name in source.names if name not in unused]


def _column_notes(readings: list[ColumnReading]) -> list[str]:
    """One sentence for each distinct remark, naming the columns that it applies to."""
    named: dict[str, list[str]] = {}
    for reading in readings:
        for note in reading.notes:
            named.setdefault(note, []).append(quoted(reading.cells.name))
    return [
        message(t"Column{'s' if len(names) > 1 else ''} {listed(names, most=5)}: {note}.")
        for note, names in named.items()
    ]


# Text takes twice the memory of a number, and would be held beside it. So a column that starts with
# plain numbers is converted batch by batch, and is read again as text if it does not stay plain.


@dataclass(frozen=True)
class _Loaded:
    """All of a file's cells. The `converted` columns are text in the file, and numbers here."""

    source: Source
    cells: pl.DataFrame
    converted: Collection[str]

    def written(self, name: str) -> pl.Series:
        values = self.cells[name]
        if name not in self.converted:
            return values
        if values.dtype == pl.Int64:
            return values.cast(pl.String)
        return _read_again(self.source, [name])[name]


def _load(source: Source, declared: Collection[str]) -> _Loaded:
    """Read all cells. The `declared` columns, and a file of one batch, stay as they are."""
    batches = source.filled_batches()
    first = list(islice(batches, 2))
    # With these options, a number may also be a missing value or a date.
    converts = len(first) > 1 and not (source.options.na or source.options.date_format)
    names = [name for name in source.names if converts and name not in declared]
    started = _number_types(first[0].head(PROVING_ROWS), names)
    types, parts = dict(started), []
    for batch in chain(first, batches):
        numbers = _converted(batch, types)
        types = {name: types[name] for name in numbers}
        parts.append(pl.DataFrame({column.name: column for column in batch} | numbers))
    if failed := [name for name in started if name not in types]:
        text = _read_again(source, failed)
        parts = [pl.DataFrame([each for each in part if each.name not in text]) for part in parts]
        return _Loaded(source, pl.concat(parts).hstack(text), types)
    return _Loaded(source, pl.concat(parts), types)


def _number_types(head: pl.DataFrame, names: list[str]) -> dict[str, pl.DataType]:
    """The columns that start with whole numbers, or with fractions that prove a decimal point."""
    types: dict[str, pl.DataType] = {}
    for name in names:
        text = head[name].alias("")
        numerals = plain_numerals(text) if text.dtype == pl.String and text.count() else None
        if numerals and numerals.marks:
            types[name] = pl.Float64()
        elif numerals and numerals.are_plain_integers:
            types[name] = pl.Int64()
    return types


def _converted(batch: pl.DataFrame, types: Mapping[str, pl.DataType]) -> dict[str, pl.Series]:
    """Those of the columns that hold only such numbers in this batch too."""
    converted = {}
    for name, dtype in types.items():
        text = batch[name]
        numbers = text.cast(dtype, strict=False)
        if dtype == pl.Int64:
            is_plain = numbers.cast(pl.String).equals(text)  # Unlike 007 or +1.
        else:
            is_plain = numbers.null_count() == text.null_count() and not may_have_nan(numbers)
        if is_plain:
            converted[name] = numbers
    return converted


def _read_again(source: Source, names: list[str]) -> pl.DataFrame:
    """Some columns' text, without repeating the source's notes."""
    noted = len(source.notes)
    parts = [pl.DataFrame([batch[name] for name in names]) for batch in source.batches(names)]
    del source.notes[noted:]
    return pl.concat(parts)
