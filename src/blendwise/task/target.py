"""The differences between two classes, many classes and regression, in one place."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.blend import Decision, probabilities
from ..runtime.columns import count_missing, folded, spelling
from ..runtime.messages import message, option
from ..runtime.predictor import MOST_CLASSES
from ..runtime.steps import Apply, Chain, Linear, Step, normalise, select
from ..runtime.wording import listed

REGRESSION = option("BlendRegressor", "--task regression")
# Targets are nearly sorted when neighbours differ by less than this share of what chance gives,
SORTED_SHARE_OF_SQUARES, SORTED_SHARE_OF_CHANGES = 0.01, 0.03
# and, for classes, chance gives at least so many changes.
LEAST_CHANGES = 15
# Saved probabilities may have been rounded: their sum by this much, and one of them up to this.
ROUNDED_SUM, ROUNDED_ONE = 0.05, 1 + 1e-6
# A sum within this of 1 needs no correction.
EXACT_SUM = 1e-12
# Whole numbers are taken for classes if there are at most so many, with so many rows for each.
MOST_GUESSED_CLASSES, LEAST_ROWS_PER_GUESSED_CLASS = 10, 5
# Numbers are likely a quantity if more than this many of them have one row each.
MOST_SINGLE_ROWS = 5
# Of two words, the first is the class to find if it has under this share of the rows.
RARE_SHARE = 0.4
NO, YES = ("no", "n", "false", "negative", "0"), ("yes", "y", "true", "positive", "1")
# A target reaches near zero if its least value is within this many standard deviations of it.
NEAR_ZERO = 0.5


class Task(ABC):
    """What is predicted, and all that follows from it.

    A prediction has `width` columns: a value, the second class's probability, or one probability
    for each of more classes. `link` maps predictions to scores that can be added up, and
    `inverse_link` maps those back. Classes are coded 0 to K-1 in sorted order.
    """

    kind: ClassVar[str]
    link: ClassVar[Step]
    inverse_link: ClassVar[Step]
    # What a prediction is, in the words of `Predictor.gives`.
    gives: ClassVar[str]
    has_quantiles: ClassVar[bool] = False
    # The multiple of `row_losses` that is a negative log-likelihood.
    likelihood_scale: ClassVar[float] = 1.0
    classes: Array | None = None
    n_classes: int = 0
    width: int = 1
    # Whether the classes are more than two numbers, so that one number can estimate the class.
    has_grades: bool = False

    @abstractmethod
    def encode(self, values: Any) -> Array:
        """The codes of labels, or a quantity's numbers."""

    @abstractmethod
    def labels(self, y: Array) -> Array:
        """Encoded targets as the user gave them."""

    @abstractmethod
    def row_losses(self, y: Array, predictions: Array) -> Array:
        """Squared error or log loss."""

    @abstractmethod
    def shown(self, predictions: Array) -> Array:
        """Predictions as users get them: values, or a column of probabilities for each class."""

    @abstractmethod
    def curvature(self, predictions: Array) -> Array:
        """The diagonal of the second derivative of `likelihood_scale` * loss, by the scores."""

    @abstractmethod
    def is_nearly_sorted(self, targets: Array) -> Array:
        """For each ordering of the same targets, whether neighbours are nearly always alike."""

    def decided(self, predictions: Array, decision: Decision) -> Array:
        """What `predict` gives: values or labels."""
        return predictions[:, 0]

    def are_predictions(self, values: Array) -> bool:
        """Whether numbers from elsewhere can be used as they are, and need no calibration."""
        return True

    def tidied(self, predictions: Array) -> Array:
        """Saved predictions with their rounding undone, and not copied if they need none undone."""
        return predictions

    def class_to_find(self, y: Array) -> int:
        """The code of the positive class, where the user names none. Only two classes have one."""
        return 1

    def floor(self, y: Array) -> float:
        """The value that targets like these never go below."""
        return -np.inf

    def strata(self, y: Array) -> Array | None:
        """What splits should spread evenly."""
        return None

    def hazard(self, y: Array) -> str | None:
        """A warning about targets that can be fitted, but only in part."""
        return None

    def score_units(self, y: Array, scores: Array, weights: Array) -> tuple[float, float]:
        """The centre and the unit in which the scores' errors are of the order of 1."""
        return 0.0, 1.0

    def shift_of_odds(self, intercepts: Array) -> float:
        """The mean square by which these intercepts move the classes' log odds."""
        return 0.0

    def perfect(self, y: Array) -> Array:
        """The predictions that are exactly right."""
        return floats(y)[:, None]

    def constant(self, y: Array, weights: Array | None) -> Array:
        """The prediction of least `row_losses` that ignores the features."""
        return np.array([np.average(y, weights=weights)])

    def chance_of_truth(self, y: Array, predictions: Array) -> Array:
        """The probability that each row's true class was given."""
        return np.abs(predictions[:, 0] + (y - 1))

    def aligned(self, known: Array, absent: float = 0.0) -> Step:
        """From one column for each of the `known` class codes to the prediction's columns."""
        if np.array_equal(known, np.arange(self.n_classes)):
            return Chain() if self.width > 1 else select([1])
        places = np.eye(self.n_classes)[known][:, -self.width :]
        return Linear(floats(places), absent * (1 - places.sum(axis=0)))

    def code(self, label: Any) -> int:
        """A class's code. A label that is no class as it stands may differ in case or type."""
        classes = [] if self.classes is None else self.classes.tolist()
        if label in classes:
            return classes.index(label)
        loose = [folded(spelling(each)) for each in classes]
        if loose.count(folded(spelling(label))) != 1:
            raise ValueError(f"The label {label!r} is not one of the classes: {listed(classes)}.")
        return loose.index(folded(spelling(label)))


