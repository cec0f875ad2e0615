"""`BlendRegressor`."""

from typing import Any

from sklearn.base import RegressorMixin

from ..runtime.arrays import Array
from .base import BaseBlend


class BlendRegressor(RegressorMixin, BaseBlend):
    """Several regressors combined into one, by holdout blending or K-fold stacking.

    The parameters and attributes are those of `BlendClassifier`, less the ones about classes.
    `scoring` is RMSE by default.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BlendRegressor("fast").fit(X, y).predict_interval(X[:3], coverage=0.8).shape
    (3, 2)
    """

    _for_classes = False
    # The engine reads these from either estimator.
    stack_method, drop_last_proba, threshold, pos_label = "auto", False, "auto", None

    def __init__(
        self,
        estimators: Any = "default",
        final_estimator: Any = "auto",
        *,
        cv: Any = "auto",
        refit: bool | str = "auto",
        passthrough: bool = False,
        scoring: Any = None,
        max_members: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = -1,
        client: Any = None,
        memory: Any = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.refit = refit
        self.passthrough = passthrough
        self.scoring = scoring
        self.max_members = max_members
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.client = client
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds, shape (n, 2), that hold the true value for a share `coverage` of rows."""
        return self._run(lambda predictor: predictor.predict_interval(self._accepted(X), coverage))
