"""Networks and linear models as one compiled loop, from a table's columns to their outputs.

In NumPy, each ramp, product, bias and activation is a pass over a large array. Here a few rows go
through all of them while they are in the processor's cache.

Of a column's ramps, those before its value are 1 and those after it are 0. So the loop takes each
ramp less the next, with running sums of their weights. The product is the same, but only two of
the inputs are not zero, and the others can be skipped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from .arrays import Array
from .dense import Network
from .features import Indicators, Ramps
from .kernels import CACHE_LINE_BYTES, Kernel, aligned_zeros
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
# Skipping zeros pays below this share of inputs that are not zero, in a layer at least so wide.
MAX_SPARSE_SHARE, MIN_SPARSE_WIDTH = 0.25, 32
# The outputs of so many rows fill a cache line, and are put into their lanes together.
ROWS_A_LINE = 8
# How an input comes from its source.
COPY, INDICATOR, RAMP, RAMP_LESS_NEXT = range(4)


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
        kernel(np.ascontiguousarray(sources), sums, self.network.gated, *self._layout(X.shape[1]))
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
    def _layout(self) -> Callable[[int], tuple[Array, ...]]:
        """The arrays that the loop reads, for a matrix of so many columns."""
        dtype = np.float32 if self.single_precision else np.float64
        return cache(partial(_layout, _parts(self.features), self.network, dtype))


def _layout(parts: list[Step], network: Network, dtype: Any, columns: int) -> tuple[Array, ...]:
    """How each input is made, each layer's size, and each copy's weights and biases end to end."""
    kinds, sources, *settings = _input_table(parts, columns).T
    same_ramps = (kinds[:-1] == RAMP) & (kinds[1:] == RAMP) & (sources[:-1] == sources[1:])
    weights = [network.weights[0].copy(), *network.weights[1:]]
    for ramp in np.flatnonzero(same_ramps):
        kinds[ramp] = RAMP_LESS_NEXT
        weights[0][:, ramp + 1] += weights[0][:, ramp]
    layers = []
    for layer, (each, biases) in enumerate(zip(weights, network.biases, strict=True)):
        by_input = np.concatenate([_padded(each, axis=1), biases], axis=1)
        halves = np.split(by_input, 2 if layer == 0 and network.gated else 1, axis=2)
        layers.append(np.concatenate([_padded(half, axis=2) for half in halves], axis=2))
    sizes = np.array([(layer.shape[1] - 1, layer.shape[2]) for layer in layers], np.int64)
    flat = np.hstack([layer.reshape(len(layer), -1) for layer in layers])
    flat = _padded(flat, axis=1, multiple=CACHE_LINE_BYTES)
    parameters = aligned_zeros(flat.size, dtype).reshape(flat.shape)
    parameters[:] = flat
    origins = np.column_stack([kinds, sources]).astype(np.int64)
    return origins, np.column_stack(settings), sizes, parameters


def _input_table(parts: list[Step], columns: int) -> Array:
    """A row for each input: its kind, its source, and its start or value, slope and fill."""
    rows = []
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
        rows.append(np.column_stack(np.broadcast_arrays(*fields)))
    return np.vstack(rows, dtype=np.float64)


def _padded(array: Array, axis: int, multiple: int = TILE) -> Array:
    return np.pad(array, {axis: (0, -array.shape[axis] % multiple)})


def _forward(X: Array, sums: Array, gated: bool, *layout: Array) -> None:
    """Add up the copies' outputs. `X` and `sums` are transposed.

    A layer's values are flat, with `lanes` of them for each unit: one for each of so many rows.
    Indices are unsigned, because Numba tests signed ones for being negative.
    """
    origins, settings, sizes, parameters = layout
    lanes = LANES if X.shape[1] >= MIN_ROWS_IN_LANES else 1
    widest = 0
    for size in sizes.flat:
        widest = max(widest, size)
    values = aligned_zeros(3 * widest * lanes, parameters.dtype).reshape(3, widest * lanes)
    inputs, hidden, spare = values[0], values[1], values[2]
    units, counts = np.empty((lanes, widest + TILE), np.uint32), np.empty(lanes, np.int64)
    factors = np.empty((lanes, widest + TILE), parameters.dtype)
    lines = aligned_zeros(ROWS_A_LINE * widest, parameters.dtype)
    for first in range(0, X.shape[1], lanes):
        rows = min(lanes, X.shape[1] - first)
        not_zero = _make_inputs(X, first, rows, lanes, origins, settings, inputs)
        is_sparse = not_zero < MAX_SPARSE_SHARE * rows * sizes[0, 0]
        is_sparse &= sizes[0, 1] >= MIN_SPARSE_WIDTH and lanes > 1
        if is_sparse:
            _list_non_zeros(inputs, sizes[0, 0], rows, lanes, units, factors, counts)
        for copy in range(len(parameters)):
            source, start = inputs, 0
            for layer in range(len(sizes)):
                n_in, n_out = sizes[layer, 0], sizes[layer, 1]
                weights = parameters[copy, start : start + (n_in + 1) * n_out]
                if lanes == 1:
                    _list_non_zeros(source, n_in, rows, lanes, units, factors, counts)
                if lanes == 1 or (layer == 0 and is_sparse):
                    _layer_by_row(units, factors, counts[:rows], weights, n_out, lines, hidden)
                else:
                    _layer_in_lanes(source, weights, n_in, n_out, hidden)
                if layer < len(sizes) - 1:
                    _activate(hidden, sizes[layer + 1, 0] * lanes, gated and layer == 0)
                source, hidden, spare = hidden, spare, hidden
                start += len(weights)
            for output in range(len(sums)):
                for row in range(rows):
                    sums[output, first + row] += source[output * lanes + row]


def _make_inputs(
    X: Array, first: int, rows: int, lanes: int, origins: Array, settings: Array, inputs: Array
) -> int:
    """Compute what `Ramps` and `Indicators` would, and count the inputs that are not zero."""
    u, not_zero = np.uint64, 0
    for i in range(len(origins)):
        kind, source = origins[i, 0], origins[i, 1]
        start, slope, fill = settings[i, 0], settings[i, 1], settings[i, 2]
        for row in range(rows):
            x = X[source, u(first + row)]
            if kind == INDICATOR:
                x = 1.0 if (x == start) | ((x != x) & (start != start)) else 0.0
            elif kind != COPY:
                x = (x - start) * slope
                x = fill if x != x else 0.0 if x < 0 else 1.0 if x > 1 else x
            inputs[u(i * lanes + row)] = x
    for i in range(len(origins)):
        if origins[i, 0] == RAMP_LESS_NEXT:
            for row in range(rows):
                inputs[u(i * lanes + row)] -= inputs[u((i + 1) * lanes + row)]
        for row in range(rows):
            not_zero += inputs[u(i * lanes + row)] != 0
    return not_zero


def _activate(values: Array, size: int, gated: bool) -> None:
    for i in range(size):
        value = 0 if values[i] < 0 else values[i]
        values[i] = value * values[np.uint64(size + i)] if gated else value


def _list_non_zeros(
    source: Array, n_in: int, rows: int, lanes: int, units: Array, factors: Array, counts: Array
) -> None:
    """Each row's units that are not zero, and their values, in whole tiles. Unit `n_in` is a 1."""
    u = np.uint64
    for row in range(rows):
        units[row, 0], factors[row, 0], counts[row] = n_in, 1, 1
    for i in range(n_in):
        for row in range(rows):
            x, count = source[u(i * lanes + row)], u(counts[row])
            units[row, count], factors[row, count] = i, x
            counts[row] += x != 0
    for row in range(rows):
        while counts[row] % TILE:
            units[row, counts[row]], factors[row, counts[row]] = n_in, 0
            counts[row] += 1


