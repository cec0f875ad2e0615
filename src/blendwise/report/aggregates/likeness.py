"""How alike the members' errors are."""

from typing import Any

import numpy as np

from ...combine.crossfit import Combined
from ...combine.sample import Sample
from ...runtime.arrays import Array
from .tallies import enough_of, figures

MOST_MEMBERS = 12


def likeness(combined: Combined, weights: Array) -> dict[str, Any]:
    """Correlations among the members that matter most: the heaviest, and then the best."""
    ranked = combined.judge.ranked(combined.members)
    heaviest = sorted(ranked, key=lambda name: -combined.weights.get(name, 0))[:MOST_MEMBERS]
    names = [name for name in ranked if name in heaviest]
    rows = enough_of(len(weights))
    sample = combined.scored.take(rows)
    errors = np.array([_errors(sample, sample.names.index(name)) for name in names])
    return {"members": names, "correlations": figures(_correlations(errors, weights[rows]))}


def _errors(sample: Sample, member: int) -> Array:
    if sample.task.width == 1:
        return sample.member(member)[:, 0] - sample.y
    # Only the true class's probability is read, as a copy of all of them could be large.
    return sample.predictions[member][sample.rows, sample.y] - 1


def _correlations(errors: Array, weights: Array) -> Array:
    # Dividing by the range avoids overflow, and makes NaN of errors that never vary.
    scaled = errors / np.ptp(errors, axis=1, keepdims=True)
    centred = scaled - np.average(scaled, axis=1, weights=weights, keepdims=True)
    products = (centred * weights) @ centred.T
    spreads = np.sqrt(products.diagonal())
    return np.round(products / np.outer(spreads, spreads), 4)
