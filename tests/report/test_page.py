import html
import math
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.svm import LinearSVC

from blendwise import BlendRegressor, load
from blendwise.report.page import write_report
from blendwise.runtime.metadata import Importance, Metadata, ScoresOnTestRows, TrainingFile
from blendwise.runtime.records import Entry


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def sections(markup):
    return set(re.findall(r'<section id="(\w+)"', markup))


def table(markup, name):
    body = re.search(rf'id="{name}".*?<tbody>(.*?)</tbody>', markup, re.DOTALL)[1]
    rows = body.split("</tr>")[:-1]
    return [[words(cell) for cell in re.split("</t[dh]>", row)[:-1]] for row in rows]


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("binary", {"ranking", "confusion"}),
        ("multiclass", {"confusion"}),
        ("regression", {"residuals"}),
    ],
)
def test_each_task_has_its_sections(models, page, kind, own):
    shared = {"verdict", "leaderboard", "importance", "weights", "likeness", "training", "columns"}
    shared.add("effects")
    markup = page(models[kind].predictor_)
    assert sections(markup) == shared | own
    assert str(models[kind].verdict_) in words(markup)
    assert "Left out: it has one value (1) same" in words(markup)


def test_a_loaded_model_gives_the_same_page(model, tmp_path):
    model.report(tmp_path / "fitted.html")
    model.save(tmp_path / "model.blend")
    write_report(load(tmp_path / "model.blend"), tmp_path / "loaded.html")
    assert (tmp_path / "loaded.html").read_bytes() == (tmp_path / "fitted.html").read_bytes()


def test_the_page_needs_no_scikit_learn(models, tmp_path):
    models["binary"].save(tmp_path / "model.blend")
    script = (
        "import sys, blendwise, blendwise.report.page as page;"
        "page.write_report(blendwise.load('model.blend'), 'page.html');"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "page.html").exists()


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_and_lift_tables_match_scikit_learn(fit, page, typed, positive):
    label, alone = typed.labels[positive], dict(zip(typed.members, [1, 0], strict=True))
    model = fit(2, final_estimator=alone, threshold=0.35, pos_label=label)
    truth = model.held_out_.y == label
    probabilities = model.held_out_.predictions[typed.members[0]][:, positive]
    markup = page(model.predictor_)
    rows = table(markup, "thresholds")
    assert [row[0] for row in rows if "in use" in row[0]] == ["0.35 in use"]
    for threshold, _, precision, recall, _ in rows:
        flagged = probabilities >= float(threshold.split()[0])
        expected = metrics.precision_recall_fscore_support(truth, flagged, average="binary")[:2]
        shown = [float(each.rstrip("%")) / 100 for each in (precision, recall)]
        assert shown == pytest.approx(expected, abs=6e-4)
    top = truth[np.argsort(-probabilities)[:90]].mean()
    assert table(markup, "tops")[2][::3] == ["Top 30%", f"{top / truth.mean():.1f}×"]


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({"outcome": "better"}, "Yes. The blend predicts better"),
        ({"outcome": "worse"}, "predicts better than the blend"),
        ({"interval": (-1.0, 1.0)}, "The gap could be luck"),
        ({"interval": (0.1, 1.0)}, "not by a safe margin"),
        ({"interval": (-math.inf, math.inf)}, "too few rows"),
        ({"fell_back": True}, "so it is used alone"),
        ({"skilled": False}, "Do not rely on these predictions"),
    ],
)
def test_each_verdict_is_explained(models, page, changes, answer):
    predictor = models["binary"].predictor_
    usual = {"outcome": "unclear", "fell_back": False, "skilled": True}
    assert answer in words(page(predictor, verdict=replace(predictor.verdict, **usual | changes)))


@pytest.mark.parametrize(("score", "far"), [(1.3, False), (30.0, True), (math.nan, False)])
def test_a_very_bad_member_is_off_the_scale(models, page, score, far):
    predictor = models["regression"].predictor_
    scores = {"blend": 1.0, predictor.verdict.best_member: 1.1, "bad": score}
    entries = tuple(Entry(name, each, (each - 0.1, each + 0.1)) for name, each in scores.items())
    markup = page(predictor, leaderboard=replace(predictor.leaderboard, entries=entries))
    assert ("far behind" in table(markup, "leaderboard")[2][2]) == far


