"""Features come from a split's training rows, and a saved model keeps nothing rare."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, root_mean_squared_error

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.base import Data, Work
from blendwise.members.builtin.inputs import dense_inputs, high_cardinality, tree_inputs
from blendwise.members.builtin.preprocessing import peer_totals
from blendwise.members.presets import MEMBERS
from blendwise.runtime.columns import UNSEEN, Column
from blendwise.runtime.features import Lookup
from blendwise.runtime.schema import Schema
from blendwise.splits.layout import Layout
from blendwise.splits.plan import Split
from blendwise.task.target import task_for

ROWS, CUT, SHOPS, WORDS = 700, 500, 90, 6
SPLIT = Split(np.arange(CUT), np.arange(CUT, ROWS))
seeded = settings(max_examples=8, deadline=None, derandomize=True, database=None)


def draw(rng, classes):
    """Rows of a shop (many are rare), a colour, a text's length and words, and a target."""
    shop = (SHOPS * rng.random(ROWS) ** 2).astype(int)
    words = rng.random((ROWS, WORDS)) < np.geomspace(0.004, 0.3, WORDS)
    matrix = np.column_stack([shop, rng.integers(4, size=ROWS), np.full(ROWS, 9.0), words])
    y = np.exp(shop % 3 / 2 + rng.normal(size=ROWS))
    return matrix, (shop + rng.integers(2, size=ROWS)) % classes if classes else y


def work_on(matrix, y, classes, **layout):
    """As a schema would, this drops the shops that under 5 rows of the whole table have."""
    matrix, shop = matrix.copy(), matrix[:, 0].astype(int)
    matrix[np.bincount(shop)[shop] < 5, 0] = UNSEEN
    columns = (
        Column("shop", "category", tuple(f"{level:02}" for level in range(SHOPS))),
        Column("colour", "category", tuple("abcd")),
        Column("note", "text", tuple("uvwxyz")),
    )
    schema = Schema(columns, len(columns), "pandas", named=True, needs_all=False)
    task = task_for(np.arange(classes) if classes else None)
    data = Data(task, schema, matrix, matrix, y, None, Layout(ROWS, **layout), seed=0)
    return Work(data, SPLIT, seed=0)


