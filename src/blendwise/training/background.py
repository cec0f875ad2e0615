"""A few made-up rows that stand for the training table, for explanations to compare rows with.

Each column gets evenly spaced quantiles of its own values. The columns are then lined up so that
they vary together as the table's do. No row comes from one person, and no value from fewer than
`MIN_ROWS` of them.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..members.base import Data
from ..runtime.arrays import Array
from ..runtime.columns import UNSEEN_BITS, spelling, words
from ..runtime.explainer import MAX_COLUMNS, cells
from ..runtime.rows import is_sparse, take_rows
from ..table.values.levels import MIN_ROWS

# The background has so many rows, and is made from a sample of so many rows and texts.
ROWS, SAMPLED_ROWS, SAMPLED_TEXTS = 64, 3000, 500
# So many of a category's commonest levels are lined up with the other columns.
ALIGNED_LEVELS = 8
# Stands for all the levels that are too rare to be named.
RARE_LEVEL = "(a rare level)"
GAP_CODE, RARE_CODE = -1, -2
SECONDS_IN_A_DAY = 86_400


class Quantiles(NamedTuple):
    """One column of the background: its `values`, and the sampled `rows` at the same quantiles.

    `features` describe every sampled row's value by standardised numbers.
    """

    values: list[Any]
    rows: Array
    features: Array


def summarise_table(data: Data) -> tuple[tuple[Any, ...], ...]:
    """The background's rows, in values that JSON can hold. A table too wide to explain has none."""
    schema, rng = data.schema, np.random.default_rng(0)
    if len(schema) > MAX_COLUMNS:
        return ()
    sample = np.sort(rng.permutation(len(data.y))[:SAMPLED_ROWS])
    matrix, weights = data.matrix[sample], data.shares_of(sample)
    matrix = matrix.toarray() if is_sparse(matrix) else matrix
    has_levels = any(column.kind == "category" for column in schema.described)
    given = schema.values_in(schema.accept(take_rows(data.X, sample))) if has_levels else {}
    columns: dict[int, Quantiles] = {}
    for position, column in enumerate(schema.columns):
        if column.name not in schema:
            continue
        if column.kind == "category":
            columns[position] = _category(data, position, sample, given[position])
        else:
            columns[position] = _number(matrix[:, position], weights)

    background = np.full((ROWS, schema.width), None, dtype=object)
    mixing = _mixing(np.hstack([each.features for each in columns.values()]), rng)
    for position, (values, rows, features) in columns.items():
        _, order = linear_sum_assignment(mixing @ features @ features[rows].T, maximize=True)
        background[:, position] = [values[i] for i in order]
    _restore_kinds(background, data, sample, rng)
    return tuple(map(tuple, background.tolist()))


def _at_quantiles(order: Array, weights: Array) -> Array:
    """Places in `order` that divide its weight evenly."""
    below = weights[order].cumsum()
    return below.searchsorted((np.arange(ROWS) + 0.5) / ROWS * below[-1])


def _number(numbers: Array, weights: Array) -> Quantiles:
    """Numbers, dates and the lengths of texts. Gaps take their share of the quantiles."""
    is_known = np.isfinite(numbers)
    known = np.sort(numbers[is_known])
    order = np.argsort(np.where(is_known, numbers, np.inf), kind="stable")
    places = _at_quantiles(order, weights)
    shared = _shared_values(known, places[places < len(known)])
    values = [*shared.tolist(), *[None] * (ROWS - len(shared))]
    # Equal values share the middle of their ranks.
    ranks = (known.searchsorted(numbers) + known.searchsorted(numbers, side="right")) / 2
    features = np.column_stack([np.where(is_known, ranks, len(known) / 2), is_known])
    return Quantiles(values, order[places], _standardised(features))


