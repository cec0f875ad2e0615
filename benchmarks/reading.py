"""Time and peak memory of reading a generated table, beside pandas.read_csv.

python benchmarks/reading.py [--rows 100000 1000000] [--cases pandas table batches] [--out FILE]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from protocol import save

# Each case runs in a new process, so that its peak memory is its own.
PROBE = """
import json, re, sys, time
{setup}
path = sys.argv[1]
start = time.perf_counter()
{call}
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps({{"seconds": round(seconds, 3), "peak_mb": peak // 1024}}))
"""
SETUP = """
from blendwise.runtime.columns import Column
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.source import ReadOptions
from blendwise.table.values.batches import Batches
from blendwise.table.values.reading import read_source

kinds = {f"{prefix}{i}": "number" for prefix in "xn" for i in range(4)}
kinds |= {"city": "text", "plan": "text", "joined": "date"}
columns = {name: Column(name, kind) for name, kind in kinds.items()}
"""
BATCHES = (
    SETUP,
    "for batch in Batches(open_source(path, ReadOptions()), columns, {}, ['id']): pass",
)
CASES = {
    "pandas": ("csv", "import pandas", "pandas.read_csv(path)"),
    "pandas-dates": ("csv", "import pandas", "pandas.read_csv(path, parse_dates=['joined'])"),
    "table": ("csv", SETUP, "read_source(open_source(path, ReadOptions()))"),
    "batches": ("csv", *BATCHES),
    "parquet-batches": ("parquet", *BATCHES),
    "jsonl-batches": ("jsonl", *BATCHES),
}
WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}


def customers(rows):
    random = np.random.default_rng(0)
    columns = {"id": np.arange(rows)}
    columns |= {f"x{i}": random.normal(50, 20, rows).round(4) for i in range(4)}
    columns |= {f"n{i}": random.integers(0, 10 ** (i + 1), rows) for i in range(4)}
    columns["city"] = pl.Series([f"Town {i}" for i in range(500)])[random.integers(0, 500, rows)]
    columns["plan"] = pl.Series(["basic", "plus", "family"])[random.integers(0, 3, rows)]
    columns["joined"] = np.datetime64("2015-01-01") + random.integers(0, 3000, rows)
    return pl.DataFrame(columns).with_columns(pl.when(pl.col("n1") > 4).then("x0"))


def measure(case, path, repeats):
    _, setup, call = CASES[case]
    command = [sys.executable, "-c", PROBE.format(setup=setup, call=call), path]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run["seconds"])[repeats // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for rows in arguments.rows:
            table = customers(rows)
            for case in arguments.cases:
                suffix = CASES[case][0]
                path = Path(folder, f"{rows}.{suffix}")
                if not path.exists():
                    getattr(table, WRITERS[suffix])(path)
                record = {"case": case, "rows": rows, **measure(case, path, arguments.repeats)}
                print(json.dumps(record), flush=True)
                if arguments.out:
                    save(arguments.out, record)


if __name__ == "__main__":
    main()
