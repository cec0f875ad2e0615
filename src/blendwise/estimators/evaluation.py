"""Judge a fitted model on new rows: its leaderboard, its verdict, and which columns it leans on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..combine.verdict import Judge
from ..runtime.arrays import Array, is_sparse
from ..runtime.blend import Decision
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.schema import column_names, count_rows, is_frame, take_rows
from ..splits.layout import Layout, as_groups, as_time
from ..task.metrics import Metric, metric_for, part
from ..task.target import Task, as_weights

# Importance predicts about this many rows in all, and shuffles at most this many columns.
SHUFFLED_ROWS = 60_000
MOST_SHUFFLED_COLUMNS = 5000


@dataclass(frozen=True, eq=False)
class Rows:
    """New rows with their targets, less those of zero weight."""

    metric: Metric
    X: Any
    y: Array
    weights: Array | None
    layout: Layout


def new_rows(
    predictor: Predictor,
    X: Any,
    y: Any,
    scoring: Any,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Rows:
    """Without `scoring`, the metric is the one that the model was fitted for."""
    task = Task(predictor.classes_ if predictor.classes else None)
    scoring = scoring or predictor.notes["scoring"]
    scoring = scoring or ("accuracy" if predictor.gives in ("margins", "labels") else None)
    X, codes = predictor.schema.accept(X), task.encode(y)
    rows = count_rows(X)
    if rows != len(codes) or not rows:
        raise ValueError(
            f"X has {rows} rows and y has {len(codes)}. They must match, and not be 0."
        )
    weights = as_weights(sample_weight, rows)
    layout = Layout(rows, None, as_groups(groups, rows), as_time(time, rows))
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        X, codes, weights, layout = (
            take_rows(X, kept),
            codes[kept],
            weights[kept],
            layout.take(kept),
        )
    return Rows(metric_for(scoring, task, predictor.decision.positive), X, codes, weights, layout)


def evaluate(predictor: Predictor, rows: Rows) -> Evaluation:
    judge, judged = Judge(rows.metric, rows.y, rows.weights, rows.layout, 0), rows.metric.judged
    blend = judge(judged(predictor.blend(rows.X), predictor.decision))
    members = {
        name: judge(
            judged(each, Decision(predictor.notes["thresholds"][name], rows.metric.positive))
        )
        for name, each in predictor.member_predictions(rows.X).items()
    }
    weights = {name: weight for name, weight in predictor.weights_.items() if name in members}
    verdict = judge.verdict(blend, members, None, predictor.verdict.fell_back)
    return Evaluation(judge.leaderboard(blend, members, weights, {}), verdict)


def importance(predictor: Predictor, rows: Rows, budget: int = SHUFFLED_ROWS) -> dict[str, float]:
    """How much worse the score gets when each column is shuffled, largest first."""
    schema, metric, rng = predictor.schema, rows.metric, np.random.default_rng(0)
    positions = [i for i, name in enumerate(schema.names) if name in schema]
    if len(positions) > MOST_SHUFFLED_COLUMNS:
        raise ValueError(
            f"importance takes up to {MOST_SHUFFLED_COLUMNS} columns; there are {len(positions)}."
        )
    size = max(budget // len(positions), 50)
    # A short table is repeated, so that its rows meet several different shuffles.
    chosen = np.tile(rng.permutation(len(rows.y))[:size], int(np.clip(size // len(rows.y), 1, 5)))
    X, y, weights = take_rows(rows.X, chosen), rows.y[chosen], part(rows.weights, chosen)
    encoded = not predictor.foreign
    X = schema.encode(X) if encoded else schema.original(X)
    order = rng.permutation(len(y))

    def loss(table: Any) -> float:
        predictions = predictor.blend_matrix(table) if encoded else predictor.blend(table)
        return metric.loss(y, metric.judged(predictions, predictor.decision), weights)

    usual, rises = loss(X), {}
    for position in positions:
        columns = np.flatnonzero(schema.owners == position) if encoded else np.array([position])
        rises[schema.names[position]] = loss(_shuffled(X, columns, order)) - usual
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _shuffled(X: Any, columns: Array, order: Array) -> Any:
    if is_frame(X):
        label = column_names(X)[columns[0]]
        if not hasattr(X, "iloc"):
            return X.with_columns(X[label][order])
        X = X.copy()
        X[label] = X[label].array[order]
        return X
    if is_sparse(X):
        mask = np.isin(np.arange(X.shape[1]), columns)
        return (X.multiply(~mask) + X[order].multiply(mask)).tocsr()
    X = X.reshape(len(X), -1).copy()
    X[:, columns] = X[np.ix_(order, columns)]
    return X
