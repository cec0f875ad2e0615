"""The plots for a regressor, from the summary's `residuals`."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from .plot import Axis, Plot

ERROR = "Error (actual − predicted)"


def against_actual(grid: Mapping[str, Any]) -> Plot:
    edges = grid["edges"]
    plot = Plot(Axis(edges[0], edges[-1], "Predicted"), Axis(edges[0], edges[-1], "Actual"))
    fullest = max((rows for *_, rows in grid["cells"]), default=0) or 1
    for actual, predicted, rows in grid["cells"]:
        corners = [(edges[predicted + side], edges[actual + side]) for side in (0, 1)]
        # The root and the floor keep lone rows in sight beside crowded cells.
        plot.box(corners[0], corners[1], 0.1 + 0.9 * math.sqrt(rows / fullest))
    plot.diagonal()
    return plot


def error_sizes(histogram: Mapping[str, Any]) -> Plot:
    edges, total = histogram["edges"], sum(histogram["rows"]) + histogram["outside"]
    shares = [rows / total for rows in histogram["rows"]]
    heights = Axis(0, 1.05 * max(shares) or 1, "Share of rows", percent=True)
    plot = Plot(Axis.around([*edges, 0], ERROR), heights)
    for (low, high), share in zip(pairwise(edges), shares, strict=True):
        plot.box((low, 0), (high, share), 0.8)
    plot.line([(0, 0), (0, heights.high)], "guide")
    return plot


def error_bands(bands: Mapping[str, Any]) -> Plot:
    errors = Axis.around([*bands["p10"], *bands["p90"], 0], ERROR)
    plot = Plot(Axis.around(bands["predicted"], "Predicted"), errors)
    plot.level(0)
    for x, low, middle, high in zip(
        *(bands[key] for key in ("predicted", "p10", "p50", "p90")), strict=True
    ):
        plot.line([(x, low), (x, high)], "whisker wide")
        plot.dot((x, middle))
    return plot
