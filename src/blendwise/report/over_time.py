"""The blend's error in each stretch of the held-out rows, after forward splits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..combine.crossfit import Combined
from ..runtime.arrays import Array
from ..runtime.splitting import as_date
from ..splits.layout import Layout
from .plot import Axis, Plot

MOST_STRETCHES, ROWS_IN_A_STRETCH = 20, 15


def over_time(combined: Combined, time: Array, days: Array | None) -> dict[str, Any]:
    """Plain JSON for the summary, or nothing. `time` and `days` are those of the scored rows.

    `places` are in days after the date `start`, or without dates, number the stretches.
    """
    scored, predictions = combined.scored, combined.predictions
    count = min(len(time) // ROWS_IN_A_STRETCH, MOST_STRETCHES)
    stretches = Layout(len(time), time=time).deal(max(count, 1), seed=0)
    if not stretches.any() or not np.isfinite(predictions).all():
        return {}

    def means(values: Array) -> Array:
        return np.bincount(stretches, values * scored.shares) / np.bincount(
            stretches, scored.shares
        )

    losses = means(scored.task.row_losses(scored.y, predictions))
    series = {"places": np.arange(1.0, len(losses) + 1), "errors": losses}
    if not scored.task.n_classes:
        series |= {"errors": np.sqrt(losses), "biases": means(scored.y - predictions[:, 0])}
    start = None
    if days is not None:
        start, series["places"] = as_date(days.min()), means(days) - np.floor(days.min())
    if not np.isfinite(list(series.values())).all():
        return {}
    return {"over_time": {"start": start, **{key: each.tolist() for key, each in series.items()}}}


def against_time(section: Mapping[str, Any], key: str, title: str) -> Plot:
    """One of the section's series, with zero in sight."""
    start, points = section["start"], list(zip(section["places"], section[key], strict=True))
    along = f"Days after {start}" if start else "Stretch of time, earliest first"
    plot = Plot(Axis.around(section["places"], along), Axis.around([*section[key], 0], title))
    plot.level(0)
    plot.line(points, "curve")
    for point in points:
        plot.dot(point)
    return plot
