"""The second level: from members' outputs to the blend's prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array, require
from .rows import is_frame, is_pandas, is_sparse
from .steps import Step, both_classes


@dataclass(frozen=True)
class Decision:
    """How probabilities become labels. By default, the likeliest class is chosen.

    With two classes, class `positive` is chosen from a probability of `threshold`. With more,
    `gains` gives what each label is expected to gain, and the largest is chosen.
    """

    threshold: float | None = None
    positive: int = 1
    gains: Step | None = None

    def check(self, width: int) -> None:
        """Raise ValueError unless the rule suits predictions of this width."""
        require(self.positive in (0, 1), "the positive class does not exist")
        if self.gains is not None:
            require(not self.gains.foreign, "an estimator is out of place")
            require(self.gains.width(width) == width, "the decision has the wrong width")

    @property
    def cut(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    def codes(self, predictions: Array) -> Array:
        if predictions.shape[1] > 1:
            return (predictions if self.gains is None else self.gains(predictions)).argmax(axis=1)
        if self.threshold is None:
            return (predictions[:, 0] > 0.5).astype(np.intp)
        chosen = self.chances(predictions) >= self.threshold
        return np.where(chosen, self.positive, 1 - self.positive)

    def chances(self, predictions: Array) -> Array:
        return predictions[:, 0] if self.positive else 1 - predictions[:, 0]


def probabilities(predictions: Array) -> Array:
    return both_classes(predictions) if predictions.shape[1] == 1 else predictions


def margins(predictions: Array) -> Array:
    """The second class's log odds, or centred log probabilities for more classes."""
    logs = np.log(np.maximum(probabilities(predictions), 1e-300))
    if logs.shape[1] == 2:
        return logs[:, 1] - logs[:, 0]
    return logs - logs.mean(axis=1, keepdims=True)


def beside(features: Array, names: Sequence[str], X: Any) -> Any:
    """The members' outputs and then the user's columns, as a frame if those are one."""
    if is_frame(X):
        import narwhals

        labelled = X.rename(columns=str).reset_index(drop=True) if is_pandas(X) else X
        frame = narwhals.from_native(labelled, eager_only=True)
        outputs = narwhals.from_numpy(features, list(names), backend=frame.implementation)
        return narwhals.concat([outputs, frame], how="horizontal").to_native()
    if is_sparse(X):
        from scipy import sparse

        return sparse.hstack([features, X], format="csr")
    return np.column_stack([features, X])
