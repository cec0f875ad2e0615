"""Axes with round ticks, and plots laid out as SVG elements for a template to write."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

# As wide as a phone, so that the text in it is never scaled down by much.
WIDTH, HEIGHT = 360, 290
# The edges of the plotting area. The left one follows the length of the labels beside it.
TOP, RIGHT, BOTTOM = 10, 342, 246
TITLE_WIDTH, LETTER_WIDTH = 26, 7
# Longer labels get fewer ticks, so that they do not touch.
SHORT_LABEL = 6
# An axis reaches this far beyond its values.
MARGIN = 0.05
HEADROOM = 1 + MARGIN
# A range is too narrow to divide within this share of its values, or near the smallest float.
RELATIVE_PRECISION, TINY = 1e-12, 1e-280
# Labels between these sizes need no exponent, and from the third they may have a suffix.
SMALLEST_LABEL, LARGEST_LABEL, LEAST_SUFFIXED = 1e-5, 1e15, 10_000
SUFFIXES = ((12, "T"), (9, "B"), (6, "M"), (3, "k"))

type Point = tuple[float, float]


def widened(low: float, high: float) -> tuple[float, float]:
    """The same range, unless it is too narrow to divide."""
    if high - low > max(RELATIVE_PRECISION * abs(low), TINY):
        return low, high
    room = abs(low) / 10 if abs(low) > TINY else 1
    return low - room, high + room


def round_steps(low: float, high: float, most: int) -> list[float]:
    """Evenly spaced round numbers that cover the range, in up to about `most` steps."""
    low, high = widened(low, high)
    rough = high / most - low / most
    power = math.floor(math.log10(rough))
    # 0.999 forgives a step that rounding has made a little too short.
    digit = next(each for each in (1, 2, 5, 10) if each * 10.0**power >= 0.999 * rough)
    step = digit * 10.0**power
    multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [float(f"{multiple * digit}e{power}") for multiple in multiples]


@dataclass(frozen=True)
class Axis:
    """A linear scale. With `percent`, its values are shares and its labels percentages."""

    low: float
    high: float
    title: str = ""
    percent: bool = False

    @classmethod
    def around(cls, values: Iterable[float], title: str = "") -> Axis:
        """An axis with a little room on both sides of the finite values."""
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = widened(min(finite), max(finite))
        margin = MARGIN * (high - low)
        return cls(low - margin, high + margin, title)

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
    """A tick's label, such as 2.5M, on an axis with this `step` and `largest` size."""
    if not value or not SMALLEST_LABEL < largest < LARGEST_LABEL:
        return f"{value:.6g}"
    # A suffix fits if the step then needs at most one decimal.
    fitting = (
        (power, suffix) for power, suffix in SUFFIXES if min(largest, 10 * step) >= 10**power
    )
    power, suffix = next(fitting, (0, "")) if largest >= LEAST_SUFFIXED else (0, "")
    decimals = max(0, power - math.floor(math.log10(step) + 0.01))
    return f"{value / 10**power:,.{decimals}f}{suffix}"


class Element(NamedTuple):
    """One SVG element."""

    tag: str
    attributes: dict[str, Any]
    text: str = ""


@dataclass
class Plot:
    """Two axes, and marks in their units. A `style` is a class in the style sheet."""

    x: Axis
    y: Axis
    marks: list[Element] = field(default_factory=list)
    size = (WIDTH, HEIGHT)

    def line(self, points: Iterable[Point], style: str) -> None:
        path = " ".join("{},{}".format(*self._place(point)) for point in points)
        self.marks.append(Element("polyline", {"class": style, "points": path}))

    def diagonal(self) -> None:
        self.line([(self.x.low, self.y.low), (self.x.high, self.y.high)], "guide")

    def level(self, y: float) -> None:
        self.line([(self.x.low, y), (self.x.high, y)], "guide")

    def dot(self, point: Point, style: str = "dot") -> None:
        x, y = self._place(point)
        self.marks.append(Element("circle", {"class": style, "cx": x, "cy": y, "r": 4}))

    def box(self, lower_left: Point, upper_right: Point, opacity: float = 1) -> None:
        (left, bottom), (right, top) = self._place(lower_left), self._place(upper_right)
        size = {"width": round(right - left, 1), "height": round(bottom - top, 1)}
        look = {"class": "box", "opacity": round(opacity, 2)}
        self.marks.append(Element("rect", {"x": left, "y": top, **size, **look}))

    def elements(self) -> list[Element]:
        return [*self._x_axis(), *self._y_axis(), *self.marks]

    @cached_property
    def _left(self) -> int:
        return TITLE_WIDTH + LETTER_WIDTH * _longest(self.y.ticks())

    def _place(self, point: Point) -> Point:
        x = self._left + self.x.at(point[0]) * (RIGHT - self._left)
        return round(x, 1), round(BOTTOM - self.y.at(point[1]) * (BOTTOM - TOP), 1)

    def _x_axis(self) -> Iterable[Element]:
        ticks = self.x.ticks()
        for value, label in ticks if _longest(ticks) <= SHORT_LABEL else self.x.ticks(most=3):
            x, _ = self._place((value, self.y.low))
            yield Element("path", {"class": "grid", "d": f"M{x} {TOP}V{BOTTOM}"})
            yield Element("text", {"x": x, "y": BOTTOM + 16}, label)
        middle = (self._left + RIGHT) / 2
        yield Element("text", {"class": "title", "x": middle, "y": HEIGHT - 7}, self.x.title)

    def _y_axis(self) -> Iterable[Element]:
        for value, label in self.y.ticks():
            _, y = self._place((self.x.low, value))
            yield Element("path", {"class": "grid", "d": f"M{self._left} {y}H{RIGHT}"})
            yield Element("text", {"class": "end", "x": self._left - 5, "y": y, "dy": 4}, label)
        turned = f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)"
        yield Element("text", {"class": "title", "transform": turned}, self.y.title)
        yield Element("path", {"class": "frame", "d": f"M{self._left} {TOP}V{BOTTOM}H{RIGHT}"})


def _longest(ticks: list[tuple[float, str]]) -> int:
    return max((len(label) for _, label in ticks), default=0)