class Regression(Task):
    """The target is a quantity."""

    kind = "regression"
    link = inverse_link = Chain()
    gives = "values"
    has_quantiles = True
    likelihood_scale = 0.5

    def encode(self, values: Any) -> Array:
        return _numbers(as_target(values))

    def labels(self, y: Array) -> Array:
        return y

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return (predictions[:, 0] - y) ** 2

    def shown(self, predictions: Array) -> Array:
        return predictions[:, 0]

    def curvature(self, predictions: Array) -> Array:
        return np.ones_like(predictions)

    def is_nearly_sorted(self, targets: Array) -> Array:
        by_chance = 2 * targets[0].var()
        return np.square(np.diff(targets)).mean(axis=1) < SORTED_SHARE_OF_SQUARES * by_chance

    def floor(self, y: Array) -> float:
        return 0.0 if stops_at_zero(y) else -np.inf

    def score_units(self, y: Array, scores: Array, weights: Array) -> tuple[float, float]:
        typical_error = np.sqrt(np.average((scores[:, 0] - y) ** 2, weights=weights))
        return float(np.average(y, weights=weights)), float(typical_error) or 1.0


class Classification(Task):
    """The target is one of `classes`."""

    classes: Array
    gives = "probabilities"

    def __init__(self, classes: Array) -> None:
        self.classes, self.n_classes = classes, len(classes)

    def encode(self, values: Any) -> Array:
        distinct, places = _distinct(as_target(values))
        codes = [self.code(label) for label in distinct.tolist()]
        return np.array(codes, dtype=np.intp)[places]

    def labels(self, y: Array) -> Array:
        return self.classes[y]

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return -np.log(np.maximum(self.chance_of_truth(y, predictions), np.finfo(float).eps))

    def shown(self, predictions: Array) -> Array:
        return probabilities(predictions)

    def curvature(self, predictions: Array) -> Array:
        return predictions * (1 - predictions)

    def is_nearly_sorted(self, targets: Array) -> Array:
        rows = targets.shape[1]
        changes = np.count_nonzero(np.diff(targets), axis=1) - (self.n_classes - 1)
        by_chance = rows * (1 - np.square(np.bincount(targets[0]) / rows).sum())
        return (changes < SORTED_SHARE_OF_CHANGES * by_chance) & (by_chance > LEAST_CHANGES)

    def decided(self, predictions: Array, decision: Decision) -> Array:
        return self.labels(decision.codes(predictions))

    def are_predictions(self, values: Array) -> bool:
        if values.shape[1] < self.width:
            return False
        add_up = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=ROUNDED_SUM)
        in_range = values.min(initial=0) >= 0 and values.max(initial=0) <= ROUNDED_ONE
        return bool(add_up and in_range)

    def tidied(self, predictions: Array) -> Array:
        return np.minimum(predictions, 1) if predictions.max(initial=0) > 1 else predictions

    def shift_of_odds(self, intercepts: Array) -> float:
        return float(np.mean(intercepts**2))

    def strata(self, y: Array) -> Array:
        return y

    def hazard(self, y: Array) -> str | None:
        rare = self.classes[np.bincount(y, minlength=self.n_classes) == 1].tolist()
        if not rare:
            return None
        quantity = len(rare) > MOST_SINGLE_ROWS and self.classes.dtype.kind in "iuf"
        advice = message(t" If the target is a quantity, use {REGRESSION}.") if quantity else ""
        return message(
            t"Only one row has the class {listed(rare)}, so it can be learned but not checked. "
            t"Its probabilities will be unreliable.{advice}"
        )


