"""scikit-learn's linear models, networks, support vector machines and neighbours."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ...runtime.arrays import Array, floats, indices
from ...runtime.dense import Coupling, KernelMachine, Network, Votes
from ...runtime.features import Standardise
from ...runtime.neighbors import Neighbors
from ...runtime.rows import is_sparse
from ...runtime.steps import Affine, Apply, Linear, Step, chain
from ...runtime.trees import Trees
from .features import Features, dense
from .supported import NoArrayForm, decline_if

MOST_SVM_WEIGHTS = 20_000_000
# Squared distances are found from squared lengths, and lose digits where those exceed this.
MOST_SCALED_LENGTH = 1e4
# A sum whose terms are this much larger than itself keeps about seven digits.
MOST_CANCELLATION = 1e9
NORMS = {"manhattan": 1, "cityblock": 1, "l1": 1, "euclidean": 2, "l2": 2}
# How many of a model's own points show what its margins or distances are like.
POINTS_TRIED = 500
TIE_TOLERANCE = 1e-9
# With squared lengths this much above squared distances, a distance of 0 still comes out as tiny.
MOST_LENGTH_RATIO = 1e4
# Between copies of a point, our brute search chooses as scikit-learn's does on one thread. On
# more, its choice depends on the batch, so with many copies only its own search agrees with it.
MOST_SHARE_OF_COPIES = 0.01


def linked(margins: Step, link: str | None, method: str, outputs: int) -> Step:
    """Predictions from margins. The link "logistic" is a sigmoid for one, and else a softmax."""
    if link is None:
        raise NoArrayForm("a loss whose link function is not known")
    if link == "logistic":
        link = "sigmoid" if outputs == 1 else "softmax"
    functions = [] if link == "identity" else [link]
    if method == "predict_proba" and outputs == 1:
        functions.append("both_classes")
    return chain(margins, *map(Apply, functions))


def scaled(trees: Trees, factor: float) -> Step:
    if factor == 1:
        return trees
    return chain(trees, Affine(np.full(len(trees.base), factor), np.zeros(len(trees.base))))


def linear_form(model: Any, method: str, features: Features) -> Step:
    features.expect_numbers()
    weights = floats(np.atleast_2d(dense(model.coef_)).T)
    outputs = weights.shape[1]
    line = Linear(weights, np.zeros(outputs) + model.intercept_)
    if method != "predict_proba":
        return line
    decline_if(getattr(model, "loss", "log_loss") != "log_loss", "probabilities of another loss")
    one_versus_rest = type(model).__name__ == "SGDClassifier" and outputs > 1
    return linked(line, "one_versus_rest" if one_versus_rest else "logistic", method, outputs)


def generalised_linear_form(model: Any, method: str, features: Features) -> Step:
    link = {"IdentityLink": "identity", "LogLink": "exp"}.get(type(model._base_loss.link).__name__)
    return linked(linear_form(model, method, features), link, method, outputs=1)


def network_form(model: Any, method: str, features: Features) -> Step:
    features.expect_numbers()
    network = Network(
        tuple(floats(weights)[None] for weights in model.coefs_),
        tuple(floats(biases)[None, None] for biases in model.intercepts_),
        "sigmoid" if model.activation == "logistic" else model.activation,
    )
    link = "sigmoid" if model.out_activation_ == "logistic" else model.out_activation_
    return linked(network, link, method, model.n_outputs_)


def svm_form(model: Any, method: str, features: Features) -> Step:
    features.expect_numbers()
    classes = len(getattr(model, "classes_", ()))
    margins = _svm_margins(model)
    if method == "predict_proba":
        # For two classes scikit-learn turns libsvm's margin round, so that positive is class 1.
        slope = model._probA if classes == 2 else -model._probA
        platt = Affine(floats(slope), floats(-model._probB))
        return chain(margins, platt, Apply("sigmoid"), Coupling(classes, iterated=True))
    if classes > 2 and model.decision_function_shape == "ovr":
        return chain(margins, Votes(classes))
    return margins


def _svm_margins(model: Any) -> Step:
    weights = dense(model.dual_coef_).T
    if len(getattr(model, "classes_", ())) > 2:
        weights = _pair_weights(weights, model.n_support_)
    points, gamma = dense(model.support_vectors_), float(model._gamma)
    if model.kernel == "linear":
        return Linear(floats(points.T @ weights), floats(model.intercept_))
    decline_if(model.kernel not in ("rbf", "poly", "sigmoid"), "a custom kernel")
    centring = []
    if model.kernel == "rbf" and gamma * np.square(points).max(initial=0) > MOST_SCALED_LENGTH:
        centre = np.median(points, axis=0)
        points, centring = points - centre, [Standardise(centre, np.ones(len(centre)))]
    machine = KernelMachine(
        points=floats(points.T),
        weights=floats(weights),
        kernel=model.kernel,
        gamma=gamma,
        offset=0.0 if model.kernel == "rbf" else float(model.coef0),
        degree=model.degree,
    )
    return chain(*centring, machine, Affine(np.ones(weights.shape[1]), floats(model.intercept_)))


def loses_digits(svm: Any) -> bool:
    """Whether a margin is a small difference of huge terms, so that their order decides it."""
    points = dense(svm.support_vectors_)
    longest = np.square(points).sum(axis=1).max(initial=0)
    largest_similarity = 1.0
    if svm.kernel == "linear":
        largest_similarity = longest
    elif svm.kernel == "poly":
        largest_similarity = (svm._gamma * longest + abs(svm.coef0)) ** svm.degree
    terms = largest_similarity * np.abs(dense(svm.dual_coef_)).sum(axis=1).max()
    margins = _svm_margins(svm)(points[:POINTS_TRIED])
    return bool(terms > MOST_CANCELLATION * np.abs(margins).max(initial=0))


def _pair_weights(packed: Array, counts: Array) -> Array:
    """libsvm keeps K-1 weights for each point. This gives it one for each pair of classes."""
    pairs = list(combinations(range(len(counts)), 2))
    decline_if(len(pairs) * len(packed) > MOST_SVM_WEIGHTS, "too many pairs of classes")
    owner = np.repeat(np.arange(len(counts)), counts)
    weights = np.zeros((len(packed), len(pairs)))
    for pair, (first, second) in enumerate(pairs):
        weights[owner == first, pair] = packed[owner == first, second - 1]
        weights[owner == second, pair] = packed[owner == second, first]
    return weights


def neighbors_form(model: Any, method: str, features: Features) -> Step:
    features.expect_numbers()
    decline_if(model.effective_metric_ not in NORMS, "a metric other than the 1-norm and 2-norm")
    decline_if(model._fit_method == "ball_tree", "a ball tree, which settles ties in its own order")
    decline_if(callable(model.weights), "custom weights")
    decline_if(features.sparse or is_sparse(model._fit_X), "sparse points")
    points = floats(model._fit_X)
    targets = np.eye(len(model.classes_))[model._y] if method == "predict_proba" else model._y
    order, starts, ends = np.arange(len(points)), [0], [len(points)]
    bounds = np.zeros((2, 1, points.shape[1]))
    if model._fit_method != "brute":
        _, order, nodes, bounds = model._tree.get_arrays()
        starts, ends = nodes["idx_start"], nodes["idx_end"]
        if len(nodes) == 1:
            # One node alone would be searched by matrix products, which round in another way.
            starts, ends, bounds = (
                [0, 0, 0],
                [len(points), len(points), 0],
                bounds.repeat(3, axis=1),
            )
    return Neighbors(
        points=points[order],
        targets=floats(targets).reshape(len(points), -1)[order],
        starts=indices(starts),
        ends=indices(ends),
        bounds=floats(bounds),
        k=int(model.n_neighbors),
        norm=NORMS[model.effective_metric_],
        by_distance=model.weights == "distance",
    )


def has_ties(neighbors: Any) -> bool:
    """Whether a kNN model's points are so laid out that a row can be equally near to two.

    Copies of a point matter only if their targets differ. Other ties come from points on a grid,
    which shows among the neighbours of the points themselves.
    """
    examples = np.unique(np.column_stack([floats(neighbors._fit_X), neighbors._y]), axis=0)
    points, norm = examples[:, :-1], NORMS[neighbors.effective_metric_]
    is_copy = np.append(False, (points[1:] == points[:-1]).all(axis=1))
    same_order = neighbors._fit_method == "brute" and neighbors._fit_X.dtype.kind == "f"
    if is_copy.mean() > (MOST_SHARE_OF_COPIES if same_order else 0):
        return True
    points = points[~is_copy]
    tried = points[:: len(points) // POINTS_TRIED + 1]
    count = min(2 * neighbors.n_neighbors + 2, len(points))
    search = NearestNeighbors(n_neighbors=count, p=norm, algorithm="brute").fit(points)
    nearest = search.kneighbors(tried, return_distance=False)
    distances = [np.linalg.norm(points[each] - tried, norm, axis=1) for each in nearest.T]
    ordered = np.sort(distances, axis=0)
    # Squared distances come from squared lengths, so far from the origin all of them are blurred.
    is_blurred = np.square(points).sum(axis=1).max() > MOST_LENGTH_RATIO * np.median(ordered) ** 2
    has_equal = np.isclose(ordered[1:], ordered[:-1], rtol=TIE_TOLERANCE, atol=0).any()
    return bool(has_equal or (is_blurred and norm == 2))
