import numpy as np
import pytest

from blendwise.runtime.kernels import Kernel
from blendwise.runtime.threads import in_batches, thread_budget


@pytest.mark.parametrize(
    ("cached", "seconds", "first_compiled_call"),
    [(True, 0.001, 9), (True, 0.3, 1), (False, 0.05, 51), (False, 3.0, 1)],
)
def test_a_kernel_waits_until_its_work_has_earned_the_wait(cached, seconds, first_compiled_call):
    kernel = Kernel(print)
    kernel._is_cached = cached
    assert next(call for call in range(1, 999) if kernel.pays(seconds)) == first_compiled_call


def test_a_long_table_earns_the_wait_with_its_first_batch():
    kernel = Kernel(print)
    kernel._is_cached = False
    with thread_budget.set(1):
        decisions = in_batches(lambda _: [kernel.pays(0.05)], np.arange(100), max_rows=1)
    assert decisions.all()
