"""Quantiles and prediction intervals that follow the row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Vector, require
from .steps import Step

# Beyond this, the hyperbolic sine overflows.
MOST_SCALED = 600.0


@dataclass(frozen=True, eq=False)
class Spread:
    """The centre and the width of a row's target, on a scale where errors are even.

    With a `unit` above zero, that scale is arcsinh(value / unit), which is logarithmic for large
    values. The centre starts as a line through the scaled prediction, and the width as 1. `model`
    reads the schema's matrix with the prediction as a last column, and gives what to add to the
    centre, and the logarithm of the width.
    """

    unit: float = 0.0
    slope: float = 1.0
    intercept: float = 0.0
    model: Step | None = None

    def scaled(self, values: Array) -> Array:
        return np.arcsinh(values / self.unit) if self.unit else values

    def unscaled(self, values: Array) -> Array:
        return self.unit * np.sinh(values.clip(-MOST_SCALED, MOST_SCALED)) if self.unit else values

    def line(self, predictions: Array) -> Array:
        return self.slope * self.scaled(predictions) + self.intercept

    def locate(self, predictions: Array, matrix: Any = None) -> Array:
        """Three columns: each row's prediction, centre and width. Only a model needs `matrix`."""
        centres, widths = self.line(predictions), np.ones(len(predictions))
        if self.model is not None:
            shifts, log_widths = self.model(np.column_stack([matrix, predictions])).T
            centres, widths = centres + shifts, np.exp(log_widths)
        return np.column_stack([predictions, centres, widths])


@dataclass(frozen=True, eq=False)
class Intervals:
    """The distribution of held-out errors, each measured from its row's centre in its row's widths.

    Rows whose centre is `predictions[i]` have the median error `medians[i]`, and typical distances
    from it of `scales[i]` upward and `lower_scales[i]` downward. A share `coverages[j]` of new rows
    lies from `lower_multiples[j]` to `multiples[j]` such distances above the median. Without the
    medians and the lower fields, the distribution is symmetric about zero.

    With `never_negative`, a value goes below zero only as far as its row's prediction does. With
    `whole`, the targets were whole numbers, and so their quantiles are.
    """

    predictions: Vector
    scales: Vector
    coverages: Vector
    multiples: Vector
    medians: Vector | None = None
    lower_scales: Vector | None = None
    lower_multiples: Vector | None = None
    spread: Spread = field(default_factory=Spread)
    never_negative: bool = False
    whole: bool = False

    def __post_init__(self) -> None:
        by_centre = (self.predictions, self.scales, self.medians, self.lower_scales)
        by_coverage = (self.coverages, self.multiples, self.lower_multiples)
        for name, arrays in ("error scales", by_centre), ("coverages", by_coverage):
            lengths = {len(each) for each in arrays if each is not None}
            require(len(lengths) == 1, f"{name} are uneven")
            require(0 not in lengths, f"there are no {name}")

    def check(self, matrix_width: int) -> None:
        """Raise ValueError unless the spread's model suits a matrix of this width."""
        if (model := self.spread.model) is not None:
            require(not model.foreign, "an estimator is out of place")
            require(model.width(matrix_width + 1) == 2, "the spread has the wrong width")

    def interval(self, located: Array, coverage: float) -> Array:
        """Lower and upper bounds for rows from `Spread.locate`. They include the prediction."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        place = self.coverages.searchsorted(coverage - 1e-12)
        if place == len(self.coverages):
            raise ValueError(
                f"There were too few held-out rows for a coverage of {coverage}. The most that "
                f"they support is {np.floor(self.coverages[-1] * 1e4) / 1e4:g}."
            )
        multiples = np.array([self._lower_multiples[place], self.multiples[place]])
        (lower, upper), predictions = self._at(located, multiples).T, located[:, 0]
        return np.column_stack([np.minimum(lower, predictions), np.maximum(upper, predictions)])

    def quantiles(self, located: Array, levels: Any) -> Array:
        """A column for each of the `levels`, for rows from `Spread.locate`."""
        known = np.concatenate([(1 - self.coverages[::-1]) / 2, (1 + self.coverages) / 2])
        multiples = np.concatenate([self._lower_multiples[::-1], self.multiples])
        values = self._at(located, np.interp(_as_levels(levels), known, multiples))
        return np.rint(values) + 0.0 if self.whole else values  # Adding zero makes -0 into 0.

    @property
    def _lower_multiples(self) -> Array:
        return -self.multiples if self.lower_multiples is None else self.lower_multiples

    def _at(self, located: Array, multiples: Array) -> Array:
        predictions, centres, widths = np.hsplit(located, 3)
        up = np.interp(centres, self.predictions, self.scales)
        down, medians = (
            usual if known is None else np.interp(centres, self.predictions, known)
            for known, usual in ((self.lower_scales, up), (self.medians, 0.0))
        )
        errors = medians + multiples * np.where(multiples > 0, up, down)
        values = self.spread.unscaled(centres + widths * errors)
        return np.maximum(values, np.minimum(predictions, 0)) if self.never_negative else values


def _as_levels(levels: Any) -> Array:
    problem = f"quantiles must be numbers between 0 and 1, such as [0.1, 0.5, 0.9]; got {levels!r}."
    try:
        numbers = np.array(levels, dtype=np.float64, ndmin=1)
    except TypeError, ValueError:
        raise ValueError(problem) from None
    require(numbers.ndim == 1 and len(numbers), problem)
    require(((numbers > 0) & (numbers < 1)).all(), problem)
    return numbers
