"""A quick model on a sample of the rows, which measures how far shuffling flatters a score.

Errors are in the target, or in the commonest classes' probabilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.schema import Schema
from ..task.target import Task
from .layout import Layout, ranks

# The choice of splits is a fact about the table, so it does not follow `random_state`.
SEED = 0
MOST_ROWS, MOST_COLUMNS, MOST_CLASSES = 3000, 24, 3
# In a sample of the rows, a group of up to so many stays whole.
ROWS_OF_A_WHOLE_GROUP = 20
# This share of the targets is clipped at each end, so that a few wild ones do not decide.
CLIPPED_SHARE = 0.005
# The quick model: so many rounds of this LightGBM booster.
ROUNDS = 16
BOOSTER = {
    "learning_rate": 0.3,
    "num_leaves": 12,
    "min_data_in_leaf": 5,
    "min_data_per_group": 10,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
# The last few of so many stretches of time are tested.
STRETCHES, TESTED_STRETCHES = 5, 2
# Rows are close in time if they share a date, or else one of the runs of about so many rows.
CLOSE_ROWS = 4
# A gain counts if it is this share of the error, and this many standard errors.
LEAST_GAIN, LEAST_STANDARD_ERRORS = 0.04, 2.5


@dataclass(frozen=True, eq=False)
class Table:
    """The training rows: as the user gave them in `X`, and as the schema encodes them in `matrix`.

    `set_aside` has columns, by name, that the user's file holds and X does not, such as an ID.
    """

    schema: Schema
    X: Any
    matrix: Array
    task: Task
    y: Array
    set_aside: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def used(self) -> Array:
        """The positions, in the table and in the matrix alike, of the columns not left out."""
        return np.flatnonzero([not column.left_out for column in self.schema.columns])

    @cached_property
    def targets(self) -> Array:
        """One column for a quantity, or for each of the commonest classes."""
        if self.task.classes is None:
            limits = np.quantile(self.y, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], method="nearest")
            clipped = np.clip(self.y, *limits)
            return ((clipped - clipped.mean()) / (clipped.std() or 1))[:, None]
        commonest = np.argsort(-np.bincount(self.y), kind="stable")
        return (self.y[:, None] == commonest[: min(self.task.width, MOST_CLASSES)]).astype(float)


@dataclass(frozen=True, eq=False)
class Gain:
    """The same rows' errors to a `power`, `before` and `after` the model saw rows like them."""

    before: Array
    after: Array
    power: int = 2

    @property
    def is_clear(self) -> bool:
        gains = self.before - self.after
        standard_error = np.sqrt(len(gains) * gains.var())
        is_real = gains.sum() > LEAST_STANDARD_ERRORS * standard_error
        return bool(is_real and self.share_of_error > LEAST_GAIN)

    @property
    def share_of_error(self) -> float:
        """By what share the mean error, or the root mean square, fell."""
        return float(1 - (self.after.sum() / self.before.sum()) ** (1 / self.power))


@dataclass(frozen=True)
class TimeEffect:
    """What the probe found of a date.

    `shuffling` is the gain from seeing other rows of a tested stretch of time. `shocks` is the part
    of it that rows close in time share, and that no smooth effect of the date explains.
    """

    shuffling: Gain
    shocks: Gain


@dataclass(frozen=True)
class EntityEffect:
    """What the probe found of entities. `shuffling` is the gain from seeing one's other rows.

    That gain is the share `between` of the target's variance, and the columns that differ in an
    entity explain the share `within`.
    """

    shuffling: Gain
    between: float
    within: float


