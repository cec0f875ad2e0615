"""The protocol that every benchmark shares: tables, the test split, losses and saved results."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split


def tables(folder, names=None):
    """The entries of a folder's manifest.json, or only those named."""
    entries = json.loads((Path(folder) / "manifest.json").read_text())
    return [entry for entry in entries if not names or entry["name"] in names]


def split(folder, entry, seed=0):
    """X_train, X_test, y_train, y_test: a quarter for testing, stratified for classes."""
    X = pd.read_parquet(Path(folder) / entry["file"])
    y = X.pop(entry["target"])
    X = X.drop(columns=X.filter(regex=r"^fold_\d+$"))  # TabArena's splits are not features.
    stratify = None if entry["task"] == "regression" else y
    return train_test_split(X, y, test_size=0.25, random_state=seed, stratify=stratify)


def numeric(folder, rows, test_rows=20_000):
    """The folder's largest table as arrays of numbers, with a target of two classes."""
    entry = max(tables(folder), key=lambda entry: entry["rows"])
    X, _, y, _ = split(folder, entry)
    X = X.select_dtypes("number")
    X, y = X.fillna(X.median()).to_numpy(float), (y > y.median()).to_numpy(int)
    return X[:rows], X[-test_rows:], y[:rows], y[-test_rows:]


def loss(y, predictions, classes=None):
    """RMSE, or log loss when `classes` names the columns of `predictions`."""
    if classes is None:
        return float(root_mean_squared_error(y, predictions))
    codes = pd.Index(list(classes)).get_indexer(list(y))
    probabilities = np.asarray(predictions, dtype=float)
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return float(log_loss(codes, probabilities, labels=range(len(classes))))


def timed(call):
    """The result of `call` and the seconds it took."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def median_seconds(call, repeats):
    """The median time of `call`, after one call that warms it up."""
    call()
    return float(np.median([timed(call)[1] for _ in range(repeats)]))


def run_measured(command, folder):
    """A command's seconds and peak megabytes. A small launcher keeps this process's out of it."""
    launcher = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    arguments = [sys.executable, "-S", "-c", launcher, *map(str, command)]
    peak, seconds = timed(lambda: subprocess.check_output(arguments, cwd=folder))
    return seconds, float(peak)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(np.asarray(list(values), dtype=float)))))


def save(path, record):
    """Append one result at once, so that an interrupted run keeps what it measured."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        print(json.dumps(record), file=file)


def saved(path):
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [json.loads(line) for line in lines]
