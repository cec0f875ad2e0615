"""Judge a fitted model on new rows: its leaderboard and its verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..combine.verdict import Judge
from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.rows import count_rows, take_rows
from ..splits.layout import Layout, as_groups, as_time
from ..task.metrics import Metric
from ..task.scoring import metric_for
from ..task.target import as_weights, task_for


@dataclass(frozen=True, eq=False)
class ScoredRows:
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
) -> ScoredRows:
    """Without `scoring`, the metric is the one that the model was fitted for."""
    task = task_for(predictor.classes_ if predictor.classes else None)
    scoring = scoring or predictor.metadata.scoring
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
    return ScoredRows(
        metric_for(scoring, task, predictor.decision.positive), X, codes, weights, layout
    )


def evaluate(predictor: Predictor, rows: ScoredRows) -> Evaluation:
    judge, judged = Judge(rows.metric, rows.y, rows.weights, rows.layout, 0), rows.metric.judged
    blended, each = predictor.with_members(rows.X)
    blend, thresholds = judge(judged(blended, predictor.decision)), predictor.metadata.thresholds
    members = {
        name: judge(judged(each[name], Decision(thresholds.get(name), rows.metric.positive)))
        for name in each
    }
    weights = {name: weight for name, weight in predictor.weights_.items() if name in members}
    verdict = judge.verdict(blend, members, None, predictor.verdict.fell_back)
    return Evaluation(judge.leaderboard(blend, members, weights, {}), verdict)
