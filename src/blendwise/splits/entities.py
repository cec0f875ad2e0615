"""Rows that may repeat one entity, such as a customer: by its ID, or by columns that agree.

Nothing here looks at the target.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import folded, is_missing, spelling
from ..runtime.features import hash_rows
from ..runtime.parsing import MISSING_IN_TEXT
from ..runtime.rows import column_names, is_frame
from ..task.target import is_whole
from .dates import Dates, index_levels
from .layout import ranks
from .probe import SEED, Table

LEAST_ENTITIES = 10
# At least this share of the rows must have another row of their entity.
LEAST_REPEATED_SHARE = 0.25
# A value that has more of the rows, such as "guest", stands for no entity in particular.
MOST_SHARE_OF_AN_ENTITY = 0.25
# Larger entities are more often plain categories, so they need two signs of being more.
MOST_ROWS_OF_A_SMALL_ENTITY = 20
ENTITY_NAME = re.compile(
    r"(^|[\W_])(u?u?id|customer|client|patient|user|subject|participant|respondent|person|student"
    r"|employee|household|account|device|session|email|member|subscriber|borrower|applicant|buyer"
    r"|donor|visitor|policy|card|cust|acct|kunden?|cliente|paciente|usuario)"
    r"([\W_]*(name|no|nr|num|number|nummer|key|code|ref|id))?\W*$"
    r"|编号$"
)
# A trait is a column in which this share of an entity's rows agree, and far fewer of any rows.
TRAIT_AGREEMENT, MOST_CHANCE_AGREEMENT = 0.9, 0.8
# Traits are a sign of an entity if they are this share of the columns, or this many.
TRAITS_SHARE, MANY_TRAITS = 1 / 3, 4
# An entity's rows lie together if at most this share of them follow another entity's row.
MOST_STRAY_SHARE = 0.1
# In a panel, each entity has one row on this share of at least so many dates.
PANEL_FILL, LEAST_PANEL_DATES = 0.7, 8
# So many rows look for their most alike row among up to so many, by up to so many columns.
SEARCHING_ROWS, MOST_SEARCHED_ROWS, SEARCHED_COLUMNS = 48, 50_000, 32
MOST_COMPARED_ROWS = 2000
# A quick look for traits takes the rows of about so many of a category's levels.
COMPARED_LEVELS = 300
# How many other rows a row may match by chance: in all columns, or in an entity's traits.
MOST_MATCHES_OF_COPIES, MOST_MATCHES_OF_TRAITS, NEGLIGIBLE_MATCHES = 0.05, 0.5, 0.01
# A column is fine if two rows agree in it at most this often.
MOST_FINE_CHANCE = 0.04
LEAST_DISTINCT_ROWS = 20
HASHED_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Entities:
    """The `columns` that tell an entity, and each row's entity as a number from 0 up."""

    columns: tuple[str, ...]
    groups: Array
    has_id: bool

    @property
    def count(self) -> int:
        return int(self.groups.max()) + 1

    def form_panel(self, dates: Dates) -> bool:
        """Whether most entities have a row on most dates, as with every city in every month."""
        periods = int(dates.time.max()) + 1
        if periods < LEAST_PANEL_DATES or not _could_fill(self.count, dates):
            return False
        cells = len(np.unique(self.groups * periods + dates.time))
        return cells >= PANEL_FILL * max(periods * self.count, len(self.groups))


def find_entities(table: Table, dates: Sequence[Dates]) -> Iterator[Entities]:
    """The likeliest first: by ID, and then by agreement."""
    signs = {}
    for name, values in _possible_ids(table, dates):
        entities = Entities((name,), groups_of(values), has_id=True)
        if _repeat(entities.groups):
            is_small = len(table.y) <= MOST_ROWS_OF_A_SMALL_ENTITY * entities.count
            signs[entities] = _signs(table, entities, dates) + is_small
    likely = [entities for entities, count in signs.items() if count >= 2]
    # Of nested entities, such as patients and their visits, the larger keeps both whole.
    yield from sorted(likely, key=lambda entities: (-signs[entities], entities.count))
    alike = _by_agreement(table)
    # Rows that agree on their own date, and on its weather, are one time and not one entity.
    if alike and not any(each.orders_rows and each.name in alike.columns for each in dates):
        yield alike


def groups_of(values: Any) -> Array:
    """A number for each value of an ID. A gap, or a very common value, is a group on each row."""
    listed = values.tolist() if isinstance(values, np.ndarray) else list(values)
    codes = {value: code for code, value in enumerate(dict.fromkeys(listed))}
    groups = np.fromiter(map(codes.__getitem__, listed), np.intp, len(listed))
    if len(codes) == len(groups):
        return groups
    texts = np.array(["" if is_missing(value) else spelling(value) for value in codes], object)
    texts[[text.strip() in MISSING_IN_TEXT for text in texts]] = ""
    is_gap = (texts == "")[groups]
    groups = ranks([folded(text) for text in texts])[groups]
    is_common = np.bincount(groups)[groups] > MOST_SHARE_OF_AN_ENTITY * len(groups)
    return ranks(np.where(is_gap | is_common, -1 - np.arange(len(groups)), groups))


