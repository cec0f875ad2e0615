"""Which members a preset fits, and the forest that stands in for one-row leaves."""

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

from blendwise import BlendRegressor
from blendwise.members.builtin import forest
from blendwise.members.builtin.classic import Classic
from blendwise.members.presets import PRESETS

OTHERS = ("lightgbm", "lightgbm_crosses", "lightgbm_extra", "forest", "kernel_smooth", "mlp")
ADDITIONS = {"mlp_deep", "mlp_coarse"}


@pytest.mark.parametrize("cv", [3, 0.3])
@pytest.mark.parametrize(("combine", "fitted"), [(np.multiply, ADDITIONS), (np.add, set())])
def test_larger_members_are_fitted_only_where_columns_interact(combine, fitted, cv):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 2))
    y = combine(X[:, 0], X[:, 1]) + rng.normal(size=600) / 10
    members = ["default", *((name, "drop") for name in OTHERS)]
    model = BlendRegressor(members, cv=cv, refit=False, n_jobs=1).fit(X, y)
    assert {entry.name for entry in model.leaderboard_} & ADDITIONS == fitted


def test_no_preset_has_a_member_with_rows_or_one_row_leaves():
    for preset in PRESETS.values():
        for _, learner, _ in [*preset.rows, *preset.for_interactions, *preset.spare]:
            assert not isinstance(learner, Classic)


def test_every_leaf_of_the_forest_has_five_rows(monkeypatch):
    grown, convert = [], forest.sklearn_nodes
    monkeypatch.setattr(
        forest, "sklearn_nodes", lambda trees: convert(grown.extend(trees) or trees)
    )
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    X[rng.random(X.shape) < 0.03] = np.nan
    BlendRegressor(["forest"], "mean", cv=2, n_jobs=1).fit(X, y)
    assert min(tree.tree_.n_node_samples.min() for tree in grown) == 5


def test_the_forest_sees_detail_that_is_finer_than_its_leaves():
    rng = np.random.default_rng(0)
    points, values = rng.normal(size=(300, 5)), rng.normal(size=300)
    near = rng.integers(300, size=1200)
    X, y = points[near] + rng.normal(size=(1200, 5)) / 100, values[near]
    model = BlendRegressor(["forest"], "mean", cv=4, n_jobs=1).fit(X[:900], y[:900])
    # A point has three training rows on average, so every leaf mixes several.
    assert root_mean_squared_error(y[900:], model.predict(X[900:])) < 0.4
