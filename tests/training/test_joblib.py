import subprocess
import sys

SCRIPT = """
import joblib, numpy as np
from blendwise import BlendRegressor
X = np.random.default_rng(0).random((60, 2))
BlendRegressor(["linear"], cv=2).fit(X, X.sum(axis=1))
shared = np.ones(500_000)  # Large enough for joblib to map it from a file.
print(*joblib.Parallel(2)(joblib.delayed(len)(shared) for _ in range(2)))
"""


def test_the_users_own_joblib_work_is_undisturbed_by_a_fit():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("500000 500000\n", "")
