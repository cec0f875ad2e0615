"""What the report shows of the held-out rows, reduced to a size that a model file can carry.

The result is part of the file format, which docs/report.md describes. Keys may be added, but a key
never changes its meaning, and the page copes without any section.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..combine.crossfit import Combined
from ..runtime.arrays import Array
from ..splits.plan import Split
from .aggregates.confusion import confusion
from .aggregates.likeness import likeness
from .aggregates.ranking import ranking
from .aggregates.residuals import residuals
from .aggregates.tallies import row_weights
from .aggregates.training import training

# In rows. The stored counts are rounded, so a lighter class is as good as absent.
LEAST_WEIGHT_OF_A_CLASS = 0.01


def summarise(
    combined: Combined, splits: Sequence[Split], rows: int, refitted: Sequence[str]
) -> dict[str, Any]:
    """Plain JSON. `refitted` names the kept members that were fitted again on all `rows`."""
    scored = combined.scored
    # A figure that has no value, such as a constant's correlation, is stored as None.
    with np.errstate(all="ignore"):
        weights = row_weights(scored.weights, len(scored.y))
        return {
            "rows": int(rows),
            "scored_rows": len(scored.y),
            "weighted": bool(np.ptp(weights)),
            "training": training(splits, rows, refitted),
            "likeness": likeness(combined, weights),
            **_of_predictions(combined, weights),
        }


def _of_predictions(combined: Combined, weights: Array) -> dict[str, Any]:
    task, y = combined.scored.task, combined.scored.y
    predictions, decision = combined.predictions, combined.decision
    usable = task.width == 1 and np.isfinite(predictions).all()
    if not task.n_classes:
        return {"residuals": residuals(y, predictions[:, 0], weights)} if usable else {}
    sections = {"confusion": confusion(y, decision.codes(predictions), weights, task.n_classes)}
    both = np.bincount(y, weights, 2).min() >= LEAST_WEIGHT_OF_A_CLASS
    if usable and both and combined.combiner.gives != "labels":
        chances = decision.chances(predictions)
        sections["ranking"] = ranking(y == decision.positive, chances, weights)
    return sections
