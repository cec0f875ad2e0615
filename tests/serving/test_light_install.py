import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import blendwise
from blendwise import BlendClassifier, BlendRegressor, load
from blendwise.members.presets import MEMBERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCRIPT = """
import json, sys
sys.path.insert(0, sys.argv[1])
import blendwise
rows, calls = json.load(sys.stdin)
model = blendwise.load(sys.argv[2])
model.warm_up(rows[0])
some = {"explain": rows[:2]}
results = [getattr(model, name)(some.get(name, rows), *arguments) for name, *arguments in calls]
print(json.dumps([getattr(each, "values", each).tolist() for each in results]))
"""
CALLS = {
    BlendClassifier: [["predict"], ["transform"], ["predict_proba"], ["decision_function"]],
    BlendRegressor: [
        ["predict"],
        ["transform"],
        ["predict_interval", 0.8],
        ["predict_quantile", [0.1, 0.9]],
    ],
}


for calls in CALLS.values():
    calls.append(["explain"])


@pytest.fixture
def only_numpy(tmp_path):
    """A folder of packages that holds blendwise and NumPy alone."""
    folder, numpy = tmp_path / "packages", Path(np.__file__).parent
    folder.mkdir()
    for package in (Path(blendwise.__file__).parent, *numpy.parent.glob("numpy*")):
        (folder / package.name).symlink_to(package)
    return folder


@pytest.mark.parametrize("kind", CALLS)
def test_every_built_in_member_predicts_with_numpy_alone(kind, mixed, only_numpy, tmp_path):
    X, y = mixed
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if kind is BlendClassifier else y
    model = kind(list(MEMBERS), "mean", cv=0.3, refit=False, n_jobs=1).fit(X, y)
    assert list(model.weights_) == list(MEMBERS)
    model.save(tmp_path / "m.blend")
    # Enough rows that an installed Numba would be called in.
    rows = json.loads(X.to_json(orient="records", date_format="iso"))
    printed = subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", SCRIPT, only_numpy, tmp_path / "m.blend"],
        input=json.dumps([rows, CALLS[kind]]).encode(),
    )
    for (name, *arguments), answer in zip(CALLS[kind], json.loads(printed), strict=True):
        expected = getattr(model, name)(rows[:2] if name == "explain" else rows, *arguments)
        tolerance = 1e-5 if name == "explain" else 1e-9  # It runs networks in single precision.
        np.testing.assert_allclose(answer, getattr(expected, "values", expected), atol=tolerance)


def test_a_pickle_does_not_grow_with_use(regression, tmp_path):
    X, y = regression
    BlendRegressor(["lightgbm", "kernel", "knn"], "mean", cv=2).fit(X, y).save(tmp_path / "m.blend")
    model = load(tmp_path / "m.blend")
    fresh = pickle.dumps(model)
    model.warm_up(X[:1])
    used = pickle.dumps(model)
    assert len(used) == len(fresh) < 2 * (tmp_path / "m.blend").stat().st_size
    np.testing.assert_array_equal(pickle.loads(used).predict(X), model.predict(X))
