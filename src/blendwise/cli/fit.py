"""`blendwise fit`."""

import time
from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl

from ..runtime.messages import message, on_command_line
from ..runtime.metadata import ScoresOnTestRows
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.wording import counted, quoted
from ..table.prediction_files.file import write_held_out
from ..table.prediction_files.joining import id_keys
from ..training.engine import Outcome, fit_blend
from ..training.evaluation import ScoredRows, evaluate, new_rows
from ..training.executors import thread_limit
from ..training.held_out import HeldOut
from ..training.importance import (
    MOST_COLUMNS,
    MOST_COLUMNS_FOR_REPORT,
    ROWS_FOR_REPORT,
    SHUFFLED_ROWS,
    importance,
)
from ..training.inputs import FitArguments
from .console import print_notes, print_results
from .files import check_outputs, read_options
from .new_rows import NewRows, id_like
from .results import scores, scores_text
from .settings import fit_settings, seconds_left, within_time_limit
from .target import LabelledRows, read_scored_rows
from .training_table import TrainingTable, print_summary, read_training_table

# Predicting so many rows shows how many the time limit leaves room for.
TIMED_ROWS = 200
# A default threshold that finds less of the positive class than this gets advice.
LOW_RECALL = 0.25


def run(args: Namespace) -> None:
    check_outputs([args.table, args.test], [args.out, args.report], args.oof_out)
    training = read_training_table(args)
    settings = fit_settings(args, training)
    test = _read_test(args, training) if args.test else None
    facts = print_summary(training, args.json)
    print_notes(message(t"{args.test}: {note}") for note in (test.notes if test else ()))

    arguments = fit_arguments(training)
    outcome = fit_blend(within_time_limit(settings, args), arguments)
    predictor = outcome.predictor
    predictor.metadata.file = training.metadata
    try:
        with thread_limit(args.jobs):
            test_rows = new_rows(predictor, test.X, test.y, None, **test.extras) if test else None
            tested = _score(predictor, test_rows) if test_rows else None
            _measure_importance(predictor, test_rows, arguments, args)
    finally:  # The fit is the costly part, and outlives any trouble with these.
        predictor.save(args.out)
    if args.oof_out:
        _write_held_out(outcome.held_out, training, args.oof_out)
    if args.report:
        from ..report.page import write_report  # Other fits need not wait for Jinja's import.

        write_report(predictor, args.report)
    results = facts | _results(outcome, tested, args)
    print_results(results, _text(outcome, tested, training, args), args.json)


def fit_arguments(training: TrainingTable) -> FitArguments:
    """The table as the engine takes it."""
    rows = training.rows
    return FitArguments(
        rows.X,
        training.target.y,
        **rows.extras,
        schema=training.schema,
        set_aside=training.unused_columns,
    )


def _read_test(args: Namespace, training: TrainingTable) -> LabelledRows:
    """The rows of `--test`. They are read before training, so that a mistake costs no time."""
    schema, metadata = training.schema, training.metadata
    rows = NewRows(args.test, read_options(args), schema, metadata)
    return read_scored_rows(rows, schema, metadata, training.target.task)[0]


def _score(predictor: Predictor, test: ScoredRows) -> Evaluation:
    """Score the test rows, and store that in the model."""
    tested = evaluate(predictor, test)
    predictor.metadata.test = ScoresOnTestRows(len(test.y), tested.leaderboard, tested.verdict)
    return tested


def _measure_importance(
    predictor: Predictor, test: ScoredRows | None, training: FitArguments, args: Namespace
) -> None:
    """Store the columns' importance now, because the report is made from the model file alone."""
    affordable, columns = _affordable_rows(predictor, training.X, args), len(predictor.schema)
    if test and affordable >= SHUFFLED_ROWS and columns <= MOST_COLUMNS:
        importance(predictor, test)
    elif affordable >= ROWS_FOR_REPORT and columns <= MOST_COLUMNS_FOR_REPORT:
        rows = new_rows(predictor, training.X, training.y, None, training.sample_weight)
        importance(predictor, rows, on_training_rows=True)
    elif args.report:
        print_notes(
            ["The report has no importance of columns: they are too many, or time ran out."]
        )


