"""Choose between shuffled, grouped and forward splits, and say why in one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.columns import spelling
from ..runtime.messages import message, on_command_line, option
from ..runtime.rows import column_names, is_frame, is_sparse
from ..runtime.schema import Schema
from ..runtime.splitting import Splits
from ..runtime.wording import examples, quoted
from .dates import (
    Dates,
    find_dates,
    index_dates,
    index_levels,
    rank_correlation,
    time_column,
    usual_days,
)
from .entities import Entities, duplicate_groups, find_entities, groups_of
from .layout import Layout, ranks
from .probe import SEED, EntityEffect, Gain, Table, probe_entities, probe_time

if TYPE_CHECKING:  # It imports scikit-learn, which scoring a saved model does without.
    from .plan import Split

# Fewer rows than this cannot show an effect of time or of entities.
LEAST_PROBED_ROWS = 40
# Texts that are this long on average are hardly ever written twice by chance.
SENTENCE_CHARACTERS = 40
MOST_PROBED_DATES, MOST_PROBED_ENTITIES = 2, 2
# In a designed experiment, the columns that differ within an entity explain more than this share
# of the target's variance, or more than knowing the entity does.
MOST_EXPLAINED_WITHIN = 0.3
# Rows that merely agree are less surely one entity, so they must lower the error by this share.
LEAST_GAIN_WITHOUT_ID = 0.1
# A target drifts from this rank correlation with time, if that is so many standard errors.
LEAST_DRIFT, DRIFT_STANDARD_ERRORS = 0.15, 4.5
# Entities return if this share of the last of so many stretches is of entities seen before.
RETURNING_SHARE, RETURNING_STRETCHES = 0.5, 10

GROUPS, TIME = option("groups=", "--group"), option("time=", "--time")
FOLDS = option("cv=5", "--folds 5")
TO_SHUFFLE = message(t"for shuffled folds, use {FOLDS}")


@dataclass(frozen=True, eq=False)
class Choice:
    """The layout that splits are to follow, and the user's account of it."""

    layout: Layout
    splits: Splits


def choose(table: Table, layout: Layout) -> Choice:
    """How to split rows that came with no groups and no time, so that the score holds."""
    if is_sparse(table.matrix) or not len(table.used):
        return _shuffled(layout, note=None)
    note = None
    if layout.rows >= LEAST_PROBED_ROWS:
        dates = [*index_dates(table.X), *find_dates(table.schema, table.matrix)]
        dates = dates[:MOST_PROBED_DATES]
        choice, note = _by_entities(table, layout, dates)
        choice = choice or _by_dates(table, layout, dates, np.arange(layout.rows))
        if choice and _holds_every_class(choice.layout):
            return choice
    return _shuffled(replace(layout, groups=duplicate_groups(_compared(table))), note)


def _compared(table: Table) -> Array:
    """The numbers in which copies of a row agree. The matrix has only the length of a text."""
    schema, codes = table.schema, []
    used = np.isin(schema.owners, table.used)
    for position, texts in zip(schema.texts, schema.texts_in(table.X), strict=True):
        codes.append(ranks(np.array(texts, dtype=object)))
        # A title may recur by chance, so its length is no further evidence. A sentence's is.
        used[schema.owners == position] = np.mean(list(map(len, texts))) >= SENTENCE_CHARACTERS
    matrix = table.matrix if used.all() else table.matrix[:, used]
    return np.column_stack([matrix, *codes]) if codes else matrix


def as_told(layout: Layout) -> Choice:
    """The splits that the user asked for with groups, time, or a number for `cv`."""
    if layout.time is not None:
        apart = "" if layout.groups is None else message(t" with the groups of {GROUPS} kept apart")
        sentence = message(t"Rows were split forward in time{apart}, because {TIME} was given.")
        return Choice(layout, _record("forward", sentence))
    if layout.groups is not None:
        sentence = message(t"Rows were split by group, because {GROUPS} was given.")
        return Choice(layout, _record("grouped", sentence))
    asked = option("cv", "--folds or --holdout")
    sentence = message(
        t"Rows were shuffled, because {asked} was given; without it, dates and repeated rows "
        t"decide the splits."
    )
    return Choice(layout, _record("shuffled", sentence))


