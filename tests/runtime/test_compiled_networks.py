from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blendwise.runtime.arrays import indices
from blendwise.runtime.compiled_networks import CompiledNetwork, with_compiled_networks
from blendwise.runtime.dense import Network
from blendwise.runtime.features import Indicators, Ramps, Squash
from blendwise.runtime.kernels import compiling
from blendwise.runtime.steps import Linear, chain, concat

VALUES = [-2, -0.3, 0, 0.7, 1, 2, np.nan, np.inf, -np.inf]


def features(rng):
    """Eleven features of three columns."""
    ramps = Ramps(indices([0, 0, 2, 2, 2]), rng.normal(size=5), rng.random(5), rng.random(5))
    squashed = Squash(indices([2, 0]), np.zeros(2), np.ones(2))
    marks = Indicators(indices([1, 1, 0]), np.array([1, np.nan, 0]))
    return concat(concat(squashed, ramps), marks, Squash(indices([1]), np.ones(1), np.ones(1)))


def network(rng, copies, sizes, gated=False):
    shapes = list(pairwise(sizes))
    shapes[0] = (sizes[0], (1 + gated) * sizes[1])
    weights = [rng.normal(size=(copies, *shape)) for shape in shapes]
    biases = [rng.normal(size=(copies, 1, outputs)) for _, outputs in shapes]
    return Network(tuple(weights), tuple(biases), "relu", gated)


def assert_loop_agrees(step, X):
    compiled = with_compiled_networks(step)
    assert isinstance(compiled, CompiledNetwork)
    with compiling(True):
        np.testing.assert_allclose(compiled(X), step(X), rtol=1e-11, atol=1e-10)


@given(
    rows=st.sampled_from([1, 31, 32, 128, 300]),
    copies=st.integers(1, 3),
    sizes=st.lists(st.integers(1, 21), min_size=1, max_size=4),
    order=st.sampled_from("CF"),
    gated=st.booleans(),
)
def test_the_loop_gives_numpys_outputs(rows, copies, sizes, order, gated):
    rng = np.random.default_rng(rows)
    X = np.asarray(rng.choice(VALUES, (rows, 3)), order=order)
    layers = network(rng, copies, [11, *sizes], gated and len(sizes) > 1)
    assert_loop_agrees(chain(features(rng), layers), X)


@pytest.mark.parametrize("gated", [False, True])
def test_ramps_that_follow_each_other_give_the_same_when_zeros_are_skipped(gated):
    rng = np.random.default_rng(0)
    starts = np.tile(np.arange(-2, 2, 0.2), 3)
    ramps = Ramps(indices(np.arange(60) // 20), starts, np.full(60, 5.0), rng.random(60))
    X = rng.normal(size=(301, 3))
    X[::30, 1] = np.nan
    assert_loop_agrees(chain(ramps, network(rng, 2, [60, 37, 9, 2], gated)), X)


def test_a_gate_multiplies_its_unit():
    weights = np.array([[[1.0, 2.0]]]), np.ones((1, 1, 1))
    step = Network(weights, (np.zeros((1, 1, 2)), np.zeros((1, 1, 1))), "relu", gated=True)
    assert step.width(1) == 1
    assert step(np.array([[3.0], [-3.0]])).tolist() == [[18], [0]]


def test_a_line_takes_over_its_features_too():
    rng = np.random.default_rng(0)
    step = chain(features(rng), Linear(rng.normal(size=(11, 2)), rng.normal(size=2)))
    assert_loop_agrees(step, rng.choice(VALUES, (50, 3)))


@pytest.mark.parametrize("rows", [1, 40])
def test_a_gap_that_reaches_a_network_is_not_hidden(rows):
    step = network(np.random.default_rng(0), 1, [2, 5, 1])
    with compiling(True):
        assert np.isnan(with_compiled_networks(step)(np.tile([1, np.nan], (rows, 1)))).all()
