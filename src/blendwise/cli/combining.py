"""From the options that `fit`, `compare` and `combine` share to the library's parameters."""

from argparse import Namespace
from typing import Any

import numpy as np

from ..combine.threshold import positive_class
from ..task.scoring import metric_for
from .console import tell
from .target import Target


def combining(args: Namespace, target: Target) -> dict[str, Any]:
    """The parameters that estimators and `blend_predictions` share, checked against the target."""
    task, positive = target.task, args.positive
    if task.kind == "binary":
        positive = task.labels(np.arange(2)).tolist()[target.positive(positive)]
    metric_for(args.metric, task, positive_class(task, args.threshold, positive))
    for_classes = {"threshold": args.threshold, "pos_label": positive} if task.n_classes else {}
    return {
        "final_estimator": _combiner(args, target),
        "scoring": args.metric,
        "max_members": args.max_members,
        "random_state": args.seed,
        **for_classes,
    }


def _combiner(args: Namespace, target: Target) -> str:
    """The textbook recipe runs on any table, also where the target turns out to be a quantity."""
    if args.combiner == "logistic" and target.kind == "regression" and args.task is None:
        tell(["The target is a quantity, so linear regression takes the place of logistic."])
        return "linear"
    return args.combiner
