"""The combiners that give each member a weight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..runtime.arrays import Array, floats
from ..runtime.steps import Affine, Clip, Mix, Quantiles, Ranks, Step, chain, concat
from ..runtime.wording import listed
from .greedy import greedy_weights
from .pool import INTERCEPT_PRECISION, fit_calibration, fit_pool
from .sample import Combiner, Sample

# How strongly the pool's weights are drawn to their prior: a precision for each member.
POOL_PRECISION = 8.0
# The pool's share of "auto". Greedy selection's share covers tables where averaging is better.
POOL_SHARE = 0.75
# A member with less weight than this is not worth its prediction time.
LEAST_WEIGHT = 0.02
# Among very many members, the limit is this share of an equal weight.
LEAST_SHARE_OF_EQUAL = 0.25
# The pool's time and memory grow with its members. Choosing among them fits noise where rows are
# few, so it takes as many as make so many numbers, and at least the best so many.
POOLED_CELLS, LEAST_POOLED = 2_000_000, 48
# A member's ranks are stored as at most so many quantiles.
MOST_RANKS = 2001
# Intercepts are a real shift if their mean square is this many times their prior's variance.
REAL_SHIFT = 2.0
# With time, a quantity gets this share of its fitted scale and shift. The rest is taken to make up
# for a season or a rise that the held-out members had not yet seen, and the refitted ones have.
RECURRING_BIAS = 0.5
# A searched scale and shift are kept if they gain this share of the loss over the number of rows,
# which is about three times what fitting them to noise gains.
LINE_PENALTY = 3.0
# Nelder-Mead's options, for points of (scale, shift in typical errors).
LINE_SEARCH = {
    "initial_simplex": [[1, 0], [0.8, 0], [1, 0.3]],
    "maxfev": 60,
    "xatol": 0.005,
    "fatol": np.inf,
}


def weighted(weights: Array) -> Combiner:
    """The weighted mean of the members whose weight is not zero."""
    members = np.flatnonzero(weights)
    shares = weights[members] / weights.sum()
    return Combiner(tuple(members.tolist()), Mix(shares), shares)


def alone(sample: Sample, member: int) -> Combiner:
    return weighted(np.eye(len(sample.names))[member])


def capped(sample: Sample, most: int | None) -> list[int]:
    """All members, or the `most` that work best together."""
    if most is None or most >= len(sample.names):
        return list(range(len(sample.names)))
    return np.flatnonzero(greedy_weights(sample, sample.metric.surrogate, most)).tolist()


def greedy(sample: Sample, most: int | None) -> Combiner:
    """Greedy selection by the metric itself."""
    return weighted(greedy_weights(sample, sample.metric, most))


def mean(sample: Sample, most: int | None) -> Combiner:
    """Equal weights."""
    return weighted(np.bincount(capped(sample, most)).astype(np.float64))


def fixed(sample: Sample, most: int | None, weights: Mapping[str, float]) -> Combiner:
    """The members that did not fail share the weight in the given proportions."""
    given = floats([weights.get(name, 0) for name in sample.names])
    if not given.any():
        raise ValueError(f"Every member with a fixed weight failed: {listed(list(weights))}.")
    return weighted(given)


def check_fixed(weights: Mapping[str, Any], names: Sequence[str], most: int | None) -> None:
    """Raise unless the user's weights suit the members and `max_members`."""
    if set(weights) != set(names):
        raise ValueError(
            f"The fixed weights are for {listed(list(weights))}, but the members are "
            f"{listed(names)}. Give each member a weight; 0 leaves it out."
        )
    values = floats(list(weights.values()))
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError(f"Fixed weights must be zero or more, and not all zero; got {weights}.")
    if most is not None and np.count_nonzero(values) > most:
        raise ValueError(f"max_members is {most}, but more members than that have a fixed weight.")


def rank(sample: Sample, most: int | None) -> Combiner:
    """The mean of each member's rank among its held-out predictions, mapped back to the target."""
    equal = mean(sample, most)
    inputs = sample.inputs(equal.members, features=False)
    levels = np.linspace(0, 1, min(len(inputs), MOST_RANKS))
    quantiles = [
        np.sort(column)[np.rint(levels * (len(column) - 1)).astype(int)] for column in inputs.T
    ]
    ranks = chain(Ranks(floats(quantiles)), equal.step)
    back: Step = Quantiles(np.mean(quantiles, axis=0))
    if not sample.task.has_quantiles:
        back = fit_calibration(sample.task, ranks(inputs), sample.y, sample.weights)
    return replace(equal, step=chain(ranks, back))


def pool(sample: Sample, most: int | None) -> Combiner:
    """Non-negative weights on the members' scores, which for classes are log odds."""
    members = np.array(capped(sample, most))
    prior = np.full(len(members), 1 / len(members))
    weights, intercepts = _fit_scores(sample, _scores(sample, members), prior)
    kept = _shares(weights) > 0
    step = _pooling(sample, weights[kept], intercepts)
    return Combiner(tuple(members[kept].tolist()), step, _shares(weights[kept]))


def auto(sample: Sample, most: int | None) -> Combiner:
    """Pool the members on the metric's scale if it has one, and otherwise search by its score."""
    if (scale := sample.metric.pooling_scale) is None:
        combiner = _searched(sample, most)
    else:
        link, inverse_link = scale
        pooled = _pooled_and_greedy(sample.on_scale(link), most)
        combiner = replace(pooled, step=chain(link, pooled.step, inverse_link))
    return floored(combiner, sample.metric.least_prediction(sample.all_y))


