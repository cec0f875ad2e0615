"""A plot with two axes, laid out as SVG elements for the template to write."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .axes import Axis

# As wide as a phone, so that the text in it is never scaled down by much.
WIDTH, HEIGHT = 360, 290
TOP, RIGHT, BOTTOM = 10, 342, 246
LETTER_WIDTH = 7

type Point = tuple[float, float]


class Element(NamedTuple):
    tag: str
    attributes: dict[str, Any]
    text: str = ""


@dataclass
class Plot:
    """Marks are given in the axes' units, and a `style` is a class in the style sheet."""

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
        return 26 + LETTER_WIDTH * _longest(self.y.ticks())

    def _place(self, point: Point) -> Point:
        x = self._left + self.x.at(point[0]) * (RIGHT - self._left)
        return round(x, 1), round(BOTTOM - self.y.at(point[1]) * (BOTTOM - TOP), 1)

    def _x_axis(self) -> Iterable[Element]:
        ticks = self.x.ticks()
        for value, label in ticks if _longest(ticks) <= 6 else self.x.ticks(3):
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
