"""`blendwise evaluate`."""

from argparse import Namespace
from dataclasses import replace

from ..runtime.metadata import TrainingFile
from ..runtime.wording import counted
from ..table.formats.names import find_column
from ..table.formats.source import Source
from ..task.target import task_for
from ..training.evaluation import evaluate, new_rows
from .console import show, tell
from .files import open_model, read_options
from .new_rows import NewRows, problems
from .results import scores, scores_text
from .scored_rows import read_scored_rows


def run(args: Namespace) -> None:
    model = open_model(args)
    origin = TrainingFile(**model.notes.get("table", {}))
    if not (args.target or origin.target):
        raise ValueError(f"{args.model} does not know its target's name. Give it with --target.")
    file = NewRows(args.table, read_options(args), model.schema, origin)
    task = task_for(model.classes_ if model.classes else None)
    rows, pieces = read_scored_rows(file, model.schema, _roles(args, origin, file.source), task)
    tested = new_rows(model, rows.X, rows.y, args.metric, **rows.extras)
    evaluation, count = evaluate(model, tested), len(tested.y)
    tell(rows.notes)
    results = {"rows": count, **scores(evaluation), **problems(pieces), "notes": rows.notes}
    show(results, scores_text(evaluation, f"{counted(count, 'row')} of {args.table}"), args.json)


def _roles(args: Namespace, origin: TrainingFile, source: Source) -> TrainingFile:
    def column(role: str) -> str | None:
        given = getattr(args, role)
        return find_column(given, source.names, source.file) if given else getattr(origin, role)

    return replace(
        origin,
        target=column("target"),
        group=column("group"),
        time=column("time"),
        weight=column("weight"),
    )
