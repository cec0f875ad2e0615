"""What an estimator is given: numbers in some precision and container, or a table's categories."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.columns import UNSEEN, Column, is_missing, spelling
from ...runtime.features import Levels
from ...runtime.foreign import copy_of
from ...runtime.rows import is_frame, is_pandas, is_sparse
from ...runtime.schema import Schema
from ...runtime.steps import Step, chain, concat, select
from .supported import decline_if

# Beyond this, doubles no longer tell neighbouring whole numbers apart.
LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True, eq=False)
class Features:
    """The input of one stage of a pipeline.

    `sample` has a few rows of it, which show its container and types. While it is still the
    user's table, `columns` says how the schema's matrix holds each column. With `is_matrix`, it
    is that matrix, in which a category is always a valid code or a gap.
    """

    sample: Any
    columns: Sequence[Column] = ()
    is_matrix: bool = False

    @property
    def width(self) -> int:
        return int(self.sample.shape[1])

    @property
    def sparse(self) -> bool:
        return is_sparse(self.sample)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.sample.to_numpy().dtype if is_frame(self.sample) else self.sample.dtype

    def take(self, positions: Sequence[int]) -> Features:
        rows = self.sample.iloc if is_pandas(self.sample) else self.sample
        columns = [self.columns[i] for i in positions] if self.columns else ()
        return Features(rows[:, list(positions)], columns)

    def through(self, transformer: Any) -> Features:
        """What comes out of a transformer. The types do not depend on the values."""
        with warnings.catch_warnings(action="ignore"):
            return Features(transformer.transform(copy_of(self.sample)))

    def expect_numbers(self) -> None:
        """Decline unless the matrix holds the very numbers that an estimator would read."""
        for column in self.columns:
            decline_if(not holds_numbers(column), f'column "{column.name}" is not plain numbers')


def holds_numbers(column: Column) -> bool:
    """Whether the schema takes the column's values as they are."""
    format = column.format
    is_parsed = format.keep_text or format.coerce or format.missing
    is_duration = column.dtype.lower().startswith(("timedelta", "duration"))
    is_coded = column.dtype == "category"
    return column.kind == "number" and not (is_parsed or is_duration or is_coded)


def with_exact_levels(schema: Schema, X: Any) -> Schema:
    """The schema, with categories that keep apart all that a user's estimator does.

    To an encoder, "oslo" is not "Oslo", and a booster knows the levels that a pandas category
    declares, whether or not a row has them.
    """
    described = list(schema.described)
    for position, column in enumerate(described):
        if column.kind != "category":
            continue
        declared = X.dtypes.iloc[position].categories if column.dtype == "category" else ()
        levels = tuple(sorted({*column.levels, *map(spelling, declared)}))
        format = replace(column.format, exact=True)
        described[position] = replace(column, levels=levels, format=format)
    return replace(schema, described=tuple(described))


def dense(values: Any) -> Array:
    return floats(values.toarray() if is_sparse(values) else values)


def lookup(
    features: Features, position: int, categories: Sequence[Any], rows: Array, other: Array | None
) -> Step:
    """The step that gives `rows[i]` for `categories[i]` in one column, of which one may be a gap.

    Any other value gives `other`, or is refused if that is None.
    """
    column = features.columns[position] if features.columns else Column(f"x{position}", "number")
    keys = floats([_key(column, category) for category in categories])
    order = np.argsort(keys)
    decline_if(len(np.unique(keys)) < len(keys), f'column "{column.name}" has lookalike levels')
    values = rows[order] if other is None else np.vstack([rows[order], other])
    return Levels(position, column.name, keys[order], floats(values))


def _key(column: Column, category: Any) -> float:
    """The number by which the matrix holds a category."""
    if is_missing(category):
        return np.nan
    if holds_numbers(column):
        decline_if(abs(category) >= LARGEST_EXACT_INTEGER, "a category that a double cannot hold")
        return float(category)
    decline_if(column.kind != "category", f'column "{column.name}" is not read as categories')
    decline_if(not column.format.exact, f'column "{column.name}" merges spellings')
    code = column.convert(spelling(category))
    decline_if(code is UNSEEN, f'column "{column.name}" lacks a level that the estimator knows')
    return code


def pandas_codes(features: Features, known: Sequence[Sequence[Any]]) -> Step:
    """A booster reads the i-th pandas category as a place in `known[i]`, or else as a gap."""
    dtypes = features.sample.dtypes if is_pandas(features.sample) else ()
    coded = [position for position, dtype in enumerate(dtypes) if dtype.name == "category"]
    decline_if(len(coded) != len(known), "other categories than the booster was fitted on")
    numbers = [position for position in range(features.width) if position not in coded]
    if not coded:
        features.expect_numbers()
        return chain()
    decline_if(not features.columns, "categories that a transformer has made")
    features.take(numbers).expect_numbers()
    parts: list[Step] = [select(numbers)]
    for position, categories in zip(coded, known, strict=True):
        codes = floats([*range(len(categories)), np.nan])[:, None]
        parts.append(lookup(features, position, [*categories, np.nan], codes, other=codes[-1]))
    return chain(concat(*parts), select(np.argsort([*numbers, *coded])))
