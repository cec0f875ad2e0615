"""The built-in members by name, and which of them each preset uses for a table of a given shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..runtime.arrays import is_sparse
from ..splits.plan import Folds
from .base import Data, Learner
from .builtin.boosting import Boosting
from .builtin.classic import Classic
from .builtin.kernel import KernelRidge
from .builtin.linear import Additive
from .builtin.network import Perceptron
from .builtin.views import plain

MEMBERS: dict[str, Learner] = {
    "linear": Additive(),
    "linear_crosses": Additive(crossing=True),
    "lightgbm": Boosting(),
    "lightgbm_extra": Boosting(random_cuts=True, logarithmic=True),
    "lightgbm_crosses": Boosting(crossing=True, native=False, logarithmic=True),
    "mlp": Perceptron(),
    "mlp_pieces": Perceptron(ramps=16),
    "kernel": KernelRidge(),
    **{kind: Classic(kind=kind) for kind in ("random_forest", "extra_trees", "svm", "knn")},
}


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    classes: int
    crowded: int
    sparse: bool

    @classmethod
    def of(cls, data: Data) -> "Shape":
        table = plain(data)
        sparse = is_sparse(data.matrix)
        return cls(len(data.y), len(table.columns), data.task.n_classes, len(table.crowded), sparse)


@dataclass(frozen=True)
class Preset:
    """`plans` gives the `cv` for tables of up to so many rows. Members are most useful first."""

    members: Callable[[Shape, bool], dict[str, Learner]]
    plans: dict[float, Folds | float]


def plan_for(plans: Mapping[float, Folds | float], rows: int) -> Folds | float:
    return next(plan for most, plan in plans.items() if rows <= most)


def _default(shape: Shape, timed: bool) -> dict[str, Learner]:
    return {
        n: MEMBERS[n]
        for n in ("linear", "lightgbm", "mlp", "lightgbm_crosses", "mlp_pieces", "kernel")
    }


ANY = float("inf")
PRESETS = {
    "fast": Preset(_default, {ANY: Folds(5)}),
    "default": Preset(_default, {60_000: Folds(5), ANY: 0.1}),
    "best": Preset(_default, {ANY: Folds(5)}),
}
# For a list of members.
LISTED_PLANS: dict[float, Folds | float] = {
    200: Folds(5, 2),
    700: Folds(5),
    5000: Folds(3),
    50_000: 0.2,
    ANY: 0.1,
}
