"""Calendar terms that repeat."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Vector, require
from .steps import Step


@dataclass(frozen=True, eq=False)
class Waves(Step):
    """The sines, and then the cosines, of one column at some `periods`. A gap gives zeros."""

    column: int
    periods: Vector

    def __call__(self, X: Array) -> Array:
        angles = 2 * np.pi * X[:, [self.column]] / self.periods
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        waves[np.isnan(waves)] = 0
        return waves

    def width(self, inputs: int) -> int:
        require(0 <= self.column < inputs, "a feature reads a column that does not exist")
        require((self.periods > 0).all(), "a period must be above zero")
        return 2 * len(self.periods)
