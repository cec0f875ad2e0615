"""From the options to the library's parameters."""

import sys
import time
from argparse import Namespace
from typing import Any

import numpy as np

from ..combine.threshold import positive_class
from ..estimators.base import BaseBlend
from ..estimators.classifier import BlendClassifier
from ..estimators.regressor import BlendRegressor
from ..task.scoring import metric_for
from .console import tell
from .target import Target

# The share of --time-limit that is kept back for scoring, saving and the report.
FINISHING_SHARE = 0.1
# Once the limit has passed, the estimator still makes the quickest model that it can.
LEAST_SECONDS = 0.01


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


def make_estimator(args: Namespace, target: Target) -> BaseBlend:
    return (BlendClassifier if target.task.n_classes else BlendRegressor)(
        args.members or args.preset or "default",
        cv=args.holdout or args.folds or "auto",
        refit=False if args.no_refit else "auto",
        n_jobs=args.jobs,
        client=args.scheduler,
        memory=args.cache,
        verbose=int(sys.stderr.isatty()),
        **combining(args, target),
    )


def seconds_left(args: Namespace) -> float:
    return (args.time_limit or float("inf")) - (time.perf_counter() - args.started)


def fitting_seconds(args: Namespace, fits: int = 1) -> float | None:
    """The `time_limit` for each of so many fits that start now."""
    if args.time_limit is None:
        return None
    return max((seconds_left(args) - FINISHING_SHARE * args.time_limit) / fits, LEAST_SECONDS)
