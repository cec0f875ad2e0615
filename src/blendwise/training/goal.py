"""Make a fit follow its metric and its target: the members' losses, the floor, wild targets."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..combine.recipes import preferring, recipe_for, with_floor
from ..combine.sample import Recipe
from ..members.adapter import Adapter
from ..members.aiming import Aimed, aimed, companions
from ..members.base import Learner
from ..runtime.arrays import Array
from ..runtime.messages import message, option, warn
from ..runtime.wording import figure, listed
from ..task.metrics import Metric
from ..task.scoring import chosen_metric
from ..task.target import as_weights
from .inputs import FitArguments, Inputs, prepare
from .member_list import preset_of
from .planning import Plan
from .settings import Settings

MOST_NAMED_ROWS = 5
MEMBERS = option("estimators=[...]", "--members")


def follow_metric(settings: Settings, plan: Plan) -> tuple[Plan, Metric, Recipe]:
    """The plan with its built-in members aimed at the metric, the metric, and how to combine."""
    data, task = plan.data, plan.data.task
    names, choice = list(plan.members), settings.final_estimator
    recipe = recipe_for(choice, task, names, settings.max_members, data.seed)
    metric = chosen_metric(
        task,
        data.y,
        scoring=settings.scoring,
        costs=settings.costs,
        threshold=settings.threshold,
        pos_label=settings.pos_label,
        usual_scoring=recipe.usual_scoring,
    )
    if recipe.may_fall_back and "line" in plan.from_preset:
        recipe = preferring(recipe, simplest="line")
    # Fixed weights name every member, so none may be added.
    plan = _aimed_plan(plan, metric, may_add=not isinstance(choice, Mapping))
    return plan, metric, with_floor(recipe, plan.least_prediction(metric))


def _aimed_plan(plan: Plan, metric: Metric, *, may_add: bool) -> Plan:
    first, *others = metric.objectives
    members = {
        name: learner if type(learner) is Adapter else aimed(learner, first)
        for name, learner in plan.members.items()
    }
    originals = {name: each for name, each in plan.members.items() if name in plan.from_preset}
    sources = {}
    for objective in others if may_add else ():
        for name, source, learner in companions(originals, objective):
            if name not in members:
                members[name], sources[name] = learner, source
    members = {
        name: learner.suited(plan.data) if isinstance(learner, Aimed) else learner
        for name, learner in members.items()
    }
    return replace(
        plan,
        members=members,
        refitted=plan.refitted | {name for name in sources if sources[name] in plan.refitted},
        from_preset=plan.from_preset.union(sources),
    )


def prepare_tame(
    arguments: FitArguments, settings: Settings, members: Mapping[str, Learner]
) -> Inputs:
    """The training table. Wild targets are named, and for a preset their rows are left out."""
    inputs, leaves_out = (
        prepare(arguments, settings, members),
        preset_of(settings.estimators) is not None,
    )
    y = inputs.data.y[: len(inputs.kept)]
    wild = inputs.data.task.wild_rows(y)
    if not len(wild):
        return inputs
    _warn_of_wild(y, wild, inputs.kept[wild], left_out=leaves_out)
    if not leaves_out:
        return inputs
    given = as_weights(arguments.sample_weight, inputs.rows)
    weights = np.ones(inputs.rows) if given is None else given.copy()
    weights[inputs.kept[wild]] = 0
    inputs = prepare(replace(arguments, sample_weight=weights), settings, members)
    # A scorer or member that takes no weights must not be given any that the user did not give.
    return replace(inputs, data=replace(inputs.data, weights=None)) if given is None else inputs


def _warn_of_wild(y: Array, wild: Array, rows: Array, *, left_out: bool) -> None:
    others = np.delete(y, wild)
    values = listed(dict.fromkeys(f"{value:,.10g}" for value in y[wild]), MOST_NAMED_ROWS)
    noun = "row" if len(rows) == 1 else "rows"
    where = option(
        f"{noun} {listed(rows, MOST_NAMED_ROWS)} (counting from 0)",
        f"{noun} {listed(rows + 1, MOST_NAMED_ROWS)} of those that have one",
    )
    outcome = "Correct it or leave it out, or it will distort every prediction."
    if left_out:
        outcome = message(t"It is left out. To keep it, name the members with {MEMBERS}.")
    warn(
        message(
            t"The target is {values} in {where}, and all others lie between {figure(others.min())} "
            t"and {figure(others.max())}. {outcome}"
        )
    )
