import pytest
from runs import needs_two_cores
from sklearn.linear_model import LogisticRegression
from spies import Faulty

from blendwise import BlendClassifier


@pytest.mark.parametrize(
    "quick", [LogisticRegression(), pytest.param(Faulty(), marks=needs_two_cores)]
)
def test_a_member_that_is_not_done_in_time_is_left_out(quick, binary):
    with pytest.warns(UserWarning, match="time limit"):
        model = BlendClassifier(
            [("slow", Faulty(seconds=600)), ("quick", quick)], time_limit=1
        ).fit(*binary)
    assert model.weights_ == {"quick": 1}


def test_even_no_time_gives_a_model(binary):
    assert BlendClassifier(time_limit=0.001).fit(*binary).score(*binary) > 0.6
