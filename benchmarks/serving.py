"""Prediction time beside scikit-learn's, for a stack, each kind of member, and the command line.

python benchmarks/serving.py TABLES
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import protocol
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from blendwise import BlendClassifier, load
from blendwise.members.convert.to_arrays import form_of
from blendwise.members.convert.transformers import Table

UNPICKLE = """
import pickle, pandas
model = pickle.load(open("stack.pickle", "rb"))
pandas.DataFrame(model.predict_proba(pandas.read_csv("100.csv"))).to_csv("out.csv")
"""


def race(name, ours, theirs, X):
    ratios = []
    for rows, repeats in (X, 3), (X[:1], 30):
        times = [protocol.median_seconds(partial(call, rows), repeats) for call in (ours, theirs)]
        ratios.append(f"{len(rows)} rows {1000 * times[0]:.3f} ms, {times[1] / times[0]:.1f}x")
    print(f"{name}: {'; '.join(ratios)}", flush=True)


def each_member(X, X_test, y):
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test[:20_000])
    members = [
        *(ensemble.RandomForestClassifier(n_jobs=-1), ensemble.ExtraTreesClassifier(n_jobs=-1)),
        *(ensemble.GradientBoostingClassifier(), ensemble.HistGradientBoostingClassifier()),
        *(tree.DecisionTreeClassifier(), LGBMClassifier(verbose=-1), XGBClassifier()),
        *(linear_model.LogisticRegression(), neural_network.MLPClassifier(max_iter=20), svm.SVC()),
        *(neighbors.KNeighborsClassifier(algorithm=a, n_jobs=-1) for a in ("kd_tree", "brute")),
    ]
    for member in members:
        method = "predict_proba" if hasattr(member, "predict_proba") else "decision_function"
        name = f"{type(member).__name__} {getattr(member, 'algorithm', '')}".strip()
        form = form_of(member.fit(X, y), method, Table(X, X))
        race(name, form, getattr(member, method), X_test)


def stack(X, X_test, y, folder):
    members = [
        ("forest", ensemble.RandomForestClassifier(random_state=0, n_jobs=-1)),
        ("extra", ensemble.ExtraTreesClassifier(random_state=0, n_jobs=-1)),
        ("lightgbm", LGBMClassifier(verbose=-1)),
    ]
    theirs = ensemble.StackingClassifier(members, cv=2).fit(X, y)
    BlendClassifier(members, "logistic", cv=2).fit(X, y).save(folder / "stack.blend")
    race(
        "stack, peer on all cores",
        load(folder / "stack.blend").predict_proba,
        theirs.predict_proba,
        X_test,
    )
    for member in theirs.estimators_[:2]:
        member.n_jobs = None
    race(
        "stack, peer's defaults",
        load(folder / "stack.blend").predict_proba,
        theirs.predict_proba,
        X_test,
    )
    (folder / "stack.pickle").write_bytes(pickle.dumps(theirs))


def command_line(X, folder):
    command = [sys.executable, "-m", "blendwise", "predict", "stack.blend"]
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True, text=True)
    for rows in (100, 100_000, 1_000_000):
        X.iloc[np.arange(rows) % len(X)].to_csv(folder / f"{rows}.csv", index=False)
    ours = protocol.median_seconds(partial(run, [*command, "100.csv", "--out", "out.csv"]), 7)
    theirs = protocol.median_seconds(partial(run, [sys.executable, "-c", UNPICKLE]), 7)
    print(f"command line, 100 rows: {ours:.2f} s against {theirs:.2f} s")
    for rows in (100_000, 1_000_000):
        seconds, peak = protocol.run_measured([*command, f"{rows}.csv", "--out", "out.csv"], folder)
        print(f"command line, {rows} rows: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    X, X_test, y, _ = protocol.numeric(sys.argv[1], 10_000, 50_000)
    each_member(X, X_test, y)
    X, X_test = (pd.DataFrame(rows).add_prefix("x") for rows in (X, X_test))
    with tempfile.TemporaryDirectory() as folder:
        stack(X, X_test, y, Path(folder))
        command_line(X_test, Path(folder))
