"""The rows of a table that have a target, with their weights, groups and times."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..runtime.arrays import Array
from ..runtime.metadata import TrainingFile
from ..runtime.wording import counted, quoted


@dataclass(frozen=True, eq=False)
class Labelled:
    """`positions` are the rows' places in the table, and `extras` are keywords for `fit`."""

    X: pl.DataFrame
    y: Array
    extras: dict[str, Any]
    positions: Array
    without_target: int
    notes: list[str]


def labelled_rows(
    frame: pl.DataFrame,
    features: Iterable[str],
    roles: TrainingFile,
    file: str,
    positions: Array | None = None,
) -> Labelled:
    """All the rows that have a target, or those at `positions`."""
    assert roles.target is not None
    target = plain(frame, roles.target)
    if not target.count():
        raise ValueError(f"No row of {file} has a value in column {quoted(roles.target)}.")
    if positions is None:
        positions = np.flatnonzero(target.is_not_null().to_numpy())
    frame = frame if len(positions) == frame.height else frame[positions]
    extras = {
        keyword: _extra(frame, name, option, positions, file)
        for keyword, name, option in (
            ("sample_weight", roles.weight, "--weight"),
            ("groups", roles.group, "--group"),
            ("time", roles.time, "--time"),
        )
        if name
    }
    notes = []
    if gaps := target.null_count():
        notes.append(f"Left out {counted(gaps, 'row')} without a target.")
    if roles.weight and (zeros := np.count_nonzero(extras["sample_weight"] == 0)):
        notes.append(f"Left out {counted(int(zeros), 'row')} of zero weight.")
    X = pl.DataFrame([frame[name] for name in features])
    return Labelled(X, plain(frame, roles.target).to_numpy(), extras, positions, gaps, notes)


def plain(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name, which polars could take for a pattern."""
    values = frame[name].alias("")
    return values.cast(pl.String) if values.dtype == pl.Categorical else values


def _extra(frame: pl.DataFrame, name: str, option: str, positions: Array, file: str) -> Array:
    values, subject = plain(frame, name), f"Column {quoted(name)} ({option})"
    if values.has_nulls():
        first = positions[values.is_null().arg_true()[0]] + 1
        raise ValueError(
            f"{subject} has no value in {counted(values.null_count(), 'row')} of {file}, first in "
            f"data row {first:,}. Fill it in, or remove those rows."
        )
    if option == "--weight" and values.dtype in (pl.String, pl.Datetime):
        raise ValueError(f"{subject} must hold numbers, but has {quoted(values[0])}.")
    if option == "--time" and values.dtype == pl.String:
        raise ValueError(
            f"{subject} must hold dates or numbers, but has {quoted(values[0])}. If that is a "
            "date, give --date-format."
        )
    return values.to_numpy()
