"""Put the fitted parts together as one predictor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..combine.crossfit import Combined
from ..members.base import Data, Fit
from ..members.convert.to_arrays import compiled
from ..members.convert.transformers import Table
from ..report.summary import over_time, summarise
from ..runtime.arrays import floats
from ..runtime.metadata import Metadata
from ..runtime.predictor import Predictor
from ..runtime.records import BLEND
from ..runtime.rows import is_sparse
from ..runtime.steps import Step, chain, select
from ..splits.plan import held_out_rows, training_rows
from ..task.target import Task
from .background import summarise_table
from .held_out import Trained
from .monotone import finishing_step
from .planning import Plan
from .settings import Settings
from .spread import row_intervals

# An estimator as combiner is compared with its array form on this many rows.
CHECKED_ROWS = 200


def assemble(
    settings: Settings,
    plan: Plan,
    trained: Sequence[Trained],
    final: Mapping[str, Sequence[Fit]],
    combined: Combined,
) -> Predictor:
    """The predictor: the kept members' `final` fits, the combiner, and all that it reports."""
    data, task, combiner, scored = plan.data, plan.data.task, combined.combiner, combined.scored
    metric = scored.metric
    seen = training_rows(plan.splits)
    feature_names = dict(zip(scored.names, scored.feature_names, strict=True))
    columns: list[int] = []
    members, start = [], 0
    for each in (trained[i] for i in combiner.members):
        fits = final[each.name]
        rows = seen if fits is each.fits else np.arange(len(data.y))
        members.append(each.member(each.learner.assemble(data, [fit.model for fit in fits], rows)))
        columns += range(start, start + len(feature_names[each.name]))
        start += each.outputs.shape[1]
    times = _times(trained, final)
    refitted = [name for name, fits in final.items() if fits[0].outputs is None]
    scored_rows = held_out_rows(plan.splits)[combined.scored_rows]
    summary = summarise(combined, plan.splits, len(data.y), refitted)
    if data.layout.time is not None:
        summary |= over_time(combined, data.layout.time[scored_rows], plan.days_of(scored_rows))
    intervals = None
    if task.has_quantiles:
        intervals = row_intervals(data, scored_rows, combined.predictions[:, 0], scored.weights)
    return Predictor(
        schema=data.schema,
        members=tuple(members),
        features=select(columns),
        feature_names=tuple(name for member in members for name in feature_names[member.name]),
        combiner=chain(_combiner_step(combined, data), finishing_step(settings)),
        takes_features=combiner.estimator is not None,
        passthrough=bool(settings.passthrough),
        classes=() if task.classes is None else tuple(task.classes.tolist()),
        class_dtype="" if task.classes is None else task.classes.dtype.str,
        gives=combiner.gives or task.gives,
        decision=combined.decision,
        intervals=intervals,
        leaderboard=combined.judge.leaderboard(
            combined.blend, combined.members, combined.weights, times
        ),
        verdict=combined.verdict,
        metadata=Metadata(
            scoring=metric.name if metric.known_by_name else None,
            decisions=combined.member_decisions,
            costs=_costs(settings, task),
            splits=plan.splitting,
            summary=summary,
            background=summarise_table(data),
        ),
    )


def _costs(settings: Settings, task: Task) -> tuple[tuple[Any, Any, float], ...] | None:
    """With the classes as the model writes them, which a file can hold."""
    if settings.costs is None:
        return None
    classes = task.labels(np.arange(task.n_classes)).tolist()
    return tuple(
        (classes[task.code(true)], classes[task.code(predicted)], float(cost))
        for (true, predicted), cost in settings.costs.items()
    )


def _combiner_step(combined: Combined, data: Data) -> Step:
    step, scored = combined.combiner.step, combined.scored
    if not step.foreign or (scored.passthrough is not None and not data.schema.numeric):
        return step
    some = scored.take(np.arange(min(len(scored.y), CHECKED_ROWS)))
    inputs = some.inputs(combined.combiner.members, features=True)
    return compiled(step, Table(inputs, inputs if is_sparse(inputs) else floats(inputs)))


def _times(trained: Sequence[Trained], final: Mapping[str, Sequence[Fit]]) -> dict[str, Any]:
    """Seconds to fit on all splits and refit, and to predict the held-out rows."""
    times = {}
    for each in trained:
        fits = {*each.fits, *final.get(each.name, ())}
        times[each.name] = (
            sum(fit.fit_time for fit in fits),
            sum(fit.predict_time for fit in fits),
        )
    blend = (sum(fit for fit, _ in times.values()), sum(times[name][1] for name in final))
    return {**times, BLEND: blend}