def _shared_values(known: Array, places: Array) -> Array:
    """Sorted values where enough rows have them, and elsewhere the mean of the values around."""
    if len(known) < MIN_ROWS:
        return np.empty(0)
    # The groups do not overlap, or the difference of two means would give a value away.
    groups = np.minimum(np.arange(len(known)) // MIN_ROWS, len(known) // MIN_ROWS - 1)
    means = np.bincount(groups, known / np.bincount(groups)[groups])
    if (known == np.rint(known)).all():
        means = np.rint(means)
    values = known[places]
    counts = known.searchsorted(values, side="right") - known.searchsorted(values)
    return np.where(counts >= MIN_ROWS, values, means[groups[places]])


def _category(data: Data, position: int, sample: Array, given: Any) -> Quantiles:
    """`given` has the sampled rows' values as the user gave them."""
    encoded = np.ascontiguousarray(data.matrix[:, position])
    codes = np.where(np.isnan(encoded), GAP_CODE, encoded).astype(np.intp)
    codes[encoded.view(np.uint64) == UNSEEN_BITS] = RARE_CODE
    counts = np.bincount(codes - RARE_CODE)
    codes = codes[sample]
    is_rare = (codes >= 0) & (counts[codes - RARE_CODE] < MIN_ROWS)
    codes[is_rare] = RARE_CODE
    order = np.argsort(codes, kind="stable")
    if data.schema.needs_all and not is_rare.all():
        # The user's encoder knows each rare level by name, and may refuse a name that is made up.
        order = order[~is_rare[order]]
    rows = order[_at_quantiles(order, data.shares_of(sample))]
    unnamed = {GAP_CODE: None, RARE_CODE: RARE_LEVEL}
    values = [unnamed[codes[row]] if codes[row] < 0 else _level(given[row]) for row in rows]
    aligned = [code for code, _ in Counter(codes[rows].tolist()).most_common(ALIGNED_LEVELS)]
    return Quantiles(values, rows, _standardised(codes[:, None] == aligned))


def _level(value: Any) -> Any:
    """A level keeps its type where JSON has that type, since the user's encoder may tell."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (bool, int, float) else spelling(value)


def _standardised(features: Array) -> Array:
    centred = features - features.mean(axis=0)
    spreads = centred.std(axis=0)
    return (centred[:, spreads > 0] / spreads[spreads > 0]).astype(np.float32)


def _mixing(features: Array, rng: np.random.Generator) -> Array:
    """Weights that mix all the sampled rows into `ROWS` rows with nearly the same covariance.

    They are the leading principal components, found by a random projection and turned at random.
    """
    rank = min(ROWS - 1, *features.shape)
    directions = rng.standard_normal((len(features), rank), np.float32)
    projected = features @ (features.T @ directions)
    components = np.linalg.qr(projected).Q
    turn = rng.standard_normal((ROWS, rank))
    return np.linalg.qr(turn - turn.mean(axis=0)).Q @ components.T


def _restore_kinds(background: Array, data: Data, sample: Array, rng: np.random.Generator) -> None:
    """Turn days into dates, and lengths into texts."""
    schema = data.schema
    for position, column in enumerate(schema.columns):
        rows = [row for row, value in enumerate(background[:, position]) if value is not None]
        if not rows:
            continue
        numbers = background[rows, position]
        if column.kind == "date":
            seconds = np.rint(numbers.astype(float) * SECONDS_IN_A_DAY).astype("datetime64[s]")
            background[rows, position] = np.datetime_as_string(seconds).tolist()
        elif column.kind == "text":
            some = take_rows(data.X, rng.permutation(sample)[:SAMPLED_TEXTS])
            texts = cells(schema, schema.accept(some))[:, position]
            background[rows, position] = _texts(texts, numbers.astype(int), rng)


def _texts(texts: Array, lengths: Array, rng: np.random.Generator) -> list[str]:
    """Texts of these lengths, whose words are drawn one by one as often as they occur."""
    counts = Counter(word for text in texts for word in words(text))
    vocabulary = np.array(sorted(word for word in counts if counts[word] >= MIN_ROWS), dtype=str)
    shares = np.array([counts[word] for word in vocabulary]) / sum(t is not None for t in texts)
    made_up = []
    for length in lengths:
        chances = 1 - (1 - shares) ** (length / max(lengths.mean(), 1))
        drawn = vocabulary[rng.random(len(vocabulary)) < chances]
        made_up.append(" ".join(drawn).ljust(length, "."))
    return made_up