def _affordable_rows(predictor: Predictor, X: pl.DataFrame, args: Namespace) -> float:
    """How many rows the model can predict in half of the time that is left."""
    if args.time_limit is None or seconds_left(args) <= 0:
        return seconds_left(args)
    started = time.perf_counter()
    rows = len(predictor.predict(X.head(TIMED_ROWS)))
    return seconds_left(args) / 2 * rows / (time.perf_counter() - started)


def _write_held_out(held_out: HeldOut, training: TrainingTable, path: str) -> None:
    order = np.argsort(held_out.rows)
    predictions = {name: each[order] for name, each in held_out.predictions.items()}
    rows = training.rows.positions[held_out.rows[order]]
    write_held_out(path, predictions, rows, training.target.classes, _joinable_ids(training))


def _joinable_ids(training: TrainingTable) -> pl.Series | None:
    """The ID column, unless a missing or repeated value keeps rows from being joined on it."""
    if not (name := training.metadata.id or id_like(training.schema)):
        return None
    ids = training.table.written(name)
    keys = id_keys(ids).fill_null("")
    return ids if keys.n_unique() == len(keys) and "" not in keys else None


def _results(outcome: Outcome, tested: Evaluation | None, args: Namespace) -> dict[str, Any]:
    predictor = outcome.predictor
    held_out = Evaluation(predictor.leaderboard, predictor.verdict)
    splits = outcome.plan.splitting
    return {
        "splits": {"kind": splits.kind, "reason": on_command_line(splits.message)},
        **scores(tested or held_out),
        "scored_on": "test" if tested else "held_out",
        "held_out": {"rows": len(outcome.held_out.rows), **scores(held_out)},
        "weights": outcome.combined.weights or None,
        "threshold": predictor.decision.cut if len(predictor.classes) == 2 else None,
        "failures": outcome.failures,
        "model": args.out,
        "report": args.report,
        "oof_out": args.oof_out,
    }


def _text(
    outcome: Outcome, tested: Evaluation | None, training: TrainingTable, args: Namespace
) -> str:
    predictor = outcome.predictor
    held_out = Evaluation(predictor.leaderboard, predictor.verdict)
    parts = [
        on_command_line(outcome.plan.splitting.message),
        scores_text(held_out, counted(len(outcome.held_out.rows), "held-out row")),
    ]
    if tested:
        parts.append(scores_text(tested, f"the test rows of {args.test}, which decide"))
    lines = _positive_class_lines(predictor, training.target.classes)
    outputs = {"model": args.out, "held-out predictions": args.oof_out, "report": args.report}
    lines += [f"Wrote the {what} to {path}." for what, path in outputs.items() if path]
    return "\n\n".join([*parts, "\n".join(lines)])


def _positive_class_lines(predictor: Predictor, classes: list[Any] | None) -> list[str]:
    """For two classes: which one is looked for, and what to do if it is hardly ever predicted."""
    if classes is None or len(classes) != 2:
        return []
    decision, confusion = predictor.decision, predictor.metadata.summary["confusion"]
    label = classes[decision.positive]
    rule = f"predicted from a probability of {decision.cut:.4g}"
    lines = [f"The positive class is {quoted(label)}, {rule}."]
    found, rows = (confusion[key][decision.positive] for key in ("right", "rows"))
    if decision.threshold is None and found < LOW_RECALL * rows:
        lines.append(
            f"That finds {found / rows:.0%} of its held-out rows. For a list to act on, sort the "
            f"predictions by {quoted(f'proba_{label}')}, or tune the threshold with --metric f1."
        )
    return lines
