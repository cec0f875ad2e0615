"""`blendwise fit`."""

import time
from argparse import Namespace
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from ..estimators.base import BaseBlend
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.wording import counted, quoted
from ..table.prediction_files.file import write_held_out
from ..table.prediction_files.joining import id_keys
from ..training.evaluation import new_rows
from ..training.importance import (
    GLIMPSED_ROWS,
    MOST_COLUMNS,
    MOST_GLIMPSED_COLUMNS,
    SHUFFLED_ROWS,
    importance,
)
from .console import finite, show, tell
from .files import check_outputs, read_options
from .labelled import Labelled
from .new_rows import NewRows, id_like
from .results import scores, scores_text
from .scored_rows import read_scored_rows
from .settings import fitting_seconds, make_estimator, seconds_left
from .table_summary import announce
from .training_table import TrainingTable, read_training_table

TIMED_ROWS = 200
FEW_FOUND = 0.25


def run(args: Namespace) -> None:
    check_outputs([args.table, args.test], [args.out, args.report], args.oof_out)
    training = read_training_table(args)
    model = make_estimator(args, training.target)
    test = _read_test(args, training) if args.test else None
    facts = announce(training, args.json)
    tell(f"{args.test}: {note}" for note in (test.notes if test else ()))

    model.set_params(time_limit=fitting_seconds(args))
    model.fit(training.rows.X, training.target.y, **training.rows.extras)
    model.predictor_.notes["table"] = asdict(training.origin)
    try:
        tested = _score(model, test) if test else None
        _measure_importance(model, test, training, args)
    finally:  # The fit is the costly part, and outlives any trouble with these.
        model.predictor_.save(args.out)
    if args.oof_out:
        _write_held_out(model, training, args.oof_out)
    if args.report:
        from ..report.page import write_report

        write_report(model.predictor_, args.report)
    results = facts | _results(model, tested, args)
    show(results, _text(model, tested, training, args), args.json)


def _read_test(args: Namespace, training: TrainingTable) -> Labelled:
    """Read before training, so that a mistake in it costs no time."""
    schema, origin = training.schema, training.origin
    rows = NewRows(args.test, read_options(args), schema, origin)
    return read_scored_rows(rows, schema, origin, training.target.task)[0]


def _score(model: BaseBlend, test: Labelled) -> Evaluation:
    tested = model.evaluate(test.X, test.y, **test.extras)
    model.predictor_.notes["test"] = finite({"rows": len(test.y), **scores(tested)})
    return tested


def _measure_importance(
    model: BaseBlend, test: Labelled | None, training: TrainingTable, args: Namespace
) -> None:
    """Measure it now, because the report is made from the model file alone."""
    affordable = _affordable_rows(model, training.rows.X, args)
    predictor, columns = model.predictor_, len(model.schema_)
    if test and affordable >= SHUFFLED_ROWS and columns <= MOST_COLUMNS:
        model.importance(test.X, test.y, sample_weight=test.extras.get("sample_weight"))
    elif affordable >= GLIMPSED_ROWS and columns <= MOST_GLIMPSED_COLUMNS:
        weights = training.rows.extras.get("sample_weight")
        rows = new_rows(predictor, training.rows.X, training.target.y, None, weights)
        importance(predictor, rows, glimpse=True)
    elif args.report:
        tell(["The report has no importance of columns: they are too many, or time ran out."])


def _affordable_rows(model: BaseBlend, X: pl.DataFrame, args: Namespace) -> float:
    """How many rows the model can predict in half of the time that is left."""
    if args.time_limit is None or seconds_left(args) <= 0:
        return seconds_left(args)
    started = time.perf_counter()
    rows = len(model.predict(X.head(TIMED_ROWS)))
    return seconds_left(args) / 2 * rows / (time.perf_counter() - started)


def _write_held_out(model: BaseBlend, training: TrainingTable, path: str) -> None:
    order = np.argsort(model.held_out_.rows)
    predictions = {name: each[order] for name, each in model.held_out_.predictions.items()}
    rows = training.rows.positions[model.held_out_.rows[order]]
    write_held_out(path, predictions, rows, training.target.classes, _joinable_ids(training))


def _joinable_ids(training: TrainingTable) -> pl.Series | None:
    """IDs with gaps or repeats could not be joined on, so row numbers take their place."""
    if not (name := training.origin.id or id_like(training.schema)):
        return None
    ids = training.columns.table.written(name)
    keys = id_keys(ids).fill_null("")
    return ids if keys.n_unique() == len(keys) and "" not in keys else None


def _results(model: BaseBlend, tested: Evaluation | None, args: Namespace) -> dict[str, Any]:
    held_out = Evaluation(model.leaderboard_, model.verdict_)
    return {
        **scores(tested or held_out),
        "scored_on": "test" if tested else "held_out",
        "held_out": {"rows": len(model.held_out_.rows), **scores(held_out)},
        "weights": getattr(model, "weights_", None),
        "threshold": getattr(model, "threshold_", None),
        "failures": model.failures_,
        "model": args.out,
        "report": args.report,
        "oof_out": args.oof_out,
    }


def _text(
    model: BaseBlend, tested: Evaluation | None, training: TrainingTable, args: Namespace
) -> str:
    held_out = Evaluation(model.leaderboard_, model.verdict_)
    parts = [scores_text(held_out, counted(len(model.held_out_.rows), "held-out row"))]
    if tested:
        parts.append(scores_text(tested, f"the test rows of {args.test}, which decide"))
    lines = _flagging(model.predictor_, training.target.classes)
    outputs = {"model": args.out, "held-out predictions": args.oof_out, "report": args.report}
    lines += [f"Wrote the {what} to {path}." for what, path in outputs.items() if path]
    return "\n\n".join([*parts, "\n".join(lines)])


def _flagging(predictor: Predictor, classes: list[Any] | None) -> list[str]:
    """For two classes: which one is looked for, and what to do if it is hardly ever predicted."""
    if classes is None or len(classes) != 2:
        return []
    decision, confusion = predictor.decision, predictor.notes["summary"]["confusion"]
    label = classes[decision.positive]
    rule = f"predicted from a probability of {decision.cut:.4g}"
    lines = [f"The positive class is {quoted(label)}, {rule}."]
    found, rows = (confusion[key][decision.positive] for key in ("right", "rows"))
    if decision.threshold is None and found < FEW_FOUND * rows:
        lines.append(
            f"That finds {found / rows:.0%} of its held-out rows. For a list to act on, sort the "
            f"predictions by {quoted(f'proba_{label}')}, or tune the threshold with --metric f1."
        )
    return lines
