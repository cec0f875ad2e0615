"""Replace the estimators inside a step by array forms that give the same answers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from ...combine.inspection import library
from ...runtime.arrays import floats
from ...runtime.foreign import Foreign, OnMatrix, classes_of
from ...runtime.kernels import compiling
from ...runtime.neighbors import Neighbors
from ...runtime.rows import is_sparse, take_rows
from ...runtime.steps import (
    Affine,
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
from . import boosters, models, trees
from .features import Features
from .supported import decline_if, family_of
from .transformers import Table, stages, transformers_form

FORMS: dict[str, Callable[[Any, str, Features], Step]] = {
    "tree": trees.forest_form,
    "forest": trees.forest_form,
    "gradient boosting": trees.gradient_boosting_form,
    "histogram boosting": trees.histogram_boosting_form,
    "lightgbm": boosters.lightgbm_form,
    "xgboost": boosters.xgboost_form,
    "catboost": boosters.catboost_form,
    "linear": models.linear_form,
    "generalised linear": models.generalised_linear_form,
    "svm": models.svm_form,
    "network": models.network_form,
    "neighbors": models.neighbors_form,
}
# In these, a small change of the input makes only a small change of the output.
CONTINUOUS = ("linear", "generalised linear", "svm", "network")
MOST_COLUMNS_MADE_DENSE = 4000
CHECKED_ROWS, CHECKED_ROWS_OF_A_SEARCH = 24, 4
# XGBoost, and scikit-learn on float32 tables, add up in single precision.
TOLERANCE = 1e-5


def compiled(step: Step, table: Table) -> Step:
    """`step` as arrays that read the table's matrix, or itself if any estimator in it must stay."""
    try:
        # A check on a few rows must not make a small fit wait for the compiler.
        with compiling(False):
            return _replaced(step, lambda estimator: _checked_form(estimator, table))
    except Exception:  # NoArrayForm, or whatever another version of a library makes of it.
        return step


def converted(step: Step) -> Step:
    """`step` with its estimators as arrays, for a member that is defined by its form."""
    return _replaced(step, lambda each: form_of(each.estimator, each.method))


def _replaced(step: Step, convert: Callable[[Foreign], Step]) -> Step:
    if isinstance(step, Average):
        return Average(tuple(_replaced(part, convert) for part in step.parts))
    if isinstance(step, Chain):
        return chain(*(_replaced(each, convert) for each in step.steps))
    return convert(step) if isinstance(step, Foreign) else step


def form_of(estimator: Any, method: str, table: Table | None = None) -> Step:
    """The form of a fitted estimator's method, for rows like the table's. Raises `NoArrayForm`.

    Without a table, it reads a matrix of doubles, and may differ where rounding decides.
    """
    if table is None:
        features = Features(np.zeros((1, estimator.n_features_in_)))
        return _form(estimator, method, features, exact=False)
    columns = table.schema.described if table.schema else ()
    features = Features(take_rows(table.X, slice(0, 2)), columns, is_matrix=table.schema is None)
    form = _form(estimator, method, features, exact=True)
    if is_sparse(table.matrix):
        return _for_sparse(form, features.width)
    has_extras = table.matrix.shape[1] > features.width
    return chain(select(range(features.width)), form) if has_extras else form


def _form(estimator: Any, method: str, features: Features, *, exact: bool) -> Step:
    *transformers, model = stages(estimator)
    decline_if(method == "predict" and classes_of(model) is not None, "labels")
    first, features = transformers_form(transformers, features)
    family = family_of(model)
    if family == "calibration":
        return chain(first, _calibrated_form(model, features))
    decline_if(family not in FORMS, f"{type(model).__name__} as a model")
    form = FORMS[family](model, method, features)
    if exact:
        _decline_if_rounding_decides(model, family, _projections(transformers))
    takes_gaps = library(model) != "sklearn" or get_tags(model).input_tags.allow_nan
    return chain(first, form) if takes_gaps else chain(first, Finite(type(model).__name__), form)


def _decline_if_rounding_decides(model: Any, family: str, projections: Sequence[Any]) -> None:
    """A matrix product's last bits depend on the order of its sums, and must not matter."""
    is_single = any(pca.components_.dtype == np.float32 for pca in projections)
    decline_if(is_single and family not in CONTINUOUS, "single-precision PCA before thresholds")
    if family == "svm":
        decline_if(models.loses_digits(model), "margins that are mostly rounding errors")
    if family == "neighbors" and (projections or model._fit_method != "kd_tree"):
        decline_if(models.has_ties(model), "ties that rounding or the number of threads settles")


def _projections(transformers: Sequence[Any]) -> list[Any]:
    """The PCAs among fitted transformers, and in their branches."""
    found = [each for each in transformers if family_of(each) == "pca"]
    for each in transformers:
        for _, branch, columns in getattr(each, "transformers_", ()):
            found += _projections(stages(branch)) if np.size(columns) else []
    return found


def _calibrated_form(model: Any, features: Features) -> Step:
    """Sigmoid calibration of margins, which is scikit-learn's way to an SVC with probabilities."""
    parts = []
    for each in model.calibrated_classifiers_:
        decline_if(each.method != "sigmoid", "calibration other than a sigmoid")
        # Their logits would be calibrated, and rounding decides those near 0 and 1.
        decline_if(hasattr(each.estimator, "predict_proba"), "calibration of probabilities")
        decline_if(list(each.estimator.classes_) != list(each.classes), "a fold lacks a class")
        margins = _form(each.estimator, "decision_function", features, exact=True)
        slopes = floats([-calibrator.a_ for calibrator in each.calibrators])
        shifts = floats([-calibrator.b_ for calibrator in each.calibrators])
        decline_if(margins.width(features.width) != len(slopes), "margins of pairs of classes")
        link = "sigmoid" if len(slopes) == 1 else "one_versus_rest"
        line = chain(margins, Affine(slopes, shifts))
        parts.append(models.linked(line, link, "predict_proba", len(slopes)))
    return average(*parts)


def _for_sparse(form: Step, columns: int) -> Step:
    """Linear models and trees read a sparse matrix as it is, and others a dense copy."""
    first = next(step for step in _steps(form) if not isinstance(step, Finite))
    if isinstance(first, Linear | Trees | Select):
        return form
    decline_if(columns > MOST_COLUMNS_MADE_DENSE, "too wide to make dense")
    return chain(select(range(columns)), form)


def _checked_form(step: Foreign, table: Table) -> Step:
    """The form, after a comparison on a few rows, which guards against a change in a library."""
    if isinstance(step, OnMatrix):
        decline_if(len(step.categories), "categories that CatBoost encodes")
        table = Table(table.matrix, table.matrix)
    form = form_of(step.estimator, step.method, table)
    decline_if(form.width(table.matrix.shape[1]) != step.outputs, "another number of outputs")
    searches = any(isinstance(each, Neighbors) for each in _steps(form))
    count = CHECKED_ROWS_OF_A_SEARCH if searches else CHECKED_ROWS
    rows = np.unique(np.linspace(0, table.matrix.shape[0] - 1, count).astype(int))
    expected = step(take_rows(table.X, rows))
    with np.errstate(all="ignore"):
        error = np.abs(form(table.matrix[rows]) - expected).max()
    decline_if(not error <= TOLERANCE * np.abs(expected).max(), "it differs from the estimator")
    return form


def _steps(form: Step) -> tuple[Step, ...]:
    return form.steps if isinstance(form, Chain) else (form,)
