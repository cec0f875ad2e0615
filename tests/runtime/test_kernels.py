import os

import numpy as np
import pytest

from blendwise.runtime.kernels import Kernel
from blendwise.runtime.threads import in_batches, thread_budget


@pytest.mark.parametrize(
    ("cached", "seconds", "first_compiled_call"),
    [(True, 0.001, 9), (True, 0.3, 1), (False, 0.05, 182), (False, 0.001, 1667), (False, 3.0, 1)],
)
def test_a_kernel_waits_until_its_work_has_earned_the_wait(cached, seconds, first_compiled_call):
    kernel = Kernel(print)
    kernel._is_cached = cached
    assert next(call for call in range(1, 9999) if kernel.pays(seconds)) == first_compiled_call


def test_a_long_table_earns_the_wait_with_its_first_batch():
    kernel = Kernel(print)
    kernel._is_cached = False
    with thread_budget.set(1):
        decisions = in_batches(lambda _: [kernel.pays(0.05)], np.arange(100), max_rows=1)
    assert decisions.all()


def test_a_cache_from_before_an_upgrade_does_not_count(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert not Kernel(in_batches)._is_cached
    (cached := tmp_path / "threads.in_batches-26.py314.1.nbc").touch()
    assert Kernel(in_batches)._is_cached
    os.utime(cached, (0, 0))
    assert not Kernel(in_batches)._is_cached
