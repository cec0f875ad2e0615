"""Judge a fitted model on new rows: its leaderboard and its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..combine.verdict import Judge
from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.rows import count_rows, take_rows
from ..splits.choice import layout_of_new_rows
from ..splits.layout import Layout, as_groups, as_time
from ..task.metrics import Metric, part
from ..task.scoring import cost_metric, metric_for
from ..task.target import as_weights, task_for


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """New rows with their targets, less those of zero weight. `kept` marks the others."""

    metric: Metric
    X: Any
    y: Array
    weights: Array | None
    layout: Layout
    kept: Array

    def judge(self, positions: Array) -> Judge:
        """The judge of some of the rows."""
        weights, layout = part(self.weights, positions), self.layout.take(positions)
        return Judge(self.metric, self.y[positions], weights, layout, seed=0)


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
    metric = _metric(predictor, scoring)
    X, codes = predictor.schema.accept(X), metric.task.encode(y)
    rows = count_rows(X)
    if rows != len(codes) or not rows:
        raise ValueError(
            f"X has {rows} rows and y has {len(codes)}. They must match, and not be 0."
        )
    weights = as_weights(sample_weight, rows)
    layout = Layout(rows, None, as_groups(groups, rows), as_time(time, rows))
    layout = layout_of_new_rows(predictor.metadata.splits, predictor.schema, X, layout)
    kept = np.ones(rows, bool) if weights is None else weights > 0
    if not kept.all():
        positions = np.flatnonzero(kept)
        X, layout = take_rows(X, positions), layout.take(positions)
    return ScoredRows(metric, X, codes[kept], part(weights, kept), layout, kept)


def _metric(predictor: Predictor, scoring: Any) -> Metric:
    task = task_for(predictor.classes_ if predictor.classes else None)
    metadata, positive = predictor.metadata, predictor.decision.positive
    if scoring is None and metadata.costs is not None:
        costs = {(true, predicted): cost for true, predicted, cost in metadata.costs}
        return cost_metric(costs, task, positive)
    # A file of format 1 names no metric unless the user did.
    usual = "accuracy" if predictor.gives in ("margins", "labels") else None
    return metric_for(scoring or metadata.scoring or usual, task, positive)


def evaluate(predictor: Predictor, rows: ScoredRows) -> Evaluation:
    return judged(predictor, rows.judge(np.arange(len(rows.y))), *predictor.with_members(rows.X))


def judged(
    predictor: Predictor, judge: Judge, blended: Array, by_member: Mapping[str, Array]
) -> Evaluation:
    """The evaluation of the blend's and the members' predictions for the judge's rows."""
    metric, decisions = judge.metric, predictor.metadata.decisions
    likeliest = Decision(positive=metric.positive)
    blend = judge(metric.judged(blended, predictor.decision))
    members = {
        name: judge(metric.judged(predictions, decisions.get(name, likeliest)))
        for name, predictions in by_member.items()
    }
    weights = {name: weight for name, weight in predictor.weights_.items() if name in members}
    verdict = judge.verdict(blend, members, None, predictor.verdict.fell_back)
    return Evaluation(judge.leaderboard(blend, members, weights, {}), verdict, len(blended))
