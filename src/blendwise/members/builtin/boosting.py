"""LightGBM, with settings that follow the table's shape."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import lightgbm
import numpy as np
import treelite

from ...runtime.arrays import Array
from ...runtime.steps import Step, chain, concat, select
from ...runtime.trees import Trees, average_trees
from ..base import Data, Fit, Learner, Work
from ..convert.trees import as_trees
from .crosses import Pair, find_crosses, find_pairs, pair_steps
from .encoding import Cross, crowded, encoded, encoder, encoding_width
from .preprocessing import FEW_LEVELS, plain
from .scale import Scale, scale_for
from .stopping import Stopper

# The held-out rows are scored after every so many rounds.
STRIDE = 10
TIMED_ROWS = 100


@dataclass(frozen=True, eq=False)
class Boosted:
    """Trees whose columns are the table's, then `pairs`, then the encodings of `crosses`."""

    trees: Trees
    pairs: list[Pair]
    crosses: list[Cross]


@dataclass(frozen=True)
class Boosting(Learner):
    """`pace`, `size` and `leaf_rows` scale the usual learning rate, leaves and rows a leaf."""

    pace: float = 1.0
    size: float = 1.0
    leaf_rows: float = 1.0
    depth: int = -1
    column_share: float = 0.4
    penalty: float = 0.3
    random_cuts: bool = False
    crossing: bool = False
    logarithmic: bool = True

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        return "global"

    def cost(self, data: Data, rows: int) -> float:
        columns = min(len(plain(data).columns), 300) + 20 * self.crossing
        return (0.03 + 6e-7 * rows * (columns + 10)) * data.task.width**0.8 / self.pace

    def _settings(self, work: Work, scale: Scale, columns: int) -> dict[str, Any]:
        task, rows = work.data.task, len(work.data.y)
        objective = {"binary": "binary", "multiclass": "multiclass"}.get(task.kind, "l2")
        rate = 0.06 * self.pace * np.clip((rows / 20_000) ** 0.25, 1, 1.5) * task.width**0.25
        leaf_rows = 0.4 * self.leaf_rows * rows**0.33 / task.width**0.3
        # Only the columns drawn for a whole tree save time, so all but a few are thinned there.
        by_tree = float(np.clip((12 / columns) ** 0.5, min(0.5, (40 / columns) ** 0.5), 1))
        return {
            "objective": "poisson" if scale.logarithmic else objective,
            "poisson_max_delta_step": 0.1,
            "num_class": task.width,
            "learning_rate": min(rate, 0.3),
            "num_leaves": int(np.clip(self.size * rows**0.5 / 4, 4 + 5 * self.size, 255)),
            "max_depth": self.depth + (rows > 100_000) * 3 if self.depth > 0 else -1,
            "min_data_in_leaf": int(np.clip(leaf_rows, 1, max(rows // 20, 1))),
            "lambda_l2": self.penalty,
            "feature_fraction_bynode": float(np.clip(self.column_share / by_tree, 2 / columns, 1)),
            "feature_fraction": by_tree,
            "bagging_fraction": 0.8 if rows > 50 else 1.0,
            "bagging_freq": 1 if rows < 10_000 else 3,
            "extra_trees": self.random_cuts,
            "max_bin": int(np.clip(rows // (32 if columns < 500 else 64), 31, 255)),
            "min_data_in_bin": 1 if rows < 1000 else 3,
            "min_data_per_group": int(np.clip(rows // 100, 5, 100)),
            "metric": "None",
            "seed": work.seed % 2**31,
            "num_threads": work.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }

    def fit(self, work: Work) -> Fit:
        data, scale = work.data, scale_for(work.data, self.logarithmic)
        pairs, crosses = self._search(work, scale) if self.crossing else ([], crowded(data))
        train, held_out = _features(work, pairs, crosses)
        booster = _booster(
            work, scale, self._settings(work, scale, train.shape[1]), train, held_out
        )
        glimpse = held_out[:TIMED_ROWS].copy()
        del train, held_out

        def predict() -> Array:
            outputs = _outputs(booster.eval_valid)
            if data.task.n_classes:
                return outputs
            return scale.predict(np.log(outputs) if scale.logarithmic else outputs)

        stopper = Stopper(work, patience=4, tolerance=3e-4)
        for _ in range(int(120 / self.pace)):
            _grow(booster, STRIDE, work)
            if not stopper.goes_on(predict, booster.current_iteration()):
                break
        booster.best_iteration = stopper.model
        if len(glimpse):
            # The held-out predictions came tree by tree, so their cost is measured on a few rows.
            started = time.perf_counter()
            booster.predict(glimpse, num_threads=work.threads)
            stopper.predict_time = (
                (time.perf_counter() - started) * len(work.split.held_out) / len(glimpse)
            )
        trees = as_trees(treelite.frontend.from_lightgbm(booster), False)
        return stopper.result(Boosted(trees, pairs, crosses))

    def _search(self, work: Work, scale: Scale) -> tuple[list[Pair], list[Cross]]:
        """Features that explain what a quick, shallow booster leaves unexplained."""
        data, rows, singles = work.data, work.split.train, crowded(work.data)
        train = _features(work, [], singles)[0]
        settings = self._settings(work, scale, train.shape[1])
        settings |= {"learning_rate": 0.3, "num_leaves": 4, "extra_trees": False, "bagging_freq": 0}
        pilot = _booster(work, scale, settings, train, train[:0])
        _grow(pilot, int(np.clip((len(rows) / data.task.width) ** 0.5 / 3, 8, 40)), work)
        fitted = _outputs(pilot.eval_train)
        residuals = (scale.targets[rows] - fitted) / (np.sqrt(fitted) if scale.logarithmic else 1)
        columns = plain(data).columns
        owners = np.append(columns, np.repeat(plain(data).crowded, encoding_width(data)))
        gains = np.bincount(owners, pilot.feature_importance("gain"))[columns]
        ranked = columns[np.argsort(-gains, kind="stable")]
        crosses = find_crosses(data, rows, residuals, ranked, 20 if len(singles) > 1 else 6)
        return find_pairs(data, rows, residuals, ranked, 8), singles + crosses

    def assemble(self, data: Data, models: Sequence[Boosted], rows: Array) -> Step:
        """Each split found its own features. The merged trees read them from one shared set."""
        table, each = plain(data), encoding_width(data)
        pairs = sorted({pair for model in models for pair in model.pairs})
        crosses = sorted({cross for model in models for cross in model.crosses})
        first, ensembles = table.matrix.shape[1], []
        for model in models:
            places = [*table.columns, *(first + pairs.index(pair) for pair in model.pairs)]
            starts = [first + len(pairs) + each * crosses.index(cross) for cross in model.crosses]
            places += [start + i for start in starts for i in range(each)]
            ensembles.append(model.trees.reading(places))
        features = concat(chain(), *pair_steps(pairs), *encoder(data, crosses, rows))
        ending = scale_for(data, self.logarithmic).ending
        return chain(table.step, features, average_trees(ensembles), ending)


def _features(work: Work, pairs: list[Pair], crosses: list[Cross]) -> tuple[Array, Array]:
    table = plain(work.data)
    step = concat(select(table.columns), *pair_steps(pairs))
    sides = zip((work.split.train, work.split.held_out), encoded(work, crosses), strict=True)
    train, held_out = (np.hstack([step(table.matrix[rows]), means]) for rows, means in sides)
    return train, held_out


def _booster(
    work: Work, scale: Scale, settings: dict[str, Any], train: Array, held_out: Array
) -> lightgbm.Booster:
    data, table = work.data, plain(work.data)
    labels = data.y if data.task.n_classes else scale.targets[:, 0]
    rows = lightgbm.Dataset(
        train,
        labels[work.split.train],
        weight=None if data.weights is None else data.shares_of(work.split.train),
        categorical_feature=(
            len(table.numbers) + np.flatnonzero(table.levels <= FEW_LEVELS)
        ).tolist(),
        params=settings,
    )
    booster = lightgbm.Booster(settings, rows)
    if len(held_out):
        others = rows.create_valid(held_out, labels[work.split.held_out], params=rows.get_params())
        booster.add_valid(others, "held_out")
    return booster


def _grow(booster: lightgbm.Booster, rounds: int, work: Work) -> None:
    for _ in range(rounds):
        booster.update()
        if work.deadline.expired():
            return


def _outputs(evaluate: Any) -> Array:
    """LightGBM keeps running predictions for its data sets, and shows them only to a metric."""
    seen = []

    def metric(values: Array, _: Any) -> list[Any]:
        seen.append(values.reshape(len(values), -1).copy())
        return []

    evaluate(metric)
    return seen[0]
