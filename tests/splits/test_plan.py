import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, train_test_split

from blendwise.splits.entities import duplicate_groups
from blendwise.splits.layout import Layout
from blendwise.splits.plan import Folds, LatestStretches, plan_splits


def planned(cv, layout, seed=0):
    return plan_splits(cv, layout, seed, np.zeros((layout.rows, 1)), layout.strata, layout.groups)


@given(
    st.integers(0, 999),
    st.sampled_from([0.3, 3, Folds(4, 2), LatestStretches(3, 10)]),
    st.booleans(),
    st.booleans(),
)
def test_groups_stay_whole_and_time_runs_forward(seed, cv, grouped, timed):
    rng = np.random.default_rng(seed)
    groups, time = rng.integers(30, size=200), rng.integers(25, size=200)
    layout = Layout(
        200, rng.integers(3, size=200), groups if grouped else None, time if timed else None
    )
    for split in planned(cv, layout, seed):
        assert len(split.held_out)
        assert not set(split.train) & set(split.held_out)
        assert not grouped or not set(groups[split.train]) & set(groups[split.held_out])
        assert not timed or time[split.train].max() < time[split.held_out].min()


def test_a_holdout_picks_the_rows_of_train_test_split():
    y = np.arange(90) % 3
    [split] = planned(0.3, Layout(90, y), 42)
    train, held_out = train_test_split(np.arange(90), test_size=0.3, random_state=42, stratify=y)
    assert (split.train.tolist(), split.held_out.tolist()) == (train.tolist(), held_out.tolist())


def test_every_fold_learns_every_class_from_sorted_rows():
    y = np.repeat([0, 1, 2], [40, 2, 40])
    assert all(set(y[split.train]) == {0, 1, 2} for split in planned(5, Layout(82, y)))


@pytest.mark.parametrize(
    ("cv", "layout", "message"),
    [
        (1, Layout(10), "cv must be"),
        (1.5, Layout(10), "cv must be"),
        ("folds", Layout(10), "cv must be"),
        (5, Layout(10, groups=np.arange(10) % 3), "at least 5 groups"),
        ([([0, 1], [1, 2])], Layout(10), "also among its training rows"),
        ([([0, 1], [10])], Layout(10), "outside 0 to 9"),
        (KFold(2), Layout(10, groups=np.arange(10) % 2), "both sides"),
        (KFold(2), Layout(10, time=np.arange(10)), "no earlier"),
        (3, Layout(10, time=np.zeros(10, int)), "cannot be split"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(cv, layout, message):
    with pytest.raises(ValueError, match=message):
        planned(cv, layout)


def test_copies_are_grouped_unless_the_columns_are_coarse():
    rng = np.random.default_rng(0)
    groups = duplicate_groups(np.tile(rng.normal(size=(50, 3)), (4, 1)))
    assert (groups.reshape(4, 50) == groups[:50]).all()
    assert len(set(groups)) == 50
    assert duplicate_groups(rng.integers(4, size=(200, 3)).astype(float)) is None


def test_the_latest_stretches_are_held_out_in_turn():
    splits = planned(LatestStretches(3, 10), Layout(100, time=np.arange(100)[::-1]))
    assert [(len(split.train), len(split.held_out)) for split in splits] == [
        (70, 10),
        (80, 10),
        (90, 10),
    ]
    assert splits[-1].held_out.tolist() == list(range(10))


def test_recency_halves_by_rows_and_is_equal_for_equal_times():
    layout = Layout(4, time=np.array([900, 0, 900, 0]))
    assert layout.recency(half_life=0.5).tolist() == [1, 0.5, 1, 0.5]
    assert Layout(2).recency(half_life=0.5).tolist() == [1, 1]
