"""Networks and linear models as one compiled loop, from a table's columns to their outputs.

In NumPy, each ramp, product, bias and activation is a pass over a large array. Here a few rows go
through all of them while they are in the processor's cache.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from .arrays import Array
from .dense import Network
from .features import Indicators, Ramps
from .kernels import Kernel, aligned_zeros
from .steps import Average, Chain, Concat, Linear, Step, chain
from .threads import LANES, in_threads

# A product is a weight times a value. NumPy takes about this long for one, and for an input.
NUMPY_SECONDS_A_PRODUCT, NUMPY_SECONDS_AN_INPUT = 1e-10, 5e-9
# From so many products, which take a millisecond or two, threads pay.
PRODUCTS_FOR_THREADS = 50_000_000
# Fewer rows than this are quicker one by one than in `LANES` lanes that are mostly empty.
MIN_ROWS_IN_LANES = 32
# This many inputs are added to this many outputs at once, with their weights in registers.
TILE = 4
# How an input comes from its source.
COPY, RAMP, INDICATOR = range(3)


def with_compiled_networks(step: Step) -> Step:
    """A step with the same results, in which networks take over the features before them."""
    match step:
        case Network(activation="relu"):
            return CompiledNetwork(Chain(), step)
        case Concat(parts) | Average(parts):
            return replace(step, parts=tuple(map(with_compiled_networks, parts)))
        case Chain(steps):
            joined: list[Step] = []
            for each in steps:
                network = _as_network(each)
                if network and joined and any(map(_is_computed, _parts(joined[-1]))):
                    joined[-1] = CompiledNetwork(joined[-1], network)
                else:
                    joined.append(with_compiled_networks(each))
            return chain(*joined)
    return step


def _as_network(step: Step) -> Network | None:
    if isinstance(step, Linear):
        return Network((step.weights[None],), (step.intercept[None, None],), "relu")
    return step if isinstance(step, Network) and step.activation == "relu" else None


def _parts(step: Step) -> list[Step]:
    """The steps whose outputs, side by side, are those of `step`."""
    if isinstance(step, Concat):
        return [each for part in step.parts for each in _parts(part)]
    return [step]


def _is_computed(step: Step) -> bool:
    """Whether the loop can make these features itself."""
    return isinstance(step, Ramps | Indicators)


@dataclass(frozen=True, eq=False)
class CompiledNetwork(Step):
    """`features` and then `network`. It is made when a model is first used, and is never saved.

    In `single_precision` it is twice as quick. It is then compiled at once, because NumPy would
    round differently, and a result must not depend on what was called before.
    """

    features: Step
    network: Network
    single_precision: bool = False

    def __call__(self, X: Any) -> Array:
        if not isinstance(X, np.ndarray):  # A sparse matrix.
            return self.network(self.features(X))
        products, inputs = len(X) * self._weight_count, len(X) * self.network.weights[0].shape[1]
        seconds = NUMPY_SECONDS_A_PRODUCT * products + NUMPY_SECONDS_AN_INPUT * inputs
        if not (self.single_precision or FORWARD.pays(seconds)):
            return self.network(self.features(X))
        return in_threads(self._run, X) if products > PRODUCTS_FOR_THREADS else self._run(X)

    def width(self, inputs: int) -> int:
        return self.network.width(self.features.width(inputs))

    def _run(self, X: Array) -> Array:
        sources = np.concatenate([step(X).T for step in self._source_steps])
        copies, _, outputs = self.network.weights[-1].shape
        sums = np.zeros((outputs, len(X)))
        kernel = FORWARD_IN_SINGLE_PRECISION if self.single_precision else FORWARD
        kernel(np.ascontiguousarray(sources), sums, *self._inputs(X.shape[1]), *self._layers)
        return sums.T / copies

    @cached_property
    def _weight_count(self) -> int:
        return sum(layer.size for layer in self.network.weights)

    @cached_property
    def _source_steps(self) -> list[Step]:
        """What the loop reads: the columns if it makes any features, then the other features."""
        parts = _parts(self.features)
        others = [part for part in parts if not _is_computed(part)]
        return others if others == parts else [Chain(), *others]

    @cached_property
    def _inputs(self) -> Any:
        return cache(self._describe_inputs)

    def _describe_inputs(self, columns: int) -> tuple[Array, Array]:
        """Each input's kind and source, and its start or value, its slope and its fill."""
        parts, described = _parts(self.features), []
        source = columns if any(map(_is_computed, parts)) else 0
        for part in parts:
            fields: tuple[Any, ...]
            if isinstance(part, Ramps):
                fields = RAMP, part.columns, part.start, part.slope, part.fill
            elif isinstance(part, Indicators):
                fields = INDICATOR, part.columns, part.values, 0, 0
            else:
                fields = COPY, source + np.arange(part.width(columns)), 0, 0, 0
                source += part.width(columns)
            described.append(np.column_stack(np.broadcast_arrays(*fields)))
        inputs = np.vstack(described, dtype=np.float64)
        return inputs[:, :2].astype(np.int64, order="C"), inputs[:, 2:].copy()

    @cached_property
    def _layers(self) -> tuple[Array, Array]:
        """The layers' sizes in whole tiles, and each copy's weights and biases end to end."""
        weights, biases = self.network.weights, self.network.biases
        sizes = np.array([weights[0].shape[1], *(layer.shape[2] for layer in weights)], np.int64)
        extras, parameters = -sizes % TILE, []
        for layer, pair in enumerate(zip(weights, biases, strict=True)):
            for array, more_rows in zip(pair, (extras[layer], 0), strict=True):
                padded = np.pad(array, [(0, 0), (0, more_rows), (0, extras[layer + 1])])
                parameters.append(padded.reshape(len(padded), -1))
        dtype = np.float32 if self.single_precision else np.float64
        return sizes + extras, np.hstack(parameters).astype(dtype, order="C")


