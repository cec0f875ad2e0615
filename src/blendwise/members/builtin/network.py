"""A multilayer perceptron in NumPy, whose weights are averaged over the course of training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.dense import Network
from ...runtime.steps import Step, chain
from ..base import Data, Fit, Learner, Work
from .encoding import step_with_means, with_means
from .scale import Scale, scale_for
from .stopping import Stopper
from .views import View, smooth

F = np.float32
Layers = list[tuple[Array, Array]]


@dataclass(frozen=True)
class Perceptron(Learner):
    """`ramps` is the most pieces that a number is cut into, and `effort` scales the training."""

    ramps: int = 0
    width: int = 128
    depth: int = 2
    dropout: float = 0.1
    rate: float = 0.02
    decay: float = 0.1
    effort: float = 1.0
    logarithmic: bool = True
    muon: int = 2
    ema: float = 3.0
    batch: float = 1.0
    patience: int = 6
    gate: float = 1.0
    smoothing: float = 0.0
    adam: float = 0.015
    noise: float = 0.0
    last: float = 1.0

    def view(self, data: Data) -> View:
        return smooth(data, self.ramps)

    def cost(self, data: Data, rows: int) -> float:
        return (0.1 + 4e-5 * rows) * self.effort * (self.width / 128) ** 1.5

    def fit(self, work: Work) -> Fit:
        data, scale = work.data, scale_for(work.data, self.logarithmic)
        train, held_out = with_means(work, self.view(data))
        centre = train.mean(axis=0)
        train -= centre
        held_out -= centre
        rows = len(data.y)
        batch = min(
            len(train), int(self.batch * np.clip(2 ** round(np.log2(4 * rows**0.5)), 128, 1024))
        )
        # A round is an epoch, but no shorter than 10 steps and no longer than 50.
        steps = int(np.clip(len(train) // batch, 10, 50))
        trainer = _Trainer(self, work, scale, train, batch, steps)
        stopper = Stopper(work, patience=self.patience, tolerance=1e-3)
        for _ in range(int(self.effort * max(50, 25 * len(train) / (batch * steps)))):
            for _ in range(steps):
                trainer.step()
            if not stopper.goes_on(
                lambda: scale.predict(_forward(trainer.averaged(), held_out)), trainer.averaged
            ):
                break
        (weights, biases), *rest = stopper.model
        return stopper.result([(weights, biases - centre @ weights), *rest])

    def assemble(self, data: Data, models: Sequence[Layers], rows: Array) -> Step:
        layers = list(zip(*models, strict=True))
        weights = tuple(floats([weights for weights, _ in layer]) for layer in layers)
        biases = tuple(floats([biases[None] for _, biases in layer]) for layer in layers)
        features = step_with_means(data, self.view(data), rows)
        return chain(
            features, Network(weights, biases, "relu"), scale_for(data, self.logarithmic).ending
        )


def _forward(layers: Layers, X: Array) -> Array:
    for layer, (weights, biases) in enumerate(layers):
        X = (np.maximum(X, 0, out=X) if layer else X) @ weights
        X += biases
    return X


def _carve(flat: Array, sizes: list[int]) -> Layers:
    """Layers as views of one array, so that an update is a few calls and not a few for each."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        layers.append((block[:-1], block[-1]))
        start += block.size
    return layers


