"""What any scikit-learn-compatible estimator is, what it takes, and a seeded copy of it."""

from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

METHODS = ("predict_proba", "decision_function", "predict")
THREADED = ("lightgbm", "xgboost", "catboost", "sklearn.ensemble._forest", "sklearn.ensemble._hist")


def last_step(estimator: Any) -> tuple[Any, str]:
    """The estimator at the end of any pipelines, and the prefix that reaches its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def nested(estimator: Any) -> list[Any]:
    """The estimator and all those inside it."""
    inner = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [
        estimator,
        *(each for each in inner if hasattr(each, "fit") and not isinstance(each, type)),
    ]


def library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def classifies(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_tags__") and library(estimator) != "catboost":
        return is_classifier(estimator) or hasattr(estimator, "predict_proba")
    return any(hasattr(estimator, method) for method in METHODS[:2])


def weight_option(estimator: Any) -> str | None:
    """The keyword by which `fit` takes weights, if it does."""
    last, prefix = last_step(estimator)
    inner = getattr(last, "estimator", None) or getattr(last, "regressor", None)
    passes_on = has_fit_parameter(last, "params") or has_fit_parameter(last, "fit_params")
    if has_fit_parameter(last, "sample_weight"):
        return f"{prefix}sample_weight"
    if passes_on and inner is not None and (option := weight_option(inner)):
        return prefix + option
    return None


def seeded(estimator: Any, seed: int, threads: int) -> Any:
    """A fresh copy that has a seed wherever it had none, and uses at most `threads` threads."""
    copy = clone(estimator, safe=False)
    for each in nested(copy):
        options = each.get_params(deep=False) if hasattr(each, "get_params") else {}
        if library(each) == "catboost":
            files = options.get("allow_writing_files", False)
            each.set_params(thread_count=threads, allow_writing_files=files)
            if not {"verbose", "silent", "logging_level", "verbose_eval"} & set(options):
                each.set_params(verbose=False)
            continue
        if options.get("random_state", 0) is None:
            each.set_params(random_state=seed)
        for name in {"n_jobs", "num_threads", "nthread"} & set(options):
            # Only the innermost estimator gets the threads, or their numbers would multiply.
            innermost = len(nested(each)) == 1
            if options[name] not in (None, 1) or (innermost and gains_from_threads(each)):
                each.set_params(**{name: threads if innermost else 1})
        if library(each) == "lightgbm":
            each.set_params(**_lightgbm_defaults(options))
    return copy


def gains_from_threads(estimator: Any) -> bool:
    return type(estimator).__module__.startswith(THREADED)


def _lightgbm_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Quiet, and the same model on any number of threads, unless the user has chosen."""
    defaults: dict[str, Any] = {}
    if not {"verbose", "verbosity"} & set(options):
        defaults["verbose"] = -1
    if not {"deterministic", "force_row_wise", "force_col_wise"} & set(options):
        defaults |= {"deterministic": True, "force_col_wise": True}
    return defaults


def needs_codes(estimator: Any) -> bool:
    """Whether it must be given class codes without gaps. Others get the user's own labels."""
    fussy = any(library(each) == "xgboost" for each in nested(estimator))
    return fussy or not classifies(estimator)
