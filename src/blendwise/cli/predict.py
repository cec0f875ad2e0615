"""`blendwise predict`. It imports only the runtime and the readers, so that it starts quickly."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from ..runtime.blend import probabilities
from ..runtime.explainer import Explainer
from ..runtime.messages import on_command_line
from ..runtime.predictor import Predictor
from ..runtime.wording import counted
from ..table.formats.writing import write_table
from .console import print_notes, print_results, print_to_stderr
from .files import check_outputs, check_submission, named_columns, open_model, read_options
from .new_rows import NewRows, id_like, unused_values
from .results import class_columns, prediction_table

if TYPE_CHECKING:
    from ..table.prediction_files.submission import Submission


def run(args: Namespace) -> None:
    check_outputs([args.model, args.table, args.submission, args.background], table=args.out)
    model = open_model(args)
    _check_options(args, model)
    trained_on, splits = model.metadata.file, model.metadata.splits
    rows = NewRows(args.table, read_options(args), model.schema, trained_on)
    id_column = rows.find(trained_on.id or id_like(model.schema))
    keep = [*([id_column] if id_column else []), *named_columns(args.keep, rows.source)]
    sample = _sample(model, args, rows.source.names, id_column) if args.submission else None
    batches = rows.read(keep=sample.id_columns if sample else keep)
    explainer = Explainer(model, _background(model, args)) if args.reasons else None
    far_ahead = 0

    def tables() -> Iterator[pl.DataFrame]:
        nonlocal far_ahead
        for batch in batches:
            far_ahead += _count_far_ahead(model, batch.frame)
            columns = _predictions(model, batch.frame, args)
            if explainer:
                columns |= _reasons(explainer, batch.frame, min(args.reasons, len(model.schema)))
            yield prediction_table(batch.kept.get_columns(), columns)

    if sample:
        filled = sample.filled(pl.concat(tables()), rows.source.file)
        height = write_table(filled, args.out, print_json=args.json, verbatim=sample.copied)
    else:
        height = write_table(tables(), args.out, print_json=args.json)

    notes = batches.notes
    if splits and far_ahead:
        notes.append(splits.far_ahead_warning(far_ahead))
    if sample:
        notes += sample.notes
    print_notes(notes)
    if args.out and args.json:
        notes = list(map(on_command_line, notes))
        results = {"out": args.out, "rows": height, **unused_values(batches), "notes": notes}
        print_results(results, "", as_json=True)
    elif args.out:
        print_to_stderr(f"Wrote {counted(height, 'row')} to {args.out}.")


def _check_options(args: Namespace, model: Predictor) -> None:
    if (args.interval or args.quantile) and model.intervals is None:
        option = "--interval" if args.interval else "--quantile"
        raise ValueError(f"{option} is for regression, and {args.model} predicts classes.")
    if args.background and not args.reasons:
        raise ValueError("--background is what --reasons compares rows with. Add --reasons 3.")
    check_submission(args)


def _sample(
    model: Predictor, args: Namespace, columns: Sequence[str], id_column: str | None
) -> Submission:
    """The sample submission, for this model's predictions of rows with these `columns`."""
    from ..table.prediction_files.submission import Predicted, Submission

    metadata = model.metadata
    classes = metadata.file.labels or model.classes or None
    predicted = Predicted(metadata.file.target, classes, model.decision.positive, metadata.scoring)
    return Submission(args.submission, predicted, columns, id_column, args.submit)


def _background(model: Predictor, args: Namespace) -> pl.DataFrame | None:
    """The rows of `--background`, if it is given."""
    if not args.background:
        return None
    batches = NewRows(args.background, read_options(args), model.schema, model.metadata.file).read()
    rows = pl.concat(batch.frame for batch in batches)
    print_notes(batches.notes)
    return rows


def _predictions(model: Predictor, X: pl.DataFrame, args: Namespace) -> dict[str, Any]:
    if not model.classes:
        return model.predict_columns(X, interval=args.interval, quantiles=args.quantile)
    blend = model.blend(X)
    by_class = probabilities(blend) if model.gives == "probabilities" else None
    return class_columns(model.decide(blend), by_class, model.classes, model.metadata.file.labels)


def _reasons(explainer: Explainer, X: pl.DataFrame, count: int) -> dict[str, pl.Series]:
    """The columns `reason_1`, `reason_2` and so on, with nulls where a row has fewer."""
    padded = [[*reasons, *[None] * count] for reasons in explainer.explain(X).reasons(count)]
    return {
        f"reason_{rank + 1}": pl.Series([reasons[rank] for reasons in padded], dtype=pl.String)
        for rank in range(count)
    }


def _count_far_ahead(model: Predictor, X: pl.DataFrame) -> int:
    """How many rows have dates far beyond those that forward splits tested the model on."""
    schema, splits = model.schema, model.metadata.splits
    if splits is None or splits.last_day is None:
        return 0
    if splits.time is None or splits.time not in schema:
        return 0
    label = schema.labels(X)[schema.names.index(splits.time)]
    return splits.count_far_ahead(schema[splits.time].numbers(X[label].to_numpy()))
