"""`blendwise combine`."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from ..combine.predictions import PredictionBlend, blend_predictions
from ..runtime.messages import on_command_line
from ..runtime.metadata import TrainingFile
from ..runtime.records import Evaluation
from ..runtime.wording import counted, examples
from ..table.formats.options import ReadOptions
from ..table.formats.writing import write_table
from ..table.prediction_files.file import has_class_columns
from ..table.prediction_files.held_out import HeldOutFiles, pair_files
from .combining import combining
from .console import aside, show, tell
from .files import check_outputs, read_options
from .results import class_columns, prediction_table, scores, scores_text
from .target import Target, labelled_rows, read_target
from .training_table import Columns, read_columns, task_line


def run(args: Namespace) -> None:
    if args.out and not args.apply:
        raise ValueError("--out is for blended test predictions. Name their files with --apply.")
    check_outputs([*args.files, args.truth, *args.apply], table=args.out)
    pairs = pair_files(args.files, args.apply) if args.apply else {}
    truth = read_columns(args.truth, args)
    target = _target(truth, args)
    settings = combining(args, target)
    held_out = _read_held_out(truth, target, args)
    ids, tests = held_out.read_test(pairs) if pairs else (None, {})

    everything = labelled_rows(
        truth.table.frame, [], TrainingFile(truth.metadata.target), args.truth
    )
    rows = labelled_rows(truth.table.frame, [], truth.metadata, args.truth, held_out.rows)
    y = target.y[everything.positions.searchsorted(held_out.rows)]
    notes = [*truth.table.notes, *rows.notes, *held_out.notes]
    settings |= {"task": target.kind, "classes": target.task.classes, **rows.extras}
    blend = blend_predictions(held_out.predictions, y, **settings)
    if blend.calibrated_:
        notes.append(f"Calibrated the scores of {examples(blend.calibrated_)} into probabilities.")
    tell(notes)

    evaluation = Evaluation(blend.leaderboard_, blend.verdict_)
    paired = [f"Paired {file} with {test}." for file, test in pairs.items()]
    table = scores_text(evaluation, counted(len(y), "held-out row"))
    text = "\n".join([task_line(target), *paired, "", table])
    results = {
        "task": target.kind,
        "classes": target.classes,
        "rows": len(y),
        "pairs": {str(file): str(test) for file, test in pairs.items()},
        **scores(evaluation),
        "weights": blend.weights_,
        "flags": blend.flags_,
        "notes": list(map(on_command_line, notes)),
        "out": args.out,
    }
    if not pairs:
        show(results, text, args.json)
        return
    blended = _blended(blend, tests, ids, target)
    if args.out:
        height = write_table(blended, args.out)
        show(results, f"{text}\n\nWrote {counted(height, 'row')} to {args.out}.", args.json)
    elif args.json:
        show(results | {"predictions": blended.to_dicts()}, text, as_json=True)
    else:  # Standard output is the CSV file, so the scores go beside it.
        aside(text)
        write_table(blended)


def _target(truth: Columns, args: Namespace) -> Target:
    """A few whole numbers may be classes or a quantity, and the predictions show which."""
    table, name = truth.table, truth.table.find(args.target)
    rows = labelled_rows(table.frame, [], TrainingFile(name), table.file)
    target = read_target(table, name, rows.y, rows.positions, args.task)
    if args.task or target.task.kind != "multiclass" or rows.y.dtype.kind not in "if":
        return target
    if has_class_columns(
        Path(args.files[0]), target.classes or [], _without_layout(read_options(args))
    ):
        return replace(target, reason="because the predictions have a column for each class")
    target = read_target(table, name, rows.y, rows.positions, "regression")
    return replace(target, reason="because the predictions have no column for each class")


def _without_layout(options: ReadOptions) -> ReadOptions:
    return replace(options, sheet=None, header_row=None, no_header=False, encoding=None)


def _read_held_out(truth: Columns, target: Target, args: Namespace) -> HeldOutFiles:
    """Programs write prediction files, so these seldom share the layout of the truth's file."""
    classes = target.classes
    positive = classes[target.code(args.positive)] if classes and args.positive else None
    read = partial(
        HeldOutFiles, args.files, truth.table, args.target, classes, args.id, positive=positive
    )
    options = read_options(args)
    try:
        return read(options=_without_layout(options))
    except ValueError:
        if options != _without_layout(options):
            with suppress(ValueError):
                return read(options=options)
        raise


def _blended(
    blend: PredictionBlend, tests: Mapping[str, Any], ids: pl.Series | None, target: Target
) -> pl.DataFrame:
    columns = {"prediction": blend.predict(tests)}
    if blend.classes_ is not None:
        chances = blend.predict_proba(tests) if hasattr(blend, "predict_proba") else None
        classes = blend.classes_.tolist()
        columns = class_columns(columns["prediction"], chances, classes, target.labels)
    return prediction_table([] if ids is None else [ids], columns)
