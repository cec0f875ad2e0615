"""Where a default fit's time goes: the verdict's share, and the sizes of the jobs.

    python benchmarks/anatomy.py TABLES NAME[:ROWS] ...

It also prints the process's peak memory, so give it one name to measure that.
"""

import resource
import sys
from collections import defaultdict

import protocol

from blendwise import BlendClassifier, BlendRegressor
from blendwise.training import engine, executors

run, combine = executors.run, engine.combine
stages, verdicts = defaultdict(list), []


def watched_run(job, *arguments):
    done = run(job, *arguments)
    stage = min(job.number, 1) if len(job.split.held_out) else "refit"
    stages[stage].append(done.fit.fit_time)
    return done


def watched_combine(sample, layout, recipe, *arguments):
    result, seconds = protocol.timed(lambda: combine(sample, layout, recipe, *arguments))
    verdicts.append(seconds - protocol.timed(lambda: recipe.fit(sample))[1])
    return result


executors.run, engine.combine = watched_run, watched_combine
for word in sys.argv[2:]:
    name, _, rows = word.partition(":")
    [entry] = protocol.tables(sys.argv[1], [name])
    X, _, y, _ = (side[: int(rows or 10**9)] for side in protocol.split(sys.argv[1], entry))
    stages.clear()
    model = BlendRegressor() if entry["task"] == "regression" else BlendClassifier()
    seconds = protocol.timed(lambda model=model, X=X, y=y: model.fit(X, y))[1]
    print(
        f"{word}: {seconds:.1f} s; verdict {verdicts[-1] / seconds:.1%}; "
        f"{sum(map(len, stages.values()))} jobs of {sum(map(sum, stages.values())):.1f} s, "
        f"longest of each stage {sum(map(max, stages.values())):.1f} s; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
        flush=True,
    )
