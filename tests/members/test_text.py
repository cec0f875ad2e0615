"""Text columns: the sparse model, its cross-fitted scores, and its stored form."""

import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.metrics import r2_score, roc_auc_score

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.text_model import MAX_SCORES, Terms, Texts, count_scores
from blendwise.runtime.text import BATCH_ROWS, split_words
from blendwise.splits.layout import Layout
from blendwise.table.values.infer import infer_schema
from blendwise.task.target import task_for

ROWS, CUT = 300, 240
TRAIN, HELD_OUT = np.arange(CUT), np.arange(CUT, ROWS)
seeded = settings(max_examples=5, deadline=None, derandomize=True, database=None)
never = bool


def lexicon(size, script="latin"):
    rng = np.random.default_rng(size)
    first, letters, length = {"latin": (ord("a"), 26, 6), "chinese": (0x4E00, 300, 2)}[script]
    codes = first + rng.integers(letters, size=(size, length))
    return np.array(["".join(map(chr, row)) for row in codes])


def draw_texts(rng, rows, *, words=60, length=6, script="latin"):
    """Texts, and the sum of their words' effects."""
    chosen = (words * rng.random((rows, length)) ** 1.5).astype(int)
    space = " " if script == "latin" else ""
    texts = [space.join(row) for row in lexicon(words, script)[chosen]]
    return texts, np.random.default_rng(0).normal(size=words)[chosen].sum(axis=1)


def draw(rng, classes):
    (first, effect), (second, _) = draw_texts(rng, ROWS), draw_texts(rng, ROWS, words=300, length=2)
    y = effect + rng.normal(size=ROWS)
    y = np.floor(y * classes / 4).astype(int) % classes if classes else y
    return np.array([first, second], dtype=object), y


def texts_of(columns, y, classes, weights=None, **layout):
    task = task_for(np.arange(classes) if classes else None)
    terms = [Terms.of(list(column), letters=60) for column in columns]
    places = np.zeros((len(columns), count_scores(task)))
    weights = np.ones(len(y)) if weights is None else weights
    return Texts(terms, places, task, y, weights, Layout(len(y), **layout), seed=0)


def test_words_in_several_scripts():
    assert split_words("Don't STOP, 'kid'!") == ["don't", "stop", ",", "'", "kid", "'", "!"]
    assert split_words("房间ok好") == ["房", "间", "ok", "好"]
    assert split_words("हिन्दी भाषा") == ["हिन्दी", "भाषा"]


