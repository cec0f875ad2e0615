"""`monotone=`: a plan whose every member and combiner keeps the user's directions.

Built-in calibrations and weighting combiners only ever rise with each member's output, so the
blend is monotone if its members are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..combine.inspection import library
from ..combine.recipes import WEIGHTING
from ..members.adapter import Adapter
from ..members.base import Data, Learner
from ..members.builtin.boosting import Boosting
from ..members.builtin.kernel import KernelRidge
from ..members.builtin.linear import Additive
from ..members.builtin.monotone import Directions
from ..members.builtin.network import Perceptron
from ..runtime.messages import message, option
from ..runtime.schema import Schema
from ..runtime.steps import Apply, Step, chain
from ..runtime.wording import listed, quoted
from ..table.formats.names import find_column, match_columns
from .planning import Plan
from .settings import Settings

MONOTONE = option("monotone=", "--increasing or --decreasing")
CONSTRAINABLE = (Additive, Boosting, KernelRidge, Perceptron)
# The parameter by which a library's estimators promise directions.
OWN_CONSTRAINTS = {
    "sklearn": "monotonic_cst",
    "lightgbm": "monotone_constraints",
    "xgboost": "monotone_constraints",
    "catboost": "monotone_constraints",
}


def constrain(settings: Settings, plan: Plan) -> Plan:
    """A preset's members that cannot keep the directions are left out. Named ones are refused."""
    if settings.monotone is None or not (directions := _directions(settings, plan.data)):
        return plan
    _check_combiner(settings.final_estimator)
    members: dict[str, Learner] = {}
    for name, learner in plan.members.items():
        if isinstance(learner, CONSTRAINABLE):
            members[name] = replace(learner, monotone=directions)
        elif type(learner) is Adapter:
            _check_own_member(name, learner.estimator, directions, plan.data)
            members[name] = learner
        elif name not in plan.from_preset:
            raise ValueError(
                message(
                    t"Member {quoted(name)} cannot promise {MONOTONE}. Leave it out: the linear, "
                    t"lightgbm, mlp and kernel members can."
                )
            )
    left_out = plan.members.keys() - members.keys()
    return replace(
        plan,
        members=members,
        from_preset=plan.from_preset - left_out,
        screened=plan.screened - left_out,
        refitted=plan.refitted - left_out,
    )


def finishing_step(settings: Settings) -> Step:
    """The step after the combiner, which for a monotone model rounds off the last digits.

    A matrix product's last digits depend on the row's place in its batch. Where the model is flat,
    they would show as reversals.
    """
    return Apply("round_off") if settings.monotone else chain()


def _directions(settings: Settings, data: Data) -> Directions:
    """The directions of the members' output, which for two classes is the second's chance."""
    given, schema, task = settings.monotone, data.schema, data.task
    if not isinstance(given, Mapping):
        raise ValueError(f'monotone must be a dict such as {{"income": 1}}; got {given!r}.')
    if given and task.width > 1:
        raise ValueError(
            message(t"{MONOTONE} needs a number or two classes to predict, not {task.n_classes}.")
        )
    if given and not schema.described:
        raise ValueError("monotone= needs a frame or a dense array, not a sparse matrix.")
    # The default class to find can depend on which is rare. A promise must not.
    flips = task.n_classes and settings.pos_label is not None and not task.code(settings.pos_label)
    directions: dict[int, int] = {}
    for position, direction in _by_position(given, data.schema):
        name, column = quoted(schema.names[position]), schema.columns[position]
        if isinstance(direction, bool) or direction not in (1, -1, 0):
            raise ValueError(f"monotone must give 1 or -1 for column {name}; got {direction!r}.")
        if direction and column.kind != "number":
            remedy = option(f'columns={{{name}: "number"}}', f"--number {name}")
            raise ValueError(
                message(
                    t"{MONOTONE} needs a column of numbers, but {name} was read as {column.kind}. "
                    t"Give its values as numbers, with {remedy}."
                )
            )
        if directions.setdefault(position, int(direction)) != direction:
            raise ValueError(f"Column {name} cannot be both increasing and decreasing.")
    sign = -1 if flips else 1
    return tuple((column, sign * each) for column, each in sorted(directions.items()) if each)


def _by_position(given: Mapping[Any, Any], schema: Schema) -> Iterator[tuple[int, Any]]:
    """A key is a column's name, or several joined by commas, or a position if none has a name."""
    for key, direction in given.items():
        if isinstance(key, int | np.integer) and not schema.named and 0 <= key < schema.width:
            yield int(key), direction
            continue
        is_one_name = match_columns([str(key)], schema.names, "the table")
        for name in [str(key)] if is_one_name else str(key).split(","):
            yield schema.names.index(find_column(name, schema.names)), direction


def _check_combiner(choice: Any) -> None:
    if isinstance(choice, Mapping) or (isinstance(choice, str) and choice in WEIGHTING):
        return
    name = quoted(choice) if isinstance(choice, str) else type(choice).__name__
    raise ValueError(
        message(
            t"The combiner {name} cannot promise {MONOTONE}, since it may give a member a negative "
            t"weight. Use one of {listed(WEIGHTING)}."
        )
    )


def _check_own_member(name: str, estimator: Any, directions: Directions, data: Data) -> None:
    promised = _promised(estimator, data)
    if broken := {data.schema.names[i]: each for i, each in directions if promised.get(i) != each}:
        raise ValueError(
            f"Member {quoted(name)} cannot promise monotone=. Leave it out, or use a tree model, "
            f"outside a pipeline, whose own monotonic_cst or monotone_constraints has {broken}."
        )


def _promised(estimator: Any, data: Data) -> dict[int, int]:
    """The directions that an estimator's own parameter sets, by the column's position."""
    if (parameter := OWN_CONSTRAINTS.get(library(estimator))) is None:
        return {}
    parameters = estimator.get_params(deep=False)
    given, names = parameters.get(parameter), data.schema.names
    # LightGBM does not hold the lines in its leaves to the constraints.
    if given is None or parameters.get("linear_tree"):
        return {}
    if isinstance(given, str):
        given = [int(each) for each in given.strip("()[] ").split(",") if ":" not in each]
    if not isinstance(given, Mapping):
        return dict(enumerate(given)) if len(given) == len(names) else {}
    return {names.index(key) if key in names else key: each for key, each in given.items()}
