"""Any scikit-learn-compatible estimator as a member."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from ..combine.estimator import as_step
from ..combine.inspection import (
    METHODS,
    classifies,
    gains_from_threads,
    last_step,
    library,
    needs_codes,
    nested,
    seeded,
    weight_option,
)
from ..runtime.arrays import Array
from ..runtime.dense import Coupling
from ..runtime.foreign import Foreign
from ..runtime.rows import take_rows
from ..runtime.steps import FLOOR, Affine, Apply, Step, average, chain
from ..task.target import Task
from .base import Data, Fit, Learner, Work
from .convert.to_arrays import compiled
from .convert.transformers import Table
from .stopping_sets import fit_stopped, fix_rounds, stops_early

KNOWN_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost", "blendwise")
STOPPING_PARTS = 8
# The slope that makes a probability of an SVM's margin between two classes. Margins of 1 are
# about this sure, and the calibration that follows corrects the rest.
PAIR_SLOPE = 3.5
# Seconds for 10,000 rows of 20 columns and 100 trees, and the power of the rows it grows with.
COSTS = {
    "SV": (1.2, 2.0),
    "GaussianProcess": (30.0, 2.5),
    "Hist": (0.25, 0.7),
    "GradientBoosting": (5.0, 1.1),
    "RandomForestRegressor": (8.0, 1.15),
    "RandomForest": (2.5, 1.15),
    "ExtraTreesRegressor": (2.5, 1.1),
    "ExtraTrees": (0.7, 1.1),
    "CatBoost": (4.0, 0.6),
    "MLP": (4.0, 1.0),
    "LGBM": (0.15, 0.7),
    "XGB": (0.2, 0.7),
    "KNeighbors": (0.05, 2.0),
}


@dataclass(frozen=True, eq=False)
class Fitted:
    """An estimator, the step that calls it, and the same as arrays where that is possible.

    With `own_labels`, it was fitted on the user's labels and not on codes.
    """

    estimator: Any
    step: Step
    own_labels: bool
    form: Step | None = None


@dataclass(frozen=True, eq=False)
class Adapter(Learner):
    """`method` is as the user's `stack_method`. A `prefit` estimator is never fitted again."""

    estimator: Any
    method: str = "auto"
    prefit: bool = False
    for_classes: bool = True

    def suited(self, data: Data) -> Learner:
        return replace(self, for_classes=bool(data.task.n_classes))

    @property
    def called(self) -> str:
        if not self.for_classes or not classifies(self.estimator):
            return "predict"
        offered = [method for method in METHODS if hasattr(self.estimator, method)]
        return offered[0] if self.method == "auto" else self.method

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        if not self.for_classes or self.called == "predict_proba":
            return "predictions"
        return "labels" if self.called == "predict" and classifies(self.estimator) else "margins"

    @property
    def averages(self) -> bool:
        return False

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        parts = [each for each in nested(self.estimator) if gains_from_threads(each)]
        if any(library(each) == "lightgbm" for each in parts):
            return "global"
        return "own" if parts else "single"

    @property
    def isolation(self) -> Literal["none", "unknown", "random"]:
        parts = list(nested(self.estimator))
        if any(map(_draws_globally, parts)) and not self.prefit:
            return "random"
        known = all(library(each) in KNOWN_LIBRARIES for each in parts)
        return "none" if known or self.prefit else "unknown"

    def cost(self, data: Data, rows: int) -> float:
        last = last_step(self.estimator)[0]
        name = type(last).__name__.replace("LinearSV", "")
        usual = (0.05, 1.0) if library(last) == "sklearn" else (1.0, 1.0)
        seconds, power = next((cost for key, cost in COSTS.items() if key in name), usual)
        trees = getattr(last, "n_estimators", None)
        seconds *= trees / 100 if isinstance(trees, int) else 1
        seconds *= data.task.width if name.startswith(("Hist", "Gradient", "LGBM", "XGB")) else 1
        return 0.0 if self.prefit else seconds * (rows / 10_000) ** power

    def inputs(self, data: Data) -> Table:
        return Table(data.X, data.matrix, data.schema)

    def fit(self, work: Work) -> Fit:
        data, held_out = work.data, work.split.held_out
        table = self.inputs(data)
        fitted, rounds = self._as_given(data.task) if self.prefit else self._trained(work, table.X)
        # An SVM's array form is many times faster than libsvm, and needs no compiling.
        svm = isinstance(last_step(fitted.estimator)[0], SVC | SVR | NuSVC | NuSVR)
        if work.keep or (svm and len(held_out) > 200):
            fitted = replace(fitted, form=self.form(fitted.step, data))
        if not len(held_out):
            return Fit(fitted, None, rounds)
        started, step = time.perf_counter(), (svm and fitted.form) or fitted.step
        outputs = step(take_rows(table.X if step.foreign else table.matrix, held_out))
        return Fit(fitted, outputs, rounds, predict_time=time.perf_counter() - started)

    def form(self, step: Step, data: Data) -> Step:
        return compiled(step, self.inputs(data))

    def assemble(self, data: Data, models: Sequence[Fitted], rows: Array) -> Step:
        forms = [model.form for model in models if model.form and not model.form.foreign]
        return average(*(forms if len(forms) == len(models) else [model.step for model in models]))

    def _as_given(self, task: Task) -> tuple[Fitted, None]:
        labels = prefit_labels(self.estimator, task)
        known = np.arange(task.n_classes) if labels is None else task.encode(labels)
        own_labels = labels is not None or not task.n_classes
        step = as_step(task, self.estimator, self.called, known)
        return Fitted(self.estimator, step, own_labels), None

    def _trained(self, work: Work, X: Any) -> tuple[Fitted, int | None]:
        data, task, rows = work.data, work.data.task, work.split.train
        model = seeded(self.estimator, data.seed, work.threads)
        stops, y, known = stops_early(model), data.y, np.empty(0)
        own_labels = not task.n_classes or not (stops or needs_codes(model))
        if task.n_classes and classifies(model):
            known = np.unique(y[rows])
            y = task.labels(y) if own_labels else known.searchsorted(y)
            if not own_labels:
                _recode_class_weight(last_step(model)[0], task.labels(known).tolist())
        last = last_step(model)[0]
        by_pairs = self.called != self.method and self.gives == "margins" and len(known) > 2
        by_pairs = by_pairs and type(last) in (SVC, NuSVC) and not last.break_ties
        if by_pairs:
            last.set_params(decision_function_shape="ovo")

        def some(rows: Array) -> tuple[Any, Array, Array | None]:
            return take_rows(X, rows), y[rows], data.weights_of(rows)

        rounds = None
        if stops and work.rounds is None:
            aside = _stopping_rows(data, rows)
            rounds = fit_stopped(model, some(rows[~aside]), some(rows[aside]))
        else:
            if stops and work.rounds is not None:
                fix_rounds(model, work.rounds)
            X_train, y_train, weights = some(rows)
            option = None if weights is None else weight_option(model)
            model.fit(X_train, y_train, **({option: weights} if option else {}))
        step = (
            _from_pairs(task, model, known)
            if by_pairs
            else as_step(task, model, self.called, known)
        )
        return Fitted(model, step, own_labels), rounds


