"""Learn from the blend's held-out errors which rows it is surer of, for quantiles and intervals."""

from dataclasses import replace

import lightgbm
import numpy as np
import treelite

from ..combine.conformal import fit_intervals, fit_spread
from ..members.base import Data
from ..members.convert.trees import as_trees
from ..runtime.arrays import Array
from ..runtime.intervals import Intervals
from ..runtime.rows import is_sparse
from ..runtime.steps import Affine, Step, chain, concat, select
from ..runtime.trees import average_trees
from ..task.metrics import rows_of

# The two boosters are cross-fitted over so many folds.
FOLDS = 3
# With time, a row weighs half as much as one that is later by this multiple of the scored rows.
HALF_LIFE = 1.0
# These limit the cost to a small share of any fit's. Fewer rows than the least teach nothing.
LEAST_ROWS, MOST_ROWS, MOST_COLUMNS = 200, 20_000, 100
MOST_ROUNDS, PATIENCE = 100, 6
# A booster that stops before this round has found only noise.
LEAST_ROUNDS = 3
LEAST_LEAF_ROWS, LEAST_LEAF_SHARE = 20, 0.01
# The gamma loss has no value for an error of zero, so this share of the mean error is added.
ERROR_OFFSET = 0.01
SETTINGS = {
    "learning_rate": 0.15,
    "num_leaves": 8,
    "feature_fraction_bynode": 0.5,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def row_intervals(data: Data, rows: Array, predictions: Array, weights: Array | None) -> Intervals:
    """Intervals from the cross-fitted `predictions` for these `rows` of the table.

    One small booster moves each row's centre, and another sets its width. Both are cross-fitted
    too, so that the errors that calibrate the intervals are like those of new rows.
    """
    y, is_forward = data.y[rows], data.layout.time is not None
    if is_forward:
        weights = data.layout.take(rows).recency(HALF_LIFE) * (1 if weights is None else weights)
    spread = fit_spread(y, predictions, weights)
    plain = fit_intervals(spread, spread.locate(predictions), y, weights)
    if is_forward:  # Boosters would learn which stretches were unlucky, which does not recur.
        return plain
    some = np.sort(np.random.default_rng(data.seed).permutation(len(rows))[:MOST_ROWS])
    folds = data.layout.take(rows[some]).deal(FOLDS, data.seed)
    if len(rows) < LEAST_ROWS or is_sparse(data.matrix) or not folds.any():
        return plain
    rows, y, predictions, weights = rows[some], y[some], predictions[some], rows_of(weights, some)
    columns = np.arange(min(data.matrix.shape[1], MOST_COLUMNS))
    X = np.column_stack([data.matrix[np.ix_(rows, columns)], predictions])

    centres = spread.line(predictions)
    errors = spread.scaled(y) - centres
    unit = float(np.abs(errors).mean())
    if not unit:
        return plain
    shifter, shifts = _boosted(X, errors / unit, weights, folds, objective="l2")
    sizes = np.abs(errors / unit - shifts) + ERROR_OFFSET
    widener, log_widths = _boosted(X, sizes, weights, folds, objective="gamma")
    if shifter is None and widener is None:
        return plain
    nothing = chain(select([len(columns)]), Affine(np.zeros(1), np.zeros(1)))
    model = chain(
        select([*columns, data.matrix.shape[1]]),
        concat(shifter or nothing, widener or nothing),
        Affine(np.array([unit, 1.0]), np.zeros(2)),
    )
    located = np.column_stack([predictions, centres + unit * shifts, np.exp(log_widths)])
    return fit_intervals(replace(spread, model=model), located, y, weights)


def _boosted(
    X: Array, targets: Array, weights: Array | None, folds: Array, *, objective: str
) -> tuple[Step | None, Array]:
    """The mean of the folds' boosters, and each row's raw score from the one that never saw it."""
    leaf_rows = max(LEAST_LEAF_ROWS, int(LEAST_LEAF_SHARE * len(X)))
    splits = [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in np.unique(folds)]
    found = lightgbm.cv(
        {**SETTINGS, "objective": objective, "min_data_in_leaf": leaf_rows},
        lightgbm.Dataset(X, targets, weight=None if weights is None else weights / weights.mean()),
        num_boost_round=MOST_ROUNDS,
        folds=splits,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"]
    assert isinstance(found, lightgbm.CVBooster)
    scores = np.zeros(len(X))
    if found.best_iteration < LEAST_ROUNDS:
        return None, scores
    for booster, (_, held_out) in zip(found.boosters, splits, strict=True):
        scores[held_out] = booster.predict(X[held_out], raw_score=True, num_threads=1)
    models = map(treelite.frontend.from_lightgbm, found.boosters)
    return average_trees([as_trees(model, single_precision=False) for model in models]), scores
