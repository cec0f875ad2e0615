"""Steps that call an estimator's own method, for models with no array form."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .arrays import Array, Indices, require, within
from .columns import spelling
from .rows import count_rows
from .steps import Step

Estimator = Annotated[Any, "estimator"]
GAP_CODE = -1
# joblib takes 10 ms to start and stop its threads, which is more than they save on so few rows.
FEW_ROWS = 100


@dataclass(frozen=True, eq=False)
class Foreign(Step):
    """An estimator's `method` on the user's rows, which gives so many `outputs` for each.

    Labels from a classifier's `predict` come out as their positions in its `classes_`.
    """

    estimator: Estimator
    method: str
    outputs: int

    def __call__(self, X: Any) -> Array:
        with _without_joblib_threads() if count_rows(X) <= FEW_ROWS else nullcontext():
            return call(self.estimator, self.method, copy_of(X))

    def width(self, inputs: int) -> int:
        require(self.method in ("predict", "predict_proba", "decision_function"), "unknown method")
        return self.outputs

    @property
    def foreign(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class OnMatrix(Foreign):
    """The same on a matrix, like any other step. It is given the `categories` as integers."""

    categories: Indices

    def __call__(self, X: Any) -> Array:
        return super().__call__(with_integer_codes(X, self.categories))

    def width(self, inputs: int) -> int:
        require(within(self.categories, inputs), "a category's column does not exist")
        return super().width(inputs)

    @property
    def foreign(self) -> bool:
        return False


def _without_joblib_threads() -> AbstractContextManager[Any]:
    """A serving install may lack joblib. An estimator that uses it has imported it."""
    joblib = sys.modules.get("joblib")
    return joblib.parallel_config(backend="sequential") if joblib else nullcontext()


def with_integer_codes(matrix: Array, categories: Array) -> Array:
    """CatBoost takes no category that is a float, and so no NaN for a gap."""
    if not len(categories):
        return matrix
    mixed = matrix.astype(object)
    mixed[:, categories] = np.nan_to_num(matrix[:, categories], nan=GAP_CODE).astype(np.int64)
    return mixed


def copy_of(X: Any) -> Any:
    """Rows that an estimator may edit in place."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    return X.clone() if hasattr(type(X), "clone") else X.copy()


def classes_of(estimator: Any) -> Array | None:
    """A fitted classifier's labels. CatBoost's regressors have `classes_` too, but empty."""
    classes = getattr(estimator, "classes_", None)
    return None if classes is None or not len(classes) else np.asarray(classes)


def call(estimator: Any, method: str, X: Any) -> Array:
    result = np.asarray(getattr(estimator, method)(X))
    if method == "predict" and (classes := classes_of(estimator)) is not None:
        places = {spelling(label): place for place, label in enumerate(classes.tolist())}
        labels, rows = np.unique(result.ravel(), return_inverse=True)
        result = np.array([places[spelling(label)] for label in labels.tolist()])[rows]
    return result.reshape(len(result), -1).astype(np.float64, copy=False)
