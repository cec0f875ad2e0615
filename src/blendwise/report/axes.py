"""Ranges of numbers, divided at round values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

SUFFIXES = ((12, "T"), (9, "B"), (6, "M"), (3, "k"))


def widened(low: float, high: float) -> tuple[float, float]:
    """The same range, unless it is too narrow to divide."""
    if high - low > max(1e-12 * abs(low), 1e-290):
        return low, high
    room = abs(low) / 10 if abs(low) > 1e-280 else 1
    return low - room, high + room


def round_steps(low: float, high: float, most: int) -> list[float]:
    """Evenly spaced round numbers that cover the range, in up to about `most` steps."""
    low, high = widened(low, high)
    rough = high / most - low / most
    power = math.floor(math.log10(rough))
    digit = next(each for each in (1, 2, 5, 10) if each * 10.0**power >= 0.999 * rough)
    step = digit * 10.0**power
    multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [float(f"{multiple * digit}e{power}") for multiple in multiples]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""
    percent: bool = False

    @classmethod
    def around(cls, values: Iterable[float], title: str = "") -> Axis:
        """An axis with a little room on both sides of the finite values."""
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = widened(min(finite), max(finite))
        return cls(low - (high - low) / 20, high + (high - low) / 20, title)

    def at(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1. Values beyond it stop at its ends."""
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        """Two or more round values on the axis, and their labels."""
        steps = round_steps(self.low, self.high, most)
        scale, unit = (100, "%") if self.percent else (1, "")
        step, largest = scale * (steps[1] - steps[0]), scale * max(-self.low, self.high)
        shown = [value for value in steps if self.low <= value <= self.high]
        if len(shown) < 2:
            return self.ticks(most + 1)
        return [(value, _label(scale * value, step, largest) + unit) for value in shown]


def _label(value: float, step: float, largest: float) -> str:
    if not value or not 1e-5 < largest < 1e15:
        return f"{value:.6g}"
    fitting = (pair for pair in SUFFIXES if largest >= 10 ** pair[0] and step >= 10 ** pair[0] / 10)
    power, suffix = next(fitting, (0, "")) if largest >= 10_000 else (0, "")
    decimals = max(0, power - math.floor(math.log10(step) + 0.01))
    return f"{value / 10**power:,.{decimals}f}{suffix}"
