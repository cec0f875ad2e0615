"""Trains a multilayer perceptron: Adam for the outer layers, Muon between, averaged weights.

Muon (Jordan, 2024) steps along the orthogonalised gradient. The rate never falls: a running mean
of the weights removes the noise in its place, so that training can stop at any round.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array
from ...task.losses import Loss
from ..base import Work
from .monotone import network_bounds

# Each layer's weights and biases.
type Layers = list[tuple[Array, Array]]

MOMENTUM, SQUARES_MEMORY, WARM_UP_STEPS = 0.9, 0.98, 10
# Muon's rate, as a multiple of Adam's.
MUON_RATE = 4 / 3
# Three Newton-Schulz steps with these coefficients take every singular value to about 1.
NEWTON_SCHULZ_STEPS, LINEAR, CUBIC, QUINTIC = 3, 3.4445, -4.775, 2.0315
# The running mean of the weights reaches back about this many rounds.
AVERAGED_ROUNDS = 4
# The lasso leaves at least this share of an input's weights at each step, so that they can recover.
LEAST_KEPT = 0.7
# With `focus`, an input's rate follows its squared weights as a share of the mean, plus this floor,
# and is at most this multiple of the usual rate.
FOCUS_FLOOR, MOST_FOCUS = 0.02, 2.0
# The inputs' mean square is estimated on so many rows.
SAMPLED_ROWS = 2000
# The pool of random numbers is longer than a window on it by at least so many.
SPARE_NUMBERS = 4096
# What is added to a divisor that may be zero.
EPSILON = 1e-6
# Smaller weights, and smaller errors, would lead to denormal numbers, which are very slow.
LEAST_WEIGHT, LEAST_ERROR = 1e-15, 1e-10


@dataclass(frozen=True)
class Schedule:
    """A network's shape, and how it is trained. `Perceptron` describes most of the fields.

    A round is `steps` batches; `decay` and `lasso` act at each.
    """

    width: int
    depth: int
    gated: bool
    batch: int
    steps: int
    rate: float
    decay: float
    lasso: float
    focus: float
    dropout: float
    mixup: float


class Descent:
    """Stochastic gradient descent on the training rows `X`, in single precision.

    Where features have `directions`, each step is projected onto the weights that keep them.
    """

    def __init__(
        self, work: Work, loss: Loss, X: Array, schedule: Schedule, directions: Array
    ) -> None:
        self.deadline, self.X, self.loss, self.schedule = work.deadline, X, loss, schedule
        self.rng, self.steps = np.random.default_rng(work.seed), 0
        self.targets = loss.targets(work.data.y[work.split.train])
        self.shares = work.data.shares_of(work.split.train).astype(np.float32)[:, None]
        self.best_constant = loss.best_constant(self.targets, self.shares[:, 0])

        width, depth = schedule.width, schedule.depth
        self.shapes = [(X.shape[1], 2 * width if schedule.gated else width)]
        self.shapes += [(width, width)] * (depth - 1) + [(width, work.data.task.width)]
        count = sum((inputs + 1) * outputs for inputs, outputs in self.shapes)
        state = np.zeros((6, count), np.float32)
        self.values, self.gradient, self.momentum, self.move, self.squares, self.mean = state
        self.layers, self.gradients, self.momenta, self.moves = map(self._as_layers, state[:4])
        # The last layer does not decay, so that easy classes can be predicted with certainty.
        self.decaying = self.values[: -(width + 1) * work.data.task.width]
        self.bounds = None
        if directions.any():
            self.bounds = network_bounds(directions, [outputs for _, outputs in self.shapes])
        self._initialise()
        self.input_rates = np.ones((X.shape[1], 1), np.float32)

        self.batches = self._batches()
        # Drawing random numbers costs more than the layers do, so they are windows on one pool.
        pool = self.rng.random(2 * schedule.batch * width + SPARE_NUMBERS, np.float32)
        self.masks = (pool >= schedule.dropout) / np.float32(1 - schedule.dropout)
        self.mixing_shares = schedule.mixup * pool**2
        self.ones = np.ones(schedule.batch, np.float32)

    def _as_layers(self, flat: Array) -> Layers:
        """Layers as views of one array, so that an update is a few calls for all of them."""
        layers, start = [], 0
        for inputs, outputs in self.shapes:
            block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def _initialise(self) -> None:
        """He's initialisation, with the first layer's outputs scaled to a spread of 1."""
        mean_square = float(np.square(self.X[:SAMPLED_ROWS]).sum(axis=1).mean()) or 1.0
        for layer, (weights, _) in enumerate(self.layers[:-1]):
            spread = (2 / len(weights) if layer else 1 / mean_square) ** 0.5
            weights[:] = self.rng.standard_normal(weights.shape, np.float32) * spread
        weights, biases = self.layers[0]
        width = self.schedule.width
        biases[:width] = self.rng.uniform(-0.5, 0.5, width)
        # The gates, if there are any, start half open or more for most rows.
        weights[:, width:] /= 2
        biases[width:] = 1
        if self.bounds is not None:
            # A weight of the wrong sign is mirrored, so that it does not start at zero.
            allowed = self.values.clip(*self.bounds) == self.values
            self.values[:] = np.where(allowed, self.values, -self.values).clip(*self.bounds)
        self.layers[-1][1][:] = self.best_constant

    def _batches(self) -> Iterator[Array]:
        size = self.schedule.batch
        while True:
            order = self.rng.permutation(len(self.X))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def _window(self, pool: Array, rows: int, columns: int) -> Array:
        start = int(self.rng.random() * (len(pool) - rows * columns))
        return pool[start : start + rows * columns].reshape(rows, columns)

    def averaged(self) -> Layers:
        # Rounding may take a mean just past its bound.
        mean = self.mean.copy() if self.bounds is None else self.mean.clip(*self.bounds)
        return self._as_layers(mean)

    def round(self) -> None:
        for _ in range(self.schedule.steps):
            self._differentiate(*self._next_batch())
            self._update()
            if self.deadline.expired():
                break
        for array in (self.values, self.momentum, self.squares, self.mean):
            array[np.abs(array) < LEAST_WEIGHT] = 0

    def _next_batch(self) -> tuple[Array, Array, Array]:
        """Inputs, targets and weights. Mixup moves each row part of the way to another."""
        rows = next(self.batches)
        X, targets, shares = (
            each.take(rows, axis=0) for each in (self.X, self.targets, self.shares)
        )
        if self.schedule.mixup:
            part = self._window(self.mixing_shares, len(rows), 1)
            added = part * shares[::-1]
            shares = (1 - part) * shares + added
            X += part * (X[::-1] - X)
            targets += added / np.maximum(shares, LEAST_WEIGHT) * (targets[::-1] - targets)
        return X, targets, shares

    def _differentiate(self, X: Array, targets: Array, shares: Array) -> None:
        inputs, slopes = [X], []
        for weights, biases in self.layers[:-1]:
            sums = inputs[-1] @ weights
            sums += biases
            hidden, hidden_slopes = self._activate(sums)
            inputs.append(hidden)
            slopes.append(hidden_slopes)
        weights, biases = self.layers[-1]
        errors = self.loss.gradient(self.loss.means(inputs[-1] @ weights + biases), targets)
        errors[np.abs(errors) < LEAST_ERROR] = 0
        errors *= shares
        for layer in reversed(range(len(self.layers))):
            np.matmul(inputs[layer].T, errors, out=self.gradients[layer][0])
            np.matmul(self.ones, errors, out=self.gradients[layer][1])
            if layer:
                slopes[layer - 1] *= np.dot(errors, self.layers[layer][0].T)[:, None]
                errors = slopes[layer - 1].reshape(len(X), -1)

    def _activate(self, sums: Array) -> tuple[Array, Array]:
        """The units' outputs after dropout, and their derivatives by their one or two sums."""
        sums = sums.reshape(len(sums), -1, self.schedule.width)
        units = sums[:, 0]
        slopes = (units > 0).astype(np.float32)
        if self.schedule.dropout:
            slopes *= self._window(self.masks, *units.shape)
        if sums.shape[1] == 1:
            return np.multiply(units, slopes, out=units), slopes[:, None]
        slopes = sums[:, ::-1] * slopes[:, None]
        return units * slopes[:, 0], slopes

    def _update(self) -> None:
        self.steps += 1
        rate = self.schedule.rate * min(1, self.steps / WARM_UP_STEPS)
        self._adam(rate)
        first_moves, _ = self.moves[0]
        first_moves *= self.input_rates
        for layer in range(1, len(self.layers) - 1):
            nesterov = MOMENTUM * self.momenta[layer][0] + self.gradients[layer][0]
            np.multiply(_orthogonal(nesterov), MUON_RATE * rate, out=self.moves[layer][0])
        self.decaying *= 1 - self.schedule.decay
        self.values -= self.move
        if self.bounds is not None:
            self.values.clip(*self.bounds, out=self.values)
        self._select_inputs()
        np.subtract(self.values, self.mean, out=self.move)
        self.move *= max(1 / (AVERAGED_ROUNDS * self.schedule.steps), 2 / (self.steps + 1))
        self.mean += self.move

    def _adam(self, rate: float) -> None:
        self.momentum *= MOMENTUM
        self.momentum += self.gradient
        self.squares *= SQUARES_MEMORY
        self.squares += np.square(self.gradient, out=self.move)
        np.sqrt(self.squares, out=self.move)
        self.move += EPSILON
        np.divide(self.momentum, self.move, out=self.move)
        first, second = ((1 - m) / (1 - m**self.steps) for m in (MOMENTUM, SQUARES_MEMORY))
        self.move *= rate * first / second**0.5

    def _select_inputs(self) -> None:
        """A group lasso silences the inputs that do not help, and focus speeds up those that do."""
        weights, _ = self.layers[0]
        squares = np.vecdot(weights, weights)[:, None]
        weights *= np.maximum(1 - self.schedule.lasso / (np.sqrt(squares) + EPSILON), LEAST_KEPT)
        if self.schedule.focus:
            relative = squares * (len(squares) / (float(squares.sum()) + EPSILON))
            self.input_rates = np.minimum(
                (relative + FOCUS_FLOOR) ** self.schedule.focus, MOST_FOCUS
            )


def _orthogonal(matrix: Array) -> Array:
    """Roughly the nearest orthogonal matrix."""
    X = matrix / (float(np.vdot(matrix, matrix)) ** 0.5 + LEAST_WEIGHT)
    X[np.abs(X) < 10 * LEAST_ERROR] = 0
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = X @ X.T
        polynomial = gram @ gram
        polynomial *= QUINTIC
        gram *= CUBIC
        polynomial += gram
        polynomial.flat[:: len(polynomial) + 1] += LINEAR
        X = polynomial @ X
    return X
