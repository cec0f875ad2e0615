"""Greedy selection with replacement (Caruana and others, 2004), for any metric."""

from collections.abc import Callable

import numpy as np

from ..runtime.arrays import Array, floats
from ..task.metrics import Auc, LogLoss, Metric, SquaredError
from .sample import Sample

# So many picks are made, so a weight is a multiple of one over at most this.
STEPS = 40
# Between full rounds, only this many of the most promising members are tried.
SHORTLIST = 12
# Arrays are worked on in blocks of about so many numbers, to limit memory or to stay in the cache.
BLOCK_CELLS, CACHED_CELLS = 2_000_000, 100_000

# A full round is followed by as many shortlisted ones as the steps so far, divided by this.
FULL_ROUND_SPACING = 3
# A loss that has no value counts as the first of these, and a gain under the second as rounding.
WORST_LOSS, ROUNDING = 1e300, 1e-12
LEAST_CHANCE = 1e-15

# From how often each member has been picked, and some candidates, to the loss with each added.
type Trial = Callable[[Array, Array], Array]


def greedy_weights(
    sample: Sample, metric: Metric, most: int | None = None, steps: int = STEPS
) -> Array:
    """Add the member that helps most, again and again, and keep the best blend on the way."""
    count = len(sample.names)
    trial, costly = _trial(sample, metric)
    picks, regrets = np.zeros(count), np.zeros(count)
    best_loss, best_picks, full_round = np.inf, np.eye(count)[0], 0
    for step in range(steps):
        if most is not None and np.count_nonzero(picks) >= most:
            candidates = np.flatnonzero(picks)
        elif costly and step < full_round:
            candidates = np.sort(np.argsort(regrets, kind="stable")[:SHORTLIST])
        else:
            candidates, full_round = np.arange(count), step + 1 + step // FULL_ROUND_SPACING
        losses = np.nan_to_num(trial(picks, candidates), nan=WORST_LOSS, posinf=WORST_LOSS)
        picks[candidates[losses.argmin()]] += 1
        # Differences between candidates fade as each pick counts for less.
        regrets[candidates] = (losses - losses.min()) * (step + 1)
        if losses.min() < best_loss - ROUNDING * abs(losses.min()):
            best_loss, best_picks = losses.min(), picks.copy()
    return best_picks / best_picks.sum()


def _trial(sample: Sample, metric: Metric) -> tuple[Trial, bool]:
    """The quickest way to try members for this metric, and whether it is still costly."""
    if isinstance(metric, SquaredError):
        return _squared_error(sample), False
    if isinstance(metric, LogLoss):
        return _log_loss(sample), True
    if isinstance(metric, Auc) and sample.weights is None:
        return _auc(sample), True
    total, y, weights = _RunningTotal(sample.member), sample.y, sample.weights
    # One decision serves all the trials. Tuning each one's own would be slow, and fit noise.
    members = range(len(sample.names))
    decision = metric.decide(y, floats(sum(map(sample.member, members))) / len(members), weights)

    def trial(picks: Array, candidates: Array) -> Array:
        before, size = total.of(picks), picks.sum() + 1
        blends = ((before + sample.member(i)) / size for i in candidates)
        return np.array([metric.loss(y, metric.judged(each, decision), weights) for each in blends])

    return trial, True


class _RunningTotal:
    """The sum of the picked members' values, brought up to date with the newest picks only."""

    def __init__(self, values: Callable[[int], Array]) -> None:
        self.values = values
        self.total = np.zeros(values(0).shape)
        self.picks: Array | float = 0.0

    def of(self, picks: Array) -> Array:
        news = picks - self.picks
        for member in np.flatnonzero(news):
            self.total += news[member] * self.values(int(member))
        self.picks = picks.copy()
        return self.total


def _squared_error(sample: Sample) -> Trial:
    """The products of the members' errors hold all that squared error needs."""
    count = len(sample.names)
    products = np.zeros((count, count))
    targets = sample.task.perfect(sample.y)
    size = max(1, BLOCK_CELLS // (count * sample.task.width))
    # In these units, errors are within single precision, which is twice as quick.
    factors = np.sqrt(sample.shares)[:, None] / (np.ptp(targets) or 1)
    for start in range(0, len(targets), size):
        rows = slice(start, start + size)
        errors = np.empty((count, *targets[rows].shape), np.float32)
        for member, each in enumerate(errors):
            np.multiply(sample.member(member, rows) - targets[rows], factors[rows], out=each)
        errors = errors.reshape(count, -1)
        products += errors @ errors.T

    def trial(picks: Array, candidates: Array) -> Array:
        shared = products @ picks
        squared_sums = picks @ shared + 2 * shared + products.diagonal()
        return squared_sums[candidates] / (picks.sum() + 1) ** 2

    return trial


def _table(sample: Sample, values: Callable[[Array], Array]) -> Array:
    """One row for each member, in single precision, which halves the memory and the time."""
    table = np.empty((len(sample.names), len(sample.y)), np.float32)
    for member, row in enumerate(table):
        row[:] = values(sample.member(member))
    return table


def _log_loss(sample: Sample) -> Trial:
    """Log loss needs only the probability that each member gave the true class."""
    chances = _table(sample, lambda each: sample.task.chance_of_truth(sample.y, each))
    total = _RunningTotal(chances.__getitem__)
    shares = (sample.shares / sample.shares.sum()).astype(np.float32)
    size = max(1, CACHED_CELLS // len(shares))

    def trial(picks: Array, candidates: Array) -> Array:
        before = (total.of(picks) + LEAST_CHANCE).astype(np.float32)
        losses = []
        for start in range(0, len(candidates), size):
            blends = chances[candidates[start : start + size]]
            blends += before
            blends *= np.float32(1 / (picks.sum() + 1))
            np.log(blends, out=blends)
            blends *= shares
            losses.append(-blends.sum(axis=1))
        return np.concatenate(losses).astype(np.float64)

    return trial


def _auc(sample: Sample) -> Trial:
    """Sorting each class's scores on their own is many times faster than ranking them together."""
    order = np.argsort(sample.y, kind="stable")
    negatives = int(np.count_nonzero(sample.y == 0))
    scores = _table(sample, lambda each: each[order, 0])
    total = _RunningTotal(scores.__getitem__)

    def disorder(blend: Array) -> float:
        low, high = np.sort(blend[:negatives]), np.sort(blend[negatives:])
        below = low.searchsorted(high)
        tied = high[low.take(below, mode="clip") == high] if negatives else high[:0]
        ties = low.searchsorted(tied, side="right") - low.searchsorted(tied)
        return -float(below.sum() + ties.sum() / 2)

    def trial(picks: Array, candidates: Array) -> Array:
        before = total.of(picks).astype(np.float32)
        return np.array([disorder(before + scores[i]) for i in candidates])

    return trial
