"""The differences between two classes, many classes and regression, in one place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.columns import count_missing, folded, spelling
from ..runtime.steps import Apply, Chain, Linear, Step, select
from ..runtime.wording import listed

MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Task:
    """Classes are coded 0 to K-1 in sorted order. Regression has no classes.

    A prediction has `width` columns: a value, the second class's probability, or one
    probability for each of more classes.
    """

    classes: Array | None = None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def kind(self) -> str:
        return {0: "regression", 2: "binary"}.get(self.n_classes, "multiclass")

    @property
    def width(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def link(self) -> Step:
        """From predictions to scores that can be added up."""
        return {"binary": Apply("logit"), "multiclass": Apply("log")}.get(self.kind, Chain())

    @property
    def inverse_link(self) -> Step:
        return {"binary": Apply("sigmoid"), "multiclass": Apply("softmax")}.get(self.kind, Chain())

    def labels(self, y: Array) -> Array:
        return y if self.classes is None else self.classes[y]

    def perfect(self, y: Array) -> Array:
        """The predictions that are exactly right."""
        return np.eye(self.width)[y] if self.width > 1 else floats(y)[:, None]

    def constant(self, y: Array, weights: Array | None) -> Array:
        """The best prediction that ignores the features."""
        if self.width == 1:
            return np.array([np.average(y, weights=weights)])
        totals = np.bincount(y, weights, self.width)
        return totals / totals.sum()

    def row_losses(self, y: Array, predictions: Array) -> Array:
        """Squared error or log loss."""
        if self.classes is None:
            return (predictions[:, 0] - y) ** 2
        return -np.log(np.maximum(self.chance_of_truth(y, predictions), np.finfo(float).eps))

    def chance_of_truth(self, y: Array, predictions: Array) -> Array:
        if self.width == 1:
            return np.abs(predictions[:, 0] + (y - 1))
        return predictions[np.arange(len(y)), y]

    def aligned(self, known: Array, absent: float = 0.0) -> Step:
        """From one column for each of the `known` class codes to the prediction's columns."""
        if np.array_equal(known, np.arange(self.n_classes)):
            return Chain() if self.width > 1 else select([1])
        places = np.eye(self.n_classes)[known][:, -self.width :]
        return Linear(floats(places), absent * (1 - places.sum(axis=0)))

    def encode(self, values: Any) -> Array:
        """Codes of labels, or a regression target's numbers."""
        y = as_target(values)
        if self.classes is None:
            return _numbers(y)
        distinct, places = _distinct(y)
        codes = [self.code(label) for label in distinct.tolist()]
        return np.array(codes, dtype=np.intp)[places]

    def code(self, label: Any) -> int:
        classes = [] if self.classes is None else self.classes.tolist()
        if label in classes:
            return classes.index(label)
        loose = [folded(spelling(each)) for each in classes]
        if loose.count(folded(spelling(label))) != 1:
            raise ValueError(f"The label {label!r} is not one of the classes: {listed(classes)}.")
        return loose.index(folded(spelling(label)))


def as_target(values: Any) -> Array:
    if values is None:
        raise ValueError("A blend requires y to be passed, but the target y is None.")
    if isinstance(values, str):
        raise ValueError(
            f"y must hold the targets, not a column's name. Give X[{values!r}] as y, and drop "
            "that column from X."
        )
    y = np.asarray(values)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"y has {y.shape[1]} columns, and a blend predicts one. Wrap it in scikit-learn's "
            "MultiOutputClassifier or MultiOutputRegressor to fit one blend for each."
        )
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold real numbers or labels.")
    if y.ndim != 1:
        from sklearn.utils.validation import column_or_1d

        y = column_or_1d(y, warn=True)
    if gaps := count_missing(y):
        raise ValueError(f"y is missing (NaN) in {gaps} of {len(y)} rows. Leave those rows out.")
    return y


def classification(*targets: Any) -> Task:
    """The task whose classes are all the labels in these targets."""
    classes = _distinct(np.concatenate([_distinct(as_target(y))[0] for y in targets]))[0]
    if classes.dtype == object and not all(isinstance(label, str) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and _whole(classes)):
        raise ValueError(
            "Unknown label type: y is continuous, and a classifier needs classes. "
            "Use regression (BlendRegressor, or --task regression)."
        )
    if classes.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: {classes.dtype}. Labels must be text or numbers.")
    if len(classes) < 2:
        raise ValueError(
            f"The target has only one class, {listed(classes)}. A classifier needs at least two."
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"The target has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "If it is a quantity, use regression (BlendRegressor, or --task regression)."
        )
    return Task(classes)


def guess_kind(y: Array) -> str:
    """Labels, and a few whole numbers that repeat, are classes. All else is regression."""
    if y.dtype.kind not in "iuf":
        return "classification"
    distinct = np.unique(y)
    few = len(distinct) <= 2 or len(distinct) <= min(10, len(y) / 5)
    return "classification" if few and _whole(distinct) else "regression"


def as_weights(values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    weights = np.asarray(values, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({rows},).")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("Every weight must be a finite number, zero or more, and none missing.")
    if not weights.any():
        raise ValueError("Every weight is zero. At least one must be more than zero.")
    return weights


def _whole(numbers: Array) -> bool:
    return bool((numbers == np.round(numbers)).all())


def _distinct(y: Array) -> tuple[Array, Array]:
    if y.dtype != object:
        return np.unique(y, return_inverse=True)
    try:
        distinct = sorted(set(y))
    except TypeError:
        raise ValueError("Unknown label type: y mixes text and numbers.") from None
    codes = {label: code for code, label in enumerate(distinct)}
    return np.array(distinct, dtype=object), np.fromiter(map(codes.get, y), np.intp, len(y))


def _numbers(y: Array) -> Array:
    try:
        numbers = floats(y)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regression target must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        raise ValueError("y contains infinity. Leave those rows out.")
    return numbers
