"""The sieve against the plain walk, which the tests of conversion hold to the libraries."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier

from blendwise.members.convert.to_arrays import form_of
from blendwise.runtime.batch_traversal import BY_NODE, batch_layout
from blendwise.runtime.traversal import traverse_in_numpy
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
    X = np.ascontiguousarray(X[:, ensemble.columns])
    walked, sieved = np.zeros((2, len(X), len(ensemble.base)))
    traverse_in_numpy(X, walked, *ensemble._row_layout)
    BY_NODE.run(len(X), True, X, sieved, *batch_layout(ensemble))
    np.testing.assert_array_equal(sieved, walked)


@given(classes=st.sampled_from([2, 3]), rows=st.integers(1, 1100), seed=st.integers(0, 99))
def test_a_sieve_gives_the_bits_of_a_walk(classes, rows, seed):
    ensemble = average_trees([trees(classes, 0), trees(classes, 1, 40)])
    assert_same_bits(ensemble, np.random.default_rng(seed).choice(VALUES, (rows, 5)))


def test_trees_that_never_split_are_sieved():
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(np.zeros((9, 2)), np.arange(9) % 2)
    assert_same_bits(form_of(model, "predict_proba").steps[0], np.ones((40, 2)))


def test_a_child_outside_its_tree_is_refused():
    ensemble = trees(2, 0)
    left = ensemble.left.copy()
    left[0] = ensemble.roots[1]
    with pytest.raises(ValueError, match="bad children"):
        replace(ensemble, left=left).width(5)