def layout_for(kind):
    return {
        "shuffled": {},
        "grouped": {"groups": np.arange(ROWS) // 4},
        "forward": {"time": np.arange(ROWS) // 10},
    }[kind]


@pytest.mark.parametrize("kind", ["shuffled", "grouped", "forward"])
@seeded
@given(seed=st.integers(0, 2**31), classes=st.sampled_from([0, 2, 7]))
def test_held_out_targets_and_other_held_out_rows_change_no_feature(kind, seed, classes):
    rng = np.random.default_rng(seed)
    (matrix, y), (other_matrix, other_y) = draw(rng, classes), draw(rng, classes)
    other_matrix[: CUT + 50], other_y[:CUT] = matrix[: CUT + 50], y[:CUT]
    first = work_on(matrix, y, classes, **layout_for(kind))
    second = work_on(other_matrix, other_y, classes, **layout_for(kind))
    assert high_cardinality(first) == high_cardinality(second)
    for inputs in (tree_inputs, dense_inputs):
        one, other = (inputs(work, crosses=[(0,), (0, 1)]) for work in (first, second))
        assert one.names == other.names
        np.testing.assert_array_equal(one.train, other.train)
        np.testing.assert_array_equal(one.held_out[:50], other.held_out[:50])


@pytest.mark.parametrize("name", ["lightgbm_crosses", "linear_crosses", "mlp", "kernel", "forest"])
@pytest.mark.parametrize("classes", [0, 7])
def test_under_time_no_prediction_depends_on_a_later_row(name, classes):
    rng = np.random.default_rng(0)
    (matrix, y), (other_matrix, other_y) = draw(rng, classes), draw(rng, classes)
    other_matrix[: CUT + 100], other_y[: CUT + 80] = matrix[: CUT + 100], y[: CUT + 80]
    outputs = []
    for table in ((matrix, y), (other_matrix, other_y)):
        work = work_on(*table, classes, **layout_for("forward"))
        outputs.append(MEMBERS[name].suited(work.data).fit(work).outputs[:100])
    np.testing.assert_allclose(*outputs, rtol=1e-5, atol=1e-7)


@seeded
@given(seed=st.integers(0, 2**31), timed=st.booleans(), grouped=st.booleans())
def test_a_rows_peers_are_earlier_and_in_other_groups(seed, timed, grouped):
    rng = np.random.default_rng(seed)
    cells, time, groups = rng.integers(6, size=(3, 80))
    values = rng.normal(size=(2, 80))
    peers = (cells[:, None] == cells) & ~np.eye(80, dtype=bool)
    peers &= (time[:, None] < time) | (not timed)
    peers &= (groups[:, None] != groups) | (not grouped)
    layout = Layout(80, groups=groups if grouped else None, time=time if timed else None)
    np.testing.assert_allclose(peer_totals(layout, cells, values), values @ peers, atol=1e-9)


def test_a_training_rows_count_is_what_a_new_row_would_get():
    work = work_on(*draw(np.random.default_rng(0), 0), 0)
    counts = tree_inputs(work, crosses=[(0,)]).train[:, -1]
    for row in range(20):
        alone = replace(work, split=Split(np.delete(SPLIT.train, row), np.array([row])))
        assert tree_inputs(alone, crosses=[(0,)]).held_out[0, -1] == counts[row]


def test_how_long_a_customer_stays_is_not_learned_from_the_future():
    rng = np.random.default_rng(0)
    starts, stays = rng.integers(24, size=400), rng.geometric(0.15, size=400)
    rows = [
        (f"c{customer}", start + tenure, tenure == stay - 1)
        for customer, (start, stay) in enumerate(zip(starts, stays, strict=True))
        for tenure in range(min(stay, 24 - start))
    ]
    X = pd.DataFrame(rows, columns=["customer", "month", "gone"])
    y, month = X.pop("gone"), X.pop("month")
    past = month < 20
    model = BlendClassifier(["lightgbm", "linear", "mlp"], "mean", n_jobs=1)
    model.fit(X[past], y[past], time=month[past])
    constant = log_loss(y[~past], np.full((~past).sum(), y[past].mean()))
    scores = {e.name: e.score for e in model.evaluate(X[~past], y[~past]).leaderboard}
    assert max(scores.values()) < 1.06 * constant


def parts_of(record):
    yield record
    if is_dataclass(record):
        record = tuple(getattr(record, field.name) for field in fields(record))
    for each in record if isinstance(record, tuple) else ():
        yield from parts_of(each)


@pytest.mark.parametrize(
    "name", ["linear_crosses", "lightgbm_crosses", "mlp_pieces", "kernel", "forest"]
)
def test_a_saved_member_holds_no_rare_level_and_no_rows_number(name, tmp_path):
    rng = np.random.default_rng(0)
    shop = np.append(np.arange(400) % 40, 40 + np.arange(217) // 4)
    X = pd.DataFrame({"shop": [f"shop{each}x" for each in shop], "income": rng.normal(size=617)})
    y = np.exp(np.sin(shop) + X["income"] / 2 + rng.normal(size=617) / 4)
    BlendRegressor([name], "mean", cv=3, n_jobs=1).fit(X, y).save(tmp_path / "m.blend")
    parts = list(parts_of(load(tmp_path / "m.blend").members))
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    assert not any(617 in array.shape or np.isin(array, X["income"]).any() for array in arrays)
    assert [len(part.keys) for part in parts if isinstance(part, Lookup)] == [40 + 1]


def test_rare_levels_are_learned_together_and_apart_from_gaps():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b", "gap", "rare"], 400)
    shop = [{"gap": None, "rare": f"r{row}"}.get(each, each) for row, each in enumerate(kind)]
    y = 3.0 * (kind == "rare") - 3.0 * (kind == "gap") + rng.normal(size=400)
    model = BlendRegressor(["linear", "lightgbm"], "mean", n_jobs=1)
    model.fit(pd.DataFrame({"shop": shop}), y)
    predictions = model.predict(pd.DataFrame({"shop": ["new", None, "a"]}))
    np.testing.assert_allclose(predictions, [3, -3, 0], atol=0.4)


@pytest.mark.parametrize("name", ["linear", "lightgbm_extra", "mlp_pieces"])
def test_folds_that_choose_different_losses_are_averaged(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 2))
    y = 10 + 10 * X[:, 0] + rng.normal(size=400) / 4
    y[0] = 45
    model = BlendRegressor([name], "mean", cv=4, n_jobs=1).fit(X, y)
    assert "Mix" in repr(model.predictor_.members)
    assert root_mean_squared_error(y[1:], model.predict(X[1:])) < 0.8
