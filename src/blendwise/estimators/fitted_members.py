"""Fitted members and combiners as users see them in `estimators_` and `final_estimator_`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..members.adapter import Adapter
from ..members.base import Fit, Learner
from ..runtime.arrays import Array, floats
from ..runtime.blend import Decision
from ..runtime.predictor import Predictor, probabilities
from ..runtime.steps import chain


def member_alone(predictor: Predictor, name: str, learner: Learner, fits: Sequence[Fit]) -> Any:
    """The user's own estimator where one model makes the member, or else its own predictor."""
    if type(learner) is Adapter and len(fits) == 1 and fits[0].model.own_labels:
        return fits[0].model.estimator
    return replace(
        predictor,
        members=tuple(member for member in predictor.members if member.name == name),
        features=chain(),
        feature_names=(),
        combiner=chain(),
        takes_features=False,
        passthrough=False,
        gives="probabilities" if predictor.classes else "values",
        decision=Decision(),
        intervals=None,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Weighting:
    """A built-in combiner. It takes the kept members' predictions side by side."""

    predictor: Predictor

    @property
    def weights_(self) -> dict[str, float]:
        return self.predictor.weights_

    def _blend(self, features: Any) -> Array:
        features, members = floats(features), len(self.predictor.members)
        blocks = features[:, : len(self.predictor.feature_names)].reshape(
            len(features), members, -1
        )
        if 1 < blocks.shape[2] < len(self.predictor.classes):
            blocks = np.concatenate([blocks, 1 - blocks.sum(axis=2, keepdims=True)], axis=2)
        return self.predictor.combiner(blocks.reshape(len(features), -1))

    def predict(self, features: Any) -> Array:
        return self.predictor.decide(self._blend(features))

    def predict_proba(self, features: Any) -> Array:
        return probabilities(self._blend(features))

    def __repr__(self) -> str:
        return f"Weighting({ {name: round(w, 3) for name, w in self.weights_.items() if w} })"
