"""The features that one split's model reads, and how the models of several splits share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...runtime.arrays import Array, floats, indices
from ...runtime.features import Indicators, Pairs
from ...runtime.steps import Mix, Step, chain, concat, select
from ...task.losses import Loss
from ..base import Data, Work
from .encoding import Cross, TargetEncoder, encoded_outputs, lookup
from .preprocessing import MAX_ONE_HOT_LEVELS, candidates, scaled_numbers, split_table

# An operation, and the two columns that it is applied to.
type Pair = tuple[str, int, int]
# A feature's kind and which of that kind it is: ("column", column), ("pair", pair),
# ("scaled", position), ("indicator", (column, code)), ("encoded", (cross, output)) or
# ("text", ((column,), the matrix's column of the score)).
type Name = tuple[str, Any]

# In a name: the code that stands for a gap, and the output that stands for a cell's count.
GAP = COUNT = -1
CACHED_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Inputs:
    """A split's features: their names, and their values in its training and held-out rows."""

    names: list[Name]
    train: Array
    held_out: Array


@dataclass(frozen=True, eq=False)
class SplitModel[T]:
    """What was fitted on one split. It reads the features `names` and gives `loss`'s scores."""

    parameters: T
    names: list[Name]
    loss: Loss


def _joined(*parts: Inputs) -> Inputs:
    filled = [part for part in parts if part.names]
    if len(filled) == 1 and filled[0].train.dtype != bool:
        return filled[0]
    names = [name for part in filled for name in part.names]
    dtype = np.result_type(np.float32, *(part.train for part in filled))
    train = np.hstack([part.train for part in filled], dtype=dtype)
    return Inputs(names, train, np.hstack([part.held_out for part in filled], dtype=dtype))


def _encoded(work: Work, crosses: Sequence[Cross]) -> Inputs:
    if not crosses:
        return Inputs([], np.empty(0), np.empty(0))
    outputs = encoded_outputs(work.data, work.split.train)
    encoder = TargetEncoder(work.data, work.split.train, outputs)
    names: list[Name] = [("encoded", each) for each in product(crosses, [*outputs, COUNT])]
    return Inputs(names, *encoder.for_split(work, crosses))


def text_inputs(work: Work) -> Inputs:
    """The scores of the text columns, which all members of a split share."""
    data, split = work.data, work.split
    if data.texts is None:
        return Inputs([], np.empty(0), np.empty(0))
    owners, places = data.schema.owners.tolist(), data.texts.places.ravel().tolist()
    names: list[Name] = [("text", ((owners[place],), place)) for place in places]
    make = partial(data.texts.for_split, split.train, split.held_out, work.deadline.expired)
    train, held_out = data.shared(("text", split.train.tobytes(), split.held_out.tobytes()), make)
    return Inputs(names, train.copy(), held_out.copy())


def high_cardinality(work: Work) -> list[Cross]:
    return [(column,) for column in split_table(work.data, work.split.train).high_cardinality]


def tree_inputs(work: Work, pairs: Sequence[Pair] = (), crosses: Sequence[Cross] = ()) -> Inputs:
    """The columns as they are, arithmetic on the sorted `pairs`, and the encoded `crosses`."""
    table = split_table(work.data, work.split.train)
    names: list[Name] = [("column", column) for column in table.columns.tolist()]
    names += [("pair", pair) for pair in pairs]
    step = concat(select(table.columns), *_pair_steps(pairs))
    train = step(table.training_matrix())
    held_out = step(table.held_out_matrix(work.split.held_out))
    return _joined(Inputs(names, train, held_out), _encoded(work, crosses), text_inputs(work))


def dense_inputs(work: Work, ramps: int = 0, crosses: Sequence[Cross] = ()) -> Inputs:
    """Scaled numbers with up to `ramps` pieces each, indicators, and the encoded `crosses`."""
    table, scaled = split_table(work.data, work.split.train), scaled_numbers(work.data, ramps)
    positions = np.flatnonzero(np.isin(scaled.sources, table.numbers))
    chosen = scaled.matrix if len(positions) == len(scaled.sources) else scaled.matrix[:, positions]
    names: list[Name] = [("scaled", position) for position in positions.tolist()]
    numbers = Inputs(names, chosen[work.split.train], chosen[work.split.held_out])

    train, held_out = table.training_matrix(), table.held_out_matrix(work.split.held_out)
    with_gaps = np.intersect1d(table.columns, np.flatnonzero(np.isnan(train).any(axis=0)))
    marks = [(column, GAP) for column in with_gaps.tolist()]
    for column, codes in table.levels.items():
        kept = 1 if len(codes) == 2 else MAX_ONE_HOT_LEVELS
        marks += [(column, code) for code in codes[:kept].tolist()]
    if not marks and not names:  # A model needs an input, even one that is always 0.
        marks = [(int(table.columns[0]), GAP)]
    step = _indicators(marks)
    train, held_out = (_matches(step, side) for side in (train, held_out))
    indicators = Inputs([("indicator", mark) for mark in marks], train, held_out)
    return _joined(numbers, indicators, _encoded(work, crosses), text_inputs(work))


