"""Explain a model's predictions by its original columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array
from .blend import margins
from .columns import is_missing
from .compiled_networks import CompiledNetwork, with_compiled_networks
from .dense import KernelMachine
from .explanation import Explanation
from .kernels import has_numba
from .messages import message, option
from .rows import count_rows, is_sparse, take_rows
from .schema import Schema
from .shapley import Shapley
from .steps import Average, Chain, Concat, Step
from .threads import blas_limit, in_batches, thread_budget

MAX_COLUMNS = 1000
MAX_BACKGROUND_ROWS = 1000
# A share this small beside the model's output is rounding, and is given as zero.
ROUNDING = 1e-13
GIVE_BACKGROUND = option("pass a table of typical rows as background=", "add --background FILE")

# A `Predictor`. Its module imports this one, so its name cannot be imported here.
type Model = Any


class Explainer:
    """Explains rows against one background: the given rows, or else the model's own summary."""

    def __init__(self, model: Model, background: Any = None) -> None:
        schema = model.schema
        if len(schema) > MAX_COLUMNS:
            raise ValueError(
                f"Explanations take up to {MAX_COLUMNS:,} columns; the model has {len(schema):,}."
            )
        self.model = model
        self.positions = np.array([i for i, name in enumerate(schema.names) if name in schema])
        # The user's own estimators read the cells themselves, and other members their encoding.
        owners = np.arange(schema.width) if model.foreign else schema.owners
        self.read = np.flatnonzero(np.isin(owners, self.positions))
        self.shapley = Shapley(
            function=partial(self._outputs, model),
            approximation=partial(self._outputs, _in_single_precision(model)),
            background=self._table(_background_rows(model, background)),
            players=self.positions.searchsorted(owners[self.read]),
        )
        try:
            self.base = self.shapley.background_outputs.mean(axis=0)
        except ValueError as error:
            if background is not None:
                raise
            problem = message(t"A member refuses the made-up typical rows, so {GIVE_BACKGROUND}.")
            raise ValueError(problem) from error

    def explain(self, X: Any) -> Explanation:
        model, schema, base = self.model, self.model.schema, self.base
        X = schema.accept(X)
        predictions = model.blend(X)
        outputs = _explained_output(model, predictions)
        values = np.zeros((len(outputs), schema.width, len(base)))
        if len(outputs):
            values[:, self.positions] = self._shares(self._table(X), outputs)
        scale = np.abs(outputs) + np.abs(self.shapley.background_outputs).max()
        values[np.abs(values) < ROUNDING * scale[:, None]] = 0

        one_output, file = len(base) == 1, model.metadata.file
        positive = np.full(len(outputs), model.decision.positive)
        return Explanation(
            columns=list(schema.names),
            values=values[:, :, 0] if one_output else values,
            base=float(base[0]) if one_output else base,
            data=cells(schema, X),
            class_names=tuple(map(str, file.labels or model.classes)),
            explained_class=positive if one_output else model.decision.codes(predictions),
            target=file.target,
        )

    def _shares(self, table: Array, outputs: Array) -> Array:
        """A row's predictions are made apart from other rows', so that even rounding is its own."""

        def shares_of(rows: Array) -> Array:
            with thread_budget.set(1):
                return np.array([self.shapley.values(table[row], outputs[row]) for row in rows])

        if self.model.foreign:  # The user's estimators may not be safe to call from many threads.
            return shares_of(np.arange(len(table)))
        with blas_limit.held_to(1):
            with thread_budget.set(1):
                self.shapley.prepare()
            return in_batches(shares_of, np.arange(len(table)), max_rows=1)

    def _table(self, X: Any) -> Array:
        schema = self.model.schema
        table: Any = cells(schema, X) if self.model.foreign else schema.encode(X)
        return (table.toarray() if is_sparse(table) else table).take(self.read, axis=1)

    def _outputs(self, model: Model, table: Array) -> Array:
        schema = model.schema
        width = schema.width if model.foreign else schema.matrix_width
        if width > len(self.read):
            table, read = np.full((len(table), width), np.nan, table.dtype), table
            table[:, self.read] = read
        as_given = model.foreign or schema.container == "sparse"
        predictions = model.blend(table) if as_given else model.blend_matrix(table)
        return _explained_output(model, predictions)


def _explained_output(model: Model, predictions: Array) -> Array:
    """A combiner that gives only labels has no log odds, so its vote is explained."""
    if model.gives in ("values", "labels"):
        return predictions
    return margins(predictions).reshape(predictions.shape)


def cells(schema: Schema, X: Any) -> Array:
    """Accepted rows as an array of objects, with None for gaps and unread columns."""
    X = X.toarray() if is_sparse(X) else X
    table = np.full((count_rows(X), schema.width), None, dtype=object)
    for position, values in schema.values_in(X).items():
        if isinstance(values, np.ndarray):
            # NumPy would turn a time in nanoseconds into a plain number.
            timed = values.dtype.kind in "mM"
            values = values.astype(f"{values.dtype.kind}8[us]" if timed else values.dtype).tolist()
        known = (None if is_missing(value) else value for value in values)
        table[:, position] = np.fromiter(known, dtype=object, count=len(table))
    return table


def _background_rows(model: Model, given: Any) -> Any:
    if given is None:
        if not model.metadata.background:
            raise ValueError(
                message(
                    t"This model has no background to compare rows with, because it was saved in "
                    t"format 1. Fit it again, or {GIVE_BACKGROUND}."
                )
            )
        return np.array(model.metadata.background, dtype=object)
    rows = model.schema.accept(given)
    count = count_rows(rows)
    if not count:
        raise ValueError("The background has no rows.")
    if count <= MAX_BACKGROUND_ROWS:
        return rows
    # A sample that is spread evenly over the predictions keeps their mean.
    order = np.argsort(model.blend(rows)[:, 0], kind="stable")
    middles = (2 * np.arange(MAX_BACKGROUND_ROWS) + 1) * count // (2 * MAX_BACKGROUND_ROWS)
    return take_rows(rows, order[middles])


@dataclass(frozen=True, eq=False)
class _SinglePrecision(Step):
    """Runs a step whose weights are in single precision."""

    step: Step

    def __call__(self, X: Array) -> Array:
        return self.step(X.astype(np.float32)).astype(np.float64)

    def width(self, inputs: int) -> int:
        return self.step.width(inputs)


def _in_single_precision(model: Model) -> Model:
    """The model with its networks and kernels at about twice the speed.

    Only built-in members are changed. Their features are bounded, and they train in that precision.
    """
    if model.schema.needs_all:
        return model
    steps = (_narrowed(with_compiled_networks(member.step)) for member in model.members)
    pairs = zip(model.members, steps, strict=True)
    return replace(model, members=tuple(replace(member, step=step) for member, step in pairs))


def _narrowed(step: Step) -> Step:
    match step:
        case Chain(steps):
            return Chain(tuple(map(_narrowed, steps)))
        case Concat(parts) | Average(parts):
            return replace(step, parts=tuple(map(_narrowed, parts)))
        # A line is quick already, and its inputs need not be bounded.
        case CompiledNetwork(_, network) if len(network.weights) > 1 and has_numba():
            return replace(step, single_precision=True)
        case KernelMachine(points, weights):
            points, weights = points.astype(np.float32), weights.astype(np.float32)
            return _SinglePrecision(replace(step, points=points, weights=weights))
    return step
