"""A multilayer perceptron as a member."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.dense import Network
from ...runtime.steps import Step, chain
from ..base import Data, Fit, Learner, Work
from .descent import Descent, Layers, Schedule, forward
from .encoding import step_with_means, with_means
from .preprocessing import smooth, whitening
from .scale import scale_for
from .stopping import Stopper


@dataclass(frozen=True)
class Perceptron(Learner):
    """`ramps` is the most pieces that a number is cut into, and `width` is for a large table.
    `sparsity` multiplies the usual pull of unneeded inputs toward zero, and `effort` the usual
    patience and most rounds."""

    ramps: int = 0
    whiten: float = 0.0
    width: int = 96
    depth: int = 2
    dropout: float = 0.1
    rate: float = 0.015
    decay: float = 0.002
    sparsity: float = 1.0
    effort: float = 1.0
    logarithmic: bool = True

    def cost(self, data: Data, rows: int) -> float:
        size = self.depth / 2 * (self._width(data) / 96) ** 1.5
        return (0.08 + 2e-5 * rows) * self.effort * size

    def _width(self, data: Data) -> int:
        """On a small table, a narrow network is as good and twice as quick."""
        evidence = len(data.y) * max(1, data.task.n_classes / 4) / 30_000
        return max(32, 8 * round(self.width / 8 * np.clip(evidence**0.25, 0.42, 1)))

    def _schedule(self, data: Data, rows: int) -> Schedule:
        batch = min(rows, int(np.clip(2 ** round(np.log2(4 * len(data.y) ** 0.5)), 128, 1024)))
        # Many columns call for selection among them; many rows or classes pin the weights down.
        columns = np.clip(smooth(data).matrix.shape[1] / 30, 0.25, 2.5)
        evidence = data.task.width**0.4 * max(1, len(data.y) / 10_000) ** 0.25
        return Schedule(
            hidden=(self._width(data),) * self.depth,
            batch=batch,
            steps=int(np.clip(rows // batch, 10, 50)),
            rate=self.rate,
            decay=self.decay,
            shrinkage=0.01 * self.sparsity * columns / evidence,
            # Dropout's noise is larger than the error that a good regression has left.
            dropout=self.dropout if data.task.n_classes else 0.0,
        )

    def fit(self, work: Work) -> Fit:
        data, scale = work.data, scale_for(work.data, self.logarithmic)
        train, held_out = with_means(work, smooth(data, self.ramps))
        centre = train.mean(axis=0)
        train -= centre
        held_out -= centre
        turn = whitening(train, self.whiten)
        if turn is not None:
            train, held_out = train @ turn, held_out @ turn
        descent = Descent(work, scale, train, self._schedule(data, len(train)))
        stopper = Stopper(work, patience=round(6 * self.effort), tolerance=1e-3 / self.effort)

        def predict() -> Array:
            return scale.predict(forward(descent.averaged(), held_out))

        for _ in range(int(60 * self.effort)):
            descent.round()
            if not stopper.goes_on(predict, descent.averaged()):
                break
        (weights, biases), *rest = stopper.model
        weights = weights if turn is None else turn @ weights
        return stopper.result([(weights, biases - centre @ weights), *rest])

    def assemble(self, data: Data, models: Sequence[Layers], rows: Array) -> Step:
        layers = list(zip(*models, strict=True))
        weights = tuple(floats([weights for weights, _ in layer]) for layer in layers)
        biases = tuple(floats([biases[None] for _, biases in layer]) for layer in layers)
        features = step_with_means(data, smooth(data, self.ramps), rows)
        ending = scale_for(data, self.logarithmic).ending
        return chain(features, Network(weights, biases, "relu"), ending)
