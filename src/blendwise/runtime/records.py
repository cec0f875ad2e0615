"""The leaderboard and the verdict, and how they print."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from html import escape
from typing import Any, NamedTuple

from .wording import figure, html_table, text_table

BLEND = "blend"


@dataclass(frozen=True)
class Entry:
    """A member or the blend. `interval` is the score's 95% interval, and times are seconds."""

    name: str
    score: float
    interval: tuple[float, float]
    weight: float | None = None
    fit_time: float | None = None
    predict_time: float | None = None

    def __getitem__(self, field: str) -> Any:
        return asdict(self)[field]


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """One entry for each member and one named "blend", best first. Index by name or place."""

    entries: tuple[Entry, ...]
    metric: str
    greater_is_better: bool

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: object) -> bool:
        return any(name in (entry.name, entry) for entry in self.entries)

    def __getitem__(self, key: int | str) -> Entry:
        return {e.name: e for e in self.entries}[key] if isinstance(key, str) else self.entries[key]

    def to_dicts(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self.entries]

    def _cells(self) -> list[tuple[str, ...]]:
        columns = [
            ["member", *(e.name for e in self)],
            [self.metric, *(figure(e.score) for e in self)],
        ]
        for title, field in (
            ("weight", "weight"),
            ("fit s", "fit_time"),
            ("predict s", "predict_time"),
        ):
            values = [getattr(entry, field) for entry in self]
            if any(value is not None for value in values):
                columns.append([title, *("" if v is None else f"{v:.3f}" for v in values)])
        return list(zip(*columns, strict=True))

    def __repr__(self) -> str:
        return text_table(self._cells())

    def _repr_html_(self) -> str:
        return html_table(self._cells())


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether the blend beats the best member: "better", "unclear" or "worse".

    `gain` and its 95% `interval` are in the metric's units, and positive favours the blend.
    `fell_back` means that the model is the best member alone. Without `skilled`, the blend did
    not clearly beat always predicting the same thing. Without `steady`, the parts of the rows
    disagreed on the best member, so `member_score` is not that one member's score.
    """

    outcome: str
    best_member: str
    blend_score: float
    member_score: float
    gain: float
    interval: tuple[float, float]
    fell_back: bool
    metric: str
    skilled: bool
    steady: bool
    members: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        best = f"its best member, {self.best_member}"
        opening = {
            "better": f"The blend is better than {best}",
            "worse": f"The blend is worse than {best}",
        }.get(self.outcome, f"It is unclear whether the blend beats {best}")
        if self.outcome == "unclear" and self.interval[0] > 0:
            opening += ", by a safe margin"
        if self.fell_back:
            opening = f"Blending did not beat {self.best_member}, so the model is that member alone"
        low, high = self.interval
        if self.members == 1:
            return (
                f"There is only one member, {self.best_member}, so nothing was blended "
                f"({self.metric} {figure(self.blend_score)})."
            )
        if low == high == 0:
            return (
                f"The blend scores the same as {best} ({self.metric} {figure(self.blend_score)})."
            )
        spread = f"95% interval {figure(low)} to {figure(high)}"
        if not math.isfinite(high - low):
            spread = "too few rows, groups or times for an interval"
        doubt = "" if self.skilled else ", and it does not clearly beat a constant guess"
        rival = "" if self.steady else " for picking one member without hindsight"
        return (
            f"{opening} ({self.metric} {figure(self.blend_score)} against "
            f"{figure(self.member_score)}{rival}; gain {figure(self.gain)}, {spread}){doubt}."
        )

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"


class Evaluation(NamedTuple):
    """A fitted model's leaderboard and verdict on rows that it has not seen."""

    leaderboard: Leaderboard
    verdict: Verdict

    def __repr__(self) -> str:
        return f"{self.leaderboard}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return self.leaderboard._repr_html_() + self.verdict._repr_html_()
