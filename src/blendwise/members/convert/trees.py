"""scikit-learn's trees, forests and gradient boosting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import treelite

from ...runtime.arrays import Array
from ...runtime.steps import Step, chain, concat, select
from ...runtime.trees import Trees
from .features import Features
from .models import linked, scaled
from .nodes import CategorySplits, NodeTable, treelite_nodes
from .supported import decline_if
from .transformers import transformers_form

REGRESSION_LINKS = {
    **dict.fromkeys(("squared_error", "absolute_error", "huber", "quantile"), "identity"),
    **dict.fromkeys(("poisson", "gamma"), "exp"),
}


def as_trees(model: treelite.Model, single_precision: bool) -> Trees:
    """The sum of the trees' leaves, before any link function."""
    return treelite_nodes(model).as_step(single_precision=single_precision)


def forest_form(model: Any, method: str, features: Features) -> Step:
    """A forest, or one tree."""
    features.expect_numbers()
    decline_if(model.n_outputs_ > 1, "several targets")
    decline_if(getattr(model, "is_categorical_", None) is not None, "splits by category")
    nodes = sklearn_nodes(getattr(model, "estimators_", [model]))
    if nodes.leaf_values.shape[1] == 2:
        nodes = replace(nodes, leaf_values=nodes.leaf_values[:, 1:], base=np.zeros(1))
    trees = nodes.as_step(single_precision=True)
    return linked(scaled(trees, 1 / len(nodes.sizes)), "identity", method, len(nodes.base))


def gradient_boosting_form(model: Any, method: str, features: Features) -> Step:
    features.expect_numbers()
    decline_if(model.init not in (None, "zero"), "an estimator as the first stage")
    # After early stopping there are fewer rounds than `n_estimators`.
    rounds, outputs = model.estimators_.shape
    nodes = sklearn_nodes(model.estimators_.ravel())
    nodes = replace(
        nodes,
        output=np.tile(np.arange(outputs), rounds),
        leaf_values=nodes.leaf_values * model.learning_rate,
        base=model._raw_predict_init(np.zeros((1, features.width)))[0],
    )
    return _predictions(nodes.as_step(single_precision=True), model.loss, method)


def histogram_boosting_form(model: Any, method: str, features: Features) -> Step:
    rounds = model._predictors
    trees = [tree for each in rounds for tree in each]
    nodes = np.concatenate([tree.nodes for tree in trees])
    is_leaf = nodes["is_leaf"] == 1
    table = NodeTable(
        sizes=np.array([len(tree.nodes) for tree in trees]),
        output=np.tile(np.arange(len(rounds[0])), len(rounds)),
        left=np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        right=nodes["right"],
        column=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        gaps_left=nodes["missing_go_to_left"],
        leaf_values=nodes["value"][is_leaf, None],
        base=model._baseline_prediction.ravel(),
        categories=_category_splits(trees, np.flatnonzero(nodes["is_categorical"] & ~is_leaf)),
    )
    margins = table.as_step(single_precision=False)
    return chain(_own_encoding(model, features), _predictions(margins, model.loss, method))


def _own_encoding(model: Any, features: Features) -> Step:
    """The model puts its categories first, as codes, and takes an unknown one for a gap."""
    if model.is_categorical_ is None:
        features.expect_numbers()
        return chain()
    categories = np.flatnonzero(model.is_categorical_).tolist()
    numbers = np.flatnonzero(~model.is_categorical_).tolist()
    features.take(numbers).expect_numbers()
    encoder = model._preprocessor.named_transformers_["encoder"]
    codes, _ = transformers_form([encoder], features.take(categories))
    return concat(chain(select(categories), codes), select(numbers))


def _category_splits(trees: Sequence[Any], nodes: Array) -> CategorySplits:
    words = []
    for tree in trees:
        splits = tree.nodes[(tree.nodes["is_categorical"] == 1) & (tree.nodes["is_leaf"] == 0)]
        words.append(tree.raw_left_cat_bitsets[splits["bitset_idx"]].astype("<u4"))
    goes_left = np.unpackbits(np.concatenate(words).view(np.uint8), axis=1, bitorder="little")
    return CategorySplits(
        nodes=nodes,
        counts=np.count_nonzero(goes_left, axis=1),
        codes=np.nonzero(goes_left)[1],
        listed_right=np.zeros(len(nodes), bool),
    )


def sklearn_nodes(estimators: Sequence[Any]) -> NodeTable:
    """The nodes of fitted scikit-learn trees, whose leaves are added up."""
    trees = [each.tree_ for each in estimators]

    def every(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    left = every("children_left")
    leaf_values = every("value")[left < 0, 0]
    return NodeTable(
        sizes=np.array([tree.node_count for tree in trees]),
        output=np.zeros(len(trees), np.intp),
        left=left,
        right=every("children_right"),
        column=every("feature"),
        threshold=every("threshold"),
        gaps_left=every("missing_go_to_left"),
        leaf_values=leaf_values,
        base=np.zeros(leaf_values.shape[1]),
    )


def _predictions(margins: Trees, loss: Any, method: str) -> Step:
    outputs = len(margins.base)
    if method == "decision_function":
        return margins
    if loss == "exponential":
        return linked(scaled(margins, 2.0), "sigmoid", method, outputs)
    link = "logistic" if loss == "log_loss" else REGRESSION_LINKS.get(loss)
    return linked(margins, link, method, outputs)