def _draws_globally(estimator: Any) -> bool:
    """libsvm and liblinear draw from one generator for the whole process."""
    linear = (
        type(estimator).__name__.startswith("LinearSV")
        or getattr(estimator, "solver", "") == "liblinear"
    )
    return linear or getattr(estimator, "probability", False) is True


def seeds_globally(learner: Learner) -> bool:
    """Every fit of libsvm or liblinear resets that generator, even one that draws nothing."""
    parts = nested(learner.estimator) if isinstance(learner, Adapter) else []
    return any(type(p).__module__.startswith("sklearn.svm") or _draws_globally(p) for p in parts)


def prefit_labels(estimator: Any, task: Task) -> Array | None:
    """A fitted classifier's labels, or None if it has none or was fitted on the task's codes."""
    if task.classes is None or not hasattr(estimator, "classes_"):
        return None
    labels = np.asarray(estimator.classes_)
    codes = labels.tolist() == list(range(len(labels))) and task.classes.dtype.kind in "OU"
    return None if codes and "0" not in task.classes.tolist() else labels


def _stopping_rows(data: Data, rows: Array) -> Array:
    """The last of the rows in time, or else a part that keeps groups whole. No class is lost."""
    parts = data.layout.take(rows).deal(STOPPING_PARTS, data.seed)
    aside = parts == parts.max() if parts.any() else np.arange(len(rows)) >= 0.85 * len(rows)
    if data.task.n_classes:
        aside &= np.isin(data.y[rows], data.y[rows[~aside]])
    return aside


def _recode_class_weight(model: Any, labels: list[Any]) -> None:
    for name in ("class_weight", "class_weights"):
        given = model.get_params().get(name) if hasattr(model, "get_params") else None
        if isinstance(given, dict):
            model.set_params(
                **{name: {code: given.get(label, 1) for code, label in enumerate(labels)}}
            )


def _from_pairs(task: Task, model: Any, known: Array) -> Step:
    """An SVM's usual margins for many classes are mostly votes. Its pairs' margins tell more."""
    pairs = len(known) * (len(known) - 1) // 2
    return chain(
        Foreign(model, "decision_function", pairs),
        Affine(np.full(pairs, PAIR_SLOPE), np.zeros(pairs)),
        Apply("sigmoid"),
        Coupling(len(known), False),
        Apply("log"),
        task.aligned(known, np.log(FLOOR)),
    )
