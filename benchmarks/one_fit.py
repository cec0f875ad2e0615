"""Fit one tool on one table in a process of its own, and save the result. Run by accuracy.py."""

import resource
import sys
import tempfile
from functools import partial

import pandas as pd
import protocol

BATCH_ROWS = 20_000


def autogluon(X, y, task, **options):
    from autogluon.tabular import TabularPredictor

    folder = tempfile.TemporaryDirectory()
    metric = "root_mean_squared_error" if task == "regression" else "log_loss"
    model = TabularPredictor(
        y.name, problem_type=task, eval_metric=metric, path=folder.name, verbosity=1
    )
    _, seconds = protocol.timed(lambda: model.fit(X.join(y), **options))
    model.persist()
    notes = {"models": model.model_names(), "folder": folder}
    if task == "regression":
        return model.predict, None, seconds, notes
    return model.predict_proba, model.class_labels, seconds, notes


def fitted(model, X, y, task):
    _, seconds = protocol.timed(lambda: model.fit(X, y))
    notes = {"models": getattr(model, "weights_", None)}
    if task == "regression":
        return model.predict, None, seconds, notes
    return model.predict_proba, model.classes_, seconds, notes


def lightgbm(X, y, task):
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    def prepare(frame):
        text = frame.select_dtypes(exclude=["number", "bool"]).columns
        frame = frame.astype(dict.fromkeys(text, "category"))
        return frame.set_axis([f"c{i}" for i in range(frame.shape[1])], axis=1)

    booster = (LGBMRegressor if task == "regression" else LGBMClassifier)(verbose=-1)
    return fitted(make_pipeline(FunctionTransformer(prepare), booster), X, y, task)


def blendwise(X, y, task, **options):
    from blendwise import BlendClassifier, BlendRegressor

    return fitted(
        (BlendRegressor if task == "regression" else BlendClassifier)(**options), X, y, task
    )


TOOLS = {
    "autogluon": partial(autogluon, time_limit=150),
    "autogluon_best": partial(autogluon, presets="best_quality_v150", time_limit=300),
    "lightgbm": lightgbm,
    "fast": partial(blendwise, estimators="fast"),
    "default": blendwise,
    "earlier": blendwise,
    "best": partial(blendwise, estimators="best", time_limit=150),
}


def main(folder, name, tool, seed, out):
    [entry] = protocol.tables(folder, [name])
    X, X_test, y, y_test = protocol.split(folder, entry, int(seed))
    predict, classes, seconds, notes = TOOLS[tool](X, y, entry["task"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    batch = X_test.sample(BATCH_ROWS, replace=True, random_state=0, ignore_index=True)
    frame = X_test.iloc[:1]
    # A tool that takes no dict is timed with the frame that its user must make of one.
    [row] = frame.to_dict("records")
    takes_dict = tool in ("fast", "default", "best", "earlier")
    batch_repeats, row_repeats = (1, 3) if tool == "autogluon_best" else (5, 51)

    def from_dict():
        return predict(row if takes_dict else pd.DataFrame([row]))

    record = {
        "table": name,
        "tool": tool,
        "seed": int(seed),
        "loss": protocol.loss(y_test, predict(X_test), classes),
        "fit_s": seconds,
        "batch_s": protocol.median_seconds(lambda: predict(batch), batch_repeats),
        "dict_ms": 1000 * protocol.median_seconds(from_dict, row_repeats),
        "frame_ms": 1000 * protocol.median_seconds(lambda: predict(frame), row_repeats),
        "peak_mb": peak,
        "models": notes["models"],
    }
    protocol.save(out, record)


if __name__ == "__main__":
    main(*sys.argv[1:])
