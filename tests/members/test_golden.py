"""Test errors on small generated tables, against recorded ones, so that lost accuracy shows.

After a change that is meant to move them, copy the new errors from the failure's message.
"""

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error

from blendwise import BlendClassifier, BlendRegressor

TRAINING_ROWS, ROWS = 1600, 7600
# Rounding differs between processors, and moves one table's error more than the mean of all.
TOLERANCE, MEAN_TOLERANCE = 1.03, 1.01


def numbers(rng, columns):
    return pd.DataFrame(rng.uniform(-1, 1, (ROWS, columns))).add_prefix("x")


def smooth_surface(rng):
    X = numbers(rng, 6)
    return X, np.sin(3 * X.x0 * X.x1) + X.x2**2 + X.x3 / 2 + rng.normal(size=ROWS) / 5


def skewed_amounts(rng):
    X = numbers(rng, 5)
    return X, rng.gamma(8, np.exp(1.5 * X.x0 + X.x1 * (X.x2 > 0)))


def many_rare_levels(rng):
    X, shop = numbers(rng, 2), (600 * rng.random(ROWS) ** 4).astype(int)
    X["shop"] = [f"shop{each}" for each in rng.permutation(600)[shop]]
    return X, X.x0 + rng.normal(size=600)[shop] + (shop > 100) + rng.normal(size=ROWS) / 2


def two_classes_with_gaps(rng):
    X, colour = numbers(rng, 6), rng.integers(5, size=ROWS)
    log_odds = 3 * X.x0 * (colour % 2) + 2 * (X.x1 > 0.3) - 2 * X.x2 * X.x3
    X = X.mask(rng.random(X.shape) < 0.05).assign(colour=np.array(list("vwxyz"))[colour])
    return X, (log_odds > rng.logistic(size=ROWS)).astype(str)


def four_classes(rng):
    X = numbers(rng, 5)
    scores = 4 * np.column_stack([X.x0, X.x1 * X.x2, X.x3.abs() - 0.5, -X.x0 * X.x4])
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(str)


GOLDEN = {
    smooth_surface: 0.2138,
    skewed_amounts: 6.825,
    many_rare_levels: 0.9041,
    two_classes_with_gaps: 0.5461,
    four_classes: 0.9408,
}


def error_on(table):
    X, y = table(np.random.default_rng(0))
    y, train, test = np.asarray(y), slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    if y.dtype.kind == "f":
        model = BlendRegressor(n_jobs=1).fit(X[train], y[train])
        return root_mean_squared_error(y[test], model.predict(X[test]))
    model = BlendClassifier(n_jobs=1).fit(X[train], y[train])
    return log_loss(y[test], model.predict_proba(X[test]))


def test_the_default_preset_is_as_accurate_as_recorded():
    errors = {table.__name__: round(error_on(table), 4) for table in GOLDEN}
    ratios = np.divide(list(errors.values()), list(GOLDEN.values()))
    assert ratios.max() < TOLERANCE, errors
    assert gmean(ratios) < MEAN_TOLERANCE, errors
