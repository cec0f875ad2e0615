"""Judge a fitted model on new rows: its leaderboard and verdict, in all and for each subgroup."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..combine.verdict import Judge, Scored
from ..report.classes import wilson_interval
from ..runtime.arrays import Array
from ..runtime.blend import Decision
from ..runtime.columns import is_missing
from ..runtime.messages import message, option
from ..runtime.predictor import Predictor
from ..runtime.records import COVERAGE, Evaluation, Measure
from ..runtime.rows import count_rows, take_rows
from ..splits.choice import layout_of_new_rows
from ..splits.layout import Layout, as_groups, as_time
from ..table.values.levels import MIN_ROWS
from ..task.metrics import Metric, means_without_each, rows_of
from ..task.scoring import cost_metric, metric_for
from ..task.target import as_weights, task_for

MAX_SUBGROUPS = 200
# Among more classes, only the commonest get measures of their own.
MAX_MEASURED_CLASSES = 10
BY = option("by=", "--by")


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
        weights, layout = rows_of(self.weights, positions), self.layout.take(positions)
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
    """Check new rows for scoring: by `scoring`, or else by the metric of the fit."""
    metric = _metric(predictor, scoring)
    X, codes = predictor.schema.accept(X), metric.task.encode(y)
    rows = count_rows(X)
    if rows != len(codes) or not rows:
        raise ValueError(
            f"X has {rows} rows and y has {len(codes)}. They must match, and not be 0."
        )
    weights = as_weights(sample_weight, rows)
    layout = Layout(rows, groups=as_groups(groups, rows), time=as_time(time, rows))
    layout = layout_of_new_rows(predictor.metadata.splits, predictor.schema, X, layout)
    kept = np.ones(rows, bool) if weights is None else weights > 0
    if not kept.all():
        positions = np.flatnonzero(kept)
        X, layout = take_rows(X, positions), layout.take(positions)
    return ScoredRows(metric, X, codes[kept], rows_of(weights, kept), layout, kept)


def _metric(predictor: Predictor, scoring: Any) -> Metric:
    task = task_for(predictor.classes_ if predictor.classes else None)
    metadata, positive = predictor.metadata, predictor.decision.positive
    if scoring is None and metadata.costs is not None:
        costs = {(true, predicted): cost for true, predicted, cost in metadata.costs}
        return cost_metric(costs, task, positive)
    # A file of format 1 names no metric unless the user did.
    usual = "accuracy" if predictor.gives in ("margins", "labels") else None
    return metric_for(scoring or metadata.scoring or usual, task, positive)


def _evaluation(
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
    verdict = judge.verdict(blend, members, fell_back=predictor.verdict.fell_back)
    return Evaluation(judge.leaderboard(blend, members, weights, {}), verdict, len(blended))


def evaluate(predictor: Predictor, rows: ScoredRows, by: Any = None) -> Evaluation:
    """The evaluation of all rows, and with `by` of each subgroup too.

    `by` has a value for each row that `rows` was made from, and gaps are a subgroup. The model
    keeps the result for its report, less the subgroups that are too small to publish.
    """
    if by is None:
        judge = rows.judge(np.arange(len(rows.y)))
        return _evaluation(predictor, judge, *predictor.with_members(rows.X))
    subgroups, name = _subgroups(by, rows), getattr(by, "name", None)
    blended, members = predictor.with_members(rows.X)
    ratios = _class_ratios if predictor.classes else _error_ratios
    terms = ratios(predictor, rows, blended)

    def evaluated(positions: Array) -> Evaluation:
        judge = rows.judge(positions)
        each = {member: predictions[positions] for member, predictions in members.items()}
        measures = tuple(
            _measure(judge, *key, values[positions], counted[positions])
            for key, (values, counted) in terms.items()
        )
        return replace(_evaluation(predictor, judge, blended[positions], each), measures=measures)

    by_key = {key: evaluated(positions) for key, positions in subgroups.items()}
    whole = replace(evaluated(np.arange(len(rows.y))), by=by_key, by_name=str(name or ""))
    published = {key: each for key, each in whole.subgroups() if each.rows >= MIN_ROWS}
    predictor.metadata.subgroups = replace(whole, by=published)
    return whole


def _subgroups(by: Any, rows: ScoredRows) -> dict[Any, Array]:
    """Each distinct value, in order and with None last, and the positions of its rows."""
    values = np.asarray(by, dtype=object if isinstance(by, list | tuple) else None)
    if values.shape != rows.kept.shape:
        got = f"shape {values.shape}" if values.shape else repr(by)
        raise ValueError(f"by must have one value for each of {len(rows.kept)} rows; got {got}.")
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]")
    positions: dict[Any, list[int]] = {}
    for position, value in enumerate(values[rows.kept].tolist()):
        positions.setdefault(None if is_missing(value) else value, []).append(position)
    if len(positions) > MAX_SUBGROUPS:
        raise ValueError(
            message(
                t"{BY} has {len(positions):,} different values, and the most is {MAX_SUBGROUPS}. "
                t"Put them into bands first."
            )
        )
    ordered = sorted(positions, key=_sort_key)
    return {key: np.array(positions[key]) for key in ordered}


def _sort_key(value: Any) -> tuple[bool, float, str]:
    """Numbers by size, then other values by their text, then the gap."""
    try:
        size = float(value)
    except TypeError, ValueError:
        size = math.inf
    return value is None, size, str(value)


# For each measure's name and class: a value for every row, and whether the row counts in the mean.
type Ratios = dict[tuple[str, str | None], tuple[Array, Array]]


def _class_ratios(predictor: Predictor, rows: ScoredRows, blended: Array) -> Ratios:
    labels = predictor.metadata.file.labels or predictor.classes
    codes = [predictor.decision.positive]
    if len(labels) > 2:
        counts = np.bincount(rows.y, minlength=len(labels))
        codes = sorted(np.argsort(-counts, kind="stable")[:MAX_MEASURED_CLASSES])
    predicted, everyone = predictor.decision.codes(blended), np.ones(len(blended), bool)
    ratios: Ratios = {}
    for code in codes:
        label, flagged, actual = str(labels[code]), predicted == code, rows.y == code
        ratios["flag_rate", label] = flagged, everyone
        ratios["precision", label] = actual, flagged
        ratios["recall", label] = flagged, actual
    return ratios


def _error_ratios(predictor: Predictor, rows: ScoredRows, blended: Array) -> Ratios:
    everyone = np.ones(len(blended), bool)
    ratios: Ratios = {("bias", None): (blended[:, 0] - rows.y, everyone)}
    # A model of very few rows has no interval that wide.
    if predictor.intervals and predictor.intervals.coverages[-1] >= COVERAGE:
        lower, upper = predictor.predict_interval(rows.X, COVERAGE).T
        ratios["coverage", None] = (lower <= rows.y) & (rows.y <= upper), everyone
    return ratios


def _measure(judge: Judge, name: str, label: str | None, values: Array, counted: Array) -> Measure:
    """The weighted mean of the counted values, with its jackknife interval."""
    weights = counted * (1.0 if judge.weights is None else judge.weights / judge.weights.max())
    if not weights.any():
        return Measure(name, math.nan, (math.nan, math.nan), label)
    mean = float(np.average(values, weights=weights))
    low, high = Scored(mean, means_without_each(values, weights, judge.blocks)).interval
    if values.dtype == bool:
        # The jackknife allows for groups and time, but sees no doubt in a share of 0 or 1.
        effective_rows = float(weights.sum() ** 2 / (weights @ weights))
        wilson_low, wilson_high = wilson_interval(mean, effective_rows)
        low, high = max(min(low, wilson_low), 0), min(max(high, wilson_high), 1)
    return Measure(name, mean, (float(low), float(high)), label)
