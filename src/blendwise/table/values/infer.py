"""Make the schema of a training table: each column's kind, format and levels, and its use."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from ...runtime.arrays import Array
from ...runtime.columns import ID_LIKE, IGNORED, WORD, Column, is_missing, spelling, words
from ...runtime.messages import message, warn
from ...runtime.parsing import TRUTH_VALUES, Format
from ...runtime.rows import as_array, column_names, is_frame, is_pandas, is_sparse
from ...runtime.schema import Schema
from ...runtime.wording import quoted
from ..formats.names import find_column
from .cells import Cells, column_option, declared_kinds
from .kinds import ColumnReading, read_together
from .levels import MIN_ROWS, kept_levels, kept_words
from .reading import Table

ID_NAME = re.compile(
    r"(?i:^\W*(index|idx|nr|uid|uuid|row[ _]?(id|names|number)?|#|编号|序号)\W*$)"
    r"|(?i:(^|[\W_])(id|no)\W*$)|[a-z](Id|ID|No)$"
)
# What pandas and polars call a column under a blank header.
BLANK_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|\s*")
ISO_DATE = r"^\d{4}-\d\d-\d\d"
TOO_RARE = f"no value is in {MIN_ROWS} rows"
# An ID has a different value in this share of the rows, of which there are enough to tell.
DISTINCT_SHARE = 0.95
LEAST_ID_ROWS = 20
# A column with no more distinct values than both of these is a category.
FEW_VALUES = 100
FEW_VALUES_SHARE = 0.3
# Otherwise it is text if this share of its rows have rare values, of so many words on average.
RARE_SENTENCES_SHARE = 0.1
SENTENCE_WORDS = 3
# Shorter values are titles if enough of the rare ones have a word in common with others. Titles
# that repeat also make a good category, so more of their rows must be rare.
DISTINCT_TITLE_SHARE = 0.1
REPEATED_TITLE_SHARE = 0.5
RARE_TITLES_SHARE = 0.25
# A column with more distinct values than this share of its rows hardly repeats.
REPEATING_SHARE = 0.5
SAMPLED_TEXTS = 2000
# Text with up to so many values stays a category for the user's own encoder, numbers or not.
MOST_ENCODED_LEVELS = 100
# The start of a type's name is enough. That of an Enum goes on to list every level.
DTYPE_CHARACTERS = 20


def as_table(X: Any) -> Any:
    """A pandas or polars frame, a CSR matrix, a 2-D array, or a 1-D array of texts."""
    X = X.tocsr() if is_sparse(X) else X
    is_list_of_dicts = isinstance(X, list) and X and isinstance(X[0], Mapping)
    if is_list_of_dicts or isinstance(X, Mapping):
        return pl.DataFrame(X, infer_schema_length=None, strict=False)
    if is_frame(X) and not isinstance(X, pl.DataFrame) and not is_pandas(X):
        X = X.to_pandas()
    if not is_frame(X) and not is_sparse(X):
        X = as_array(X)
    if len(X.shape) == 1 and len(X) and all(isinstance(value, str) for value in X):
        return X
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected a 2D array or a frame, got shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column."
        )
    if 0 in X.shape:
        kind = "sample" if X.shape[0] == 0 else "feature"
        raise ValueError(
            f"The table is empty: 0 {kind}(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    return X


def infer_schema(
    X: Any,
    needs_all: bool = False,
    columns: Mapping[Any, str] | None = None,
    *,
    file: Table | None = None,
    quiet: bool = False,
) -> Schema:
    """The schema of a table from `as_table`, with the kinds that the user gave in `columns`.

    `needs_all` says that the user's own members will read the table too. `file` is given if X
    has been read from one. Unless `quiet`, each column that is unclear or an ID gets a warning.
    """
    if is_sparse(X):
        if columns:
            raise ValueError("columns cannot be used with a sparse matrix, which is all numbers.")
        return Schema((), X.shape[1], "sparse", named=False, needs_all=needs_all)
    if is_frame(X):
        labels = column_names(X)
        names, named = list(map(str, labels)), labels != list(range(len(labels)))
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f'Column "{twice[0]}" appears more than once. Give each its own name.')
        container = "pandas" if is_pandas(X) else "polars"
        arrays = [X[label].to_numpy() for label in labels]
        dtypes = [str(dtype)[:DTYPE_CHARACTERS] for dtype in X.dtypes]
    else:
        container, named = "array" if X.ndim == 2 else "sequence", False
        arrays = list(X.reshape(len(X), -1).T)
        names, dtypes = [f"x{i}" for i in range(len(arrays))], [""] * len(arrays)

    def find(name: str) -> str:
        is_position = name.isdigit() and not is_frame(X)
        return find_column(f"x{name}" if is_position else name, names, "X")

    declared = declared_kinds(columns, find)
    inputs = [
        _TrainingColumn(name, values, dtype, declared.get(name, ""))
        for name, values, dtype in zip(names, arrays, dtypes, strict=True)
    ]
    if file:
        for each in inputs:
            each.format = file.formats[each.name]
            each.may_number_rows = each.name in file.row_numbers
    else:
        by_name = dict(zip(names, inputs, strict=True))
        for reading in read_together([each.cells for each in inputs if each.cells]):
            by_name[reading.cells.name].adopt(reading, needs_all)
    described = tuple(each.column(needs_all) for each in inputs)
    schema = Schema(described, len(described), container, named, needs_all)
    for note in [*(each.warning for each in inputs), *left_out_notes(schema)]:
        if note and not quiet:
            warn(note)
    return schema


def left_out_notes(schema: Schema) -> list[str]:
    """For each column that varies and is yet left out: why, and how to keep it."""
    notes: list[str] = []
    for column in schema.described:
        if column.left_out in (ID_LIKE, TOO_RARE):
            fact = f"Column {quoted(column.name)} is left out, because {column.left_out}."
            keep = column_option(column.name, "number" if column.kind == "number" else "text")
            notes.append(message(t"{fact} To learn from it, use {keep}."))
    return notes


class _TrainingColumn:
    """A training column on its way to a `Column`.

    `kind` is what the values' type makes it, and is "category" for as long as they are `text`.
    `cells` is set if that text has yet to be read.
    """

    def __init__(self, name: str, values: Array, dtype: str, setting: str) -> None:
        self.name, self.values, self.dtype = name, values, dtype
        self.declared = setting.partition(":")[0]
        self.is_categorical = dtype.lower().startswith(("categor", "enum"))
        self.may_number_rows = bool(BLANK_NAME.fullmatch(name))
        self.format, self.warning = Format(tidy=True), ""
        self.cells: Cells | None = None
        if self.declared == "ignore":
            self.kind = "number" if values.dtype.kind in "fiub" else "category"
            return
        self.kind = _kind_by_type(name, values)
        setting = setting or ("category" if self.is_categorical else "")
        if self.kind == "category" or setting.partition(":")[0] not in ("", self.kind):
            self.kind, self.text = "category", _as_text(values)
            self.cells = Cells(name, self.text, lambda row: f"row {row:,}").declared(setting)

    def adopt(self, reading: ColumnReading, needs_all: bool) -> None:
        """Adopt the reading of the column's text."""
        if error := reading.unclear:
            if self.declared:
                fix = column_option(self.name, error.setting)
                raise ValueError(f"{error.fault}. Say which, as in {fix}.")
            self.is_categorical = True
            self.warning = (
                f"{error.fault}, so it is read as categories. To read it otherwise, say how, as "
                f"in {column_option(self.name, error.setting)}."
            )
        if reading.values.dtype == pl.String:
            self.text = self.text if needs_all else reading.values
            return
        repeats = self.text.n_unique() <= REPEATING_SHARE * len(self.text)
        is_plain = self.text.cast(pl.Float64, strict=False).null_count() == self.text.null_count()
        may_be_codes = bool(self.dtype) and is_plain and reading.values.dtype == pl.Int64
        if repeats and not self.declared:
            # A user's encoder tells "1", "1.0" and "?" apart, so its array form needs categories.
            is_encoded = needs_all and self.text.n_unique() <= MOST_ENCODED_LEVELS
            is_standard = is_plain or self.text.str.contains(ISO_DATE).all()
            if is_encoded and (may_be_codes or not is_standard):
                return
            if may_be_codes:
                self.warning = (
                    f"Column {quoted(self.name)} holds whole numbers as text, and is read as "
                    f"numbers. If they are codes, use {column_option(self.name, 'category')}."
                )
        self.kind = "date" if reading.values.dtype == pl.Datetime else "number"
        self.format = replace(reading.format, keep_text=needs_all and self.values.dtype == object)
        self.values = reading.values.to_numpy()

    def column(self, needs_all: bool) -> Column:
        """The column as the schema holds it."""
        column = Column(self.name, self.kind, dtype=self.dtype, format=self.format)
        if self.declared == "ignore":
            return replace(column, left_out=IGNORED)
        if self.kind != "category":
            return self._numeric_column(column)
        return self._text_column(column, needs_all)

    def _text_column(self, column: Column, needs_all: bool) -> Column:
        """A column of text as a category, as free text, or as the numbers of true and false."""
        counts = dict(self.text.drop_nulls().alias("level").value_counts().rows())
        is_undeclared = not (self.declared or self.is_categorical)
        are_truth_values = counts and all(value.lower() in TRUTH_VALUES for value in counts)
        if is_undeclared and are_truth_values and not needs_all:
            return self._numeric_column(replace(column, kind="number"))
        present = sum(counts.values())
        is_distinct = _is_distinct(len(counts), present) and not self.declared
        is_id = is_distinct and ID_NAME.search(self.name)
        if self.declared == "text" or (is_undeclared and not is_id and _is_text(counts, needs_all)):
            # Only the user's own boosters read words from the matrix.
            common = kept_words(_words(counts), texts=present) if needs_all else ()
            return replace(column, kind="text", levels=common)
        levels = kept_levels(counts, needs_all=needs_all)
        column = replace(column, format=replace(self.format, tidy=not needs_all))
        is_full = present == len(self.text)
        if not counts or (len(counts) == 1 and is_full):
            reason = "it has one value" if counts else "it is empty"
            return replace(column, levels=levels if needs_all else (), left_out=reason)
        if is_distinct and (is_id or max(counts.values()) < MIN_ROWS):
            return replace(column, left_out=ID_LIKE)
        is_useless = is_full and not levels and not self.declared
        return replace(column, levels=levels, left_out=TOO_RARE if is_useless else "")

    def _numeric_column(self, column: Column) -> Column:
        """A column of numbers or dates."""
        numbers = np.asarray(column.numbers(self.values), dtype=np.float64)
        present = numbers[~np.isnan(numbers)]
        if not len(present):
            return replace(column, left_out="it is empty")
        low, high = present.min(), present.max()
        if low == high and len(present) == len(numbers):
            return replace(column, left_out="it has one value")
        if column.kind == "date":
            return column
        if not self.declared and self._is_id(present):
            return replace(column, left_out=ID_LIKE)
        fractions = bool(-1 <= low <= high <= 1 and not self.format.unit)
        return replace(column, format=replace(self.format, fractions=fractions))

    def _is_id(self, numbers: Array) -> bool:
        """Whether these are distinct whole numbers, under a blank header or an ID's name."""
        if not (self.may_number_rows or ID_NAME.search(self.name)):
            return False
        if (numbers != np.floor(numbers)).any():
            return False
        distinct = len(np.unique(numbers))
        if self.may_number_rows:
            return distinct == len(numbers)
        return _is_distinct(distinct, len(numbers))


