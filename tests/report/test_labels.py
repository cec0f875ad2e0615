import pytest

from blendwise.report.plot import Axis
from blendwise.report.wording import percent


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis(0, 1, percent=True), "0% 20% 40% 60% 80% 100%"),
        (Axis(0, 0.021, percent=True), "0% 0.5% 1.0% 1.5% 2.0%"),
        (Axis(-0.11, 0.11), "-0.10 -0.05 0 0.05 0.10"),
        (Axis(0, 500_000), "0 100k 200k 300k 400k 500k"),
        (Axis(0, 860_000), "0 200k 400k 600k 800k"),
        (Axis(2e6, 4e6), "2.0M 2.5M 3.0M 3.5M 4.0M"),
        (Axis(2001, 2004), "2,001.0 2,001.5 2,002.0 2,002.5 2,003.0 2,003.5 2,004.0"),
        (Axis.around([0, float("inf"), float("nan")]), "-1.0 -0.5 0 0.5 1.0"),
    ],
)
def test_ticks_are_round_and_short(axis, labels):
    assert [label for _, label in axis.ticks()] == labels.split()


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1, "100%"), (0.25, "25.0%"), (0.0002, "0.02%"), (0.9998, "99.98%"), (None, "–")],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text
