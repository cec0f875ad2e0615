"""Tables with text, dates or gaps, for a user's booster that could not take them as they are."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..combine.inspection import booster_library, library, parameters
from ..runtime.arrays import Array, indices
from ..runtime.columns import Column
from ..runtime.foreign import Foreign, OnMatrix, with_integer_codes
from ..runtime.schema import Schema
from ..runtime.steps import Chain, Clip, Step, chain
from .convert.features import holds_numbers

LARGEST_SINGLE = float(np.finfo(np.float32).max)
# With any of these, the user has said how the booster is to read its columns.
OWN_HANDLING = (
    *("cat_features", "text_features", "embedding_features", "feature_types"),
    *("categorical_feature", "cat_feature", "categorical_column", "cat_column"),
    "categorical_features",
)
REFUSED_IN_NAMES = {"lightgbm": r'[\[\]{}":,]', "xgboost": r"[\[\]<]"}
# scikit-learn's wrappers that hand every column on in its place.
PASS_COLUMNS_ON = re.compile(r"SearchCV|Calibrated|Threshold|TransformedTarget|OneVs")


@dataclass(frozen=True, eq=False)
class MatrixInput:
    """What an estimator is given in place of the user's rows: a `step` of the schema's matrix.

    The columns in `categories` then become integers.
    """

    step: Step
    categories: Array

    def __call__(self, matrix: Array) -> Array:
        return with_integer_codes(self.step(matrix), self.categories)

    def feeding(self, step: Step) -> Step:
        """`step`, which starts with the estimator, as a step that reads the matrix."""
        call, *rest = step.steps if isinstance(step, Chain) else [step]
        assert isinstance(call, Foreign)
        on_matrix = OnMatrix(call.estimator, call.method, call.outputs, self.categories)
        return chain(self.step, on_matrix, *rest)


def booster_to_prepare(estimator: Any, schema: Schema, X: Any) -> Any:
    """The booster in the estimator, if it gets the table itself and needs it encoded. Else None."""
    while not (home := booster_library(estimator)):
        inner = parameters(estimator)
        if type(estimator) is Pipeline and len(estimator) == 1:
            estimator = estimator[0]
        elif library(estimator) == "sklearn" and PASS_COLUMNS_ON.search(type(estimator).__name__):
            estimator = inner.get("estimator", inner.get("regressor"))
        else:
            return None
    given = parameters(estimator)
    has_own_handling = any(given.get(name) is not None for name in OWN_HANDLING)
    if has_own_handling or given.get("enable_categorical") is False:
        return None
    readable = (_is_readable(column, X, i, home) for i, column in enumerate(schema.described))
    return None if all(readable) else estimator


def _is_readable(column: Column, X: Any, position: int, home: str) -> bool:
    """Whether the library takes the column as it is, and reads it as the schema does."""
    if home in REFUSED_IN_NAMES and re.search(REFUSED_IN_NAMES[home], column.name):
        return False
    if column.dtype == "category":
        is_plain = X.dtypes.iloc[position].categories.inferred_type in ("string", "integer")
        return is_plain and column.kind == "category" and home != "catboost"
    has_pandas_na = bool(re.fullmatch(r"boolean|.*\[.*|(U?Int|Float)\d+", column.dtype))
    is_object = column.dtype.lower().startswith(("object", "decimal"))
    return holds_numbers(column) and not is_object and not (has_pandas_na and home == "catboost")


def prepare_booster(booster: Any, schema: Schema) -> MatrixInput:
    """Tell the booster which of the matrix's columns are categories."""
    used = [i for i, c in enumerate(schema.columns) if c.kind == "category" and not c.left_out]
    home = booster_library(booster)
    if used and home == "lightgbm":
        booster.set_params(categorical_column=used)
    elif used and home == "xgboost":
        kinds = ["c" if i in used else "q" for i in range(schema.matrix_width)]
        booster.set_params(feature_types=kinds)
    elif used:
        booster.set_params(cat_features=used)
    if constraints := parameters(booster).get("monotone_constraints"):
        booster.set_params(monotone_constraints=_by_position(constraints, schema))
    as_integers = used if home == "catboost" else []
    return MatrixInput(Clip(-LARGEST_SINGLE, LARGEST_SINGLE), indices(as_integers))


def _by_position(constraints: Any, schema: Schema) -> Any:
    """The matrix has no names, and ends in further columns for dates and texts."""
    if isinstance(constraints, str):
        return constraints
    pairs = constraints.items() if isinstance(constraints, dict) else enumerate(constraints)
    directions = [0] * schema.matrix_width
    for column, direction in pairs:
        directions[schema.names.index(column) if isinstance(column, str) else column] = direction
    return tuple(directions)


def without_left_out(matrix: Array, schema: Schema) -> Array:
    """Training rows with a constant in each column, such as an ID, that is not to be learned."""
    left_out = [schema.columns[owner].left_out != "" for owner in schema.owners]
    return np.where(left_out, 0.0, matrix)
