"""Warnings about a training table that can be fitted, but may mislead."""

import numpy as np

from ..members.base import Data
from ..runtime.messages import message, warn
from ..runtime.wording import quoted
from ..table.values.cells import column_option

# A column is tried as a giveaway on up to so many rows, and only in a table of at least so many.
MOST_ROWS, LEAST_ROWS = 3000, 50
MOST_NAMED = 5


def warn_of_hazards(data: Data) -> None:
    if hazard := data.task.hazard(data.y):
        warn(hazard)
    if not data.schema.needs_all:
        _warn_of_giveaways(data)


def _warn_of_giveaways(data: Data) -> None:
    """Name columns in whose order neighbouring rows nearly always share their target."""
    used = [i for i, column in enumerate(data.schema.described) if not column.left_out]
    if len(data.y) < LEAST_ROWS or len(used) < 2:
        return
    rows = np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS]
    # NumPy sorts contiguous numbers without NaN several times faster.
    columns = np.ascontiguousarray(np.fmin(data.matrix[rows], np.inf).T[used])
    orders = np.argsort(columns, axis=1)
    for column in np.array(used)[data.task.is_nearly_sorted(data.y[rows][orders])][:MOST_NAMED]:
        name = data.schema.names[column]
        fact = f"Column {quoted(name)} alone nearly gives away the target."
        fix = column_option(name, "ignore")
        warn(message(t"{fact} If it is not known at the time of a prediction, use {fix}."))
