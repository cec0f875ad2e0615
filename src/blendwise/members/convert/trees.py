"""Tree ensembles of scikit-learn, LightGBM and XGBoost, by way of treelite."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from ...runtime.arrays import Array, floats, indices
from ...runtime.steps import Affine, Apply, Step, chain
from ...runtime.traversal import LARGEST
from ...runtime.trees import Trees

# Codes of treelite's serialization format, version 4.
LEAF, CATEGORICAL = 0, 2
LESS, LESS_OR_EQUAL = 2, 3
ENDINGS = {
    "identity": (),
    "identity_multiclass": (),
    "sigmoid": ("sigmoid",),
    "multiclass_ova": ("sigmoid",),
    "softmax": ("softmax",),
    "exponential": ("exp",),
}


def ensemble_form(estimator: Any, method: str) -> Step:
    """The array form of `predict_proba`, or of a regressor's `predict`."""
    model, single_precision = _imported(estimator)
    header: Any = model.get_header_accessor().get_field
    trees = as_trees(model, single_precision)
    ending = [Apply(name) for name in ENDINGS[header("postprocessor")]]
    scale = header("sigmoid_alpha")[0] if ending and ending[0].function == "sigmoid" else 1.0
    if header("average_tree_output")[0]:
        scale /= np.count_nonzero(trees.output == 0)
    outputs = len(trees.base)
    steps = [
        trees,
        *([Affine(np.full(outputs, float(scale)), np.zeros(outputs))] * bool(scale != 1)),
    ]
    if method == "predict_proba" and outputs == 1:
        ending.append(Apply("both_classes"))
    return chain(*steps, *ending)


def _imported(estimator: Any) -> tuple[treelite.Model, bool]:
    """The model, and whether its library rounds inputs to single precision."""
    if hasattr(estimator, "get_booster"):
        if not np.isnan(estimator.missing):
            raise NotImplementedError("a value other than NaN marks gaps")
        booster = estimator.get_booster()
        rounds = getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1) + 1
        return _from_xgboost(booster[:rounds]), True
    if hasattr(estimator, "booster_"):
        if estimator.get_params().get("zero_as_missing") or estimator.get_params().get(
            "linear_tree"
        ):
            raise NotImplementedError("zeros count as gaps, or leaves are linear")
        return treelite.frontend.from_lightgbm(estimator.booster_), False
    if hasattr(estimator, "tree_"):
        estimator = _forest_of(estimator)
    return treelite.sklearn.import_model(estimator), not type(estimator).__name__.startswith("Hist")


def _from_xgboost(booster: Any) -> treelite.Model:
    if "c" not in (booster.feature_types or ()):
        return treelite.frontend.from_xgboost(booster)
    # treelite refuses the categories' names, and the schema already turns those into codes.
    description = json.loads(booster.save_raw("json"))
    description["learner"]["gradient_booster"]["model"].pop("cats", None)
    return treelite.frontend.from_xgboost_json(json.dumps(description))


def _forest_of(tree: Any) -> Any:
    """treelite takes no lone tree, so it gets a forest of one."""
    forest = (RandomForestClassifier if hasattr(tree, "classes_") else RandomForestRegressor)(1)
    forest.estimators_ = [tree]
    for name in ("n_features_in_", "n_outputs_", "n_classes_", "classes_"):
        if hasattr(tree, name):
            setattr(forest, name, getattr(tree, name))
    return forest