def _layer_by_row(
    units: Array,
    factors: Array,
    counts: Array,
    weights: Array,
    n_out: int,
    lines: Array,
    out: Array,
) -> None:
    """Add up the weights of the listed units. `lines` holds the sums of a few rows."""
    u, lanes = np.uint64, len(units)
    for first in range(0, len(counts), ROWS_A_LINE):
        rows = min(ROWS_A_LINE, len(counts) - first)
        for row in range(rows):
            line, listed, values = row * n_out, units[first + row], factors[first + row]
            for j in range(n_out):
                lines[u(line + j)] = 0
            for k in range(0, counts[first + row], TILE):
                (i0, i1, i2, i3), (x0, x1, x2, x3) = _tile(listed, k), _tile(values, k)
                for j in range(n_out):
                    w0, w1 = weights[u(i0 * n_out + j)], weights[u(i1 * n_out + j)]
                    w2, w3 = weights[u(i2 * n_out + j)], weights[u(i3 * n_out + j)]
                    lines[u(line + j)] += w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
        for j in range(n_out):
            for row in range(rows):
                out[u(j * lanes + first + row)] = lines[u(row * n_out + j)]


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


def _tile(values: Array, start: int) -> tuple[Any, Any, Any, Any]:
    """`TILE` values as a tuple, which the compiler can keep in registers."""
    u = np.uint64
    return values[u(start)], values[u(start + 1)], values[u(start + 2)], values[u(start + 3)]


def _single_forward(X: Array, sums: Array, gated: bool, *layout: Array) -> None:
    """The same under another name, by which its `Kernel` knows whether it is cached."""
    _forward(X, sums, gated, *layout)


_HELPERS = (
    aligned_zeros,
    _make_inputs,
    _activate,
    _list_non_zeros,
    _layer_by_row,
    _layer_in_lanes,
    _tile,
)
FORWARD = Kernel(_forward, _HELPERS, fused=True)
FORWARD_IN_SINGLE_PRECISION = Kernel(_single_forward, (_forward, *_HELPERS), fused=True)
