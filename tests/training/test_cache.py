import errno
import importlib
import os
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import spies
from hypothesis import given
from hypothesis import strategies as st
from runs import slow_fit, wait_until
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from spies import Faulty, logged

from blendwise import BlendClassifier, BlendRegressor
from blendwise.training.fingerprint import fingerprint


def test_the_cache_fits_only_what_is_new(binary, tmp_path):
    X, y = binary
    log, members = tmp_path / "log", [("a", Faulty(log=tmp_path / "log"))]

    def fits(blend, *rows, **options):
        before = len(logged(log))
        blend.set_params(memory=tmp_path / "cache").fit(*rows, **options)
        return len(logged(log)) - before

    assert fits(BlendClassifier(members, cv=3), X, y) == 4
    assert fits(BlendClassifier(members, "logistic", cv=3, n_jobs=1), X.copy(order="F"), y) == 0
    assert (
        fits(BlendClassifier([("b", Faulty(log=log, seconds=0.001)), *members], "mean", cv=3), X, y)
        == 4
    )
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert fits(BlendClassifier(members, cv=3), X, y) == 4
    assert fits(BlendClassifier(members, cv=3, random_state=1), X, y) == 4
    assert fits(BlendClassifier(members, cv=3), X + 1e-9, y) == 4
    assert fits(BlendClassifier(members, cv=3), X, 1 - y) == 4


def test_a_killed_fit_resumes(tmp_path):
    with slow_fit(tmp_path, "seconds, jobs = 0.3, 1") as process:
        wait_until(lambda: len(list(tmp_path.glob("cache/*.fit"))) >= 3)
        process.kill()
    finished, before = len(list(tmp_path.glob("cache/*.fit"))), len(logged(tmp_path / "log"))
    assert slow_fit(tmp_path, "seconds, jobs = 0.3, 1").wait() == 0
    assert len(logged(tmp_path / "log")) - before == 9 - finished > 0


def entries(folder, X, y, members=("linear",), **settings):
    BlendClassifier(list(members), **{"cv": 2, **settings}, memory=folder).fit(X, y)
    return len(list(folder.glob("*.fit")))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix])
def test_a_table_is_known_again_in_any_container(container, binary, tmp_path):
    X, y = binary
    table = container(X)
    assert [entries(tmp_path, each, y) for each in (table, table, container(X))] == [2, 2, 2]
    assert entries(tmp_path, container(X[::-1]), y) == 4


def test_a_table_that_is_read_differently_is_fitted_again(binary, tmp_path):
    X, y = pd.DataFrame({"a": binary[0][:, 0], "zip": np.arange(240) % 30}), binary[1]
    kinds = [None, {"zip": "category"}, {"zip": "category"}]
    assert [entries(tmp_path, X, y, columns=each) for each in kinds] == [2, 4, 4]


def test_a_first_member_of_ones_own_leaves_the_built_in_ones_cached(binary, tmp_path):
    assert entries(tmp_path, *binary) == 2
    assert entries(tmp_path, *binary, ["linear", LogisticRegression()], refit=False) == 4


def test_a_prefit_member_is_keyed_by_what_it_learned(binary, tmp_path):
    X, y = binary
    for count, rows in enumerate((slice(100), slice(100, None)), start=1):
        member = LogisticRegression().fit(X[rows], y[rows])
        assert entries(tmp_path, X, y, [member], cv="prefit") == count


