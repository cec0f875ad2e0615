"""`blendwise evaluate`."""

from argparse import Namespace
from dataclasses import replace

from ..report.page import write_report
from ..runtime.messages import on_command_line
from ..runtime.metadata import ScoresOnTestRows, TrainingFile
from ..runtime.wording import counted
from ..table.formats.source import Source
from ..task.target import task_for
from ..training.evaluation import new_rows
from ..training.subgroups import evaluate_by
from .console import show, tell
from .files import check_outputs, open_model, read_options
from .new_rows import NewRows, problems, read_scored_rows
from .results import scores, scores_text
from .subgroups import read_subgroups, subgroup_results


def run(args: Namespace) -> None:
    check_outputs([args.model, args.table], [args.report])
    model = open_model(args)
    trained_on = model.metadata.file
    if not (args.target or trained_on.target):
        raise ValueError(f"{args.model} does not know its target's name. Give it with --target.")
    file = NewRows(args.table, read_options(args), model.schema, trained_on)
    task = task_for(model.classes_ if model.classes else None)
    rows, batches = read_scored_rows(
        file, model.schema, _roles(args, trained_on, file.source), task
    )
    tested = new_rows(model, rows.X, rows.y, args.metric, **rows.extras)
    by = read_subgroups(file.source, args.by, rows.positions) if args.by else None
    evaluation, count = evaluate_by(model, tested, by), len(tested.y)
    if args.report:
        model.metadata.test = ScoresOnTestRows(count, *evaluation)
        write_report(model, args.report)
    tell(rows.notes)
    notes = list(map(on_command_line, rows.notes))
    results = {"rows": count, **scores(evaluation), **problems(batches), "notes": notes}
    results |= subgroup_results(evaluation)
    show(results, scores_text(evaluation, f"{counted(count, 'row')} of {args.table}"), args.json)


def _roles(args: Namespace, trained_on: TrainingFile, source: Source) -> TrainingFile:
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