def as_given(layout: Layout, setting: str) -> Choice:
    """The splits of a `setting` that names the rows itself."""
    return Choice(layout, _record("given", f"The held-out rows were those that {setting} gave."))


def with_horizon(choice: Choice, table: Table, splits: Sequence[Split]) -> Splits:
    """The record of a choice, with the column of its time and how far its splits looked ahead."""
    if choice.layout.time is None:
        return choice.splits
    position = time_column(table.schema, table.matrix, choice.layout.time)
    if position is None:
        return choice.splits
    column, days = table.schema.columns[position], table.matrix[:, position]
    record = replace(choice.splits, time=column.name)
    if column.kind != "date":
        return record
    days = usual_days(days)
    ahead = [days[s.held_out].max() - days[s.train].max() for s in splits if len(s.train)]
    if max(ahead, default=0) <= 0:
        return record
    return replace(record, last_day=float(days.max()), days_ahead=float(max(ahead)))


def layout_of_new_rows(splits: Splits | None, schema: Schema, X: Any, given: Layout) -> Layout:
    """Accepted rows in the groups and time that training followed, unless the user gave those.

    A score's interval then counts entities or stretches of time, and not rows.
    """
    if splits is None or given.groups is not None or given.time is not None:
        return given
    if splits.time is None and not splits.groups:
        return given
    values = {schema.names[position]: each for position, each in schema.values_in(X).items()}
    values = index_levels(X) | values
    if is_frame(X):
        values |= {name: X[name].to_numpy() for name in splits.groups if name in column_names(X)}
    groups = time = None
    if splits.groups and all(name in values for name in splits.groups):
        rows = zip(*(values[name] for name in splits.groups), strict=True)
        groups = groups_of([" ".join(map(spelling, row)) for row in rows])
    if indexed := [each for each in index_dates(X) if each.name == splits.time]:
        time = indexed[0].time
    elif splits.time in values and splits.time in schema.names:
        time = ranks(np.nan_to_num(schema[splits.time].numbers(values[splits.time]), nan=-np.inf))
    return replace(given, groups=groups, time=time)


def _by_entities(
    table: Table, layout: Layout, dates: Sequence[Dates]
) -> tuple[Choice | None, str | None]:
    """The splits that repeated entities ask for, or else a note on why they were not grouped."""
    note = None
    for entities in islice(find_entities(table, dates), MOST_PROBED_ENTITIES):
        effect = probe_entities(table, entities.groups)
        if not effect.shuffling.is_clear:
            continue
        if not entities.has_id and effect.shuffling.share_of_error < LEAST_GAIN_WITHOUT_ID:
            continue
        for each in dates:
            if _keep_returning(entities, each):
                evidence = f"{_described(entities)} keep returning, so new rows will be theirs too"
                return _forward(layout, each, evidence), None
        if effect.within > min(effect.between, MOST_EXPLAINED_WITHIN):
            note = note or _designed_experiment(entities, effect)
            continue
        return _grouped(table, layout, dates, entities, effect.shuffling), None
    return None, note


def _by_dates(table: Table, layout: Layout, dates: Sequence[Dates], rows: Array) -> Choice | None:
    """Forward splits along the first of the dates that matters among these `rows`, if one does."""
    for each in dates:
        if len(rows) < LEAST_PROBED_ROWS or np.ptp(each.time[rows]) == 0:
            continue
        effect = probe_time(table, each.time, rows)
        # A date that describes a row's subject, as the day of joining does, acts smoothly.
        if effect.shuffling.is_clear and (each.orders_rows or effect.shocks.is_clear):
            return _forward(layout, each, _flattered(effect.shuffling))
        if each.orders_rows and _drifts(table.targets[rows], each.time[rows]):
            return _forward(layout, each, "the target drifts along it")
    return None


