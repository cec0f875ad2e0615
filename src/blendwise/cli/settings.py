"""From the options of `fit`, `compare` and `combine` to the library's parameters."""

import sys
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.wording import listed, quoted
from ..table.formats.source import Source
from ..task.scoring import chosen_metric
from ..training.settings import Settings
from .console import print_notes
from .files import named_columns
from .target import Target
from .training_table import TrainingTable

# The share of --time-limit that is kept back for scoring, saving and the report.
FINISHING_SHARE = 0.1
# Once the limit has passed, the fit still makes the quickest model that it can.
LEAST_SECONDS = 0.01


def fit_settings(args: Namespace, training: TrainingTable) -> Settings:
    target = training.target
    return Settings(
        for_classes=target.kind == "classification",
        estimators=args.members or args.preset or "default",
        cv=args.holdout or args.folds or "auto",
        refit=False if args.no_refit else "auto",
        monotone=_monotone(args, training.table.source),
        n_jobs=args.jobs,
        client=args.scheduler,
        memory=args.cache,
        verbose=int(sys.stderr.isatty()),
        **combining_parameters(args, target),
    )


def combining_parameters(args: Namespace, target: Target) -> dict[str, Any]:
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
    """The classes in "TRUE,PREDICTED". Either may hold a comma, so each comma is tried."""
    if target.classes is None:
        raise ValueError(
            "--cost needs classes. If the target holds some, use --task classification."
        )
    for comma in (place for place, letter in enumerate(written) if letter == ","):
        true, predicted = written[:comma], written[comma + 1 :]
        with suppress(ValueError):
            return _label(target, true.strip()), _label(target, predicted.strip())
    raise ValueError(
        f"--cost needs two of the classes {listed(map(quoted, target.classes))} with a comma "
        f"between them, but got {quoted(written)}."
    )


def _combiner(args: Namespace, target: Target) -> str:
    """The combiner's name. "logistic" gives way if the target turns out to be a quantity."""
    if args.combiner == "logistic" and target.kind == "regression" and args.task is None:
        print_notes(["The target is a quantity, so linear regression takes the place of logistic."])
        return "linear"
    return args.combiner


def _monotone(args: Namespace, source: Source) -> dict[str, int]:
    increasing = named_columns(args.increasing, source)
    decreasing = named_columns(args.decreasing, source)
    if both := set(increasing) & set(decreasing):
        raise ValueError(f"Column {quoted(min(both))} cannot be both increasing and decreasing.")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)


def seconds_left(args: Namespace) -> float:
    """What remains of `--time-limit`, which counts from the command's start."""
    return (args.time_limit or float("inf")) - (time.perf_counter() - args.started)


def within_time_limit(settings: Settings, args: Namespace, fits: int = 1) -> Settings:
    """The settings for each of so many fits that start now."""
    if args.time_limit is None:
        return settings
    seconds = (seconds_left(args) - FINISHING_SHARE * args.time_limit) / fits
    return replace(settings, time_limit=max(seconds, LEAST_SECONDS))
