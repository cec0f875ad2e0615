"""The leaderboard, the verdict and the evaluation that holds both, and how they print."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any

from .display import Displayed
from .wording import figure, html_table, quoted, text_table

BLEND = "blend"
# That of the prediction intervals which an evaluation by subgroup checks.
COVERAGE = 0.9
MEASURE_TITLES = {
    "flag_rate": "flagged",
    "precision": "precision",
    "recall": "recall",
    "bias": "bias",
    "coverage": f"{COVERAGE:.0%} coverage",
}


@dataclass(frozen=True)
class Entry:
    """A member or the blend. `interval` is the score's 95% interval, and times are seconds."""

    name: str
    score: float
    interval: tuple[float, float]
    weight: float | None = None
    fit_time: float | None = None
    predict_time: float | None = None

    def __getitem__(self, name: str) -> Any:
        return asdict(self)[name]


@dataclass(frozen=True, repr=False)
class Leaderboard(Displayed):
    """One entry for each member and one named "blend", best first. Index by name or place.

    `baseline_score` is that of the best constant prediction. Models of format 1 lack it.
    """

    entries: tuple[Entry, ...]
    metric: str
    greater_is_better: bool
    baseline_score: float | None = None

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
        for title, name in (
            ("weight", "weight"),
            ("fit s", "fit_time"),
            ("predict s", "predict_time"),
        ):
            values = [getattr(entry, name) for entry in self]
            if any(value is not None for value in values):
                columns.append([title, *("" if v is None else f"{v:.3f}" for v in values)])
        return list(zip(*columns, strict=True))

    def _footer(self) -> list[str]:
        score = figure(self.baseline_score)
        return [f"The best constant prediction scores {score}."] if score else []

    def __repr__(self) -> str:
        return "\n".join([text_table(self._cells()), *self._footer()])

    def _repr_html_(self) -> str:
        return super()._repr_html_() or self._plain_html()

    def _plain_html(self) -> str:
        return html_table(self._cells()) + "".join(f"<p>{line}</p>" for line in self._footer())


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether the blend beats the best member: "better", "unclear" or "worse".

    `gain` and its 95% `interval` are in the metric's units, and positive favours the blend.
    `fell_back` means that the model is the best member alone. Without `skilled`, the model did
    not clearly beat the best constant prediction, which scores `baseline_score`. Without `steady`,
    the parts of the rows disagreed on the best member, so `member_score` is not that one member's
    score. Of all the `members`, the model uses those that are `kept`.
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
    baseline_score: float | None = None
    kept: tuple[str, ...] = ()
    greater_is_better: bool = False

    @property
    def score(self) -> float:
        """That of the model as it is shipped, which the leaderboard calls "blend"."""
        return self.member_score if self.fell_back else self.blend_score

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        score = f"{self.metric} {figure(self.score)}"
        picked = not self.steady if self.fell_back else self.members > len(self.kept) == 1
        if picked:
            score += " when it is picked without hindsight"
        rest = f"is {self._model()} and scores {score}; {self._helped()}."
        return f"The model {rest}" if self.skilled else f"{self._no_skill()} It {rest}"

    def _no_skill(self) -> str:
        if self.baseline_score is None or math.isnan(self.baseline_score):
            return "The model does not clearly beat a constant guess."
        lead = (self.score - self.baseline_score) * (1 if self.greater_is_better else -1)
        beat = "clearly beat" if lead > 0 else "beat"
        baseline = f"{self.metric} {figure(self.baseline_score)}"
        return f"The model does not {beat} a constant guess, which scores {baseline}."

    def _model(self) -> str:
        if self.fell_back or self.members == 1:
            return f"{self.best_member} alone"
        if len(self.kept) == 1:
            return f"{self.kept[0]} alone"
        return f"a blend of {len(self.kept)} members" if self.kept else "a blend"

    def _helped(self) -> str:
        low, high = self.interval
        if self.members == 1 and not self.fell_back:
            return "there is only one member, so nothing was blended"
        if self.fell_back or low == high == 0 or (len(self.kept) == 1 and self.outcome != "better"):
            return "blending did not help"
        rival = f"its best member, {self.best_member}"
        if not self.steady:
            rival = f"picking one member without hindsight (the best is {self.best_member})"
        change = f"gains {figure(self.gain)} {_spread(low, high)} over"
        if self.gain < 0:
            change = f"loses {figure(-self.gain)} {_spread(-high, -low)} to"
        finding = {"better": "blending helped", "worse": "blending hurt"}.get(
            self.outcome, f"it is unclear whether blending helped{' by a safe margin' * (low > 0)}"
        )
        return f"{finding}: it {change} {rival}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"


