"""The default combiner against the best member and greedy selection; verdicts; intervals.

    python benchmarks/combiners.py TABLES

The default members are fitted once for each table, size and seed, and their predictions stored.
"""

import argparse
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import protocol

from blendwise import BlendClassifier, BlendRegressor, blend_predictions
from blendwise.combine.conformal import fit_intervals, fit_spread


def members_predictions(folder, entry, seed, rows):
    X, X_test, y, y_test = protocol.split(folder, entry, seed)
    blend = BlendRegressor if entry["task"] == "regression" else BlendClassifier
    model = blend(final_estimator="mean", random_state=seed).fit(X[:rows], y[:rows])
    members = model.named_estimators_
    method = "predict" if entry["task"] == "regression" else "predict_proba"
    held_out = {
        name: p for name, p in model.held_out_.predictions.items() if members[name] != "drop"
    }
    return {
        "held_out": held_out,
        "y": model.held_out_.y,
        "test": {name: getattr(members[name], method)(X_test) for name in held_out},
        "y_test": y_test.to_numpy(),
        "classes": getattr(model, "classes_", None),
    }


def assess(stored):
    classes, test, y_test = stored["classes"], stored["test"], stored["y_test"]
    blends = {
        name: blend_predictions(
            stored["held_out"], stored["y"], final_estimator=name, classes=classes
        )
        for name in ("auto", "greedy", "pool")
    }
    made = {
        n: b.predict(test) if classes is None else b.predict_proba(test) for n, b in blends.items()
    }
    losses = {name: protocol.loss(y_test, each, classes) for name, each in made.items()}
    verdict = blends["auto"].verdict_
    member = protocol.loss(y_test, test[verdict.best_member], classes)
    row = {f"{name} / member": loss / member for name, loss in losses.items()}
    row |= {
        "auto / greedy": losses["auto"] / losses["greedy"],
        "better": verdict.outcome == "better",
    }
    if classes is None:
        y, held_out = stored["y"], blends["auto"].predict(stored["held_out"])
        spread = fit_spread(y, held_out, weights=None)
        intervals = fit_intervals(spread, spread.locate(held_out), y, weights=None)
        low, high = intervals.interval(spread.locate(made["auto"]), coverage=0.9).T
        covered = ((low <= y_test) & (y_test <= high))[np.argsort(made["auto"])]
        row |= {
            "covered": covered.mean(),
            "worst tenth": min(t.mean() for t in np.array_split(covered, 10)),
        }
    return row


def main(options):
    results = []
    options.store.mkdir(parents=True, exist_ok=True)
    for entry in protocol.tables(options.folder, options.tables):
        for rows in (500, None):
            for seed in options.seeds:
                path = options.store / f"{entry['name']}-{rows or 'all'}-{seed}.pickle"
                if not path.exists():
                    path.write_bytes(
                        pickle.dumps(members_predictions(options.folder, entry, seed, rows))
                    )
                row = assess(pickle.loads(path.read_bytes()))
                results.append({"rows": str(rows or "all"), "table": entry["name"], **row})
    results = pd.DataFrame(results)
    ratios = [column for column in results if "/" in column]
    print(results.groupby(["rows", "table"]).mean().round(4).to_string())
    print(results.groupby("rows")[ratios].agg(protocol.geometric_mean).round(4).to_string())
    print(results[ratios].apply(protocol.geometric_mean).round(4).to_string())
    confirmed = results.loc[results["better"], "auto / member"] < 1
    print(f'"better" in {len(confirmed)} of {len(results)} fits; {confirmed.sum()} confirmed')


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--store", type=Path, default="benchmarks/results/predictions")
    main(parser.parse_args())
