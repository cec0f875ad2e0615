"""Traversal by node against NumPy's, which the tests of conversion hold to the libraries."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor

from blendwise.members.convert.to_arrays import form_of
from blendwise.runtime.arrays import indices
from blendwise.runtime.traversal import LARGEST
from blendwise.runtime.trees import average_trees

VALUES = [*np.arange(-3, 75, 0.5), *[np.nan] * 9, np.inf, -np.inf, 1e300, -1e300]


@functools.cache
def trees(classes, seed, leaves=12):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(size, size=900) for size in (5, 15, 70, 40, 9)]).astype(float)
    y = (X.sum(axis=1) // 9 + X[:, 2] % 3) % classes
    X[rng.random(X.shape) < [0.1, 0, 0.1, 0.1, 0]] = np.nan
    settings = {"min_data_per_group": 3, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
    model = LGBMClassifier(n_estimators=5, num_leaves=leaves, min_child_samples=3, **settings)
    return form_of(model.fit(X, y, categorical_feature=[0, 1, 2]), "predict_proba").steps[0]


def assert_same_bits(ensemble, X):
    X = X[:, ensemble.columns]
    np.testing.assert_array_equal(ensemble._by_node(X), ensemble._in_numpy(X))


@given(classes=st.sampled_from([2, 3]), rows=st.integers(1, 2200), seed=st.integers(0, 99))
def test_traversal_by_node_gives_the_bits_of_numpy(classes, rows, seed):
    ensemble = average_trees([trees(classes, 0), trees(classes, 1, 40)])
    assert_same_bits(ensemble, np.random.default_rng(seed).choice(VALUES, (rows, 5)))


def test_trees_that_never_split_are_traversed():
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(np.zeros((9, 2)), np.arange(9) % 2)
    assert_same_bits(form_of(model, "predict_proba").steps[0], np.ones((40, 2)))


@pytest.mark.parametrize("leaves", [256, 257, 900])
def test_trees_at_the_limits_of_a_byte(leaves):
    """One column has over a thousand thresholds, and rows lie on them and between them."""
    rng = np.random.default_rng(0)
    X = rng.integers(3000, size=(3000, 2)).astype(float)
    X[::9, 0] = np.nan
    settings = {"max_bin": 3000, "min_child_samples": 1, "verbose": -1, "n_jobs": 1}
    model = LGBMRegressor(n_estimators=6, num_leaves=leaves, **settings)
    ensemble = form_of(model.fit(X, rng.normal(size=len(X))), "predict")
    X = np.vstack([X[:500], rng.choice(ensemble.threshold, (500, 2))])
    assert_same_bits(ensemble, X)


@pytest.mark.parametrize("threshold", [-np.inf, -LARGEST, 0, LARGEST, np.inf])
def test_extreme_thresholds_part_gaps_and_infinities_as_numpy_does(threshold):
    ensemble = trees(2, 0)
    is_cut = (ensemble.slot < 0) & (np.arange(len(ensemble.slot)) % 3 > 0)
    sides = np.arange(len(is_cut)) % 2
    extreme = replace(
        ensemble,
        threshold=np.where(is_cut, threshold, ensemble.threshold),
        feature=indices(np.where(is_cut, ensemble.feature // 2 * 2 + sides, ensemble.feature)),
    )
    values = [np.nan, np.inf, -np.inf, LARGEST, -LARGEST, 0, 1, 3]
    assert_same_bits(extreme, np.random.default_rng(0).choice(values, (900, 5)))


def test_a_child_outside_its_tree_is_refused():
    ensemble = trees(2, 0)
    left = ensemble.left.copy()
    left[0] = ensemble.roots[1]
    with pytest.raises(ValueError, match="bad children"):
        replace(ensemble, left=left).width(5)
