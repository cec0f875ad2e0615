"""From the options to the settings of a fit, with its share of the time limit."""

import sys
import time
from argparse import Namespace
from dataclasses import replace

from ..training.inputs import FitArguments
from ..training.settings import Settings
from .combining import combining
from .target import Target
from .training_table import TrainingTable

# The share of --time-limit that is kept back for scoring, saving and the report.
FINISHING_SHARE = 0.1
# Once the limit has passed, the fit still makes the quickest model that it can.
LEAST_SECONDS = 0.01


def fit_settings(args: Namespace, target: Target) -> Settings:
    return Settings(
        for_classes=target.kind == "classification",
        estimators=args.members or args.preset or "default",
        cv=args.holdout or args.folds or "auto",
        refit=False if args.no_refit else "auto",
        monotone=_monotone(args),
        n_jobs=args.jobs,
        client=args.scheduler,
        memory=args.cache,
        verbose=int(sys.stderr.isatty()),
        **combining(args, target),
    )


def fit_arguments(training: TrainingTable) -> FitArguments:
    rows = training.rows
    return FitArguments(
        rows.X,
        training.target.y,
        **rows.extras,
        schema=training.schema,
        set_aside=training.set_aside,
    )


def _monotone(args: Namespace) -> dict[str, int]:
    if both := set(args.increasing) & set(args.decreasing):
        raise ValueError(f'Column "{min(both)}" cannot be both increasing and decreasing.')
    return dict.fromkeys(args.increasing, 1) | dict.fromkeys(args.decreasing, -1)


def seconds_left(args: Namespace) -> float:
    return (args.time_limit or float("inf")) - (time.perf_counter() - args.started)


def within_time_limit(settings: Settings, args: Namespace, fits: int = 1) -> Settings:
    """The settings for each of so many fits that start now."""
    if args.time_limit is None:
        return settings
    seconds = (seconds_left(args) - FINISHING_SHARE * args.time_limit) / fits
    return replace(settings, time_limit=max(seconds, LEAST_SECONDS))
