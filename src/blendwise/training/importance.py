"""Which columns a fitted model leans on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.metadata import Importance
from ..runtime.originals import as_original
from ..runtime.predictor import Predictor
from ..runtime.rows import is_frame, is_sparse, take_rows
from ..table.frames import with_column_of
from ..task.metrics import rows_of
from .evaluation import ScoredRows

# About this many rows are predicted in all, and this many for a report that was not given any.
SHUFFLED_ROWS, ROWS_FOR_REPORT = 60_000, 6000
MOST_COLUMNS, MOST_COLUMNS_FOR_REPORT = 5000, 300
# Among many columns each gets few rows, which only picks the leaders. Those are measured again.
LEADERS, LEAST_ROWS = 20, 24
# A short table is repeated up to so many times, so that its rows meet several shuffles.
MOST_REPEATS = 5


def importance(
    predictor: Predictor, rows: ScoredRows, on_training_rows: bool = False
) -> dict[str, float]:
    """How much worse the score gets when each column is shuffled, largest first.

    The model keeps the result for its report. Training rows get only a quick look.
    """
    schema, budget = predictor.schema, ROWS_FOR_REPORT if on_training_rows else SHUFFLED_ROWS
    if len(schema) > MOST_COLUMNS:
        raise ValueError(f"importance takes up to {MOST_COLUMNS} columns; there are {len(schema)}.")
    positions = [i for i, name in enumerate(schema.names) if name in schema]
    if len(positions) <= 2 * LEADERS:
        rises = _rises(predictor, rows, positions, budget)
    else:
        rises = _rises(predictor, rows, positions, 2 * budget // 3)
        leaders = sorted(rises, key=lambda position: -abs(rises[position]))[:LEADERS]
        rises |= _rises(predictor, rows, leaders, budget // 3)
    ranked = {schema.names[i]: rises[i] for i in sorted(rises, key=lambda i: -rises[i])}
    predictor.metadata.importance = Importance(ranked, on_training_rows)
    return ranked


def _rises(
    predictor: Predictor, rows: ScoredRows, positions: Sequence[int], budget: int
) -> dict[int, float]:
    """For each column's position, the rise in loss. About `budget` rows are predicted in all."""
    schema, metric, rng = predictor.schema, rows.metric, np.random.default_rng(0)
    chosen, weights = _chosen(rows, max(budget // len(positions), LEAST_ROWS), rng)
    others = np.resize(rng.permutation(len(rows.y)), len(chosen))[rng.permutation(len(chosen))]
    encoded = not predictor.foreign
    X, donors = (
        schema.encode(some) if encoded else as_original(schema, some)
        for some in (take_rows(rows.X, chosen), take_rows(rows.X, others))
    )

    def loss(table: Any) -> float:
        predictions = predictor.blend_matrix(table) if encoded else predictor.blend(table)
        return metric.loss(rows.y[chosen], metric.judged(predictions, predictor.decision), weights)

    def columns(position: int) -> Array:
        return np.flatnonzero(schema.owners == position) if encoded else np.array([position])

    usual = loss(X)
    return {i: loss(_swapped(X, donors, columns(i))) - usual for i in positions}


def _chosen(rows: ScoredRows, size: int, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """Some rows and their weights. A rare class gets its share of the rows, and weighs less."""
    count = len(rows.y)
    if size >= count:
        chosen = np.tile(np.arange(count), min(size // count, MOST_REPEATS))
        return chosen, rows_of(rows.weights, chosen)
    if rows.metric.task.n_classes != 2 or rows.metric.slow:
        chosen = rng.permutation(count)[:size]
        return chosen, rows_of(rows.weights, chosen)
    totals = np.bincount(rows.y)
    chosen = np.argsort(rng.random(count) * totals[rows.y])[:size]
    classes = rows.y[chosen]
    weights = totals[classes] / np.bincount(classes)[classes]
    return chosen, weights if rows.weights is None else weights * rows.weights[chosen]


def _swapped(X: Any, donors: Any, columns: Array) -> Any:
    """X with the donors' values in some columns."""
    if is_frame(X):
        return with_column_of(X, donors, position=columns[0])
    if is_sparse(X):
        mask = np.isin(np.arange(X.shape[1]), columns)
        return (X.multiply(~mask) + donors.multiply(mask)).tocsr()
    X = X.reshape(len(X), -1).copy()
    X[:, columns] = donors.reshape(X.shape)[:, columns]
    return X