def floored(combiner: Combiner, floor: float) -> Combiner:
    """The combiner with no prediction below `floor`. An estimator is left as it is."""
    if floor == -np.inf or combiner.estimator is not None:
        return combiner
    return replace(combiner, step=chain(combiner.step, Clip(floor, np.inf)))


def _searched(sample: Sample, most: int | None) -> Combiner:
    """Greedy selection, and then the scale and shift that suit the metric best."""
    combiner, metric, y = greedy(sample, most), sample.metric, sample.y
    mixed = combiner.predict(sample)
    centre, unit = np.median(mixed), np.median(np.abs(y - mixed[:, 0]))

    def line(point: Array) -> Step:
        scale, shift = max(point[0], 0), point[1]
        return Affine(floats([scale]), floats([(1 - scale) * centre + shift * unit]))

    def loss(predictions: Array) -> float:
        return metric.loss(y, predictions, sample.weights)

    before = loss(mixed)
    if not np.isfinite(before):
        return combiner
    found = minimize(
        lambda at: loss(line(at)(mixed)), [1, 0], method="Nelder-Mead", options=LINE_SEARCH
    )
    luck = LINE_PENALTY * (before - loss(sample.task.perfect(y))) / sample.shares.sum()
    if found.fun < before - abs(luck):
        return replace(combiner, step=chain(combiner.step, line(found.x)))
    return combiner


def _pooled_and_greedy(sample: Sample, most: int | None) -> Combiner:
    """A mixture of the pool and of greedy selection with a temperature, over the same members."""
    picks = greedy_weights(sample, sample.metric, most)
    members = _entrants(sample, picks, most)
    picks, scores = picks[members], _scores(sample, members)
    means = sample.shares @ scores / sample.shares.sum()
    prior = _mixed(np.full(len(members), 1 / len(members)), picks)
    fitted, intercepts = _fit_scores(sample, scores, prior)
    del scores
    kept = _mixed(_shares(fitted), picks) >= min(LEAST_WEIGHT, LEAST_SHARE_OF_EQUAL / len(members))
    # The others share out the pruned members' weight. Fitting them again would fit noise twice.
    weights = fitted.sum() * _shares(fitted[kept])
    pooled = _pooling(sample, weights, intercepts + fitted @ means - weights @ means[kept])
    members, picks = members[kept], _shares(picks[kept])
    both = concat(pooled, _tempered(sample, members, picks))
    step = chain(both, Mix(floats([POOL_SHARE, 1 - POOL_SHARE])))
    return Combiner(tuple(members.tolist()), step, _mixed(_shares(fitted[kept]), picks))


def _entrants(sample: Sample, picks: Array, most: int | None) -> Array:
    """The members that enter the pool: those picked, and then the best while there is room."""
    if most is not None and most < len(picks):
        return np.flatnonzero(picks)
    room = max(POOLED_CELLS // (len(sample.y) * sample.task.width), LEAST_POOLED)
    losses = sample.losses() if len(picks) > room else picks
    return np.sort(np.lexsort((losses, picks == 0))[:room])


def _mixed(pool_weights: Array, picks: Array) -> Array:
    """The weights of "auto", from the pool's and from greedy selection's."""
    return POOL_SHARE * pool_weights + (1 - POOL_SHARE) * picks


def _tempered(sample: Sample, members: Array, picks: Array) -> Step:
    """The mean of the picked members, recalibrated by a temperature and intercepts."""
    mean = sum(picks[i] * sample.member(members[i]) for i in np.flatnonzero(picks))
    scores = sample.task.link(floats(mean))[None]
    return chain(Mix(picks), _pooling(sample, *_fit_scores(sample, scores, np.ones(1))))


def _scores(sample: Sample, members: Array) -> Array:
    """The members' predictions through the task's link: (members, rows, width)."""
    scores = np.empty((len(members), len(sample.y), sample.task.width))
    for place, member in enumerate(members):
        scores[place] = sample.task.link(sample.member(member))
    return scores


def _pooling(sample: Sample, weights: Array, intercepts: Array) -> Step:
    """The step that adds up weighted scores and turns them back into predictions."""
    task = sample.task
    shift = Affine(np.ones(task.width), intercepts)
    return chain(task.link, Mix(weights), shift, task.inverse_link)


def _fit_scores(sample: Sample, scores: Array, prior: Array) -> tuple[Array, Array]:
    """The pool's weights and intercepts."""
    task = sample.task
    precision = POOL_PRECISION * len(prior)
    fit = partial(fit_pool, task, scores, sample.y, sample.shares, prior=prior, precision=precision)
    weights, intercepts = fit()
    spread = task.shift_of_odds(intercepts)
    if spread * INTERCEPT_PRECISION > REAL_SHIFT:
        # The usual prior would half undo the shift.
        weights, intercepts = fit(intercept_precision=1 / spread)
    if not sample.is_forward or task.n_classes:
        return weights, intercepts
    unscaled = _shares(weights)
    return unscaled + RECURRING_BIAS * (weights - unscaled), RECURRING_BIAS * intercepts


def _shares(weights: Array) -> Array:
    """Weights that add up to 1. If all are zero, equal ones."""
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
