"""The steps of a pipeline that come before its model."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ...combine.inspection import library
from ...runtime.arrays import Array, floats, indices
from ...runtime.columns import Column, spelling
from ...runtime.features import Impute, Indicators, Levels, Standardise
from ...runtime.rows import is_frame, is_pandas, take_rows
from ...runtime.schema import Schema
from ...runtime.steps import Affine, Clip, Finite, Linear, Step, chain, concat, select
from .models import dense

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
# Beyond these, the encoder's own sparse output is quicker than a table of its results.
MOST_ENCODED_COLUMNS, MOST_ENCODED_CELLS = 500, 2_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as an estimator takes them in `X`, and as `schema` encodes them in `matrix`."""

    X: Any
    matrix: Any
    schema: Schema | None = None


def stages(estimator: Any) -> list[Any]:
    """The estimators that rows pass through in turn, without the wrappers around them."""
    if type(estimator) is Pipeline:
        return [stage for _, step in estimator.steps for stage in stages(step)]
    if type(estimator) is FrozenEstimator:
        return stages(estimator.estimator)
    if library(estimator) == "sklearn" and hasattr(estimator, "best_estimator_"):
        return stages(estimator.best_estimator_)
    idle = _name(estimator) == "FunctionTransformer" and estimator.func is None
    return [] if idle or estimator in (None, "passthrough") else [estimator]


def _name(transformer: Any) -> str:
    """Only scikit-learn's own classes have forms, since a subclass may work in any way."""
    return type(transformer).__name__ if library(transformer) == "sklearn" else ""


def features_form(transformers: Sequence[Any], table: Table | None) -> Step:
    """From the table's matrix to the features that come out of the last transformer."""
    if table is None or table.schema is None:
        return chain(*map(_numbers_form, transformers))
    columns = table.schema.described
    if transformers and _name(transformers[0]) == "ColumnTransformer":
        branches = [
            _branch_form(stages(transformer), table, columns, positions)
            for _, transformer, chosen in transformers[0].transformers_
            if transformer != "drop" and len(positions := _positions(chosen, table.schema))
        ]
        return chain(concat(*branches), *map(_numbers_form, transformers[1:]))
    if not transformers and not table.schema.numeric:
        return concat(*(_category_codes(table, column, i) for i, column in enumerate(columns)))
    if table.schema.numeric and not any(_name(each) in ENCODERS for each in transformers):
        return chain(*map(_numbers_form, transformers))
    return _branch_form(transformers, table, columns, np.arange(len(columns)))


def _positions(chosen: Any, schema: Schema) -> Array:
    if isinstance(chosen, slice):
        return np.arange(schema.width)[chosen]
    if np.asarray(chosen).dtype == bool:
        return np.flatnonzero(chosen)
    # A lone name is for a transformer of one text, and raises here.
    each = np.asarray(chosen, dtype=object)
    return indices(
        [schema.names.index(c) if isinstance(c, str) else c % schema.width for c in each]
    )


def _category_codes(table: Table, column: Column, position: int) -> Step:
    """Boosters read a pandas category as its code."""
    if column.kind == "number":
        return select([position])
    if not is_pandas(table.X) or column.dtype != "category":
        raise NotImplementedError("a column that only the estimator can read")
    theirs = {spelling(v): code for code, v in enumerate(table.X.iloc[:, position].cat.categories)}
    codes = floats([*(theirs[level] for level in column.levels), np.nan])
    return Levels(position, column.name, floats(range(len(column.levels))), codes[:, None])


def _branch_form(
    transformers: Sequence[Any], table: Table, columns: Sequence[Column], positions: Array
) -> Step:
    """Transformers in a row, which read some of the table's columns."""
    chosen = [columns[position] for position in positions]
    last = max((i for i, t in enumerate(transformers, 1) if _name(t) in ENCODERS), default=0)
    kinds = ("number", "category") if last else ("number",)
    if any(c.kind not in kinds or (c.kind == "category" and not c.levels) for c in chosen):
        raise NotImplementedError("a column that only the estimator can read")
    if any(
        _name(each) not in (*ENCODERS, *SCALERS, "SimpleImputer") for each in transformers[:last]
    ):
        raise NotImplementedError("columns are mixed before they are encoded")
    first = _tabulated(transformers[:last], table, chosen, positions) if last else select(positions)
    return chain(first, *map(_numbers_form, transformers[last:]))


