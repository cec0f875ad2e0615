"""Judge a fitted model on each subgroup of new rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..combine.verdict import Judge, Scored
from ..report.classes import wilson_interval
from ..runtime.arrays import Array
from ..runtime.columns import is_missing
from ..runtime.messages import message, option
from ..runtime.predictor import Predictor
from ..runtime.records import COVERAGE, Evaluation, Measure
from ..table.values.levels import MIN_ROWS
from .evaluation import ScoredRows, evaluate, judged

MAX_SUBGROUPS = 200
# Among more classes, only the commonest get measures of their own.
MAX_MEASURED_CLASSES = 10
BY = option("by=", "--by")


def evaluate_by(predictor: Predictor, rows: ScoredRows, by: Any) -> Evaluation:
    """`by` has a value for each row that `rows` was made from, and gaps are a subgroup too.

    The model keeps the result for its report, less the subgroups that are too small to publish.
    """
    if by is None:
        return evaluate(predictor, rows)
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
        return replace(judged(predictor, judge, blended[positions], each), measures=measures)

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
    totals, sizes = np.bincount(judge.blocks, weights * values), np.bincount(judge.blocks, weights)
    mean = float(totals.sum() / sizes.sum())
    with np.errstate(invalid="ignore", divide="ignore"):
        low, high = Scored(mean, (totals.sum() - totals) / (sizes.sum() - sizes)).interval
    if values.dtype == bool:
        # The jackknife allows for groups and time, but sees no doubt in a share of 0 or 1.
        effective_rows = float(weights.sum() ** 2 / (weights @ weights))
        wilson_low, wilson_high = wilson_interval(mean, effective_rows)
        low, high = max(min(low, wilson_low), 0), min(max(high, wilson_high), 1)
    return Measure(name, mean, (float(low), float(high)), label)
