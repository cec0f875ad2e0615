"""Seconds for every feature, through each interface, on generated tables of awkward shapes.

python benchmarks/features.py [SHAPE ...]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import protocol
from scipy import sparse

from blendwise import BlendClassifier, BlendRegressor, blend_predictions, compare, load

# Rows, columns and classes.
SHAPES = {
    "100 rows": (100, 10, 0),
    "1,000,000 rows": (1_000_000, 10, 0),
    "2,000 columns": (2000, 2000, 2),
    "100 classes": (5000, 20, 100),
    "sparse text": (10_000, 50_000, 2),
}


def generated(rows, columns, classes):
    rng = np.random.default_rng(0)
    if columns > 10_000:
        words = rng.zipf(1.2, (rows, 80)) % columns
        X = sparse.csr_matrix(
            (np.ones(words.size), words.ravel(), np.arange(rows + 1) * 80), (rows, columns)
        )
        X.sum_duplicates()
        X = X.sign()
        scores = X @ rng.normal(size=columns)
        return X, scores > np.median(scores)
    values = rng.normal(size=(rows, columns)).round(4)
    scores = np.sin(values[:, :10]) @ rng.normal(size=(10, max(classes, 1)))
    scores += values[:, :1] * values[:, 1:2] + rng.normal(size=scores.shape) / 2
    X = pl.DataFrame(values).with_columns(
        city=pl.Series(rng.integers(30, size=rows)).cast(str) + "th"
    )
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


def steps(X, y, classes, folder):
    model, path = (BlendClassifier if classes else BlendRegressor)(), folder / "m.blend"
    yield "fit", lambda: model.fit(X, y)
    yield "predict, first call", lambda: model.predict(X)
    yield "predict", lambda: model.predict(X)
    yield "transform", lambda: model.transform(X)
    yield "evaluate", lambda: model.evaluate(X, y)
    if not classes:
        yield "predict_interval", lambda: model.predict_interval(X)
    if not sparse.issparse(X):
        yield "importance", lambda: model.importance(X, y)
    yield (
        "blend_predictions",
        lambda: blend_predictions(
            model.held_out_.predictions, model.held_out_.y, classes=getattr(model, "classes_", None)
        ),
    )
    yield "compare (fast)", lambda: compare(type(model)("fast"), X, y)
    yield "report", lambda: model.report(folder / "report.html")
    yield "save", lambda: model.save(path)
    yield "load", lambda: load(path)
    loaded, row = load(path), X[:1] if sparse.issparse(X) else X.row(0, named=True)
    yield "loaded: predict", lambda: loaded.predict(X)
    yield "loaded: one row, 1,000 times", lambda: [loaded.predict(row) for _ in range(1000)]
    if not sparse.issparse(X):
        X.with_columns(y=y).write_csv(folder / "t.csv")
        task = "classification" if classes else "regression"
        commands = {
            "fit (fast)": f"fit t.csv --target y --task {task} --preset fast --oof-out o.csv",
            "predict": "predict m.blend t.csv --out p.csv",
            "evaluate": "evaluate m.blend t.csv --target y",
            "combine": f"combine o.csv --truth t.csv --target y --task {task}",
            "report": "report m.blend --out r.html",
        }
        for name, words in commands.items():
            command = [sys.executable, "-m", "blendwise", *words.split()]
            yield f"command: {name}", lambda command=command: protocol.run_measured(command, folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for shape in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            for step, call in steps(*generated(*SHAPES[shape]), SHAPES[shape][2], Path(folder)):
                record = {
                    "shape": shape,
                    "step": step,
                    "seconds": round(protocol.timed(call)[1], 4),
                }
                protocol.save("benchmarks/results/features.jsonl", record)
                print(*record.values(), sep="\t", flush=True)