def _forward(
    X: Array, sums: Array, kinds: Array, settings: Array, sizes: Array, parameters: Array
) -> None:
    """Add up the copies' outputs. `X` and `sums` are transposed.

    A layer's values are flat, with `lanes` of them for each unit: one for each of so many rows.
    """
    lanes = LANES if X.shape[1] >= MIN_ROWS_IN_LANES else 1
    room = 0
    for size in sizes:
        room = max(room, size * lanes)
    values = aligned_zeros(3 * room, parameters.dtype)
    inputs, hidden, spare = values[:room], values[room : 2 * room], values[2 * room :]
    for first in range(0, X.shape[1], lanes):
        rows = min(lanes, X.shape[1] - first)
        _make_inputs(X, first, rows, lanes, kinds, settings, inputs)
        for copy in range(len(parameters)):
            source, start = inputs, 0
            for layer in range(1, len(sizes)):
                n_in, n_out = sizes[layer - 1], sizes[layer]
                weights = parameters[copy, start : start + (n_in + 1) * n_out]
                if lanes == 1:
                    _layer_for_one_row(source, weights, n_in, n_out, hidden)
                else:
                    _layer_in_lanes(source, weights, n_in, n_out, hidden)
                if layer < len(sizes) - 1:
                    for i in range(n_out * lanes):
                        hidden[i] = 0 if hidden[i] < 0 else hidden[i]
                source, hidden, spare = hidden, spare, hidden
                start += len(weights)
            for output in range(len(sums)):
                for row in range(rows):
                    sums[output, first + row] += source[output * lanes + row]


def _make_inputs(
    X: Array, first: int, rows: int, lanes: int, kinds: Array, settings: Array, inputs: Array
) -> None:
    """What `Ramps` and `Indicators` compute. Numba tests a signed index for being negative."""
    u = np.uint64
    for i in range(len(kinds)):
        kind, source = kinds[i, 0], kinds[i, 1]
        start, slope, fill = settings[i, 0], settings[i, 1], settings[i, 2]
        for row in range(rows):
            x = X[source, u(first + row)]
            if kind == RAMP:
                x = (x - start) * slope
                x = fill if x != x else 0.0 if x < 0 else 1.0 if x > 1 else x
            elif kind == INDICATOR:
                x = 1.0 if (x == start) | ((x != x) & (start != start)) else 0.0
            inputs[u(i * lanes + row)] = x


def _layer_for_one_row(source: Array, weights: Array, n_in: int, n_out: int, out: Array) -> None:
    """Reading the weights takes the time, and most of them meet a zero."""
    u = np.uint64
    for j in range(n_out):
        out[j] = weights[u(n_in * n_out + j)]
    for i in range(n_in):
        x = source[i]
        if x != 0:
            for j in range(n_out):
                out[j] += x * weights[u(i * n_out + j)]


def _layer_in_lanes(source: Array, weights: Array, n_in: int, n_out: int, out: Array) -> None:
    u = np.uint64
    for j in range(0, n_out, TILE):
        for unit in range(j, j + TILE):
            bias = weights[u(n_in * n_out + unit)]
            for row in range(LANES):
                out[u(unit * LANES + row)] = bias
        for i in range(0, n_in, TILE):
            w0, w1 = _tile(weights, i * n_out + j), _tile(weights, (i + 1) * n_out + j)
            w2, w3 = _tile(weights, (i + 2) * n_out + j), _tile(weights, (i + 3) * n_out + j)
            for row in range(LANES):
                x0, x1 = source[u(i * LANES + row)], source[u((i + 1) * LANES + row)]
                x2, x3 = source[u((i + 2) * LANES + row)], source[u((i + 3) * LANES + row)]
                for k in range(TILE):
                    cell = u((j + k) * LANES + row)
                    out[cell] = out[cell] + w0[k] * x0 + w1[k] * x1 + w2[k] * x2 + w3[k] * x3


def _tile(weights: Array, start: int) -> tuple[Any, Any, Any, Any]:
    """`TILE` weights as a tuple, which the compiler can keep in registers."""
    u = np.uint64
    return weights[u(start)], weights[u(start + 1)], weights[u(start + 2)], weights[u(start + 3)]


_HELPERS = (aligned_zeros, _make_inputs, _layer_for_one_row, _layer_in_lanes, _tile)
FORWARD = Kernel(_forward, _HELPERS, fused=True)
FORWARD_IN_SINGLE_PRECISION = Kernel(_forward, _HELPERS, fused=True)
