"""A multilayer perceptron in NumPy: Adam for the outer layers, Muon between, averaged weights.

Muon (Jordan, 2024) steps along the orthogonalised gradient. The rate never falls: a running mean
of the weights removes the noise in its place, so that training can stop at any round.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.dense import Network
from ...runtime.steps import Step, chain
from ...task.losses import Loss
from ..base import Data, Fit, Learner, Work
from .inputs import SharedInputs, SplitModel, averaged, dense_inputs, high_cardinality
from .monotone import Directions, feature_directions, network_bounds
from .preprocessing import scaled_numbers, whitening
from .stopping import Stopper

# Each layer's weights and biases.
type Layers = list[tuple[Array, Array]]

MAX_ROUNDS, PATIENCE = 60, 6
MOMENTUM, SQUARES_MEMORY, WARM_UP_STEPS = 0.9, 0.98, 10
# The running mean of the weights reaches back about this many rounds.
AVERAGED_ROUNDS = 4
GROUP_LASSO = 0.01
SPARE_MASKS = 4096


@dataclass(frozen=True)
class Schedule:
    """How a network is trained. A round is `steps` batches; `decay` and `lasso` act at each."""

    hidden: tuple[int, ...]
    batch: int
    steps: int
    rate: float
    decay: float
    lasso: float
    dropout: float


@dataclass(frozen=True)
class Perceptron(Learner):
    """A network of `depth` hidden layers: `width` wide on a large table, `least_width` on a small.

    `ramps` is the most pieces that a number is cut into. `sparsity` multiplies the usual group
    lasso, and `effort` the usual patience and most rounds. `log_link` allows a logarithmic scale.
    """

    ramps: int = 0
    whiten: float = 0.0
    width: int = 96
    least_width: int = 32
    depth: int = 2
    dropout: float = 0.1
    rate: float = 0.015
    decay: float = 0.002
    sparsity: float = 1.0
    effort: float = 1.0
    log_link: bool = True
    monotone: Directions = ()

    def cost(self, data: Data, rows: int) -> float:
        size = self.depth / 2 * (self._width(data) / 96) ** 1.5
        return (0.08 + 2e-5 * rows) * self.effort * size

    def _width(self, data: Data) -> int:
        """On a small table, a narrow network is as good and twice as quick."""
        table_size = len(data.y) * max(1, data.task.width / 4) / 30_000
        share_of_width = np.clip(table_size**0.25, 0.42, 1)
        return max(self.least_width, 8 * round(self.width * share_of_width / 8))

    def _schedule(self, data: Data, loss: Loss, rows: int, columns: int) -> Schedule:
        batch = min(rows, int(np.clip(2 ** round(np.log2(4 * len(data.y) ** 0.5)), 128, 1024)))
        # Many columns call for selection among them; many rows or classes pin the weights down.
        need_to_select = np.clip(columns / 30, 0.25, 2.5)
        evidence = data.task.width**0.4 * max(1, len(data.y) / 10_000) ** 0.25
        return Schedule(
            hidden=(self._width(data),) * self.depth,
            batch=batch,
            steps=int(np.clip(rows // batch, 10, 50)),
            rate=self.rate,
            decay=self.decay,
            lasso=float(GROUP_LASSO * self.sparsity * need_to_select / evidence),
            dropout=self.dropout * loss.suits_dropout,
        )

    def fit(self, work: Work) -> Fit:
        data, loss = work.data, work.data.loss(work.split.train, log_link=self.log_link)
        inputs = dense_inputs(work, self.ramps, high_cardinality(work))
        train, held_out, centre = inputs.train, inputs.held_out, inputs.train.mean(axis=0)
        train -= centre
        held_out -= centre
        directions = feature_directions(data, inputs.names, self.monotone, self.ramps)
        # Whitening would mix a constrained feature with the others.
        whiten = None if directions.any() else whitening(train, self.whiten)
        if whiten is not None:
            train, held_out = train @ whiten, held_out @ whiten
        columns = scaled_numbers(data, self.ramps).n_squashed
        columns += sum(kind == "indicator" for kind, _ in inputs.names)
        schedule = self._schedule(data, loss, len(train), columns)
        descent = Descent(work, loss, train, schedule, directions)
        patience = round(PATIENCE * self.effort)
        stopper = Stopper[Layers](work, loss, patience=patience, tolerance=1e-3 / self.effort)

        def predict() -> Array:
            return loss.predict(forward(descent.averaged(), held_out))

        for _ in range(int(MAX_ROUNDS * self.effort)):
            descent.round()
            if not stopper.goes_on(predict, descent.averaged()):
                break
        # The first layer takes over the centring and whitening, and the last the target's units.
        (first, first_biases), *middle, (last, last_biases) = stopper.model
        first = first if whiten is None else whiten @ first
        layers = [
            (first, first_biases - centre @ first),
            *middle,
            (floats(last) * loss.scale, floats(last_biases) * loss.scale + loss.shift),
        ]
        return stopper.result(SplitModel(layers, inputs.names, loss))

    def assemble(self, data: Data, models: Sequence[SplitModel[Layers]], rows: Array) -> Step:
        shared = SharedInputs(data, models, rows, self.ramps)

        def merge(group: list[SplitModel[Layers]]) -> Step:
            layers = list(zip(*(model.parameters for model in group), strict=True))
            first = floats([shared.widened(model, model.parameters[0][0]) for model in group])
            later = (floats([weights for weights, _ in layer]) for layer in layers[1:])
            biases = tuple(floats([biases[None] for _, biases in layer]) for layer in layers)
            return Network((first, *later), biases, "relu")

        return chain(shared.step, averaged(models, merge))


def forward(layers: Layers, X: Array) -> Array:
    for layer, (weights, biases) in enumerate(layers):
        X = (np.maximum(X, 0, out=X) if layer else X) @ weights
        X += biases
    return X


class Descent:
    """Stochastic gradient descent on the training rows `X`, in single precision.

    Where features have `directions`, each step is projected onto the weights that keep them.
    """

    def __init__(
        self, work: Work, loss: Loss, X: Array, schedule: Schedule, directions: Array
    ) -> None:
        self.work, self.X, self.loss, self.schedule = work, X, loss, schedule
        self.rng, self.steps = np.random.default_rng(work.seed), 0
        self.targets = loss.targets(work.data.y[work.split.train])
        self.shares = work.data.shares_of(work.split.train).astype(np.float32)[:, None]
        self.sizes = [X.shape[1], *schedule.hidden, work.data.task.width]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))
        state = np.zeros((6, count), np.float32)
        self.values, self.gradient, self.momentum, self.move, self.squares, self.mean = state
        self.layers, self.gradients, self.momenta, self.moves = map(self._as_layers, state[:4])
        self.bounds = network_bounds(directions, self.sizes) if directions.any() else None
        self._initialise()
        self.layers[-1][1][:] = loss.best_constant(self.targets, self.shares[:, 0])
        self.batches = self._batches()
        # Drawing random numbers costs more than the layers do, so masks are windows on one pool.
        pool = self.rng.random(2 * schedule.batch * max(schedule.hidden) + SPARE_MASKS, np.float32)
        self.masks = (pool >= schedule.dropout) / np.float32(1 - schedule.dropout)

    def _as_layers(self, flat: Array) -> Layers:
        """Layers as views of one array, so that an update is a few calls for all of them."""
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def _initialise(self) -> None:
        mean_square = float(np.square(self.X[:2000]).sum(axis=1).mean()) or 1.0
        for layer, (weights, _) in enumerate(self.layers[:-1]):
            spread = (2 / len(weights) if layer else 1 / mean_square) ** 0.5
            weights[:] = self.rng.standard_normal(weights.shape, np.float32) * spread
        self.layers[0][1][:] = self.rng.uniform(-0.5, 0.5, self.sizes[1])
        if self.bounds is not None:
            # A weight of the wrong sign is mirrored, so that it does not start at zero.
            allowed = self.values.clip(*self.bounds) == self.values
            self.values[:] = np.where(allowed, self.values, -self.values).clip(*self.bounds)

    def _batches(self) -> Iterator[Array]:
        size = self.schedule.batch
        while True:
            order = self.rng.permutation(len(self.X))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def averaged(self) -> Layers:
        # Rounding may take a mean just past its bound.
        mean = self.mean.copy() if self.bounds is None else self.mean.clip(*self.bounds)
        return self._as_layers(mean)

    def round(self) -> None:
        for _ in range(self.schedule.steps):
            self._differentiate(next(self.batches))
            self._update()
            if self.work.deadline.expired():
                break
        # What has decayed to nothing would become denormal numbers, which are very slow.
        for array in (self.values, self.momentum, self.squares, self.mean):
            array[np.abs(array) < 1e-15] = 0

    def _differentiate(self, rows: Array) -> None:
        inputs, gates = [self.X.take(rows, axis=0)], []
        for weights, biases in self.layers[:-1]:
            hidden = inputs[-1] @ weights
            hidden += biases
            start = self.rng.integers(hidden.size + SPARE_MASKS)
            gates.append(
                (hidden > 0) * self.masks[start : start + hidden.size].reshape(hidden.shape)
            )
            hidden *= gates[-1]
            inputs.append(hidden)
        means = self.loss.means(forward(self.layers[-1:], inputs[-1]))
        errors = self.loss.gradient(means, self.targets[rows])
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
            nesterov = self.momenta[layer][0] * np.float32(MOMENTUM) + self.gradients[layer][0]
            np.multiply(_orthogonal(nesterov), np.float32(rate * 4 / 3), out=self.moves[layer][0])
        # The last layer does not decay, so that easy classes can be predicted with certainty.
        self.values[: -(self.sizes[-2] + 1) * self.sizes[-1]] *= np.float32(1 - self.schedule.decay)
        self.values -= self.move
        if self.bounds is not None:
            self.values.clip(*self.bounds, out=self.values)
        # A group lasso on each input's weights silences the columns that do not help.
        first = self.layers[0][0]
        norms = np.sqrt(np.einsum("ij,ij->i", first, first))[:, None]
        first *= np.maximum(
            1 - np.float32(self.schedule.lasso) / (norms + np.float32(1e-6)), np.float32(0.7)
        )
        np.subtract(self.values, self.mean, out=self.move)
        self.move *= np.float32(
            max(1 / (AVERAGED_ROUNDS * self.schedule.steps), 2 / (self.steps + 1))
        )
        self.mean += self.move

    def _adam(self, rate: float) -> None:
        self.momentum *= np.float32(MOMENTUM)
        self.momentum += self.gradient
        self.squares *= np.float32(SQUARES_MEMORY)
        self.squares += np.square(self.gradient, out=self.move)
        np.sqrt(self.squares, out=self.move)
        self.move += np.float32(1e-6)
        np.divide(self.momentum, self.move, out=self.move)
        first, second = ((1 - m) / (1 - m**self.steps) for m in (MOMENTUM, SQUARES_MEMORY))
        self.move *= np.float32(rate * first / second**0.5)


def _orthogonal(matrix: Array) -> Array:
    """Roughly the nearest orthogonal matrix, by three Newton-Schulz steps with Muon's constants."""
    X = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    X[np.abs(X) < 1e-9] = 0
    for _ in range(3):
        gram = X @ X.T
        mix = gram @ gram
        mix *= np.float32(2.0315)
        gram *= np.float32(-4.775)
        mix += gram
        mix.flat[:: len(mix) + 1] += np.float32(3.4445)
        X = mix @ X
    return X
