"""Replace the estimators inside a step by their array forms, where those prove equal."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ...combine.inspection import library
from ...runtime.arrays import Array, floats
from ...runtime.foreign import Foreign
from ...runtime.kernels import compiling
from ...runtime.neighbors import Neighbors
from ...runtime.rows import is_sparse, take_rows
from ...runtime.steps import (
    Apply,
    Average,
    Chain,
    Finite,
    Linear,
    Select,
    Step,
    average,
    chain,
    select,
)
from ...runtime.trees import Trees
from . import models
from .transformers import Table, features_form, stages
from .trees import ensemble_form

CHECKED_ROWS = 24
# XGBoost, and scikit-learn on float32 tables, compute in single precision.
TOLERANCE = 1e-5

FORMS: dict[Callable[[Any, str], Step], tuple[str, ...]] = {
    ensemble_form: (
        *("RandomForest", "ExtraTrees", "DecisionTree", "ExtraTree"),
        *("GradientBoosting", "HistGradientBoosting", "LGBM", "XGB", "XGBRF"),
    ),
    models.svm_form: ("SVC", "SVR", "NuSVC", "NuSVR"),
    models.network_form: ("MLP",),
    models.neighbors_form: ("KNeighbors",),
    models.linear_form: ("LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis"),
}


def compiled(step: Step, table: Table) -> Step:
    """`step` as arrays that read the table's matrix, or itself if any estimator in it must stay."""
    if not step.foreign:
        return step
    try:
        # A check on a few rows must not make a small fit wait for the compiler.
        with compiling(False):
            return converted(step, lambda foreign: _checked_form(foreign, table))
    except Exception:  # Whatever an unusual estimator raises, its own `predict` still serves.
        return step


def converted(step: Step, convert: Callable[[Foreign], Step] | None = None) -> Step:
    """`step` with each estimator replaced by its form, unchecked unless `convert` checks it."""
    if isinstance(step, Average):
        return Average(tuple(converted(part, convert) for part in step.parts))
    if isinstance(step, Chain):
        return chain(converted(step.steps[0], convert), *step.steps[1:])
    assert isinstance(step, Foreign)
    return convert(step) if convert else form_of(step.estimator, step.method)


def _checked_form(step: Foreign, table: Table) -> Step:
    form = form_of(step.estimator, step.method, table)
    rows = np.unique(np.linspace(0, table.matrix.shape[0] - 1, CHECKED_ROWS).astype(int))
    X, matrix = take_rows(table.X, rows), table.matrix[rows]
    *early, model = stages(step.estimator)
    if library(model) == "xgboost" and (is_sparse(X) or any(map(_gives_sparse, early))):
        raise NotImplementedError("XGBoost takes a sparse matrix's zeros for gaps")
    if is_sparse(matrix):
        form = _for_sparse(form, matrix.shape[1])
    form.width(matrix.shape[1])
    if any(isinstance(each, Neighbors) for each in _steps(form)):
        # An uncompiled search is slow, and one that is wrong is wrong for nearly every row.
        X, matrix = take_rows(X, slice(0, 4)), matrix[:4]
    _check(step, form, X, matrix)
    if not any(isinstance(each, Finite) for each in _steps(form)[:2]) and not is_sparse(matrix):
        _check_gaps(step, form, X, matrix)
    return form


def _gives_sparse(transformer: Any) -> bool:
    return getattr(transformer, "sparse_output_", getattr(transformer, "sparse_output", False))


def _check(step: Step, form: Step, X: Any, matrix: Any) -> None:
    expected = step(X)
    with np.errstate(all="ignore"):
        actual = form(matrix)
    limit = TOLERANCE * np.abs(expected).max()
    if actual.shape != expected.shape or not np.abs(actual - expected).max() <= limit:
        raise ValueError("the array form differs from the estimator")


def _check_gaps(step: Step, form: Step, X: Any, matrix: Array) -> None:
    """Gaps must go the same way too, even where the training rows had none."""
    if isinstance(X, np.ndarray) and X.shape == matrix.shape and X.dtype == np.float64:
        gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
        try:
            step(gappy)
        except ValueError:
            return
        _check(step, form, gappy, gappy)


def _steps(form: Step) -> tuple[Step, ...]:
    return form.steps if isinstance(form, Chain) else (form,)


def form_of(estimator: Any, method: str, table: Table | None = None) -> Step:
    """Without a `table`, the estimator must read a matrix of numbers."""
    *transformers, model = stages(estimator)
    return chain(features_form(transformers, table), _model_form(model, method))


def _model_form(estimator: Any, method: str) -> Step:
    """Only the libraries' own classes have forms, since a subclass may predict in any way."""
    name = type(estimator).__name__
    if library(estimator) not in ("sklearn", "lightgbm", "xgboost"):
        raise NotImplementedError(name)
    if name == "CalibratedClassifierCV":
        return _calibrated_form(estimator)
    if method == "predict" and hasattr(estimator, "classes_"):
        raise NotImplementedError("labels")
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    linear = type(estimator).__module__.startswith("sklearn.linear_model")
    [convert] = (
        [models.linear_form] if linear else [f for f, kinds in FORMS.items() if family in kinds]
    )
    form = convert(estimator, method)
    takes_gaps = library(estimator) != "sklearn" or get_tags(estimator).input_tags.allow_nan
    return form if takes_gaps else chain(Finite(name), form)


def _calibrated_form(model: Any) -> Step:
    """Sigmoid calibration of margins, which is scikit-learn's way to an SVC with probabilities."""
    parts = []
    for each in model.calibrated_classifiers_:
        slopes, shifts = floats([(-one.a_, -one.b_) for one in each.calibrators]).T
        line = Linear(np.diag(slopes), floats(shifts))
        ending = Apply("both_classes" if len(slopes) == 1 else "normalise")
        parts.append(
            chain(form_of(each.estimator, "decision_function"), line, Apply("sigmoid"), ending)
        )
    return average(*parts)


def _for_sparse(form: Step, columns: int) -> Step:
    """Linear models and trees read a sparse matrix as it is, and others a dense copy."""
    first = next(step for step in _steps(form) if not isinstance(step, Finite))
    if isinstance(first, Linear | Trees | Select):
        return form
    if columns > 4000:
        raise NotImplementedError("too wide to make dense")
    return chain(select(range(columns)), form)
