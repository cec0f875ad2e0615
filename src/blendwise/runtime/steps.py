"""Steps: functions from one matrix to another, held as plain data. Models are built from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .arrays import Array, Indices, Matrix, Vector, indices, require, within
from .rows import dense_columns, is_sparse

# Probabilities are held this far from 0 and 1 before a logarithm, so that one member's
# certainty cannot overrule all the others.
FLOOR = 1e-6
# Steps that double their input could otherwise unfold a small file into any amount of memory.
MOST_OUTPUTS = 2**20
KEPT_BITS = 34
# A larger power of e would soon overflow in single precision.
MOST_EXPONENT = 80


class Step(ABC):
    """A step never changes its input, and a row's result never depends on the other rows."""

    @abstractmethod
    def __call__(self, X: Any) -> Array: ...

    @abstractmethod
    def width(self, inputs: int) -> int:
        """The number of outputs. Raises ValueError unless every index and size is sound."""

    @property
    def foreign(self) -> bool:
        """Whether the step holds an estimator, and so takes the user's rows and not a matrix."""
        return False

    def __getstate__(self) -> dict[str, Any]:
        return stored_fields(self)


def stored_fields(record: Any) -> dict[str, Any]:
    """What a pickle holds of a record: its fields, and not the layouts cached beside them."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


@dataclass(frozen=True, eq=False)
class Chain(Step):
    steps: tuple[Step, ...] = ()

    def __call__(self, X: Any) -> Array:
        for step in self.steps:
            X = step(X)
        return X

    def width(self, inputs: int) -> int:
        require(not any(step.foreign for step in self.steps[1:]), "an estimator is out of place")
        for step in self.steps:
            outputs = step.width(inputs)
            require(outputs <= max(inputs, MOST_OUTPUTS), "a step has too many outputs")
            inputs = outputs
        return inputs

    @property
    def foreign(self) -> bool:
        return bool(self.steps) and self.steps[0].foreign


def chain(*steps: Step) -> Step:
    flat = [s for step in steps for s in (step.steps if isinstance(step, Chain) else [step])]
    return flat[0] if len(flat) == 1 else Chain(tuple(flat))


@dataclass(frozen=True, eq=False)
class Concat(Step):
    parts: tuple[Step, ...]

    def __call__(self, X: Any) -> Array:
        return np.concatenate([part(X) for part in self.parts], axis=1)

    def width(self, inputs: int) -> int:
        require(self.parts and not any(part.foreign for part in self.parts), "bad parts to join")
        return sum(part.width(inputs) for part in self.parts)


def concat(*parts: Step) -> Step:
    return parts[0] if len(parts) == 1 else Concat(parts)


@dataclass(frozen=True, eq=False)
class Average(Step):
    parts: tuple[Step, ...]

    def __call__(self, X: Any) -> Array:
        total = self.parts[0](X)
        for part in self.parts[1:]:
            total = total + part(X)
        return total / len(self.parts)

    def width(self, inputs: int) -> int:
        shapes = {(part.width(inputs), part.foreign) for part in self.parts}
        require(len(shapes) == 1, "averaged steps differ in shape")
        return shapes.pop()[0]

    @property
    def foreign(self) -> bool:
        return self.parts[0].foreign


def average(*parts: Step) -> Step:
    return parts[0] if len(parts) == 1 else Average(parts)


@dataclass(frozen=True, eq=False)
class Select(Step):
    """Some of the columns, dense even where the input is sparse."""

    columns: Indices

    def __call__(self, X: Any) -> Array:
        return dense_columns(X, self.columns)

    def width(self, inputs: int) -> int:
        require(within(self.columns, inputs), "a selected column does not exist")
        return len(self.columns)


def select(columns: Any) -> Select:
    return Select(indices(columns))


@dataclass(frozen=True, eq=False)
class Affine(Step):
    scale: Vector
    shift: Vector

    def __call__(self, X: Array) -> Array:
        return X * self.scale + self.shift

    def width(self, inputs: int) -> int:
        require(len(self.scale) == len(self.shift) == inputs, "a scale has the wrong size")
        return inputs


@dataclass(frozen=True, eq=False)
class Linear(Step):
    weights: Matrix
    intercept: Vector

    def __call__(self, X: Any) -> Array:
        return X @ self.weights + self.intercept

    def width(self, inputs: int) -> int:
        require(self.weights.shape == (inputs, len(self.intercept)), "weights have the wrong size")
        return len(self.intercept)


@dataclass(frozen=True, eq=False)
class Mix(Step):
    """A weighted sum of equally wide blocks of columns, one block for each member."""

    weights: Vector

    def __call__(self, X: Array) -> Array:
        members = len(self.weights)
        if X.shape[1] == members:
            return (X * self.weights).sum(axis=1, keepdims=True)
        return self.weights @ X.reshape(len(X), members, -1)

    def width(self, inputs: int) -> int:
        require(len(self.weights) and inputs % len(self.weights) == 0, "blocks are uneven")
        return inputs // len(self.weights)


@dataclass(frozen=True, eq=False)
class Clip(Step):
    low: float
    high: float

    def __call__(self, X: Array) -> Array:
        return np.minimum(np.maximum(X, self.low), self.high)

    def width(self, inputs: int) -> int:
        return inputs


@dataclass(frozen=True, eq=False)
class Ranks(Step):
    """Each column's place, from 0 to 1, in a stored distribution. Ties take their middle."""

    quantiles: Matrix

    def __call__(self, X: Array) -> Array:
        ranks = np.empty(X.shape)
        for column, quantiles in enumerate(self.quantiles):
            values, counts = np.unique(quantiles, return_counts=True)
            middles = (counts.cumsum() - counts / 2) / len(quantiles)
            ranks[:, column] = np.interp(X[:, column], values, middles)
        return ranks

    def width(self, inputs: int) -> int:
        require(len(self.quantiles) == inputs and self.quantiles.size, "ranks have the wrong size")
        return inputs


