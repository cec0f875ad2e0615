"""A model as MLflow's `python_function`. MLflow loads this file from a copy of the runtime."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .file import load
from .predictor import Predictor


class PythonFunction:
    """Gives `predict`'s array, or the command line's columns if `params` ask for more."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def get_raw_model(self) -> Predictor:
        return self.predictor

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> Any:
        import pandas

        asked = {name: value for name, value in (params or {}).items() if np.any(value)}
        options = {"proba" if name == "probabilities" else name: asked[name] for name in asked}
        columns = self.predictor.predict_columns(model_input, **options)
        return pandas.DataFrame(columns) if asked else columns["prediction"]


def _load_pyfunc(path: str) -> PythonFunction:
    """MLflow has already run code from the model's folder, so its estimators are trusted too."""
    return PythonFunction(load(path, trusted=True))
