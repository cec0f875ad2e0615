"""The built-in members by name, and which of them each preset uses for a table of a given shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..runtime.rows import is_sparse
from ..splits.plan import Folds
from .base import Data, Learner
from .builtin.boosting import Boosting
from .builtin.classic import Classic
from .builtin.forest import RefinedForest
from .builtin.kernel import KernelRidge
from .builtin.linear import Additive
from .builtin.network import Perceptron
from .builtin.preprocessing import split_table
from .builtin.text import Text
from .builtin.trend import Trend

LINE = Additive(straight=True)
LIGHTGBM = Boosting(size=1.2, depth=7, one_level=True, log_link=False)
EXTRA = Boosting(size=1.6, pace=1.4, column_share=0.7, random_cuts=True)
CROSSES = Boosting(size=0.8, column_share=0.35, crossing=True)
DEEP_TREES = Boosting(size=5, pace=1.3, leaf_rows=0.4, one_level=True, smoothing=10, log_link=False)
MLP = Perceptron(depth=3, whiten=0.05, focus=0.3, mixup=0.2, log_link=False)
PIECES = Perceptron(ramps=16, dropout=0.2, focus=0.3)
# Where columns act together, every one may matter, so these have gates and a weak lasso.
DEEP = Perceptron(
    ramps=16,
    width=128,
    least_width=48,
    depth=3,
    gated=True,
    dropout=0.12,
    rate=0.008,
    sparsity=0.4,
    focus=0.3,
)
COARSE = replace(DEEP, ramps=4, width=144, rate=0.01, sparsity=0.6, log_link=False)
# In an image or a fingerprint, each of many columns matters a little, which a lasso would lose.
DENSE = replace(MLP, whiten=0, sparsity=0.3, rate=0.008)
FOREST, SMALL_FOREST = RefinedForest(), RefinedForest(trees=20, column_share=0.3)
KERNEL = KernelRidge()
TREND, TREND_LIGHTGBM = Trend(), Trend(replace(LIGHTGBM, pace=1.6))
MEMBERS: dict[str, Learner] = {
    "linear": Additive(),
    "line": LINE,
    "linear_crosses": Additive(crossing=True),
    "text": Text(),
    "trend": TREND,
    "trend_lightgbm": TREND_LIGHTGBM,
    "lightgbm": LIGHTGBM,
    "lightgbm_extra": EXTRA,
    "lightgbm_crosses": CROSSES,
    "lightgbm_deep": DEEP_TREES,
    "mlp": MLP,
    "mlp_pieces": PIECES,
    "mlp_dense": DENSE,
    "mlp_deep": DEEP,
    "mlp_coarse": COARSE,
    "forest": FOREST,
    "kernel": KERNEL,
    "kernel_smooth": KernelRidge("rbf", bandwidth=1.5, ridge=0.03, whiten=0.1),
    **{kind: Classic(kind=kind) for kind in ("random_forest", "extra_trees", "svm", "knn")},
}
# Above these counts, boosters give way to other members, and the slower members are left out.
MANY_CLASSES, MANY_COLUMNS = 7, 400


@dataclass(frozen=True)
class Shape:
    """What a preset asks of a table. `high_cardinality` counts the categories with many levels."""

    rows: int
    columns: int
    classes: int
    high_cardinality: int
    sparse: bool
    dated: bool
    has_text: bool

    @classmethod
    def of(cls, data: Data) -> Shape:
        table = split_table(data)
        return cls(
            rows=len(data.y),
            columns=len(table.columns),
            classes=data.task.n_classes,
            high_cardinality=len(table.high_cardinality),
            sparse=is_sparse(data.matrix),
            dated=data.layout.time is not None,
            has_text=bool(data.schema.texts),
        )

    @property
    def many_classes(self) -> bool:
        return self.classes > MANY_CLASSES

    @property
    def wide(self) -> bool:
        return self.columns > MANY_COLUMNS

    def affords_forest(self, budget: int) -> bool:
        """A forest's work grows with the rows, and with the classes if there are many."""
        outputs = self.classes / 4 if self.many_classes else 1
        return self.rows * outputs <= budget

    def affords_boosting(self, budget: int) -> bool:
        """A booster grows a tree for each class, so its work grows with their square."""
        work = self.rows * self.classes**2 * (10 + self.columns) ** 0.5
        return not self.many_classes or work <= budget


# A member, and the tables that it is used for. The cheapest is first, then the most useful.
type Row = tuple[str, Learner, Callable[[Shape], bool]]
type Plans = Mapping[float, Folds | float]


def _always(shape: Shape) -> bool:
    return True


def _may_have_a_trend(shape: Shape) -> bool:
    return shape.dated and not (shape.sparse or shape.many_classes or shape.wide)


