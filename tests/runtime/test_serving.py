"""A saved model as a service uses it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.runtime.batch_traversal import BY_NODE
from blendwise.runtime.compiled_networks import FORWARD
from blendwise.runtime.file import UntrustedModelError
from blendwise.runtime.kernels import compiling
from blendwise.runtime.threads import thread_budget
from blendwise.runtime.traversal import BY_ROW


@pytest.fixture
def served(mixed, tmp_path):
    model = BlendRegressor(["linear", "lightgbm", "mlp"], "mean", cv=2).fit(*mixed)
    model.save(tmp_path / "m.blend")
    return load(tmp_path / "m.blend"), mixed[0][:30], model.predict(mixed[0][:30])


def test_every_container_gives_the_same_predictions(served):
    model, X, expected = served
    records = X.to_dict("records")
    texts = [{name: None if pd.isna(v) else str(v) for name, v in row.items()} for row in records]
    tables = [
        X,
        X.iloc[:, ::-1].assign(extra=1),
        X[list(model.schema_)],
        X.to_numpy(),
        pl.from_pandas(X),
    ]
    for table in (*tables, records, texts, X.to_dict("list") | {"request": 7}):
        np.testing.assert_allclose(model.predict(table), expected, rtol=1e-12)
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(
            np.ravel(list(pool.map(model.predict, records))), expected, rtol=1e-12
        )
    np.testing.assert_allclose(model.predict(X.iloc[3]), expected[3:4], rtol=1e-12)
    one_by_one = [model.predict(X[row : row + 1])[0] for row in range(len(X))]
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-12)
    assert model.predict([]).shape == model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_rows_answer_does_not_depend_on_its_batch(served, compiled):
    model, X, expected = served
    for rows in (1, 31, 200, 2049, 17_000):
        positions = np.arange(rows) % len(X)
        with compiling(compiled), thread_budget.set(3):
            predictions = model.predict(X.iloc[positions])
        np.testing.assert_allclose(predictions, expected[positions], rtol=1e-12)


def test_odd_values(served):
    model, X, _ = served
    row = X.to_dict("records")[1]
    assert model.predict(row | {"city": "Atlantis"}) == model.predict(row | {"city": None})
    assert model.predict(row | {"city": " OSLO "}) == model.predict(row | {"city": "Oslo"})
    assert model.predict(row | {"age": "3"}) == model.predict(row | {"age": 3})
    with pytest.raises(ValueError, match="Column \"age\" holds 'old', which is not a number"):
        model.predict(row | {"age": "old"})
    for name in ("age", "city", "joined"):
        with pytest.raises(ValueError, match=f'Column "{name}" holds'):
            model.predict(row | {name: [1, 2]})
    with pytest.raises(ValueError, match="differ in length"):
        model.predict(X.to_dict("list") | {"age": [1]})
    with pytest.raises(ValueError, match="a list of dicts; got str"):
        model.predict('{"age": 3}')
    for absent in (X.drop(columns="age"), {name: row[name] for name in row if name != "age"}):
        with pytest.raises(
            ValueError, match=r'Column "age" is missing\. The model needs: age, city'
        ):
            model.predict(absent)


def test_a_new_process_predicts_with_numpy_alone(multiclass, tmp_path):
    X, y = multiclass
    model = BlendClassifier(
        [RandomForestClassifier(20), SVC(), KNeighborsClassifier()], "logistic"
    ).fit(X, y)
    with pytest.warns(UserWarning, match="holds training rows"):
        model.save(tmp_path / "a.blend")
    (tmp_path / "a.blend").rename(tmp_path / "moved.blend")
    np.save(tmp_path / "X.npy", X[:5])
    script = """
import sys, numpy as np, blendwise
np.save("out.npy", blendwise.load("moved.blend").predict_proba(np.load("X.npy")))
assert not {"sklearn", "pandas", "lightgbm", "numba", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npy"), model.predict_proba(X[:5]), atol=1e-12
    )


def test_early_calls_in_a_new_installation_do_not_wait_for_numba(served, tmp_path):
    served[1].to_parquet(tmp_path / "X.parquet")
    script = """
import sys, polars, blendwise
model, X = blendwise.load("m.blend"), polars.read_parquet("X.parquet")
for rows in [X[:1], polars.concat([X] * 4)] * 25:
    model.predict(rows)
assert "numba" not in sys.modules
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_kernels_compile_where_no_cache_can_be_written(binary, tmp_path):
    model = BlendClassifier([RandomForestClassifier(5)]).fit(*binary)
    model.save(tmp_path / "m.blend")
    script = """
import sys, numpy as np, blendwise
model = blendwise.load("m.blend")
model.warm_up(np.zeros((1, 6)))
print(model.predict_proba(np.zeros((1, 6)))[0, 1], "numba" in sys.modules)
"""
    # Numba may then use only the folder that it is given, and it is given none.
    environment = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(model.predict_proba(np.zeros((1, 6)))[0, 1]), "True"]


def test_a_member_without_an_array_form_must_be_trusted(binary, tmp_path):
    model = BlendClassifier([GaussianNB()]).fit(*binary)
    with pytest.warns(UserWarning, match="tied to the library versions"):
        model.save(tmp_path / "m.blend")
    with pytest.raises(UntrustedModelError, match="GaussianNB") as refusal:
        load(tmp_path / "m.blend")
    for wrong in (["some.other.Type"], [Ridge], refusal.value.types[1:], False):
        with pytest.raises(UntrustedModelError, match="trusted="):
            load(tmp_path / "m.blend", wrong)
    for trusted in (refusal.value.types, [GaussianNB], True):
        loaded = load(tmp_path / "m.blend", trusted)
        np.testing.assert_array_equal(
            loaded.predict_proba(binary[0]), model.predict_proba(binary[0])
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_users_pipeline_gets_its_frame_back_from_dicts(frame):
    columns = {"city": ["Oslo", "Lima", "Pune"] * 20, "x": list(range(60))}
    member = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough"), Ridge()
    )
    model = BlendRegressor([member]).fit(frame(columns), np.arange(60) % 3 + np.arange(60) / 9)
    assert model.predict({"x": "4", "city": "Lima"}) == pytest.approx(
        model.predict(frame(columns))[4]
    )


def test_a_small_fit_compiles_nothing():
    script = """
import sys, blendwise
from sklearn import datasets, ensemble, neighbors
members = [ensemble.RandomForestClassifier(9), neighbors.KNeighborsClassifier(), "lightgbm"]
X, y = datasets.load_wine(return_X_y=True)
blendwise.BlendClassifier(members, "mean", refit=False).fit(X, y)
assert "numba" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_after_warm_up_no_call_compiles(served, monkeypatch):
    model, X, expected = served
    for kernel in (BY_ROW, BY_NODE, FORWARD):
        monkeypatch.setattr(kernel, "compiled", None)
        monkeypatch.setattr(kernel, "spent", 0.0)
    model.warm_up(X.to_dict("records")[0])
    assert BY_ROW.compiled
    assert BY_NODE.compiled
    assert FORWARD.compiled
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-12)