def _spread(low: float, high: float) -> str:
    if not math.isfinite(high - low):
        return "(too few rows, groups or times for an interval)"
    return f"(95% interval {figure(low)} to {figure(high)})"


@dataclass(frozen=True)
class Measure:
    """One of `MEASURE_TITLES`, with its 95% interval. A classifier's is for one class, `label`."""

    name: str
    value: float
    interval: tuple[float, float]
    label: str | None = None

    @property
    def title(self) -> str:
        return MEASURE_TITLES[self.name]

    @property
    def is_share(self) -> bool:
        return self.name != "bias"

    def __str__(self) -> str:
        return _with_interval(self.value, self.interval, self.is_share)


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """A model's leaderboard and verdict on some rows. It unpacks as that pair.

    After `evaluate(by=)`, `by` maps each subgroup to its own evaluation, and `by_name` names the
    column if it had a name. The whole and each subgroup then have `measures`, whose values are
    also attributes: `flag_rate`, `precision` and `recall`, or `bias` and `coverage`. With more
    than two classes, such an attribute is a dict with an entry for each class.
    """

    leaderboard: Leaderboard
    verdict: Verdict
    rows: int = 0
    measures: tuple[Measure, ...] = ()
    by: dict[Any, Evaluation] = field(default_factory=dict)
    by_name: str = ""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.leaderboard, self.verdict))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, position: int) -> Any:
        return (self.leaderboard, self.verdict)[position]

    def __getattr__(self, name: str) -> Any:
        found = name in MEASURE_TITLES and [each for each in self.measures if each.name == name]
        if not found:
            raise AttributeError(f"This evaluation has no {name}.")
        return found[0].value if len(found) == 1 else {each.label: each.value for each in found}

    @property
    def labels(self) -> list[str | None]:
        """The classes that have measures, or None alone for a regressor."""
        return list(dict.fromkeys(measure.label for measure in self.measures))

    def measures_of(self, label: str | None) -> list[Measure]:
        return [measure for measure in self.measures if measure.label == label]

    def subgroups(self) -> list[tuple[str, Evaluation]]:
        """Each subgroup's name and evaluation."""
        return [("(missing)" if key is None else str(key), each) for key, each in self.by.items()]

    def __repr__(self) -> str:
        tables = map(self._subgroup_table, self.labels if self.by else [])
        return "\n\n".join([str(self.leaderboard), str(self.verdict), *tables])

    def _repr_html_(self) -> str:
        return super()._repr_html_() or f"<pre>{escape(repr(self))}</pre>"

    def _subgroup_table(self, label: str | None) -> str:
        titles = [measure.title for measure in self.measures_of(label)]
        lines = [[self.by_name or "subgroup", "rows", self.leaderboard.metric, *titles]]
        for name, each in [*self.subgroups(), ("all rows", self)]:
            blend = each.leaderboard[BLEND]
            score = _with_interval(blend.score, blend.interval, is_share=False)
            one_line = " ".join(name.split())
            lines.append([one_line, f"{each.rows:,}", score, *map(str, each.measures_of(label))])
        subject = "" if label is None else f" A row is flagged if it is predicted {quoted(label)}."
        return f"By subgroup, with 95% intervals.{subject}\n{text_table(lines)}"


def _with_interval(value: float, interval: tuple[float, float], is_share: bool) -> str:
    def shown(number: float) -> str:
        return f"{number:.1%}" if is_share else figure(number)

    if math.isnan(value):
        return "-"
    low, high = interval
    if not math.isfinite(high - low):
        return shown(value)
    return f"{shown(value)} ({shown(low)} to {shown(high)})"
