import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blendwise.task.wild_values import wild_rows

TAILS = {
    "incomes": lambda rng, rows: rng.lognormal(10, 1, rows),
    "wealth": lambda rng, rows: rng.lognormal(10, 3, rows),
    "fires": lambda rng, rows: rng.pareto(0.8, rows),
    "claims": lambda rng, rows: rng.lognormal(7, 2, rows) * (rng.random(rows) < 0.05),
    "returns": lambda rng, rows: rng.standard_cauchy(rows),
    "counts": lambda rng, rows: rng.zipf(2, rows),
    "nearly constant": lambda rng, rows: (rng.random(rows) < 0.003) * 1000.0,
    "a far group": lambda rng, rows: rng.normal(size=rows) + 1e6 * (np.arange(rows) % 7 == 0),
}


@pytest.mark.parametrize("rows", [50, 600, 5000])
@pytest.mark.parametrize("tail", TAILS)
def test_no_row_of_a_long_tail_is_wild(tail, rows):
    tables = (TAILS[tail](np.random.default_rng(seed), rows) for seed in range(100))
    assert sum(len(wild_rows(values)) for values in tables) == 0


@given(
    seed=st.integers(0, 999),
    wild=st.sampled_from([99_999_999, 9999, -999]),
    rows=st.sets(st.integers(0, 599), min_size=1, max_size=3),
)
def test_a_code_among_ordinary_values_is_wild(seed, wild, rows):
    values = np.random.default_rng(seed).normal(50, 2, 600)
    values[list(rows)] = wild
    assert wild_rows(values).tolist() == sorted(rows)


def test_a_code_beyond_a_long_tail_is_wild():
    incomes = np.random.default_rng(0).lognormal(10, 0.7, 2000)
    incomes[5] = 99_999_999
    assert wild_rows(incomes).tolist() == [5]
