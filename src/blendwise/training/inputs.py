"""Check what `fit` was given, make one training table of it, and warn of what may mislead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ..combine.routing import GROUPS, FitMetadata
from ..members.adapter import Adapter, prefit_labels
from ..members.base import Data, Learner
from ..members.convert.features import with_exact_levels
from ..members.raw_tables import booster_to_prepare
from ..runtime.arrays import Array
from ..runtime.messages import message, option, warn
from ..runtime.originals import as_original
from ..runtime.rows import column_names, count_rows, is_frame, is_sparse, take_rows
from ..runtime.schema import Schema
from ..runtime.wording import figure, listed, quoted
from ..splits.layout import Layout, as_groups, as_time
from ..splits.probe import Table
from ..table.formats.names import find_column
from ..table.frames import stack_frames
from ..table.values.cells import column_option, declared_kinds
from ..table.values.infer import as_table, infer_schema
from ..task.metrics import rows_of
from ..task.target import Regression, Task, as_target, as_weights, classification, task_for
from ..task.wild_values import wild_rows
from .member_list import preset_of
from .settings import Settings

MEMBERS = option("estimators=[...]", "--members")
# A message names up to so many rows or columns.
MOST_NAMED = 5
# So many rows of X show the columns that X_val must have, and so many targets the labels' type.
ROWS_FOR_COLUMNS, ROWS_FOR_LABELS = 200, 1000
# Columns are tried as giveaways on up to so many rows, and only in a table of at least so many.
MOST_TRIED_ROWS, LEAST_TRIED_ROWS = 3000, 50
# A wide table is tried on fewer rows: about so many cells, but at least so many rows.
MOST_TRIED_CELLS, TRIED_ROWS_IF_WIDE = 1_000_000, 500


@dataclass(frozen=True, eq=False)
class FitArguments:
    """The arguments of `fit`, whose further keywords are the `metadata`.

    The command line adds the `schema` that it has already inferred, and in `set_aside` the
    columns of the user's file that are not in X, such as an ID. `wild_rows_known` is for
    a part of a table whose wild targets have been dealt with already.
    """

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    X_val: Any = None
    y_val: Any = None
    schema: Schema | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    set_aside: Mapping[str, Array] = field(default_factory=dict)
    wild_rows_known: bool = False


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training table, and how it stands to the user's.

    `data` has the rows of X that are `kept`, out of `rows`, and then those of X_val. `groups`, and
    the user's columns that are `set_aside`, are for the kept rows.
    """

    data: Data
    kept: Array
    rows: int
    groups: Array | None
    set_aside: dict[str, Array]

    @property
    def has_validation_rows(self) -> bool:
        return len(self.data.y) > len(self.kept)

    @property
    def table(self) -> Table:
        """What the choice of splits looks at."""
        data = self.data
        return Table(data.schema, data.X, data.matrix, data.task, data.y, self.set_aside)

    def positions(self, rows: Array) -> Array:
        """Where held-out rows of `data` stand in X, or in X_val if that was given."""
        return rows - len(self.kept) if self.has_validation_rows else self.kept[rows]


