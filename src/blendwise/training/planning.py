"""Settle `estimators`, `cv` and `refit`, with each "auto" decided from the table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..members.adapter import Adapter, seeds_globally
from ..members.base import Data, Learner
from ..members.presets import LISTED_PLANS, PRESETS, Plans, Preset, Shape, plan_for
from ..runtime.arrays import Array
from ..runtime.messages import message, option, warn
from ..runtime.splitting import Splits
from ..runtime.wording import listed
from ..splits.choice import Choice, as_given, as_told, choose, with_horizon
from ..splits.dates import usual_days
from ..splits.plan import (
    Folds,
    LatestStretches,
    Split,
    names_rows,
    plan_splits,
    training_rows,
    without_rows,
)
from ..task.metrics import Metric
from .executors import core_budget
from .inputs import Inputs
from .job import Job
from .member_list import preset_of, with_preset
from .settings import Settings, is_named
from .sizes import smaller_holdout

# A holdout is safe only if it has this many rows of the rarest class, and this many groups.
LEAST_HELD_OUT_OF_A_CLASS, LEAST_HELD_OUT_GROUPS = 50, 10
FOLDS_FOR_AN_UNSAFE_HOLDOUT = Folds(3)
# Forward splits hold out the latest tenths of the rows, so that each trains on half or more.
FORWARD_STRETCHES, MOST_FORWARD_SPLITS = 10, 5
# A preset holds out only a tenth of a large table. Those rows would add next to nothing to the
# blend through a member of less weight than this, and its refit would take as long as any.
LEAST_REFITTED_WEIGHT = 0.15
# Any other combiner, such as a mean or fixed weights, is a recipe for all the members.
PRUNING_COMBINERS = ("auto", "greedy", "pool")


@dataclass(frozen=True, eq=False)
class Plan:
    """What is to be fitted on which rows.

    `splitting` tells the user why these are the `splits`. The members in `refitted` are refitted
    on all rows if they earn `least_refitted_weight`. `from_preset` names those that a preset chose,
    and `screened` those that may be dropped after the first split. Of those, the ones
    `for_interactions` are fitted only if that split shows some.
    """

    data: Data
    members: dict[str, Learner]
    splits: list[Split]
    splitting: Splits
    refitted: frozenset[str]
    least_refitted_weight: float
    from_preset: frozenset[str]
    screened: frozenset[str]
    for_interactions: frozenset[str]

    def job(self, name: str, split: Split, number: int, *, keep: bool = True) -> Job:
        learner = self.members[name]
        exclusive = self._uses_global_generator and seeds_globally(learner)
        return Job(name, learner, split, number, keep=keep, exclusive=exclusive)

    def least_prediction(self, metric: Metric) -> float:
        """A preset predicts nothing that the target or the metric rules out. Other members may."""
        if not self.from_preset:
            return -np.inf
        return max(self.data.task.floor(self.data.y), metric.least_prediction(self.data.y))

    def days_of(self, rows: Array) -> Array | None:
        """The rows' dates in days since 1970, if the splits ran forward along a date."""
        if self.splitting.time is None or self.splitting.last_day is None:
            return None
        column = self.data.schema.names.index(self.splitting.time)
        return usual_days(self.data.matrix[:, column])[rows]

    @cached_property
    def _uses_global_generator(self) -> bool:
        return any(learner.isolation == "random" for learner in self.members.values())


def make_plan(settings: Settings, inputs: Inputs, members: Mapping[str, Learner]) -> Plan:
    """Settle the splits, members and refits. `members` are the user's, without a preset's."""
    preset = preset_of(settings.estimators)
    choice = choose_splits(settings, inputs)
    data = replace(inputs.data, layout=choice.layout)
    splits = _splits(settings, inputs, data, _plans(settings, preset, data))
    learners = {
        name: learner.suited(data) for name, learner in with_preset(settings, members, data).items()
    }
    _warn_of_unweighted(learners, data)
    from_preset = frozenset(learners) - set(members)
    prunes = any(is_named(settings.final_estimator, name) for name in PRUNING_COMBINERS)
    # With time, the first split is the least like the future, and the held-out rows are the
    # newest, which even a light member needs. So no work is spared.
    spares_work = prunes and data.layout.time is None
    all_automatic = (
        not members and is_named(settings.refit, "auto") and is_named(settings.cv, "auto")
    )
    skips_light_members = spares_work and all_automatic and len(splits) == 1
    return Plan(
        data=data,
        members=learners,
        splits=splits,
        splitting=with_horizon(choice, inputs.table, splits),
        refitted=_refitted(settings.refit, learners, splits, inputs),
        least_refitted_weight=LEAST_REFITTED_WEIGHT if skips_light_members else 0.0,
        from_preset=from_preset,
        screened=from_preset if spares_work else frozenset(),
        for_interactions=frozenset(row[0] for row in (preset.for_interactions if preset else ())),
    )


