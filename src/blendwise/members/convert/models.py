"""scikit-learn's linear models, networks, support vector machines and neighbours."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.neighbors import KDTree

from ...runtime.arrays import Array, floats, indices
from ...runtime.dense import Coupling, KernelMachine, Network, Votes
from ...runtime.neighbors import Neighbors
from ...runtime.rows import is_sparse
from ...runtime.steps import Affine, Apply, Linear, Step, chain

MOST_SVM_WEIGHTS = 20_000_000


def dense(values: Any) -> Array:
    return floats(values.toarray() if is_sparse(values) else values)


def _two_classes(*steps: Step) -> Step:
    return chain(*steps, Apply("sigmoid"), Apply("both_classes"))


def linear_form(model: Any, method: str) -> Step:
    weights = floats(np.atleast_2d(dense(model.coef_)).T)
    line = Linear(weights, np.zeros(weights.shape[1]) + model.intercept_)
    name = type(model).__name__
    if method != "predict_proba":
        on_log_scale = (
            name in ("PoissonRegressor", "GammaRegressor") or getattr(model, "power", 0) > 0
        )
        return chain(line, Apply("exp")) if on_log_scale else line
    if getattr(model, "loss", "log_loss") != "log_loss":
        raise NotImplementedError("probabilities of another loss")
    if weights.shape[1] == 1:
        return _two_classes(line)
    if name == "SGDClassifier":
        return chain(line, Apply("sigmoid"), Apply("normalise"))
    return chain(line, Apply("softmax"))


def network_form(model: Any, method: str) -> Step:
    names = {"logistic": "sigmoid"}
    network = Network(
        tuple(floats(weights)[None] for weights in model.coefs_),
        tuple(floats(biases)[None, None] for biases in model.intercepts_),
        names.get(model.activation, model.activation),
    )
    if model.out_activation_ == "logistic":
        return _two_classes(network)
    return chain(network, Apply(model.out_activation_))


def svm_form(model: Any, method: str) -> Step:
    classes = len(getattr(model, "classes_", ()))
    points, weights = dense(model.support_vectors_), dense(model.dual_coef_).T
    if classes > 2:
        weights = _pair_weights(weights, model.n_support_)
    if model.kernel == "linear":
        margins: Step = Linear(floats(points.T @ weights), floats(model.intercept_))
    elif model.kernel in ("rbf", "poly", "sigmoid"):
        offset = 0.0 if model.kernel == "rbf" else float(model.coef0)
        machine = KernelMachine(
            floats(points.T),
            floats(weights),
            model.kernel,
            float(model._gamma),
            offset,
            model.degree,
        )
        margins = chain(machine, Affine(np.ones(weights.shape[1]), floats(model.intercept_)))
    else:
        raise NotImplementedError("a custom kernel")
    if method == "predict_proba":
        # For two classes scikit-learn turns libsvm's margin round, so that positive is class 1.
        slope = model._probA if classes == 2 else -model._probA
        platt = Affine(floats(slope), floats(-model._probB))
        return chain(margins, platt, Apply("sigmoid"), Coupling(classes, True))
    if classes > 2 and model.decision_function_shape == "ovr":
        return chain(margins, Votes(classes))
    return margins


def _pair_weights(packed: Array, counts: Array) -> Array:
    """libsvm keeps K-1 weights for each point. This gives it one for each pair of classes."""
    pairs = list(combinations(range(len(counts)), 2))
    if len(pairs) * len(packed) > MOST_SVM_WEIGHTS:
        raise NotImplementedError("too many pairs of classes")
    owner = np.repeat(np.arange(len(counts)), counts)
    weights = np.zeros((len(packed), len(pairs)))
    for pair, (first, second) in enumerate(pairs):
        weights[owner == first, pair] = packed[owner == first, second - 1]
        weights[owner == second, pair] = packed[owner == second, first]
    return weights


def neighbors_form(model: Any, method: str) -> Step:
    norm = {"manhattan": 1, "euclidean": 2}[model.effective_metric_]
    if callable(model.weights) or is_sparse(model._fit_X):
        raise NotImplementedError("custom weights, or sparse points")
    points = floats(model._fit_X)
    targets = np.eye(len(model.classes_))[model._y] if method == "predict_proba" else model._y
    order, starts, ends = np.arange(len(points)), [0], [len(points)]
    bounds = np.zeros((2, 1, points.shape[1]))
    if model._fit_method != "brute":
        tree = model._tree if model._fit_method == "kd_tree" else KDTree(points, model.leaf_size)
        _, order, nodes, bounds = tree.get_arrays()
        starts, ends = nodes["idx_start"], nodes["idx_end"]
    return Neighbors(
        points[order],
        floats(targets).reshape(len(points), -1)[order],
        indices(starts),
        indices(ends),
        floats(bounds),
        int(model.n_neighbors),
        norm,
        model.weights == "distance",
    )
