"""Prediction intervals from stored residuals."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Vector, require


@dataclass(frozen=True, eq=False)
class Intervals:
    """The typical error, `scales`, at some `predictions`, and the multiples of it that cover.

    A share `coverages[i]` of new rows lies within `multiples[i]` typical errors.
    """

    predictions: Vector
    scales: Vector
    coverages: Vector
    multiples: Vector

    def __post_init__(self) -> None:
        require(len(self.predictions) == len(self.scales) > 0, "error scales are uneven")
        require(len(self.coverages) == len(self.multiples) > 0, "coverages are uneven")

    def around(self, predictions: Array, coverage: float) -> Array:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        place = self.coverages.searchsorted(coverage - 1e-12)
        if place == len(self.coverages):
            raise ValueError(
                f"There were too few held-out rows for a coverage of {coverage}. The most that "
                f"they support is {np.floor(self.coverages[-1] * 1e4) / 1e4:g}."
            )
        half = self.multiples[place] * np.interp(predictions, self.predictions, self.scales)
        return np.column_stack([predictions - half, predictions + half])
