"""The error and time of `explain` beside shap's permutation explainer, and `monotone`'s cost.

python benchmarks/explaining.py errors TABLES   # against exact Shapley values, at 8 and 14 columns
python benchmarks/explaining.py time TABLES     # 1,000 rows of 20 columns; needs shap
python benchmarks/explaining.py monotone

TABLES is a folder with a manifest.json. Names after it choose among its tables and the generated
ones, "friedman" and "clusters". Every model is a default one, fitted on 3,000 rows.
"""

import math
import sys
import warnings

import numpy as np
import pandas as pd
import protocol
from sklearn.datasets import make_classification, make_friedman1

from blendwise import BlendClassifier, BlendRegressor
from blendwise.runtime.blend import margins

TRAINING_ROWS, TIMED_ROWS = 3000, 1000
# Exact values of one row of 14 columns take a million predictions.
EXACT_ROWS = {8: 20, 14: 3}
# shap is timed on a few rows, as its time is in proportion to them. Errors are measured on those.
SHAP_ROWS = 12
TRIAL_PERMUTATIONS, REFERENCE_PERMUTATIONS = 3, 1600


def tables(folder, names, columns):
    """Each table's name, first columns, target, and kind of blend."""
    rows = TRAINING_ROWS + TIMED_ROWS
    generated = {
        "friedman": (*make_friedman1(rows, columns, noise=1, random_state=0), BlendRegressor),
        "clusters": (
            *make_classification(rows, columns, n_informative=columns // 2, random_state=0),
            BlendClassifier,
        ),
    }
    for name, (X, y, blend) in generated.items():
        if name in names or not names:
            yield name, pd.DataFrame(X).add_prefix("x"), y, blend
    for entry in protocol.tables(folder, names):
        X, _, y, _ = protocol.split(folder, entry)
        if X.shape[1] >= columns and len(X) >= rows and entry["task"] != "multiclass":
            blend = BlendRegressor if entry["task"] == "regression" else BlendClassifier
            yield entry["name"], X.iloc[:rows, :columns], y.to_numpy()[:rows], blend


class Game:
    """A default model as a function of encoded rows, which is the quickest way to call it."""

    def __init__(self, X, y, blend):
        self.model = blend().fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]).predictor_
        self.X, schema = X[TRAINING_ROWS:], self.model.schema
        assert schema.matrix_width == schema.width, "each column must be one number"
        self.rows = schema.encode(self.X)
        self.background = schema.encode(np.array(self.model.metadata.background, dtype=object))

    def __call__(self, rows):
        predictions = self.model.blend_matrix(np.ascontiguousarray(rows))
        return margins(predictions) if self.model.classes else predictions[:, 0]

    def exact(self, row):
        """Shapley's formula over all sets of columns."""
        columns = len(row)
        sets = (np.arange(2**columns)[:, None] >> np.arange(columns) & 1).astype(bool)
        worth = np.mean([self(np.where(sets, row, each)) for each in self.background], axis=0)
        by_size = np.array([1 / (columns * math.comb(columns - 1, k)) for k in range(columns)])
        return [by_size[sets[~has].sum(axis=1)] @ (worth[has] - worth[~has]) for has in sets.T]

    def reference(self, row, rng):
        """Close to exact, for too many columns to enumerate: very many paired permutations."""
        columns, repeats = len(row), REFERENCE_PERMUTATIONS // len(self.background)
        starts = np.tile(self.background, (2 * repeats, 1))
        ranks = rng.random((len(starts) // 2, columns)).argsort(axis=1)
        ranks = np.vstack([ranks, columns - 1 - ranks])
        path = [self(np.where(ranks < step, row, starts)) for step in range(columns + 1)]
        return np.take_along_axis(np.diff(path, axis=0).T, ranks, axis=1).mean(axis=0)


def error(values, exact):
    return np.abs(values - exact).mean() / np.abs(exact).mean()


def errors(folder, *names):
    for columns, rows in EXACT_ROWS.items():
        for name, *table in tables(folder, names, columns):
            game = Game(*table)
            exact = np.array([game.exact(row) for row in game.rows[:rows]])
            ours = error(game.model.explain(game.X[:rows]).values, exact)
            print(f"{name}, {columns} columns: {ours:.1%} from exact", flush=True)


def time(folder, *names):
    for name, *table in tables(folder, names, columns=20):
        race(name, Game(*table))


def race(name, game):
    import shap

    explanation, seconds = protocol.timed(lambda: game.model.explain(game.X))
    rows, rng = game.rows[:SHAP_ROWS], np.random.default_rng(1)
    reference = np.array([game.reference(row, rng) for row in rows])
    ours = error(explanation.values[:SHAP_ROWS], reference)
    print(f"{name}: {seconds:.1f} s for {len(game.X):,} rows, error {ours:.1%}", flush=True)

    peer = shap.PermutationExplainer(game, game.background, seed=0)

    def shap_error(permutations):
        evaluations = permutations * (2 * rows.shape[1] + 1)
        return error(peer(rows, max_evals=evaluations, silent=True).values, reference)

    # The error falls with the root of the permutations. This first run also compiles shap's loops.
    needed = max(round(TRIAL_PERMUTATIONS * (shap_error(TRIAL_PERMUTATIONS) / ours) ** 2), 1)
    theirs, taken = protocol.timed(lambda: shap_error(needed))
    taken *= len(game.X) / SHAP_ROWS
    print(
        f"  shap with {needed} permutations: {taken:.0f} s, error {theirs:.1%}, "
        f"{taken / seconds:.0f} times as long",
        flush=True,
    )


def monotone():
    """Tables in which the constraints are true. A ratio above 1 is what they cost."""
    rng, rows = np.random.default_rng(0), 12_000
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.6, rows),
            "debt": rng.gamma(2, 0.2, rows),
            "age": rng.integers(18, 80, rows),
            "history": rng.normal(size=rows),
            "market": rng.normal(size=rows),
            "city": rng.choice(list("ABCDE"), rows),
        }
    )
    signal = np.log(loans.income / 22_000) * (1.2 + np.tanh(loans.history))
    signal += 0.5 * (loans.income > 40_000) - 2 * loans.debt * (1 + (loans.city == "A"))
    signal += np.sin(loans.age / 9) + 0.5 * loans.history * loans.market
    loans.loc[rng.random(rows) < 0.05, "income"] = np.nan
    directions = {"income": 1, "debt": -1}
    X, y = make_friedman1(rows, 8, noise=1, random_state=0)
    for name, X_all, y_all, blend, constraint in [
        ("friedman", X, y, BlendRegressor, {3: 1, 4: 1}),
        ("loan amounts", loans, signal + rng.normal(0, 0.5, rows), BlendRegressor, directions),
        (
            "loan outcomes",
            loans,
            signal + rng.logistic(size=rows) > -0.7,
            BlendClassifier,
            directions,
        ),
    ]:
        free, constrained = (
            blend(monotone=each)
            .fit(X_all[:TRAINING_ROWS], y_all[:TRAINING_ROWS])
            .evaluate(X_all[TRAINING_ROWS:], y_all[TRAINING_ROWS:])
            .leaderboard["blend"]
            .score
            for each in (None, constraint)
        )
        print(f"{name}: {constrained:.4f} against {free:.4f}, ratio {constrained / free:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"errors": errors, "time": time, "monotone": monotone}[sys.argv[1]](*sys.argv[2:])
