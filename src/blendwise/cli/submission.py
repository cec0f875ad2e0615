"""The `--submission` of `predict` and `combine`."""

from argparse import Namespace
from collections.abc import Sequence

from ..runtime.predictor import Predictor
from ..table.prediction_files.submission import Predicted, Submission

# The options that add columns to the predictions.
_MORE_COLUMNS = ("keep", "interval", "quantile", "reasons")


def check_submission(args: Namespace) -> None:
    if args.submit and not args.submission:
        raise ValueError("--submit is for a submission. Name the sample with --submission.")
    for name in _MORE_COLUMNS:
        if args.submission and getattr(args, name, None):
            raise ValueError(
                f"--submission writes the sample's columns, so --{name} cannot add any."
            )


def sample_for(
    model: Predictor, args: Namespace, columns: Sequence[str], id_column: str | None
) -> Submission | None:
    """The sample, if there is one, for this model's predictions of rows with these `columns`."""
    check_submission(args)
    if not args.submission:
        return None
    metadata = model.metadata
    classes = metadata.file.labels or model.classes or None
    predicted = Predicted(metadata.file.target, classes, model.decision.positive, metadata.scoring)
    return Submission(args.submission, predicted, columns, id_column, args.submit)
