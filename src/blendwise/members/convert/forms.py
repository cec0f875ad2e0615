"""Replace the estimators inside a step by their array forms, where those prove equal."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ...combine.estimator import library, nested
from ...runtime.arrays import Array, floats, indices, is_sparse
from ...runtime.columns import spelling
from ...runtime.features import Lookup, hash_rows
from ...runtime.foreign import Foreign
from ...runtime.kernels import without_compiling
from ...runtime.neighbors import Neighbors
from ...runtime.schema import Schema, is_frame, take_rows
from ...runtime.steps import Apply, Average, Chain, Finite, Linear, Step, chain, concat, select
from ...runtime.trees import Trees
from . import models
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
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def compiled(step: Step, X: Any, matrix: Any, schema: Schema | None = None) -> Step:
    """`step` as arrays that read `matrix`, or `step` itself if any estimator in it must stay.

    X holds the same rows as the estimators take them. `schema` is what made `matrix` from X.
    """
    if not step.foreign:
        return step
    rows = np.unique(np.linspace(0, matrix.shape[0] - 1, CHECKED_ROWS).astype(int))
    X, matrix = take_rows(X, rows), matrix[rows]
    try:
        with without_compiling():
            return converted(step, lambda foreign: _checked_form(foreign, X, matrix, schema))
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


def _checked_form(step: Foreign, X: Any, matrix: Any, schema: Schema | None) -> Step:
    form = chain(_columns(X, schema), form_of(step.estimator, step.method))
    if is_sparse(matrix):
        form = _for_sparse(form, step.estimator, matrix.shape[1])
    form.width(matrix.shape[1])
    if any(isinstance(each, Neighbors) for each in _steps(form)):
        # An uncompiled search is slow, and one that is wrong is wrong for nearly every row.
        X, matrix = take_rows(X, slice(0, 4)), matrix[:4]
    _check(step, form, X, matrix)
    if not any(isinstance(each, Finite) for each in _steps(form)[:2]) and not is_sparse(matrix):
        _check_gaps(step, form, X, matrix)
    return form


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


def form_of(estimator: Any, method: str) -> Step:
    """Only the libraries' own classes have forms, since a subclass may predict in any way."""
    name = type(estimator).__name__
    if library(estimator) not in ("sklearn", "lightgbm", "xgboost"):
        raise NotImplementedError(name)
    if isinstance(estimator, Pipeline):
        *early, last = (step for _, step in estimator.steps if step not in (None, "passthrough"))
        return chain(*map(_transformer_form, early), form_of(last, method))
    if name == "FrozenEstimator":
        return form_of(estimator.estimator, method)
    if hasattr(estimator, "best_estimator_"):
        return form_of(estimator.best_estimator_, method)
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


def _transformer_form(transformer: Any) -> Step:
    name = type(transformer).__name__
    if library(transformer) == "sklearn" and name in SCALERS:
        return models.scaler_form(transformer)
    if library(transformer) == "sklearn" and name == "SimpleImputer":
        return models.imputer_form(transformer)
    raise NotImplementedError(name)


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
    return parts[0] if len(parts) == 1 else Average(tuple(parts))


def _columns(X: Any, schema: Schema | None) -> Step:
    """From the schema's matrix to the user's columns, with categories under pandas' own codes."""
    if schema is None or schema.numeric:
        return chain()
    if not is_frame(X) or any(c.kind != "number" and c.dtype != "category" for c in schema.columns):
        raise NotImplementedError("columns that only the estimator can read")
    parts: list[Step] = []
    for position, column in enumerate(schema.columns):
        if column.kind == "number":
            parts.append(select([position]))
            continue
        theirs = {spelling(v): code for code, v in enumerate(X.iloc[:, position].cat.categories)}
        one = np.ones((1, 1), np.uint64)
        keys = hash_rows(floats(range(len(column.levels)))[:, None], one).ravel()
        codes = [theirs[column.levels[ours]] for ours in np.argsort(keys)]
        parts.append(
            Lookup(indices([position]), one, np.sort(keys), floats([*codes, np.nan])[:, None])
        )
    return concat(*parts)


def _for_sparse(form: Step, estimator: Any, columns: int) -> Step:
    """Linear models and trees read a sparse matrix as it is, and others a dense copy."""
    if any(library(each) == "xgboost" for each in nested(estimator)):
        raise NotImplementedError("XGBoost takes a sparse matrix's zeros for gaps")
    if isinstance(
        next(step for step in _steps(form) if not isinstance(step, Finite)), Linear | Trees
    ):
        return form
    if columns > 4000:
        raise NotImplementedError("too wide to make dense")
    return chain(select(range(columns)), form)
