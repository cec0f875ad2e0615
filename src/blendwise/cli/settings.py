"""From the options to an estimator, and its share of the time limit."""

import sys
import time
from argparse import Namespace

from ..estimators.base import BaseBlend
from ..estimators.classifier import BlendClassifier
from ..estimators.regressor import BlendRegressor
from .combining import combining
from .target import Target

# The share of --time-limit that is kept back for scoring, saving and the report.
FINISHING_SHARE = 0.1
# Once the limit has passed, the estimator still makes the quickest model that it can.
LEAST_SECONDS = 0.01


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
