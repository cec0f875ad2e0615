"""Fitted members and combiners as users see them in `estimators_` and `final_estimator_`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ..members.adapter import Adapter
from ..members.base import Fit, Learner
from ..members.raw_tables import MatrixInput
from ..runtime.arrays import Array, floats
from ..runtime.blend import Decision
from ..runtime.predictor import Predictor, probabilities
from ..runtime.records import BLEND
from ..runtime.schema import Schema
from ..runtime.steps import chain


def method_of(learner: Learner, for_classes: bool) -> str:
    """The method that gives a member's outputs, for `stack_method_`."""
    if type(learner) is Adapter:
        return learner.called
    return "predict_proba" if for_classes else "predict"


def member_alone(predictor: Predictor, name: str, learner: Learner, fits: Sequence[Fit]) -> Any:
    """The user's own estimator where one model makes the member, or else its own predictor.

    An estimator that was fitted on an encoding of the table comes behind that, in a pipeline.
    """
    if type(learner) is not Adapter or len(fits) > 1 or not fits[0].model.own_labels:
        return _predictor_of(predictor, name)
    fitted = fits[0].model
    if fitted.matrix_input is None:
        return fitted.estimator
    encode = FunctionTransformer(partial(_encoded, predictor.schema, fitted.matrix_input))
    return Pipeline([("encode", encode), ("model", fitted.estimator)])


def _encoded(schema: Schema, matrix_input: MatrixInput, X: Any) -> Array:
    return matrix_input(schema.encode(schema.accept(X)))


def _predictor_of(blend: Predictor, name: str) -> Predictor:
    """A blend of this one member, which saves and loads like any other."""
    [member] = [each for each in blend.members if each.name == name]
    outputs = member.step.width(blend.schema.matrix_width)
    entry = replace(blend.leaderboard[name], weight=1.0)
    verdict = replace(
        blend.verdict,
        outcome="unclear",
        best_member=name,
        blend_score=entry.score,
        member_score=entry.score,
        gain=0.0,
        interval=(0.0, 0.0),
        fell_back=False,
        members=1,
    )
    return replace(
        blend,
        members=(member,),
        features=chain(),
        feature_names=(name,) if outputs == 1 else tuple(f"{name}_{c}" for c in blend.classes),
        combiner=chain(),
        takes_features=False,
        passthrough=False,
        gives="probabilities" if blend.classes else "values",
        decision=Decision(),
        intervals=None,
        leaderboard=replace(
            blend.leaderboard, entries=(entry, replace(entry, name=BLEND, weight=None))
        ),
        verdict=verdict,
        # The blend's summary and importances are not this member's.
        metadata=replace(
            blend.metadata,
            decisions={name: Decision()},
            summary={},
            importance=None,
            subgroups=None,
        ),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Weighting:
    """A built-in combiner. It takes the kept members' predictions side by side."""

    predictor: Predictor

    @property
    def weights_(self) -> dict[str, float]:
        return self.predictor.weights_

    def _blend(self, features: Any) -> Array:
        features = floats(features)[:, : len(self.predictor.feature_names)]
        blocks = features.reshape(len(features), len(self.predictor.members), -1)
        # With `drop_last_proba`, each member lacks its last class.
        if 1 < blocks.shape[2] < len(self.predictor.classes):
            blocks = np.concatenate([blocks, 1 - blocks.sum(axis=2, keepdims=True)], axis=2)
        return self.predictor.combiner(blocks.reshape(len(features), -1))

    def predict(self, features: Any) -> Array:
        return self.predictor.decide(self._blend(features))

    def predict_proba(self, features: Any) -> Array:
        return probabilities(self._blend(features))

    def __repr__(self) -> str:
        return f"Weighting({ {name: round(w, 3) for name, w in self.weights_.items() if w} })"
