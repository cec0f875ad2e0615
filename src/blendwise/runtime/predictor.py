"""The one prediction path, shared by fitted estimators and loaded models."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from .arrays import Array, require
from .blend import Decision, beside, margins, probabilities
from .compiled_networks import with_compiled_networks
from .display import Displayed
from .explainer import Explainer
from .explanation import Explanation
from .file_format import write_model
from .intervals import Intervals
from .kernels import compiling
from .messages import warn
from .metadata import Metadata
from .originals import as_original
from .records import Leaderboard, Verdict
from .rows import count_rows, is_sparse, take_rows
from .schema import Schema
from .splitting import Splits
from .steps import Chain, Step, stored_fields
from .threads import LANES, in_batches
from .wording import listed

# Rows are encoded in batches of about this many numbers, so that memory does not grow with them.
BATCH_CELLS = 4_000_000
# A row is reckoned at no fewer numbers than this, since members make features of it. A sparse
# matrix can be far wider than the most, but few of its cells are stored.
MIN_ROW_CELLS, MAX_ROW_CELLS = 256, 4000
MIN_BATCH_ROWS = 64
# Members take a batch's matrix so many rows at a time, which keeps their features in the cache.
CACHED_ROWS = 16 * LANES
WARM_UP_ROWS = 4 * LANES
MOST_CLASSES = 1000
MOST_BYTES_OF_CLASSES = 2**24

# From some rows and their matrix to an array. Either is None if no member needs it.
type Work = Callable[[Any, Any], Array]


@dataclass(frozen=True, eq=False)
class Member:
    """`step` gives the member's outputs, and `finish` makes predictions of them.

    A prediction is a value, the second class's probability, or one probability for each of more
    classes. Outputs differ from it only where `stack_method` asked for margins or labels.
    """

    name: str
    step: Step
    finish: Step = field(default_factory=Chain)
    stores_rows: bool = False


@dataclass(frozen=True, eq=False)
class Predictor(Displayed):
    """A fitted blend that can only predict. `load` returns one.

    `features` picks the combiner's features from the members' outputs. A combiner that
    `takes_features` is given those, and any other is given the members' predictions.
    """

    schema: Schema
    members: tuple[Member, ...]
    features: Step
    feature_names: tuple[str, ...]
    combiner: Step
    takes_features: bool
    passthrough: bool
    classes: tuple[Any, ...]
    class_dtype: str
    gives: str
    decision: Decision
    intervals: Intervals | None
    leaderboard: Leaderboard
    verdict: Verdict
    metadata: Metadata

    @property
    def schema_(self) -> Schema:
        return self.schema

    @property
    def splits_(self) -> Splits | None:
        return self.metadata.splits

    @property
    def leaderboard_(self) -> Leaderboard:
        return self.leaderboard

    @property
    def verdict_(self) -> Verdict:
        return self.verdict

    @property
    def weights_(self) -> dict[str, float]:
        return {e.name: e.weight for e in self.leaderboard if e.weight is not None}

    @cached_property
    def classes_(self) -> Array:
        self._offers("classes_", "probabilities", "margins", "labels")
        return np.array(self.classes, dtype=self.class_dtype)

    def predict(self, X: Any) -> Array:
        """A label or a value for each row of a frame, an array, a dict or a list of dicts."""
        return self.decide(self.blend(X))

    @property
    def predict_proba(self) -> Callable[[Any], Array]:
        """Probabilities, with one column for each of `classes_`."""
        self._offers("predict_proba", "probabilities")
        return self._predict_proba

    def _predict_proba(self, X: Any) -> Array:
        return probabilities(self.blend(X))

    @property
    def decision_function(self) -> Callable[[Any], Array]:
        """The second class's log odds, or centred log probabilities for more classes."""
        self._offers("decision_function", "probabilities", "margins")
        return self._decision_function

    def _decision_function(self, X: Any) -> Array:
        return margins(self.blend(X))

    def explain(self, X: Any, background: Any = None) -> Explanation:
        """Each column's share of each prediction, against typical rows or those of `background`."""
        explainer = self._explainer if background is None else Explainer(self, background)
        return explainer.explain(X)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Lower and upper bounds that hold the true value for a share `coverage` of rows."""
        return self._intervals.interval(self._locate(X), coverage)

    def predict_quantile(self, X: Any, quantiles: Any) -> Array:
        """A column for each of the levels `quantiles`: what that share of targets lies below."""
        return self._intervals.quantiles(self._locate(X), quantiles)

    def predict_columns(
        self,
        X: Any,
        *,
        proba: bool = False,
        interval: float | None = None,
        quantiles: Sequence[float] = (),
    ) -> dict[str, Array]:
        """`prediction`, and as asked `proba_<class>`, `lower` and `upper`, or `quantile_<level>`.

        The members run only once for all of them.
        """
        located = self._locate(X) if interval or len(quantiles) else None
        blend = self.blend(X) if located is None else located[:, :1]
        columns = {"prediction": self.decide(blend)}
        if proba:
            self._offers("predict_proba", "probabilities")
            names = (f"proba_{label}" for label in self.metadata.file.labels or self.classes)
            columns |= zip(names, probabilities(blend).T, strict=True)
        if located is not None and interval:
            columns["lower"], columns["upper"] = self._intervals.interval(located, interval).T
        if located is not None and len(quantiles):
            values = self._intervals.quantiles(located, quantiles)
            columns |= zip((f"quantile_{level:g}" for level in quantiles), values.T, strict=True)
        return columns

    @property
    def _intervals(self) -> Intervals:
        if self.intervals is None:
            raise ValueError("Intervals and quantiles are for regression, and for a whole blend.")
        return self.intervals

    def _locate(self, X: Any) -> Array:
        """Each row's prediction, and the centre and width of its target's distribution."""
        spread = self._intervals.spread

        def locate(rows: Any, matrix: Any) -> Array:
            if matrix is None and spread.model is not None:
                matrix = self.schema.encode(rows)
            return spread.locate(self._blend(rows, matrix)[:, 0], matrix)

        return self._in_batches(locate, self.schema.accept(X), width=3)

    def transform(self, X: Any) -> Any:
        """The combiner's features: the kept members' outputs, and X too with `passthrough`."""
        X = self.schema.accept(X)
        features = self._in_batches(self._features, X, len(self.feature_names))
        if self.passthrough:
            return beside(features, self.feature_names, as_original(self.schema, X))
        return features

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        columns = self.schema.names if input_features is None else input_features
        return np.array([*self.feature_names, *(columns if self.passthrough else ())], dtype=object)

    def warm_up(self, X: Any) -> None:
        """Compile now what later calls need, so that none of them waits. X is any valid row."""
        X = self.schema.accept(X)
        if not count_rows(X):
            raise ValueError("warm_up needs a row to predict.")
        # One row and a batch take different loops.
        for rows in (1, WARM_UP_ROWS):
            with compiling(True):
                predict = self.blend if self.intervals is None else self._locate
                predict(take_rows(X, np.zeros(rows, np.intp)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a `.blend` file."""
        self.check()
        write_model(self, path)
        if keepers := [member.name for member in self.members if member.stores_rows]:
            warn(
                f"{path} holds training rows, because {listed(keepers)} predicts from them. "
                "Share the file only with those who may see the table."
            )

    def blend(self, X: Any) -> Array:
        """The blend's predictions, laid out as a member's are."""
        return self._in_batches(self._blend, self.schema.accept(X), self._width)

    def blend_matrix(self, matrix: Any) -> Array:
        """The same from the schema's matrix, for a model that is not `foreign`."""
        with np.errstate(all="ignore"):
            return self._on_matrix(self._blend, matrix)

    @cached_property
    def foreign(self) -> bool:
        """Whether any estimator in it reads the user's rows, for want of an array form."""
        return any(self._foreign) or (self.passthrough and self.combiner.foreign)

    def decide(self, predictions: Array) -> Array:
        if self.gives == "values":
            return predictions[:, 0]
        return self.classes_[self.decision.codes(predictions)]

    def with_members(self, X: Any) -> tuple[Array, dict[str, Array]]:
        """The blend's predictions, and each member's."""

        def side_by_side(rows: Any, matrix: Any) -> Array:
            outputs = self._outputs(rows, matrix)
            return np.hstack([self._combined(outputs, rows, matrix), self._finished(outputs)])

        count = len(self.members) + 1
        joined = self._in_batches(side_by_side, self.schema.accept(X), self._width * count)
        blend, *others = np.hsplit(joined, count)
        return blend, {m.name: each for m, each in zip(self.members, others, strict=True)}

    def _in_batches(self, work: Work, X: Any, width: int) -> Array:
        """What `work` makes of accepted rows, which is so many numbers for each."""
        if count_rows(X) == 0:
            return np.empty((0, width))

        def on_encoded(rows: Any) -> Array:
            return self._on_matrix(work, self.schema.encode(rows, order="K"))

        def on_original(rows: Any) -> Array:
            return work(rows, None if all(self._foreign) else self.schema.encode(rows))

        # Infinities and overflow are data here: steps clip them, or `_combined` refuses the result.
        with np.errstate(all="ignore"):
            if self.foreign:  # The user's estimators may not be safe to call from several threads.
                return in_batches(on_original, X, self._batch_rows, threaded=False)
            return in_batches(on_encoded, X, self._batch_rows)

    def _on_matrix(self, work: Work, matrix: Any) -> Array:
        if is_sparse(matrix):
            return in_batches(partial(work, None), matrix, self._batch_rows)
        # Most steps read some columns of all the rows, so the matrix is stored by column.
        rows = min(CACHED_ROWS, self._batch_rows)
        return in_batches(lambda part: work(None, np.asfortranarray(part)), matrix, rows)

    def _outputs(self, X: Any, matrix: Any) -> list[Array]:
        original = as_original(self.schema, X) if any(self._foreign) else None
        pairs = zip(self._steps, self._foreign, strict=True)
        return [step(original if foreign else matrix) for step, foreign in pairs]

    def _finished(self, outputs: list[Array]) -> Array:
        pairs = zip(self.members, outputs, strict=True)
        return np.concatenate([member.finish(output) for member, output in pairs], axis=1)

    def _features(self, X: Any, matrix: Any) -> Array:
        return self.features(np.concatenate(self._outputs(X, matrix), axis=1))

    def _blend(self, X: Any, matrix: Any) -> Array:
        return self._combined(self._outputs(X, matrix), X, matrix)

    def _combined(self, outputs: list[Array], X: Any, matrix: Any) -> Array:
        if not self.takes_features:
            inputs = self._finished(outputs)
        else:
            inputs = self.features(np.concatenate(outputs, axis=1))
            if self.passthrough and self.combiner.foreign:
                inputs = beside(inputs, self.feature_names, as_original(self.schema, X))
            elif self.passthrough:
                inputs = beside(inputs, (), self.schema.encode(X) if matrix is None else matrix)
        predictions = self.combiner(inputs)
        if not np.isfinite(predictions).all():
            pairs = zip(self.members, outputs, strict=True)
            culprits = listed(m.name for m, each in pairs if not np.isfinite(each).all())
            raise ValueError(f"{culprits or 'The combiner'} gave NaN or infinity for some rows.")
        return predictions

    @cached_property
    def _steps(self) -> list[Step]:
        return [with_compiled_networks(member.step) for member in self.members]

    @cached_property
    def _foreign(self) -> list[bool]:
        return [member.step.foreign for member in self.members]

    @cached_property
    def _width(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @cached_property
    def _batch_rows(self) -> int:
        cells = min(max(self.schema.matrix_width, MIN_ROW_CELLS), MAX_ROW_CELLS)
        cells_of_class_pairs = 2 * self._width**2  # See `Coupling`.
        return max(BATCH_CELLS // max(cells, cells_of_class_pairs), MIN_BATCH_ROWS)

    def _offers(self, name: str, *kinds: str) -> None:
        if self.gives not in kinds:
            raise AttributeError(f"This model has no {name}: its combiner gives {self.gives}.")

    def check(self) -> None:
        """Raise ValueError unless all steps are sound and fit together."""
        self._check_classes()
        for decision in self.decision, *self.metadata.decisions.values():
            decision.check(self._width)
        if self.intervals is not None:
            self.intervals.check(self.schema.matrix_width)
        require(self.members, "there are no members")
        inputs, outputs = self.schema.matrix_width, 0
        for member in self.members:
            width = member.step.width(inputs)
            require(member.finish.width(width) == self._width, "a member has the wrong width")
            outputs += width
        features = self.features.width(outputs)
        require(features == len(self.feature_names), "the features are misnamed")
        given = features + self.passthrough * inputs
        given = given if self.takes_features else self._width * len(self.members)
        require(self.combiner.width(given) == self._width, "the combiner has the wrong width")

    def _check_classes(self) -> None:
        kinds = ("probabilities", "margins", "labels") if self.classes else ("values",)
        require(self.gives in kinds, "the combiner does not suit the classes")
        if not self.classes:
            return
        require(2 <= len(self.classes) <= MOST_CLASSES, "there are too few or too many classes")
        size = len(self.classes) * np.dtype(self.class_dtype).itemsize
        require(size <= MOST_BYTES_OF_CLASSES, "the classes are too long")
        tallies = self.metadata.summary.get("confusion", {}).get("right", ())
        require(len(tallies) <= len(self.classes), "the report counts too many classes")
        require(all(np.isscalar(label) for label in self.classes), "a class is not one value")
        require(self.classes_.tolist() == list(self.classes), "the classes are of another type")

    def __getstate__(self) -> dict[str, Any]:
        return stored_fields(self)

    def __repr__(self) -> str:
        members = ", ".join(member.name for member in self.members)
        return f"Predictor(members: {members}; {len(self.schema)} columns)"
