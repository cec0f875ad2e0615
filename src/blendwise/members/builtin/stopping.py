"""Choose among rounds on the held-out rows, without any row judging its own prediction."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ..base import Fit, Work

PARTS = 5


class Stopper:
    """Each part of the held-out rows is predicted at the round that the other parts prefer.

    The model that is kept is the one that all parts prefer, so no training rows are spent on
    stopping. In a refit there is nothing to judge by, and the given round is kept.
    """

    def __init__(
        self,
        work: Work,
        patience: int,
        tolerance: float = 0.0,
        losses: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        data, rows = work.data, work.split.held_out
        self.work, self.patience, self.tolerance = work, patience, tolerance
        self.losses = losses or data.task.row_losses
        self.y, weights = data.y[rows], data.weights_of(rows)
        self.weights = 1.0 if weights is None else weights
        parts = data.layout.take(rows).deal(PARTS, work.seed) if len(rows) else rows
        self.parts = parts if parts.any() else np.arange(len(rows)) % PARTS
        # One judge for each part, who sees all the other parts, and a last who sees every row.
        self.best, self.mark = np.full(PARTS + 1, np.inf), np.full(PARTS + 1, np.inf)
        self.waited = np.zeros(PARTS + 1)
        self.outputs = np.full((len(rows), data.task.width), np.nan)
        self.offers = self.rounds = 0
        self.predict_time = 0.0
        self.model: Any = None

    def goes_on(self, predict: Callable[[], Array], snapshot: Callable[[], Any]) -> bool:
        """Take note of one more round, and say whether to train further."""
        self.offers += 1
        if not len(self.y):
            self.model, self.rounds = snapshot(), self.offers
            return self.offers < (self.work.rounds or 1) and not self.work.clock.rings()
        started = time.perf_counter()
        predictions = predict()
        self.predict_time = time.perf_counter() - started
        by_part = np.bincount(self.parts, self.losses(self.y, predictions) * self.weights, PARTS)
        seen = by_part.sum() - np.append(by_part, 0)
        judging = self.waited < self.patience
        improved = judging & (seen < self.best)
        progressed = judging & (seen < self.mark * (1 - self.tolerance))
        self.best[improved], self.mark[progressed] = seen[improved], seen[progressed]
        self.waited = np.where(progressed, 0, self.waited + 1)
        np.copyto(self.outputs, predictions, where=improved[self.parts, None])
        if improved[-1]:
            self.model, self.rounds = snapshot(), self.offers
        return bool((self.waited < self.patience).any()) and not self.work.clock.rings()

    def result(self, model: Any = None) -> Fit:
        outputs = self.outputs if len(self.y) else None
        return Fit(
            self.model if model is None else model,
            outputs,
            self.rounds,
            predict_time=self.predict_time,
        )
