"""Settle `estimators`, `cv` and `refit`, with each "auto" decided from the table's shape."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..combine.inspection import weight_option
from ..members.adapter import Adapter, seeds_globally
from ..members.base import Data, Learner
from ..members.presets import LISTED_PLANS, PRESETS, Shape, plan_for
from ..runtime.messages import message, option, warn
from ..runtime.rows import is_sparse
from ..runtime.wording import listed
from ..splits.plan import Folds, Split, duplicate_groups, plan_splits, without_rows
from .inputs import Inputs
from .job import Job
from .settings import Settings, is_named

# A holdout is safe only if it has this many rows of the rarest class.
LEAST_HELD_OUT_OF_A_CLASS = 50
# A preset holds out only a tenth of a large table. Those rows would add next to nothing to the
# blend through a member of less weight than this, and its refit would take as long as any.
LEAST_REFITTED_WEIGHT = 0.15


@dataclass(frozen=True, eq=False)
class Plan:
    """`refitted` names the members that are refitted on all rows if they earn enough weight."""

    data: Data
    members: dict[str, Learner]
    splits: list[Split]
    refitted: frozenset[str]
    least_refitted_weight: float
    from_preset: bool

    def job(self, name: str, split: Split, number: int, rounds: int | None, keep: bool) -> Job:
        learner = self.members[name]
        return Job(
            name, learner, split, number, rounds, keep, self._draws and seeds_globally(learner)
        )

    @cached_property
    def _draws(self) -> bool:
        return any(learner.isolation == "random" for learner in self.members.values())


def make_plan(settings: Settings, inputs: Inputs, members: Mapping[str, Learner]) -> Plan:
    data, splits = _splits(settings, inputs, members)
    chosen = members or PRESETS[str(settings.estimators)].members(
        Shape.of(data), settings.time_limit is not None
    )
    learners = {name: learner.suited(data) for name, learner in chosen.items()}
    if data.weights is not None and np.ptp(data.weights):
        adapters = {
            n: each for n, each in learners.items() if isinstance(each, Adapter) and not each.prefit
        }
        if unweighted := [
            name for name, each in adapters.items() if not weight_option(each.estimator)
        ]:
            warn(
                message(
                    t"{listed(unweighted)} cannot take {option('sample_weight', '--weight')}, "
                    t"and is fitted without. The weights still count in the combiner and scores."
                )
            )
    validating = len(data.y) > len(inputs.kept)
    refitted = _refitted(settings.refit, learners, splits, data, validating)
    automatic = not members and is_named(settings.refit, "auto") and is_named(settings.cv, "auto")
    skips_light_members = automatic and len(splits) == 1 and data.layout.time is None
    return Plan(
        data, learners, splits, refitted, LEAST_REFITTED_WEIGHT * skips_light_members, not members
    )


def _splits(
    settings: Settings, inputs: Inputs, members: Mapping[str, Learner]
) -> tuple[Data, list[Split]]:
    data, cv = inputs.data, settings.cv
    rows, own = np.arange(len(data.y)), len(inputs.kept)
    if own < len(rows):
        if not is_named(cv, "auto"):
            raise ValueError(f'X_val takes the place of cv, so cv must stay "auto"; got {cv!r}.')
        return data, [Split(rows[:own], rows[own:])]
    if is_named(cv, "prefit"):
        return data, [Split(rows[:0], rows)]
    if is_named(cv, "auto"):
        data = _with_duplicates_grouped(data)
        cv = _auto(data, LISTED_PLANS if members else PRESETS[str(settings.estimators)].plans)
    elif own < inputs.rows:
        cv = without_rows(cv, inputs.kept, inputs.rows)
    return data, plan_splits(
        cv, data.layout, data.seed, data.X, data.task.labels(data.y), inputs.groups
    )


def _with_duplicates_grouped(data: Data) -> Data:
    if data.layout.groups is not None or data.layout.time is not None or is_sparse(data.matrix):
        return data
    used = [not data.schema.columns[owner].left_out for owner in data.schema.owners]
    groups = (
        duplicate_groups(data.matrix if all(used) else data.matrix[:, used]) if any(used) else None
    )
    return data if groups is None else replace(data, layout=replace(data.layout, groups=groups))


def _auto(data: Data, plans: Mapping[float, Folds | float]) -> Folds | float:
    plan, layout = plan_for(plans, len(data.y)), data.layout
    units = layout.rows if layout.groups is None else len(np.unique(layout.groups))
    if not isinstance(plan, Folds):
        counts = np.bincount(data.y) if data.task.n_classes else np.array([layout.rows])
        # Among many classes, a few rare ones matter little.
        rarest = counts.min() if len(counts) <= 2 else np.median(counts)
        if plan * min(rarest, 5 * units) >= LEAST_HELD_OUT_OF_A_CLASS:
            return plan
        plan = Folds(3)
    return replace(plan, count=max(2, min(plan.count, units)))


def _refitted(
    refit: Any, learners: Mapping[str, Learner], splits: list[Split], data: Data, validating: bool
) -> frozenset[str]:
    trainable = {
        name: each for name, each in learners.items() if not getattr(each, "prefit", False)
    }
    if not is_named(refit, "auto"):
        return frozenset(trainable if refit else ())
    if validating:
        return frozenset()
    # Fold models can stand in for a refit only if they have seen every row between them.
    seen = np.bincount(
        np.concatenate([split.train for split in splits]), minlength=len(data.y)
    ).all()
    return frozenset(name for name, each in trainable.items() if not (seen and each.averages))
