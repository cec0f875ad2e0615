"""Weights, groups and other metadata, on their way to the parts of an estimator that take them.

Two ways lead there. A plain estimator or pipeline takes keywords such as `model__sample_weight`.
scikit-learn's metadata routing also reaches into its wrappers, but not every estimator has it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..runtime.arrays import Array
from ..runtime.rows import take_rows
from .inspection import fresh, last_step, library, nested, parameters, predicts

WEIGHTS, GROUPS = "sample_weight", "groups"
GRIDS = ("param_grid", "param_distributions")
ROUTING = {"enable_metadata_routing": True, "enable_metadata_auto_requests": True}


@dataclass(frozen=True, eq=False)
class FitMetadata:
    """Further arguments of `fit`, as given for so many `rows`, of which some are `kept`."""

    values: Mapping[str, Any]
    kept: Array
    rows: int

    def places(self, rows: Array) -> Array:
        """Where these of the kept rows stood in the user's X."""
        if rows.max(initial=0) >= len(self.kept):
            raise ValueError("It cannot be refitted on X_val, for which its input has no values.")
        return self.kept[rows]

    def of(self, rows: Array) -> dict[str, Any]:
        return take_metadata(self.values, self.places(rows), self.rows) if self.values else {}


def take_metadata(metadata: Mapping[str, Any], rows: Array, total: int) -> dict[str, Any]:
    """The metadata of some of `total` rows. What does not have a value for each stays whole."""

    def is_by_row(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        return tuple(shape[:1]) == (total,)

    return {name: take_rows(v, rows) if is_by_row(v) else v for name, v in metadata.items()}


def call_fit(estimator: Any, X: Any, y: Array, metadata: Mapping[str, Any], **own: Any) -> None:
    """Fit with whatever of the metadata it takes, and with its `own` arguments as they are."""
    with passing(estimator, metadata) as arguments:
        estimator.fit(X, y, **arguments, **own)


@contextmanager
def passing(estimator: Any, metadata: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The keywords for the estimator's `fit`, with routing turned on or off to suit them."""
    arguments, routed = _fit_arguments(estimator, metadata)
    with config_context(**ROUTING if routed else {"enable_metadata_routing": False}):
        yield arguments


def _fit_arguments(estimator: Any, metadata: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keywords for the estimator's `fit`, and whether they need routing. May set requests."""
    metadata = {name: value for name, value in metadata.items() if value is not None}
    if WEIGHTS in metadata and not _weights_can_follow(estimator):
        del metadata[WEIGHTS]
    if not metadata:
        return {}, False
    if _needs_routing(estimator) and has_routing(estimator):
        with config_context(**ROUTING):
            request_unset(estimator)
            mapping = MethodMapping().add(caller="fit", callee="fit")
            router = MetadataRouter(owner="blend").add(member=estimator, method_mapping=mapping)
            arguments = router.route_params(caller="fit", params=metadata)["member"]["fit"]
        return dict(arguments), bool(arguments)
    keywords = {_keyword(estimator, name): metadata.get(name) for name in (WEIGHTS, GROUPS)}
    return {key: value for key, value in keywords.items() if key and value is not None}, False


def takes_weights(estimator: Any) -> bool:
    """Whether weights reach the estimator, or its user has said where they go."""
    arguments, _ = _fit_arguments(fresh(estimator), {WEIGHTS: np.ones(1)})
    return bool(arguments) or _has_requests(estimator)


def request_unset(estimator: Any) -> Any:
    """Unless the user has said, models take weights, transformers do not, and all take groups."""
    for part in nested(estimator, frozen=False):
        for method in ("fit", "score"):
            if setter := getattr(part, f"set_{method}_request", None):
                requests = getattr(part._get_metadata_request(), method).requests
                usual = {WEIGHTS: predicts(part), GROUPS: True}
                setter(**{name: v for name, v in usual.items() if requests.get(name, "") is None})
    return estimator


def has_routing(estimator: Any) -> bool:
    """Whether routing can reach all of the estimator. CatBoost and AdaBoost know nothing of it."""
    for part in nested(estimator, frozen=False):
        if has_fit_parameter(part, WEIGHTS) and not hasattr(part, "set_fit_request"):
            return False
    try:
        with config_context(**ROUTING):
            get_routing_for_object(estimator)
    except NotImplementedError:
        return False
    return True


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def _weights_can_follow(estimator: Any) -> bool:
    """A sampler changes the rows out of our sight, and a search may try a model that takes none."""
    parts = list(nested(estimator, frozen=False))
    grids = [parameters(part).get(name) for part in parts for name in GRIDS]
    candidates = [each for each in nested(grids, frozen=False) if predicts(each)]
    return not any(map(is_sampler, parts)) and all(map(takes_weights, candidates))


def _needs_routing(estimator: Any) -> bool:
    wrappers = (
        part
        for part in nested(estimator, frozen=False)
        if library(part) == "sklearn" and not isinstance(part, Pipeline)
    )
    # A ColumnTransformer, which holds only transformers, has nothing to pass on.
    wraps_models = any(predicts(inner) for part in wrappers for inner in nested(parameters(part)))
    return wraps_models or _has_splitter(estimator) or _has_requests(estimator)


def _has_splitter(estimator: Any) -> bool:
    parts = nested(estimator, frozen=False)
    return any(hasattr(parameters(part).get("cv"), "get_n_splits") for part in parts)


def _has_requests(estimator: Any) -> bool:
    return any("_metadata_request" in vars(part) for part in nested(estimator, frozen=False))


def _keyword(estimator: Any, name: str) -> str:
    """The keyword by which `fit` takes weights or groups without routing, if there is one."""
    last, prefix = last_step(estimator)
    if not predicts(last):
        return ""
    is_search = any(hasattr(last, grid) for grid in GRIDS)
    if has_fit_parameter(last, name) or (is_search and name == GROUPS and _has_splitter(last)):
        return prefix + name
    inner = parameters(last).get("estimator", parameters(last).get("regressor"))
    passes_on = has_fit_parameter(last, "params") or has_fit_parameter(last, "fit_params")
    if library(last) == "sklearn":
        passes_on = is_search or hasattr(last, "regressor")
    keyword = _keyword(inner, name) if passes_on and inner is not None else ""
    return keyword and prefix + keyword
