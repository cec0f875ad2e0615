"""`blendwise evaluate`."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from ..report.page import write_report
from ..runtime.arrays import Array
from ..runtime.messages import on_command_line
from ..runtime.metadata import ScoresOnTestRows, TrainingFile
from ..runtime.records import Evaluation
from ..runtime.wording import counted
from ..table.formats.source import Source
from ..table.values.batches import Batches
from ..task.target import task_for
from ..training.evaluation import evaluate, new_rows
from .console import print_notes, print_results
from .files import check_outputs, open_model, read_options
from .new_rows import NewRows, group_column, unused_values
from .results import scores, scores_text
from .target import read_scored_rows


def run(args: Namespace) -> None:
    check_outputs([args.model, args.table], [args.report])
    model = open_model(args)
    trained_on = model.metadata.file
    if not (args.target or trained_on.target):
        raise ValueError(f"{args.model} does not know its target's name. Give it with --target.")
    file = NewRows(args.table, read_options(args), model.schema, trained_on)
    task = task_for(model.classes_ if model.classes else None)
    roles = _roles(args, trained_on, file.source)
    rows, batches = read_scored_rows(file, model.schema, roles, task)
    tested = new_rows(model, rows.X, rows.y, args.metric, **rows.extras)
    by = _read_subgroups(file.source, args.by, rows.positions) if args.by else None
    evaluation, count = evaluate(model, tested, by), len(tested.y)
    if args.report:
        model.metadata.test = ScoresOnTestRows(count, *evaluation)
        write_report(model, args.report)
    print_notes(rows.notes)
    notes = list(map(on_command_line, rows.notes))
    results = {"rows": count, **scores(evaluation), **unused_values(batches), "notes": notes}
    results |= _subgroup_results(evaluation)
    print_results(
        results, scores_text(evaluation, f"{counted(count, 'row')} of {args.table}"), args.json
    )


def _roles(args: Namespace, trained_on: TrainingFile, source: Source) -> TrainingFile:
    """The columns that `fit` was given, but for those that the user names now."""

    def column(role: str) -> str | None:
        given = getattr(args, role)
        return source.find(given) if given else getattr(trained_on, role)

    return replace(
        trained_on,
        target=column("target"),
        group=column("group"),
        time=column("time"),
        weight=column("weight"),
    )


def _read_subgroups(source: Source, given: str, positions: Array) -> pl.Series:
    """The column that the user means, as text under the file's own name, for some of its rows."""
    name = source.find(given)
    batches = Batches(source, {name: group_column(name)}, trained={})
    return pl.concat(batch.frame[name] for batch in batches).gather(positions)


def _subgroup_results(evaluation: Evaluation) -> dict[str, Any]:
    """What --by adds to the results of --json."""
    if not evaluation.by:
        return {}
    subgroups = [
        {"value": value, "rows": each.rows, **scores(each), "measures": _measures(each)}
        for value, each in evaluation.by.items()
    ]
    return {"measures": _measures(evaluation), "by": evaluation.by_name, "subgroups": subgroups}


def _measures(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [asdict(measure) for measure in evaluation.measures]
