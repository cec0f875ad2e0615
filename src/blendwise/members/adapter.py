"""Any scikit-learn-compatible estimator as a member."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from ..combine.estimator import as_step
from ..combine.inspection import (
    METHODS,
    booster_library,
    classifies,
    gains_from_threads,
    is_pairwise,
    last_step,
    library,
    needs_codes,
    nested,
    parameters,
    seeded,
)
from ..combine.routing import GROUPS, WEIGHTS, call_fit, is_sampler, takes_weights
from ..runtime.arrays import Array, indices
from ..runtime.dense import Coupling
from ..runtime.foreign import Foreign, classes_of, copy_of
from ..runtime.rows import is_sparse, take_rows
from ..runtime.steps import FLOOR, Affine, Apply, Step, average, chain, select
from ..task.target import Task
from .base import Data, Fit, Learner, Work
from .convert.to_arrays import compiled
from .convert.transformers import Table
from .pipelines import Rows, before_last, fit_before_last
from .raw_tables import MatrixInput, booster_to_prepare, prepare_booster, without_left_out
from .stopping_sets import fit_rounds, fit_stopped, stops_early, without_idle_patience

KNOWN_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost", "blendwise")
# A booster stops on one of so many parts of its training rows, or on the last share of them.
STOPPING_PARTS, STOPPING_SHARE = 8, 0.15
# From so many held-out rows, an SVM's array form predicts them sooner than libsvm does.
ROWS_FOR_SVM_FORM = 200
STORES_ROWS = re.compile(
    r"(Nu)?SV[CR]$|KNeighbors|RadiusNeighbors|KNNImputer|Kernel(Ridge|PCA)|GaussianProcess"
    r"|Nystroem|Label(Propagation|Spreading)"
)
# The slope that makes a probability of an SVM's margin between two classes. Margins of 1 are
# about this sure, and the calibration that follows corrects the rest.
PAIR_SLOPE = 3.5
# Seconds for so many rows of 20 columns and so many trees, and the power of the rows it grows with.
COST_ROWS, COST_TREES = 10_000, 100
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
USUAL_SKLEARN_COST, UNKNOWN_COST = (0.05, 1.0), (1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Fitted:
    """An estimator, the step that calls it, and the same as arrays where that is possible.

    With `own_labels`, it was fitted on the user's labels and not on codes. With a `matrix_input`,
    it was fitted on that and not on the user's rows.
    """

    estimator: Any
    step: Step
    own_labels: bool
    matrix_input: MatrixInput | None = None
    form: Step | None = None


@dataclass(frozen=True, eq=False)
class Adapter(Learner):
    """A user's estimator as a member.

    `method` is the user's `stack_method`. A `prefit` estimator is never fitted again.
    """

    estimator: Any
    method: str = "auto"
    prefit: bool = False
    for_classes: bool = True

    def suited(self, data: Data) -> Learner:
        return replace(self, for_classes=bool(data.task.n_classes))

    @property
    def called(self) -> str:
        """The estimator's method that gives the member's outputs."""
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
        if self.prefit:
            return "none"
        parts = list(nested(self.estimator))
        if any(map(_draws_globally, parts)):
            return "random"
        return "unknown" if any(map(_may_hold_the_gil, parts)) else "none"

    @property
    def stores_rows(self) -> bool:
        """A linear SVM's array form is only its weights."""
        return any(
            STORES_ROWS.match(kind.__name__) and getattr(part, "kernel", "") != "linear"
            for part in nested(self.estimator)
            for kind in type(part).__mro__
        )

    @property
    def takes_weights(self) -> bool:
        """Whether the rows' weights reach it, or it needs none because it is fitted already."""
        if self.prefit:
            return True
        return takes_weights(last_step(self.estimator)[0] if self._resamples else self.estimator)

    @property
    def _resamples(self) -> bool:
        return any(map(is_sampler, before_last(self.estimator)))

    def cost(self, data: Data, rows: int) -> float:
        last = last_step(self.estimator)[0]
        name = type(last).__name__.replace("LinearSV", "")
        usual = USUAL_SKLEARN_COST if library(last) == "sklearn" else UNKNOWN_COST
        seconds, power = next((cost for key, cost in COSTS.items() if key in name), usual)
        trees = getattr(last, "n_estimators", None)
        seconds *= trees / COST_TREES if isinstance(trees, int) else 1
        seconds *= data.task.width if name.startswith(("Hist", "Gradient", "LGBM", "XGB")) else 1
        return 0.0 if self.prefit else seconds * (rows / COST_ROWS) ** power

    def inputs(self, data: Data) -> Table:
        return Table(data.X, data.matrix, data.schema)

    def fit(self, work: Work) -> Fit:
        data, held_out = work.data, work.split.held_out
        table = self.inputs(data)
        fitted, rounds = self._as_given(data.task) if self.prefit else self._trained(work, table)
        is_svm = isinstance(last_step(fitted.estimator)[0], SVC | SVR | NuSVC | NuSVR)
        if work.keep or (is_svm and len(held_out) > ROWS_FOR_SVM_FORM):
            fitted = replace(fitted, form=self.form(fitted.step, data))
        if not len(held_out):
            return Fit(fitted, None, rounds)
        started, step = time.perf_counter(), (is_svm and fitted.form) or fitted.step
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

    def _trained(self, work: Work, table: Table) -> tuple[Fitted, int | None]:
        """A clone that is fitted on the split's training rows, and the round that it stopped at."""
        data, task, train = work.data, work.data.task, work.split.train
        model = seeded(self.estimator, data.seed, work.threads)
        last = last_step(model)[0]
        without_idle_patience(last)
        X, matrix_input = _training_input(model, table, data, train)

        # LightGBM does not encode the labels of its stopping rows.
        stops_on_codes = stops_early(last) and booster_library(last) == "lightgbm"
        own_labels = not task.n_classes or not (stops_on_codes or needs_codes(model))
        y, known = data.y[train], np.empty(0, np.intp)
        if task.n_classes and classifies(model):
            known, codes = np.unique(y, return_inverse=True)
            y = task.labels(y) if own_labels else codes
            if not own_labels:
                _recode_class_weight(last, task.labels(known).tolist())
        calibrates_margins = self.method == "auto" and self.gives == "margins"
        votes = type(last) in (SVC, NuSVC) and len(known) > 2 and not last.break_ties
        by_pairs = calibrates_margins and votes
        if by_pairs:
            last.set_params(decision_function_shape="ovo")

        rounds = self._fit(model, Rows(X, y, _metadata(data, train)), work)
        # CatBoost puts the classes "2" and "10" in the order of their numbers.
        if own_labels and (labels := prefit_labels(model, task)) is not None:
            known = task.encode(labels)
        if by_pairs:
            step = _from_pairs(task, model, known)
        else:
            step = as_step(task, model, self.called, known)
        if matrix_input:
            step = matrix_input.feeding(step)
        return Fitted(model, step, own_labels, matrix_input), rounds

    def _fit(self, model: Any, training: Rows, work: Work) -> int | None:
        """Fit the model in place. If it stops early, return the round at which it did."""
        last = last_step(model)[0]
        has_metadata = any(value is not None for value in training.metadata.values())
        if not stops_early(last) and not (self._resamples and has_metadata):
            call_fit(model, training.X, training.y, training.metadata)
            return None
        stopping = None
        if stops_early(last) and work.rounds is None:
            aside = _stopping_rows(work.data, work.split.train)
            training, stopping = (training.take(np.flatnonzero(each)) for each in (~aside, aside))
        training, stopping = fit_before_last(model, training, stopping)
        if stopping is not None:
            return fit_stopped(last, training, stopping)
        if stops_early(last) and work.rounds is not None:
            fit_rounds(last, training, work.rounds)
        else:
            call_fit(last, training.X, training.y, training.metadata)
        return None


