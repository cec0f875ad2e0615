"""Array forms against their estimators, on drawn settings and on rows unlike the training rows.

For a long run, set BLENDWISE_CASES to a range of seeds for each class, such as 0:100.
"""

import os
import warnings

import numpy as np
import pytest
from drawn_estimators import SUPPORTED, Drawer

from blendwise.combine.inspection import METHODS
from blendwise.members.convert.features import with_exact_levels
from blendwise.members.convert.supported import FAMILY_OF_CLASS, NoArrayForm
from blendwise.members.convert.to_arrays import CONTINUOUS, form_of
from blendwise.members.convert.transformers import Table
from blendwise.runtime.foreign import call, copy_of
from blendwise.runtime.kernels import compiling
from blendwise.runtime.rows import is_sparse, take_rows
from blendwise.table.values.infer import infer_schema

SEEDS = range(*map(int, os.environ.get("BLENDWISE_CASES", "0:3").split(":")))
MOST_DRAWS_FOR_A_CASE = 40


def compared(name, seed):
    """Whether the drawn case had a form and an answer to compare. Raises if the two differ."""
    draw = Drawer(name, seed)
    case = draw.case()
    try:
        estimator = case.fitted()
        method = draw.pick(*([m for m in METHODS[:2] if hasattr(estimator, m)] or METHODS[2:]))
        expected = call(estimator, method, copy_of(case.new))
    except Exception:  # The library refuses these settings, or these rows.
        return False
    seen = take_rows(case.X, case.seen)
    schema = with_exact_levels(infer_schema(seen, needs_all=True, quiet=True), seen)
    try:
        form = form_of(estimator, method, Table(seen, schema.encode(schema.accept(seen)), schema))
    except NoArrayForm:
        return False
    if not np.isfinite(expected).all():
        return False
    matrix = schema.encode(schema.accept(case.new))
    assert form.width(matrix.shape[1]) == expected.shape[1]
    slack = np.full(expected.shape, 2e-6 * np.abs(expected).max() + 1e-9)
    if case.model_family in (*CONTINUOUS, "calibration"):
        slack += input_rounding(form, matrix, case)
    np.testing.assert_array_less(np.abs(form(matrix) - expected), slack, err_msg=f"{seed} {case}")
    return True


def input_rounding(form, matrix, case):
    """How far the answer moves when each number moves by a few units in its last place.

    An estimator's own sums are no more exact than that. Trees and neighbours get no such slack.
    """
    dtypes = case.X.dtypes if hasattr(case.X, "dtypes") else [case.X.dtype]
    is_single = any(str(dtype).lower() == "float32" for dtype in dtypes)
    step = 4 * float(np.finfo(np.float32 if is_single else np.float64).eps)
    rows = matrix.toarray() if is_sparse(matrix) else matrix
    # A first column of categories stays as it is.
    columns = np.eye(rows.shape[1])[case.has_category :]
    moves = (form(rows * (1 + step * column)) - form(rows) for column in columns)
    return sum(np.abs(move).max(axis=0) for move in moves)


@pytest.mark.parametrize("name", SUPPORTED)
def test_a_form_gives_its_estimators_answer(name):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), compiling(False):
        for seed in SEEDS:
            draws = ((seed, attempt) for attempt in range(MOST_DRAWS_FOR_A_CASE))
            assert any(compared(name, each) for each in draws)


def test_every_supported_class_exists():
    assert set(SUPPORTED) >= {name for name in FAMILY_OF_CLASS if "CatBoost" not in name}
