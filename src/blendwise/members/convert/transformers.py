"""The steps of a pipeline that come before its model.

Each form does the transformer's operations in the same order and precision, because a tree that
follows may have a threshold at the very value that comes out.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.columns import is_missing
from ...runtime.features import Impute, Indicators, Standardise
from ...runtime.rows import column_names, is_frame, is_pandas
from ...runtime.schema import Schema
from ...runtime.steps import Affine, Apply, Clip, Finite, Linear, Step, chain, concat, select
from .features import Features, dense, holds_numbers, lookup
from .supported import NoArrayForm, decline_if, family_of

# Beyond these, the encoder's own sparse output is quicker than a table of its results.
MOST_ENCODED_COLUMNS, MOST_ENCODED_CELLS = 500, 2_000_000
ROUND_TO_SINGLE = Apply("single_precision")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as an estimator takes them in `X`, and as `schema` encodes them in `matrix`."""

    X: Any
    matrix: Any
    schema: Schema | None = None


def stages(estimator: Any) -> list[Any]:
    """The estimators that rows pass through in turn, without the wrappers around them."""
    if estimator is None or isinstance(estimator, str):
        return []
    match family_of(estimator):
        case "pipeline":
            return [stage for _, step in estimator.steps for stage in stages(step)]
        case "frozen":
            return stages(estimator.estimator)
        case "search":
            return stages(estimator.best_estimator_)
        case "identity":
            return []
    return [estimator]


def transformers_form(transformers: Sequence[Any], features: Features) -> tuple[Step, Features]:
    """The form of transformers in a row, and the features that come out of the last."""
    steps, waiting = [], list(transformers)
    while waiting:
        families = [family_of(each) for each in waiting[:2]]
        # An imputer of categories has no form alone, since the matrix holds only their codes.
        imputer = waiting.pop(0) if families == ["imputer", "encoder"] else None
        transformer = waiting.pop(0)
        result = (features.through(imputer) if imputer else features).through(transformer)
        decline_if(result.dtype == np.float16, "half precision")
        match family_of(transformer):
            case "columns":
                steps.append(_columns_form(transformer, features))
            case "encoder":
                steps.append(_encoder_form(transformer, imputer, features))
            case _:
                steps.append(_numbers_form(transformer, features, result))
        features = result
    return chain(*steps), features


def _columns_form(transformer: Any, features: Features) -> Step:
    branches = []
    for name, branch, _ in transformer.transformers_:
        positions = transformer._transformer_to_input_indices[name]
        if hasattr(transformer, "feature_names_in_") and is_frame(features.sample):
            # One that was fitted on another frame finds its columns by name.
            names = column_names(features.sample)
            positions = [names.index(transformer.feature_names_in_[i]) for i in positions]
        if len(positions) and not (isinstance(branch, str) and branch == "drop"):
            positions = [position % features.width for position in positions]
            form, result = transformers_form(stages(branch), features.take(positions))
            result.expect_numbers()
            branches.append(chain(select(positions), form))
    return concat(*branches)


def _numbers_form(transformer: Any, features: Features, result: Features) -> Step:
    features.expect_numbers()
    decline_if(result.dtype == object, "values that stay Python objects")
    single = result.dtype == np.float32
    match family_of(transformer):
        case "scaler":
            return _scaler_form(transformer, sparse=features.sparse, single=single)
        case "imputer":
            return _imputer_form(transformer, single=single)
        case "pca":
            return _pca_form(transformer)
        case "selector":
            return select(transformer.get_support(indices=True))
    raise NoArrayForm(f"{type(transformer).__name__} as a transformer")


def _scaler_form(scaler: Any, *, sparse: bool, single: bool) -> Step:
    ones, zeros = np.ones(scaler.n_features_in_), np.zeros(scaler.n_features_in_)
    centre, scale, limits = zeros, scaler.scale_, (-1.0, 1.0)
    match type(scaler).__name__:
        case "StandardScaler":
            centre = scaler.mean_ if scaler.with_mean else zeros
            scale = scale if scaler.with_std else ones
            if single and not sparse:
                centre, scale = centre.astype(np.float32), scale.astype(np.float32)
        case "RobustScaler":
            centre = scaler.center_ if scaler.with_centering else zeros
            scale = scale if scaler.with_scaling else ones
    operations: list[Step]
    if hasattr(scaler, "min_"):
        limits = scaler.feature_range
        operations = [Affine(floats(scale), zeros), Affine(ones, floats(scaler.min_))]
        at_once: Step = Affine(floats(scale), floats(scaler.min_))
    elif sparse:
        operations = [at_once := Affine(floats(1 / scale), zeros)]
    else:
        operations = [Standardise(floats(centre), ones), Standardise(zeros, floats(scale))]
        at_once = Standardise(floats(centre), floats(scale))
    clipping = [Clip(*map(float, limits))] if getattr(scaler, "clip", False) else []
    if not single:
        return chain(at_once, *clipping)
    # An operation on singles gives the same bits as one on doubles that is then rounded.
    rounded = [chain(operation, ROUND_TO_SINGLE) for operation in (*operations, *clipping)]
    return chain(ROUND_TO_SINGLE, *rounded)


