"""Greedy selection over 200 members and 100,000 rows, beside AutoGluon's EnsembleSelection.

    python benchmarks/greedy.py [METRIC ...]

AutoGluon asks for an older Python and scikit-learn, but this part of it runs on ours. In a new
environment, run `pip install --ignore-requires-python autogluon.core`, and then `pip install .`.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import protocol
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from scipy.special import expit

from blendwise import blend_predictions
from blendwise.combine.greedy import STEPS, greedy_weights
from blendwise.combine.sample import Sample
from blendwise.task.scoring import metric_for
from blendwise.task.target import task_for

MEMBERS, ROWS = 200, 100_000


def simulated(regression):
    """Ten families of members, whose errors are alike within a family."""
    rng = np.random.default_rng(0)
    signal, families = 1.5 * rng.normal(size=ROWS), rng.normal(size=(10, ROWS))
    sizes = rng.uniform(0.3, 1, (MEMBERS, 2))
    scores = [
        signal + a * families[i % 10] + b * rng.normal(size=ROWS) for i, (a, b) in enumerate(sizes)
    ]
    if regression:
        return scores, signal + rng.normal(size=ROWS)
    return list(map(expit, scores)), (rng.random(ROWS) < expit(signal)).astype(int)


for name in sys.argv[1:] or ("log_loss", "root_mean_squared_error", "roc_auc"):
    problem = "regression" if "error" in name else "binary"
    predictions, y = simulated(problem == "regression")
    metric = metric_for(name, task_for(None if problem == "regression" else np.arange(2)))
    columns, names = [each[:, None] for each in predictions], list(map(str, range(MEMBERS)))
    sample = Sample(metric, names, columns, y, None, columns, ())
    ours, our_seconds = protocol.timed(partial(greedy_weights, sample, metric))
    peer = EnsembleSelection(STEPS, problem, get_metric(name, problem))
    _, peer_seconds = protocol.timed(partial(peer.fit, predictions, y))
    scores = [metric.score(y, np.tensordot(w, columns, 1), None) for w in (ours, peer.weights_)]
    tracemalloc.start()
    whole = partial(blend_predictions, dict(zip(names, predictions, strict=True)), y, scoring=name)
    _, whole_seconds = protocol.timed(whole)
    extra = tracemalloc.get_traced_memory()[1] / (8 * MEMBERS * ROWS)
    tracemalloc.stop()
    print(
        f"{name}: {our_seconds:.2f} s against {peer_seconds:.2f} s; "
        f"score {scores[0]:.6f} against {scores[1]:.6f}; blend_predictions with its verdict "
        f"{whole_seconds:.1f} s, peak memory {1 + extra:.2f} times the predictions",
        flush=True,
    )
