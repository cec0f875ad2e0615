"""Test loss, fit time and prediction time of the presets and their peers, on a folder of tables.

    python benchmarks/accuracy.py TABLES --autogluon-python /path/to/its/python
    python benchmarks/accuracy.py TABLES --tools earlier default --earlier-python /path/to/python

"earlier" is the default preset of another release of blendwise, in an environment of its own.
Ratios are to the first of the tools.

Each fit runs alone in a new process. Results that are already saved are not measured again.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd
import protocol

TOOLS = ["autogluon", "lightgbm", "fast", "default", "autogluon_best", "best", "earlier"]
MEASURES = ["loss", "fit_s", "dict_ms", "frame_ms", "batch_s"]


def measure(options):
    done = {(r["table"], r["tool"], r["seed"]) for r in protocol.saved(options.out)}
    script = Path(__file__).with_name("one_fit.py")
    pythons = {
        "autogluon": options.autogluon_python,
        "autogluon_best": options.autogluon_python,
        "earlier": options.earlier_python,
    }
    for entry in protocol.tables(options.folder, options.tables):
        for seed in options.seeds:
            for tool in options.tools:
                if (entry["name"], tool, seed) not in done:
                    python = pythons.get(tool, sys.executable)
                    arguments = [options.folder, entry["name"], tool, str(seed), options.out]
                    subprocess.run([python, script, *arguments], check=True)


def show(path, peer):
    results = pd.DataFrame(protocol.saved(path)).set_index(["tool", "table", "seed"])[MEASURES]
    tools = set(results.index.get_level_values("tool"))
    print(results.unstack("tool").to_string(float_format="{:.5g}".format))
    for tool in sorted(tools - {peer}):
        ratios = (results.loc[tool] / results.loc[peer]).dropna()
        ratios.loc[("geometric mean", ""), :] = ratios.apply(protocol.geometric_mean)
        print(f"\n{tool} / {peer}\n{ratios.to_string(float_format='{:.4f}'.format)}")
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
    parser.add_argument("--earlier-python", default=sys.executable)
    parser.add_argument("--out", default="benchmarks/results/accuracy.jsonl")
    options = parser.parse_args()
    measure(options)
    show(options.out, peer=options.tools[0])
