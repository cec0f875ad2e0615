"""Predictions and scores, laid out for the user."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ..runtime.arrays import Array
from ..runtime.records import Evaluation
from ..runtime.wording import quoted


def class_columns(
    predicted: Array,
    probabilities: Array | None,
    classes: Sequence[Any],
    labels: Sequence[str] | None,
) -> dict[str, Any]:
    """`prediction`, and any `probabilities` as `proba_<class>`. `labels` respell the classes."""
    prediction = pl.Series(predicted.tolist(), dtype=pl.Series(classes).dtype)
    if labels:
        prediction = prediction.replace_strict(classes, labels, return_dtype=pl.String)
    names = [f"proba_{label}" for label in labels or classes]
    by_class = {} if probabilities is None else dict(zip(names, probabilities.T, strict=True))
    return {"prediction": prediction, **by_class}


def prediction_table(kept: Sequence[pl.Series], columns: Mapping[str, Any]) -> pl.DataFrame:
    """The output: the columns that are copied from the input, and then the predicted ones."""
    for series in kept:
        if series.name in columns:
            raise ValueError(
                f"Column {quoted(series.name)} cannot be copied to the output, which has its own "
                "column of that name. Rename it in the file."
            )
    return pl.DataFrame({**{series.name: series for series in kept}, **columns})


def scores(evaluation: Evaluation) -> dict[str, Any]:
    """The leaderboard and the verdict, for --json."""
    leaderboard, verdict = evaluation
    return {
        "metric": leaderboard.metric,
        "greater_is_better": leaderboard.greater_is_better,
        "leaderboard": leaderboard.to_dicts(),
        "verdict": {**verdict.to_dict(), "sentence": str(verdict)},
    }


def scores_text(evaluation: Evaluation, rows: str) -> str:
    """The same as text, under a title that names the `rows`."""
    direction = "higher" if evaluation.leaderboard.greater_is_better else "lower"
    return f"Scores on {rows} ({direction} is better)\n\n{evaluation}"
