"""The order in which the presets should add members to their core, and what that gains.

    python benchmarks/portfolio.py TABLES [--score SCORE.PY]

Every member of "best" is fitted once on each table, and its held-out and test predictions are
stored. Blends are then scored from the store, starting from the core. To try a new member, add it
to `PORTFOLIO` in `members/presets.py` and use a new store.

With `--score`, the default preset is then run on each table by that script's arena suite, with the
additions that the other tables chose.
"""

import argparse
import pickle
import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import protocol

from blendwise import BlendClassifier, BlendRegressor, blend_predictions
from blendwise.members.presets import CORE, DEFAULT_ADDITIONS, FOR_MANY_ROWS, PORTFOLIO, PRESETS

# No table counts for more than this change in its error, so that none decides the order alone.
MOST_CHANGE = 0.1


def fit_members(folder, entry, options):
    """Each member's held-out and test predictions, and its seconds."""
    X, X_test, y, y_test = protocol.split(folder, entry, options.seed)
    regression = entry["task"] == "regression"
    # A mean is a recipe for all the members, so none is dropped on the way.
    model = (BlendRegressor if regression else BlendClassifier)("best", "mean", cv=options.folds)
    model.fit(X[: options.rows], y[: options.rows])
    method = "predict" if regression else "predict_proba"
    held_out = dict(model.held_out_.predictions)
    return {
        "held_out": held_out,
        "y": model.held_out_.y,
        "test": {name: getattr(model.named_estimators_[name], method)(X_test) for name in held_out},
        "y_test": y_test.to_numpy(),
        "classes": None if regression else model.classes_,
        "seconds": {name: model.leaderboard_[name].fit_time for name in held_out},
    }


def stored_members(folder, entry, options):
    path = Path(options.store, f"{entry['name']}-{options.seed}-{options.rows}-{options.folds}.pkl")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(fit_members(folder, entry, options)))
    return pickle.loads(path.read_bytes())


def error_and_seconds(stored, names):
    """Of the blend of those of the named members that suit this table.

    The test rows alone are too few to rank members, so the cross-fitted rows count too.
    """
    names, classes = [name for name in names if name in stored["test"]], stored["classes"]
    held_out, test = ({name: stored[side][name] for name in names} for side in ("held_out", "test"))
    blend = blend_predictions(held_out, stored["y"], classes=classes)
    predictions = blend.predict(test) if classes is None else blend.predict_proba(test)
    seconds = sum(stored["seconds"][name] for name in names)
    errors = blend.verdict_.score, protocol.loss(stored["y_test"], predictions, classes)
    rows = len(stored["y"]), min(len(stored["y_test"]), len(stored["y"]))
    return np.exp(np.average(np.log(errors), weights=rows)), seconds


def greedy_order(score, tables, candidates):
    """Each next member is the one that lowers the error most for the time that it adds.

    `score(table, added)` gives the error and the seconds with a set of members added.
    """
    order = []

    def gain_for_time(name):
        before = np.log([score(table, frozenset(order)) for table in tables])
        after = np.log([score(table, frozenset([*order, name])) for table in tables])
        errors, seconds = (after - before).T
        return -np.clip(errors, -MOST_CHANGE, MOST_CHANGE).mean() / max(seconds.mean(), 1e-3)

    while rest := [name for name in candidates if name not in order]:
        order.append(max(rest, key=gain_for_time))
    return order


def show(score, orders, candidates):
    """Each table is scored with the order that the other tables chose."""
    tables = list(orders)
    print("added  error  seconds  wins (each table left out; ratios to none added)")
    for count in range(1, len(candidates) + 1):
        scores = [score(table, frozenset(orders[table][:count])) for table in tables]
        ratios = np.divide(scores, [score(table, frozenset()) for table in tables])
        error, seconds = map(protocol.geometric_mean, ratios.T)
        wins = np.count_nonzero(ratios[:, 0] < 1)
        print(f"{count:5}  {error:.3f}  {seconds:7.2f}  {wins} of {len(tables)}")


def score_left_out(script, folder, orders):
    """Errors of the default preset as each table's order would make it, over AutoGluon's."""
    arena, ratios = runpy.run_path(script)["arena"], []
    rows = {row[0]: row for row in PORTFOLIO}
    for table, order in orders.items():
        additions = FOR_MANY_ROWS + [rows[name] for name in order[:DEFAULT_ADDITIONS]]
        print("With", ", ".join(order[:DEFAULT_ADDITIONS]))
        PRESETS["default"] = replace(PRESETS["default"], for_interactions=additions)
        ratios.append(arena(folder, [table])["autogluon_4h"]["mean"])
    mean, median = protocol.geometric_mean(ratios), np.median(ratios)
    print(f"Each table left out: mean {mean:.3f}, median {median:.3f}, worst {max(ratios):.3f}")


def main(options):
    entries = protocol.tables(options.folder, options.tables)
    store = {entry["name"]: stored_members(options.folder, entry, options) for entry in entries}
    core = {name for name, _, _ in CORE}

    @cache
    def score(table, added):
        return error_and_seconds(store[table], sorted(core | added))

    candidates = options.members or [name for name, _, _ in PORTFOLIO]
    print("Order from all tables:", ", ".join(greedy_order(score, list(store), candidates)))
    orders = {
        table: greedy_order(score, [other for other in store if other != table], candidates)
        for table in store
    }
    show(score, orders, candidates)
    if options.score:
        score_left_out(options.score, options.folder, orders)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--members", nargs="*", help="order only these")
    parser.add_argument("--rows", type=int, default=8000, help="train on at most so many")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store", default="benchmarks/results/portfolio")
    parser.add_argument("--score", help="the script that scores the arena's tables")
    main(parser.parse_args())
