"""The stopper, driven by made-up rounds whose errors are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blendwise.members.base import Deadline, Work
from blendwise.members.builtin.stopping import Stopper
from blendwise.splits.plan import Split
from blendwise.training.inputs import FitArguments, prepare
from blendwise.training.settings import Settings

TRAIN, HELD_OUT = np.arange(100), np.arange(100, 300)
TARGETS = np.random.default_rng(0).normal(size=300)
PATIENCE = 3


def stopper(y=TARGETS, *, held_out=HELD_OUT, time=None, sample_weight=None, **work):
    arguments = FitArguments(TARGETS[:, None], y, sample_weight, time=time)
    data = prepare(arguments, Settings(for_classes=False), {}).data
    work = Work(data, Split(TRAIN, held_out), seed=0, **work)
    return Stopper(work, data.loss(TRAIN), patience=PATIENCE, tolerance=0.001)


def trained(stopper, errors):
    """Each round misses the targets by its error, and its model is its number."""
    for number, error in enumerate(errors):
        predictions = (TARGETS[HELD_OUT] + error)[:, None]
        if not stopper.goes_on(predictions.copy, number):
            break
    return stopper.result(stopper.model)


def test_the_best_round_is_kept_and_training_ends_after_the_patience():
    judge = stopper()
    fit = trained(judge, [4, 3, 2, 1, *range(2, 50)])
    assert (fit.model, fit.rounds) == (3, 4)
    assert len(judge.models) == 4 + PATIENCE
    np.testing.assert_allclose(fit.outputs[:, 0], TARGETS[HELD_OUT] + 1)


def test_rounds_that_score_alike_are_averaged():
    fit = trained(stopper(), [1, -1])
    np.testing.assert_allclose(fit.outputs[:, 0], TARGETS[HELD_OUT], atol=1e-9)


def test_gains_under_the_tolerance_do_not_keep_training_going():
    judge = stopper()
    trained(judge, 1 - 1e-6 * np.arange(50))
    assert len(judge.models) == 1 + PATIENCE


@given(row=st.integers(0, 199), seed=st.integers(0, 99), is_dated=st.booleans())
def test_no_row_judges_its_own_prediction(row, seed, is_dated):
    errors = np.random.default_rng(seed).normal(size=(30, 200))
    changed = TARGETS.copy()
    changed[HELD_OUT[row]] += 10
    time = np.arange(300) if is_dated else None
    before, after = (trained(stopper(y, time=time), errors).outputs for y in (TARGETS, changed))
    unchanged = slice(row + 1) if is_dated else row
    np.testing.assert_array_equal(before[unchanged], after[unchanged])


def test_heavy_rows_decide():
    is_even = np.arange(300) % 2 == 0
    errors = [~is_even[HELD_OUT], is_even[HELD_OUT]]
    assert trained(stopper(sample_weight=np.where(is_even, 9, 1)), errors).model == 0
    assert trained(stopper(sample_weight=np.where(is_even, 1, 9)), errors).model == 1


def test_a_refit_runs_the_given_rounds():
    fit = trained(stopper(held_out=HELD_OUT[:0], rounds=7), range(50))
    assert (fit.model, fit.rounds, fit.outputs) == (6, 7, None)


def test_out_of_time_the_first_round_is_kept_and_marked_as_cut_short():
    deadline = Deadline(cancelled=lambda: True)
    assert trained(stopper(deadline=deadline), [3, 2, 1]).rounds == 1
    assert deadline.cut_short


def test_training_that_diverges_fails():
    with pytest.raises(FloatingPointError, match="diverged"):
        trained(stopper(), [1, np.nan])
