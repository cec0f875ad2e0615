"""Choose among rounds on the held-out rows, without any row judging its own prediction."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...task.losses import TINY, Loss
from ..base import Fit, Work

PARTS, FORWARD_PARTS = 5, 10


class Stopper[T]:
    """Each part of the held-out rows is predicted by the rounds that the other parts prefer.

    With time, only earlier parts judge, and the earliest takes a round fixed beforehand. The model
    that is kept is the one that all parts prefer, so no training rows are spent on stopping. Few
    rows cannot tell nearby rounds apart, so a preference is not the one best round but a weight for
    each, by its likelihood. A refit has no rows, and keeps the given round.

    A judge gives up after `patience` rounds that lower its loss by under a share `tolerance`.
    """

    def __init__(self, work: Work, loss: Loss, *, patience: int, tolerance: float) -> None:
        self.work, self.loss, self.patience, self.tolerance = work, loss, patience, tolerance
        data, rows = work.data, work.split.held_out
        self.y = data.y[rows]
        self.models: list[T] = []
        self.mean_round = self.predict_time = 0.0
        if not len(rows):
            return
        timed = data.layout.time is not None
        self.parts = data.layout.take(rows).deal(FORWARD_PARTS if timed else PARTS, work.seed)
        self.forward = timed and self.parts.any()
        if not self.parts.any():
            self.parts = np.arange(len(rows)) % PARTS
        # One judge for each part, and a last one who sees every part.
        judge, part = np.indices((self.parts.max() + 2, self.parts.max() + 1))
        self.sees = (part < judge if self.forward else part != judge).astype(float)
        self.weights = data.shares_of(rows)
        self.judged_rows = self.sees @ np.bincount(self.parts, self.weights)
        self.least_loss, self.waited = np.full(len(judge), np.inf), np.zeros(len(judge))
        self.log_evidence = np.full(len(judge), -np.inf)
        self.outputs = np.zeros((len(rows), data.task.width))

    def goes_on(self, predict: Callable[[], Array], model: T) -> bool:
        """Take note of one more round's model, and say whether to train further."""
        this_round = len(self.models)
        self.models.append(model)
        if not len(self.y):
            self.mean_round = this_round
            return len(self.models) < (self.work.rounds or 1) and not self.work.deadline.expired()
        started = time.perf_counter()
        predictions = predict()
        self.predict_time = time.perf_counter() - started
        row_losses = self.loss.stopping_losses(self.y, predictions) * self.weights
        losses = np.maximum(self.sees @ np.bincount(self.parts, row_losses), TINY)
        if not np.isfinite(losses).all():
            raise FloatingPointError("its training diverged")

        judging = self.waited < self.patience
        log_likelihood = np.where(
            judging, self.loss.log_likelihood(losses, self.judged_rows), -np.inf
        )
        self.log_evidence = np.logaddexp(self.log_evidence, log_likelihood)
        round_weight = np.exp(log_likelihood - self.log_evidence)
        improved = judging & (losses < self.least_loss * (1 - self.tolerance))
        self.least_loss[improved] = losses[improved]
        self.waited = np.where(improved, 0, self.waited + 1)
        if self.forward:
            fixed_round = 2 * self.patience
            round_weight[0] = this_round <= fixed_round
            self.waited[0] = 0 if this_round < fixed_round else self.patience
        self.outputs += round_weight[self.parts, None] * (predictions - self.outputs)
        self.mean_round += round_weight[-1] * (this_round - self.mean_round)
        return bool((self.waited < self.patience).any()) and not self.work.deadline.expired()

    @property
    def model(self) -> T:
        return self.models[round(self.mean_round)]

    def result(self, model: Any) -> Fit:
        outputs = self.outputs if len(self.y) else None
        return Fit(model, outputs, round(self.mean_round) + 1, predict_time=self.predict_time)
