"""Read new rows for a fitted model, a piece at a time, as the types that the model knows."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from blendwise.table.categories import tidy
from blendwise.table.conventions import Conventions
from blendwise.table.dates import Dates, from_serials, read_dates
from blendwise.table.missing import stripped, without_codes
from blendwise.table.names import find_column, match_columns
from blendwise.table.numerals import Numerals, read_numerals
from blendwise.table.opening import open_source
from blendwise.table.options import ReadOptions
from blendwise.table.source import Source
from blendwise.table.stored import Cells, as_text, cells_of
from blendwise.table.wording import counted, examples, listed, quoted

_TRUTH_VALUES = {"true": "1", "false": "0"}
_EXAMPLES = 3


@dataclass(frozen=True)
class Piece:
    """Some rows: the model's columns under the model's names, and the kept columns as written."""

    frame: pl.DataFrame
    kept: pl.DataFrame


@dataclass
class Unparsed:
    """The values of one column that were read as missing because they are not of its kind."""

    column: str
    kind: str
    first_place: str
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"Column {quoted(self.column)}: {counted(self.count, 'value')} could not be read as a "
            f"{self.kind} and counted as missing, such as {examples(self.examples)} "
            f"(first in {self.first_place})."
        )


class Pieces:
    """An iterable of `Piece`. `unparsed` and `notes` are complete once it has been gone through."""

    def __init__(
        self, conventions: Conventions, kinds: Mapping[str, str], kept: Iterable[str]
    ) -> None:
        self._conventions = conventions
        self._source = source = conventions.source
        self._kinds = kinds
        self._headers = _headers(kinds, source)
        self.kept = list(dict.fromkeys(find_column(n, source.names, source.file) for n in kept))
        self.unparsed: dict[str, Unparsed] = {}

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._source.notes))

    def __iter__(self) -> Iterator[Piece]:
        """There is always a piece, so that a file without rows gives a result without rows."""
        needed = list(dict.fromkeys([*self._headers.values(), *self.kept]))
        empty = True
        for raw in self._source.pieces(needed):
            empty = False
            yield self._piece(raw)
        if empty:
            yield self._piece(self._source.no_rows())

    def _piece(self, raw: pl.DataFrame) -> Piece:
        cells = {name: cells_of(raw, head, self._source) for name, head in self._headers.items()}
        contents = {name: self._content(name, column.values) for name, column in cells.items()}
        for name, content in contents.items():
            self._conventions.observe(name, content)
        columns = [self._settled(name, contents[name], cells[name]).alias(name) for name in cells]
        return Piece(pl.DataFrame(columns), pl.DataFrame([raw[name] for name in self.kept]))

    def _content(self, name: str, values: pl.Series) -> pl.Series | Numerals | Dates:
        options, trained = self._conventions.options, self._conventions.trained_column(name)
        kind = self._kinds[name]
        if kind == "text":
            return tidy(as_text(values), options.na, trained.get("not_missing", ()))
        if kind == "date":
            pattern = options.date_format or trained.get("date_format")
            return self._dates(name, values, pattern)
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values
        text, unit = as_text(values), trained.get("unit", "")
        numerals = read_numerals(text, options.na, unit)
        if numerals.plain is None and numerals.strays.any():
            truths = stripped(text).str.to_lowercase().replace_strict(_TRUTH_VALUES, default=text)
            return read_numerals(truths, options.na, unit)
        return numerals

    def _dates(self, name: str, values: pl.Series, pattern: str | None) -> pl.Series | Dates:
        if values.dtype == pl.Datetime:
            return values
        text = as_text(values)
        dates = read_dates(text, self._conventions.options.na, pattern)
        serials = from_serials(text.cast(pl.Float64, strict=False))
        if not (found := dates.strays & serials.is_not_null()).any():
            return dates
        self._source.notes.append(f"Column {quoted(name)}: read numbers as spreadsheet dates.")
        readings = {key: serials.zip_with(found, read) for key, read in dates.readings.items()}
        return Dates(readings, dates.strays & ~found)

    def _settled(self, name: str, content: pl.Series | Numerals | Dates, cells: Cells) -> pl.Series:
        conventions = self._conventions
        if isinstance(content, Dates):
            self._count(name, content.strays, cells)
            return content.readings[conventions.date_order(name, content, cells)]
        unit = ""
        if isinstance(content, Numerals):
            self._count(name, content.strays, cells)
            unit = content.unit
            content = content.values(conventions.decimal(name, content, cells) or ".")
        if self._kinds[name] != "number":
            return content
        values = without_codes(content.cast(pl.Float64), conventions.options.na)
        return self._in_trained_unit(name, values, unit, cells)

    def _in_trained_unit(self, name: str, values: pl.Series, unit: str, cells: Cells) -> pl.Series:
        """A spreadsheet shows 0.12 as 12%, and saves the one or the other by file type."""
        trained, notes = self._conventions.trained_column(name), self._source.notes
        column = f"Column {quoted(name)}"
        if unit == "%" and trained.get("fractions"):
            notes.append(f"{column} held fractions in training, so 12% is read as 0.12.")
            percent = cells.values.str.contains("[%％]")
            return (values / 100).zip_with(percent, values)
        if unit and unit != trained.get("unit"):
            notes.append(f"{column}: took {quoted(unit)} off the numbers, without scaling them.")
        elif not unit and trained.get("unit") == "%" and values.count():
            notes.append(f"{column} had percent signs in training. Without one, 12 means 12%.")
        return values

    def _count(self, name: str, strays: pl.Series, cells: Cells) -> None:
        if not strays.any():
            return
        place = self._source.place(cells.places.filter(strays)[0])
        record = self.unparsed.setdefault(name, Unparsed(name, self._kinds[name], place))
        found = as_text(cells.values.filter(strays))
        record.count += len(found)
        new = found.unique(maintain_order=True).head(_EXAMPLES)
        record.examples = list(dict.fromkeys([*record.examples, *new]))[:_EXAMPLES]


def read_pieces(
    path: str | os.PathLike[str],
    options: ReadOptions | None,
    kinds: Mapping[str, str],
    formats: Mapping[str, Any] | None = None,
    keep: Iterable[str] = (),
) -> Pieces:
    """Open a file for prediction. An absent column raises at once, before any row is read.

    Parameters
    ----------
    kinds : dict
        Each needed column, as "number" (Float64), "date" (Datetime) or "text" (String).
    formats : dict, optional
        `Table.formats` of the training file, which settles what the new file leaves open.
    keep : iterable of str
        Columns to pass on exactly as written.
    """
    return Pieces(open_new_rows(path, options or ReadOptions(), formats or {}), kinds, keep)


def open_new_rows(
    path: str | os.PathLike[str], options: ReadOptions, formats: Mapping[str, Any]
) -> Conventions:
    """The first half of `read_pieces`, for choosing columns by the names that the file has."""
    options = replace(options, na=(*options.na, *formats.get("na", ())))
    source = open_source(path, options, formats.get("encoding"))
    return Conventions(source, options, formats)


def _headers(kinds: Mapping[str, str], source: Source) -> dict[str, str]:
    headers = match_columns(kinds, source.names, source.file)
    if absent := [name for name in kinds if name not in headers]:
        which = "Column {} is" if len(absent) == 1 else "Columns {} are"
        raise ValueError(
            f"{which.format(examples(absent, 10))} missing from {source.file}. "
            f"The model needs: {listed(kinds, 50)}."
        )
    return headers