def prepare(
    given: FitArguments, settings: Settings, listed_members: Mapping[str, Learner]
) -> Inputs:
    """Check the arguments, choose the rows to learn from, and read and encode their columns."""
    seed = settings.draw_seed()
    X, y = as_table(given.X), as_target(given.y)
    rows = _same_length(X, y, "X", "y")
    weights = as_weights(given.sample_weight, rows)
    groups, time = as_groups(given.groups, rows), as_time(given.time, rows)
    kept = rows_to_keep(given, settings)
    if len(kept) < 2:
        raise ValueError(
            f"A blend cannot be fitted on {len(kept)} sample: it needs rows to hold out."
        )
    if len(kept) < rows:
        X, y, weights = take_rows(X, kept), y[kept], rows_of(weights, kept)
        groups, time = rows_of(groups, kept), rows_of(time, kept)

    own_members = [each for each in listed_members.values() if type(each) is Adapter]
    columns, ignored = settings.columns, dict[str, Array]()
    if columns and (own_members or settings.passthrough):
        X, columns, ignored = _without_ignored(X, columns)
    targets = [y]
    if given.X_val is not None or given.y_val is not None:
        X_val, y_val = _validation_rows(given, X, columns)
        X, targets = _stacked(X, X_val), [y, y_val]
        # Each validation row weighs as an average row, and is a group and a time of its own.
        if weights is not None:
            weights = np.append(weights, np.full(len(y_val), weights.mean()))
        groups, time = _counted_on(groups, len(y_val)), _counted_on(time, len(y_val))
    task = _classes(targets, own_members) if settings.for_classes else Regression()
    codes = np.concatenate([task.encode(each) for each in targets])

    has_preset = preset_of(settings.estimators) is not None
    has_built_in = has_preset or len(own_members) < len(listed_members)
    if (schema := given.schema) is None:
        schema = infer_schema(X, bool(own_members), columns, quiet=not has_built_in)
        schema = replace(schema, dropped=tuple(ignored))
    if any(_reads_table_itself(member, schema, X) for member in own_members):
        schema = with_exact_levels(schema, X)
    if has_built_in:
        _check_some_column_is_left(schema)

    layout = Layout(len(codes), task.strata(codes), groups, time)
    labels = None if given.groups is None else np.asarray(given.groups)
    # Members get the groups as the user named them, unless X_val has added some.
    named_groups = {} if labels is None or given.X_val is not None else {GROUPS: labels}
    metadata = FitMetadata({**given.metadata, **named_groups}, kept, rows)
    matrix = schema.encode(schema.accept(X))
    data = Data(task, schema, X, matrix, codes, weights, layout, seed, metadata=metadata)
    set_aside = {name: values[kept] for name, values in given.set_aside.items()} | ignored
    return Inputs(data, kept, rows, rows_of(labels, kept), set_aside)


def rows_to_keep(given: FitArguments, settings: Settings) -> Array:
    """The rows that have some weight. Wild targets are named, and a preset leaves them out."""
    y = as_target(given.y)
    weights = as_weights(given.sample_weight, len(y))
    kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if settings.for_classes or given.wild_rows_known:
        return kept
    values = Regression().encode(y[kept])
    if not len(wild := wild_rows(values)):
        return kept
    is_left_out = preset_of(settings.estimators) is not None
    _warn_of_wild(values, wild, kept[wild], is_left_out=is_left_out)
    return np.delete(kept, wild) if is_left_out else kept


def _warn_of_wild(y: Array, wild: Array, rows: Array, *, is_left_out: bool) -> None:
    others = np.delete(y, wild)
    values = listed(dict.fromkeys(f"{value:,.10g}" for value in y[wild]), MOST_NAMED)
    noun = "row" if len(rows) == 1 else "rows"
    where = option(
        f"{noun} {listed(rows, MOST_NAMED)} (counting from 0)",
        f"{noun} {listed(rows + 1, MOST_NAMED)} of those that have one",
    )
    outcome = "Correct it or leave it out, or it will distort every prediction."
    if is_left_out:
        outcome = message(t"It is left out. To keep it, name the members with {MEMBERS}.")
    warn(
        message(
            t"The target is {values} in {where}, and all others lie between {figure(others.min())} "
            t"and {figure(others.max())}. {outcome}"
        )
    )


def _validation_rows(
    given: FitArguments, X: Any, columns: Mapping[Any, str] | None
) -> tuple[Any, Array]:
    """X_val in the container and columns of X, and its targets."""
    if given.X_val is None or given.y_val is None:
        raise ValueError("X_val and y_val go together: give both or neither.")
    first_rows = take_rows(X, slice(ROWS_FOR_COLUMNS))
    schema = infer_schema(first_rows, needs_all=True, columns=columns, quiet=True)
    X_val, y_val = schema.accept(given.X_val), as_target(given.y_val)
    if is_frame(X) or isinstance(X_val, list):
        X_val = as_original(schema, X_val)
    _same_length(X_val, y_val, "X_val", "y_val")
    return X_val, y_val


