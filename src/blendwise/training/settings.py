"""What the user asks of a fit. The estimators and the command line both make one of these."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

STACK_METHODS = ("auto", "predict_proba", "decision_function", "predict")


def is_named(value: Any, name: str) -> bool:
    """Whether a setting that may hold anything, an array too, is this word."""
    return isinstance(value, str) and value == name


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """The parameters of `BlendClassifier`, which describes them, and whether y holds classes.

    Those that can be checked without the table are checked here.
    """

    for_classes: bool
    estimators: str | Sequence[Any] = "default"
    final_estimator: Any = "auto"
    cv: Any = "auto"
    refit: bool | str = "auto"
    stack_method: str = "auto"
    passthrough: bool = False
    drop_last_proba: bool = False
    scoring: Any = None
    threshold: float | str = "auto"
    pos_label: Any = None
    costs: Mapping[tuple[Any, Any], float] | None = None
    max_members: int | None = None
    columns: Mapping[Any, str] | None = None
    monotone: Mapping[Any, int] | None = None
    time_limit: float | None = None
    n_jobs: int | None = -1
    client: Any = None
    memory: str | os.PathLike[str] | None = None
    random_state: Any = 0
    verbose: int = 0

    def __post_init__(self) -> None:
        limit, method = self.time_limit, self.stack_method
        if limit is not None and not (isinstance(limit, Real) and limit > 0):
            raise ValueError(
                f"time_limit must be None or a number of seconds above 0; got {limit!r}."
            )
        if not is_named(self.refit, "auto") and not isinstance(self.refit, bool | np.bool_):
            raise ValueError(f'refit must be "auto", True or False; got {self.refit!r}.')
        if not isinstance(method, str) or method not in STACK_METHODS:
            raise ValueError(f"stack_method must be one of {STACK_METHODS}; got {method!r}.")

    @property
    def prefit(self) -> bool:
        return is_named(self.cv, "prefit")

    def draw_seed(self) -> int:
        """`random_state` itself if it is a number, and otherwise a number drawn from it."""
        from sklearn.utils import check_random_state

        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(generator.randint(2**31))
