"""Blend predictions that were made elsewhere, and flag those that deserve a second look."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.blend import Decision, probabilities
from ..runtime.messages import warn
from ..runtime.records import BLEND, Leaderboard, Verdict
from ..runtime.rows import column_names, is_frame
from ..runtime.steps import Step
from ..runtime.wording import listed, quoted
from ..splits.layout import Layout, as_groups, as_time
from ..task.metrics import rows_of
from ..task.scoring import chosen_metric, kind_for
from ..task.target import (
    Regression,
    Task,
    as_target,
    as_weights,
    classification,
    guess_kind,
)
from .crossfit import combine
from .pool import cross_calibrate
from .recipes import recipe_for
from .sample import Sample

# A member is suspect when its loss is below this share of every other member's.
SUSPECT_SHARE = 0.25
# One whose correlation with the truth is this many standard errors below zero is the wrong way up.
REVERSED_ERRORS, LEAST_SPREAD = 5.0, 1e-9
LEAST_ROWS_TO_SUSPECT = 30
# Members are compared in full only where they agree on about this many rows.
FINGERPRINT_ROWS = 50
DUPLICATE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class PredictionBlend:
    """A fitted combiner. Its methods take a dict like the one that it was fitted on."""

    weights_: dict[str, float]
    leaderboard_: Leaderboard
    verdict_: Verdict
    flags_: list[str]
    _task: Task
    _calibrations: dict[str, Step | None]
    _step: Step
    _gives: str
    _decision: Decision

    @property
    def classes_(self) -> Array | None:
        return self._task.classes

    @property
    def members_(self) -> list[str]:
        """The members whose predictions are needed."""
        return list(self._calibrations)

    @property
    def calibrated_(self) -> list[str]:
        """Those among them that gave scores and not probabilities."""
        return [name for name, step in self._calibrations.items() if step]

    def predict(self, predictions: Mapping[str, Any]) -> Array:
        return self._task.decided(self._blend(predictions), self._decision)

    @property
    def predict_proba(self) -> Any:
        if self._gives or not self._task.n_classes:
            raise AttributeError("This blend has no predict_proba: it gives no probabilities.")
        return lambda predictions: probabilities(self._blend(predictions))

    def _blend(self, predictions: Mapping[str, Any]) -> Array:
        given = _by_name(predictions)
        if absent := [name for name in self.members_ if name not in given]:
            raise ValueError(
                f"The predictions of {listed(absent)} are missing. "
                f"The blend needs: {listed(self.members_)}."
            )
        columns, rows = [], len(given[self.members_[0]])
        for name, calibration in self._calibrations.items():
            values = _as_columns(name, given[name], self._task, rows)
            if calibration is None and not self._task.are_predictions(values):
                raise ValueError(
                    f'"{name}" gave probabilities for the held-out rows, but not here.'
                )
            columns.append(calibration(values) if calibration else self._task.tidied(values))
        return self._step(np.concatenate(columns, axis=1))

    def __repr__(self) -> str:
        return f"{self.leaderboard_}\n\n{self.verdict_}"


def blend_predictions(
    predictions: Mapping[str, Any],
    y: Any,
    *,
    final_estimator: Any = "auto",
    scoring: Any = None,
    task: str | None = None,
    classes: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    max_members: int | None = None,
    threshold: float | str = "auto",
    pos_label: Any = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    random_state: int = 0,
) -> PredictionBlend:
    """Fit a combiner on held-out predictions, and say whether it beats the best of them.

    Parameters
    ----------
    predictions : dict of name to array, or a frame with one column for each member
        Values, the second class's probability, or one column for each class in sorted order.
        Scores that are not probabilities, such as margins or ranks, are calibrated. So is one
        column of estimated grades, where the classes are three or more numbers.
    y : array of shape (n,)
        The true targets of those rows.
    task : "classification", "regression" or None
        None decides from the metric, `y` and the shape of the predictions.
    classes : array, optional
        All the classes, where `y` lacks some that the predictions have columns for.
    final_estimator, scoring, max_members, threshold, pos_label, costs, random_state
        As for `BlendClassifier`.
    sample_weight, groups, time
        As for its `fit`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> blend = blend_predictions({name: y + rng.normal(size=500) / 2 for name in "abc"}, y)
    >>> blend.verdict_.outcome
    'better'
    >>> blend.predict({"a": [1.0], "b": [1.2], "c": [0.8]}).shape
    (1,)
    """
    given, y = _by_name(predictions), as_target(y)
    if not given or BLEND in given:
        raise ValueError(f'predictions needs at least one member, and none named "{BLEND}".')
    task = task or ("classification" if costs is not None else kind_for(scoring))
    problem = _task(task, y, given) if classes is None else classification(classes)
    weights = as_weights(sample_weight, len(y))
    kept: Any = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
    codes = problem.encode(y)
    layout = Layout(len(y), problem.strata(codes), as_groups(groups, len(y)), as_time(time, len(y)))
    layout, codes, weights = (
        layout.take(np.arange(len(y))[kept]),
        codes[kept],
        rows_of(weights, kept),
    )
    recipe = recipe_for(final_estimator, problem, list(given), max_members, random_state)
    metric = chosen_metric(
        problem,
        codes,
        scoring=scoring,
        costs=costs,
        threshold=threshold,
        pos_label=pos_label,
        usual_scoring=recipe.usual_scoring,
    )

    calibrations: dict[str, Step | None] = dict.fromkeys(given)
    columns = []
    for name, values in given.items():
        values = _as_columns(name, values, problem, len(y), kept)
        if not problem.are_predictions(values):
            calibrations[name], values = cross_calibrate(
                problem, values, codes, weights, layout, random_state
            )
        columns.append(problem.tidied(values))
    names = list(given)
    sample = Sample(metric, names, columns, codes, weights, features=columns, feature_names=())
    flags = _flags(sample)
    for flag in flags:
        warn(flag)
    result = combine(sample, layout, recipe, threshold, random_state)
    return PredictionBlend(
        weights_=result.weights,
        leaderboard_=result.judge.leaderboard(result.blend, result.members, result.weights, {}),
        verdict_=result.verdict,
        flags_=flags,
        _task=problem,
        _calibrations={names[i]: calibrations[names[i]] for i in result.combiner.members},
        _step=result.combiner.step,
        _gives=result.combiner.gives,
        _decision=result.decision,
    )


def _by_name(predictions: Any) -> dict[str, Any]:
    if not (isinstance(predictions, Mapping) or is_frame(predictions)):
        raise ValueError(
            f"predictions must be a dict of name to array; got {type(predictions).__name__}."
        )
    names = column_names(predictions) if is_frame(predictions) else predictions
    return {str(name): predictions[name] for name in names}


def _task(kind: str | None, y: Array, predictions: Mapping[str, Any]) -> Task:
    if kind is None:
        is_wide = any(np.ndim(each) == 2 and np.shape(each)[1] > 1 for each in predictions.values())
        # One column for three or more numbers is a quantity, even if those are whole.
        has_many_numbers = y.dtype.kind in "iuf" and len(np.unique(y)) > 2
        kind = "classification" if is_wide else "regression" if has_many_numbers else guess_kind(y)
    if kind not in ("classification", "regression"):
        raise ValueError(f'task must be "classification", "regression" or None; got {kind!r}.')
    return classification(y) if kind == "classification" else Regression()


def _as_columns(name: str, values: Any, task: Task, rows: int, kept: Any = slice(None)) -> Array:
    """A member's predictions for the `kept` of so many `rows`, in the task's columns."""
    if is_frame(values) and task.classes is not None:
        labels = {str(label).removeprefix("proba_"): label for label in column_names(values)}
        if set(labels) == set(map(str, task.classes)):
            values = values[[labels[str(label)] for label in task.classes]]
    try:
        array = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        raise ValueError(
            f'"{name}" must hold numbers: probabilities or values, not labels.'
        ) from None
    array = array[:, None] if array.ndim == 1 else array
    widths = (1, task.width) if task.has_grades else (task.width, task.n_classes)
    if array.ndim != 2 or len(array) != rows or array.shape[1] not in widths:
        expected = f"({rows}, {task.width})" if task.width > 1 else f"({rows},)"
        hint = " If y lacks some classes, pass them all as classes=." * (task.n_classes > 0)
        raise ValueError(f'"{name}" has shape {np.shape(values)}, expected {expected}.{hint}')
    array = array[kept]
    if gaps := np.count_nonzero(~np.isfinite(array)):
        raise ValueError(f'"{name}" has {gaps} missing (NaN) or infinite predictions.')
    if array.shape[1] < task.width:
        codes = np.arange(task.width)
        return np.polyval(np.polyfit(task.labels(codes), codes, deg=1), array)
    if array.shape[1] > task.width:
        return array[:, 1:] if task.are_predictions(array) else array[:, 1:] - array[:, :1]
    return array


def _flags(sample: Sample) -> list[str]:
    """A sentence for each member that is a copy, too good to be true, or the wrong way up."""
    return _duplicates(sample) + _too_good(sample) + _reversed(sample)


def _duplicates(sample: Sample) -> list[str]:
    found: list[str] = []
    seen: dict[bytes, int] = {}
    for member, name in enumerate(sample.names):
        predictions = sample.member(member)
        fingerprint = predictions[:: 1 + len(predictions) // FINGERPRINT_ROWS].astype(np.float32)
        first = seen.setdefault(fingerprint.tobytes(), member)
        if first == member:
            continue
        if np.allclose(predictions, sample.member(first), rtol=DUPLICATE_TOLERANCE, atol=0):
            found.append(f'"{name}" is a duplicate of "{sample.names[first]}".')
    return found


def _too_good(sample: Sample) -> list[str]:
    if len(sample.names) < 2 or len(sample.y) < LEAST_ROWS_TO_SUSPECT:
        return []
    losses = sample.losses()
    best, second = np.argsort(losses)[:2]
    if losses[best] >= SUSPECT_SHARE * losses[second]:
        return []
    return [
        f'"{sample.names[best]}" is suspiciously good: its loss is {losses[best]:.3g}, and the '
        f"next best is {losses[second]:.3g}. Was it fitted on the rows that it predicts?"
    ]


def _reversed(sample: Sample) -> list[str]:
    """Nothing in one column of probabilities says which of the two classes it is for."""
    if sample.task.n_classes != 2 or not np.ptp(sample.y):
        return []
    truth, found = (sample.y - sample.y.mean()) / sample.y.std(), []
    for member, name in enumerate(sample.names):
        chances = sample.member(member)[:, 0]
        standard_error = (chances.std() + LEAST_SPREAD) * len(truth) ** 0.5
        if chances @ truth < -REVERSED_ERRORS * standard_error:
            first, second = map(quoted, sample.task.labels(np.arange(2)))
            found.append(
                f'"{name}" does worse than chance as the probability of {second}. '
                f"Is it that of {first}?"
            )
    return found
