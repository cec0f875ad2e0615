"""Blend or stack models for a table, and learn whether it was worth it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .runtime import display

if TYPE_CHECKING:
    from .combine.predictions import blend_predictions
    from .estimators.classifier import BlendClassifier
    from .estimators.compare import compare
    from .estimators.regressor import BlendRegressor
    from .runtime.file import load
    from .table.values.reading import read_table

__version__ = "0.2.0"
__all__ = [
    "BlendClassifier",
    "BlendRegressor",
    "blend_predictions",
    "compare",
    "load",
    "read_table",
]

# Names are imported on first use, so that a service that calls `load` never imports scikit-learn.
_HOMES = {
    "BlendClassifier": ".estimators.classifier",
    "BlendRegressor": ".estimators.regressor",
    "blend_predictions": ".combine.predictions",
    "compare": ".estimators.compare",
    "load": ".runtime.file",
    "read_table": ".table.values.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _as_html(result: object) -> str | None:
    try:
        from .report.notebook import as_html
    except ModuleNotFoundError:  # A service may have NumPy alone. Its results then show as text.
        return None
    return as_html(result)


display.renderer = _as_html
