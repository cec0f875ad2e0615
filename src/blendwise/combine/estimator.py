"""Any scikit-learn estimator as a step, and as the combiner."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..runtime.arrays import Array, floats, indices
from ..runtime.features import Indicators
from ..runtime.foreign import Foreign
from ..runtime.steps import Affine, Apply, Clip, Linear, Quantiles, Step, chain
from ..task.target import Task
from .combiners import capped
from .sample import Combiner, Sample

METHODS = ("predict_proba", "decision_function", "predict")
THREADED = ("lightgbm", "xgboost", "catboost", "sklearn.ensemble._forest", "sklearn.ensemble._hist")
# The margin of a class that a model never saw: far below any that it gives.
UNKNOWN_CLASS_MARGIN = -10.0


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


def as_step(task: Task, model: Any, method: str, known: Array) -> Step:
    """A fitted model's `method`, in the task's columns. `known` are its classes' codes."""
    if not task.n_classes or not classifies(model):
        return Foreign(model, "predict", 1)
    if method == "predict":
        codes = Quantiles(floats(known))
        position = Affine(floats([1 / max(len(known) - 1, 1)]), np.zeros(1))
        whole = np.array_equal(known, np.arange(len(known)))
        return chain(
            Foreign(model, method, 1), *(() if whole else (position, codes, Apply("round")))
        )
    if method == "predict_proba":
        return chain(Foreign(model, method, len(known)), task.aligned(known))
    if len(known) > 2:
        return chain(Foreign(model, method, len(known)), task.aligned(known, UNKNOWN_CLASS_MARGIN))
    if task.kind == "binary":
        return Foreign(model, method, 1)
    sides = Linear(floats([[-0.5, 0.5]]), np.zeros(2))
    return chain(Foreign(model, method, 1), sides, task.aligned(known, UNKNOWN_CLASS_MARGIN))


def certain(task: Task) -> Step:
    """From an estimate of the class code to a probability of 1 for the nearest class."""
    codes = floats(np.arange(task.n_classes)[-task.width :])
    marks = Indicators(indices(np.zeros(task.width)), codes)
    return chain(Apply("round"), Clip(0.0, task.n_classes - 1.0), marks)


def what_it_gives(estimator: Any, task: Task) -> str:
    """ "margins" or "labels" for a classifier's combiner that has no probabilities."""
    if not task.n_classes or hasattr(estimator, "predict_proba"):
        return ""
    return "margins" if hasattr(estimator, "decision_function") else "labels"


def fit_estimator(sample: Sample, most: int | None, estimator: Any) -> Combiner:
    task, members = sample.task, capped(sample, most)
    model = clone(estimator, safe=False)
    option = None if sample.weights is None else weight_option(model)
    if sample.weights is not None and option is None and sample.rows is None:
        warnings.warn("The combiner takes no sample_weight, so it is fitted without.", stacklevel=2)
    known, y = np.unique(sample.y, return_inverse=True)
    if not (classifies(model) and needs_codes(model)):
        y = task.labels(sample.y) if classifies(model) else sample.y
    model.fit(sample.inputs(members, True), y, **({option: sample.weights} if option else {}))
    gives = what_it_gives(model, task)
    method = {"": "predict_proba", "margins": "decision_function", "labels": "predict"}[gives]
    step = as_step(task, model, method, known)
    if gives:
        step = chain(step, task.inverse_link if gives == "margins" else certain(task))
    return Combiner(tuple(members), step, None, model, gives)


def as_scoring(scoring: Any, combiner: Any, task: Task) -> Any:
    """Log loss cannot judge a combiner that has no probabilities, so its default is accuracy."""
    without = combiner is not None and what_it_gives(combiner, task)
    return "accuracy" if scoring is None and without else scoring
