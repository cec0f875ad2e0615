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
from .cells import Cells, with_nulls, without_missing_codes
from .dates import Dates, read_dates, with_day_numbers
from .kinds import Conventions, Parsed
from .numerals import read_numerals

_EXAMPLES = 3
# From so many columns of numbers, they are parsed together.
_MANY_COLUMNS = 50


@dataclass(frozen=True)
class Batch:
    """Some rows: the model's columns under the model's names, and the kept columns as written."""

    frame: pl.DataFrame
    kept: pl.DataFrame


@dataclass
class UnusedValues:
    """A column's values that count as missing: not of its kind, or not among its levels."""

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
        self.unparsed: dict[str, UnusedValues] = {}
        self.unseen: dict[str, UnusedValues] = {}

    @property
    def notes(self) -> list[str]:
        unused = map(str, [*self.unparsed.values(), *self.unseen.values()])
        return list(dict.fromkeys([*self._source.notes, *unused]))

    def __iter__(self) -> Iterator[Batch]:
        """Yield at least one batch, so that a file without rows gives a result without rows."""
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
        parsed_columns = {name: self._parse(self._columns[name], cells[name]) for name in rest}
        for name, parsed in parsed_columns.items():
            self._conventions.observe(rest[name], parsed)
        for name, parsed in parsed_columns.items():
            columns[name] = self._settled(name, parsed, cells[name])
        frame = pl.DataFrame({name: columns[name] for name in self._headers})
        return Batch(frame, pl.DataFrame([raw[name] for name in self.kept]))

    def _plain_together(self, raw: pl.DataFrame) -> dict[str, pl.Series]:
        """A wide file's numbers, parsed as one long column if all are plain, or else nothing.

        Each column that is parsed on its own has a fixed cost, far above that of its few rows.
        """
        options, conventions, height = self._source.options, self._conventions, raw.height
        names = [
            name
            for name, column in self._columns.items()
            if column.kind == "number" and not (column.format.unit or column.format.keep_text)
        ]
        if len(names) < _MANY_COLUMNS:
            return {}
        if options.decimal == "," or any("," in marks for marks in conventions.marks.values()):
            return {}
        texts = [raw[self._headers[name]] for name in names]
        if any(text.dtype != pl.String for text in texts):
            return {}
        numerals = read_numerals(pl.concat(texts).alias(""), options.na)
        if numerals.plain is None:
            return {}
        if not numerals.marks and numerals.first_unclear() is not None:
            return {}
        conventions.observe(self._headers[names[0]], numerals)
        values = without_missing_codes(numerals.plain.cast(pl.Float64), options.na)
        return {name: values.slice(i * height, height) for i, name in enumerate(names)}

    def _parse(self, column: Column, cells: Cells) -> pl.Series | Parsed:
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
        dates = with_day_numbers(read_dates(text, self._source.options.na, pattern), text)
        if dates.has_day_numbers:
            self._source.notes.append(f"Column {quoted(name)}: read numbers as spreadsheet dates.")
        return dates

    def _settled(self, name: str, parsed: pl.Series | Parsed, cells: Cells) -> pl.Series:
        """A column's final values, once `Conventions` has observed the whole batch."""
        conventions, column = self._conventions, self._columns[name]
        if isinstance(parsed, pl.Series):
            if column.kind == "number":
                return self._numbers(column.format, parsed, "", cells)
            if column.kind == "category" and not column.left_out:
                self._count_unseen(name, parsed, cells)
            return parsed
        why = f"could not be read as a {column.kind}"
        self._count(self.unparsed, name, why, parsed.unparsed, cells)
        if column.format.keep_text:
            return with_nulls(stripped(as_text(cells.values)), parsed.unparsed)
        if isinstance(parsed, Dates):
            order = conventions.date_order(cells, parsed, column.format.date_order)
            return parsed.readings[order]
        mark = conventions.decimal(cells, parsed, column.format.decimal)
        return self._numbers(column.format, parsed.values(mark or "."), parsed.unit, cells)

    def _count_unseen(self, name: str, values: pl.Series, cells: Cells) -> None:
        distinct = values.unique().drop_nulls()
        unseen = distinct.filter(np.isnan(self._columns[name].numbers(distinct.to_list())))
        if len(unseen):
            why = "did not occur in training, or only rarely,"
            self._count(self.unseen, name, why, values.is_in(unseen.implode()), cells)

    def _numbers(self, trained: Format, values: pl.Series, unit: str, cells: Cells) -> pl.Series:
        """Numbers that had this `unit`, as floats in the training table's unit."""
        values = without_missing_codes(values.cast(pl.Float64), self._source.options.na)
        column, notes = f"Column {quoted(cells.name)}", self._source.notes
        if unit == "%" and trained.fractions:
            # A spreadsheet shows 0.12 as 12%, and saves the one or the other by file type.
            notes.append(f"{column} held fractions in training, so 12% is read as 0.12.")
            percent = cells.values.str.contains("[%％]")
            return (values / 100).zip_with(percent, values)
        if unit and unit != trained.unit:
            notes.append(f"{column}: took {quoted(unit)} off the numbers, without scaling them.")
        elif not unit and trained.unit == "%" and values.count():
            notes.append(f"{column} had percent signs in training. Without one, 12 means 12%.")
        return values

    def _count(
        self, records: dict[str, UnusedValues], name: str, why: str, where: pl.Series, cells: Cells
    ) -> None:
        """Add the cells that `where` marks to the column's record."""
        if not where.any():
            return
        place = cells.place(where.arg_true()[0])
        record = records.setdefault(name, UnusedValues(name, why, place))
        found = as_text(cells.values.filter(where))
        record.count += len(found)
        new = found.unique(maintain_order=True).head(_EXAMPLES)
        record.examples = list(dict.fromkeys([*record.examples, *new]))[:_EXAMPLES]


def open_new_rows(path: StrPath, options: ReadOptions, trained: Mapping[str, Any]) -> Source:
    """Open a file with the training file's spellings of "missing", and its encoding in a tie."""
    options = replace(options, na=(*options.na, *trained.get("na", ())))
    return open_source(path, options, trained.get("encoding"))


def _headers(needed: Collection[str], source: Source) -> dict[str, str]:
    """The file's own spelling of each needed column."""
    headers = source.match(needed)
    if absent := [name for name in needed if name not in headers]:
        which = "Column {} is" if len(absent) == 1 else "Columns {} are"
        fault = f"{which.format(examples(absent, most=10))} missing from {source.file}."
        needs = listed(needed, most=50)
        raise ValueError(message(t"{fault} The model needs: {needs}.{source.hint}"))
    return headers