def _tabulated(
    transformers: Sequence[Any], table: Table, columns: Sequence[Column], positions: Array
) -> Step:
    """Record what each value of each column does to the output, whatever the encoder's settings."""
    keys, firsts = zip(
        *(np.unique(table.matrix[:, i], return_index=True) for i in positions), strict=True
    )
    rows = np.unique(np.concatenate(firsts))
    if len(rows) * len(columns) > MOST_ENCODED_CELLS:
        raise NotImplementedError("too many categories")
    some = take_rows(table.X, rows)
    some = some.iloc[:, positions] if is_pandas(some) else some[:, positions.tolist()]
    values = np.array(some.rows(), object) if is_frame(some) and not is_pandas(some) else some
    values = np.asarray(values, dtype=object)

    def outputs(tried: Sequence[Any]) -> list[Array]:
        """For each column, the outputs when the first row has each of its `tried` values there."""
        ends = np.cumsum([len(each) for each in tried])
        X = np.repeat(values[:1], ends[-1], axis=0)
        for place, (each, end) in enumerate(zip(tried, ends, strict=True)):
            X[end - len(each) : end, place] = each
        with warnings.catch_warnings(action="ignore"):
            for transformer in transformers:
                X = transformer.transform(X)
        if X.shape[1] > MOST_ENCODED_COLUMNS or X.shape[0] * X.shape[1] > MOST_ENCODED_CELLS:
            raise NotImplementedError("too many categories")
        return np.split(dense(X), ends[:-1])

    known = [values[rows.searchsorted(first), place] for place, first in enumerate(firsts)]
    gaps = [[] if np.isnan(each[-1]) else [np.nan] for each in keys]
    strangers = [["\0" if isinstance(each[0], str) else -1e30] for each in known]
    results = outputs(known)
    with suppress(ValueError):  # An encoder may refuse either, and then so does the step.
        results = list(map(np.vstack, zip(results, outputs(gaps), strict=True)))
        keys = tuple(map(np.append, keys, gaps, strict=True))
    with suppress(ValueError):
        results = list(map(np.vstack, zip(results, outputs(strangers), strict=True)))
    varies = [~np.isclose(each, each[0], 0, 0, equal_nan=True).all(axis=0) for each in results]
    owners = np.argmax(varies, axis=0)
    parts = [
        Levels(int(position), column.name, keys[i], floats(results[i][:, owners == i]))
        for i, (position, column) in enumerate(zip(positions, columns, strict=True))
    ]
    return chain(concat(*parts), select(np.argsort(np.argsort(owners, kind="stable"))))


def _numbers_form(transformer: Any) -> Step:
    name = _name(transformer)
    if name in SCALERS:
        return _scaler_form(transformer)
    if name == "SimpleImputer":
        return _imputer_form(transformer)
    if name == "PCA":
        spreads = np.sqrt(transformer.explained_variance_) if transformer.whiten else 1
        axes = floats(transformer.components_.T / spreads)
        return chain(Finite(name), Linear(axes, -transformer.mean_ @ axes))
    if name and hasattr(transformer, "get_support"):
        return select(transformer.get_support(indices=True))
    raise NotImplementedError(type(transformer).__name__)


def _scaler_form(scaler: Any) -> Step:
    """The same operations in the same order as the scaler, so that equal values stay equal."""
    ones, zeros = np.ones(scaler.n_features_in_), np.zeros(scaler.n_features_in_)
    name = type(scaler).__name__
    if name == "MinMaxScaler":
        line = Affine(floats(scaler.scale_), floats(scaler.min_))
        return chain(line, Clip(*map(float, scaler.feature_range))) if scaler.clip else line
    if getattr(scaler, "clip", False):
        raise NotImplementedError("clipping")
    centre = (
        scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    )
    scale = ones if scaler.scale_ is None else scaler.scale_
    return Standardise(floats(zeros if centre is None else centre), floats(scale))


def _imputer_form(imputer: Any) -> Step:
    if imputer.missing_values == imputer.missing_values:
        raise NotImplementedError("a value other than NaN marks gaps")
    values = floats(imputer.statistics_)
    filled = chain(Impute(values), select(np.flatnonzero(~np.isnan(values))))
    if imputer.indicator_ is None or not len(marked := imputer.indicator_.features_):
        return filled
    return concat(filled, Indicators(indices(marked), np.full(len(marked), np.nan)))
