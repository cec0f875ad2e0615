"""Models that are mostly matrix products: neural networks and kernel machines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Cube, Matrix, require
from .steps import FUNCTIONS, Step, normalise
from .threads import in_batches

# Intermediate results of this many numbers stay in the processor's cache.
CACHED_CELLS = 131_072
# A matrix product with fewer rows spends its time on reading the other matrix.
MIN_BATCH_ROWS = 32
MAX_DEGREE = 100
# libsvm's least probability for a pair of classes, and when it stops coupling them.
LEAST_PAIR_CHANCE, COUPLING_TOLERANCE, COUPLING_ROUNDS = 1e-7, 0.005, 100


def _batch_rows(cells_a_row: int) -> int:
    return max(CACHED_CELLS // max(cells_a_row, 1), MIN_BATCH_ROWS)


@dataclass(frozen=True, eq=False)
class Network(Step):
    """The mean output of several perceptrons of one shape, stacked along the first axis.

    If they are `gated`, the first layer has twice as many outputs as the second has inputs. The
    first half goes through the activation, and is multiplied by the second half (Shazeer, 2020).
    """

    weights: tuple[Cube, ...]
    biases: tuple[Cube, ...]
    activation: str
    gated: bool = False

    def __call__(self, X: Array) -> Array:
        return in_batches(self._forward, X, _batch_rows(2 * self.biases[0].size))

    def _forward(self, X: Array) -> Array:
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer == 1 and self.gated:
                half = X.shape[-1] // 2
                X = FUNCTIONS[self.activation](X[..., :half]) * X[..., half:]
            elif layer:
                relu = self.activation == "relu"
                X = np.maximum(X, 0, out=X) if relu else FUNCTIONS[self.activation](X)
            X = X @ weights
            X += biases
        return X.sum(axis=0) / len(X)

    def width(self, inputs: int) -> int:
        require(self.activation in ("identity", "relu", "sigmoid", "tanh"), "unknown activation")
        require(self.weights and len(self.weights[0]), "a network is empty")
        if self.gated:
            require(len(self.weights) > 1, "a gated network needs a hidden layer")
            require(self.weights[0].shape[2] % 2 == 0, "each gated unit needs its gate")
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            outputs, copies = weights.shape[2], len(self.weights[0])
            require(weights.shape == (copies, inputs, outputs), "a layer has the wrong size")
            require(biases.shape == (copies, 1, outputs), "a bias has the wrong size")
            inputs = outputs // 2 if layer == 0 and self.gated else outputs
        return inputs


@dataclass(frozen=True, eq=False)
class KernelMachine(Step):
    """A weighted sum of a row's similarities to stored points, the columns of `points`."""

    points: Matrix
    weights: Matrix
    kernel: str
    gamma: float
    offset: float = 0.0
    degree: int = 1

    def __call__(self, X: Array) -> Array:
        return in_batches(self._weighted_sum, X, _batch_rows(len(self.weights)))

    def _weighted_sum(self, X: Array) -> Array:
        return self.similarities(X) @ self.weights

    def similarities(self, X: Array) -> Array:
        if self.kernel in ("poly", "sigmoid"):
            products = (self.gamma * X) @ self.points + self.offset
            return np.tanh(products) if self.kernel == "sigmoid" else _power(products, self.degree)
        lengths = np.einsum("ij,ij->i", X, X)[:, None]
        powers = np.concatenate([X, lengths, np.ones_like(lengths)], axis=1) @ self._folded
        if self.kernel == "laplace":
            # A small offset rounds the cusp, where a square root would magnify rounding errors.
            np.negative(np.sqrt(np.abs(powers, out=powers), out=powers), out=powers)
        return np.exp(powers, out=powers)

    @cached_property
    def _folded(self) -> Array:
        """A row, its squared length and a 1, times this, are its scaled squared distances."""
        lengths = np.einsum("ij,ij->j", self.points, self.points)
        folded = np.vstack([-2 * self.points, np.ones_like(lengths), lengths + self.offset])
        return folded * (self.gamma**2 if self.kernel == "laplace" else -self.gamma)

    def width(self, inputs: int) -> int:
        require(self.kernel in ("rbf", "laplace", "poly", "sigmoid"), "unknown kernel")
        require(0 <= self.degree <= MAX_DEGREE, "a kernel's degree is out of range")
        require(self.points.shape == (inputs, len(self.weights)), "points have the wrong size")
        return self.weights.shape[1]


def _power(X: Array, degree: int) -> Array:
    """Repeated products, which are many times faster than `np.power`."""
    result = np.ones_like(X)
    for _ in range(degree):
        result *= X
    return result


@dataclass(frozen=True, eq=False)
class Coupling(Step):
    """Class probabilities from the probability that the first of each pair of classes wins.

    `iterated` is the second method of Wu, Lin and Weng (2004), stopped where libsvm stops it.
    Otherwise it is the closed form of Price and others (1995).
    """

    classes: int
    iterated: bool

    def __call__(self, X: Array) -> Array:
        first, second = np.triu_indices(self.classes, 1)
        wins = np.zeros((len(X), self.classes, self.classes))
        wins[:, first, second] = np.clip(X, LEAST_PAIR_CHANCE, 1 - LEAST_PAIR_CHANCE)
        wins[:, second, first] = 1 - wins[:, first, second]
        losses = wins.transpose(0, 2, 1)
        if self.iterated:
            return self._iterate(wins, losses)
        odds_against = np.divide(losses, wins, out=np.ones_like(wins), where=wins > 0)
        return normalise(1 / odds_against.sum(axis=2))

    def _iterate(self, wins: Array, losses: Array) -> Array:
        form = -wins * losses
        every = np.arange(self.classes)
        form[:, every, every] = (losses**2).sum(axis=2)
        shares = np.full((len(wins), self.classes), 1 / self.classes)
        for _ in range(max(COUPLING_ROUNDS, self.classes)):
            slope = np.einsum("nij,nj->ni", form, shares)
            level = (slope * shares).sum(axis=1, keepdims=True)
            open_rows = np.abs(slope - level).max(axis=1) >= COUPLING_TOLERANCE / self.classes
            if not open_rows.any():
                break
            for k in every:
                move = open_rows[:, None] * (level - slope[:, [k]]) / form[:, k, [k]]
                change = move * (move * form[:, k, [k]] + 2 * slope[:, [k]])
                level = (level + change) / (1 + move) ** 2
                slope = (slope + move * form[:, k]) / (1 + move)
                shares[:, [k]] += move
                shares /= 1 + move
        return shares

    def width(self, inputs: int) -> int:
        pairs = self.classes * (self.classes - 1) // 2
        require(self.classes > 1 and inputs == pairs, "class pairs have the wrong size")
        return self.classes


@dataclass(frozen=True, eq=False)
class Votes(Step):
    """Each class's wins over the others, from pairs' margins, which also settle the ties."""

    classes: int

    def __call__(self, X: Array) -> Array:
        first, second = (np.eye(self.classes)[side] for side in np.triu_indices(self.classes, 1))
        total = X @ (first - second)
        return (X >= 0) @ first + (X < 0) @ second + total / (3 * (np.abs(total) + 1))

    def width(self, inputs: int) -> int:
        return Coupling(self.classes, iterated=False).width(inputs)
