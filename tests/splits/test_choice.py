"""Which splits each kind of table gets. Only the probe is fitted here."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from blendwise.runtime.messages import on_command_line
from blendwise.training.inputs import FitArguments, prepare
from blendwise.training.planning import make_plan
from blendwise.training.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:.*left out", "ignore:.*leaves out")
SEEDS = range(3)


def plan(X, y, cv="auto", columns=None, **arguments):
    y = np.asarray(y)
    settings = Settings(for_classes=y.dtype.kind in "bi", estimators="fast", cv=cv, columns=columns)
    return make_plan(settings, prepare(FitArguments(X, y, **arguments), settings, {}), {})


def dates(days):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")


def names(numbers):
    return [f"k{number}" for number in numbers]


def independent(rng, rows):
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return X, X.a + X.b * X.c + rng.normal(size=rows)


def drifting(rng, rows=600, name="sold"):
    X, y = independent(rng, rows)
    days = np.sort(rng.integers(700, size=rows))
    return X.assign(**{name: dates(days)}), y + days / 60


def repeated(rng, entities=100, rows_each=6):
    """Visits of entities that each have a level of their own, which `a` explains in part."""
    who = np.repeat(np.arange(entities), rows_each)
    traits = rng.normal(size=(entities, 4))
    y = (traits[:, 0] + 1.5 * rng.normal(size=entities))[who] + 0.3 * rng.normal(size=len(who))
    X = pd.DataFrame(traits[who], columns=list("abcd")).assign(pulse=rng.normal(size=len(who)))
    return X, y, who


def assert_whole(plan, who):
    assert plan.splitting.kind == "grouped", plan.splitting
    for split in plan.splits:
        assert not set(who[split.train]) & set(who[split.held_out])


def assert_forward(plan, when):
    assert plan.splitting.kind == "forward", plan.splitting
    for split in plan.splits:
        assert when.iloc[split.train].max() < when.iloc[split.held_out].min()


EXTRAS = {
    "nothing": lambda rng, X, y: (X, y),
    "sorted date": lambda rng, X, y: (X.assign(date=dates(np.arange(len(y)) // 2)), y),
    "random date": lambda rng, X, y: (X.assign(date=dates(rng.integers(900, size=len(y)))), y),
    "idle ID": lambda rng, X, y: (X.assign(user_id=rng.integers(len(y) // 5, size=len(y))), y),
    "telling category": lambda rng, X, y: (
        X.assign(town=names(town := rng.integers(80, size=len(y)))),
        y + 2 * rng.normal(size=80)[town],
    ),
    "rounded numbers": lambda rng, X, y: (X.round(1), y),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_independent_rows_stay_shuffled(extra):
    kinds = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = EXTRAS[extra](rng, *independent(rng, rows=[150, 400, 1200][seed % 3]))
        kinds.append(plan(X, y > 0 if seed % 2 else y).splitting.kind)
    assert kinds.count("shuffled") >= 19


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by shop", "late entries"])
def test_a_drifting_target_is_split_forward(order, seed):
    rng = np.random.default_rng(seed)
    X, y = drifting(rng)
    places = np.arange(len(y))
    rows = {
        "oldest first": places,
        "newest first": places[::-1],
        "by shop": np.argsort(places % 8, kind="stable"),
        "late entries": np.argsort(places + rng.normal(size=len(y)) * 20),
    }[order]
    assert_forward(plan(X.iloc[rows], y.iloc[rows]), X.sold.iloc[rows])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("classes", [2, 4])
def test_classes_whose_rule_changes_are_split_forward(classes, seed):
    rng = np.random.default_rng(seed)
    X, _ = drifting(rng, rows=1500)
    angle = np.linspace(0, 4, len(X))
    score = np.cos(angle) * X.a + np.sin(angle) * X.b + 0.3 * rng.normal(size=len(X))
    assert_forward(plan(X, pd.qcut(score, classes, labels=False)), X.sold)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_in_no_order_are_split_forward_if_each_day_has_its_own_luck(seed):
    rng = np.random.default_rng(seed)
    X, y = independent(rng, 1500)
    day = rng.integers(200, size=len(y))
    X["sold"] = dates(day)
    assert_forward(plan(X, y + 2 * rng.normal(size=200)[day]), X.sold)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "is_sorted"), [("since", False), ("date_of_birth", True)])
def test_a_birth_date_is_not_time(name, is_sorted, seed):
    rng = np.random.default_rng(seed)
    X, y = independent(rng, 1500)
    age = rng.integers(7000, 30_000, size=len(y))
    age = np.sort(age) if is_sorted else age
    assert plan(X.assign(**{name: dates(-age)}), y + age / 1500).splitting.kind == "shuffled"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_wild_days_do_not_hide_a_drift(seed):
    rng = np.random.default_rng(seed)
    X, y = drifting(rng, rows=1500)
    assert_forward(plan(X, y - 30 * (rng.random(len(y)) < 0.03)), X.sold)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rare_class_that_grows_commoner_is_split_forward(seed):
    rng = np.random.default_rng(seed)
    X, _ = drifting(rng, rows=1200)
    log_odds = X.a + np.linspace(-5, -1, 1200)
    assert_forward(plan(X, log_odds + rng.logistic(size=1200) > 0), X.sold)


DATED = {
    "20200131": lambda X, when: X.assign(order_date=when.dt.strftime("%Y%m%d").astype(int)),
    "Unix seconds": lambda X, when: X.assign(timestamp=(when - pd.Timestamp(0)).dt.total_seconds()),
    "day number": lambda X, when: X.assign(day=(when - when.min()).dt.days),
    "index": lambda X, when: X.set_index(when.dt.tz_localize("UTC").rename(None)),
    "index of periods": lambda X, when: X.set_index(when.dt.to_period("D").rename(None)),
    "index of text": lambda X, when: X.set_index(when.dt.strftime("%Y-%m-%d").rename("Date")),
    "second level": lambda X, when: X.set_index([X.index % 3, when]),
}


@pytest.mark.parametrize("form", DATED)
def test_dates_are_found_as_numbers_and_in_an_index(form):
    X, y = drifting(np.random.default_rng(0))
    when = X.pop("sold")
    assert_forward(plan(DATED[form](X, when), y), when)


@pytest.mark.parametrize("name", ["day", "days_since_last_date", "time"])
def test_a_duration_is_not_a_date(name):
    rng = np.random.default_rng(0)
    X, y = independent(rng, 600)
    days = rng.integers(700, size=600)
    assert plan(X.assign(**{name: days}), y + days / 60).splitting.kind == "shuffled"


def test_rows_without_a_date_only_train_and_stand_ins_do_not_move_the_last_day():
    X, y = drifting(np.random.default_rng(0))
    last = X.sold.max()
    X["sold"] = X.sold.astype("datetime64[ms]")
    X.loc[[5, 500], "sold"] = pd.NaT
    X.loc[[7, 300], "sold"] = pd.Timestamp("2999-12-31")
    chosen = plan(X, y)
    assert all({5, 500} <= set(split.train) for split in chosen.splits)
    assert chosen.splitting.last_day == (last - pd.Timestamp(0)).days
    assert 50 < chosen.splitting.days_ahead < 100


def test_a_table_whose_classes_follow_each_other_in_time_can_still_be_fitted():
    X, _ = drifting(np.random.default_rng(0))
    assert plan(X, np.arange(len(X)) > 560).splitting.kind == "shuffled"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("differing", ["measurement", "timestamp", "visit number", "coarse traits"])
def test_entities_are_found_by_columns_that_agree(differing, seed):
    rng = np.random.default_rng(seed)
    X, y, who = repeated(rng)
    if differing == "timestamp":
        X["seen"] = dates(rng.uniform(0, 365, size=len(y)))
    elif differing == "visit number":
        X["visit"], X["ward"] = np.arange(len(y)) % 6, names(rng.integers(2, size=len(y)))
    elif differing == "coarse traits":
        X = X.assign(a=(X.a * 15).round(), b=(X.b * 8).round(), c=X.c.round(), d=(X.d * 3).round())
    rows = rng.permutation(len(y))
    assert_whole(plan(X.iloc[rows], y[rows] > 0 if seed == 0 else y[rows]), who[rows])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ["text", "number", "rare levels", "ignored", "unnamed", "large"])
def test_entities_are_found_by_their_id(form, seed):
    rng = np.random.default_rng(seed)
    X, y, who = repeated(rng, *{"rare levels": (250, 3), "large": (30, 60)}.get(form, ()))
    X += 0.1 * rng.normal(size=X.shape)
    name = "code" if form == "unnamed" else "patientId"
    X[name] = who if form == "number" else names(who)
    rows = np.arange(len(y)) if form in ("unnamed", "large") else rng.permutation(len(y))
    chosen = plan(X.iloc[rows], y[rows], columns={name: "ignore"} if form == "ignored" else None)
    assert_whole(chosen, who[rows])
    assert chosen.splitting.groups == (name,)


@pytest.mark.parametrize("form", ["Kundennummer", "member_no", "sorted numbers", "index", "traits"])
def test_an_id_is_found_by_any_two_signs(form):
    rng = np.random.default_rng(0)
    X, y, who = repeated(rng)
    X = X if form == "traits" else X + 0.1 * rng.normal(size=X.shape)
    name = {"sorted numbers": "n", "index": "customer", "traits": "n"}.get(form, form)
    X[name] = names(who) if form == "traits" else 100_000 + 13 * who
    X = X.set_index(name) if form == "index" else X
    rows = np.arange(len(y)) if form == "sorted numbers" else rng.permutation(len(y))
    chosen = plan(X.iloc[rows], y[rows])
    assert_whole(chosen, who[rows])
    assert chosen.splitting.groups == (name,)


def test_rows_without_an_id_are_not_one_entity():
    X, y, who = repeated(np.random.default_rng(0))
    X["customer"] = [None if each < 20 else f"k{each}" for each in who]
    groups = plan(X, y).data.layout.groups
    assert len(set(groups[who < 20])) == 120
    assert len(set(groups[who >= 20])) == 80


@pytest.mark.parametrize("seed", SEEDS)
def test_a_designed_experiment_stays_shuffled_with_a_note(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = repeated(rng)
    X["age"] = np.tile([1, 3, 7, 28, 56, 90], 100)
    splitting = plan(X, y + 1.5 * np.log(X.age)).splitting
    assert splitting.kind == "shuffled"
    assert "designed experiment" in str(splitting)
    assert "groups=" in str(splitting)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("order", ["by month", "by city", "none"])
def test_a_panel_is_split_forward_and_not_by_group(order, seed):
    rng = np.random.default_rng(seed)
    X, y, who = repeated(rng, entities=30, rows_each=24)
    X["city"], X["as_of"] = names(who), dates(30 * np.tile(np.arange(24), 30))
    rows = {"by month": np.argsort(X.as_of), "by city": X.index, "none": rng.permutation(len(y))}
    chosen = plan(X.iloc[rows[order]], y[rows[order]])
    assert_forward(chosen, X.as_of.iloc[rows[order]])
    assert chosen.data.layout.groups is None


def test_new_entities_whose_target_drifts_are_split_both_ways():
    rng = np.random.default_rng(0)
    X, y, who = repeated(rng, entities=300, rows_each=4)
    X["seen"] = dates(2 * who + np.tile(np.arange(4), 300))
    chosen = plan(X, y + who / 25)
    assert_forward(chosen, X.seen)
    assert all(not set(who[each.train]) & set(who[each.held_out]) for each in chosen.splits)


@hypothesis.settings(max_examples=40, deadline=None, derandomize=True)
@hypothesis.given(
    rows=st.integers(30, 300),
    days=st.sampled_from([1, 3, 5, 12, 500]),
    entities=st.sampled_from([1, 9, 12, 40]),
    classes=st.sampled_from([0, 2, 6]),
    gaps=st.sampled_from([0, 0.05, 0.6]),
)
def test_any_mix_of_dates_entities_and_gaps_gets_usable_splits(rows, days, entities, classes, gaps):
    rng = np.random.default_rng(rows)
    day, who = np.sort(rng.integers(days, size=rows)), rng.integers(entities, size=rows)
    X = pd.DataFrame({"date": dates(day), "user": names(who), "age": who * 1.5})
    X = X.mask(rng.random(X.shape) < gaps).assign(x=rng.normal(size=rows))
    y = 3 * day / days + np.sin(who) + 0.1 * X.x
    chosen = plan(X, pd.qcut(y, classes, labels=False) if classes else y)
    assert str(chosen.splitting).count(". ") == 0
    for split in chosen.splits:
        assert len(split.train)
        assert not set(split.train) & set(split.held_out)


def test_the_sentence_gives_the_choice_the_evidence_and_the_way_out_in_each_front():
    splitting = plan(*drifting(np.random.default_rng(0))).splitting
    start = 'Rows were split forward in time by "sold", because shuffling made a quick model'
    assert str(splitting).startswith(start)
    assert str(splitting).endswith("% smaller; for shuffled folds, use cv=5.")
    assert on_command_line(splitting.message).endswith("use --folds 5.")


@pytest.mark.parametrize(
    ("named", "kind"),
    [
        ({"cv": 5}, "shuffled"),
        ({"cv": 0.3}, "shuffled"),
        ({"cv": KFold(3)}, "given"),
        ({"groups": np.arange(600) % 40}, "grouped"),
    ],
)
def test_what_the_user_names_is_obeyed(named, kind):
    chosen = plan(*drifting(np.random.default_rng(0)), **named)
    assert chosen.splitting.kind == kind
    assert chosen.data.layout.time is None
    assert chosen.splitting.last_day is None


def test_time_that_the_user_gives_is_matched_to_its_column():
    X, y = drifting(np.random.default_rng(0))
    X["born"] = dates(np.random.default_rng(1).integers(-9000, 0, size=len(y)))
    assert plan(X, y, time=X.sold).splitting.time == "sold"
    assert plan(X.drop(columns="sold"), y, time=X.sold).splitting.time is None
