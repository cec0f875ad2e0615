"""Any scikit-learn estimator as a step, and as the combiner."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ..runtime.arrays import Array, floats, indices
from ..runtime.features import Indicators
from ..runtime.foreign import Foreign, classes_of, copy_of
from ..runtime.messages import warn
from ..runtime.steps import Affine, Apply, Clip, Linear, Quantiles, Step, chain
from ..task.target import Task
from .combiners import capped
from .inspection import classifies, fresh, needs_codes, seeded
from .routing import WEIGHTS, call_fit, takes_weights
from .sample import Combiner, Recipe, Sample

# The margin of a class that a model never saw: far below any that it gives.
UNKNOWN_CLASS_MARGIN = -10.0


def as_step(task: Task, model: Any, method: str, known: Array) -> Step:
    """A fitted model's `method`, in the task's columns. `known` are its classes' codes."""
    if not task.n_classes or not classifies(model):
        return Foreign(model, "predict", 1)
    if method == "predict":
        return chain(Foreign(model, method, 1), _to_task_codes(known))
    if method == "predict_proba":
        return chain(Foreign(model, method, len(known)), task.aligned(known))
    if len(known) > 2:
        return chain(Foreign(model, method, len(known)), task.aligned(known, UNKNOWN_CLASS_MARGIN))
    if task.n_classes == 2 and known[-1] == 1:
        return Foreign(model, method, 1)
    sides = Linear(floats([[-0.5, 0.5]]), np.zeros(2))
    return chain(Foreign(model, method, 1), sides, task.aligned(known, UNKNOWN_CLASS_MARGIN))


def _to_task_codes(known: Array) -> Step:
    """From a model's own class codes, which have no gaps, to the `known` codes of the task."""
    if np.array_equal(known, np.arange(len(known))):
        return chain()
    position = Affine(floats([1 / max(len(known) - 1, 1)]), np.zeros(1))
    return chain(position, Quantiles(floats(known)), Apply("round"))


def certain(task: Task) -> Step:
    """From an estimate of the class code to a probability of 1 for the nearest class."""
    codes = floats(np.arange(task.n_classes)[-task.width :])
    marks = Indicators(indices(np.zeros(task.width)), codes)
    return chain(Apply("round"), Clip(0.0, task.n_classes - 1.0), marks)


def estimator_recipe(choice: Any, task: Task, most: int | None, seed: int) -> Recipe:
    """`choice` is an estimator, or "logistic", "linear" or "tree"."""
    estimator = _named(choice, task) if isinstance(choice, str) else choice
    if not task.n_classes and classifies(estimator):
        raise ValueError(f"final_estimator must be a regressor; got {choice!r}.")
    fit = partial(_fit, most=most, estimator=seeded(estimator, seed, threads=1))
    return Recipe(fit, usual_scoring="accuracy" if _gives(estimator, task) else None)


def _named(name: str, task: Task) -> Any:
    if name == "tree":
        return DecisionTreeClassifier() if task.n_classes else DecisionTreeRegressor()
    if name == "logistic" and not task.n_classes:
        raise ValueError('The combiner "logistic" needs classes. For regression, use "linear".')
    return LogisticRegression(max_iter=1000) if name == "logistic" else LinearRegression()


def _gives(estimator: Any, task: Task) -> str:
    """Empty, unless it is a classifier's combiner and has no probabilities."""
    if not task.n_classes or hasattr(estimator, "predict_proba"):
        return ""
    return "margins" if hasattr(estimator, "decision_function") else "labels"


def _fit(sample: Sample, most: int | None, estimator: Any) -> Combiner:
    task, members = sample.task, capped(sample, most)
    model = fresh(estimator)
    if sample.weights is not None and sample.rows is None and not takes_weights(model):
        warn("The combiner takes no sample_weight, so it is fitted without.")
    known, y = np.unique(sample.y, return_inverse=True)
    if not classifies(model):
        y = sample.y.copy()
    elif not needs_codes(model):
        y = task.labels(sample.y)
    weights = None if sample.weights is None else sample.weights.copy()
    call_fit(model, copy_of(sample.inputs(members, features=True)), y, {WEIGHTS: weights})
    if not needs_codes(model) and (labels := classes_of(model)) is not None:
        known = task.encode(labels)
    gives = _gives(model, task)
    method = {"": "predict_proba", "margins": "decision_function", "labels": "predict"}[gives]
    step = as_step(task, model, method, known)
    if gives:
        step = chain(step, task.inverse_link if gives == "margins" else certain(task))
    return Combiner(tuple(members), step, None, model, gives)
