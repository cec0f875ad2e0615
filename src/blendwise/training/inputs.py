"""Check what `fit` was given, and make one training table of it."""

from collections.abc import Mapping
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
from ..runtime.originals import as_original
from ..runtime.rows import column_names, count_rows, is_frame, is_pandas, is_sparse, take_rows
from ..runtime.schema import Schema
from ..runtime.wording import listed
from ..splits.layout import Layout, as_groups, as_time
from ..splits.probe import Table
from ..table.formats.names import find_column
from ..table.values.cells import declared_kinds
from ..table.values.infer import as_table, infer_schema
from ..task.metrics import part
from ..task.target import Regression, Task, as_target, as_weights, classification, task_for
from .member_list import preset_of
from .settings import Settings


@dataclass(frozen=True, eq=False)
class FitArguments:
    """The arguments of `fit`, whose further keywords are the `metadata`.

    The command line adds the `schema` that it has already inferred, and in `set_aside` the
    columns of the user's file that are not in X, such as an ID.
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


@dataclass(frozen=True, eq=False)
class Inputs:
    """`data` has the rows of X that are `kept`, out of `rows`, and then those of X_val.

    `set_aside` has, for the kept rows, the user's columns that are not in `data`.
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
    seed = settings.draw_seed()
    X, y = as_table(given.X), as_target(given.y)
    rows = same_length(X, y, "X", "y")
    weights = as_weights(given.sample_weight, rows)
    groups, time = as_groups(given.groups, rows), as_time(given.time, rows)
    kept = np.arange(rows) if weights is None else np.flatnonzero(weights)
    if len(kept) < rows:
        X, y, weights = take_rows(X, kept), y[kept], part(weights, kept)
        groups, time = part(groups, kept), part(time, kept)
    if len(kept) < 2:
        raise ValueError(
            f"A blend cannot be fitted on {len(kept)} sample: it needs rows to hold out."
        )
    users = [each for each in listed_members.values() if type(each) is Adapter]
    built_in = len(users) < len(listed_members) or preset_of(settings.estimators) is not None
    columns, ignored = settings.columns, dict[str, Array]()
    if columns and (users or settings.passthrough):
        X, columns, ignored = _without_ignored(X, columns)
    targets = [y]
    if (given.X_val is None) != (given.y_val is None):
        raise ValueError("X_val and y_val go together: give both or neither.")
    if given.X_val is not None:
        names = infer_schema(take_rows(X, slice(0, 200)), True, columns, quiet=True)
        more = names.accept(given.X_val)
        more = as_original(names, more) if is_frame(X) or isinstance(more, list) else more
        targets.append(as_target(given.y_val))
        extra = same_length(more, targets[1], "X_val", "y_val")
        X = _stacked(X, more)
        # Each validation row weighs as an average row, and is a group and a time of its own.
        weights = None if weights is None else np.append(weights, np.full(extra, weights.mean()))
        groups, time = (
            None if v is None else np.append(v, v.max() + 1 + np.arange(extra))
            for v in (groups, time)
        )
    task = _classes(targets, users) if settings.for_classes else Regression()
    codes = np.concatenate([task.encode(each) for each in targets])
    if (schema := given.schema) is None:
        schema = infer_schema(X, bool(users), columns, quiet=not built_in)
        schema = replace(schema, dropped=tuple(ignored))
    if any(each.prefit or booster_to_prepare(each.estimator, schema, X) is None for each in users):
        schema = with_exact_levels(schema, X)
    if built_in and schema.described and all(column.left_out for column in schema.described):
        reasons = [f'"{column.name}" ({column.left_out})' for column in schema.columns]
        raise ValueError(f"No column is left to learn from: {listed(reasons, 5)}.")
    layout = Layout(len(codes), task.strata(codes), groups, time)
    labels = None if given.groups is None else np.asarray(given.groups)
    # Members get the groups as the user named them, unless X_val has added some.
    named_groups = {} if labels is None or given.X_val is not None else {GROUPS: labels}
    metadata = FitMetadata({**given.metadata, **named_groups}, kept, rows)
    matrix = schema.encode(schema.accept(X))
    data = Data(task, schema, X, matrix, codes, weights, layout, seed, metadata=metadata)
    set_aside = {name: values[kept] for name, values in given.set_aside.items()} | ignored
    return Inputs(data, kept, rows, part(labels, kept), set_aside)


def same_length(X: Any, y: Array, X_name: str, y_name: str) -> int:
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


def _classes(targets: list[Array], users: list[Adapter]) -> Task:
    """The classes of the targets, and any more that fitted members know."""
    seen = task_for(np.unique(targets[0][:1000]))
    known = [prefit_labels(each.estimator, seen) for each in users if each.prefit]
    return classification(*targets, *(labels for labels in known if labels is not None))


def _stacked(X: Any, more: Any) -> Any:
    if is_sparse(X):
        return sparse.vstack([X, more], format="csr")
    if not is_frame(X):
        return np.concatenate([X, np.asarray(more).reshape(-1, *X.shape[1:])])
    if not is_pandas(X):
        import polars

        return polars.concat([X, more], how="vertical_relaxed")
    import pandas

    joined = pandas.concat([X, more.set_axis(X.columns, axis=1)], ignore_index=True)
    return joined.astype(dict.fromkeys(X.select_dtypes("category").columns, "category"))