@pytest.mark.parametrize("classes", [0, 2, 5, MAX_SCORES + 6])
def test_the_stored_model_gives_the_scores_of_training(classes):
    columns, y = draw(np.random.default_rng(0), classes)
    texts = texts_of(columns, y, classes)
    _, expected = texts.for_split(TRAIN, HELD_OUT, never)
    pairs = zip(texts.scorers(TRAIN, never), columns, strict=True)
    found = np.hstack([scorer(list(column[HELD_OUT])) for scorer, column in pairs])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    "layout", [{}, {"groups": np.arange(ROWS) // 4}, {"time": np.arange(ROWS)}]
)
@seeded
@given(seed=st.integers(0, 2**31), classes=st.sampled_from([0, 2, 4]))
def test_held_out_targets_and_other_held_out_rows_change_no_score(layout, seed, classes):
    rng = np.random.default_rng(seed)
    (columns, y), (other_columns, other_y) = draw(rng, classes), draw(rng, classes)
    other_columns[:, : CUT + 20], other_y[:CUT] = columns[:, : CUT + 20], y[:CUT]
    one = texts_of(columns, y, classes, **layout).for_split(TRAIN, HELD_OUT, never)
    other = texts_of(other_columns, other_y, classes, **layout).for_split(TRAIN, HELD_OUT, never)
    np.testing.assert_allclose(one[0], other[0], atol=1e-4)
    np.testing.assert_allclose(one[1][:20], other[1][:20], atol=1e-4)


@pytest.mark.parametrize("grouped", [False, True])
def test_under_time_a_training_row_is_scored_from_earlier_rows(grouped, monkeypatch):
    # A split chooses one penalty and one scale for all its rows.
    monkeypatch.setattr("blendwise.members.text_model.PENALTIES", (1.0,))
    rng = np.random.default_rng(0)
    (columns, y), (other_columns, other_y) = draw(rng, 0), draw(rng, 0)
    other_columns[:, :160], other_y[:120] = columns[:, :160], y[:120]
    layout = {"time": np.arange(ROWS), "groups": np.arange(ROWS) % 30 if grouped else None}
    one, other = (
        texts_of(*table, 0, **layout).for_split(TRAIN, HELD_OUT, never)[0][:160]
        for table in ((columns, y), (other_columns, other_y))
    )
    assert not one[:40].any()
    np.testing.assert_allclose(one / one.std(), other / other.std(), atol=1e-4)


@pytest.mark.parametrize("time", [None, np.arange(ROWS)])
def test_a_training_row_is_not_scored_from_its_own_group(time):
    groups = np.arange(ROWS) % 20
    y, names = np.random.default_rng(0).normal(size=20)[groups], [lexicon(20)[groups]]

    def match(**layout):
        scores, _ = texts_of(names, y, 0, time=time, **layout).for_split(TRAIN, HELD_OUT, never)
        return np.mean(scores[:, 0] * y[TRAIN]) / y.std()

    assert match() > 0.5
    assert match(groups=groups) < 0.3


def test_weights_decide_between_rows_that_disagree():
    names = [np.array(["red wine", "white wine"] * (ROWS // 2))]
    is_trusted = np.arange(ROWS) % 6 < 2
    y = np.where(is_trusted, 1, -1) * np.where(names[0] == "red wine", 1.0, -1.0)
    for weights, sign in ((None, -1), (np.where(is_trusted, 10.0, 1.0), 1)):
        [scorer] = texts_of(names, y, 0, weights).scorers(TRAIN, never)
        assert sign * scorer(["red wine"])[0, 0] > 0


def test_out_of_time_the_scores_are_rough_but_useful():
    columns, y = draw(np.random.default_rng(0), 0)
    _, scores = texts_of(columns, y, 0).for_split(TRAIN, HELD_OUT, expired=lambda: True)
    assert np.corrcoef(scores.sum(axis=1), y[HELD_OUT])[0, 1] > 0.5


@pytest.fixture(scope="module")
def scorer():
    columns, y = draw(np.random.default_rng(0), 3)
    return texts_of(columns, y, 3).scorers(TRAIN, never)[0]


@seeded
@given(st.lists(st.text(st.characters(), max_size=20) | st.sampled_from(list(lexicon(60)))))
def test_a_score_does_not_depend_on_the_other_texts(scorer, texts):
    texts = [*map(str, texts), "", "\0\ud800"]
    alone = np.vstack([scorer([text]) for text in texts])
    together = pickle.loads(pickle.dumps(scorer))(["x y"] * (BATCH_ROWS - 1) + texts)
    assert np.isfinite(alone).all()
    np.testing.assert_array_equal(together[BATCH_ROWS - 1 :], alone)


def test_unsound_weights_are_refused(scorer):
    for change in ({"terms": scorer.terms[1:]}, {"terms": -scorer.terms}, {"padding": 0.0}):
        with pytest.raises(ValueError, match=r"wrong size|negative|not positive"):
            replace(scorer, **change)


def test_a_file_holds_no_term_of_under_five_rows(tmp_path):
    texts, y = draw_texts(np.random.default_rng(0), ROWS, words=500, length=4)
    texts[:4] = ["zelda zelda zelda quixote"] * 4
    BlendRegressor(["text"], cv=2, n_jobs=1).fit({"note": texts}, y).save(tmp_path / "m.blend")
    vocabulary = load(tmp_path / "m.blend").schema_["note"].scorer.vocabulary
    word_rows = Counter(word for text in texts for word in set(text.split()))
    assert set(vocabulary.words) == {word for word in word_rows if word_rows[word] >= 5}
    assert np.bincount(vocabulary.find(texts)[0], minlength=len(vocabulary)).min() == 5
    assert b"zelda" not in (tmp_path / "m.blend").read_bytes()


@pytest.mark.parametrize(("script", "length"), [("latin", 8), ("latin", 2), ("chinese", 5)])
def test_sentences_titles_and_chinese_are_learned(script, length):
    rng = np.random.default_rng(0)
    texts, effect = draw_texts(rng, 900, words=80, length=length, script=script)
    X, y = pd.DataFrame({"note": texts}), effect > np.median(effect)
    model = BlendClassifier(["text", "lightgbm"], cv=3, n_jobs=1).fit(X[:700], y[:700])
    assert model.schema_["note"].kind == "text"
    assert roc_auc_score(y[700:], model.predict_proba(X[700:])[:, 1]) > 0.93


def test_letter_sequences_carry_over_to_new_forms_of_a_word():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=400)
    X = pd.DataFrame({"title": lexicon(4)[y].astype(object) + lexicon(400) + " item"})
    model = BlendClassifier(["text"], cv=2, n_jobs=1, columns={"title": "text"})
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


def test_boosters_combine_several_texts_with_other_columns(tmp_path):
    rng = np.random.default_rng(0)
    (note, effect), (noise, _) = draw_texts(rng, 900, words=30), draw_texts(rng, 900)
    X = pd.DataFrame({"noise": noise, "note": note, "size": rng.uniform(0, 2, size=900)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=900), "D")
    X.loc[::50, "note"] = None
    y = np.where(X["note"].isna(), 0, effect - effect.mean()) * X["size"] ** 2
    model = BlendRegressor(["text", "lightgbm", "mlp"], cv=3, n_jobs=1).fit(X[:700], y[:700])
    new, predictions = X[700:], model.predict(X[700:])
    assert r2_score(y[700:], predictions) > 0.8
    assert set(list(model.importance(new, y[700:]))[:2]) == {"note", "size"}

    model.save(tmp_path / "m.blend")
    loaded = load(tmp_path / "m.blend")
    np.testing.assert_allclose(loaded.predict(new), predictions)
    np.testing.assert_allclose(loaded.predict(new.iloc[1].to_dict()), predictions[1])
    explanation = loaded.explain(new[:5])
    np.testing.assert_allclose(explanation.base + explanation.values.sum(axis=1), predictions[:5])
    noise_share, note_share, *_ = np.abs(explanation.values).mean(axis=0)
    assert note_share > 3 * noise_share


@pytest.mark.parametrize(
    ("members", "settings", "timed"),
    [
        (["text", LGBMRegressor(n_estimators=30, verbose=-1)], {}, False),
        (["linear", "trend_lightgbm"], {}, True),
        (["text", "lightgbm"], {"scoring": "rmsle"}, False),
        (["text", "linear"], {"monotone": {"size": 1}}, False),
    ],
    ids=["own booster", "time", "metric", "monotone"],
)
def test_text_works_with_other_settings(members, settings, timed, tmp_path):
    rng = np.random.default_rng(0)
    note, effect = draw_texts(rng, 700, words=30)
    X = pd.DataFrame({"note": note, "size": rng.normal(size=700)})
    y = 30 + effect + X["size"] / 2
    model = BlendRegressor(members, cv=3, n_jobs=1, **settings)
    model.fit(X[:600], y[:600], time=np.arange(600) if timed else None)
    model.save(tmp_path / "m.blend")
    assert r2_score(y[600:], load(tmp_path / "m.blend").predict(X[600:])) > 0.7


def test_a_text_without_common_terms_changes_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "note": [chr(0x4E00 + i) for i in range(60)]})
    model = BlendRegressor(["linear", "text"], cv=2, n_jobs=1, columns={"note": "text"})
    assert model.fit(X, 2 * X["x"]).score(X, 2 * X["x"]) > 0.95


def test_short_of_time_phrases_alone_are_learned(monkeypatch):
    monkeypatch.setattr("blendwise.training.texts.SECONDS_A_CHARACTER", 1.0)
    monkeypatch.setattr("blendwise.training.texts.HURRIED_ROWS", 200)
    texts, y = draw_texts(np.random.default_rng(0), 700, words=30)
    model = BlendRegressor(["text"], cv=2, n_jobs=1, time_limit=600)
    model.fit({"note": texts[:600]}, y[:600])
    assert not len(model.schema_["note"].scorer.vocabulary.sequences)
    assert r2_score(y[600:], model.predict({"note": texts[600:]})) > 0.7


def test_the_text_member_needs_a_text_column():
    with pytest.raises(ValueError, match="needs a text column"):
        BlendRegressor(["text"]).fit(np.arange(40.0)[:, None], np.arange(40.0))


@pytest.mark.parametrize(("length", "kept_together"), [(12, True), (2, False)])
def test_copied_sentences_stay_together_and_titles_that_recur_do_not(length, kept_together):
    rng = np.random.default_rng(0)
    texts, y = draw_texts(rng, 150, length=length)
    texts = [text + "!" * (i % 50) * kept_together for i, text in enumerate(texts)]
    model = BlendRegressor(["text"], n_jobs=1).fit({"note": texts * 2}, np.tile(y, 2))
    assert ("identical rows" in str(model.splits_)) == kept_together


def long_tailed(values, rows=3000):
    return values[(len(values) * np.random.default_rng(0).random(rows) ** 3).astype(int)]


def joined(values, words, script="latin"):
    texts, _ = draw_texts(np.random.default_rng(0), values, words=200, length=words, script=script)
    return np.array(texts)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (long_tailed(joined(1200, words=2)), "text"),
        (
            long_tailed(joined(1200, words=1, script="chinese") + joined(1200, 1, "chinese")[::-1]),
            "text",
        ),
        (long_tailed(joined(150, words=4)), "category"),
        (np.tile(joined(300, words=2, script="chinese"), 10), "category"),
        (long_tailed(lexicon(1200)), "category"),
        (long_tailed(np.array([f"shop {i}" for i in range(1200)])), "category"),
    ],
    ids=["titles", "chinese titles", "long labels", "chinese labels", "names", "numbered codes"],
)
def test_values_that_repeat_are_text_if_many_are_rare_and_they_share_words(values, kind):
    assert infer_schema(pd.DataFrame({"x": values}), quiet=True)["x"].kind == kind
