import contextlib
import io
import json
import shlex
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from blendwise.cli import main

QUICK = "--members linear --folds 2"


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))

    @property
    def table(self):
        return pl.read_csv(self.out.encode(), infer_schema=False)


def call(line):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(shlex.split(line))
    return Ended(status, out.getvalue(), err.getvalue())


def succeed(line):
    ended = call(line)
    assert ended.status == 0, ended.err
    return ended


@pytest.fixture
def run():
    """Run a command that must succeed."""
    return succeed


@pytest.fixture
def fit():
    """Run `fit` with the quickest member."""
    return lambda arguments: succeed(f"fit {arguments} {QUICK}")


@pytest.fixture
def refusal():
    """Run a command that must exit 2 with one message, and give that."""

    def refusal(line):
        ended = call(line)
        assert (ended.status, len(ended.err.splitlines())) == (2, 1), ended.err
        return ended.err

    return refusal


@pytest.fixture(scope="session")
def customers():
    rng, rows = np.random.default_rng(0), 160
    age, city = rng.normal(40, 10, rows).round(1), rng.choice(["Oslo", "Málaga", "Pune"], rows)
    signal = (age - 40) / 10 + (city == "Oslo") + rng.normal(0, 0.7, rows)
    return pl.DataFrame(
        {
            "customer_id": [f"{number:05}" for number in range(rows)],
            "age": age,
            "city": city,
            "joined": np.datetime64("2020-01-01") + rng.integers(900, size=rows),
            "spend": (100 + 20 * signal + rng.normal(0, 25, rows)).round(2),
            "churned": np.where(signal > 0.3, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def trained(customers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with contextlib.chdir(folder):
        customers[:120].write_csv("train.csv")
        customers[120:].write_csv("new.csv")
        succeed(f"fit train.csv --target churned --out churn.blend {QUICK}")
        succeed(f"fit train.csv --target spend --drop churned --out spend.blend {QUICK}")
    return folder


@pytest.fixture(autouse=True)
def folder(trained, tmp_path, monkeypatch):
    """Each test works in its own folder, with two tables and two models in it."""
    for path in trained.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path