def test_a_folder_that_cannot_be_written_costs_one_warning(binary, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert entries(tmp_path, *binary) == 2
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.warns(UserWarning, match="cannot be written to: No space") as caught:
        assert entries(tmp_path, *binary, cv=3) == 2
    assert len(caught) == 1
    assert len(list(tmp_path.iterdir())) == 2
    assert entries(tmp_path, *binary) == 2


def test_a_folder_that_cannot_be_made_costs_a_warning(binary, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be written to"):
        assert entries(tmp_path / "file" / "cache", *binary) == 0


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Writes the user's package anew, with `value` for each @@, and gives its `f`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
            del sys.modules[name]

    def write(source, value):
        (tmp_path / "mine" / "__init__.py").write_text("__version__ = '1.0'")
        (tmp_path / "mine" / "helpers.py").write_text(f"K = {value}\ndef g(X): return X * K")
        imports = "import dataclasses, enum, functools, os, sys, numpy as np, pandas as pd\n"
        (tmp_path / "mine" / "main.py").write_text(imports + source.replace("@@", str(value)))
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("mine.main").f

    yield write
    forget()


EDITS = {
    "body": "def f(X): return X * @@",
    "helper": "def g(X): return X * @@\ndef f(X): return g(X)",
    "helper of a lambda": "def g(X): return X * @@\ndef f(X): return (lambda: g(X))()",
    "recursive helper": "def g(n): return g(n - 1) if n else @@\ndef f(X): return X * g(2)",
    "list": "K = [@@]\ndef f(X): return X * K[0]",
    "set": "K = {'a', 'b', '@@'}\ndef f(X): return X * ('2' in K)",
    "order of a dict": "K = dict.fromkeys('aba'[@@ - 1 :])\ndef f(X): return X[list(K)]",
    "array": "K = np.full(9999, 1.0); K[5000] = @@\ndef f(X): return X * K.max()",
    "frame": "K = pd.DataFrame({'a': ['@@']})\ndef f(X): return X.merge(K)",
    "default": "def f(X, k=@@): return X * k",
    "keyword": "def f(X, *, k=@@): return X * k",
    "closure": "def make(k): return lambda X: X * k\nf = make(@@)",
    "partial": "def g(k, X): return X * @@\nf = functools.partial(g, 1)",
    "cached helper": "@functools.cache\ndef g(): return @@\ndef f(X): return X * g()",
    "library's wrapper": "@np.errstate(all='ignore')\ndef f(X): return X * @@",
    "vectorised": "f = np.vectorize(lambda x: x * @@)",
    "other module": "from . import helpers\ndef f(X): return helpers.g(X)",
    "import inside": "def f(X):\n  import mine.helpers\n  return mine.helpers.g(X)",
    "relative import inside": "def f(X):\n  from . import helpers\n  return helpers.g(X)",
    "class attribute": "class C:\n  k = @@\n  def __call__(s, X): return X * s.k\nf = C()",
    "base's property": "class B:\n  k = property(lambda s: @@)\nclass C(B): pass\nf = C()",
    "static method": "class C:\n  @staticmethod\n  def g(X): return X * @@\nf = lambda X: C.g(X)",
    "bound method": "class C:\n  def g(s, X): return X * @@\nf = C().g",
    "dataclass": "@dataclasses.dataclass\nclass C:\n  k: int = @@\ndef f(X): return X * C().k",
    "enum": "class E(enum.Enum):\n  K = @@\ndef f(X): return X * E.K.value",
    "query": "K = @@\ndef f(X): return X.query('a > @K')",
    "environment": "os.environ['MINE_K'] = '@@'\ndef f(X): return X * int(os.environ['MINE_K'])",
}


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_a_fingerprint_changes_with_any_code_in_reach_and_with_nothing_else(
    source, written, monkeypatch
):
    monkeypatch.setenv("MINE_K", "")
    first = fingerprint(written(source, 1))
    assert first is not None
    assert fingerprint(written(f"# A comment moves the lines.\n{source}", 1)) == first
    assert fingerprint(written(source, 2)) not in (first, None)


def test_code_out_of_reach_does_not_count(written):
    source = "def unused(): return @@\ndef f(X): return X"
    assert fingerprint(written(source, 1)) == fingerprint(written(source, 2)) is not None


@pytest.mark.parametrize(
    "source",
    [
        "def f(X): return eval('X * K')",
        "def f(X): return globals()['g'](X)",
        "def f(X): return sys.modules['mine.helpers'].g(X)",
        "import importlib\ndef f(X): return importlib.import_module('mine.helpers').g(X)",
        "from importlib import import_module\ndef f(X): return import_module('mine.helpers').g(X)",
        "import threading\nLOCK = threading.Lock()\ndef f(X): return LOCK and X",
    ],
)
def test_code_that_cannot_be_followed_has_no_fingerprint(source, written):
    assert fingerprint(written(source, 1)) is None


def test_an_edited_helper_is_fitted_again_and_untraceable_code_always(written, binary, tmp_path):
    def count(source, value):
        member = make_pipeline(FunctionTransformer(written(source, value)), LogisticRegression())
        return entries(tmp_path / "cache", *binary, [member])

    assert [count(EDITS["other module"], value) for value in (1, 1, 2)] == [3, 3, 6]
    assert count("def f(X): return eval('X')", 1) == 6


def test_a_member_that_logs_to_a_list_is_found_again(binary, tmp_path):
    X, y = spies.numbered(binary[0]), binary[1]
    assert [entries(tmp_path, X, y, [spies.Spy()]) for _ in range(2)] == [3, 3]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, "1", "a,b", b"1"]),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=4,
)


@given(VALUES, VALUES)
def test_values_have_one_fingerprint_only_if_they_are_the_same(first, second):
    assert (fingerprint(first) == fingerprint(second)) == (repr(first) == repr(second))
    assert fingerprint(pickle.loads(pickle.dumps(first))) == fingerprint(first)


def test_a_member_that_trains_for_another_metric_is_fitted_again(regression, tmp_path):
    def count(scoring):
        BlendRegressor(["linear"], cv=2, scoring=scoring, memory=tmp_path).fit(*regression)
        return len(list(tmp_path.iterdir()))

    assert [count(scoring) for scoring in ("rmse", "mae", "mae")] == [2, 4, 4]
