"""Choose among rounds on the held-out rows, without any row judging its own prediction."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.arrays import Array
from ...task.losses import TINY, Loss
from ..base import Fit, Work

PARTS, FORWARD_PARTS = 5, 10
# The factors that are tried on a classifier's scores, and the precision of a normal prior about 1.
SHARPNESSES, SHARPNESS_PRECISION = (1.3, 1.0, 0.77, 0.6, 0.46, 0.35), 8.0
# A smaller gain in log-likelihood is no reason to go on, however small the loss has become.
LEAST_GAIN = 0.02


class Stopper[T]:
    """Each part of the held-out rows is predicted by the rounds that the other parts prefer.

    With time, only earlier parts judge, and the earliest takes a round fixed beforehand. The model
    that is kept is the one that all parts prefer, so no training rows are spent on stopping. Few
    rows cannot tell nearby rounds apart, so a preference is not the one best round but a weight for
    each, by its likelihood. A refit has no rows, and keeps the given round.

    A judge gives up after `patience` rounds that lower its loss by under a share `tolerance`.

    A network grows overconfident while its ranking of the rows still improves. Given the scores of
    the best constant as a `centre`, the judges also choose a `sharpness`, by which the scores'
    distance from it is multiplied. The member must then apply that to its model.
    """

    def __init__(
        self,
        work: Work,
        loss: Loss,
        *,
        patience: int,
        tolerance: float,
        centre: Array | None = None,
    ) -> None:
        self.work, self.loss, self.patience, self.tolerance = work, loss, patience, tolerance
        self.centre, self.sharpness = centre, work.sharpness
        self.sharpnesses = np.array([1.0] if centre is None else SHARPNESSES)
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
        judges, parts = np.arange(self.parts.max() + 2), self.parts[:, None]
        sees = parts < judges if self.forward else parts != judges
        # What each row weighs with each judge.
        self.weights = sees * data.shares_of(rows)[:, None]
        self.judged_rows = self.weights.sum(axis=0)
        self.least_loss, self.waited = np.full(len(judges), 1 / TINY), np.zeros(len(judges))
        self.log_evidence = np.full(len(judges), -np.inf)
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

        candidates = self._at_each_sharpness(predictions)
        losses = self._losses(candidates)
        self._add_to_means(candidates, losses, this_round)
        self._count_waiting(losses.min(axis=0))
        if self.forward:
            fixed_round, is_earliest = 2 * self.patience, self.parts == 0
            if this_round <= fixed_round:
                self.outputs[is_earliest] = predictions[is_earliest]
            self.waited[0] = 0 if this_round < fixed_round else self.patience
        return bool(self._judging.any()) and not self.work.deadline.expired()

    @property
    def _judging(self) -> Array:
        return self.waited < self.patience

    def _at_each_sharpness(self, predictions: Array) -> Array:
        """The candidates, of shape (sharpnesses, rows, outputs)."""
        if self.centre is None:
            return predictions[None]
        distances = self.loss.task.link(predictions) - self.centre
        scores = self.centre + np.multiply.outer(self.sharpnesses, distances)
        return self.loss.predict(scores.reshape(-1, scores.shape[2])).reshape(scores.shape)

    def _losses(self, candidates: Array) -> Array:
        """Each candidate's total loss with each judge."""
        y = np.tile(self.y, len(candidates))
        row_losses = self.loss.stopping_losses(y, candidates.reshape(len(y), -1))
        losses = np.maximum(row_losses.reshape(len(candidates), -1) @ self.weights, TINY)
        if not np.isfinite(losses).all():
            raise FloatingPointError("its training diverged")
        return losses

    def _add_to_means(self, candidates: Array, losses: Array, this_round: int) -> None:
        """Each judge keeps running means, in which a candidate weighs as its posterior."""
        log_priors = -SHARPNESS_PRECISION * (self.sharpnesses[:, None] - 1) ** 2 / 2
        log_posteriors = self.loss.log_likelihood(losses, self.judged_rows) + log_priors
        self.log_evidence = np.logaddexp(self.log_evidence, np.logaddexp.reduce(log_posteriors))
        shares = np.exp(log_posteriors - self.log_evidence) * self._judging
        self.outputs += (shares[:, self.parts, None] * (candidates - self.outputs)).sum(axis=0)
        self.mean_round += shares[:, -1].sum() * (this_round - self.mean_round)
        self.sharpness += float(shares[:, -1] @ (self.sharpnesses - self.sharpness))

    def _count_waiting(self, losses: Array) -> None:
        now = self.loss.log_likelihood(losses, self.judged_rows)
        before = self.loss.log_likelihood(self.least_loss, self.judged_rows)
        is_lower = losses < self.least_loss * (1 - self.tolerance)
        improved = self._judging & is_lower & (now > before + LEAST_GAIN)
        self.least_loss[improved] = losses[improved]
        self.waited = np.where(improved, 0, self.waited + 1)

    @property
    def model(self) -> T:
        return self.models[round(self.mean_round)]

    def result(self, model: Any) -> Fit:
        outputs = self.outputs if len(self.y) else None
        rounds = round(self.mean_round) + 1
        return Fit(model, outputs, rounds, predict_time=self.predict_time, sharpness=self.sharpness)
