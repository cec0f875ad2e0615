"""A multilayer perceptron whose size and regularisation follow the table's shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Array, floats
from ...runtime.dense import Network
from ...runtime.steps import Step, chain
from ..base import Data, Fit, Learner, Work
from .descent import Descent, Layers, Schedule
from .inputs import SharedInputs, SplitModel, averaged, dense_inputs, high_cardinality
from .monotone import Directions, feature_directions
from .preprocessing import scaled_numbers, whitening
from .stopping import Stopper

MAX_ROUNDS, PATIENCE, TOLERANCE = 60, 6, 1e-3
# A network has its full width from so many rows up. Every four classes count as one output.
FULL_WIDTH_ROWS, CLASSES_PER_OUTPUT, LEAST_SHARE_OF_WIDTH = 30_000, 4, 0.42
# Widths are multiples of this, which suits vector instructions.
WIDTH_STEP = 8
# A batch is the power of two nearest to this multiple of the square root of the rows.
BATCH_FACTOR, LEAST_BATCH, MOST_BATCH = 4, 128, 1024
# A round is one pass over the rows, within so many steps.
LEAST_STEPS, MOST_STEPS = 10, 50
# The group lasso's step on a table of so many columns, and of up to so many rows.
GROUP_LASSO, USUAL_COLUMNS, USUAL_ROWS = 0.01, 30, 10_000


@dataclass(frozen=True)
class Perceptron(Learner):
    """A network of `depth` hidden layers: `width` wide on a large table, `least_width` on a small.

    `ramps` is the most pieces that a number is cut into, and `whiten` the floor for `whitening`.
    If `gated`, each unit of the first layer is multiplied by a second sum of the inputs, which
    makes products of two columns easy to learn. `sparsity` multiplies the usual group lasso, and
    an input's learning rate grows with its squared weights to the power `focus`. `mixup` is the
    furthest that a training row is moved toward another (Zhang and others, 2018). `effort`
    multiplies the usual patience and most rounds. `log_link` allows a logarithmic scale.
    """

    ramps: int = 0
    whiten: float = 0.0
    width: int = 96
    least_width: int = 32
    depth: int = 2
    gated: bool = False
    dropout: float = 0.1
    rate: float = 0.015
    decay: float = 0.002
    sparsity: float = 1.0
    focus: float = 0.0
    mixup: float = 0.0
    effort: float = 1.0
    log_link: bool = True
    monotone: Directions = ()

    @property
    def _is_gated(self) -> bool:
        """A product can turn either way, so a network with directions has no gates."""
        return self.gated and not self.monotone

    def cost(self, data: Data, rows: int) -> float:
        size = (self.depth + self._is_gated) / 2 * (self._width(data) / 96) ** 1.5
        return (0.08 + 2e-5 * rows) * self.effort * size

    def _width(self, data: Data) -> int:
        """On a small table, a narrow network is as good and twice as quick."""
        size = len(data.y) * max(1, data.task.width / CLASSES_PER_OUTPUT) / FULL_WIDTH_ROWS
        width = self.width * np.clip(size**0.25, LEAST_SHARE_OF_WIDTH, 1)
        return max(self.least_width, WIDTH_STEP * round(width / WIDTH_STEP))

    def _schedule(self, data: Data, rows: int, columns: int) -> Schedule:
        batch = 2 ** round(np.log2(BATCH_FACTOR * len(data.y) ** 0.5))
        batch = min(rows, int(np.clip(batch, LEAST_BATCH, MOST_BATCH)))
        # Many columns call for selection among them; many rows or classes pin the weights down.
        need_to_select = np.clip(columns / USUAL_COLUMNS, 0.25, 2.5)
        evidence = data.task.width**0.4 * max(1, len(data.y) / USUAL_ROWS) ** 0.25
        return Schedule(
            width=self._width(data),
            depth=self.depth,
            gated=self._is_gated,
            batch=batch,
            steps=int(np.clip(rows // batch, LEAST_STEPS, MOST_STEPS)),
            rate=self.rate,
            decay=self.decay,
            lasso=float(GROUP_LASSO * self.sparsity * need_to_select / evidence),
            focus=self.focus,
            # Their noise is larger than the error that a good regression has left.
            dropout=self.dropout if data.task.n_classes else 0.0,
            mixup=self.mixup if data.task.n_classes else 0.0,
        )

    def fit(self, work: Work) -> Fit:
        data, loss = work.data, work.data.loss(work.split.train, log_link=self.log_link)
        inputs = dense_inputs(work, self.ramps, high_cardinality(work))
        train, held_out, mean_row = inputs.train, inputs.held_out, inputs.train.mean(axis=0)
        train -= mean_row
        held_out -= mean_row
        directions = feature_directions(data, inputs.names, self.monotone, self.ramps)
        # Whitening would mix a constrained feature with the others.
        whiten = None if directions.any() else whitening(train, self.whiten)
        if whiten is not None:
            train, held_out = train @ whiten, held_out @ whiten
        columns = scaled_numbers(data, self.ramps).n_squashed
        columns += sum(kind == "indicator" for kind, _ in inputs.names)
        descent = Descent(work, loss, train, self._schedule(data, len(train), columns), directions)
        stopper = Stopper[Layers](
            work,
            loss,
            patience=round(PATIENCE * self.effort),
            tolerance=TOLERANCE / self.effort,
            centre=descent.best_constant if data.task.n_classes else None,
        )

        def predict() -> Array:
            return loss.predict(self._scores(descent.averaged(), held_out))

        for _ in range(int(MAX_ROUNDS * self.effort)):
            descent.round()
            if not stopper.goes_on(predict, descent.averaged()):
                break
        # The first layer takes over the centring and whitening.
        (first, first_biases), *middle, (last, last_biases) = stopper.model
        first = first if whiten is None else whiten @ first
        # The last takes over the sharpness and the target's units.
        sharpness, centre = stopper.sharpness, descent.best_constant
        last, last_biases = (
            sharpness * floats(last),
            centre + sharpness * floats(last_biases - centre),
        )
        layers = [
            (first, first_biases - mean_row @ first),
            *middle,
            (last * loss.scale, last_biases * loss.scale + loss.shift),
        ]
        return stopper.result(SplitModel(layers, inputs.names, loss))

    def _scores(self, layers: Layers, X: Array) -> Array:
        weights, biases = zip(*layers, strict=True)
        weights, biases = tuple(w[None] for w in weights), tuple(b[None, None] for b in biases)
        return Network(weights, biases, "relu", self._is_gated)(X)

    def assemble(self, data: Data, models: Sequence[SplitModel[Layers]], rows: Array) -> Step:
        shared = SharedInputs(data, models, rows, self.ramps)

        def merge(group: list[SplitModel[Layers]]) -> Step:
            layers = list(zip(*(model.parameters for model in group), strict=True))
            first = floats([shared.widened(model, model.parameters[0][0]) for model in group])
            later = (floats([weights for weights, _ in layer]) for layer in layers[1:])
            biases = tuple(floats([biases[None] for _, biases in layer]) for layer in layers)
            return Network((first, *later), biases, "relu", self._is_gated)

        return chain(shared.step, averaged(models, merge))
