"""What any scikit-learn-compatible estimator is made of, and a fresh, seeded copy of it."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

METHODS = ("predict_proba", "decision_function", "predict")
BOOSTER_LIBRARIES = ("lightgbm", "xgboost", "catboost")
THREADED = (*BOOSTER_LIBRARIES, "sklearn.ensemble._forest", "sklearn.ensemble._hist")
SEED_ALIASES = ("random_state", "random_seed", "seed")


def last_step(estimator: Any) -> tuple[Any, str]:
    """The estimator at the end of any pipelines, and the prefix that reaches its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}


def nested(value: Any, *, frozen: bool = True) -> Iterator[Any]:
    """The estimators in `value`: itself, and those among its parameters, a search's grid too.

    Without `frozen`, those that are frozen are left out. All copies share them with the user.
    """
    waiting, seen = [value], {}
    while waiting:
        each = waiting.pop()
        is_left_out = isinstance(each, type) or (isinstance(each, FrozenEstimator) and not frozen)
        if id(each) in seen or is_left_out:
            continue
        seen[id(each)] = each
        if isinstance(each, list | tuple | dict):
            waiting += each.values() if isinstance(each, dict) else each
        elif hasattr(each, "fit"):
            yield each
            waiting += parameters(each).values()


def library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def booster_library(estimator: Any) -> str | None:
    """The booster library that the estimator's class, or one of its bases, comes from."""
    homes = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((home for home in homes if home in BOOSTER_LIBRARIES), None)


def predicts(estimator: Any) -> bool:
    return any(hasattr(estimator, method) for method in METHODS)


def classifies(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_tags__") and library(estimator) != "catboost":
        return is_classifier(estimator) or hasattr(estimator, "predict_proba")
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def is_pairwise(estimator: Any) -> bool:
    """Whether X has a column for each training row, as a precomputed kernel does."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def needs_codes(estimator: Any) -> bool:
    """Whether it must be given class codes without gaps. Others get the user's own labels."""
    has_xgboost = any(booster_library(each) == "xgboost" for each in nested(estimator))
    return has_xgboost or not classifies(estimator)


def gains_from_threads(estimator: Any) -> bool:
    return type(estimator).__module__.startswith(THREADED)


def fresh(value: Any) -> Any:
    """scikit-learn's `clone`, which also works for a CatBoost with a list as a setting."""
    if any(booster_library(each) == "catboost" for each in nested(value, frozen=False)):
        value = copy.deepcopy(value)
        for each in nested(value, frozen=False):
            if booster_library(each) == "catboost":
                _make_clonable(each)
    return clone(value, safe=False)


def _make_clonable(catboost: Any) -> Any:
    """Its `get_params` gives copies, which `clone` takes for a fault. A search clones it again."""
    catboost.__sklearn_clone__ = partial(_cloned_catboost, catboost)
    return catboost


def _cloned_catboost(catboost: Any) -> Any:
    return _make_clonable(type(catboost)(**catboost.get_params()))


def seeded(estimator: Any, seed: int, threads: int) -> Any:
    """A fresh copy that has a seed wherever it had none, and uses at most `threads` threads."""
    twin = fresh(estimator)
    for each in list(nested(twin, frozen=False)):
        given = parameters(each)
        settings = _seed(each, given, seed) | _threads(each, given, threads) | _quiet(each, given)
        if settings:
            each.set_params(**settings)
        splitter: Any = given.get("cv")
        if getattr(splitter, "shuffle", True) and getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed
    return twin


def _seed(estimator: Any, given: dict[str, Any], seed: int) -> dict[str, Any]:
    if any(given.get(name) is not None for name in SEED_ALIASES):
        return {}
    if booster_library(estimator) == "catboost":
        return {"random_seed": seed}
    return {"random_state": seed} if "random_state" in given else {}


def _threads(estimator: Any, given: dict[str, Any], threads: int) -> dict[str, Any]:
    """Only the innermost estimator gets the threads, or their numbers would multiply."""
    if booster_library(estimator) == "catboost":
        return {"thread_count": threads}
    innermost = not list(nested(given))
    return {
        name: threads if innermost else 1
        for name in {"n_jobs", "num_threads", "nthread"} & set(given)
        if given[name] not in (None, 1) or (innermost and gains_from_threads(estimator))
    }


def _quiet(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Unless the user has chosen: no output, no files, and one model on any number of threads."""
    settings: dict[str, Any] = {}
    if booster_library(estimator) == "catboost":
        settings["allow_writing_files"] = given.get("allow_writing_files", False)
        if not {"verbose", "silent", "logging_level", "verbose_eval"} & set(given):
            settings["verbose"] = False
    if library(estimator) == "lightgbm":
        if not {"verbose", "verbosity"} & set(given):
            settings["verbose"] = -1
        if not {"deterministic", "force_row_wise", "force_col_wise"} & set(given):
            settings |= {"deterministic": True, "force_col_wise": True}
    return settings
