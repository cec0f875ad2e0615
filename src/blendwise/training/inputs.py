"""Check what `fit` was given, and make one training table of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ..members.adapter import Adapter, prefit_labels
from ..members.base import Data, Learner
from ..runtime.arrays import Array
from ..runtime.originals import as_original
from ..runtime.rows import column_names, count_rows, is_frame, is_pandas, is_sparse, take_rows
from ..runtime.schema import Schema
from ..runtime.wording import listed
from ..splits.layout import Layout, as_groups, as_time
from ..table.formats.names import find_column
from ..table.values.cells import declared_kinds
from ..table.values.infer import as_table, infer_schema
from ..task.metrics import part
from ..task.target import Regression, Task, as_target, as_weights, classification, task_for
from .settings import Settings


@dataclass(frozen=True, eq=False)
class FitArguments:
    """The arguments of `fit`. The command line adds the `schema` that it has already inferred."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    time: Any = None
    X_val: Any = None
    y_val: Any = None
    schema: Schema | None = None


@dataclass(frozen=True, eq=False)
class Inputs:
    """`data` has the rows of X that are `kept`, out of `rows`, and then those of X_val."""

    data: Data
    kept: Array
    rows: int
    groups: Array | None

    def positions(self, rows: Array) -> Array:
        """Where held-out rows of `data` stand in X, or in X_val if that was given."""
        own = len(self.kept)
        return self.kept[rows] if own == len(self.data.y) else rows - own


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
    built_in = len(users) < max(len(listed_members), 1)
    columns, dropped = settings.columns, tuple[str, ...]()
    if columns and (users or settings.passthrough):
        X, columns, dropped = _without_ignored(X, columns)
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
        schema = replace(infer_schema(X, bool(users), columns, quiet=not built_in), dropped=dropped)
    if built_in and schema.described and all(column.left_out for column in schema.described):
        reasons = [f'"{column.name}" ({column.left_out})' for column in schema.columns]
        raise ValueError(f"No column is left to learn from: {listed(reasons, 5)}.")
    layout = Layout(len(codes), task.strata(codes), groups, time)
    data = Data(task, schema, X, schema.encode(schema.accept(X)), codes, weights, layout, seed)
    return Inputs(
        data, kept, rows, None if given.groups is None else np.asarray(given.groups)[kept]
    )


def same_length(X: Any, y: Array, X_name: str, y_name: str) -> int:
    if count_rows(X) != len(y):
        raise ValueError(
            f"{X_name} has {count_rows(X)} rows and {y_name} has {len(y)}: "
            "inconsistent numbers of samples."
        )
    return len(y)


def _without_ignored(
    X: Any, columns: Mapping[Any, str]
) -> tuple[Any, Mapping[Any, str], tuple[str, ...]]:
    """The user's own estimators get the whole table, so columns to ignore must leave it.

    Gives the table, the other columns' kinds, and the names of those that left.
    """
    if "ignore" not in columns.values():
        return X, columns, ()
    if not is_frame(X) or not all(isinstance(name, str) for name in column_names(X)):
        raise ValueError(
            "To keep a column from your own estimators, remove it from X, or give X as a frame "
            "whose columns have names."
        )
    kinds = declared_kinds(columns, lambda name: find_column(name, column_names(X), "X"))
    ignored = tuple(name for name in kinds if kinds[name] == "ignore")
    others = {name: kind for name, kind in kinds.items() if kind != "ignore"}
    return nw.from_native(X).drop(ignored).to_native(), others, ignored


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
