"""Test loss, fit time and prediction time of the presets and their peers, on a folder of tables.

    python benchmarks/accuracy.py TABLES --autogluon-python /path/to/its/python

Each fit runs alone in a new process. Results that are already saved are not measured again.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd
import protocol

TOOLS = ["autogluon", "lightgbm", "fast", "default", "autogluon_best", "best"]
MEASURES = ["loss", "fit_s", "row_ms", "batch_s"]


def measure(options):
    done = {(r["table"], r["tool"], r["seed"]) for r in protocol.saved(options.out)}
    script = Path(__file__).with_name("one_fit.py")
    for entry in protocol.tables(options.folder, options.tables):
        for seed in options.seeds:
            for tool in options.tools:
                if (entry["name"], tool, seed) not in done:
                    python = options.autogluon_python if "autogluon" in tool else sys.executable
                    arguments = [options.folder, entry["name"], tool, str(seed), options.out]
                    subprocess.run([python, script, *arguments], check=True)


def show(path):
    results = pd.DataFrame(protocol.saved(path)).set_index(["tool", "table", "seed"])[MEASURES]
    tools = set(results.index.get_level_values("tool"))
    print(results.unstack("tool")[["loss", "fit_s"]].to_string(float_format="{:.5g}".format))
    for tool in sorted(tools - {"autogluon"}) if "autogluon" in tools else ():
        ratios = (results.loc[tool] / results.loc["autogluon"]).dropna()
        ratios.loc[("geometric mean", ""), :] = ratios.apply(protocol.geometric_mean)
        print(f"\n{tool} / autogluon\n{ratios.to_string(float_format='{:.4f}'.format)}")
    if {"best", "autogluon", "autogluon_best"} <= tools:
        losses = results["loss"].unstack("tool").dropna(subset=["best", "autogluon_best"])
        ratios = losses["best"] / losses[["autogluon", "autogluon_best"]].min(axis=1)
        print(f"\nbest / the better AutoGluon preset\n{ratios.round(4).to_string()}")
        print(f"geometric mean {protocol.geometric_mean(ratios):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--tools", nargs="*", choices=TOOLS, default=TOOLS[:4])
    parser.add_argument("--seeds", nargs="*", type=int, default=[0])
    parser.add_argument("--autogluon-python", default=sys.executable)
    parser.add_argument("--out", default="benchmarks/results/accuracy.jsonl")
    options = parser.parse_args()
    measure(options)
    show(options.out)
