import numpy as np
import pytest
import spies
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from spies import Spy, numbered

from blendwise import BlendClassifier, BlendRegressor, compare


def test_all_methods_are_scored_on_the_same_rows(binary):
    spies.CALLS.clear()
    result = compare(
        BlendClassifier([Spy(), DummyClassifier()], "mean"), numbered(binary[0]), binary[1]
    )
    assert {m.name for m in result} == {
        "spy",
        "dummyclassifier",
        "blending",
        "blending + refit",
        "stacking",
    }
    assert (result["blending"].member_share, result["blending"].combiner_share) == (0.75, 0.25)
    assert len({row for kind, _, rows in spies.CALLS if kind == "fit" for row in rows}) == 180
    assert result["stacking"].score == pytest.approx(result["blending + refit"].score)
    assert sum(kind == "fit" for kind, _, _ in spies.CALLS) == 1 + 1 + 5 + 1


def test_a_preset_leaves_a_wild_target_out_of_the_test_rows(regression):
    X, y = regression
    y[-2] = 99_999_999
    with pytest.warns(UserWarning, match="99,999,999 in row 238 .* left out") as caught:
        result = compare(BlendRegressor("fast", cv=2, n_jobs=1), X, y, time=np.arange(240))
    assert len(caught) == 1
    assert result["stacking"].score < np.std(y[:-2])


def test_a_wild_target_is_named_by_its_row_in_the_whole_table(regression):
    X, y = regression
    y[[100, 200]] = 99_999_999
    with pytest.warns(UserWarning, match="rows 100, 200 .* distort") as caught:
        compare(BlendRegressor([Ridge()]), X, y)
    assert len(caught) == 1


def test_each_warning_is_given_once(binary):
    X, y = binary
    with pytest.warns(UserWarning, match="Only one row") as caught:
        compare(BlendClassifier(["linear"]), X, np.append(y[:-1], 2))
    assert len(caught) == 1


def test_a_class_that_only_the_latest_rows_have_is_not_tested(binary):
    X, y = binary
    y[-5:] = 2
    assert compare(BlendClassifier(["linear"], cv=2), X, y, time=np.arange(240)).test_rows == 55
