"""The networks' gradients, gates and calibration."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from blendwise import BlendClassifier, BlendRegressor
from blendwise.members.builtin import stopping
from blendwise.members.builtin.descent import Descent
from blendwise.members.builtin.network import Perceptron
from blendwise.members.presets import MEMBERS
from blendwise.runtime.dense import Network


def alone(kind, learner, X, y, monkeypatch, **options):
    monkeypatch.setitem(MEMBERS, "tried", learner)
    return kind(["tried"], "mean", **{"cv": 3, "n_jobs": 1} | options).fit(X, y)


@pytest.mark.parametrize("gated", [False, True])
def test_the_gradient_is_the_slope_of_the_loss(gated, monkeypatch):
    rng, descents, one_round = np.random.default_rng(0), [], Descent.round
    monkeypatch.setattr(Descent, "round", lambda self: one_round(descents.append(self) or self))
    X = rng.normal(size=(300, 4))
    learner = Perceptron(depth=3, gated=gated, effort=0.2)
    alone(BlendRegressor, learner, X, X[:, 0] * X[:, 1], monkeypatch)
    descent = descents[0]
    batch, targets, shares = descent._next_batch()
    descent._differentiate(batch, targets, shares)

    def loss(values):
        layers = descent._as_layers(values)
        weights = tuple(each[None] for each, _ in layers)
        biases = tuple(each[None, None] for _, each in layers)
        return np.square(Network(weights, biases, "relu", gated)(batch) - targets).sum() / 2

    for _ in range(5):
        step = 1e-7 * rng.normal(size=len(descent.values))
        change = (loss(descent.values + step) - loss(descent.values - step)) / 2
        assert descent.gradient @ step == pytest.approx(change, rel=1e-2)


def test_gates_learn_how_two_categories_act_together(monkeypatch):
    rng = np.random.default_rng(0)
    levels = rng.integers(25, size=(2, 2200))
    tastes, traits = rng.normal(size=(2, 25, 3))
    X = pd.DataFrame({"shop": levels[0], "product": levels[1]}).map("level {}".format)
    y = np.vecdot(tastes[levels[0]], traits[levels[1]])
    model = alone(BlendRegressor, MEMBERS["mlp_deep"], X[:1200], y[:1200], monkeypatch)
    assert root_mean_squared_error(y[1200:], model.predict(X[1200:])) < y.std() / 3


@pytest.mark.parametrize("classes", [2, 3])
def test_a_refit_is_made_as_unsure_as_the_split_models_were(classes, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = (3 * X[:, :classes] + rng.gumbel(size=(3000, classes))).argmax(axis=1)
    # With only this to choose, every model must give nearly the classes' shares.
    monkeypatch.setattr(stopping, "SHARPNESSES", (0.01,))
    for refit in (False, True):
        model = alone(BlendClassifier, Perceptron(), X[:600], y[:600], monkeypatch, refit=refit)
        true_loss = log_loss(y[600:], model.predict_proba(X[600:]))
        assert true_loss == pytest.approx(np.log(classes), rel=0.1)
        assert true_loss == pytest.approx(model.leaderboard_["tried"].score, rel=0.03)


def test_choosing_a_sharpness_does_not_flatter_a_network_on_pure_noise(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), np.arange(400) % 2
    model = alone(BlendClassifier, MEMBERS["mlp_deep"], X, y, monkeypatch, cv=8)
    assert np.log(2) - 0.01 < model.leaderboard_["tried"].score < np.log(2) + 0.03
