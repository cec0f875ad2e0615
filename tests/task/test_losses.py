import numpy as np
import pytest

from blendwise.task.losses import loss_for
from blendwise.task.metrics import Objective
from blendwise.task.target import task_for

RNG = np.random.default_rng(0)
TARGETS = {
    "SquaredLoss": (None, RNG.normal(50, 9, 200)),
    "PoissonLoss": (None, RNG.lognormal(3, 1, 200)),
    "LogLoss": (np.arange(2), RNG.integers(2, size=200)),
    "MulticlassLogLoss": (np.arange(3), RNG.integers(3, size=200)),
    "TweedieLoss": (None, RNG.gamma(2, 30, 200) * RNG.integers(2, size=200)),
    "PinballLoss": (None, RNG.lognormal(3, 1, 200)),
}
OBJECTIVES = {"TweedieLoss": Objective(tweedie_power=1.4), "PinballLoss": Objective(quantile=0.8)}


@pytest.fixture(params=TARGETS)
def loss_and_y(request):
    classes, y = TARGETS[request.param]
    loss = loss_for(
        task_for(classes), y, None, OBJECTIVES.get(request.param, Objective()), log_link=True
    )
    assert type(loss).__name__ == request.param
    return loss, y


def test_the_gradient_is_the_slope_of_the_row_losses(loss_and_y):
    loss, y = loss_and_y
    targets = loss.targets(y)
    scores = np.random.default_rng(0).normal(size=targets.shape)
    step = 1e-6 * np.eye(targets.shape[1])[0]
    above, below = (
        loss.row_losses(s, loss.means(s), targets) for s in (scores + step, scores - step)
    )
    gradient = loss.gradient(loss.means(scores), targets)
    np.testing.assert_allclose((above - below)[:, 0] / 2e-6, gradient[:, 0], atol=1e-5)


def test_the_best_constant_predicts_the_weighted_mean_or_quantile(loss_and_y):
    loss, y = loss_and_y
    weights = np.linspace(0.1, 2, len(y))
    score = loss.best_constant(loss.targets(y), weights)[None]
    expected = loss.task.constant(y, weights)
    if level := getattr(loss, "level", None):
        expected = np.quantile(y, level, weights=weights, method="inverted_cdf")
    np.testing.assert_allclose(loss.predict(score)[0], expected, rtol=1e-4)
    np.testing.assert_allclose(loss.predict_from_means(loss.means(score))[0], expected, rtol=1e-4)