def duplicate_groups(matrix: Array) -> Array | None:
    """Groups of identical rows, or None if there are none or they may be alike by chance.

    A copy of a held-out row among the training rows rewards members that memorise. But where
    the columns allow few combinations, new rows will repeat old ones too.
    """
    groups = equal_rows(matrix)
    if not LEAST_DISTINCT_ROWS <= groups.max() + 1 < len(matrix):
        return None
    sample = matrix[:: 1 + len(matrix) // MOST_SEARCHED_ROWS]
    chance_matches = len(matrix) * np.prod([_chance_agreement(column) for column in sample.T])
    return groups if chance_matches <= MOST_MATCHES_OF_COPIES else None


def equal_rows(matrix: Array) -> Array:
    """A number for each row, the same for rows with the same values."""
    rng = np.random.default_rng(SEED)
    odd_numbers = 2 * rng.integers(2**63, size=(matrix.shape[1], 1), dtype=np.uint64) + 1
    blocks = np.array_split(matrix, 1 + matrix.size // HASHED_CELLS)
    return ranks(np.concatenate([hash_rows(block, odd_numbers) for block in blocks]).ravel())


def column_values(X: Any, position: int) -> Array:
    """One column of a frame or an array, as the user gave it."""
    if is_frame(X):
        return X[column_names(X)[position]].to_numpy()
    return X.reshape(len(X), -1)[:, position]


def _possible_ids(table: Table, dates: Sequence[Dates]) -> Iterator[tuple[str, Any]]:
    """Columns as the user gave them, because the matrix has no rare level and no left-out ID."""
    yield from table.set_aside.items()
    date_names = {each.name for each in dates}
    for name, level in index_levels(table.X).items():
        if name not in date_names:
            yield name, level
    for position, column in enumerate(table.schema.columns):
        is_date = column.kind == "date" or column.name in date_names
        if not is_date and _may_be_an_id(table, position, dates):
            yield column.name, column_values(table.X, position)


def _may_be_an_id(table: Table, position: int, dates: Sequence[Dates]) -> bool:
    """A quick look at the matrix, which spares most columns the reading of every row."""
    column, values = table.schema.columns[position], table.matrix[:, position]
    if column.left_out or column.kind == "text" or _is_named_as_entity(column.name):
        return True
    first = values[:MOST_COMPARED_ROWS]
    steps = np.diff(first)
    rows_lie_together = np.count_nonzero(steps) < len(first) / 2
    if column.kind == "number":
        is_sorted = (steps >= 0).all() or (steps <= 0).all()
        has_enough = np.count_nonzero(steps) >= LEAST_ENTITIES
        return bool(rows_lie_together and is_sorted and has_enough and is_whole(first))

    # Levels that are too rare for the schema have no codes.
    rows, levels = len(values), len(column.levels)
    uncoded_share = np.isnan(values[:: 1 + rows // MOST_COMPARED_ROWS]).mean()
    if uncoded_share > 1 / 2:
        return True
    has_rare_levels = uncoded_share >= LEAST_REPEATED_SHARE / 2
    if levels < LEAST_ENTITIES:
        return bool(has_rare_levels)
    if rows_lie_together or any(_could_fill(levels, each) for each in dates):
        return True
    may_be_small = has_rare_levels or rows <= 2 * MOST_ROWS_OF_A_SMALL_ENTITY * levels
    return bool(may_be_small and _levels_have_traits(table, values, levels))


def _levels_have_traits(table: Table, codes: Array, levels: int) -> bool:
    """Whether many columns stay the same within some of a category's levels."""
    compared = np.arange(0, levels, 1 + levels // COMPARED_LEVELS)
    rows = np.flatnonzero(np.isin(np.nan_to_num(codes, nan=-1).astype(np.intp), compared))
    if len(rows) <= len(compared):
        return True
    # The category is a trait of itself.
    return _are_many(_traits(table, codes[rows], rows)[1:], table)


def _could_fill(entities: int, dates: Dates) -> bool:
    """Whether the table has about one row for each of so many entities on each date."""
    return bool(PANEL_FILL <= entities * (dates.time.max() + 1) / len(dates.time) <= 1 / PANEL_FILL)


def _is_named_as_entity(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return bool(ENTITY_NAME.search(words.lower()))


def _repeat(groups: Array) -> bool:
    """Whether enough entities repeat, in enough of the rows, to sway a score."""
    sizes = np.bincount(groups)
    repeated = sizes[sizes > 1]
    share = float(repeated.sum() / len(groups))
    return len(repeated) >= LEAST_ENTITIES and share >= LEAST_REPEATED_SHARE


def _signs(table: Table, entities: Entities, dates: Sequence[Dates]) -> int:
    """How many things mark a column as an entity's ID, and not as a category of many levels."""
    [name], groups = entities.columns, entities.groups
    traits = [each for each in _traits(table, groups) if each != name]
    changes = int(np.count_nonzero(np.diff(groups)))
    rows_lie_together = changes - entities.count < MOST_STRAY_SHARE * (len(groups) - entities.count)
    is_panel = any(entities.form_panel(each) for each in dates)
    return _is_named_as_entity(name) + _are_many(traits, table) + rows_lie_together + 2 * is_panel


def _traits(table: Table, groups: Array, rows: Array | None = None) -> list[str]:
    """The columns that stay the same within an entity, and differ between entities.

    `groups` are those of all rows, or of the given `rows`.
    """
    order = np.argsort(groups, kind="stable")
    pairs = np.flatnonzero(np.diff(groups[order]) == 0)
    rng = np.random.default_rng(SEED)
    pairs = rng.permutation(pairs)[:MOST_COMPARED_ROWS]
    order = order if rows is None else rows[order]
    first, second = (table.matrix[order[each]][:, table.used] for each in (pairs, pairs + 1))
    within = _agree(first, second).mean(axis=0)
    between = _agree(first, rng.permutation(second)).mean(axis=0)
    is_trait = (within >= TRAIT_AGREEMENT) & (between <= MOST_CHANCE_AGREEMENT)
    return [table.schema.names[position] for position in table.used[is_trait]]


def _are_many(traits: Sequence[str], table: Table) -> bool:
    return len(traits) >= min(TRAITS_SHARE * len(table.used), MANY_TRAITS)


def _by_agreement(table: Table) -> Entities | None:
    """Entities without an ID: rows that agree in more columns than chance allows."""
    rows, rng = len(table.y), np.random.default_rng(SEED)
    # Neighbouring rows, because an entity's rows often are.
    searched = table.matrix[max(rows - MOST_SEARCHED_ROWS, 0) // 2 :][:MOST_SEARCHED_ROWS]
    sample = searched[rng.permutation(len(searched))[:MOST_COMPARED_ROWS]]
    chances = np.array([_chance_agreement(sample[:, position]) for position in table.used])
    # Columns whose values never repeat are the timestamps and measurements that differ.
    repeats = chances * len(sample) > 1 + LEAST_REPEATED_SHARE * len(sample) / rows / 2
    telling = np.flatnonzero(repeats & (chances <= MOST_CHANCE_AGREEMENT))
    telling = telling[np.argsort(chances[telling], kind="stable")[:SEARCHED_COLUMNS]]
    if not _can_identify(chances[telling], rows):
        return None
    telling = telling[_agreed_by_twins(searched[:, table.used[telling]], chances[telling])]
    if not _can_identify(chances[telling], rows):
        return None
    # No more columns than are needed, since twins may also share a coarse one by chance.
    chance_matches = rows * chances[telling].cumprod()
    needed = telling[: 1 + np.count_nonzero(chance_matches > NEGLIGIBLE_MATCHES)]
    groups = equal_rows(table.matrix[:, table.used[needed]])
    if not _repeat(groups) or not _are_many(traits := _traits(table, groups), table):
        return None
    return Entities(tuple(traits), groups, has_id=False)


def _can_identify(chances: Array, rows: int) -> bool:
    """Whether columns with these chances of agreement could tell one entity from all others.

    Coarse columns, such as ratings, agree far more often than their product says, because they
    go together. So one of them must be fine.
    """
    is_fine = chances <= MOST_FINE_CHANCE
    return bool(is_fine.any() and rows * chances.prod() <= MOST_MATCHES_OF_TRAITS)


def _agreed_by_twins(values: Array, chances: Array) -> Array:
    """A mask of the columns in which some rows and their most alike other rows nearly all agree.

    Agreement in a column weighs more the less often it happens by chance, as in record linkage
    (Fellegi and Sunter, 1969).
    """
    rows = np.random.default_rng(SEED).permutation(len(values))[:SEARCHING_ROWS]
    evidence = np.zeros((len(rows), len(values)), np.float32)
    for column, chance in zip(values.T, chances, strict=True):
        column = np.nan_to_num(column, nan=-np.pi)  # Gaps agree with each other, and with no value.
        np.add(evidence, np.float32(-np.log(chance)), evidence, where=column[rows, None] == column)
    evidence[np.arange(len(rows)), rows] = 0
    surest = np.argsort(-evidence.max(axis=1), kind="stable")[
        : int(LEAST_REPEATED_SHARE * len(rows))
    ]
    twins = evidence.argmax(axis=1)
    return _agree(values[rows[surest]], values[twins[surest]]).mean(axis=0) >= TRAIT_AGREEMENT


def _agree(first: Array, second: Array) -> Array:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _chance_agreement(column: Array) -> float:
    """How often two rows drawn at random have the same value."""
    shares = np.unique(column, return_counts=True)[1] / len(column)
    return float(shares @ shares)
