import subprocess
import sys

from sklearn.naive_bayes import GaussianNB

from blendwise import BlendClassifier
from blendwise.training.process_state import EMPTY_FILTERS_COMPLAINT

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


def test_a_fit_that_fails_on_the_emptied_warning_filters_is_tried_again(binary):
    """With warnings as errors, a forest raises this when another thread's tree is in its way."""
    complaints = [UserWarning(EMPTY_FILTERS_COMPLAINT)]

    class Unlucky(GaussianNB):
        def fit(self, X, y):
            if complaints:
                raise complaints.pop()
            return super().fit(X, y)

    assert BlendClassifier([Unlucky()], cv=2, n_jobs=1).fit(*binary).failures_ == {}
    assert not complaints