def _drifts(targets: Array, time: Array) -> bool:
    """Whether the target's level moves with time, so that later rows are unlike the average one.

    The probe can miss that where rows are noisy, as those of a rare class are.
    """
    correlation = max(abs(rank_correlation(each, time)) for each in targets.T)
    return bool(correlation > max(LEAST_DRIFT, DRIFT_STANDARD_ERRORS / np.sqrt(len(time))))


def _keep_returning(entities: Entities, dates: Dates) -> bool:
    """Whether new rows will plainly be of the same entities: in a panel, or in a running log."""
    if entities.form_panel(dates):
        return True
    stretches = Layout(len(dates.time), time=dates.time).deal(RETURNING_STRETCHES, SEED)
    latest = stretches == stretches.max()
    seen_before = np.isin(entities.groups[latest], entities.groups[~latest])
    return dates.is_sorted and float(seen_before.mean()) >= RETURNING_SHARE


def _holds_every_class(layout: Layout) -> bool:
    """Whether splits by this layout would train on the classes that they are then to predict.

    They would not in a table that was sorted by its class, or that has a class for each entity.
    """
    if layout.strata is None:
        return True
    halves = layout.deal(count=2, seed=SEED)
    first, second = layout.strata[halves == 0], layout.strata[halves > 0]
    return len(np.unique(first)) > 1 and float(np.isin(second, first).mean()) > 1 / 2


def _forward(layout: Layout, dates: Dates, evidence: str) -> Choice:
    sentence = message(
        t"Rows were split forward in time by {quoted(dates.name)}, because {evidence}; "
        t"{TO_SHUFFLE}."
    )
    return Choice(replace(layout, time=dates.time), _record("forward", sentence, time=dates.name))


def _grouped(
    table: Table, layout: Layout, dates: Sequence[Dates], entities: Entities, gain: Gain
) -> Choice:
    """By group, and forward too if time matters even among rows of different entities."""
    layout = replace(layout, groups=entities.groups)
    shuffled = np.random.default_rng(SEED).permutation(layout.rows)
    one_row_each = shuffled[np.unique(entities.groups[shuffled], return_index=True)[1]]
    evidence = f"{_described(entities)} repeat in {layout.rows:,} rows, and {_flattered(gain)}"
    if not (forward := _by_dates(table, layout, dates, one_row_each)):
        sentence = message(t"Rows were split by group, because {evidence}; {TO_SHUFFLE}.")
        return Choice(layout, _record("grouped", sentence, groups=entities.columns))
    name = forward.splits.time
    sentence = message(
        t"Rows were split forward in time by {quoted(name)} and by group, because the target "
        t"drifts, {evidence}; {TO_SHUFFLE}."
    )
    return Choice(forward.layout, _record("forward", sentence, name, entities.columns))


def _shuffled(layout: Layout, note: str | None) -> Choice:
    copies = "" if layout.groups is None else ", with identical rows kept together"
    reason = note or message(
        t"nothing showed that they follow a date or repeat an entity; if they do, use {TIME} or "
        t"{GROUPS}"
    )
    sentence = message(t"Rows were shuffled{copies}, because {reason}.")
    return Choice(layout, _record("shuffled", sentence))


def _designed_experiment(entities: Entities, effect: EntityEffect) -> str:
    return message(
        t"although {_described(entities)} repeat, the columns that differ within each explain "
        t"{effect.within:.0%} of the target, as in a designed experiment; if new rows will be of "
        t"new ones, use {GROUPS}"
    )


def _described(entities: Entities) -> str:
    what = "values" if len(entities.columns) == 1 else "combinations"
    return f"{entities.count:,} {what} of {examples(entities.columns)}"


def _flattered(gain: Gain) -> str:
    return f"shuffling made a quick model's error look {gain.share_of_error:.0%} smaller"


def _record(
    kind: str, sentence: str, time: str | None = None, groups: tuple[str, ...] = ()
) -> Splits:
    return Splits(kind, str(sentence), on_command_line(sentence), time, groups)