def _counted_on(numbers: Array | None, more: int) -> Array | None:
    return None if numbers is None else np.append(numbers, numbers.max() + 1 + np.arange(more))


def _reads_table_itself(member: Adapter, schema: Schema, X: Any) -> bool:
    return member.prefit or booster_to_prepare(member.estimator, schema, X) is None


def _check_some_column_is_left(schema: Schema) -> None:
    if schema.described and all(column.left_out for column in schema.described):
        reasons = [f'"{column.name}" ({column.left_out})' for column in schema.columns]
        raise ValueError(f"No column is left to learn from: {listed(reasons, MOST_NAMED)}.")


def _same_length(X: Any, y: Array, X_name: str, y_name: str) -> int:
    if count_rows(X) != len(y):
        raise ValueError(
            f"{X_name} has {count_rows(X)} rows and {y_name} has {len(y)}: "
            "inconsistent numbers of samples."
        )
    return len(y)


def _without_ignored(
    X: Any, columns: Mapping[Any, str]
) -> tuple[Any, Mapping[Any, str], dict[str, Array]]:
    """The user's own estimators get the whole table, so columns to ignore must leave it.

    Gives the table, the other columns' kinds, and the columns that left.
    """
    if "ignore" not in columns.values():
        return X, columns, {}
    if not is_frame(X) or not all(isinstance(name, str) for name in column_names(X)):
        raise ValueError(
            "To keep a column from your own estimators, remove it from X, or give X as a frame "
            "whose columns have names."
        )
    kinds = declared_kinds(columns, lambda name: find_column(name, column_names(X), "X"))
    ignored = {name: X[name].to_numpy() for name in kinds if kinds[name] == "ignore"}
    others = {name: kind for name, kind in kinds.items() if kind != "ignore"}
    return nw.from_native(X).drop(list(ignored)).to_native(), others, ignored


def _classes(targets: Sequence[Array], own_members: Sequence[Adapter]) -> Task:
    """The classes of the targets, and any more that fitted members know."""
    seen = task_for(np.unique(targets[0][:ROWS_FOR_LABELS]))
    known = [prefit_labels(each.estimator, seen) for each in own_members if each.prefit]
    return classification(*targets, *(labels for labels in known if labels is not None))


def _stacked(X: Any, more: Any) -> Any:
    """X with more rows, which have the same container and columns."""
    if is_sparse(X):
        return sparse.vstack([X, more], format="csr")
    if not is_frame(X):
        return np.concatenate([X, np.asarray(more).reshape(-1, *X.shape[1:])])
    return stack_frames(X, more)


def warn_of_hazards(data: Data) -> None:
    """Warn of a target or a column that can be fitted, but makes the score misleading."""
    if hazard := data.task.hazard(data.y):
        warn(hazard)
    if not data.schema.needs_all:
        _warn_of_giveaways(data)


def _warn_of_giveaways(data: Data) -> None:
    """Name columns in whose order neighbouring rows nearly always share their target."""
    used = [i for i, column in enumerate(data.schema.described) if not column.left_out]
    if len(data.y) < LEAST_TRIED_ROWS or len(used) < 2:
        return
    count = np.clip(MOST_TRIED_CELLS // len(used), TRIED_ROWS_IF_WIDE, MOST_TRIED_ROWS)
    rows = np.random.default_rng(0).permutation(len(data.y))[:count]
    # NumPy sorts contiguous numbers without NaN several times faster.
    columns = np.ascontiguousarray(np.fmin(data.matrix[rows], np.inf).T[used])
    orders = np.argsort(columns, axis=1)
    for column in np.array(used)[data.task.is_nearly_sorted(data.y[rows][orders])][:MOST_NAMED]:
        name = data.schema.names[column]
        fact = f"Column {quoted(name)} alone nearly gives away the target."
        fix = column_option(name, "ignore")
        warn(message(t"{fact} If it is not known at the time of a prediction, use {fix}."))
