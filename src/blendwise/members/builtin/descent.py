"""Train a perceptron in NumPy: Adam for the outer layers, Muon between, and averaged weights.

Muon (Jordan, 2024) steps along the orthogonalised gradient. The rate never falls: a running mean
of the weights removes the noise in its place, so that training can stop at any round.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...runtime.arrays import Array
from ..base import Work
from .scale import Scale

F = np.float32
type Layers = list[tuple[Array, Array]]

MOMENTUM, POWER_MEMORY, WARM_UP_STEPS = 0.9, 0.98, 10
# The running mean of the weights reaches back about this many rounds.
AVERAGED_ROUNDS = 4


@dataclass(frozen=True)
class Schedule:
    """A round is `steps` batches. `decay` and `shrinkage` are applied at every step."""

    hidden: tuple[int, ...]
    batch: int
    steps: int
    rate: float
    decay: float
    shrinkage: float
    dropout: float


def forward(layers: Layers, X: Array) -> Array:
    for layer, (weights, biases) in enumerate(layers):
        X = (np.maximum(X, 0, out=X) if layer else X) @ weights
        X += biases
    return X


class Descent:
    def __init__(self, work: Work, scale: Scale, X: Array, schedule: Schedule) -> None:
        self.work, self.X, self.scale, self.schedule = work, X, scale, schedule
        self.rng, self.steps = np.random.default_rng(work.seed), 0
        self.targets = scale.targets[work.split.train]
        self.shares = work.data.shares_of(work.split.train).astype(F)[:, None]
        self.sizes = [X.shape[1], *schedule.hidden, work.data.task.width]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))
        state = np.zeros((6, count), F)
        self.values, self.slopes, self.momentum, self.move, self.power, self.mean = state
        self.layers, self.gradients, self.momenta, self.moves = map(self._carve, state[:4])
        self._initialise()
        self.layers[-1][1][:] = scale.usual_score(self.targets, self.shares[:, 0])
        self.batches = self._batches()
        # Drawing random numbers costs more than the layers do, so masks are windows on one pool.
        pool = self.rng.random(2 * schedule.batch * max(schedule.hidden) + 4096, F)
        self.masks = (pool >= schedule.dropout) / F(1 - schedule.dropout)

    def _carve(self, flat: Array) -> Layers:
        """Layers as views of one array, so that an update is a few calls for all of them."""
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def _initialise(self) -> None:
        energy = float(np.square(self.X[:2000]).sum(axis=1).mean()) or 1.0
        for layer, (weights, _) in enumerate(self.layers[:-1]):
            spread = (2 / len(weights) if layer else 1 / energy) ** 0.5
            weights[:] = self.rng.standard_normal(weights.shape, F) * spread
        self.layers[0][1][:] = self.rng.uniform(-0.5, 0.5, self.sizes[1])

    def _batches(self) -> Iterator[Array]:
        size = self.schedule.batch
        while True:
            order = self.rng.permutation(len(self.X))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def averaged(self) -> Layers:
        return self._carve(self.mean.copy())

    def round(self) -> None:
        for _ in range(self.schedule.steps):
            self._differentiate(next(self.batches))
            self._update()
            if self.work.deadline.expired():
                break
        # What has decayed to nothing would become denormal numbers, which are very slow.
        for array in (self.values, self.momentum, self.power, self.mean):
            array[np.abs(array) < 1e-15] = 0

    def _differentiate(self, rows: Array) -> None:
        inputs, gates = [self.X.take(rows, axis=0)], []
        for weights, biases in self.layers[:-1]:
            hidden = inputs[-1] @ weights
            hidden += biases
            start = self.rng.integers(hidden.size + 4096)
            gates.append(
                (hidden > 0) * self.masks[start : start + hidden.size].reshape(hidden.shape)
            )
            hidden *= gates[-1]
            inputs.append(hidden)
        errors = self.scale.means(forward(self.layers[-1:], inputs[-1])) - self.targets[rows]
        errors[np.abs(errors) < 1e-10] = 0
        errors *= self.shares[rows]
        for layer in reversed(range(len(self.layers))):
            np.matmul(inputs[layer].T, errors, out=self.gradients[layer][0])
            errors.sum(axis=0, out=self.gradients[layer][1])
            if layer:
                errors = np.dot(errors, self.layers[layer][0].T)
                errors *= gates[layer - 1]

    def _update(self) -> None:
        self.steps += 1
        rate = self.schedule.rate * min(1, self.steps / WARM_UP_STEPS)
        self._adam(rate)
        for layer in range(1, len(self.layers) - 1):
            ahead = self.momenta[layer][0] * F(MOMENTUM) + self.gradients[layer][0]
            np.multiply(_orthogonal(ahead), F(rate * 4 / 3), out=self.moves[layer][0])
        # The last layer does not decay, so that easy classes can be predicted with certainty.
        self.values[: -(self.sizes[-2] + 1) * self.sizes[-1]] *= F(1 - self.schedule.decay)
        self.values -= self.move
        # A group lasso on each input's weights silences the columns that do not help.
        first = self.layers[0][0]
        norms = np.sqrt(np.einsum("ij,ij->i", first, first))[:, None]
        first *= np.maximum(1 - F(self.schedule.shrinkage) / (norms + F(1e-6)), F(0.7))
        np.subtract(self.values, self.mean, out=self.move)
        self.move *= F(max(1 / (AVERAGED_ROUNDS * self.schedule.steps), 2 / (self.steps + 1)))
        self.mean += self.move

    def _adam(self, rate: float) -> None:
        self.momentum *= F(MOMENTUM)
        self.momentum += self.slopes
        self.power *= F(POWER_MEMORY)
        self.power += np.square(self.slopes, out=self.move)
        np.sqrt(self.power, out=self.move)
        self.move += F(1e-6)
        np.divide(self.momentum, self.move, out=self.move)
        first, second = ((1 - m) / (1 - m**self.steps) for m in (MOMENTUM, POWER_MEMORY))
        self.move *= F(rate * first / second**0.5)


def _orthogonal(matrix: Array) -> Array:
    """Roughly the nearest orthogonal matrix, by three Newton-Schulz steps."""
    X = matrix / (np.linalg.norm(matrix) + F(1e-12))
    X[np.abs(X) < 1e-9] = 0
    for _ in range(3):
        gram = X @ X.T
        mix = gram @ gram
        mix *= F(2.0315)
        gram *= F(-4.775)
        mix += gram
        mix.flat[:: len(mix) + 1] += F(3.4445)
        X = mix @ X
    return X
