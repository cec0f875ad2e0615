"""The whole fit: members on splits, the combiner and its verdict, refits, and the predictor."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from ..combine.crossfit import Combined, combine
from ..combine.recipes import recipe_for
from ..combine.threshold import positive_class
from ..members.base import Fit
from ..runtime.predictor import Predictor, probabilities
from ..task.scoring import metric_for
from .assembly import assemble
from .cache import Cache, Memo
from .cautions import warn_of_giveaways, warn_of_rare_classes
from .executors import Executor, Local, core_budget
from .first_level import HeldOut, as_sample, held_out_rows
from .inputs import FitArguments, as_seed, prepare
from .member_list import listed_members
from .planning import Plan, is_named, make_plan
from .scheduler import OUT_OF_TIME, Scheduler
from .stages import refit, train


@dataclass(frozen=True, eq=False)
class Outcome:
    """`final` has, for each kept member, its refit alone or else its fits on the splits."""

    predictor: Predictor
    plan: Plan
    combined: Combined
    final: Mapping[str, Sequence[Fit]]
    held_out: HeldOut
    failures: dict[str, str]


def fit_blend(
    settings: Any, given: FitArguments, for_classes: bool, memo: Memo | None = None
) -> Outcome:
    """`settings` has the estimator's parameters as attributes. `memo` serves if it has no cache."""
    started, limit = time.perf_counter(), settings.time_limit
    if limit is not None and not (isinstance(limit, Real) and float(limit) > 0):
        raise ValueError(f"time_limit must be None or a number of seconds above 0; got {limit!r}.")
    cores, prefit = core_budget(settings.n_jobs), is_named(settings.cv, "prefit")
    members = listed_members(
        settings.estimators,
        settings.stack_method,
        prefit,
        for_classes,
        settings.get_params(deep=False),
    )
    inputs = prepare(given, for_classes, members, as_seed(settings.random_state))
    plan = make_plan(settings, inputs, members)
    data, task = plan.data, plan.data.task
    recipe = recipe_for(
        settings.final_estimator, task, list(plan.members), settings.max_members, data.seed
    )
    positive = positive_class(task, settings.threshold, settings.pos_label)
    metric = metric_for(settings.scoring or recipe.usual_scoring, task, positive)
    warn_of_rare_classes(data)
    if not data.schema.needs_all:
        warn_of_giveaways(data)

    rows, deadline = held_out_rows(plan.splits), None if limit is None else started + float(limit)
    with _scheduler(settings, plan, cores, memo) as scheduler:
        trained = train(plan, scheduler, deadline)
        final: dict[str, Sequence[Fit]] = {}
        while True:
            trained = [each for each in trained if each.name not in scheduler.failures]
            if not trained:
                reasons = "".join(f"\n  {name}: {why}" for name, why in scheduler.failures.items())
                raise ValueError(f"Every member failed.{reasons}")
            sample = as_sample(
                data, metric, trained, rows, settings.drop_last_proba, settings.passthrough
            )
            combined = combine(
                sample, data.layout.take(rows), recipe, settings.threshold, data.seed
            )
            kept = [trained[i] for i in combined.combiner.members]
            new = [each for each in kept if each.name not in final]
            final |= refit(plan, new, combined.weights, scheduler, deadline)
            # If a refit fails, the others are combined again without that member.
            if not any(each.name in scheduler.failures for each in kept):
                break
        final = {each.name: final[each.name] for each in kept}
        predictor = assemble(settings, plan, trained, final, combined)
    for name, reason in scheduler.failures.items():
        if not (plan.from_preset and reason == OUT_OF_TIME):
            warnings.warn(f'Member "{name}" is left out: {reason}', stacklevel=3)
    own = len(inputs.kept)
    shown = {
        e.name: probabilities(e.predictions) if task.n_classes else e.predictions[:, 0]
        for e in trained
    }
    held_out = HeldOut(
        inputs.kept[rows] if own == len(data.y) else rows - own, task.labels(data.y[rows]), shown
    )
    return Outcome(predictor, plan, combined, final, held_out, scheduler.failures)


@contextmanager
def _members_warnings() -> Iterator[None]:
    """Members rewrite the warning filters from many threads, so those are put back afterwards.

    A forest that finds them empty meanwhile complains for each tree, which no filter can stop.
    """
    show = warnings.showwarning

    def show_others(message: Warning | str, *place: Any, **more: Any) -> None:
        if not str(message).startswith("`sklearn.utils.parallel.delayed` should be used"):
            show(message, *place, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show_others
        # Forests would repeat this for every tree, and rare classes have had their own warning.
        warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
        yield


@contextmanager
def _scheduler(settings: Any, plan: Plan, cores: int, memo: Memo | None) -> Iterator[Scheduler]:
    data, pools = plan.data, ThreadpoolController()
    cache = memo if settings.memory is None else Cache(settings.memory, data)
    executor: Executor
    if settings.client is None:
        executor = Local(data, cores, pools)
    else:
        from .cluster import Cluster

        executor = Cluster(data, settings.client)
    # One BLAS thread for each job keeps to the budget, and makes results the same on any cores.
    with pools.limit(limits=1), _members_warnings(), _progress(settings.verbose) as progress:
        try:
            yield Scheduler(data, executor, cache, progress)
        finally:
            executor.close()


def _progress(verbose: Any) -> Any:
    return tqdm(total=0, desc="Fitting members", unit="fit", disable=not verbose, leave=False)
