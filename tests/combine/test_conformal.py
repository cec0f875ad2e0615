import numpy as np
import pytest

from blendwise.combine.conformal import fit_intervals, fit_spread


def intervals_for(y, predictions):
    spread = fit_spread(y, predictions, weights=None)
    return fit_intervals(spread, spread.locate(predictions), y, weights=None)


@pytest.mark.parametrize("rows", [9, 19, 40, 150])
def test_the_coverage_holds_at_any_sample_size(rows):
    covered = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        predictions = rng.uniform(1, 5, rows + 200)
        y = predictions * rng.exponential(size=rows + 200)
        intervals = intervals_for(y[:rows], predictions[:rows])
        low, high = intervals.interval(intervals.spread.locate(predictions[rows:]), 0.9).T
        covered.append(np.mean((low <= y[rows:]) & (y[rows:] <= high)))
    assert 0.89 < np.mean(covered) < 0.93


def test_too_few_rows_for_a_coverage_are_named():
    intervals = intervals_for(np.arange(4.0), np.ones(4))
    with pytest.raises(ValueError, match=r"they support is 0\.8"):
        intervals.interval(intervals.spread.locate(np.ones(1)), 0.9)


@pytest.mark.parametrize("y", [np.full(400, 7.0), np.zeros(400), np.arange(400.0)])
def test_exact_predictions_have_no_spread(y):
    intervals = intervals_for(y, y)
    quantiles = intervals.quantiles(intervals.spread.locate(y), [0.1, 0.9])
    np.testing.assert_allclose(quantiles, np.c_[y, y], atol=1e-6)
