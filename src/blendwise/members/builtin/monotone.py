"""How the built-in members keep a prediction from moving against a column.

Every feature of a constrained column rises with it, and the column joins no pair or cross. So it
is enough to fix the signs of weights, or to give LightGBM its own constraints.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls

from ...runtime.arrays import Array
from ..base import Data
from .inputs import Inputs, Name
from .preprocessing import scaled_numbers

# Each constrained column's position, and 1 if the output may only rise with it, or else -1.
type Directions = tuple[tuple[int, int], ...]

# The directions of a hidden layer's units, in turn. A falling unit that is subtracted is concave,
# so the network is not limited to convex shapes. A unit of 0 reads no constrained column.
UNIT_DIRECTIONS = (1, -1, 0)


def feature_directions(
    data: Data, names: Sequence[Name], directions: Directions, ramps: int = 0
) -> Array:
    """1, -1 or 0 for each feature. A gap is in no order, so its indicator is free."""
    by_column = dict(directions)

    def direction(kind: str, which: int) -> int:
        if kind == "scaled":
            return by_column.get(scaled_numbers(data, ramps).sources[which], 0)
        return by_column.get(which, 0) if kind == "column" else 0

    return np.array([direction(*name) for name in names], dtype=int)


def without_free_ramps(data: Data, inputs: Inputs, directions: Directions, ramps: int) -> Inputs:
    """The inputs with pieces for the constrained columns alone."""
    if not ramps:
        return inputs
    first_ramp = scaled_numbers(data, ramps).n_squashed
    is_ramp = np.array([kind == "scaled" and which >= first_ramp for kind, which in inputs.names])
    is_constrained = feature_directions(data, inputs.names, directions, ramps) != 0
    kept = np.flatnonzero(is_constrained | ~is_ramp)
    return Inputs([inputs.names[i] for i in kept], inputs.train[:, kept], inputs.held_out[:, kept])


def signed_least_squares(features: Array, targets: Array, weights: Array, signs: Array) -> Array:
    """A column of slopes with these signs for each column of `targets`, with a slight ridge."""
    if not len(signs):
        return np.empty((0, targets.shape[1]))
    roots = np.sqrt(weights)[:, None]
    design = np.vstack([features * signs * roots, np.eye(len(signs))])
    goals = np.pad(targets * roots, ((0, len(signs)), (0, 0)))
    return np.column_stack([signs * nnls(design, goal)[0] for goal in goals.T])


def weight_bounds(signs: Array) -> tuple[Array, Array]:
    """The least and the most for weights that must have these signs, where 0 allows either."""
    return np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)


def network_bounds(inputs: Array, sizes: Sequence[int]) -> Array:
    """The least and the most for each parameter of a network, in which the output only rises.

    `inputs` are the features' directions, and `sizes` the layers' outputs. A layer's parameters
    are its weights, then its biases.
    """
    *hidden, outputs = sizes
    units = [inputs, *(np.resize(UNIT_DIRECTIONS, size) for size in hidden), np.ones(outputs)]
    layers = []
    for sources, targets in pairwise(units):
        sources = np.append(sources, 0)
        bounds = np.array(weight_bounds(np.outer(sources, targets)), dtype=np.float32)
        bounds[:, np.outer(sources != 0, targets == 0)] = 0
        layers.append(bounds.reshape(2, -1))
    return np.hstack(layers)
