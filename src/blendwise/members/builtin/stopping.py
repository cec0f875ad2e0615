"""Choose among rounds on the held-out rows, without any row judging its own prediction."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...combine.sample import shares
from ...runtime.arrays import Array
from ..base import Fit, Work

PARTS = 5


class Stopper:
    """Each part of the held-out rows is predicted by the rounds that the other parts prefer.

    The model that is kept is the one that all parts prefer, so no training rows are spent on
    stopping. Few rows cannot tell nearby rounds apart, so a preference is not the one best round
    but a weight for each, by its likelihood. A refit has no rows, and keeps the given round.
    """

    def __init__(
        self,
        work: Work,
        patience: int,
        tolerance: float = 0.0,
        squared_errors: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        data, rows = work.data, work.split.held_out
        self.work, self.patience, self.tolerance = work, patience, tolerance
        self.losses = squared_errors or data.task.row_losses
        self.squared = squared_errors is not None or not data.task.n_classes
        self.y = data.y[rows]
        self.shares = shares(data.weights_of(rows), len(rows)) if len(rows) else np.empty(0)
        parts = data.layout.take(rows).deal(PARTS, work.seed) if len(rows) else rows
        self.parts = parts if parts.any() else np.arange(len(rows)) % PARTS
        # One judge for each part, who sees all the other parts, and a last who sees every row.
        sizes = np.append(np.bincount(self.parts, self.shares, PARTS), 0)
        self.sizes = sizes.sum() - sizes
        self.mark, self.waited = np.full(PARTS + 1, np.inf), np.zeros(PARTS + 1)
        self.evidence = np.full(PARTS + 1, -np.inf)
        self.outputs = np.zeros((len(rows), data.task.width))
        self.models: list[Any] = []
        self.place = self.predict_time = 0.0

    def goes_on(self, predict: Callable[[], Array], model: Any) -> bool:
        """Take note of one more round's model, and say whether to train further."""
        self.models.append(model)
        if not len(self.y):
            self.place = len(self.models) - 1
            return len(self.models) < (self.work.rounds or 1) and not self.work.deadline.expired()
        started = time.perf_counter()
        predictions = predict()
        self.predict_time = time.perf_counter() - started
        by_part = np.bincount(self.parts, self.losses(self.y, predictions) * self.shares, PARTS)
        seen = np.maximum(by_part.sum() - np.append(by_part, 0), 1e-300)
        if not np.isfinite(seen).all():
            raise FloatingPointError("its training diverged")
        judging = self.waited < self.patience
        likelihood = -self.sizes / 2 * np.log(seen) if self.squared else -seen
        likelihood[~judging] = -np.inf
        self.evidence = np.logaddexp(self.evidence, likelihood)
        pull = np.exp(likelihood - self.evidence)
        self.outputs += pull[self.parts, None] * (predictions - self.outputs)
        self.place += pull[-1] * (len(self.models) - 1 - self.place)
        progressed = judging & (seen < self.mark * (1 - self.tolerance))
        self.mark[progressed] = seen[progressed]
        self.waited = np.where(progressed, 0, self.waited + 1)
        return bool((self.waited < self.patience).any()) and not self.work.deadline.expired()

    @property
    def model(self) -> Any:
        return self.models[round(self.place)]

    def result(self, model: Any) -> Fit:
        outputs = self.outputs if len(self.y) else None
        return Fit(model, outputs, round(self.place) + 1, predict_time=self.predict_time)
