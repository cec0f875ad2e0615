"""A step that calls an estimator's own method, for models with no array form."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .arrays import Array, require
from .steps import Step

Estimator = Annotated[Any, "estimator"]


@dataclass(frozen=True, eq=False)
class Foreign(Step):
    """Labels from a classifier's `predict` come out as their positions in its `classes_`."""

    estimator: Estimator
    method: str
    outputs: int

    def __call__(self, X: Any) -> Array:
        return call(self.estimator, self.method, X)

    def width(self, inputs: int) -> int:
        require(self.method in ("predict", "predict_proba", "decision_function"), "unknown method")
        return self.outputs

    @property
    def foreign(self) -> bool:
        return True


def call(estimator: Any, method: str, X: Any) -> Array:
    result = np.asarray(getattr(estimator, method)(X))
    if method == "predict" and hasattr(estimator, "classes_"):
        classes = np.asarray(estimator.classes_)
        order = np.argsort(classes)
        result = order[np.searchsorted(classes, result.ravel(), sorter=order)]
    return result.reshape(len(result), -1).astype(np.float64, copy=False)
