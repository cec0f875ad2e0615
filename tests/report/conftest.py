import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from blendwise import BlendClassifier, BlendRegressor
from blendwise.report.page import write_report
from blendwise.runtime.metadata import TrainingFile


@pytest.fixture
def page(tmp_path):
    def written(predictor, metadata=None, **changes):
        changes["metadata"] = metadata or predictor.metadata
        write_report(replace(predictor, **changes), tmp_path / "page.html")
        markup = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b", markup)
        return markup

    return written


@pytest.fixture(scope="session")
def typed():
    """Names that a careless page would run, fetch, fill in or garble."""
    return SimpleNamespace(
        columns=["<img src=column.png>", "年龄", "a &amp;  b", "{{ 7 * 7 }}", "wide" * 30],
        members=["<script>alert(1)</script>", "决策树"],
        labels=['</td><b>"no"', "流失 <i>"],
        target="</title>客户 & <u>",
    )


@pytest.fixture(scope="session")
def fit(typed):
    """Fits a small blend for so many classes, or for regression with none."""

    def fitted(classes, rows=300, given=None, **options):
        if classes:
            X, y = make_classification(rows, 5, n_informative=3, random_state=0)
            y = y if classes == 2 else np.argsort(np.argsort(X[:, 0])) * classes // rows
            y = np.array([*typed.labels, *(f"class {i}" for i in range(classes))])[y]
            kind, members = BlendClassifier, [LogisticRegression(), DecisionTreeClassifier()]
        else:
            X, y = make_regression(rows, 5, noise=20, random_state=0)
            kind, members = BlendRegressor, [Ridge(), DecisionTreeRegressor()]
        X = pd.DataFrame(X, columns=typed.columns).assign(same=1.0)
        members[1].set_params(max_depth=4)
        if options.get("cv") == "prefit":
            members = [member.fit(X, y) for member in members]
        pairs = list(zip(typed.members, members, strict=True))
        model = kind(pairs, **{"cv": 3, "n_jobs": 1, **options}).fit(X, y, **(given or {}))
        model.predictor_.metadata.file = TrainingFile(target=typed.target)
        return model

    return fitted


@pytest.fixture(scope="session")
def models(fit):
    return {"binary": fit(2), "multiclass": fit(26, 520), "regression": fit(0)}


@pytest.fixture(params=["binary", "multiclass", "regression"])
def model(request, models):
    return models[request.param]


@pytest.fixture
def displays(model, typed):
    """The HTML of a fitted model, its leaderboard, an evaluation, an explanation and one row's."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=typed.columns)
    X = X.assign(same=1.0)
    by = pd.Series(typed.labels * 20, name=typed.columns[0])
    evaluation = model.evaluate(X, model.predict(X)[::-1], by=by)
    model.predictor_.metadata.subgroups = None
    results = (model, model.leaderboard_, evaluation, model.explain(X[:2]), model.explain(X[:1]))
    return [result._repr_html_() for result in results]
