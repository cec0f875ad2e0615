import re

import numpy as np
import pytest
from sklearn import config_context

from blendwise import BlendClassifier
from blendwise.report.notebook import MAX_STEPS, Waterfall
from blendwise.runtime.explanation import Explanation


def test_every_result_displays_with_plots_and_no_raw_markup(displays):
    for markup in displays:
        assert "<svg" in markup
        assert not re.search(r"<script|<img|<i>|<u>|\b(nan|inf|None)\b", markup)


def test_a_fitted_blend_shows_its_results_and_an_unfitted_one_its_parameters(models):
    fitted = models["binary"]
    assert "Was blending worth it?" in fitted._repr_mimebundle_()["text/html"]
    assert "BlendClassifier" in BlendClassifier()._repr_mimebundle_()["text/html"]
    with config_context(display="text"):
        assert list(fitted._repr_mimebundle_()) == ["text/plain"]


@pytest.mark.parametrize("columns", [3, MAX_STEPS, 40])
def test_a_waterfall_runs_from_the_base_to_the_prediction(columns):
    values = np.random.default_rng(0).normal(size=(1, columns))
    names = [f"x{i}" for i in range(columns)]
    explanation = Explanation(names, values, 5.0, values, (), np.ones(1, int), None)
    waterfall = Waterfall.of(explanation)
    assert len(waterfall.steps) == min(columns, MAX_STEPS)
    assert waterfall.steps[0][0].startswith(f"x{np.abs(values).argmax()} is ")
    assert waterfall.end == pytest.approx(5 + values.sum())
