"""Make a fit follow its metric: the members' losses, the combiner, and the least prediction."""

from collections.abc import Mapping
from dataclasses import replace

from ..combine.recipes import preferring, recipe_for, with_floor
from ..combine.sample import Recipe
from ..members.adapter import Adapter
from ..members.aiming import Aimed, aimed, companions
from ..task.metrics import Metric
from ..task.scoring import chosen_metric
from .planning import Plan
from .settings import Settings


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
