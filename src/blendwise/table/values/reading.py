"""Read a whole file for training, with each column as its type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from ...runtime.messages import message, warn
from ...runtime.parsing import Format
from ...runtime.wording import listed, quoted
from ..formats.cells import as_text, stripped
from ..formats.opening import open_source
from ..formats.source import ReadOptions, Source, StrPath
from .cells import Cells, column_option, declared_kinds
from .kinds import Reading, read_together
from .loading import Loaded, load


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
    _loaded: Loaded = field(repr=False)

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


def read_source(source: Source, declared: Mapping[str, str] | None = None) -> Table:
    """The whole of an opened file, with some columns' kinds `declared` as for `columns=`.

    A column that is declared as neither numbers nor dates keeps its digits and its letter case.
    """
    declared = declared or {}
    loaded = load(source, declared)
    names = _used_names(source, loaded.cells)
    columns = [_cells(loaded, name).declared(declared.get(name, "")) for name in names]
    readings = read_together(columns, source.separator)
    typed, row_numbers = {}, []
    for name, reading in zip(names, readings, strict=True):
        if reading.unclear:
            raise reading.unclear
        values, kind = reading.values, reading.cells.kind
        typed[name] = values.cast(pl.Categorical) if kind == "category" else values
        if name in source.unnamed and not kind and _are_distinct_and_whole(values):
            row_numbers.append(name)
    formats = {reading.cells.name: reading.format for reading in readings}
    notes = source.notes + _column_notes(readings)
    return Table(source, pl.DataFrame(typed), formats, notes, row_numbers, loaded)


def _cells(loaded: Loaded, name: str) -> Cells:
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


def _column_notes(readings: list[Reading]) -> list[str]:
    """One sentence for each distinct remark, naming the columns that it applies to."""
    named: dict[str, list[str]] = {}
    for reading in readings:
        for note in reading.notes:
            named.setdefault(note, []).append(quoted(reading.cells.name))
    return [
        message(t"Column{'s' if len(names) > 1 else ''} {listed(names, 5)}: {note}.")
        for note, names in named.items()
    ]
