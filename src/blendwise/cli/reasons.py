"""`blendwise predict --reasons`: each row's strongest columns, in words."""

from argparse import Namespace
from collections.abc import Callable

import polars as pl

from ..runtime.explainer import Explainer
from ..runtime.predictor import Predictor
from .console import tell
from .files import read_options
from .new_rows import NewRows


def reason_columns(
    model: Predictor, args: Namespace
) -> Callable[[pl.DataFrame], dict[str, pl.Series]]:
    """The function from a batch of rows to its columns `reason_1`, `reason_2` and so on."""
    if not args.reasons:
        if args.background:
            raise ValueError("--background is what --reasons compares rows with. Add --reasons 3.")
        return lambda rows: {}
    if args.submission:
        raise ValueError("--reasons adds columns, which a --submission file has no room for.")
    explainer = Explainer(model, _background(model, args))
    count = min(args.reasons, len(model.schema))

    def columns(rows: pl.DataFrame) -> dict[str, pl.Series]:
        padded = [[*each, *[None] * count] for each in explainer.explain(rows).reasons(count)]
        return {
            f"reason_{place + 1}": pl.Series([each[place] for each in padded], dtype=pl.String)
            for place in range(count)
        }

    return columns


def _background(model: Predictor, args: Namespace) -> pl.DataFrame | None:
    if not args.background:
        return None
    file = NewRows(args.background, read_options(args), model.schema, model.metadata.file)
    batches = file.read({})
    rows = pl.concat(batch.frame for batch in batches)
    tell(batches.notes)
    return rows
