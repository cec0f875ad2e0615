"""LightGBM, XGBoost and CatBoost."""

import json
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import treelite

from ...runtime.arrays import Array, floats
from ...runtime.rows import column_names, is_frame
from ...runtime.steps import Step, chain
from .features import Features, pandas_codes
from .models import linked, scaled
from .nodes import NodeTable, treelite_nodes
from .supported import decline_if

LIGHTGBM_LINKS = {
    **dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"
    ),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy", "multiclassova"), "sigmoid"),
    "multiclass": "softmax",
}
XGBOOST_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
CATBOOST_LINKS = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClassOneVsAll"), "sigmoid"),
    "MultiClass": "softmax",
}
# A symmetric tree is written out in full, so deep ones would make a very large form.
MOST_CATBOOST_LEAVES = 2_000_000


def lightgbm_form(model: Any, method: str, features: Features) -> Step:
    booster = model.booster_
    # The text stops at the best round, as `predict` does, and names the objective in one way.
    header = booster.model_to_string(num_iteration=1).partition("\nTree=")[0].splitlines()
    settings = dict(line.partition("=")[::2] for line in header)
    objective, *options = settings.get("objective", "custom").split()
    decline_if("sqrt" in options, "a square root of the target")
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    nodes = treelite_nodes(treelite.frontend.from_lightgbm(booster))
    # LightGBM reads an array of whole numbers in single precision.
    single = isinstance(features.sample, np.ndarray) and features.dtype.kind in "iu"
    trees = nodes.as_step(single_precision=single)
    codes = pandas_codes(features, booster.pandas_categorical or [])
    if method == "decision_function":
        return chain(codes, trees)
    averaged = np.count_nonzero(nodes.output == 0) if "average_output" in settings else 1
    margins = scaled(trees, float(slope / averaged))
    return chain(codes, linked(margins, LIGHTGBM_LINKS.get(objective), method, len(nodes.base)))


def xgboost_form(model: Any, method: str, features: Features) -> Step:
    decline_if(method == "decision_function", "margins")
    decline_if(features.sparse, "XGBoost takes a sparse matrix's zeros for gaps")
    decline_if(model.missing is not None and not np.isnan(model.missing), "a value marks gaps")
    decline_if(model.booster not in (None, "gbtree"), "a booster other than plain trees")
    decline_if(callable(model.objective), "a custom objective")
    booster = model.get_booster()
    rounds = getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1) + 1
    description = json.loads(booster[:rounds].save_raw("json"))
    # treelite refuses the categories' names, which the schema turns into codes.
    categories = description["learner"]["gradient_booster"]["model"].pop("cats", {}).get("enc", [])
    kinds = booster.feature_types or ()
    named = [each for kind, each in zip(kinds, categories, strict=False) if kind == "c"]
    # XGBoost has its own way with negative and fractional codes.
    unnamed = len(named) < kinds.count("c")
    decline_if(unnamed and not features.is_matrix, "categories given as numbers")
    nodes = treelite_nodes(treelite.frontend.from_xgboost_json(json.dumps(description)))
    link = XGBOOST_LINKS.get(description["learner"]["objective"]["name"])
    return chain(
        pandas_codes(features, [_xgboost_categories(each) for each in named]),
        linked(nodes.as_step(single_precision=True), link, method, len(nodes.base)),
    )


def _xgboost_categories(stored: dict[str, Any]) -> list[Any]:
    """Numbers as they are, or texts from their UTF-8 bytes."""
    if "offsets" not in stored:
        return list(stored["values"])
    text = bytes(value % 256 for value in stored["values"])
    return [text[start:end].decode() for start, end in pairwise(stored["offsets"])]


def catboost_form(model: Any, method: str, features: Features) -> Step:
    decline_if(method == "decision_function", "margins")
    features.expect_numbers()
    others = model.get_cat_feature_indices() + model.get_text_feature_indices()
    decline_if(others + model.get_embedding_feature_indices(), "columns that are not numbers")
    if is_frame(features.sample) and model.feature_names_ != list(map(str, range(features.width))):
        names = list(map(str, column_names(features.sample)))
        decline_if(model.feature_names_ != names, "columns that CatBoost finds by name")
    decline_if(model.get_tree_leaf_counts().sum() > MOST_CATBOOST_LEAVES, "too many leaves")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        description = json.loads(path.read_bytes())
    loss = description["model_info"]["params"]["loss_function"]["type"]
    # A regressor's `predict` goes by its own parameters, which one read from a file may lack.
    if method == "predict":
        exponent = model._get_default_prediction_type() == "Exponent"
        decline_if(exponent != (CATBOOST_LINKS.get(loss) == "exp"), "an unusual prediction type")
    nodes = _catboost_nodes(description)
    trees = nodes.as_step(single_precision=True)
    return linked(trees, CATBOOST_LINKS.get(loss), method, len(nodes.base))


def _catboost_nodes(description: dict[str, Any]) -> NodeTable:
    scale, bias = description["scale_and_bias"]
    if "oblivious_trees" in description:
        trees = list(map(_symmetric_tree, description["oblivious_trees"]))
    else:
        trees = list(map(_nested_tree, description["trees"]))
    left, feature, border, values = map(np.concatenate, zip(*trees, strict=True))
    columns = description["features_info"]["float_features"]
    feature = feature.astype(np.intp)
    leaf_values = values.reshape(np.count_nonzero(left < 0), -1) * scale
    return NodeTable(
        sizes=np.array([len(tree[0]) for tree in trees]),
        output=np.zeros(len(trees), np.intp),
        left=left,
        right=left + 1,
        column=np.array([each["flat_feature_index"] for each in columns])[feature],
        threshold=floats(border.astype(np.float32)),
        gaps_left=np.array([each["nan_value_treatment"] != "AsTrue" for each in columns])[feature],
        leaf_values=leaf_values,
        base=np.zeros(leaf_values.shape[1]) + bias,
    )


def _symmetric_tree(tree: dict[str, Any]) -> tuple[Array, Array, Array, Array]:
    """Each node's left child, feature and border, level by level, and the leaves' values."""
    # The first split gives the lowest bit of a leaf's number, so the last is at the root.
    splits = (tree["splits"] or [])[::-1]
    level_sizes = 2 ** np.arange(len(splits) + 1)
    left = 2 * np.arange(level_sizes.sum()) + 1
    left[-level_sizes[-1] :] = -1
    feature = np.repeat([*(split["float_feature_index"] for split in splits), 0], level_sizes)
    border = np.repeat([*(split["border"] for split in splits), 0.0], level_sizes)
    return left, feature, border, floats(tree["leaf_values"])


def _nested_tree(root: dict[str, Any]) -> tuple[Array, Array, Array, Array]:
    """The same for a tree that was grown by depth or by loss."""
    nodes, left, values = [root], [], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        if "split" in node:
            nodes += [node["left"], node["right"]]
        else:
            values.append(node["value"])
    splits = [node.get("split", {}) for node in nodes]
    feature = np.array([split.get("float_feature_index", 0) for split in splits])
    border = floats([split.get("border", 0.0) for split in splits])
    return np.array(left), feature, border, floats(values).ravel()
