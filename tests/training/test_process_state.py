"""A fit leaves the thread limits, the warning filters and joblib as it found them."""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info, threadpool_limits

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


class Unfiltered(RandomForestClassifier):
    """Finds the warning filters as a forest in another thread can leave them for a moment."""

    def fit(self, X, y):
        warnings.resetwarnings()
        warnings.warn("worth knowing", stacklevel=1)
        return super().fit(X, y)


def test_a_forest_that_finds_no_warning_filters_does_not_complain(binary):
    with warnings.catch_warnings(record=True) as caught:
        filters = list(warnings.filters)
        BlendClassifier([Unfiltered(3), LogisticRegression()], n_jobs=1).fit(*binary)
        assert warnings.filters == filters
    assert {str(each.message) for each in caught} == {"worth knowing"}


def process_state():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return blas, warnings.showwarning, list(warnings.filters)


def test_fits_that_overlap_in_threads_leave_the_process_as_it_was(binary):
    """The first to start is the first to end, which undoes plain context managers."""
    started = [threading.Event(), threading.Event()]
    may_end = [threading.Event(), threading.Event()]
    seen = []

    def fit(turn):
        class Waits(LogisticRegression):
            def fit(self, X, y):
                started[turn].set()
                assert may_end[turn].wait(60)
                seen.extend(process_state()[0])
                return super().fit(X, y)

        BlendClassifier([Waits()], cv=2, n_jobs=1).fit(*binary)

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before, fits = process_state(), []
        for turn in (0, 1):
            fits.append(pool.submit(fit, turn))
            assert started[turn].wait(60)
        for turn in (0, 1):
            may_end[turn].set()
            fits[turn].result()
        assert process_state() == before
    assert set(seen) == {1}
