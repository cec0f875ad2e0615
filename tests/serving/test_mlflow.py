import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from blendwise import BlendClassifier, BlendRegressor
from blendwise.mlflow import load_model, log_model, save_model

# Requests go straight to this machine, whatever proxy the environment names.
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))
ROWS = [
    {"rooms": 3, "area": 71.5, "city": "Oslo", "built": "2001-05-17", "lift": True},
    {"rooms": None, "area": 40, "city": None, "built": None, "lift": None},
    {"rooms": 2.5, "area": None, "city": "Nowhere", "built": "1999-01-02", "lift": False},
]


@pytest.fixture(scope="module")
def homes():
    rng, rows = np.random.default_rng(0), 200
    X = pd.DataFrame(
        {
            "rooms": rng.integers(1, 6, rows),
            "area": rng.normal(70, 15, rows),
            "city": rng.choice(["Oslo", "Lima", "None"], rows),
            "built": pd.Timestamp("1990-01-01")
            + pd.to_timedelta(rng.integers(9000, size=rows), "D"),
            "lift": rng.random(rows) < 0.5,
        }
    )
    return X, 20 * X.rooms + X.area + 30 * (X.city == "None") + rng.normal(0, 9, rows)


@pytest.fixture(scope="module")
def regressor(homes):
    return BlendRegressor(["linear", "lightgbm"], cv=2, n_jobs=1).fit(*homes)


@pytest.fixture(scope="module")
def server(regressor, tmp_path_factory):
    """Posts JSON to `mlflow models serve`, and gives the predictions."""
    folder = tmp_path_factory.mktemp("served")
    save_model(regressor, folder / "model")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", str(folder / "model")]
    command += ["--host", "127.0.0.1", "--port", str(port), "--env-manager", "local"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def post(body):
        headers = {"Content-Type": "application/json"}
        url = f"http://127.0.0.1:{port}/invocations"
        with LOCAL.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as answer:
            return json.load(answer)["predictions"]

    with psutil.Popen(command, cwd=folder, env=os.environ | {"PATH": path}) as process:
        try:
            for _ in range(600):
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0 or process.poll() is not None:
                        break
                time.sleep(0.2)
            yield post
        finally:
            for each in [*process.children(recursive=True), process]:
                each.kill()


@pytest.mark.parametrize("rows", [ROWS, ROWS[:1], ROWS[1:2]], ids=["mixed", "whole", "gaps"])
@pytest.mark.parametrize("form", ["dataframe_records", "inputs"])
def test_an_http_answer_equals_predict(server, regressor, rows, form):
    assert server({form: rows}) == pytest.approx(regressor.predict(rows).tolist(), rel=1e-12)


def test_an_interval_is_a_parameter(server, regressor):
    answer = pd.DataFrame(server({"dataframe_records": ROWS, "params": {"interval": 0.8}}))
    np.testing.assert_allclose(answer[["lower", "upper"]], regressor.predict_interval(ROWS, 0.8))


def test_quantiles_are_a_parameter(server, regressor):
    answer = pd.DataFrame(server({"dataframe_records": ROWS, "params": {"quantiles": [0.1, 0.9]}}))
    expected = regressor.predict_quantile(ROWS, [0.1, 0.9])
    np.testing.assert_allclose(answer[["quantile_0.1", "quantile_0.9"]], expected)


def test_a_missing_column_is_named(server):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        server({"dataframe_records": [{"rooms": 3}]})
    with refusal.value as answer:
        assert (answer.code, "area" in answer.read().decode()) == (400, True)


def test_probabilities_are_a_parameter_and_the_training_frame_gets_through(homes, tmp_path):
    X, y = homes[0].astype({"city": "category"}), np.where(homes[1] > 140, "dear", "cheap")
    model = BlendClassifier(["linear"], cv=2, n_jobs=1).fit(X, y)
    save_model(model, tmp_path / "model")
    served = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    assert served.predict(X).tolist() == model.predict(X).tolist()
    answer = served.predict(X, params={"probabilities": True})
    np.testing.assert_allclose(answer[["proba_cheap", "proba_dear"]], model.predict_proba(X))


def test_a_saved_model_needs_only_the_light_requirements(regressor, tmp_path):
    save_model(regressor, tmp_path / "model")
    lines = (tmp_path / "model" / "requirements.txt").read_text().split()
    assert [line.partition("==")[0] for line in lines] == [
        "mlflow-skinny",
        "numba",
        "numpy",
        "pandas",
    ]
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["blendwise", "sklearn", "lightgbm", "scipy", "polars"]))
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model("model")
print(model.predict(pandas.DataFrame({ROWS[:1]!r}))[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(regressor.predict(ROWS[0])[0])


def test_a_logged_model_loads_by_its_uri(regressor, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    with mlflow.start_run():
        logged = log_model(regressor, name="prices")
    np.testing.assert_array_equal(
        load_model(logged.model_uri).predict(ROWS), regressor.predict(ROWS)
    )


def test_own_estimators_add_their_libraries_and_need_trust(regression, tmp_path):
    model = BlendRegressor([make_pipeline(SplineTransformer(), Ridge())], cv=2).fit(*regression)
    with pytest.warns(UserWarning, match="no array form"):
        save_model(model, tmp_path / "model")
    assert "scikit-learn==" in (tmp_path / "model" / "requirements.txt").read_text()
    with pytest.raises(ValueError, match="trusted"):
        load_model(tmp_path / "model")
    served = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    np.testing.assert_allclose(served.predict(regression[0]), model.predict(regression[0]))


def test_a_folder_that_holds_anything_is_left_alone(regressor, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not empty"):
        save_model(regressor, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