def probe_time(table: Table, time: Array, rows: Array) -> TimeEffect:
    """Predict the latest of `rows` from earlier ones, and again with some of their own mixed in.

    Both models train on equally many rows and predict the same rows, so on independent rows
    they differ by chance alone.
    """
    rng = np.random.default_rng(SEED)
    rows = rng.permutation(rows)[:MOST_ROWS]
    # Ranks, so that the trees do not spend themselves on wild targets. Classes stay 0 and 1.
    targets = np.column_stack([ranks(each) for each in table.targets[rows].T]).astype(float)
    model, time = _QuickModel(table, rows, targets), time[rows]
    stretches = Layout(len(rows), time=time).deal(STRETCHES, SEED)
    tested, forward, shuffled = [], [], []
    for stretch in range(1, stretches.max() + 1)[-TESTED_STRETCHES:]:
        earlier = np.flatnonzero(stretches < stretch)
        later = np.flatnonzero(stretches == stretch)
        tested.append(later)
        forward.append(model.residuals(earlier, later))
        if len(later) == 1:
            shuffled.append(forward[-1])
            continue
        halves = np.array_split(later, 2)
        for half, other in (halves, halves[::-1]):
            mixed = np.concatenate([earlier, other])[-len(earlier) :]
            shuffled.append(model.residuals(mixed, half))
    time, residuals = time[np.concatenate(tested)], np.concatenate(shuffled)
    close = Layout(len(time), time=time).deal(max(len(time) // CLOSE_ROWS, 1), SEED)
    least = _squared(_less_shared_part(residuals, close))
    # Squared errors would let a few days that no model foresees, such as holidays, hide a drift.
    shuffling = Gain(np.sqrt(_squared(np.concatenate(forward))), np.sqrt(least), power=1)
    return TimeEffect(shuffling, shocks=Gain(_squared(residuals), least))


def probe_entities(table: Table, groups: Array) -> EntityEffect:
    """Predict entities that the model has not seen, and find what their rows' errors share."""
    rows = _sample_of_groups(groups)
    model, groups = _QuickModel(table, rows, table.targets[rows]), ranks(groups[rows])
    residuals = np.empty_like(model.targets)
    for train, held_out in Layout(len(rows), groups=groups).cross_fits(2, SEED):
        residuals[held_out] = model.residuals(train, held_out)
    gain = Gain(_squared(residuals), _squared(_less_shared_part(residuals, groups)))
    variance = len(rows) * model.targets.var(axis=0).sum() or 1.0
    actual = _less_group_means(model.targets, groups).ravel()
    predicted = actual - _less_group_means(residuals, groups).ravel()
    explained = _slope(actual, predicted) * (actual @ predicted)
    return EntityEffect(
        shuffling=gain,
        between=float((gain.before - gain.after).sum() / variance),
        within=float(explained / variance),
    )


class _QuickModel:
    """A few shallow trees on some rows, and on the columns most correlated with the target."""

    def __init__(self, table: Table, rows: Array, targets: Array) -> None:
        self.targets = targets
        owners = [table.schema.columns[owner] for owner in table.schema.owners]
        kinds = np.array(["" if column.left_out else column.kind for column in owners])
        features = table.matrix[rows]
        features[~np.isfinite(features)] = np.nan
        # Correlation misses seasons, so dates go first. Columns that are left out go last.
        is_date, is_left_out = kinds == "date", kinds == ""
        priority = _correlations(features, self.targets) + is_date - 2 * is_left_out
        columns = np.sort(np.argsort(-priority, kind="stable")[:MOST_COLUMNS])
        self.features = features[:, columns]
        has_few_levels = np.array([len(column.levels) < BOOSTER["max_bin"] for column in owners])
        self.categories = np.flatnonzero(((kinds == "category") & has_few_levels)[columns]).tolist()

    def residuals(self, train: Array, test: Array) -> Array:
        """Targets less predictions for the `test` positions among the model's rows."""
        import lightgbm  # It is slow to import, and scoring a saved model does not need it.

        residuals = self.targets[test]
        for output, targets in enumerate(self.targets[train].T):
            rows = lightgbm.Dataset(
                self.features[train], targets, categorical_feature=self.categories, params=BOOSTER
            )
            booster = lightgbm.Booster(BOOSTER, rows)
            for _ in range(ROUNDS):
                booster.update()
            residuals[:, output] -= booster.predict(self.features[test], num_threads=1)
        return residuals


def _correlations(features: Array, targets: Array) -> Array:
    """Each column's largest rank correlation with a target, without its sign."""
    places = np.argsort(np.argsort(features, axis=0, kind="stable"), axis=0)
    return np.abs(_standardised(places).T @ _standardised(targets)).max(axis=1) / len(targets)


def _standardised(values: Array) -> Array:
    spreads = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spreads > 0, spreads, 1)


def _sample_of_groups(groups: Array) -> Array:
    """Up to `MOST_ROWS` rows. Small groups stay whole, and large ones give way to more groups."""
    rng = np.random.default_rng(SEED)
    sizes = np.bincount(groups)
    most_of_a_group = max(MOST_ROWS / len(sizes), ROWS_OF_A_WHOLE_GROUP)
    rows = np.flatnonzero(rng.random(len(groups)) * sizes[groups] < most_of_a_group)
    by_group = np.argsort(rng.permutation(len(sizes))[groups[rows]], kind="stable")
    return rng.permutation(rows[by_group[:MOST_ROWS]])


def _squared(residuals: Array) -> Array:
    return np.square(residuals).sum(axis=1)


def _slope(y: Array, x: Array) -> float:
    """The least-squares slope through the origin, or 0 if it is negative."""
    return max(float(x @ y) / (float(x @ x) or 1.0), 0.0)


def _group_sums(values: Array, groups: Array) -> Array:
    """For each row, the sums of its group's rows."""
    return np.column_stack([np.bincount(groups, column) for column in values.T])[groups]


def _less_group_means(values: Array, groups: Array) -> Array:
    return values - _group_sums(values, groups) / np.bincount(groups)[groups, None]


def _less_shared_part(residuals: Array, groups: Array) -> Array:
    """What is left of each residual after a prediction of it from the others in its group."""
    others = _group_sums(residuals, groups) - residuals
    shrunk_means = others / np.bincount(groups)[groups, None]
    return residuals - _slope(residuals.ravel(), shrunk_means.ravel()) * shrunk_means