def choose_splits(settings: Settings, inputs: Inputs) -> Choice:
    """The groups and time that splits follow. The table decides only if the user said nothing."""
    layout, cv = inputs.data.layout, settings.cv
    if inputs.has_validation_rows:
        if not is_named(cv, "auto"):
            raise ValueError(f'X_val takes the place of cv, so cv must stay "auto"; got {cv!r}.')
        return as_given(layout, "X_val")
    if settings.prefit:
        return as_given(layout, 'cv="prefit"')
    if names_rows(cv):
        return as_given(layout, "cv")
    if is_named(cv, "auto") and layout.groups is None and layout.time is None:
        return choose(inputs.table, layout)
    return as_told(layout)


def _plans(settings: Settings, preset: Preset | None, data: Data) -> Plans:
    """More folds are worth less than the default's members, so a time limit must allow for both."""
    if preset is None:
        return LISTED_PLANS
    if preset is not PRESETS["best"] or settings.time_limit is None or settings.client is not None:
        return preset.plans
    default, rows = PRESETS["default"], len(data.y)
    members = default.members(Shape.of(data), timed=False).values()
    split_seconds = sum(member.cost(data, rows) for member in members)
    plan = plan_for(preset.plans, rows)
    splits = plan.count * plan.repeats if isinstance(plan, Folds) else 1
    has_time = splits * split_seconds <= settings.time_limit * core_budget(settings.n_jobs)
    return preset.plans if has_time else default.plans


def _splits(settings: Settings, inputs: Inputs, data: Data, plans: Plans) -> list[Split]:
    cv, rows, own_rows = settings.cv, np.arange(len(data.y)), len(inputs.kept)
    if inputs.has_validation_rows:
        return [Split(train=rows[:own_rows], held_out=rows[own_rows:])]
    if settings.prefit:
        return [Split(train=rows[:0], held_out=rows)]
    if is_named(cv, "auto"):
        cv = _automatic_cv(data, plans, settings.time_limit)
    elif own_rows < inputs.rows:
        cv = without_rows(cv, inputs.kept, inputs.rows)
    return plan_splits(cv, data.layout, data.seed, data.X, data.task.labels(data.y), inputs.groups)


def _automatic_cv(
    data: Data, plans: Plans, time_limit: float | None
) -> Folds | LatestStretches | float:
    """The folds or the holdout's share for a table of this size, changed where they are unfit."""
    plan = plan_for(plans, len(data.y))
    if plans is not LISTED_PLANS and (share := smaller_holdout(data, plan, time_limit)):
        return share
    if not isinstance(plan, Folds):
        if _is_safe_holdout(plan, data):
            return plan
        plan = FOLDS_FOR_AN_UNSAFE_HOLDOUT
    if data.layout.time is not None:
        return LatestStretches(min(plan.count, MOST_FORWARD_SPLITS), FORWARD_STRETCHES)
    return replace(plan, count=max(2, min(plan.count, data.layout.units)))


def _is_safe_holdout(share: float, data: Data) -> bool:
    """Whether holding out this share leaves enough groups, and rows of each class, to score."""
    layout = data.layout
    counts = np.array([layout.rows]) if layout.strata is None else np.bincount(layout.strata)
    # Among many classes, a few rare ones matter little.
    rarest = float(counts.min() if len(counts) <= 2 else np.median(counts))
    has_enough_groups = share * layout.units >= LEAST_HELD_OUT_GROUPS
    return has_enough_groups and share * rarest >= LEAST_HELD_OUT_OF_A_CLASS


def _refitted(
    refit: bool | str, learners: Mapping[str, Learner], splits: list[Split], inputs: Inputs
) -> frozenset[str]:
    """The members that are to be fitted once more, on all rows."""
    trainable = [
        name for name, each in learners.items() if not (isinstance(each, Adapter) and each.prefit)
    ]
    if not is_named(refit, "auto"):
        return frozenset(trainable if refit else ())
    if inputs.has_validation_rows:
        return frozenset()
    # Fold models can stand in for a refit only if they have seen every row between them, which
    # forward splits never have.
    saw_all = len(training_rows(splits)) == len(inputs.data.y)
    return frozenset(name for name in trainable if not (saw_all and learners[name].averages))


def _warn_of_unweighted(learners: Mapping[str, Learner], data: Data) -> None:
    if data.weights is None or not np.ptp(data.weights):
        return
    unweighted = [
        name
        for name, each in learners.items()
        if isinstance(each, Adapter) and not each.takes_weights
    ]
    if unweighted:
        warn(
            message(
                t"{listed(unweighted)} cannot take {option('sample_weight', '--weight')}, "
                t"and is fitted without. The weights still count in the combiner and scores."
            )
        )
