"""How a prediction follows each important column: partial dependence over the background."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import Column, spelling
from ..runtime.explanation import value_in_words
from ..runtime.predictor import Predictor, probabilities
from ..runtime.splitting import as_date
from .plot import HEADROOM, Axis, Plot

MAX_EFFECTS = 6
MAX_BARS = 12
MAX_CURVES = 3
# Without importance to go by, up to so many columns are all tried.
MAX_TRIED_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Effect:
    """The background's mean prediction when the column is set to each of `values`.

    `means` has a column for each of `labels`, the classes that are shown. A regressor has one.
    """

    column: Column
    values: list[Any]
    means: Array
    labels: Sequence[Any] = ()

    @property
    def is_curve(self) -> bool:
        return self.column.kind != "category" and len(self._known) > 2

    @property
    def swing(self) -> float:
        """How far the mean prediction moves over the column's values."""
        return float(np.ptp(self.means, axis=0).max())

    @property
    def _known(self) -> list[int]:
        return [i for i, value in enumerate(self.values) if value is not None]

    @property
    def when_missing(self) -> Array | None:
        return self.means[self.values.index(None)] if None in self.values else None

    def bars(self) -> list[tuple[str, Array]]:
        bars = list(zip(map(_label, self.values), self.means, strict=True))
        return sorted(bars, key=lambda bar: -bar[1][0]) if self.column.kind == "category" else bars

    def plot(self, outcomes: Axis) -> Plot:
        places = self.column.numbers([self.values[i] for i in self._known]).tolist()
        plot = Plot((DateAxis if self.column.kind == "date" else Axis).around(places), outcomes)
        for number, means in enumerate(self.means[self._known].T.tolist()):
            plot.line(zip(places, means, strict=True), f"curve series{number}")
        return plot


class DateAxis(Axis):
    """An axis of days since 1970."""

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        # Dates are long, so there are three: the middles of the axis's thirds.
        days = np.unique(np.rint(np.linspace(self.low, self.high, 7)[1::2])).tolist()
        return [(day, as_date(day)) for day in days]


def effects(predictor: Predictor) -> list[Effect]:
    """The effects of the most important columns. A text, or a model of format 1, has none."""
    schema, metadata = predictor.schema, predictor.metadata
    if not metadata.background:
        return []
    ranked = list(metadata.importance.values if metadata.importance else schema)
    names = [name for name in ranked if name in schema and schema[name].kind != "text"]
    if metadata.importance:
        names = names[: 2 * MAX_EFFECTS]  # Some may turn out to have no effect.
    if len(names) > MAX_TRIED_COLUMNS:
        return []
    found = [_effect(predictor, name) for name in names]
    if not metadata.importance:
        found.sort(key=lambda effect: -effect.swing)
    found = [effect for effect in found if effect.swing > 0][:MAX_EFFECTS]
    return _for_few_classes(found, predictor) if found and predictor.classes else found


def _for_few_classes(found: list[Effect], predictor: Predictor) -> list[Effect]:
    """The effects on the positive class of two, or on those that change most among more."""
    labels = predictor.metadata.file.labels or predictor.classes
    codes = [predictor.decision.positive]
    if len(labels) > 2:
        swings = np.sum([np.ptp(effect.means, axis=0) for effect in found], axis=0)
        codes = sorted(np.argsort(-swings, kind="stable")[:MAX_CURVES])
    shown = [labels[code] for code in codes]
    return [replace(effect, means=effect.means[:, codes], labels=shown) for effect in found]


def shared_axis(shown: list[Effect], is_probability: bool) -> Axis:
    """One scale for all the effects, so that a weak one looks weak."""
    means = np.concatenate([effect.means.ravel() for effect in shown]).tolist()
    if is_probability:
        return Axis(0, min(HEADROOM * max(means), 1), "Average chance", percent=True)
    return Axis.around(means, "Average prediction")


def _effect(predictor: Predictor, name: str) -> Effect:
    background = np.array(predictor.metadata.background, dtype=object)
    column, position = predictor.schema[name], predictor.schema.names.index(name)
    values = _tried_values(column, background[:, position].tolist(), predictor.schema.needs_all)
    rows = np.tile(background, (len(values), 1))
    rows[:, position] = np.repeat(np.array(values, dtype=object), len(background))
    predictions = predictor.blend(rows)
    predictions = probabilities(predictions) if predictor.classes else predictions
    means = predictions.reshape(len(values), len(background), -1).mean(axis=1)
    return Effect(column, values, means)


def _tried_values(column: Column, typical: list[Any], has_rare_levels: bool) -> list[Any]:
    """The background's values, and a category's other levels if they are few and safe to show."""
    missing = [None] if None in typical else []
    counts = Counter(value for value in typical if value is not None)
    if column.kind != "category":
        return [*sorted(counts), *missing]
    levels = [level for level, _ in counts.most_common(MAX_BARS)]
    if len(column.levels) <= MAX_BARS and not has_rare_levels:
        codes = column.numbers(levels).tolist()
        levels += [level for code, level in enumerate(column.levels) if code not in codes]
    return [*levels, *missing]


def _label(value: Any) -> str:
    if isinstance(value, float):
        return value_in_words(value)
    return "(missing)" if value is None else spelling(value).removesuffix("T00:00:00")
