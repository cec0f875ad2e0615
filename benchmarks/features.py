"""Seconds for every public method and command, on generated tables that nothing was tuned on.

python benchmarks/features.py            # five tables, then the Markdown table of paths
python benchmarks/features.py wide text  # only these; "million" is run only if it is named
python benchmarks/features.py --show     # the table of the saved results
"""

import compileall
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import protocol
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import blendwise
import blendwise.mlflow
from blendwise import BlendClassifier, BlendRegressor, blend_predictions, compare, load, read_table

RESULTS = Path("benchmarks/results/features.jsonl").resolve()
EXPLAINED_ROWS, QUANTILES = 10, [0.1, 0.5, 0.9]
# A call that is quicker than this is repeated, and its median counts.
QUICK_SECONDS, REPEATS = 0.02, 5
BOTH, ESTIMATOR = "Estimator / loaded model", "Estimator and functions"
COMMANDS, PEERS = "Commands", "blendwise / a peer"
EARLY_CALLS = """
import blendwise, pickle, time
model, rows, seconds = blendwise.load("model.blend"), pickle.load(open("rows.pickle", "rb")), []
for _ in range(20):
    start = time.perf_counter()
    model.predict(rows)
    seconds.append(time.perf_counter() - start)
print(max(seconds))
"""


@dataclass(frozen=True)
class Shape:
    """A table of so many numbers, a category and texts. Without classes, its target is a number."""

    title: str
    rows: int
    numbers: int = 10
    texts: int = 0
    classes: int = 0


SHAPES = {
    "small": Shape("100 rows", 100),
    "long": Shape("100,000 rows", 100_000),
    "wide": Shape("500 columns", 2000, numbers=499, classes=2),
    "text": Shape("Two texts", 5000, texts=2, classes=2),
    "classes": Shape("50 classes", 5000, numbers=20, classes=50),
    "million": Shape("1,000,000 rows", 1_000_000),
}


def generated(shape):
    rng, rows = np.random.default_rng(0), shape.rows
    values = rng.normal(size=(rows, shape.numbers)).round(4)
    scores = np.sin(values[:, :10]) @ rng.normal(size=(10, max(shape.classes, 1)))
    scores += values[:, :1] * values[:, 1:2] + rng.normal(size=scores.shape) / 2
    X = pd.DataFrame(values).add_prefix("x")
    X["city"] = [f"city {number}" for number in rng.integers(30, size=rows)]
    for text in range(shape.texts):
        # 60 of 20,000 words, some far commoner than others. Each moves the scores a little.
        letters = rng.choice(list("abcdefghiklmnoprstuw"), (20_000, 6))
        vocabulary = np.array(["".join(word) for word in letters])
        words = rng.zipf(1.2, (rows, 60)) % len(vocabulary)
        X[f"text{text}"] = [" ".join(row) for row in vocabulary[words]]
        scores += rng.normal(0, 0.2, (len(vocabulary), scores.shape[1]))[words].sum(axis=1)
    return X, scores.argmax(axis=1) if shape.classes else scores[:, 0]


def seconds(call):
    taken = protocol.timed(call)[1]
    return taken if taken > QUICK_SECONDS else protocol.median_seconds(call, REPEATS)


