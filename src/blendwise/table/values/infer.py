"""Decide what each column of the training table is."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...runtime.columns import (
    ID_LIKE,
    WORD,
    Column,
    is_missing,
    spelling,
    to_days,
    to_number,
    words,
)
from ...runtime.rows import as_array, column_names, is_frame, is_pandas, is_sparse
from ...runtime.schema import Schema

MOST_WORDS = 400
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|key|no|nr|index|idx|row|ref)($|[\W_])|(number|num|编号|序号)$|^unnamed|^#?$)"
    r"|[a-z](Id|ID|No)$"
)
ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")


def as_table(X: Any) -> Any:
    """A pandas or polars frame, a CSR matrix, a 2-D array, or a 1-D array of texts."""
    X = X.tocsr() if is_sparse(X) else X
    if isinstance(X, Mapping) or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        import polars

        return polars.DataFrame(X, infer_schema_length=None, strict=False)
    if is_frame(X) and not type(X).__module__.startswith("polars") and not is_pandas(X):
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


def infer_schema(X: Any, needs_all: bool = False) -> Schema:
    """The schema of a table from `as_table`."""
    if is_sparse(X):
        return Schema((), X.shape[1], "sparse", False, needs_all)
    if not is_frame(X):
        container = "array" if X.ndim == 2 else "sequence"
        values = X.reshape(len(X), -1).T
        columns = [_infer(f"x{i}", each, "", False) for i, each in enumerate(values)]
        return Schema(tuple(columns), len(columns), container, False, needs_all)
    labels = column_names(X)
    if twice := [name for name, count in Counter(map(str, labels)).items() if count > 1]:
        raise ValueError(f'Column "{twice[0]}" appears more than once. Give each its own name.')
    columns = []
    for label in labels:
        series = X[label]
        columns.append(_infer(str(label), series.to_numpy(), str(series.dtype)[:20], not columns))
    container = "pandas" if is_pandas(X) else "polars"
    named = labels != list(range(len(labels)))
    return Schema(tuple(columns), len(columns), container, named, needs_all)


def _infer(name: str, values: Array, dtype: str, first: bool) -> Column:
    column = Column(name, "number", dtype=dtype)
    declared = dtype.lower().startswith(("categor", "enum"))
    if values.dtype.kind == "c":
        raise ValueError(f'Complex data not supported: column "{name}" holds complex numbers.')
    if values.dtype.kind == "M":
        column = replace(column, kind="date")
    elif declared or values.dtype.kind not in "fiubm":
        counts = _counts(name, values)
        kind = "category" if declared else _kind(list(counts), len(values), bool(dtype))
        if kind in ("category", "text"):
            return _with_levels(replace(column, kind=kind), counts, len(values), declared)
        column = replace(column, kind=kind)
    numbers = np.asarray(column.numbers(values), dtype=np.float64)
    present = numbers[~np.isnan(numbers)]
    if not len(present) or (len(present) == len(numbers) and present.min() == present.max()):
        return replace(column, left_out="it has one value" if len(present) else "it is empty")
    if column.kind == "number" and dtype and _counts_rows(name, numbers, first):
        return replace(column, left_out=ID_LIKE)
    return column


def _counts(name: str, values: Array) -> dict[Any, int]:
    try:
        counts = Counter(values.tolist())
    except TypeError:
        raise TypeError(
            f'Column "{name}" holds lists or other containers. Each argument must be a string, a '
            "date or a number."
        ) from None
    return {value: count for value, count in counts.items() if not is_missing(value)}


def _kind(distinct: list[Any], rows: int, typed: bool) -> str:
    """`typed` means that the table could have declared the column a number, and did not."""
    texts = [value for value in distinct if isinstance(value, str)]
    if distinct and all(
        isinstance(v, datetime.date) or ISO_DATE.match(str(v)) or v == "" for v in distinct
    ):
        return "date" if _all_convert(to_days, distinct) else "category"
    if _all_convert(to_number, distinct) and not any(re.match(r"\s*0\d|.*\d_", t) for t in texts):
        measured = len(distinct) > rows / 2 or any("." in text for text in texts)
        if not typed or len(texts) < len(distinct) or measured:
            return "number"
    varied = len(distinct) > max(min(0.3 * rows, 100), 0.05 * rows)
    lengths = [_length_in_words(text) for text in texts[:200]]
    return "text" if varied and lengths and np.mean(lengths) >= 3 else "category"


def _length_in_words(text: str) -> int:
    return len(text.split()) if text.isascii() else len(WORD.findall(text))


def _all_convert(convert: Any, values: list[Any]) -> bool:
    try:
        for value in values:
            convert(value)
    except TypeError, ValueError, OverflowError:
        return False
    return True


def _with_levels(column: Column, counts: dict[Any, int], rows: int, declared: bool) -> Column:
    present = sum(counts.values())
    tally: Counter[str] = Counter()
    for value, count in counts.items():
        for level in words(value) if column.kind == "text" else [spelling(value)]:
            tally[level] += count
    levels = sorted(tally, key=lambda level: (-tally[level], level))
    if column.kind == "text":
        useful = [word for word in levels if 3 <= tally[word] < present]
        return replace(column, levels=tuple(useful[:MOST_WORDS]))
    if not levels or (len(levels) == 1 and present == rows):
        column = replace(column, left_out="it has one value" if levels else "it is empty")
    elif (
        present >= 20 and len(levels) > 0.95 * present and not (declared and len(levels) < present)
    ):
        return replace(column, left_out=ID_LIKE)
    return replace(column, levels=tuple(levels))


def _counts_rows(name: str, numbers: Array, first: bool) -> bool:
    """Whole numbers that never repeat, and are either named as an ID or plainly number the rows."""
    if len(numbers) < 20 or not (numbers == np.floor(numbers)).all():
        return False
    if ID_NAME.search(name):
        return len(np.unique(numbers)) > 0.95 * len(numbers)
    return first and len(numbers) >= 500 and bool((np.diff(numbers) == 1).all())