class Binary(Classification):
    """Two classes. A prediction is the probability of the second."""

    kind = "binary"
    link, inverse_link = Apply("logit"), Apply("sigmoid")

    def class_to_find(self, y: Array) -> int:
        """The greater number, or a word such as "yes". Of other words, a rare one."""
        first, second = (str(label).casefold() for label in self.classes)
        by_meaning = self.classes.dtype.kind not in "OU" or first in NO or second in YES
        return int(by_meaning or np.mean(y == 0) >= RARE_SHARE)


class Multiclass(Classification):
    """Three or more classes. A prediction has a probability for each."""

    kind = "multiclass"
    link, inverse_link = Apply("log"), Apply("softmax")

    def __init__(self, classes: Array) -> None:
        super().__init__(classes)
        self.width, self.has_grades = len(classes), classes.dtype.kind in "iuf"

    def tidied(self, predictions: Array) -> Array:
        exact = np.allclose(predictions.sum(axis=1), 1, rtol=0, atol=EXACT_SUM)
        return predictions if exact else normalise(predictions)

    def perfect(self, y: Array) -> Array:
        return floats(y[:, None] == np.arange(self.width))

    def constant(self, y: Array, weights: Array | None) -> Array:
        totals = np.bincount(y, weights, self.width)
        return totals / totals.sum()

    def chance_of_truth(self, y: Array, predictions: Array) -> Array:
        return predictions[np.arange(len(y)), y]


def task_for(classes: Array | None) -> Task:
    """The task with these sorted classes, or regression if there are none."""
    if classes is None:
        return Regression()
    return Binary(classes) if len(classes) == 2 else Multiclass(classes)


def as_target(values: Any) -> Array:
    """`y` as a 1-D array without gaps, or an error that says what is wrong with it."""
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
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and is_whole(classes)):
        raise ValueError(
            message(
                t"Unknown label type: y is continuous, and a classifier needs classes. "
                t"Use {REGRESSION}."
            )
        )
    if classes.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: {classes.dtype}. Labels must be text or numbers.")
    if len(classes) < 2:
        raise ValueError(
            f"The target has only one class, {listed(classes)}. A classifier needs at least two."
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            message(
                t"The target has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
                t"If it is a quantity, use {REGRESSION}."
            )
        )
    return task_for(classes)


def guess_kind(y: Array) -> str:
    """Labels, and a few whole numbers that repeat, are classes. All else is regression."""
    if y.dtype.kind not in "iuf":
        return "classification"
    distinct = np.unique(y)
    few = len(distinct) <= max(2, min(MOST_GUESSED_CLASSES, len(y) / LEAST_ROWS_PER_GUESSED_CLASS))
    return "classification" if few and is_whole(distinct) else "regression"


def as_weights(values: Any, rows: int) -> Array | None:
    """`sample_weight` as one finite number, zero or more, for each row."""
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


def stops_at_zero(y: Array) -> bool:
    """Whether a quantity is never negative, and reaches near enough to zero for that to show."""
    return bool(0 <= y.min() <= NEAR_ZERO * y.std())


def is_whole(numbers: Array) -> bool:
    return bool((numbers == np.round(numbers)).all())


def _distinct(y: Array) -> tuple[Array, Array]:
    """The sorted labels and each row's place among them. NumPy sorts objects slowly."""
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
        raise ValueError("The target contains infinity. Leave those rows out.")
    return numbers