def _training_input(
    model: Any, table: Table, data: Data, train: Array
) -> tuple[Any, MatrixInput | None]:
    """A copy of the training rows for the model, and how they were made, if not by the user."""
    schema = table.schema
    if schema is not None and (booster := booster_to_prepare(model, schema, table.X)) is not None:
        matrix_input = prepare_booster(booster, schema)
        return matrix_input(without_left_out(table.matrix[train], schema)), matrix_input
    if is_pairwise(model):
        columns = _kernel_columns(data, train)
        if not np.array_equal(columns, np.arange(data.schema.width)):
            matrix_input = MatrixInput(select(columns), indices([]))
            return matrix_input(table.matrix[train]), matrix_input
    return copy_of(take_rows(table.X, train)), None


def _kernel_columns(data: Data, train: Array) -> Array:
    """The columns of a precomputed kernel that stand for these training rows."""
    given = data.metadata
    assert given is not None
    if data.schema.width != given.rows or is_sparse(data.matrix):
        raise ValueError(
            f"A precomputed kernel or distance must be a dense, square matrix; X has {given.rows} "
            f"rows and {data.schema.width} columns."
        )
    return given.places(train)


def _metadata(data: Data, rows: Array) -> dict[str, Any]:
    """The weights, the groups, and the further arguments of `fit`, for these rows."""
    usual = {WEIGHTS: data.weights_of(rows), GROUPS: data.layout.take(rows).groups}
    return usual | (data.metadata.of(rows) if data.metadata else {})


def _may_hold_the_gil(estimator: Any) -> bool:
    """scikit-learn's vectorizers split texts in Python."""
    splits_texts = isinstance(estimator, CountVectorizer | HashingVectorizer)
    return splits_texts or library(estimator) not in KNOWN_LIBRARIES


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
    labels = classes_of(estimator)
    if task.classes is None or labels is None:
        return None
    count_from_zero = labels.tolist() == list(range(len(labels)))
    classes_are_words = task.classes.dtype.kind in "OU" and "0" not in task.classes.tolist()
    return None if count_from_zero and classes_are_words else labels


def _stopping_rows(data: Data, rows: Array) -> Array:
    """The last of the rows in time, or else a part that keeps groups whole. No class is lost."""
    parts = data.layout.take(rows).deal(STOPPING_PARTS, data.seed)
    if parts.any():
        aside = parts == parts.max()
    else:
        aside = np.arange(len(rows)) >= (1 - STOPPING_SHARE) * len(rows)
    if data.task.n_classes:
        aside &= np.isin(data.y[rows], data.y[rows[~aside]])
    return aside


def _recode_class_weight(model: Any, labels: list[Any]) -> None:
    if isinstance(given := parameters(model).get("class_weight"), dict):
        by_code = {code: given.get(label, 1) for code, label in enumerate(labels)}
        model.set_params(class_weight=by_code)


def _from_pairs(task: Task, model: Any, known: Array) -> Step:
    """An SVM's usual margins for many classes are mostly votes. Its pairs' margins tell more."""
    pairs = len(known) * (len(known) - 1) // 2
    return chain(
        Foreign(model, "decision_function", pairs),
        Affine(np.full(pairs, PAIR_SLOPE), np.zeros(pairs)),
        Apply("sigmoid"),
        Coupling(len(known), iterated=False),
        Apply("log"),
        task.aligned(known, np.log(FLOOR)),
    )
