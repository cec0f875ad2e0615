"""From the `estimators` parameter to named members."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..combine.inspection import classifies, last_step, library, predicts
from ..members.adapter import Adapter
from ..members.base import Data, Learner
from ..members.presets import MEMBERS, PRESETS, Preset, Shape
from ..runtime.messages import message, option
from ..runtime.records import BLEND
from .settings import Settings, is_named


def named(estimators: Any) -> list[tuple[str, Any]]:
    """(name, member) pairs for a list, with a name made up for each member that has none."""
    if not isinstance(estimators, list | tuple):
        return []

    def is_pair(entry: Any) -> bool:
        return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)

    def plain_name(entry: Any) -> str:
        model = entry.estimator if isinstance(entry, FrozenEstimator) else entry
        return entry if isinstance(entry, str) else type(last_step(model)[0]).__name__.lower()

    names = [entry[0] if is_pair(entry) else plain_name(entry) for entry in estimators]
    totals, seen, pairs = Counter(names), Counter[str](), []
    for name, entry in zip(names, estimators, strict=True):
        seen[name] += 1
        numbered = f"{name}-{seen[name]}" if totals[name] > 1 else name
        pairs.append((name, entry[1]) if is_pair(entry) else (numbered, entry))
    return pairs


def is_preset(member: Any) -> bool:
    return isinstance(member, str) and member in PRESETS


def preset_of(estimators: Any) -> Preset | None:
    """The preset that `estimators` is, or has in its list."""
    entries = [estimators, *(member for _, member in named(estimators))]
    names = list(filter(is_preset, entries))
    if len(names) > 1:
        raise ValueError(
            message(t"{option('estimators', '--members')} can hold one preset; got {names}.")
        )
    return PRESETS[names[0]] if names else None


def listed_members(settings: Settings) -> dict[str, Learner]:
    """The members that the user has listed. A preset's are added once the table is known."""
    estimators, prefit = settings.estimators, settings.prefit
    pairs = named(estimators)
    members = {n: m for n, m in pairs if not is_named(m, "drop") and not is_preset(m)}
    has_preset = preset_of(estimators) is not None
    if has_preset and prefit:
        raise ValueError('With cv="prefit" every member must be fitted, and a preset is not.')
    if not members and not has_preset:
        presets = "" if prefit else f"one of {', '.join(map(repr, PRESETS))}, or "
        kind = "fitted member" if prefit else "member"
        raise ValueError(
            f"estimators must be {presets}a list with at least one {kind}; got {estimators!r}."
        )
    parameters = {field.name for field in fields(settings)}
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1 or "__" in name or name == BLEND or name in parameters:
            raise ValueError(
                f'A member cannot be named "{name}". Names must be unique, have no "__", and '
                f'differ from "{BLEND}" and from the blend\'s own parameters.'
            )
    return {name: _learner(name, member, settings) for name, member in members.items()}


def with_preset(
    settings: Settings, listed: Mapping[str, Learner], data: Data
) -> dict[str, Learner]:
    """All members in the list's order. A listed one takes the place of a preset's of its name."""
    if (preset := preset_of(settings.estimators)) is None:
        return dict(listed)
    shape, pairs = Shape.of(data), named(settings.estimators)
    members: dict[str, Learner] = {}
    for name, member in pairs:
        members |= preset.members(shape, timed=False) if is_preset(member) else {}
        members |= {name: listed[name]} if name in listed else {}
    # The members that only fill a time limit come last, so that the user's own get their turn.
    members |= preset.members(shape, timed=settings.time_limit is not None) | dict(listed)
    dropped = {name for name, member in pairs if is_named(member, "drop")}
    return {name: learner for name, learner in members.items() if name not in dropped}


def _learner(name: str, member: Any, settings: Settings) -> Learner:
    method, prefit = settings.stack_method, settings.prefit
    if isinstance(member, str):
        if member not in MEMBERS:
            raise ValueError(
                f'There is no built-in member "{member}". There are: {", ".join(MEMBERS)}; '
                f"and the presets {', '.join(PRESETS)}."
            )
        if prefit:
            raise ValueError(
                f'With cv="prefit" every member must be fitted, and "{name}" is built in.'
            )
        return MEMBERS[member]
    if isinstance(member, type) or not predicts(member) or not (prefit or hasattr(member, "fit")):
        raise ValueError(
            f'Member "{name}" must be an estimator with fit and predict; got {member!r}.'
        )
    if not settings.for_classes and classifies(member):
        raise ValueError(f'Member "{name}" is a classifier, and a regression needs regressors.')
    if method != "auto" and not hasattr(member, method):
        raise ValueError(
            f'Member "{name}" does not implement the method {method}, which stack_method names.'
        )
    if prefit and not _is_fitted(member):
        raise NotFittedError(f'cv is "prefit", but member "{name}" is not fitted.')
    return Adapter(member, method, prefit or isinstance(member, FrozenEstimator))


def _is_fitted(member: Any) -> bool:
    """An estimator of another library may not show it, and is taken to be."""
    if library(member) == "catboost":
        return bool(member.is_fitted())
    try:
        if library(member) in ("sklearn", "lightgbm", "xgboost"):
            check_is_fitted(member)
    except NotFittedError:
        return False
    return True