def test_test_rows_give_the_verdict_and_the_first_leaderboard(models, page):
    predictor = models["regression"].predictor_
    verdict = replace(predictor.verdict, outcome="worse", fell_back=False, skilled=True)
    unknown = (np.nan, np.nan)
    entries = [
        replace(e, score=123.0, interval=unknown, fit_time=None) for e in predictor.leaderboard
    ]
    board = replace(predictor.leaderboard, entries=tuple(entries))
    tested = Metadata(test=ScoresOnTestRows(77, board, replace(verdict, interval=unknown)))
    fell_back = replace(verdict, fell_back=True)
    assert "This verdict is from" not in page(predictor, tested, verdict=fell_back)
    markup = page(predictor, tested, verdict=replace(verdict, outcome="unclear"))
    assert {row[1] for row in table(markup, "leaderboard")} == {"123.0 too few rows"}
    for said in ("predicts better than the blend", "the 77 test rows", "held out in training"):
        assert said in words(markup)


def test_the_labels_and_roles_of_a_file_are_shown(models, page):
    predictor = models["binary"].predictor_
    file = TrainingFile(labels=("00", "01"), id="customer")
    text = words(page(predictor, replace(predictor.metadata, file=file)))
    assert "How well it finds “01”" in text
    assert "Identifies rows (1) customer" in text
    assert "Orders rows" not in text


@pytest.mark.parametrize("on_training_rows", [False, True])
def test_importance_says_which_rows_it_used(models, page, on_training_rows):
    importance = Importance({"b": -0.5, "a": 2.0}, on_training_rows)
    markup = page(models["regression"].predictor_, Metadata(importance=importance))
    assert table(markup, "importance") == [["a", "2.000", ""], ["b", "-0.5000", ""]]
    assert ("Measured on training rows" in markup) == on_training_rows


def test_a_model_without_metadata_still_has_a_page(model, page):
    markup = page(model.predictor_, Metadata())
    assert sections(markup) == {"verdict", "leaderboard", "importance", "weights", "columns"}
    assert "Call importance(X, y) before saving" in words(markup)


@pytest.mark.parametrize(
    ("classes", "options", "said", "unsaid"),
    [
        (2, {"final_estimator": "linear"}, "rows cannot be ranked", "(ROC)"),
        (2, {"final_estimator": LinearSVC()}, "(ROC)", "(calibration)"),
        (2, {"final_estimator": "logistic"}, "no simple weights", "share of the say"),
        (2, {"cv": "prefit"}, "came already fitted", "Refit"),
        (2, {"cv": 0.3, "refit": True}, "learns from all 300", "Split 1"),
        (2, {"cv": 12, "refit": False}, "and 2 more splits", "Refit"),
        (2, {"threshold": 1.0}, "1 in use", "0.5 in use"),
        (2, {"given": {"sample_weight": np.arange(300.0)}}, "by their weights", "forward in time"),
        (0, {"given": {"time": np.arange(300)}}, "forward in time", "by their weights"),
        (0, {"rows": 6}, "6 held-out rows", "beyond the plot"),
        (2, {"rows": 24}, "(lift)", "top of the list"),
        (40, {"rows": 800}, "commonest confusions", "confusion matrix"),
    ],
)
def test_the_page_follows_the_recipe(fit, page, classes, options, said, unsaid):
    text = words(page(fit(classes, **options).predictor_))
    assert said in text
    assert unsaid not in text


def test_one_member_and_a_target_that_hardly_varies(page):
    X, y = np.arange(40.0)[:, None], np.append(np.zeros(39), 1e-9)
    markup = page(BlendRegressor(["linear"], cv=2, n_jobs=1).fit(X, y).predictor_)
    assert sections(markup) & {"residuals", "likeness"} == {"residuals"}


def test_a_failure_leaves_the_old_page(models, tmp_path):
    path = tmp_path / "page.html"
    path.write_text("old")
    with pytest.raises(KeyError):
        write_report(
            replace(models["binary"].predictor_, metadata=Metadata(summary={"confusion": {}})), path
        )
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
