"""`blendwise demo`: two textbook recipes on iris, and the built-in members on a small table."""

from argparse import Namespace
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from ..estimators.classifier import BlendClassifier
from ..estimators.regressor import BlendRegressor
from ..runtime.records import BLEND, Evaluation
from ..runtime.wording import text_table
from .console import print_results
from .results import scores, scores_text

# A part's results for --json, and its text.
type Part = tuple[dict[str, Any], str]


def run(args: Namespace) -> None:
    results = {}
    for name, part in {"recipe_a": _recipe_a, "recipe_b": _recipe_b, "blend": _built_in}.items():
        results[name], text = part()
        if not args.json:
            print(text, end="\n\n", flush=True)
    print_results(results, "On your own table: blendwise fit TABLE --target COL", args.json)


def _svc_with_probabilities(seed: int) -> CalibratedClassifierCV:
    return CalibratedClassifierCV(SVC(random_state=seed), ensemble=False)


def _recipe_a() -> Part:
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=42, stratify=y)
    members = [
        ("random_forest", RandomForestClassifier(n_estimators=100, random_state=42)),
        ("svm", _svc_with_probabilities(42)),
        ("knn", KNeighborsClassifier(n_neighbors=5)),
    ]
    model = BlendClassifier(
        members, LogisticRegression(), cv=0.3, refit=False, scoring="accuracy", random_state=42
    ).fit(X, y)
    names = [*dict(members), BLEND]
    tested = model.evaluate(X_test, y_test).leaderboard
    holdout = {name: model.leaderboard_[name].score for name in names}
    test = {name: tested[name].score for name in names}
    held = len(model.held_out_.rows)
    sizes = {"train": len(y) - held, "holdout": held, "test": len(y_test)}
    best = max(dict(members), key=test.__getitem__)
    reached = test[BLEND] >= test[best]
    cells = [[name, f"{holdout[name]:.4f}", f"{test[name]:.4f}"] for name in names]
    lines = [
        "Recipe A: three members on iris, blended by logistic regression",
        "{train} training rows, {holdout} holdout rows, {test} test rows\n".format(**sizes),
        text_table([["", "holdout accuracy", "test accuracy"], *cells]),
        f"\nThe blend {'reached' if reached else 'did not reach'} the best member, {best}, on the "
        "test rows. Its holdout accuracy is cross-fitted.",
    ]
    results = {"holdout_accuracy": holdout, "test_accuracy": test, "reached_best_member": reached}
    return {"rows": sizes, **results}, "\n".join(lines)


def _recipe_b() -> Part:
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=1)
    members = [
        ("svm", _svc_with_probabilities(1)),
        ("random_forest", RandomForestClassifier(n_estimators=5, random_state=1)),
        ("knn", KNeighborsClassifier()),
    ]
    holdout = ShuffleSplit(n_splits=1, test_size=0.3, random_state=1)
    combiners = {
        "blend by linear regression": LinearRegression(),
        "blend by a decision tree": DecisionTreeClassifier(random_state=1),
    }
    models = {
        name: BlendClassifier(members, combiner, cv=holdout, refit=False, drop_last_proba=True)
        for name, combiner in combiners.items()
    }
    test = {
        name: float(model.fit(X, y).score(X_test, y_test))
        for name, model in {**models, "one SVC": SVC()}.items()
    }
    table = text_table([["", "test accuracy"], *([n, f"{score:.4f}"] for n, score in test.items())])
    title = "Recipe B: two probabilities from each of three members on iris"
    return {"test_accuracy": test}, f"{title}\n\n{table}"


def _built_in() -> Part:
    X, y = load_diabetes(return_X_y=True)
    model = BlendRegressor("fast").fit(X, y)
    evaluation = Evaluation(model.leaderboard_, model.verdict_)
    title = 'The "fast" preset on scikit-learn\'s diabetes data'
    rows = f"{len(model.held_out_.rows)} held-out rows"
    return scores(evaluation), f"{title}\n{scores_text(evaluation, rows)}"