def python(*words, **variables):
    """Run Python in a new process, with further environment variables, and give its output."""
    command, environment = [sys.executable, *words], os.environ | variables
    done = subprocess.run(command, env=environment, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(words, **variables):
    return protocol.timed(lambda: python("-m", "blendwise", *words.split(), **variables))[1]


def prediction_paths(model, X, y):
    """Each path is a section, a name, and the seconds of one side or two."""
    yield ESTIMATOR, "`fit`", seconds(lambda: model.fit(X, y))
    yield ESTIMATOR, "`save`", seconds(lambda: model.save("model.blend"))
    loaded, row = load("model.blend"), X[:1].to_dict("records")[0]
    loaded.warm_up(row)
    model.predictor_.warm_up(row)
    yield BOTH, "`predict`", *(seconds(partial(each.predict, X)) for each in (model, loaded))
    yield COMMANDS, "`predict`", command("predict model.blend table.csv --out out.csv")


def method_paths(model, X, y):
    loaded, row = load("model.blend"), X[:1].to_dict("records")[0]
    calls = {
        "`predict`, one dict": lambda each: each.predict(row),
        "`predict`, a frame of one row": lambda each: each.predict(X[:1]),
        "`transform`": lambda each: each.transform(X),
    }
    if loaded.classes:
        calls["`predict_proba`"] = lambda each: each.predict_proba(X)
        calls["`decision_function`"] = lambda each: each.decision_function(X)
    else:
        calls["`predict_interval`"] = lambda each: each.predict_interval(X)
        calls["`predict_quantile`"] = lambda each: each.predict_quantile(X, QUANTILES)
    calls[f"`explain`, {EXPLAINED_ROWS} rows"] = lambda each: each.explain(X[:EXPLAINED_ROWS])
    loaded.warm_up(row)
    loaded.explain(row)  # This compiles what `explain` needs.
    for name, call in calls.items():
        yield BOTH, name, *(seconds(partial(call, each)) for each in (model, loaded))


def function_paths(model, X, y):
    held_out, classes = model.held_out_, getattr(model, "classes_", None)
    calls = {
        "`score`": lambda: model.score(X, y),
        "`evaluate`": lambda: model.evaluate(X, y),
        "`evaluate(by=)`, 30 subgroups": lambda: model.evaluate(X, y, by=X["city"]),
        "`importance`": lambda: model.importance(X, y),
        "`report`": lambda: model.report("report.html"),
        "`load`": lambda: load("model.blend"),
        "`blend_predictions`": partial(
            blend_predictions, held_out.predictions, held_out.y, classes=classes
        ),
        '`compare`, "fast"': lambda: compare(type(model)("fast"), X, y),
        "`mlflow.save_model`": lambda: blendwise.mlflow.save_model(
            model, tempfile.mkdtemp(dir=".")
        ),
    }
    for name, call in calls.items():
        yield ESTIMATOR, name, seconds(call)

    import mlflow.pyfunc

    blendwise.mlflow.save_model(model, "mlflow")
    yield ESTIMATOR, "`mlflow.load_model`", seconds(lambda: blendwise.mlflow.load_model("mlflow"))
    served = mlflow.pyfunc.load_model("mlflow")
    yield ESTIMATOR, "MLflow's `predict`, 100 rows", seconds(lambda: served.predict(X[:100]))

    Path("rows.pickle").write_bytes(pickle.dumps(X[:100].to_dict("records")))
    slowest = float(python("-c", EARLY_CALLS, NUMBA_CACHE_DIR="empty"))
    yield ESTIMATOR, "A new installation's slowest of 20 calls on 100 rows", slowest


def command_paths(model, X, y):
    X[:EXPLAINED_ROWS].to_csv("few.csv", index=False)
    X.assign(id=range(len(X))).to_csv("new.csv", index=False)
    pd.DataFrame({"id": range(len(X)), "y": y[0]}).to_csv("sample.csv", index=False)
    task = "classification" if isinstance(model, BlendClassifier) else "regression"
    target, predict = f"--target y --id id --task {task}", "predict model.blend --out out.csv"
    commands = {
        "`predict --submission`": f"{predict} new.csv --submission sample.csv",
        f"`predict`, {EXPLAINED_ROWS} rows": f"{predict} few.csv",
        f"`predict --reasons`, {EXPLAINED_ROWS} rows": f"{predict} few.csv --reasons 3",
        "`evaluate`": "evaluate model.blend table.csv --target y",
        "`evaluate --by`": "evaluate model.blend table.csv --target y --by city",
        "`report`": "report model.blend",
        "`fit --preset fast`": f"fit table.csv {target} --preset fast --out b --oof-out oof.csv",
        "`compare --preset fast`": f"compare table.csv {target} --preset fast",
        "`combine`": f"combine oof.csv --truth table.csv {target}",
    }
    if task == "regression":
        more = "--interval 0.9 --quantile 0.1,0.9"
        commands["`predict --interval --quantile`"] = f"{predict} table.csv {more}"
    for name, words in commands.items():
        yield COMMANDS, name, command(words)
    cold = command(f"{predict} table.csv", NUMBA_CACHE_DIR="also_empty")
    yield COMMANDS, "`predict` in a new installation", cold
    if len(X) == SHAPES["small"].rows:  # It reads no table.
        yield COMMANDS, "`demo`", command("demo")


def peer_paths(model, X, y):
    """Both sides stack the same two pipelines on 3 folds, and may use all cores."""
    texts = [(TfidfVectorizer(max_features=2000), name) for name in X.filter(like="text")]
    cities = (OneHotEncoder(handle_unknown="ignore"), ["city"])
    columns = make_column_transformer(cities, *texts, remainder="passthrough")
    trees = {"n_estimators": 20, "min_samples_leaf": 5, "max_features": "sqrt", "random_state": 0}
    if isinstance(model, BlendClassifier):
        stack, line = ensemble.StackingClassifier, linear_model.LogisticRegression()
        forest = ensemble.ExtraTreesClassifier(**trees)
    else:
        stack, line = ensemble.StackingRegressor, linear_model.Ridge()
        forest = ensemble.ExtraTreesRegressor(**trees)
    members = [("line", make_pipeline(columns, line)), ("forest", make_pipeline(columns, forest))]
    sides = type(model)(members, line, cv=3), stack(members, line, cv=3, n_jobs=-1)
    fits = [seconds(partial(each.fit, X, y)) for each in sides]
    yield PEERS, "`fit` of a stack / scikit-learn's", *fits
    sides[0].predictor_.warm_up(X[:1])
    calls = {
        "Its `predict`": lambda each: each.predict(X),
        "Its `predict`, a frame of one row": lambda each: each.predict(X[:1]),
    }
    for name, call in calls.items():
        yield PEERS, name, *(seconds(partial(call, each)) for each in sides)
    readers = (seconds(partial(read, "table.csv")) for read in (read_table, pd.read_csv))
    yield PEERS, "`read_table` / `pandas.read_csv`", *readers


def measure(name):
    shape = SHAPES[name]
    X, y = generated(shape)
    model = BlendClassifier() if shape.classes else BlendRegressor()
    others = [] if name == "million" else [method_paths, function_paths, command_paths, peer_paths]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        X.assign(id=range(len(X)), y=y).to_csv("table.csv", index=False)
        for paths in (prediction_paths, *others):
            for section, path, *sides in paths(model, X, y):
                record = {"table": name, "section": section, "path": path, "seconds": sides}
                protocol.save(RESULTS, record)
                print(name, section, path, cell(record), sep="\t", file=sys.stderr, flush=True)


def cell(record):
    """Two digits of each time, in bold where a peer is quicker."""
    sides = record["seconds"]
    digits = partial(np.format_float_positional, precision=2, fractional=False, trim="-")
    text = " / ".join(map(digits, sides))
    return f"**{text}**" if record["section"] == PEERS and sides[0] > sides[1] else text


def markdown(records):
    """The latest time of each path on each table."""
    cells = {(each["section"], each["path"], each["table"]): cell(each) for each in records}
    tables = [name for name in SHAPES if any(key[2] == name for key in cells)]
    lines = [["Seconds", *(SHAPES[name].title for name in tables)], ["---"] * (1 + len(tables))]
    for section in (BOTH, ESTIMATOR, COMMANDS, PEERS):
        lines.append([f"**{section}**", *[""] * len(tables)])
        for path in dict.fromkeys(key[1] for key in cells if key[0] == section):
            lines.append([path, *(cells.get((section, path, name), "") for name in tables)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or [name for name in SHAPES if name != "million"]
    # As pip does. Without bytecode, each command would first compile the package's source.
    compileall.compile_dir(blendwise.__path__[0], quiet=1)
    for name in names if names != ["--show"] else ():
        measure(name)
    print(markdown(protocol.saved(RESULTS)))
