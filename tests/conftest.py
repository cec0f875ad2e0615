import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sklearn.datasets import make_classification, make_friedman1

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def binary():
    return make_classification(240, 6, n_informative=4, flip_y=0.1, random_state=0)


@pytest.fixture
def multiclass():
    X, y = make_classification(240, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
    return X, np.array(["A", "D", "H"])[y]


@pytest.fixture
def regression():
    return make_friedman1(240, 6, noise=1, random_state=0)


@pytest.fixture
def mixed():
    """A frame with every ordinary kind of column, and an amount that depends on several."""
    rng, rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "customer_id": np.arange(rows) + 7000,
            "age": rng.normal(40, 10, rows),
            "city": rng.choice(["Oslo", "Lima", "Pune", None], rows),
            "shop": [f"s{i}" for i in rng.integers(60, size=rows)],
            "member": rng.random(rows) < 0.5,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "note": [" ".join(rng.choice(list("abcdefghijkl"), 5)) for _ in range(rows)],
            "constant": 1,
            "empty": np.nan,
        }
    )
    signal = X.age / 10 + (X.city == "Oslo") + X.member + X.note.str.contains("a")
    X.loc[::17, "age"], X.loc[3, "age"] = np.nan, np.inf
    return X, np.exp((signal + rng.normal(0, 0.5, rows)) / 2).to_numpy()