def _matches(step: Indicators, matrix: Array) -> Array:
    """As booleans, and in batches, since a long table's indicators are most of its memory."""
    batches = np.array_split(matrix, 1 + len(matrix) * len(step.columns) // CACHED_CELLS)
    return np.vstack([step.matches(batch) for batch in batches])


def _indicators(marks: Sequence[tuple[int, int]]) -> Indicators:
    codes = [np.nan if code == GAP else code for _, code in marks]
    return Indicators(indices([column for column, _ in marks]), floats(codes))


def _pair_steps(pairs: Sequence[Pair]) -> list[Step]:
    """Steps whose outputs, side by side, are the sorted `pairs`."""
    steps: list[Step] = []
    for operation in sorted({pair[0] for pair in pairs}):
        first, second = zip(*(pair[1:] for pair in pairs if pair[0] == operation), strict=True)
        steps.append(Pairs(operation, indices(first), indices(second)))
    return steps


class SharedInputs:
    """Every feature that any of the `models` reads, computed once for a new row.

    `prepare` recodes the schema's matrix, and `features` follows it. Counts and target means come
    from `rows`, on which the models together were fitted.
    """

    def __init__(
        self, data: Data, models: Sequence[SplitModel[Any]], rows: Array, ramps: int = 0
    ) -> None:
        def wanted(kind: str) -> list[Any]:
            return sorted({name[1] for model in models for name in model.names if name[0] == kind})

        steps: list[Step] = []
        names: list[Name] = []
        if wanted("column"):
            steps.append(chain())
            names += product(["column"], range(candidates(data).matrix.shape[1]))
        if pairs := wanted("pair"):
            steps += _pair_steps(pairs)
            names += product(["pair"], pairs)
        if wanted("scaled"):
            scaled = scaled_numbers(data, ramps)
            steps += scaled.steps
            names += product(["scaled"], range(len(scaled.sources)))
        if marks := wanted("indicator"):
            steps.append(_indicators(marks))
            names += product(["indicator"], marks)
        if encoded := wanted("encoded"):
            crosses = sorted({cross for cross, _ in encoded})
            outputs = sorted({output for _, output in encoded} - {COUNT})
            encoder = TargetEncoder(data, rows, outputs)
            steps.append(lookup(data, {cross: encoder.for_new_rows(cross)[0] for cross in crosses}))
            names += product(["encoded"], product(crosses, [*outputs, COUNT]))
        if scores := wanted("text"):
            steps.append(select([place for _, place in scores]))
            names += product(["text"], scores)
        self.prepare = chain(candidates(data).step, split_table(data, rows).recode)
        self.features = concat(*steps)
        self.step = chain(self.prepare, self.features)
        self._places = {name: place for place, name in enumerate(names)}

    def places(self, model: SplitModel[Any]) -> list[int]:
        return [self._places[name] for name in model.names]

    def widened(self, model: SplitModel[Any], weights: Array) -> Array:
        """Weights for the model's own features, with rows of zeros for the others."""
        wide = np.zeros((len(self._places), weights.shape[1]))
        wide[self.places(model)] = weights
        return wide


def averaged[T](
    models: Sequence[SplitModel[T]], merge: Callable[[list[SplitModel[T]]], Step]
) -> Step:
    """The models' mean prediction. `merge` gives the mean scores of some, before the link.

    Each split chooses its own loss, so a target that is barely skewed can have two.
    """
    kinds = dict.fromkeys(model.loss.link_kind for model in models)
    groups = [[model for model in models if model.loss.link_kind == kind] for kind in kinds]
    steps = []
    for group in groups:
        loss = max((model.loss for model in group), key=lambda loss: loss.max_score)
        steps.append(chain(merge(group), loss.inverse_link))
    shares = floats([len(group) / len(models) for group in groups])
    return steps[0] if len(steps) == 1 else chain(concat(*steps), Mix(shares))