LINEAR: list[Row] = [
    ("linear", Additive(), _always),
    # On a sparse table, "linear" is already a plain line.
    ("line", LINE, lambda s: not s.classes and not s.sparse),
    ("text", MEMBERS["text"], lambda s: s.has_text),
    ("trend", TREND, _may_have_a_trend),
    ("trend_lightgbm", TREND_LIGHTGBM, _may_have_a_trend),
]
FAST: list[Row] = [
    *LINEAR,
    (
        "lightgbm",
        replace(LIGHTGBM, pace=1.6),
        lambda s: s.affords_boosting(budget=500_000) and (s.rows <= 6000 or s.wide),
    ),
    (
        "lightgbm_crosses",
        replace(CROSSES, pace=2.2),
        lambda s: not s.many_classes and s.rows > 6000 and not s.wide,
    ),
    ("mlp", replace(MLP, depth=2), lambda s: s.rows <= 2000 and not s.many_classes),
    ("mlp", replace(MLP, width=160), lambda s: s.many_classes),
    (
        "mlp_pieces",
        replace(PIECES, width=64, gated=True, rate=0.012, sparsity=0.7, effort=0.6),
        lambda s: not s.many_classes and not s.wide,
    ),
    (
        "forest",
        SMALL_FOREST,
        lambda s: not s.affords_boosting(budget=500_000) and s.affords_forest(budget=35_000),
    ),
]
CORE: list[Row] = [
    *LINEAR,
    ("lightgbm_crosses", CROSSES, lambda s: not s.many_classes and not s.wide),
    ("mlp_pieces", PIECES, lambda s: not s.wide),
    ("lightgbm", LIGHTGBM, lambda s: not s.many_classes),
    ("mlp", MLP, lambda s: not s.many_classes),
    ("mlp", replace(MLP, width=192, effort=1.3), lambda s: s.many_classes),
    ("mlp_dense", DENSE, lambda s: s.wide and not s.many_classes),
    ("forest", FOREST, lambda s: not s.many_classes and s.affords_forest(budget=15_000)),
    ("forest", SMALL_FOREST, lambda s: s.many_classes and s.affords_forest(budget=250_000)),
    (
        "lightgbm_extra",
        EXTRA,
        lambda s: s.affords_boosting(budget=3_000_000) and s.rows <= 15_000 and not s.wide,
    ),
    ("linear_crosses", MEMBERS["linear_crosses"], lambda s: s.high_cardinality > 1),
    ("kernel_smooth", MEMBERS["kernel_smooth"], lambda s: s.rows <= 2500 and not s.wide),
]


def _affords_more_boosting(shape: Shape) -> bool:
    return shape.affords_boosting(budget=10_000_000)


def _affords_deep_trees(shape: Shape) -> bool:
    """On a longer table, the core's trees have as many leaves."""
    return _affords_more_boosting(shape) and shape.rows <= 200_000


def _affords_kernel(shape: Shape) -> bool:
    return shape.rows <= 6000 and not shape.wide


def _affords_wide_kernel(shape: Shape) -> bool:
    """Learning a distance grows with the cube of the columns."""
    return shape.rows <= 6000 and shape.wide and shape.columns <= 2000


# What is added to the core, in the order that benchmarks/portfolio.py found to pay soonest.
PORTFOLIO: list[Row] = [
    ("mlp_deep", DEEP, _always),
    # On a longer table it adds little to the last, and takes a third of the time to predict.
    ("mlp_coarse", COARSE, lambda s: s.rows <= 200_000),
    (
        "mlp_fine",
        replace(DEEP, ramps=32, depth=2, rate=0.01, sparsity=0.8, focus=0.4, mixup=0.15),
        _always,
    ),
    ("mlp_gated", replace(MLP, gated=True, rate=0.012, sparsity=0.8), _always),
    ("mlp_sparse", replace(PIECES, gated=True, dropout=0.15, sparsity=1.3, mixup=0.4), _always),
    (
        "forest_random",
        RefinedForest(trees=60, column_share=0.25),
        lambda s: not s.many_classes and s.affords_forest(budget=50_000),
    ),
    ("kernel_wide", MEMBERS["kernel_smooth"], _affords_wide_kernel),
    ("lightgbm_deep", DEEP_TREES, _affords_deep_trees),
    (
        "lightgbm_slow",
        Boosting(pace=0.7, size=2, column_share=0.2, one_level=True, smoothing=20, crossing=True),
        _affords_more_boosting,
    ),
    (
        "lightgbm_deep_extra",
        replace(EXTRA, size=4, leaf_rows=0.5, crossing=True),
        _affords_more_boosting,
    ),
    (
        "lightgbm_shallow",
        Boosting(pace=1.3, leaf_rows=3, depth=3, column_share=0.3, penalty=5, one_level=True),
        _affords_more_boosting,
    ),
    (
        "mlp_wide",
        replace(DEEP, ramps=8, width=192, least_width=80, rate=0.006, sparsity=0.25),
        _always,
    ),
    (
        "mlp_dropout",
        Perceptron(ramps=6, width=128, dropout=0.4, rate=0.007, decay=0.005, sparsity=0.8),
        _always,
    ),
    ("kernel", KERNEL, _affords_kernel),
]
# That order is from samples of a few thousand rows. With more, deep trees pay at once.
FOR_MANY_ROWS: list[Row] = [
    ("lightgbm_deep", DEEP_TREES, lambda s: s.rows > 8000 and _affords_deep_trees(s))
]
# The default takes that, and so many of the portfolio, if its first split shows interactions.
DEFAULT_ADDITIONS = 2
# It does if some member's loss is below this share of the linear member's, which has none.
INTERACTION_SHARE = 0.92


