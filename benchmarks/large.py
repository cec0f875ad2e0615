"""Default fits of generated tables that are long, wide, or rich in classes, levels or text.

    python benchmarks/large.py FOLDER [CASE ...]

The tables are written to FOLDER as Parquet, once. Each fit runs in a process of its own, which
reads the file, so that its seconds and peak memory include the reading. Results are saved as they
come. The cases are `million` and `ten_million`, without a time limit, and the others with one.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import protocol

from blendwise import BlendClassifier

OUT = "benchmarks/results/large.jsonl"
CHUNK_ROWS = 500_000
TEST_SEED = 10**6


def drawn_classes(rng, scores):
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def drawn_flags(rng, log_odds):
    return (log_odds + rng.logistic(size=len(log_odds)) > 0).astype(int)


def labels(prefix, codes):
    return prefix + pl.Series(codes).cast(pl.String)


def mixed(rng, rows):
    """20 columns: 10 measurements, 3 counts, 5 categories of 3 to 20,000 levels, a flag, a date."""
    truth = np.random.default_rng(0)
    x = rng.normal(size=(10, rows))
    counts = rng.poisson([[1], [5], [30]], size=(3, rows))
    sizes = (3, 12, 50, 1000, 20_000)
    codes = [(size * rng.random(rows) ** 2).astype(int) for size in sizes]
    effects = [truth.normal(size=size)[each] for size, each in zip(sizes, codes, strict=True)]
    flag, day = rng.random(rows) < 0.3, rng.integers(18_000, 19_500, rows)
    log_odds = (
        x[0]
        + np.sin(2 * x[1]) * x[2]
        + 0.5 * np.abs(x[3] - x[4])
        + 0.5 * x[5] * effects[1]
        + 0.4 * sum(effects)
        + flag * (counts[1] - 5) / 3
        + 0.5 * (day % 7 < 2)
    )
    x[6], x[7, rng.random(rows) < 0.1] = np.exp(x[6]), np.nan
    return pl.DataFrame(
        {
            **{f"x{i}": pl.Series(each, nan_to_null=True) for i, each in enumerate(x)},
            **{f"count{i}": each for i, each in enumerate(counts)},
            **{f"kind{i}": labels("k", each) for i, each in enumerate(codes)},
            "flag": flag,
            "day": pl.Series(day, dtype=pl.Int32).cast(pl.Date),
            "y": drawn_flags(rng, log_odds),
        }
    )


def wide(rng, rows):
    """5,000 measurements, of which 20 matter."""
    x = rng.normal(size=(rows, 5000))
    log_odds = x[:, ::250].sum(axis=1) / 2 + x[:, 0] * x[:, 250]
    return pl.DataFrame(x).with_columns(y=drawn_flags(rng, log_odds))


def classes(rng, rows):
    """200 classes and 30 measurements."""
    x = rng.normal(size=(rows, 30))
    scores = np.tanh(x) @ np.random.default_rng(0).normal(size=(30, 200))
    return pl.DataFrame(x).with_columns(y=drawn_classes(rng, scores))


def levels(rng, rows):
    """40 categories of 5,000 levels each."""
    codes = (5000 * rng.random((40, rows)) ** 3).astype(int)
    log_odds = np.random.default_rng(0).normal(size=5000)[codes[:8]].sum(axis=0) / 2
    columns = {f"kind{i}": labels("k", each) for i, each in enumerate(codes)}
    return pl.DataFrame(columns).with_columns(y=drawn_flags(rng, log_odds))


def texts(rng, rows):
    """20 columns of 12 words each, from a vocabulary of 5,000."""
    codes = (5000 * rng.random((20, 12, rows)) ** 3).astype(int)
    log_odds = np.random.default_rng(0).normal(size=5000)[codes[0]].sum(axis=0) / 2
    columns = {
        f"text{i}": pl.concat_str([labels("w", each) for each in words], separator=" ")
        for i, words in enumerate(codes)
    }
    return pl.select(**columns, y=drawn_flags(rng, log_odds))


@dataclass(frozen=True)
class Case:
    make: Callable[[np.random.Generator, int], pl.DataFrame]
    rows: int
    test_rows: int
    time_limit: float | None


CASES = {
    "million": Case(mixed, 10**6, 500_000, None),
    "ten_million": Case(mixed, 10**7, 500_000, None),
    "long": Case(mixed, 10**6, 500_000, 30),
    "wide": Case(wide, 2000, 2000, 30),
    "classes": Case(classes, 50_000, 20_000, 30),
    "levels": Case(levels, 200_000, 50_000, 30),
    "texts": Case(texts, 20_000, 5000, 30),
}


def table_path(folder, case):
    return folder / f"{case.make.__name__}_{case.rows}.parquet"


def write_table(folder, case):
    """A longer table begins with the rows of a shorter one."""
    if not table_path(folder, case).exists():
        starts = range(0, case.rows, CHUNK_ROWS)
        chunks = [
            case.make(np.random.default_rng([1, start]), min(CHUNK_ROWS, case.rows - start))
            for start in starts
        ]
        pl.concat(chunks).write_parquet(table_path(folder, case))


def measure(folder, case, n_jobs):
    started, cpu = time.perf_counter(), time.process_time()
    table = pl.read_parquet(table_path(folder, case))
    model = BlendClassifier(time_limit=case.time_limit, n_jobs=n_jobs)
    fit_seconds = protocol.timed(lambda: model.fit(table.drop("y"), table["y"]))[1]
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    test = case.make(np.random.default_rng(TEST_SEED), case.test_rows)
    return {
        "seconds": round(seconds, 1),
        "fit_seconds": round(fit_seconds, 1),
        "cpu_seconds": round(cpu, 1),
        "peak_gb": round(peak / 1e9, 2),
        "test_loss": protocol.loss(test["y"], model.predict_proba(test.drop("y")), model.classes_),
        "reported_loss": model.leaderboard_["blend"].score,
        "weights": {name: round(weight, 2) for name, weight in model.weights_.items()},
    }


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.cases or CASES:
        case = CASES[name]
        in_new_process(write_table, options.folder, case)
        record = {"case": name, "rows": case.rows, "time_limit": case.time_limit}
        record |= in_new_process(measure, options.folder, case, options.jobs)
        protocol.save(OUT, record)
        print(record, flush=True)
