"""`blendwise predict`. It imports only the runtime and the readers, so that it starts quickly."""

from argparse import Namespace
from typing import Any

import polars as pl

from ..runtime.blend import probabilities
from ..runtime.messages import on_command_line
from ..runtime.predictor import Predictor
from ..runtime.wording import counted
from ..table.formats.writing import write_table
from .console import aside, show, tell
from .far_dates import FarDates
from .files import check_outputs, named_columns, open_model, read_options
from .new_rows import NewRows, id_like, problems
from .reasons import reason_columns
from .results import class_columns, prediction_table
from .submission import sample_for


def run(args: Namespace) -> None:
    check_outputs([args.model, args.table, args.submission, args.background], table=args.out)
    model = open_model(args)
    if (args.interval or args.quantile) and model.intervals is None:
        option = "--interval" if args.interval else "--quantile"
        raise ValueError(f"{option} is for regression, and {args.model} predicts classes.")
    trained_on = model.metadata.file
    rows = NewRows(args.table, read_options(args), model.schema, trained_on)
    id_column = rows.find(trained_on.id or id_like(model.schema))
    keep = [*([id_column] if id_column else []), *named_columns(args.keep, rows.source)]
    sample = sample_for(model, args, rows.source.names, id_column)
    batches, far_dates = rows.read({}, sample.id_columns if sample else keep), FarDates(model)
    reasons = reason_columns(model, args)
    tables = (
        prediction_table(
            batch.kept.get_columns(),
            _predicted(model, far_dates.counted(batch.frame), args) | reasons(batch.frame),
        )
        for batch in batches
    )
    if sample:
        filled = sample.filled(pl.concat(tables), rows.source.file)
        height = write_table(filled, args.out, print_json=args.json, verbatim=sample.copied)
    else:
        height = write_table(tables, args.out, print_json=args.json)
    notes = [*batches.notes, *far_dates.notes, *(sample.notes if sample else ())]
    tell(notes)
    if args.out and args.json:
        notes = list(map(on_command_line, notes))
        results = {"out": args.out, "rows": height, **problems(batches), "notes": notes}
        show(results, "", as_json=True)
    elif args.out:
        aside(f"Wrote {counted(height, 'row')} to {args.out}.")


def _predicted(model: Predictor, X: Any, args: Namespace) -> dict[str, Any]:
    if not model.classes:
        return model.predict_columns(X, interval=args.interval, quantiles=args.quantile)
    blend = model.blend(X)
    chances = probabilities(blend) if model.gives == "probabilities" else None
    return class_columns(model.decide(blend), chances, model.classes, model.metadata.file.labels)
