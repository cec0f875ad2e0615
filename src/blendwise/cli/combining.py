"""From the options that `fit`, `compare` and `combine` share to the library's parameters."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np

from ..runtime.wording import listed, quoted
from ..task.scoring import chosen_metric
from .console import tell
from .target import Target


def combining(args: Namespace, target: Target) -> dict[str, Any]:
    """The parameters that estimators and `blend_predictions` share, checked against the target."""
    task, positive = target.task, args.positive
    if positive is not None and task.n_classes == 2:
        positive = _label(target, positive)
    costs = {_two_classes(target, written): cost for written, cost in args.cost} or None
    for_classes = {"threshold": args.threshold, "pos_label": positive, "costs": costs}
    chosen_metric(task, task.encode(target.y), scoring=args.metric, **for_classes)
    return {
        "final_estimator": _combiner(args, target),
        "scoring": args.metric,
        "max_members": args.max_members,
        "random_state": args.seed,
        **(for_classes if task.n_classes else {}),
    }


def _label(target: Target, written: str) -> Any:
    """A class as the model has it, from how the user typed it."""
    return target.task.labels(np.array([target.code(written)])).tolist()[0]


def _two_classes(target: Target, written: str) -> tuple[Any, Any]:
    if target.classes is None:
        raise ValueError(
            "--cost needs classes. If the target holds some, use --task classification."
        )
    for comma in (place for place, letter in enumerate(written) if letter == ","):
        with suppress(ValueError):
            return _label(target, written[:comma].strip()), _label(
                target, written[comma + 1 :].strip()
            )
    raise ValueError(
        f"--cost needs two of the classes {listed(map(quoted, target.classes))} with a comma "
        f"between them, but got {quoted(written)}."
    )


def _combiner(args: Namespace, target: Target) -> str:
    """The textbook recipe runs on any table, also where the target turns out to be a quantity."""
    if args.combiner == "logistic" and target.kind == "regression" and args.task is None:
        tell(["The target is a quantity, so linear regression takes the place of logistic."])
        return "linear"
    return args.combiner
