"""The plots of errors, from the summary's `residuals` and `over_time`."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from .plot import HEADROOM, Axis, Plot

ERROR = "Error (actual − predicted)"
# This floor, and a square root, keep lone rows in sight beside crowded cells.
LEAST_OPACITY = 0.1


def against_actual(grid: Mapping[str, Any]) -> Plot:
    """A heat map of the actual values against the predicted ones."""
    edges = grid["edges"]
    plot = Plot(Axis(edges[0], edges[-1], "Predicted"), Axis(edges[0], edges[-1], "Actual"))
    fullest = max((rows for *_, rows in grid["cells"]), default=0) or 1
    for actual, predicted, rows in grid["cells"]:
        opacity = LEAST_OPACITY + (1 - LEAST_OPACITY) * math.sqrt(rows / fullest)
        plot.box(
            (edges[predicted], edges[actual]), (edges[predicted + 1], edges[actual + 1]), opacity
        )
    plot.diagonal()
    return plot


def error_sizes(histogram: Mapping[str, Any]) -> Plot:
    """A histogram of the residuals."""
    edges, total = histogram["edges"], sum(histogram["rows"]) + histogram["outside"]
    shares = [rows / total for rows in histogram["rows"]]
    heights = Axis(0, HEADROOM * max(shares) or 1, "Share of rows", percent=True)
    plot = Plot(Axis.around([*edges, 0], ERROR), heights)
    for (low, high), share in zip(pairwise(edges), shares, strict=True):
        plot.box((low, 0), (high, share), opacity=0.8)
    plot.line([(0, 0), (0, heights.high)], "guide")
    return plot


def error_bands(bands: Mapping[str, Any]) -> Plot:
    """The median residual, and its 10th and 90th percentiles, against the prediction."""
    errors = Axis.around([*bands["p10"], *bands["p90"], 0], ERROR)
    plot = Plot(Axis.around(bands["predicted"], "Predicted"), errors)
    plot.level(0)
    groups = zip(bands["predicted"], bands["p10"], bands["p50"], bands["p90"], strict=True)
    for x, low, middle, high in groups:
        plot.line([(x, low), (x, high)], "whisker wide")
        plot.dot((x, middle))
    return plot


def against_time(section: Mapping[str, Any], key: str, title: str) -> Plot:
    """One of the series in the summary's `over_time`, with zero in sight."""
    start, points = section["start"], list(zip(section["places"], section[key], strict=True))
    along = f"Days after {start}" if start else "Stretch of time, earliest first"
    plot = Plot(Axis.around(section["places"], along), Axis.around([*section[key], 0], title))
    plot.level(0)
    plot.line(points, "curve")
    for point in points:
        plot.dot(point)
    return plot
