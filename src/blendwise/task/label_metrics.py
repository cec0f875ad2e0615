"""Metrics that judge labels, each with the rule by which it makes labels of probabilities."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.blend import Decision
from ..runtime.messages import message, option, warn
from ..runtime.steps import Affine, Linear, Step, chain
from ..runtime.wording import listed, quoted
from .metrics import Metric, Objective, RowMean, means_without_each, rows_of
from .target import Task

# A tuned rule must gain this share of the loss, over the root of the rows, to replace the usual.
LUCK = 0.1
# A threshold is judged together with this share of the others on each side.
SMOOTHED_SHARE = 0.02
# A rule that theory prefers gives way only to one that wins by this many standard errors,
OVERRULING_ERRORS = 2.0
# which come from a jackknife over this many blocks of rows.
BLOCKS = 20
# Rules are tried that divide each class's probability by its share to these powers.
BALANCING_POWERS = (0.25, 0.5, 0.75, 1.0)
# They are tried on at most this many probabilities.
MOST_TRIED_CELLS = 300_000
FRANK_WOLFE_STEPS = 8
# The gradient of a measure is taken over this share of a class's rows.
NUDGE = 0.001
TINY = 1e-12


class LabelMetric(Metric):
    """A metric whose `score` is given predictions of 0 and 1, as `judged` makes them."""

    greater_is_better = True
    judges_labels = True
    # So many thresholds are tried, at the cost of a whole score for each.
    most_thresholds: ClassVar[int] = 30

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return self.task.perfect(np.array([self._best_label(y, weights)]))[0]

    def _best_label(self, y: Array, weights: Array | None) -> int:
        return int(np.bincount(y, weights).argmax())

    def decide(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        if self.task.width == 1:
            return self._tuned_threshold(y, predictions, weights)
        return self._tuned_gains(y, predictions, weights)

    def at_thresholds(self, y: Array, chances: Array, weights: Array | None, cuts: Array) -> Array:
        """The score when the positive class is chosen from each of the rising `cuts` upward."""
        labels = ((chances >= cut) == self.positive for cut in cuts)
        return np.array([self.score(y, self.task.perfect(each), weights) for each in labels])

    def _tuned_threshold(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        """The best threshold for two classes, or 0.5 if that is about as good."""
        usual = Decision(positive=self.positive)
        chances = usual.chances(predictions)
        cuts = _cuts(chances, self.most_thresholds)
        if not len(cuts):
            return usual
        scores = self.at_thresholds(y, chances, weights, cuts)
        losses = np.nan_to_num(self.sign * scores, nan=np.inf)
        # A lone dip in the curve is luck, so the best cut is judged together with its neighbours.
        reach = int(SMOOTHED_SHARE * len(cuts))
        padded = np.pad(losses, reach, mode="edge")
        smooth = np.convolve(padded, np.ones(2 * reach + 1), mode="valid")
        ties = np.flatnonzero(smooth == smooth.min())
        best = ties[len(ties) // 2]
        usual_loss = self.loss(y, self.judged(predictions, usual), weights)
        if _beyond_luck(losses[best], usual_loss, len(y)):
            return Decision(float(cuts[best]), self.positive)
        return usual

    def _ideal_gains(self, y: Array, predictions: Array, weights: Array | None) -> Step | None:
        """The rule that is best if the probabilities are right. None takes the likeliest class."""
        return None

    def _tuned_gains(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        """The ideal rule for many classes, unless another is clearly better on these rows.

        A search among many rules would fit the few rows of rare classes, so few are tried.
        """
        ideal = Decision(gains=self._ideal_gains(y, predictions, weights))
        if predictions.size > MOST_TRIED_CELLS:
            most_rows = MOST_TRIED_CELLS // self.task.width
            some = np.random.default_rng(0).permutation(len(y))[:most_rows]
            y, predictions, weights = y[some], predictions[some], rows_of(weights, some)
        rules = [ideal, *(Decision(gains=each) for each in _other_gains(y, predictions, weights))]
        losses = [self.loss(y, self.judged(predictions, rule), weights) for rule in rules]
        best = rules[np.argmin(losses)]
        if not _beyond_luck(min(losses), losses[0], len(y)):
            return ideal
        if self.slow:
            return best
        blocks = np.arange(len(y)) % BLOCKS
        first, second = (
            self.without_each(y, self.judged(predictions, rule), weights, blocks)
            for rule in (ideal, best)
        )
        standard_error = np.sqrt((len(first) - 1) * np.var(first - second))
        return best if losses[0] - min(losses) > OVERRULING_ERRORS * standard_error else ideal


def _beyond_luck(loss: float, usual_loss: float, rows: int) -> bool:
    """Whether a tuned rule's `loss` beats the usual rule's by more than tuning on noise would."""
    return bool(loss < usual_loss - LUCK * abs(loss) / np.sqrt(rows))


def _cuts(chances: Array, most: int) -> Array:
    """Midpoints between the chances, spread both by rank and by value, for a rare class's sake."""
    values = np.unique(chances)
    middles = (values[1:] + values[:-1]) / 2
    if len(middles) <= most:
        return middles
    by_rank = np.linspace(0, len(middles) - 1, most // 2).astype(int)
    by_value = middles.searchsorted(np.linspace(middles[0], middles[-1], most // 2))
    return middles[np.union1d(by_rank, by_value)]


def _other_gains(y: Array, predictions: Array, weights: Array | None) -> Iterator[Step | None]:
    """Rules for a metric of unknown shape, or for probabilities that are not calibrated."""
    classes = predictions.shape[1]
    shares = np.maximum(np.average(predictions, axis=0, weights=weights), TINY)
    true_shares = np.bincount(y, weights, classes) / (len(y) if weights is None else weights.sum())
    yield None
    yield Affine(true_shares / shares, np.zeros(classes))
    for power in BALANCING_POWERS:
        yield Affine(shares**-power, np.zeros(classes))
    yield _nearest_class(classes, stretch=1.0, shift=0.0)
    yield _matching_spread(y, predictions, weights)


def _nearest_class(classes: int, *, stretch: float, shift: float) -> Step:
    """Choose the class whose code is nearest to `stretch` * the expected code + `shift`."""
    codes = floats(np.arange(classes))
    estimate = Linear(stretch * codes[:, None], floats([shift]))
    return chain(estimate, Linear(2 * codes[None], -(codes**2)))


def _matching_spread(y: Array, predictions: Array, weights: Array | None) -> Step:
    """Round the expected code, once it has been given the mean and variance of the true codes."""
    classes = predictions.shape[1]
    both = np.array([y, predictions @ np.arange(classes)])
    means = np.average(both, axis=1, weights=weights)
    spreads = np.sqrt(np.average((both - means[:, None]) ** 2, axis=1, weights=weights))
    stretch = spreads[0] / spreads[1] if spreads[1] > TINY**0.5 else 1.0
    return _nearest_class(classes, stretch=stretch, shift=means[0] - stretch * means[1])


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, 1)


# Each takes, by class along the last axis: rows rightly labelled, rows given the label, true rows.
type OfCounts = Callable[[Array, Array, Array], Array]
MEASURES: dict[str, OfCounts] = {
    "f1": lambda right, given, true: _ratio(2 * right, given + true),
    "precision": lambda right, given, true: _ratio(right, given),
    "recall": lambda right, given, true: _ratio(right, true),
}
# How much each class counts in an average. "present" is "macro" over the classes in the truth.
AVERAGES: dict[str, Callable[[Array, Array], Array]] = {
    "macro": lambda given, true: floats(given + true > 0),
    "present": lambda given, true: floats(true > 0),
    "weighted": lambda given, true: true,
}


@dataclass(frozen=True, eq=False)
class Counted(LabelMetric):
    """A `measure` of each class, and its `average`. Without one, that of the positive class."""

    measure: str = "f1"
    average: str | None = None
    most_thresholds = 400  # All of them are scored in one pass.

    def _from_counts(self, right: Array, given: Array, true: Array) -> Array:
        by_class = MEASURES[self.measure](right, given, true)
        if self.average is None:
            return by_class[..., self.positive]
        sizes = AVERAGES[self.average](given, true)
        return _ratio((by_class * sizes).sum(axis=-1), sizes.sum(axis=-1))

    def _counts(self, y: Array, predictions: Array, weights: Array | None, blocks: Array) -> Array:
        """The right, given and true rows of each class in each block: (3, blocks, classes)."""
        codes, classes = Decision().codes(predictions), self.task.n_classes
        shares = np.ones(len(y)) if weights is None else weights
        cells = (blocks.max() + 1) * classes
        tallies = [(y, shares * (codes == y)), (codes, shares), (y, shares)]
        counts = [np.bincount(blocks * classes + by, share, cells) for by, share in tallies]
        return np.reshape(counts, (3, -1, classes))

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        return float(self._from_counts(*self._counts(y, predictions, weights, np.zeros_like(y)))[0])

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        counts = self._counts(y, predictions, weights, blocks)
        return self._from_counts(*(counts.sum(axis=1, keepdims=True) - counts))

    def at_thresholds(self, y: Array, chances: Array, weights: Array | None, cuts: Array) -> Array:
        cells = 2 * cuts.searchsorted(chances, side="right") + y
        passed_over = np.bincount(cells, weights, 2 * len(cuts) + 2).reshape(-1, 2).cumsum(axis=0)
        true, passed_over = passed_over[-1], passed_over[:-1]
        right = np.where(np.arange(2) == self.positive, true - passed_over, passed_over)
        given = right + (true - right)[:, ::-1]
        return self._from_counts(right, given, np.broadcast_to(true, right.shape))

    def _best_label(self, y: Array, weights: Array | None) -> int:
        true = floats(np.bincount(y, weights, self.task.n_classes))
        always = np.eye(len(true))
        scores = self._from_counts(
            always * true, always * true.sum(), np.tile(true, (len(true), 1))
        )
        return int(scores.argmax())

    def _ideal_gains(self, y: Array, predictions: Array, weights: Array | None) -> Step | None:
        """Each label gains what it is expected to add to the score, by the score's gradient.

        The gradient depends on the labels, so the two are found in turn by the Frank-Wolfe method
        (Narasimhan and others, 2015). Counts are expected ones, which have none of y's noise.
        """
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        true, measure = np.maximum(shares @ predictions, TINY), MEASURES[self.measure]
        sizes, nudge = AVERAGES[self.average or "macro"](true, true), NUDGE * true
        # The start is a guess at random, in proportion to the classes.
        right, given = true**2, true
        for step in range(FRANK_WOLFE_STEPS):
            before = measure(right, given, true)
            if_right = (measure(right + nudge, given, true) - before) / nudge
            if_given = (measure(right, given + nudge, true) - before) / nudge
            gains = Affine(sizes * if_right, sizes * if_given)
            codes = gains(predictions).argmax(axis=1)
            chances = predictions[np.arange(len(y)), codes]
            step_size = 2 / (step + 3)  # The method's usual 2 / (t + 2), counting t from 1.
            right = right + step_size * (np.bincount(codes, shares * chances, len(true)) - right)
            given = given + step_size * (np.bincount(codes, shares, len(true)) - given)
        return gains


@dataclass(frozen=True, eq=False)
class Accuracy(Counted):
    """The share of right labels. Of many classes, the likeliest is best and needs no tuning."""

    measure: str = "recall"
    average: str | None = "weighted"

    def _tuned_gains(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        return Decision()


class QuadraticKappa(LabelMetric):
    """Cohen's kappa with quadratic weights, for classes that are grades in their sorted order."""

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective(), Objective(ordinal=True)) if self.task.width > 1 else (Objective(),)

    def check(self, y: Array) -> None:
        grades = self.task.labels(np.arange(self.task.n_classes))
        if self.task.width > 1 and grades.dtype.kind in "OU":
            warn(
                f'"{self.name}" takes the classes to be grades in this order: '
                f"{listed(map(quoted, grades))}. If that is not their order, number them."
            )

    def _moments(self, y: Array, predictions: Array) -> Array:
        codes = Decision().codes(predictions)
        return floats([y, codes, y**2 + codes**2, (y - codes) ** 2])

    @staticmethod
    def _from_moments(true: Any, given: Any, squares: Any, disagreement: Any) -> Any:
        by_chance = squares - 2 * true * given
        kappa = 1 - disagreement / np.where(by_chance > TINY, by_chance, np.nan)
        return np.where(np.abs(kappa) < TINY, 0.0, kappa)

    def score(self, y: Array, predictions: Array, weights: Array | None) -> float:
        means = np.average(self._moments(y, predictions), axis=1, weights=weights)
        return float(self._from_moments(*means))

    def without_each(
        self, y: Array, predictions: Array, weights: Array | None, blocks: Array
    ) -> Array:
        moments = self._moments(y, predictions)
        return self._from_moments(*(means_without_each(each, weights, blocks) for each in moments))

    def _ideal_gains(self, y: Array, predictions: Array, weights: Array | None) -> Step:
        return _matching_spread(y, predictions, weights)


@dataclass(frozen=True, eq=False)
class Cost(RowMean, LabelMetric):
    """The mean cost of a row. `matrix[true, predicted]` is by class code."""

    matrix: Array = field(kw_only=True)
    greater_is_better = False
    known_by_name = False

    def row_losses(self, y: Array, predictions: Array) -> Array:
        return self.matrix[y, Decision().codes(predictions)]

    def _best_label(self, y: Array, weights: Array | None) -> int:
        return int((np.bincount(y, weights, len(self.matrix)) @ self.matrix).argmin())

    def decide(self, y: Array, predictions: Array, weights: Array | None) -> Decision:
        """The label of least expected cost. With two classes, that is a threshold."""
        if self.task.width > 1:
            return Decision(gains=Linear(-self.matrix, np.zeros(len(self.matrix))))
        regrets = self.matrix - self.matrix.diagonal()[:, None]
        false_alarm = regrets[1 - self.positive, self.positive]
        return Decision(float(false_alarm / regrets.sum()), self.positive)


def cost_matrix(costs: Any, task: Task) -> Array:
    """From {(true, predicted): cost}. Other mistakes cost 1, and right answers nothing."""
    name = option("costs", "--cost")
    if not task.n_classes:
        raise ValueError(message(t"{name} needs classes, and this target is a quantity."))
    form = "costs must be a dict of (true class, predicted class) to a number"
    if not isinstance(costs, Mapping):
        raise ValueError(f"{form}; got {type(costs).__name__}.")
    matrix = 1 - np.eye(task.n_classes)
    for pair, cost in costs.items():
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        is_number = isinstance(cost, int | float | np.number) and np.isfinite(cost)
        if not (is_pair and is_number):
            raise ValueError(f"{form}; got {pair!r}: {cost!r}.")
        matrix[task.code(pair[0]), task.code(pair[1])] = cost
    regrets = matrix - matrix.diagonal()[:, None]
    if (regrets < 0).any():
        true, predicted = map(quoted, task.labels(np.argwhere(regrets < 0)[0]))
        raise ValueError(
            message(
                t"By {name}, taking {true} for {predicted} costs less than the right answer. "
                t"Write a gain as a negative cost. A mistake that is not listed costs 1."
            )
        )
    if not regrets.any():
        raise ValueError(message(t"By {name}, no mistake costs more than the right answer."))
    return matrix
