"""LightGBM, with settings that follow the table's shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import lightgbm
import numpy as np
import treelite

from ...runtime.arrays import Array
from ...runtime.steps import Step, chain, concat, select
from ...runtime.trees import average_trees
from ..base import Data, Fit, Learner, Work
from ..convert.trees import as_trees
from .crosses import Pair, find_crosses, find_pairs, pair_steps
from .encoding import Cross, crowded, encoded, encoder
from .scale import Scale, scale_for
from .stopping import Stopper
from .views import FEW_LEVELS, plain

# The held-out rows are scored after every so many trees.
STRIDE = 10


@dataclass(frozen=True, eq=False)
class Boosted:
    """A booster whose columns are the table's, then `pairs`, then the encodings of `crosses`."""

    booster: lightgbm.Booster
    pairs: list[Pair]
    crosses: list[Cross]


@dataclass(frozen=True)
class Boosting(Learner):
    """`pace` multiplies the learning rate, and `size` the number of leaves."""

    pace: float = 1.0
    size: float = 1.0
    column_share: float = 0.5
    leaf_rows: float = 0.4
    depth: int = -1
    penalty: float = 0.3
    random_cuts: bool = False
    crossing: bool = False
    native: bool = True
    logarithmic: bool = False
    bagging: float = 0.8
    most_rounds: int = 1500
    extra: tuple = ()

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        return "global"

    def cost(self, data: Data, rows: int) -> float:
        columns = len(plain(data).columns) + 20 * self.crossing
        return (0.03 + 6e-7 * rows * (columns + 10)) * data.task.width**0.8 / self.pace

    def settings(self, work: Work, scale: Scale, columns: int) -> dict[str, Any]:
        task, rows = work.data.task, len(work.data.y)
        objective = {"binary": "binary", "multiclass": "multiclass"}.get(task.kind, "l2")
        rate = 0.05 * self.pace * np.clip((rows / 10_000) ** 0.25, 1, 2) * task.width**0.25
        return {
            "objective": "poisson" if scale.logarithmic else objective,
            "poisson_max_delta_step": 0.1,
            "num_class": task.width,
            "learning_rate": min(rate, 0.4),
            "num_leaves": int(np.clip(self.size * rows**0.5 / 5, 4 + 4 * self.size, 255)),
            "min_data_in_leaf": int(
                np.clip(self.leaf_rows * rows**0.33 / task.width**0.3, 1, max(rows // 20, 1))
            ),
            "min_sum_hessian_in_leaf": 1e-3,
            "lambda_l2": self.penalty,
            "feature_fraction_bynode": float(np.clip(self.column_share, 2 / columns, 1)),
            "feature_fraction": min(1.0, (40 / columns) ** 0.5),
            "bagging_fraction": self.bagging if rows > 50 else 1.0,
            "bagging_freq": 1,
            "extra_trees": self.random_cuts,
            "max_bin": int(np.clip(rows // 16, 31, 255)),
            "min_data_in_bin": 1 if rows < 1000 else 3,
            "min_data_per_group": int(np.clip(rows // 100, 5, 100)),
            "metric": "None",
            "max_depth": self.depth,
            "seed": work.seed % 2**31,
            "num_threads": work.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
            **dict(self.extra),
        }

    def fit(self, work: Work) -> Fit:
        data, scale = work.data, scale_for(work.data, self.logarithmic)
        pairs, crosses = self._search(work, scale) if self.crossing else ([], crowded(data))
        train, held_out = _features(work, pairs, crosses)
        settings = self.settings(work, scale, train.shape[1])
        booster = self._booster(work, scale, settings, train, held_out)
        stopper = Stopper(work, patience=4, tolerance=2e-4)
        del train

        def predict() -> Array:
            seen = []
            booster.eval_valid(lambda values, _: seen.append(values.copy()) or [])
            return (
                scale.predict(np.log(seen[0]) if scale.logarithmic else seen[0])
                if not data.task.n_classes
                else seen[0].reshape(len(held_out), -1)
            )

        for _ in range(self.most_rounds // STRIDE):
            for _ in range(STRIDE):
                if booster.update() or work.clock.rings():
                    break
            if not stopper.goes_on(predict, booster.current_iteration):
                break
        return stopper.result(Boosted(_text(booster, stopper.model), pairs, crosses))

    def _booster(
        self, work: Work, scale: Scale, settings: dict[str, Any], train: Array, held_out: Array
    ) -> lightgbm.Booster:
        data, table = work.data, plain(work.data)
        labels = data.y if data.task.n_classes else scale.targets[:, 0]
        few = table.levels <= (FEW_LEVELS if self.native else 0)
        categorical = (len(table.numbers) + np.flatnonzero(few)).tolist()
        weights = data.weights_of(work.split.train)
        rows = lightgbm.Dataset(
            train,
            labels[work.split.train],
            weight=None if weights is None else weights / weights.mean(),
            categorical_feature=categorical,
            params=settings,
        )
        booster = lightgbm.Booster(settings, rows)
        if len(held_out):
            booster.add_valid(rows.create_valid(held_out, labels[work.split.held_out], params=rows.get_params()), "held_out")
        return booster

    def _search(self, work: Work, scale: Scale) -> tuple[list[Pair], list[Cross]]:
        """Features that explain what a quick, shallow booster leaves unexplained."""
        data, rows, singles = work.data, work.split.train, crowded(work.data)
        train = _features(work, [], singles)[0]
        settings = self.settings(work, scale, train.shape[1])
        settings |= {"learning_rate": 0.3, "num_leaves": 4, "extra_trees": False, "bagging_freq": 0}
        pilot = self._booster(work, scale, settings, train, train[:0])
        for _ in range(int(np.clip(len(rows) ** 0.5 / 3 / data.task.width**0.5, 8, 40))):
            if pilot.update() or work.clock.rings():
                break
        seen = []
        pilot.eval_train(lambda values, _: seen.append(values.reshape(len(rows), -1).copy()) or [])
        residuals = scale.targets[rows] - seen[0]
        if scale.logarithmic:
            residuals /= np.sqrt(seen[0])
        columns = plain(data).columns
        encodings = np.repeat(
            [cross[0] for cross in singles], (train.shape[1] - len(columns)) // max(len(singles), 1)
        )
        owners = np.concatenate([columns, encodings]).astype(int)
        gains = np.bincount(owners, pilot.feature_importance("gain"))[columns]
        ranked = columns[np.argsort(-gains, kind="stable")]
        pairs = find_pairs(data, rows, residuals, ranked, 8)
        most = 20 if len(singles) > 1 else 6
        return pairs, singles + find_crosses(data, rows, residuals, ranked, most)

    def assemble(self, data: Data, models: Sequence[Boosted], rows: Array) -> Step:
        """Each split found its own features. The merged trees read them from one shared set."""
        table = plain(data)
        pairs = sorted({pair for model in models for pair in model.pairs})
        crosses = sorted({cross for model in models for cross in model.crosses})
        extras = [*pair_steps(pairs), *encoder(data, crosses, rows)]
        first = table.matrix.shape[1]
        each = (extras[-1].width(first) // len(crosses)) if crosses else 0
        ensembles = []
        for model in models:
            places = [*table.columns, *(first + pairs.index(pair) for pair in model.pairs)]
            starts = [first + len(pairs) + each * crosses.index(cross) for cross in model.crosses]
            places += [start + i for start in starts for i in range(each)]
            imported = treelite.frontend.from_lightgbm(lightgbm.Booster(model_str=model.booster))
            ensembles.append(as_trees(imported, False).reading(places))
        features = concat(chain(), *extras)
        return chain(
            table.step, features, average_trees(ensembles), scale_for(data, self.logarithmic).ending
        )


def _text(booster: lightgbm.Booster, rounds: int) -> Any:
    return booster.model_to_string(num_iteration=rounds)


def _features(work: Work, pairs: list[Pair], crosses: list[Cross]) -> tuple[Array, Array]:
    table = plain(work.data)
    step = concat(select(table.columns), *pair_steps(pairs))
    sides = zip((work.split.train, work.split.held_out), encoded(work, crosses), strict=True)
    train, held_out = (np.hstack([step(table.matrix[rows]), means]) for rows, means in sides)
    return train, held_out
