"""`blendwise evaluate`."""

from argparse import Namespace
from dataclasses import replace

from ..estimators.evaluation import evaluate, new_rows
from ..runtime.wording import counted
from ..table.names import find_column
from ..table.source import Source
from ..task.target import Task
from .console import show, tell
from .files import open_model, read_options
from .new_rows import NewRows, problems
from .origin import Origin
from .results import scores, scores_text
from .scored_rows import read_scored_rows


def run(args: Namespace) -> None:
    model = open_model(args)
    origin = Origin.of(model)
    if not (args.target or origin.target):
        raise ValueError(f"{args.model} does not know its target's name. Give it with --target.")
    file = NewRows(args.table, read_options(args), model.schema, origin)
    task = Task(model.classes_ if model.classes else None)
    rows, pieces = read_scored_rows(file, model.schema, _roles(args, origin, file.source), task)
    tested = new_rows(model, rows.X, rows.y, args.metric, **rows.extras)
    evaluation, count = evaluate(model, tested), len(tested.y)
    tell(rows.notes)
    results = {"rows": count, **scores(evaluation), **problems(pieces), "notes": rows.notes}
    show(results, scores_text(evaluation, f"{counted(count, 'row')} of {args.table}"), args.json)


def _roles(args: Namespace, origin: Origin, source: Source) -> Origin:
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
