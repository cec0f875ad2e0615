import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from blendwise.runtime.threads import in_batches, thread_budget


@given(rows=st.integers(1, 3000), max_rows=st.integers(7, 700), threads=st.integers(1, 5))
def test_batches_cover_the_rows_in_order(rows, max_rows, threads):
    def doubled(batch):
        assert len(batch) <= max_rows
        return 2 * batch

    with thread_budget.set(threads):
        assert in_batches(doubled, np.arange(rows), max_rows).tolist() == [*range(0, 2 * rows, 2)]


@pytest.mark.parametrize(("budget", "threaded"), [(1, True), (4, False)])
def test_work_stays_in_the_callers_thread_if_it_must(budget, threaded):
    with thread_budget.set(budget):
        used = in_batches(lambda _: [threading.get_ident()], np.arange(9), 2, threaded)
    assert set(used) == {threading.get_ident()}


def test_threads_keep_the_callers_floating_point_settings():
    with thread_budget.set(2), np.errstate(divide="ignore"):
        assert np.isinf(in_batches(lambda batch: 1 / batch, np.zeros(9), 2)).all()


def test_overlapping_calls_leave_blas_as_it_was():
    def call(_):
        with thread_budget.set(2):
            return in_batches(np.sqrt, np.arange(500), 10)

    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(20)))
    assert threadpool_info() == before
