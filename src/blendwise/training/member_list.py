"""From the `estimators` parameter to named members."""

from collections import Counter
from dataclasses import fields
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..combine.inspection import METHODS, classifies, last_step, library
from ..members.adapter import Adapter
from ..members.base import Learner
from ..members.presets import MEMBERS, PRESETS
from ..runtime.records import BLEND
from .settings import Settings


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


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def listed_members(settings: Settings) -> dict[str, Learner]:
    """The members of a list, or none for a preset, whose members depend on the table."""
    estimators, prefit = settings.estimators, settings.prefit
    if isinstance(estimators, str) and estimators in PRESETS and not prefit:
        return {}
    parameters = {field.name for field in fields(settings)}
    pairs = named(estimators)
    if all(is_dropped(member) for _, member in pairs):
        presets = "" if prefit else f"one of {', '.join(map(repr, PRESETS))}, or "
        kind = "fitted member" if prefit else "member"
        raise ValueError(
            f"estimators must be {presets}a list with at least one {kind}; got {estimators!r}."
        )
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1 or "__" in name or name == BLEND or name in parameters:
            raise ValueError(
                f'A member cannot be named "{name}". Names must be unique, have no "__", and '
                f'differ from "{BLEND}" and from the blend\'s own parameters.'
            )
    return {
        name: _learner(name, member, settings) for name, member in pairs if not is_dropped(member)
    }


def _learner(name: str, member: Any, settings: Settings) -> Learner:
    method, prefit = settings.stack_method, settings.prefit
    if isinstance(member, str):
        if member not in MEMBERS:
            raise ValueError(
                f'There is no built-in member "{member}". There are: {", ".join(MEMBERS)}.'
            )
        if prefit:
            raise ValueError(
                f'With cv="prefit" every member must be fitted, and "{name}" is built in.'
            )
        return MEMBERS[member]
    predicts = any(hasattr(member, each) for each in METHODS)
    if isinstance(member, type) or not predicts or not (prefit or hasattr(member, "fit")):
        raise ValueError(
            f'Member "{name}" must be an estimator with fit and predict; got {member!r}.'
        )
    if not settings.for_classes and classifies(member):
        raise ValueError(f'Member "{name}" is a classifier, and a regression needs regressors.')
    if method != "auto" and not hasattr(member, method):
        raise ValueError(
            f'Member "{name}" does not implement the method {method}, which stack_method names.'
        )
    if prefit and library(member) in ("sklearn", "lightgbm", "xgboost"):
        try:
            check_is_fitted(member)
        except NotFittedError:
            raise NotFittedError(f'cv is "prefit", but member "{name}" is not fitted.') from None
    return Adapter(member, method, prefit or isinstance(member, FrozenEstimator))
