"""The whole fit: members on splits, the combiner and its verdict, refits, and the predictor."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from ..combine.crossfit import Combined, combine
from ..members.base import Fit
from ..runtime.messages import warn
from ..runtime.predictor import Predictor
from ..splits.plan import held_out_rows
from .assembly import assemble
from .cache import Cache, Memo
from .executors import Executor, Local, core_budget
from .goal import follow_metric
from .held_out import HeldOut, Trained, as_sample
from .inputs import FitArguments, prepare, warn_of_hazards
from .member_list import listed_members
from .monotone import constrain
from .planning import Plan, make_plan
from .process_state import guarded_warnings, native_limit
from .sampling import with_samples
from .scheduler import OUT_OF_TIME, Scheduler
from .settings import Settings
from .stages import refit, train
from .texts import with_text_scores


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished fit: the `predictor`, and the intermediate results that the fronts show.

    `final` has, for each kept member, the fits that it averages: a refit, if any, is first.
    """

    predictor: Predictor
    plan: Plan
    combined: Combined
    final: Mapping[str, Sequence[Fit]]
    held_out: HeldOut
    failures: dict[str, str]


def fit_blend(settings: Settings, arguments: FitArguments, memo: Memo | None = None) -> Outcome:
    """Fit a blend. `memo` shares fits between blends of one table, if there is no cache."""
    with guarded_warnings():
        return _fit_blend(settings, arguments, memo)


def _fit_blend(settings: Settings, arguments: FitArguments, memo: Memo | None) -> Outcome:
    limit = settings.time_limit
    deadline = None if limit is None else time.perf_counter() + limit
    cores, members = core_budget(settings.n_jobs), listed_members(settings)
    inputs = prepare(arguments, settings, members)
    plan = constrain(settings, make_plan(settings, inputs, members))
    plan, metric, recipe = follow_metric(settings, plan)
    plan = with_samples(plan, deadline)
    plan = with_text_scores(plan, deadline)
    data, task = plan.data, plan.data.task
    warn_of_hazards(data)

    rows = held_out_rows(plan.splits)
    with _scheduler(settings, plan, cores, memo) as scheduler:
        trained = train(plan, metric, scheduler, deadline)
        final: dict[str, Sequence[Fit]] = {}
        while True:
            trained = _surviving(trained, scheduler.failures)
            sample = as_sample(
                data, metric, trained, rows, settings.drop_last_proba, settings.passthrough
            )
            layout = data.layout.take(rows)
            combined = combine(sample, layout, recipe, settings.threshold, data.seed)
            kept = [trained[i] for i in combined.combiner.members]
            new = [each for each in kept if each.name not in final]
            final |= refit(plan, new, combined.weights, scheduler, deadline)
            # If a refit fails, the others are combined again without that member.
            if not any(each.name in scheduler.failures for each in kept):
                break
        final = {each.name: final[each.name] for each in kept}
        predictor = assemble(settings, plan, trained, final, combined)
    for name, reason in scheduler.failures.items():
        if not (name in plan.from_preset and reason == OUT_OF_TIME):
            warn(f'Member "{name}" is left out: {reason}')
    predictions = {each.name: task.shown(each.predictions) for each in trained}
    held_out = HeldOut(inputs.positions(rows), task.labels(data.y[rows]), predictions)
    return Outcome(predictor, plan, combined, final, held_out, scheduler.failures)


def _surviving(trained: list[Trained], failures: Mapping[str, str]) -> list[Trained]:
    if survivors := [each for each in trained if each.name not in failures]:
        return survivors
    reasons = "".join(f"\n  {name}: {why}" for name, why in failures.items())
    raise ValueError(f"Every member failed.{reasons}")


@contextmanager
def _scheduler(
    settings: Settings, plan: Plan, cores: int, memo: Memo | None
) -> Iterator[Scheduler]:
    """What a fit holds while it runs: workers, a cache, thread limits and a progress bar."""
    cache = memo if settings.memory is None else Cache(settings.memory, plan.data, plan.members)
    quiet = not settings.verbose
    with (
        closing(_executor(settings, plan, cores)) as executor,
        # One BLAS thread for each job keeps to the budget, and gives one result on any cores.
        native_limit(1),
        tqdm(total=0, desc="Fitting members", unit="fit", disable=quiet, leave=False) as progress,
    ):
        yield Scheduler(plan.data, executor, cache, progress)


def _executor(settings: Settings, plan: Plan, cores: int) -> Executor:
    if settings.client is None:
        return Local(plan.data, cores, plan.members)
    from .cluster import Cluster

    return Cluster(plan.data, settings.client)