def shows_interactions(losses: Mapping[str, float]) -> bool:
    """Whether members' held-out losses show that larger models would be worth their time."""
    return min(losses.values()) < INTERACTION_SHARE * losses.get("linear", 0.0)


def _variants(numbers: range) -> list[Row]:
    """Slower and more varied members, drawn once and for all from ranges that work widely."""
    rng = np.random.default_rng(0)

    def between(low: float, high: float) -> float:
        return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))), 4)

    def chance(share: float) -> bool:
        return bool(rng.random() < share)

    rows: list[Row] = []
    for number in numbers:
        ramps = int(between(4, 48)) * (number % 4 > 0)
        # A high rate needs a strong lasso to hold the weights back.
        rate = between(0.005, 0.016)
        network = Perceptron(
            ramps=ramps,
            whiten=between(0.01, 0.3) * (not ramps),
            width=32 * round(between(3, 6)),
            least_width=48,
            depth=2 + chance(0.6),
            gated=bool(ramps) and chance(0.75),
            dropout=between(0.06, 0.3),
            rate=rate,
            decay=between(0.001, 0.004),
            sparsity=round(rate * between(35, 110), 2),
            focus=between(0.2, 0.45),
            mixup=between(0.15, 0.6) * chance(0.5),
            effort=1.3,
            log_link=chance(0.6),
        )
        booster = Boosting(
            pace=between(0.4, 0.9),
            size=between(0.5, 5),
            leaf_rows=between(0.3, 3),
            depth=int(between(4, 20)),
            column_share=between(0.15, 0.8),
            penalty=between(0.03, 10),
            random_cuts=number % 3 == 0,
            one_level=number % 3 > 0,
            smoothing=between(3, 30) * chance(0.4),
            crossing=chance(0.4),
            log_link=chance(0.6),
        )
        smooth = number % 2 == 0
        kernel = KernelRidge(
            kernel="rbf" if smooth else "laplace",
            bandwidth=between(0.4, 4) * (1 if smooth else 2),
            ridge=between(0.003, 0.3) / (1 if smooth else 3),
            power=between(0.2, 0.5),
            by_column=between(0.1, 1),
            whiten=between(0.01, 0.3) * chance(0.5),
            max_rows=5000,
        )
        rows += [
            (f"mlp_{number}", network, _always),
            (f"lightgbm_{number}", booster, _affords_more_boosting),
            (f"kernel_{number}", kernel, _affords_kernel),
        ]
    return rows


@dataclass(frozen=True)
class Preset:
    """`plans` gives `cv` for tables of up to so many rows.

    Members `for_interactions` need the first split to show some. `spare` ones fill a time limit.
    """

    rows: Sequence[Row]
    plans: Plans
    for_interactions: Sequence[Row] = ()
    spare: Sequence[Row] = ()

    def members(self, shape: Shape, timed: bool) -> dict[str, Learner]:
        rows = list(self.rows)
        rows += self.for_interactions if _may_show_interactions(shape) else ()
        rows += self.spare if timed else ()
        return {name: learner for name, learner, suits in rows if suits(shape)}


def _may_show_interactions(shape: Shape) -> bool:
    return shape.rows >= 500 and not (shape.dated or shape.many_classes or shape.wide)


def plan_for(plans: Plans, rows: int) -> Folds | float:
    return next(plan for most, plan in plans.items() if rows <= most)


ANY = float("inf")
PRESETS = {
    "fast": Preset(FAST, {5000: Folds(4), 50_000: Folds(3), ANY: 0.1}),
    "default": Preset(
        CORE,
        {300: Folds(5, 2), 1500: Folds(8), 60_000: Folds(5), ANY: 0.1},
        for_interactions=FOR_MANY_ROWS + PORTFOLIO[:DEFAULT_ADDITIONS],
    ),
    "best": Preset(
        CORE + FOR_MANY_ROWS + PORTFOLIO,
        {1500: Folds(10, 2), 10_000: Folds(10), 100_000: Folds(8), ANY: Folds(4)},
        spare=_variants(range(1, 37)),
    ),
}
# The user's own members are refitted, so splits serve only the combiner, which needs few rows.
LISTED_PLANS: Plans = {200: Folds(5, 2), 700: Folds(5), 4000: Folds(3), 30_000: 0.3, ANY: 0.4}
