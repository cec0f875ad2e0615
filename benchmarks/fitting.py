"""Fit time with the user's own members, beside scikit-learn's and mlxtend's stacking.

python benchmarks/fitting.py TABLES [defaults] [folds] [recipe] [limits]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import protocol
from lightgbm import LGBMClassifier
from mlxtend.classifier import StackingCVClassifier, stacking_cv_classification
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from blendwise import BlendClassifier, BlendRegressor

OUT = "benchmarks/results/fitting.jsonl"
# mlxtend 0.25 compares versions as text, so it takes scikit-learn 1.10 for one before 1.4.
stacking_cv_classification.sklearn_version = "1.9"


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def mixes(rows):
    """The SVM's time grows with the square of the rows, so its mix stops at 10,000."""
    forest, linear = ensemble.RandomForestClassifier(), scaled(LogisticRegression())
    yield "forests", [forest, ensemble.ExtraTreesClassifier(), LGBMClassifier(verbose=-1)]
    boosters = [
        LGBMClassifier(verbose=-1),
        XGBClassifier(),
        ensemble.HistGradientBoostingClassifier(),
    ]
    yield "boosters", [*boosters, linear]
    if rows <= 10_000:
        yield "textbook", [forest, scaled(SVC()), scaled(KNeighborsClassifier())]


def peers(members, **folds):
    named = [(f"m{i}", member) for i, member in enumerate(members)]
    yield "scikit-learn", ensemble.StackingClassifier(named, n_jobs=-1, **folds)
    # mlxtend can stack probabilities only if every member has them, and stacks labels otherwise.
    probabilities = all(hasattr(member, "predict_proba") for member in members)
    options = {"use_probas": probabilities, "n_jobs": -1, **folds}
    yield "mlxtend", StackingCVClassifier(members, LogisticRegression(), **options)


def race(folder, part, sizes, **folds):
    """Peers' worker processes are started, and all tools warmed up, before any timing."""
    for rows in (200, *sizes):
        X, X_test, y, y_test = protocol.numeric(folder, rows)
        for mix, members in mixes(rows):
            record = {"part": part, "mix": mix, "rows": rows}
            for tool, model in [
                ("blendwise", BlendClassifier(members, **folds)),
                *peers(members, **folds),
            ]:
                cpu = time.process_time()
                seconds = protocol.timed(partial(model.fit, X, y))[1]
                cpu = time.process_time() - cpu
                record[tool] = [seconds, protocol.loss(y_test, model.predict_proba(X_test), [0, 1])]
                if tool == "blendwise" and folds and seconds > 10:
                    record |= {"cpu": cpu, "own_cpu": own_cpu(model, members, X, y)}
            if rows > 200:
                protocol.save(OUT, record)
                print(record, flush=True)


def own_cpu(model, members, X, y):
    """The CPU time of the same fits and predictions, one after another on one thread."""
    started = time.process_time()
    for member, kept in zip(members, model.named_estimators_.values(), strict=True):
        member = clone(member).set_params(
            **({"n_jobs": 1} if "n_jobs" in member.get_params() else {})
        )
        with threadpool_limits(1):
            for train, rest in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
                member.fit(X[train], y[train]).predict(X[rest])
            if kept != "drop":
                member.fit(X, y)
    return time.process_time() - started


def recipe(folder):
    X, X_test, y, y_test = protocol.numeric(folder, 10_000)

    def members(**svm):
        forest = ensemble.RandomForestClassifier(random_state=0)
        return [forest, scaled(SVC(random_state=0, **svm)), scaled(KNeighborsClassifier())]

    def by_hand():
        X_fit, X_held, y_fit, y_held = train_test_split(
            X, y, test_size=0.3, random_state=0, stratify=y
        )
        fitted = [member.fit(X_fit, y_fit) for member in members(probability=True)]

        def features(rows):
            return np.hstack([member.predict_proba(rows) for member in fitted])

        return make_pipeline(FunctionTransformer(features), LogisticRegression()).fit(
            X_held, y_held
        )

    ours = partial(BlendClassifier(members(), "logistic", cv=0.3, refit=False).fit, X, y)
    for name, fit in ("by hand", by_hand), ("blendwise", ours):
        seconds = protocol.median_seconds(fit, 3)
        loss = protocol.loss(y_test, fit().predict_proba(X_test), [0, 1])
        print(f"{name}: {seconds:.2f} s, loss {loss:.4f}")


def limits(folder):
    cases = [("adult", "default", 2), ("letter", "default", 5), ("nyc_flights", "default", 10)]
    for name, preset, limit in [*cases, ("students_dropout", "best", 10)]:
        [entry] = protocol.tables(folder, [name])
        X, _, y, _ = protocol.split(folder, entry)
        model = (BlendRegressor if entry["task"] == "regression" else BlendClassifier)(
            preset, time_limit=limit
        )
        seconds = protocol.timed(partial(model.fit, X, y))[1]
        print(
            f"{name}, {preset}: {seconds:.1f} s of {limit}, {len(model.weights_)} members",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("parts", nargs="*", default=["defaults", "folds", "recipe", "limits"])
    parser.add_argument("--rows", nargs="*", type=int, default=[1000, 10_000, 100_000])
    options = parser.parse_args()
    parts = {
        "defaults": partial(race, part="defaults", sizes=options.rows),
        "folds": partial(race, part="folds", sizes=options.rows, cv=5),
        "recipe": recipe,
        "limits": limits,
    }
    for part in options.parts:
        parts[part](options.folder)
