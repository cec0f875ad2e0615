"""Estimators that record or misbehave on purpose. The first column of X numbers the rows."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

CALLS = []


def numbered(X):
    return np.column_stack([np.arange(len(X)), X])


class Spy(ClassifierMixin, BaseEstimator):
    def __init__(self, tag="spy"):
        self.tag = tag

    def fit(self, X, y, sample_weight=None):
        self.seen_, self.weights_ = np.asarray(X)[:, 0].astype(int), sample_weight
        self.model_ = LogisticRegression().fit(np.asarray(X)[:, 1:], y, sample_weight)
        self.classes_ = self.model_.classes_
        CALLS.append(("fit", self, self.seen_))
        return self

    def predict_proba(self, X):
        CALLS.append(("predict", self, np.asarray(X)[:, 0].astype(int)))
        return self.model_.predict_proba(np.asarray(X)[:, 1:])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def splits_seen():
    """(training rows, predicted rows) for each prediction that a spy made."""
    return [(spy.seen_, rows) for kind, spy, rows in CALLS if kind == "predict"]


class Faulty(ClassifierMixin, BaseEstimator):
    """Misbehaves in the given way: always, or only until the file `once` exists."""

    def __init__(self, fault="", once=None, log=None, seconds=0.0, n_jobs=None):
        self.fault = fault
        self.once = once
        self.log = log
        self.seconds = seconds
        self.n_jobs = n_jobs

    def _due(self):
        try:
            return self.once is None or Path(self.once).touch(exist_ok=False) is None
        except FileExistsError:
            return False

    def fit(self, X, y):
        started = time.time()
        if self.fault == "raise":
            raise RuntimeError("no luck")
        if self.fault == "memory" and self._due():
            raise MemoryError
        if self.fault == "die" and self._due():
            os._exit(1)
        time.sleep(self.seconds)
        self.model_ = LogisticRegression().fit(X[:, :6], y)
        self.classes_ = self.model_.classes_
        if self.log:
            threads = max(self.n_jobs or 1, *(pool["num_threads"] for pool in threadpool_info()))
            with open(self.log, "a") as file:
                print(os.getpid(), started, time.time(), threads, repr(float(X.sum())), file=file)
        return self

    def predict_proba(self, X):
        chances = self.model_.predict_proba(X[:, :6])
        if self.fault == "nan":
            chances[0] = np.nan
        return chances

    def predict(self, X):
        return self.model_.predict(X[:, :6])


def logged(path):
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [[float(word) for word in line.split()] for line in lines]