def as_trees(model: treelite.Model, single_precision: bool) -> Trees:
    """The sum of the trees' leaves, before any link function."""
    header: Any = model.get_header_accessor().get_field
    accessors = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]

    def every(name: str) -> Array:
        return np.concatenate([accessor.get_field(name) for accessor in accessors])

    kinds_by_tree = [accessor.get_field("node_type") for accessor in accessors]
    sizes, kinds = np.array([len(each) for each in kinds_by_tree]), np.concatenate(kinds_by_tree)
    firsts, tree_of = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
    inner = np.flatnonzero(kinds != LEAF)
    # Each tree becomes its root, then the two children of each inner node in turn.
    pairs = 2 * np.arange(len(inner)) + tree_of[inner] + 1
    roots = 2 * inner.searchsorted(firsts) + np.arange(len(sizes))
    source = np.empty(2 * len(inner) + len(sizes), np.intp)
    source[roots] = firsts
    source[pairs] = every("cleft")[inner] + firsts[tree_of[inner]]
    source[pairs + 1] = every("cright")[inner] + firsts[tree_of[inner]]
    left = np.zeros(len(kinds), np.intp)
    left[inner] = pairs

    used = every("split_index")[inner]
    columns = np.flatnonzero(np.bincount(used, minlength=1) + (not len(used)))
    feature, gaps_right = np.zeros(len(kinds), np.intp), every("default_left") == 0
    feature[inner] = 2 * columns.searchsorted(used) + (gaps_right & (kinds != CATEGORICAL))[inner]
    slot = np.full(len(kinds), -1)
    values, base = _leaves(every, header, kinds == LEAF, slot)
    levels, sets = _sets(every, kinds == CATEGORICAL, feature // 2, gaps_right, len(columns), slot)
    return Trees(
        columns=indices(columns),
        levels=indices(levels),
        roots=indices(roots),
        output=indices(np.maximum(header("class_id"), 0)),
        feature=indices(feature[source]),
        threshold=_thresholds(every, kinds, gaps_right)[source],
        left=indices(np.where(kinds[source] == LEAF, np.arange(len(source)), left[source])),
        slot=indices(slot[source]),
        sets=sets,
        values=values,
        base=base,
        single_precision=single_precision,
    )


def _thresholds(every: Callable[[str], Array], kinds: Array, gaps_right: Array) -> Array:
    numeric = (kinds != LEAF) & (kinds != CATEGORICAL)
    threshold, test = floats(every("threshold")), every("cmp")
    if not np.isin(test[numeric], (LESS, LESS_OR_EQUAL)).all():
        raise NotImplementedError("an unusual comparison")
    strict = test == LESS
    threshold[strict] = np.nextafter(threshold[strict], -np.inf)
    return np.where(
        numeric, np.where(gaps_right, np.minimum(threshold, LARGEST), threshold), np.inf
    )


def _leaves(
    every: Callable[[str], Array], header: Any, leaves: Array, slot: Array
) -> tuple[Array, Array]:
    """The leaves' values and the base. Fills in the leaves' slots."""
    # treelite's fields are views of its own memory, which goes when its model does.
    width, base = int(header("leaf_vector_shape")[1]), floats(header("base_scores")).copy()
    values = (
        every("leaf_vector").reshape(-1, width) if width > 1 else every("leaf_value")[leaves, None]
    )
    if width == 2:
        values, base, width = values[:, 1:], base[1:], 1
    # Most leaves of a classification forest are pure, and those can share their rows.
    pure = (values.max(axis=1) == 1) & (np.abs(values).sum(axis=1) == 1)
    slot[leaves] = np.where(pure, values.argmax(axis=1), width + (~pure).cumsum() - 1)
    return floats(np.concatenate([np.eye(width), values[~pure]])), base


def _sets(
    every: Callable[[str], Array],
    nodes: Array,
    column: Array,
    gaps_right: Array,
    columns: int,
    slot: Array,
) -> tuple[Array, Array]:
    """Each column's number of levels and the categorical nodes' bits. Fills in their slots."""
    levels = np.zeros(columns, np.intp)
    if not nodes.any():
        return levels, np.empty(0, np.uint8)
    listed = every("category_list").astype(np.intp)
    lengths = (every("category_list_end") - every("category_list_begin")).astype(np.intp)[nodes]
    owner = np.repeat(np.arange(len(lengths)), lengths)
    np.maximum.at(levels, column[nodes][owner], listed + 1)
    sizes = (levels[column[nodes]] + 1) // 8 + 1
    slot[nodes] = starts = sizes.cumsum() - sizes
    listed_right = every("category_list_right_child")[nodes] != 0
    bits = np.repeat(~listed_right, 8 * sizes)
    bits[8 * starts[owner] + listed + 1] = listed_right[owner]
    bits[8 * starts] = gaps_right[nodes]
    return levels, np.packbits(bits, bitorder="little")