def _is_distinct(values: int, rows: int) -> bool:
    return rows >= LEAST_ID_ROWS and values > DISTINCT_SHARE * rows


def _kind_by_type(name: str, values: Array) -> str:
    """The kind that the values' own types show: "number", "date", or else "category"."""
    if values.dtype.kind == "c":
        raise ValueError(f'Complex data not supported: column "{name}" holds complex numbers.')
    if values.dtype.kind in "fiubmM":
        return "date" if values.dtype.kind == "M" else "number"
    try:
        distinct = [value for value in set(values.tolist()) if not is_missing(value)]
    except TypeError:
        raise TypeError(
            f'Column "{name}" holds lists or other containers. Each argument must be a string, a '
            "date or a number."
        ) from None
    types = set(map(type, distinct))
    if all(issubclass(each, Number | np.bool | datetime.timedelta) for each in types):
        return "number"
    # A pandas period is the date on which it starts.
    are_dates = all(
        issubclass(each, datetime.date) or hasattr(each, "start_time") for each in types
    )
    return "date" if are_dates else "category"


def _as_text(values: Array) -> pl.Series:
    texts = [v if type(v) is str else None if is_missing(v) else spelling(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def _is_text(counts: dict[str, int], needs_all: bool) -> bool:
    """Whether values are better learned by their words: varied sentences, or titles."""
    rows = sum(counts.values())
    if len(counts) <= min(FEW_VALUES_SHARE * rows, FEW_VALUES):
        return False
    # As a category, the column would say nothing of these rows.
    rare = sorted(text for text in counts if counts[text] < MIN_ROWS)
    rare_share = sum(counts[text] for text in rare) / rows
    if rare_share < RARE_SENTENCES_SHARE:
        return False
    sample = rare[:: len(rare) // SAMPLED_TEXTS + 1]
    lengths = [len(text.split() if text.isascii() else WORD.findall(text)) for text in sample]
    if np.mean(lengths) >= SENTENCE_WORDS:
        return True
    # The user's own encoder needs every level, unless hardly any repeats.
    if len(counts) > (DISTINCT_SHARE if needs_all else REPEATING_SHARE) * rows:
        return _share_with_common_word(sample) >= DISTINCT_TITLE_SHARE
    if needs_all or rare_share < RARE_TITLES_SHARE:
        return False
    return _share_with_common_word(sample) >= REPEATED_TITLE_SHARE


def _share_with_common_word(texts: list[str]) -> float:
    """The share of the texts that have a word of letters in common with several others."""
    common = kept_words(_words(dict.fromkeys(texts, 1)), texts=len(texts))
    spelled_out = set(filter(str.isalpha, common))
    return sum(bool(words(text) & spelled_out) for text in texts) / len(texts)


def _words(counts: dict[str, int]) -> Counter[str]:
    """How many rows have each word, from how many have each text."""
    rows: Counter[str] = Counter()
    for text, count in counts.items():
        for word in words(text):
            rows[word] += count
    return rows
