"""`BlendRegressor`."""

from typing import Any

from sklearn.base import RegressorMixin

from ..runtime.arrays import Array
from .base import BaseBlend


class BlendRegressor(RegressorMixin, BaseBlend):
    """Several regressors combined into one, by holdout blending or K-fold stacking.

    The parameters and attributes are those of `BlendClassifier`, and those about classes keep
    their defaults. `scoring` is RMSE by default.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BlendRegressor("fast").fit(X, y).predict_interval(X[:3], coverage=0.8).shape
    (3, 2)
    """

    _for_classes = False

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds, shape (n, 2), that hold the true value for a share `coverage` of rows."""
        return self._on_rows("predict_interval", X, coverage)

    def predict_quantile(self, X: Any, quantiles: Any) -> Array:
        """Shape (n, len(quantiles)): for each level, what that share of targets lies below."""
        return self._on_rows("predict_quantile", X, quantiles)