class _Trainer:
    def __init__(
        self, plan: Perceptron, work: Work, scale: Scale, X: Array, batch: int, steps: int
    ):
        data, rows = work.data, work.split.train
        self.plan, self.X, self.scale, self.task = plan, X, scale, data.task
        self.rng = np.random.default_rng(work.seed)
        self.targets, weights = scale.targets[rows], data.weights_of(rows)
        self.shares = None if weights is None else (weights / weights.mean()).astype(F)[:, None]
        self.sizes = [X.shape[1], *[plan.width] * plan.depth, data.task.width]
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))
        self.values, self.slopes, self.mean, self.momentum, self.power, self.move = np.zeros(
            (6, count), F
        )
        self.layers, self.gradients = (
            _carve(self.values, self.sizes),
            _carve(self.slopes, self.sizes),
        )
        self.moves = _carve(self.move, self.sizes)
        self.momenta = _carve(self.momentum, self.sizes)
        energy = float(np.square(X[:2000]).sum(axis=1).mean()) or 1.0
        for layer, (weights, biases) in enumerate(self.layers[:-1]):
            spread = (1 / energy if layer == 0 else 2 / len(weights)) ** 0.5
            weights[:] = self.rng.standard_normal(weights.shape, F) * spread
            biases[:] = self.rng.uniform(-0.5, 0.5, len(biases)) * (layer == 0)
        usual = np.average(self.targets, axis=0, weights=data.weights_of(rows))[None]
        self.layers[-1][1][:] = np.log(usual + 1e-6) if scale.logarithmic else data.task.link(usual)
        if plan.smoothing and data.task.n_classes:
            self.targets = (self.targets * (1 - plan.smoothing) + plan.smoothing * usual).astype(F)
        self.batches = self._batches(batch)
        # Drawing random numbers costs more than the layers do, so masks are windows on one pool.
        pool = self.rng.random(2 * batch * plan.width + 4096, F)
        dropout = plan.dropout if data.task.n_classes else 0.0
        self.masks = (pool >= dropout) / F(1 - dropout)
        self.steps, self.memory = 0, plan.ema * steps
        self.gate = plan.gate * np.clip(smooth(data).matrix.shape[1] / 30, 0.25, 2.5) / data.task.width**0.4 * min(1, (10_000 / len(data.y)) ** 0.25)

    def _batches(self, size: int) -> Iterator[Array]:
        while True:
            order = self.rng.permutation(len(self.X))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def averaged(self) -> Layers:
        return _carve(self.mean.copy(), self.sizes)

    def step(self) -> None:
        rows = next(self.batches)
        inputs, gates = [self.X.take(rows, axis=0)], []
        if self.plan.noise:
            start = self.rng.integers(1, len(self.X))
            swap = self.rng.random(inputs[0].shape, F) < self.plan.noise
            inputs[0][swap] = 0
        for weights, biases in self.layers[:-1]:
            hidden = inputs[-1] @ weights
            hidden += biases
            start = self.rng.integers(hidden.size + 4096)
            gates.append(
                (hidden > 0) * self.masks[start : start + hidden.size].reshape(hidden.shape)
            )
            hidden *= gates[-1]
            inputs.append(hidden)
        scores = inputs[-1] @ self.layers[-1][0] + self.layers[-1][1]
        errors = self._errors(scores, rows)
        for layer in reversed(range(len(self.layers))):
            np.matmul(inputs[layer].T, errors, out=self.gradients[layer][0])
            errors.sum(axis=0, out=self.gradients[layer][1])
            if layer:
                errors = np.dot(errors, self.layers[layer][0].T)
                errors *= gates[layer - 1]
        self._update()

    def _errors(self, scores: Array, rows: Array) -> Array:
        if self.scale.logarithmic:
            errors = np.exp(np.minimum(scores, 8)) - self.targets[rows]
        else:
            errors = self.task.inverse_link(scores) - self.targets[rows]
        # Vanishing errors would become denormal numbers, which are very slow.
        errors[np.abs(errors) < 1e-10] = 0
        return errors if self.shares is None else errors * self.shares[rows]

    def _update(self) -> None:
        plan = self.plan
        self.steps += 1
        warm = min(1, self.steps / 10)
        self.momentum *= F(0.9)
        self.momentum += self.slopes
        self.power *= F(0.98)
        self.power += np.square(self.slopes, out=self.move)
        np.sqrt(self.power, out=self.move)
        self.move += F(1e-6)
        np.divide(self.momentum, self.move, out=self.move)
        correction = 0.1 / (1 - 0.9**self.steps) / (0.02 / (1 - 0.98**self.steps)) ** 0.5
        self.move *= F(plan.adam * warm * correction)
        if plan.muon:
            for layer in range(0 if plan.muon == 1 else 1, len(self.layers) - 1):
                ahead = self.momenta[layer][0] * F(0.9) + self.gradients[layer][0]
                gain = max(1, ahead.shape[1] / ahead.shape[0]) ** 0.5
                np.multiply(
                    _orthogonal(ahead), F(plan.rate * warm * gain), out=self.moves[layer][0]
                )
        self.values[: -(self.sizes[-2] + 1) * self.sizes[-1]] *= F(1 - plan.decay * 0.02)
        if plan.last != 1:
            self.moves[-1][0][:] *= F(plan.last)
        self.values -= self.move
        if plan.gate:
            first = self.layers[0][0]
            norms = np.sqrt(np.einsum("ij,ij->i", first, first))[:, None]
            first *= np.maximum(1 - F(self.gate * 0.01) / (norms + F(1e-6)), F(0.5))
        share = F(max(1 / self.memory, 2 / (self.steps + 1)))
        np.subtract(self.values, self.mean, out=self.move)
        self.move *= share
        self.mean += self.move


def _orthogonal(matrix: Array) -> Array:
    """Nearly the closest orthogonal matrix, by the Newton-Schulz steps of Muon (Jordan, 2024)."""
    tall = matrix.shape[0] > matrix.shape[1]
    X = matrix.T if tall else matrix
    X = X / (np.linalg.norm(X) + F(1e-12))
    for _ in range(3):
        gram = X @ X.T
        mix = gram @ gram
        mix *= F(2.0315)
        gram *= F(-4.775)
        mix += gram
        mix.flat[:: len(mix) + 1] += F(3.4445)
        X = mix @ X
    return X.T if tall else X
