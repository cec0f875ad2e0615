"""Read new rows for a fitted model, a batch at a time, as the types that the model knows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ...runtime.columns import Column
from ...runtime.messages import message
from ...runtime.parsing import MISSING_IN_TEXT, Format
from ...runtime.wording import counted, examples, listed, quoted
from ..formats.cells import as_text, stripped
from ..formats.opening import open_source
from ..formats.source import ReadOptions, Source, StrPath
from .categories import tidy
from .cells import Cells, blanked, without_codes
from .dates import Dates, from_serials, read_dates
from .kinds import Conventions
from .numerals import Numerals, read_numerals

_EXAMPLES = 3
_MANY_COLUMNS = 50


@dataclass(frozen=True)
class Batch:
    """Some rows: the model's columns under the model's names, and the kept columns as written."""

    frame: pl.DataFrame
    kept: pl.DataFrame


@dataclass
class Unused:
    """The values of one column that count as missing: `why` says that they are not of its kind,
    or not among its categories."""

    column: str
    why: str
    first_place: str
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"Column {quoted(self.column)}: {counted(self.count, 'value')} {self.why} and counted "
            f"as missing, such as {examples(self.examples)} (first in {self.first_place})."
        )


class Batches:
    """An iterable of `Batch`. `unparsed`, `unseen` and `notes` are complete once gone through.

    `columns` are the needed ones, by the names to find them under; an absent one raises at once.
    Their formats and the training file's `Table.conventions`, which are `trained`, settle what the
    new file leaves open. The `kept` columns are passed on exactly as written.
    """

    def __init__(
        self,
        source: Source,
        columns: Mapping[str, Column],
        trained: Mapping[str, Any],
        kept: Iterable[str] = (),
    ) -> None:
        self._source, self._conventions = source, Conventions(source.separator, trained)
        self._columns, self._headers = columns, _headers(columns, source)
        self.kept = list(dict.fromkeys(map(source.find, kept)))
        self.unparsed: dict[str, Unused] = {}
        self.unseen: dict[str, Unused] = {}

    @property
    def notes(self) -> list[str]:
        unused = map(str, [*self.unparsed.values(), *self.unseen.values()])
        return list(dict.fromkeys([*self._source.notes, *unused]))

    def __iter__(self) -> Iterator[Batch]:
        """There is always a batch, so that a file without rows gives a result without rows."""
        needed = list(dict.fromkeys([*self._headers.values(), *self.kept]))
        empty = True
        for raw in self._source.batches(needed):
            empty = False
            yield self._batch(raw)
        if empty:
            yield self._batch(self._source.empty_batch())

    def _batch(self, raw: pl.DataFrame) -> Batch:
        columns = self._plain_together(raw)
        rest = {name: head for name, head in self._headers.items() if name not in columns}
        cells = {name: Cells.of_file(self._source, raw, head) for name, head in rest.items()}
        contents = {name: self._content(self._columns[name], cells[name]) for name in rest}
        for name, content in contents.items():
            self._conventions.observe(rest[name], content)
        for name, content in contents.items():
            columns[name] = self._settled(name, content, cells[name])
        frame = pl.DataFrame({name: columns[name] for name in self._headers})
        return Batch(frame, pl.DataFrame([raw[name] for name in self.kept]))

    def _plain_together(self, raw: pl.DataFrame) -> dict[str, pl.Series]:
        """A wide file's numbers, read as one long column if all are plain. Each column that is
        read on its own has a fixed cost, which would far outweigh that of its few rows."""
        options, conventions, height = self._source.options, self._conventions, raw.height
        names = [
            name
            for name, column in self._columns.items()
            if column.kind == "number" and not (column.format.unit or column.format.keep_text)
        ]
        texts = [raw[self._headers[name]] for name in names]
        commas = options.decimal == "," or any("," in each for each in conventions.marks.values())
        if len(names) < _MANY_COLUMNS or commas or any(t.dtype != pl.String for t in texts):
            return {}
        numerals = read_numerals(pl.concat(texts).alias(""), options.na)
        if numerals.plain is None or (not numerals.marks and numerals.first_unclear() is not None):
            return {}
        conventions.observe(self._headers[names[0]], numerals)
        values = without_codes(numerals.plain.cast(pl.Float64), options.na)
        return {name: values.slice(i * height, height) for i, name in enumerate(names)}

    def _content(self, column: Column, cells: Cells) -> pl.Series | Numerals | Dates:
        values, options = cells.values, cells.options
        if column.kind in ("category", "text"):
            # A model may know "NA" or "?" as a category, which must then stay one.
            levels = column.levels if column.kind == "category" else ()
            return tidy(as_text(values), options.na, MISSING_IN_TEXT.intersection(levels) - {""})
        if column.kind == "date":
            return self._dates(cells.name, values, options.date_format or column.format.date_format)
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values
        return read_numerals(as_text(values), options.na, column.format.unit, truth_values=True)

    def _dates(self, name: str, values: pl.Series, pattern: str) -> pl.Series | Dates:
        if values.dtype == pl.Datetime:
            return values
        text = as_text(values)
        dates = read_dates(text, self._source.options.na, pattern)
        serials = from_serials(text.cast(pl.Float64, strict=False))
        if not (found := dates.strays & serials.is_not_null()).any():
            return dates
        self._source.notes.append(f"Column {quoted(name)}: read numbers as spreadsheet dates.")
        readings = {key: serials.zip_with(found, read) for key, read in dates.readings.items()}
        return Dates(readings, dates.strays & ~found)

    def _settled(self, name: str, content: pl.Series | Numerals | Dates, cells: Cells) -> pl.Series:
        conventions, column, unit = self._conventions, self._columns[name], ""
        if isinstance(content, Numerals | Dates):
            why = f"could not be read as a {column.kind}"
            self._count(self.unparsed, name, why, content.strays, cells)
            if column.format.keep_text:
                return blanked(stripped(as_text(cells.values)), content.strays)
        if isinstance(content, Dates):
            return content.readings[
                conventions.date_order(cells, content, column.format.date_order)
            ]
        if isinstance(content, Numerals):
            unit, mark = content.unit, conventions.decimal(cells, content, column.format.decimal)
            content = content.values(mark or ".")
        if column.kind == "category" and not column.left_out:
            distinct = content.unique().drop_nulls()
            new = distinct.filter(np.isnan(column.numbers(distinct.to_list())))
            why = "did not occur in training, or only rarely,"
            self._count(self.unseen, name, why, content.is_in(new.implode()), cells)
        if column.kind != "number":
            return content
        values = without_codes(content.cast(pl.Float64), self._source.options.na)
        return self._in_trained_unit(column.format, values, unit, cells)

    def _in_trained_unit(
        self, trained: Format, values: pl.Series, unit: str, cells: Cells
    ) -> pl.Series:
        """A spreadsheet shows 0.12 as 12%, and saves the one or the other by file type."""
        column, notes = f"Column {quoted(cells.name)}", self._source.notes
        if unit == "%" and trained.fractions:
            notes.append(f"{column} held fractions in training, so 12% is read as 0.12.")
            percent = cells.values.str.contains("[%％]")
            return (values / 100).zip_with(percent, values)
        if unit and unit != trained.unit:
            notes.append(f"{column}: took {quoted(unit)} off the numbers, without scaling them.")
        elif not unit and trained.unit == "%" and values.count():
            notes.append(f"{column} had percent signs in training. Without one, 12 means 12%.")
        return values

    def _count(
        self, records: dict[str, Unused], name: str, why: str, strays: pl.Series, cells: Cells
    ) -> None:
        if not strays.any():
            return
        place = cells.place(strays.arg_true()[0])
        record = records.setdefault(name, Unused(name, why, place))
        found = as_text(cells.values.filter(strays))
        record.count += len(found)
        new = found.unique(maintain_order=True).head(_EXAMPLES)
        record.examples = list(dict.fromkeys([*record.examples, *new]))[:_EXAMPLES]


def open_new_rows(path: StrPath, options: ReadOptions, trained: Mapping[str, Any]) -> Source:
    """Open a file with the training file's spellings of "missing", and its encoding in a tie."""
    options = replace(options, na=(*options.na, *trained.get("na", ())))
    return open_source(path, options, trained.get("encoding"))


def _headers(needed: Collection[str], source: Source) -> dict[str, str]:
    headers = source.match(needed)
    if absent := [name for name in needed if name not in headers]:
        which = "Column {} is" if len(absent) == 1 else "Columns {} are"
        fault = f"{which.format(examples(absent, 10))} missing from {source.file}."
        needs = listed(needed, 50)
        raise ValueError(message(t"{fault} The model needs: {needs}.{source.hint}"))
    return headers