@dataclass(frozen=True, eq=False)
class Quantiles(Step):
    """From a place between 0 and 1 to the value there, among evenly spaced quantiles."""

    values: Vector

    def __call__(self, X: Array) -> Array:
        return np.interp(X, np.linspace(0, 1, len(self.values)), self.values)

    def width(self, inputs: int) -> int:
        require(len(self.values), "there are no quantiles")
        return inputs


def sigmoid(X: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-X, MOST_EXPONENT)))


def softmax(X: Array) -> Array:
    out = X - X.max(axis=-1, keepdims=True)
    np.exp(out, out=out)
    out /= out.sum(axis=-1, keepdims=True)
    return out


def normalise(X: Array) -> Array:
    return X / X.sum(axis=-1, keepdims=True)


def log(X: Array) -> Array:
    return np.log(np.maximum(X, FLOOR))


def logit(X: Array) -> Array:
    return np.log(np.maximum(X, FLOOR) / np.maximum(1 - X, FLOOR))


def both_classes(X: Array) -> Array:
    return np.concatenate([1 - X, X], axis=1)


def single_precision(X: Array) -> Array:
    return X.astype(np.float32).astype(np.float64)


def one_versus_rest(X: Array) -> Array:
    """Each class's sigmoid as a share of their sum, or equal shares where all underflow."""
    with np.errstate(over="ignore"):
        chances = 1 / (1 + np.exp(-X))
    return normalise(chances + ~chances.any(axis=1, keepdims=True))


def round_off(X: Array) -> Array:
    """Keep the leading `KEPT_BITS` of each number, which is about ten digits."""
    fractions, exponents = np.frexp(X)
    return np.ldexp(np.rint(fractions * 2**KEPT_BITS), exponents - KEPT_BITS)


FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda X: X,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "normalise": normalise,
    "log": log,
    "logit": logit,
    "exp": np.exp,
    "relu": lambda X: np.maximum(X, 0),
    "tanh": np.tanh,
    "round": np.rint,
    "round_off": round_off,
    "both_classes": both_classes,
    "single_precision": single_precision,
    "one_versus_rest": one_versus_rest,
    "log1p": lambda X: np.log1p(np.maximum(X, 0)),
    "expm1": np.expm1,
}


@dataclass(frozen=True, eq=False)
class Apply(Step):
    function: str

    def __call__(self, X: Array) -> Array:
        return FUNCTIONS[self.function](X)

    def width(self, inputs: int) -> int:
        require(self.function in FUNCTIONS, f"there is no function {self.function!r}")
        return 2 * inputs if self.function == "both_classes" else inputs


@dataclass(frozen=True, eq=False)
class Finite(Step):
    """Refuse what the source model refuses, where the arithmetic would go on regardless."""

    model: str

    def __call__(self, X: Any) -> Array:
        if not np.isfinite(X.data if is_sparse(X) else X).all():
            raise ValueError(
                f"The rows contain NaN or infinity, which {self.model} does not accept. "
                "Fill the gaps, or fit it behind an imputer."
            )
        return X

    def width(self, inputs: int) -> int:
        return inputs
