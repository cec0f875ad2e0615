"""LightGBM, with settings that follow the table's shape."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import lightgbm
import numpy as np
import treelite

from ...runtime.arrays import Array
from ...runtime.steps import Step, chain
from ...runtime.trees import Trees, average_trees
from ...task.losses import Loss
from ..base import Data, Fit, Learner, Work
from ..convert.trees import as_trees
from .crosses import find_crosses, find_pairs
from .encoding import Cross
from .inputs import (
    Inputs,
    Name,
    Pair,
    SharedInputs,
    SplitModel,
    averaged,
    high_cardinality,
    tree_inputs,
)
from .monotone import Directions, feature_directions
from .preprocessing import MAX_ONE_HOT_LEVELS, split_table
from .stopping import Stopper

BASE_LEARNING_RATE, MAX_LEARNING_RATE = 0.06, 0.3
# The held-out rows are scored after each round of so many trees.
TREES_PER_ROUND, MAX_ROUNDS = 10, 120
PATIENCE, TOLERANCE = 4, 3e-4
FEW_ROWS, MANY_ROWS, USUAL_ROWS, MANY_COLUMNS = 1000, 10_000, 20_000, 500
ROWS_PER_BIN, LEAST_BINS, MOST_BINS = 32, 31, 255
# The runtime's quickest traversal numbers a tree's leaves in one byte.
MOST_LEAVES = 255
# A leaf's least rows always leave room for so many leaves.
LEAST_POSSIBLE_LEAVES = 20
LONG_TABLE_ROWS, LONG_TABLE_DEPTH = 100_000, 3
BAGGED_SHARE, LEAST_BAGGED_ROWS = 0.8, 50
TIMED_ROWS = 100
# A search keeps so many pairs, and so many crosses: more if several categories have many levels.
MOST_PAIRS, MOST_CROSSES, MOST_CROSSES_OF_MANY_LEVELS = 8, 6, 20
# LightGBM's defaults guard against thousands of levels, and stop it from splitting a small node
# by a category at all. Here it sees only categories with few levels.
CATEGORY_PENALTIES = {"min_data_per_group": 5, "cat_l2": 1.0, "cat_smooth": 1.0}
PILOT = {"learning_rate": 0.3, "num_leaves": 4, "extra_trees": False, "bagging_freq": 0}
PILOT_TREES = (8, 40)


@dataclass(frozen=True)
class Boosting(Learner):
    """Gradient-boosted trees.

    `pace`, `size` and `leaf_rows` scale the usual learning rate, leaves and rows in a leaf.
    With `one_level`, a split sets one level of a category against the rest. `smoothing` draws a
    leaf of about so many rows halfway to its parent, and takes the place of bagging.
    With `crossing`, it searches for crosses and pairs. `log_link` allows a logarithmic scale.
    """

    pace: float = 1.0
    size: float = 1.0
    leaf_rows: float = 1.0
    depth: int = -1
    column_share: float = 0.4
    penalty: float = 0.3
    random_cuts: bool = False
    one_level: bool = False
    smoothing: float = 0.0
    crossing: bool = False
    log_link: bool = True
    monotone: Directions = ()

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        return "global"

    def cost(self, data: Data, rows: int) -> float:
        columns = min(len(split_table(data).columns), 300) + 20 * self.crossing
        return (0.03 + 6e-7 * rows * (columns + 10)) * data.task.width**0.8 / self.pace

    def _settings(self, work: Work, loss: Loss, names: list[Name]) -> dict[str, Any]:
        rows, outputs = len(work.data.y), work.data.task.width
        directions = feature_directions(work.data, names, self.monotone)
        # Many rows or classes make a round slow, so there are fewer and longer steps.
        speed_up = np.clip((rows / USUAL_ROWS) ** 0.25, 1, 1.5) * outputs**0.25
        rows_per_bin = ROWS_PER_BIN if len(names) < MANY_COLUMNS else 2 * ROWS_PER_BIN
        return {
            **loss.lightgbm_parameters,
            **self._tree_size(rows, outputs, loss),
            **self._sampling(rows, len(names)),
            **CATEGORY_PENALTIES,
            "learning_rate": min(BASE_LEARNING_RATE * self.pace * speed_up, MAX_LEARNING_RATE),
            "lambda_l2": self.penalty,
            "path_smooth": self.smoothing,
            "extra_trees": self.random_cuts,
            "max_bin": int(np.clip(rows // rows_per_bin, LEAST_BINS, MOST_BINS)),
            "min_data_in_bin": 1 if rows < FEW_ROWS else 3,
            "max_cat_to_onehot": 2 * MAX_ONE_HOT_LEVELS if self.one_level else 4,
            "monotone_constraints": directions.tolist() if directions.any() else [],
            "metric": "None",
            "seed": work.seed % 2**31,
            "num_threads": work.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }

    def _tree_size(self, rows: int, outputs: int, loss: Loss) -> dict[str, int]:
        """More rows bear more leaves, and larger ones. The powers were found by trial."""
        leaves, least_leaves = self.size * rows**0.5 / 4, 4 + 5 * self.size
        leaf_rows = 0.4 * self.leaf_rows * loss.leaf_size * rows**0.33 / outputs**0.3
        added_depth = LONG_TABLE_DEPTH if rows > LONG_TABLE_ROWS else 0
        return {
            "num_leaves": int(np.clip(leaves, least_leaves, MOST_LEAVES)),
            "max_depth": self.depth + added_depth if self.depth > 0 else -1,
            "min_data_in_leaf": int(np.clip(leaf_rows, 1, max(rows // LEAST_POSSIBLE_LEAVES, 1))),
        }

    def _sampling(self, rows: int, columns: int) -> dict[str, float]:
        """The rows and columns that a tree sees, and the columns that each split sees of those."""
        # Only the columns drawn for a whole tree save time, so all but a few are thinned there.
        least_by_tree = min(0.5, (40 / columns) ** 0.5)
        by_tree = float(np.clip((12 / columns) ** 0.5, least_by_tree, 1))
        is_bagged = rows > LEAST_BAGGED_ROWS and not self.smoothing
        return {
            "feature_fraction": by_tree,
            "feature_fraction_bynode": float(np.clip(self.column_share / by_tree, 2 / columns, 1)),
            "bagging_fraction": BAGGED_SHARE if is_bagged else 1.0,
            # Drawing many rows is slow, so a draw then serves several trees.
            "bagging_freq": 1 if rows < MANY_ROWS else 3,
        }

    def fit(self, work: Work) -> Fit:
        loss = work.data.loss(work.split.train, log_link=self.log_link)
        pairs, crosses = self._search(work, loss) if self.crossing else ([], [])
        inputs = tree_inputs(work, pairs, high_cardinality(work) + crosses)
        booster = _booster(work, loss, self._settings(work, loss, inputs.names), inputs)
        names, timed_rows = inputs.names, inputs.held_out[:TIMED_ROWS].copy()
        del inputs

        def predict() -> Array:
            return loss.predict_from_means(_running_means(booster.eval_valid))

        stopper = Stopper[int](work, loss, patience=PATIENCE, tolerance=TOLERANCE)
        for _ in range(int(MAX_ROUNDS / self.pace)):
            _grow(booster, TREES_PER_ROUND, work, loss)
            if not stopper.goes_on(predict, booster.current_iteration()):
                break
        booster.best_iteration = stopper.model
        if len(timed_rows):
            # The held-out predictions came tree by tree, so their cost is measured on a few rows.
            started = time.perf_counter()
            booster.predict(timed_rows, num_threads=work.threads)
            seconds_per_row = (time.perf_counter() - started) / len(timed_rows)
            stopper.predict_time = seconds_per_row * len(work.split.held_out)
        trees = as_trees(treelite.frontend.from_lightgbm(booster), single_precision=False)
        trees = replace(
            trees, values=trees.values * loss.scale, base=trees.base * loss.scale + loss.shift
        )
        return stopper.result(SplitModel(trees, names, loss))

    def _search(self, work: Work, loss: Loss) -> tuple[list[Pair], list[Cross]]:
        """Features that explain what a quick, shallow booster leaves unexplained."""
        data, rows, singles = work.data, work.split.train, high_cardinality(work)
        inputs = tree_inputs(work, crosses=singles)
        settings = self._settings(work, loss, inputs.names) | PILOT
        pilot = _booster(work, loss, settings, replace(inputs, held_out=inputs.held_out[:0]))
        pilot_trees = (len(rows) / data.task.width) ** 0.5 / 3
        _grow(pilot, int(np.clip(pilot_trees, *PILOT_TREES)), work, loss)
        residuals = loss.residuals(_running_means(pilot.eval_train), loss.targets(data.y[rows]))
        table = split_table(data, rows)
        sources = [which if kind == "column" else which[0][0] for kind, which in inputs.names]
        gains = np.bincount(sources, pilot.feature_importance("gain"))[table.columns]
        ranked = table.columns[np.argsort(-gains, kind="stable")].tolist()
        # A pair or a cross would not follow a constrained column's direction.
        ranked = [column for column in ranked if column not in dict(self.monotone)]
        most_crosses = MOST_CROSSES_OF_MANY_LEVELS if len(singles) > 1 else MOST_CROSSES
        crosses = find_crosses(data, table, residuals, ranked, most_crosses)
        return find_pairs(table, residuals, ranked, MOST_PAIRS), crosses

    def assemble(self, data: Data, models: Sequence[SplitModel[Trees]], rows: Array) -> Step:
        shared = SharedInputs(data, models, rows)

        def merge(group: list[SplitModel[Trees]]) -> Step:
            return average_trees([each.parameters.reading(shared.places(each)) for each in group])

        return chain(shared.step, averaged(models, merge))


def _booster(work: Work, loss: Loss, settings: dict[str, Any], inputs: Inputs) -> lightgbm.Booster:
    data, split = work.data, work.split
    table = split_table(data, split.train)
    few_levels = np.setdiff1d(table.categories, table.high_cardinality)
    train = lightgbm.Dataset(
        inputs.train,
        loss.lightgbm_labels(data.y[split.train]),
        weight=None if data.weights is None else data.shares_of(split.train),
        categorical_feature=np.flatnonzero(np.isin(table.columns, few_levels)).tolist(),
        params=settings,
    )
    booster = lightgbm.Booster(settings, train)
    if len(inputs.held_out):
        unused_labels = np.zeros(len(inputs.held_out))
        held_out = train.create_valid(inputs.held_out, unused_labels, params=train.get_params())
        booster.add_valid(held_out, "held_out")
    return booster


def _grow(booster: lightgbm.Booster, trees: int, work: Work, loss: Loss) -> None:
    data, rows = work.data, work.split.train
    objective = loss.boosting_objective(data.y[rows], data.shares_of(rows))
    for _ in range(trees):
        booster.update(fobj=objective)
        if work.deadline.expired():
            return


def _running_means(evaluate: Any) -> Array:
    """LightGBM keeps running predictions for its data sets, and shows them only to a metric."""
    seen = []

    def metric(values: Array, _: Any) -> list[Any]:
        seen.append(values.reshape(len(values), -1).copy())
        return []

    evaluate(metric)
    return seen[0]
