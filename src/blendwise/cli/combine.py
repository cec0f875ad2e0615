"""`blendwise combine`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..combine.predictions import PredictionBlend, blend_predictions
from ..runtime.messages import on_command_line
from ..runtime.metadata import TrainingFile
from ..runtime.records import Evaluation
from ..runtime.wording import counted, examples, figure, quoted
from ..table.formats.source import ReadOptions
from ..table.formats.writing import write_table
from ..table.prediction_files.file import has_class_columns
from ..table.prediction_files.held_out import HeldOutFiles, pair_files
from ..table.prediction_files.joining import Rows
from ..table.prediction_files.submission import Predicted, Submission
from ..table.values.reading import Table
from ..task.scoring import kind_for
from .console import print_notes, print_results, print_to_stderr
from .files import check_outputs, check_submission, read_options
from .results import class_columns, prediction_table, scores, scores_text
from .settings import combining_parameters
from .target import LabelledRows, Target, labelled_rows, read_target
from .training_table import TableWithRoles, read_with_roles, task_line


def run(args: Namespace) -> None:
    _check_options(args)
    pairs = pair_files(args.files, args.apply) if args.apply else {}
    truth = read_with_roles(args.truth, args, for_learning=False)
    table, name = truth.table, truth.table.find(args.target)
    labelled = labelled_rows(table.frame, [], TrainingFile(target=name), args.truth)
    target = _target(table, name, labelled, args)
    parameters = combining_parameters(args, target)
    held_out = _read_held_out(truth, target, args)
    test_rows, tests = held_out.read_test(pairs) if pairs else (None, {})
    sample = _sample(args, truth, target, test_rows) if test_rows and args.submission else None

    rows = labelled_rows(table.frame, [], truth.metadata, args.truth, held_out.rows)
    y = target.y[labelled.positions.searchsorted(held_out.rows)]
    parameters |= {"task": target.kind, "classes": target.task.classes, **rows.extras}
    blend = blend_predictions(held_out.predictions, y, **parameters)
    notes = [*table.notes, *rows.notes, *held_out.notes, *_adjustments(blend, held_out.predictions)]
    blended = None
    if test_rows:
        blended = _blended(blend, tests, test_rows.ids, target)
        if sample:
            blended = sample.filled(blended, test_rows.file)
            notes += sample.notes
    print_notes(notes)

    evaluation = Evaluation(blend.leaderboard_, blend.verdict_)
    paired = [f"Paired {file} with {test}." for file, test in pairs.items()]
    leaderboard = scores_text(evaluation, counted(len(y), "held-out row"))
    text = "\n".join([task_line(target), *paired, "", leaderboard])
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
    verbatim = sample.copied if sample else ()
    if blended is None:
        print_results(results, text, args.json)
    elif args.out:
        height = write_table(blended, args.out, verbatim=verbatim)
        text += f"\n\nWrote {counted(height, 'row')} to {args.out}."
        print_results(results, text, args.json)
    elif args.json:
        print_results(results | {"predictions": blended.to_dicts()}, text, as_json=True)
    else:  # Standard output is the CSV file, so the scores go beside it.
        print_to_stderr(text)
        write_table(blended, verbatim=verbatim)


def _check_options(args: Namespace) -> None:
    for name in ("out", "submission"):
        if getattr(args, name) and not args.apply:
            raise ValueError(f"--{name} is for test predictions. Name their files with --apply.")
    check_submission(args)
    check_outputs([*args.files, args.truth, *args.apply, args.submission], table=args.out)


def _target(table: Table, name: str, rows: LabelledRows, args: Namespace) -> Target:
    """The target. Of a few whole numbers, the predictions show whether they are classes."""
    metric = args.metric if kind_for(args.metric) == "classification" else None
    target = read_target(table, name, rows, args.task, metric)
    is_settled = args.task or metric or args.cost
    if is_settled or target.task.kind != "multiclass" or rows.y.dtype.kind not in "if":
        return target
    options = _without_layout(read_options(args))
    if has_class_columns(Path(args.files[0]), target.classes or [], name, options):
        return replace(target, reason="because the predictions have a column for each class")
    target = read_target(table, name, rows, "regression")
    return replace(target, reason="because the predictions have no column for each class")


def _without_layout(options: ReadOptions) -> ReadOptions:
    """The options that concern values, and not where the table stands in one file."""
    return replace(options, sheet=None, header_row=None, no_header=False, encoding=None)


def _read_held_out(truth: TableWithRoles, target: Target, args: Namespace) -> HeldOutFiles:
    """Read the prediction files, with the truth file's layout options only if they need them."""
    classes = target.classes
    positive = classes[target.code(args.positive)] if classes and args.positive else None
    set_aside = [*truth.set_aside, *filter(None, [truth.metadata.time])]
    read = partial(
        HeldOutFiles,
        args.files,
        truth.table,
        args.target,
        classes,
        args.id,
        positive=positive,
        set_aside=set_aside,
        has_grades=target.task.has_grades,
    )
    options = read_options(args)
    try:
        return read(options=_without_layout(options))
    except ValueError:
        if options != _without_layout(options):
            with suppress(ValueError):
                return read(options=options)
        raise


def _sample(args: Namespace, truth: TableWithRoles, target: Target, test_rows: Rows) -> Submission:
    """The sample submission. A lone probability is of the same class as in the members' files."""
    positive = target.code(args.positive) if target.classes and args.positive else 1
    predicted = Predicted(truth.metadata.target, target.classes, positive, args.metric)
    own_id = test_rows.id_names[0] if len(test_rows.ids) == 1 else None
    return Submission(args.submission, predicted, test_rows.id_names, own_id, args.submit)


def _adjustments(blend: PredictionBlend, held_out: Mapping[str, np.ndarray]) -> list[str]:
    """Notes on what the blend does to its members' predictions, other than mixing them."""
    if blend.calibrated_:
        return [f"Calibrated the scores of {examples(blend.calibrated_)} into probabilities."]
    predict = blend.predict if blend.classes_ is None else getattr(blend, "predict_proba", None)
    if len(blend.members_) > 1 or predict is None:
        return []
    [name] = blend.members_
    before = np.column_stack([held_out[name]])
    after = np.column_stack([predict(held_out)])[:, -before.shape[1] :]
    if np.allclose(before, after):
        return []
    return [
        f"The blend has one member, {quoted(name)}, and rescales its predictions to fit the "
        f"held-out rows, by {figure(np.abs(after - before).mean())} on average. To leave them as "
        "they are, give only its file, with --combiner mean."
    ]


def _blended(
    blend: PredictionBlend, tests: Mapping[str, Any], ids: Sequence[pl.Series], target: Target
) -> pl.DataFrame:
    """The blend of the test predictions, in the columns that `predict` writes."""
    columns = {"prediction": blend.predict(tests)}
    if blend.classes_ is not None:
        probabilities = blend.predict_proba(tests) if hasattr(blend, "predict_proba") else None
        classes = blend.classes_.tolist()
        columns = class_columns(columns["prediction"], probabilities, classes, target.labels)
    return prediction_table(ids, columns)