def _imputer_form(imputer: Any, *, single: bool) -> Step:
    marker = imputer.missing_values
    decline_if(marker is None or not is_missing(marker), "a value other than NaN marks gaps")
    values = floats(imputer.statistics_).copy()
    kept = np.flatnonzero(~np.isnan(values) | imputer.keep_empty_features)
    values[kept] = values[kept].astype(imputer._fill_dtype)
    filled = chain(Impute(ROUND_TO_SINGLE(values) if single else values), select(kept))
    if not imputer.add_indicator or not len(marked := imputer.indicator_.features_):
        return filled
    return concat(filled, Indicators(indices(marked), np.full(len(marked), np.nan)))


def _pca_form(pca: Any) -> Step:
    axes = floats(pca.components_.T)
    steps = [Finite("PCA"), Linear(axes, floats(-(pca.mean_ @ pca.components_.T)))]
    if pca.whiten:
        spreads = np.sqrt(pca.explained_variance_)
        # Whitening would magnify the rounding errors along an axis that has no variance.
        least = np.sqrt(np.finfo(spreads.dtype).eps) * spreads.max()
        decline_if(spreads.min() <= least, "a whitened axis without variance")
        steps.append(Standardise(np.zeros(len(spreads)), floats(spreads)))
    return chain(*steps)


def _encoder_form(encoder: Any, imputer: Any, features: Features) -> Step:
    """An encoder treats each column alone, so a table of its outputs for each value is exact."""
    if imputer:
        decline_if(not is_missing(imputer.missing_values), "a value marks gaps")
        marks_gaps = imputer.add_indicator and len(imputer.indicator_.features_)
        same_columns = encoder.n_features_in_ == features.width and not marks_gaps
        decline_if(not same_columns, "an imputer that adds or drops columns")
    parts = []
    for position, (rows, other) in enumerate(_encoded_categories(encoder)):
        known = list(encoder.categories_[position])
        places = [i for i, category in enumerate(known) if not is_missing(category)]
        categories, outputs = [known[i] for i in places], list(rows[places])
        gap = _place_of_gaps(known, imputer, features, position)
        if gap is not None or other is not None:
            categories.append(np.nan)
            outputs.append(other if gap is None else rows[gap])
        parts.append(lookup(features, position, categories, np.array(outputs), other))
    return concat(*parts)


def _encoded_categories(encoder: Any) -> list[tuple[Array, Array | None]]:
    """For each column: the outputs for its categories, and for any other unless that is refused."""
    known = encoder.categories_
    widths = getattr(encoder, "_n_features_outs", None)
    if widths is None:
        widths = [len(encoder.get_feature_names_out()) // len(known)] * len(known)
    longest = max(map(len, known))
    too_many = sum(widths) > MOST_ENCODED_COLUMNS or longest * sum(widths) > MOST_ENCODED_CELLS
    decline_if(too_many, "too many categories")
    refuses = getattr(encoder, "handle_unknown", "") == "error"
    tried = np.empty((longest + (not refuses), len(known)), dtype=object)
    for position, categories in enumerate(known):
        tried[:longest, position] = np.resize(categories, longest)
        tried[longest:, position] = _stranger(categories)
    with warnings.catch_warnings(action="ignore"):
        outputs = np.hsplit(dense(encoder.transform(tried)), np.cumsum(widths)[:-1])
    return [
        (each[: len(categories)], None if refuses else each[-1])
        for each, categories in zip(outputs, known, strict=True)
    ]


def _stranger(categories: Array) -> Any:
    """A value of the categories' type that is none of them."""
    present = [category for category in categories if not is_missing(category)]
    if present and isinstance(present[0], str):
        return max(present) + "?"
    return 2 * max((abs(float(number)) for number in present), default=0.0) + 1


def _place_of_gaps(known: list[Any], imputer: Any, features: Features, position: int) -> int | None:
    """Which of the encoder's categories a gap becomes, if any.

    scikit-learn tells None from NaN, and the matrix does not. So they must come to the same,
    unless the column's type has only one of them.
    """
    column = features.take([position])
    is_number = not column.columns or holds_numbers(column.columns[0])
    gaps: list[float | None]
    if is_pandas(column.sample):
        dtype = column.sample.dtypes.iloc[0]
        is_nan = isinstance(getattr(dtype, "na_value", np.nan), float)
        decline_if(not (is_nan or is_number), "pandas.NA among categories")
        gaps = [np.nan, None] if dtype.name == "object" else [np.nan]
    elif is_frame(column.sample):
        gaps = [np.nan] if column.sample.dtypes[0].is_numeric() else [None]
    else:
        gaps = [np.nan, None] if column.dtype == object else [np.nan]

    def place(gap: Any) -> int | None:
        marker = imputer.missing_values if imputer else ""
        if imputer and (type(marker).__name__ == "NAType" or (gap is None) == (marker is None)):
            gap = np.array(imputer.statistics_[position], dtype=imputer._fill_dtype).item()
        same = (i for i, each in enumerate(known) if each == gap or (each != each and gap != gap))
        return next(same, None)

    places = set(map(place, gaps))
    decline_if(len(places) > 1, "None and NaN are different categories")
    return places.pop()
