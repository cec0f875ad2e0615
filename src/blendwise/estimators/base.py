"""What the classifier and the regressor share."""

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..members.base import Data
from ..runtime.arrays import Array
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.rows import column_names, is_frame, take_rows
from ..training.engine import fit_blend
from ..training.evaluation import evaluate, new_rows
from ..training.executors import thread_limit
from ..training.importance import MOST_COLUMNS_FOR_REPORT, ROWS_FOR_REPORT, importance
from ..training.inputs import FitArguments
from ..training.member_list import named
from ..training.settings import Settings, is_named
from .fitted_members import Weighting, member_alone


def _rows_for_report(data: Data) -> tuple[Any, Array, Array | None] | None:
    """Training rows that a fitted blend keeps in memory, to measure importance for its report."""
    if len(data.schema) > MOST_COLUMNS_FOR_REPORT:
        return None
    rows = np.random.default_rng(0).permutation(len(data.y))[:ROWS_FOR_REPORT]
    return take_rows(data.X, rows), data.task.labels(data.y[rows]), data.weights_of(rows)


class BaseBlend(TransformerMixin, BaseEstimator):
    _for_classes: bool

    def __init__(
        self,
        estimators: Any = "default",
        final_estimator: Any = "auto",
        *,
        cv: Any = "auto",
        refit: bool | str = "auto",
        stack_method: str = "auto",
        passthrough: bool = False,
        drop_last_proba: bool = False,
        scoring: Any = None,
        threshold: float | str = "auto",
        pos_label: Any = None,
        max_members: int | None = None,
        columns: Mapping[Any, str] | None = None,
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
        self.stack_method = stack_method
        self.passthrough = passthrough
        self.drop_last_proba = drop_last_proba
        self.scoring = scoring
        self.threshold = threshold
        self.pos_label = pos_label
        self.max_members = max_members
        self.columns = columns
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.client = client
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the members and the combiner.

        Parameters
        ----------
        X : frame, array or sparse matrix
            With built-in members it may hold text, dates and gaps.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Reaches the members, the combiner, the scores and the intervals.
        groups : array of shape (n,), optional
            Rows of one group are never on both sides of a split.
        time : array of shape (n,), optional
            Numbers or dates. Splits then run forward only.
        X_val, y_val : optional
            Rows for the combiner to learn from, in place of `cv`.
        """
        arguments = FitArguments(X, y, sample_weight, groups, time, X_val, y_val)
        outcome = fit_blend(self._settings(), arguments)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        data, learners = outcome.plan.data, outcome.plan.members
        self.predictor_ = predictor = outcome.predictor
        kept = {
            n: member_alone(predictor, n, learners[n], fits) for n, fits in outcome.final.items()
        }
        names = [name for name, _ in named(self.estimators)] or learners
        self.named_estimators_ = Bunch(**{name: kept.get(name, "drop") for name in names})
        self.estimators_ = list(kept.values())
        combiner = outcome.combined.combiner.estimator
        self.final_estimator_ = Weighting(predictor) if combiner is None else combiner
        if outcome.combined.weights:
            self.weights_ = outcome.combined.weights
        self.failures_, self.held_out_ = outcome.failures, outcome.held_out
        self.leaderboard_, self.verdict_ = predictor.leaderboard, predictor.verdict
        self.schema_, self.n_features_in_ = data.schema, data.schema.width
        if is_frame(data.X) and all(isinstance(name, str) for name in column_names(data.X)):
            self.feature_names_in_ = np.array(data.schema.names, dtype=object)
        if self._for_classes:
            self.classes_ = predictor.classes_
        if len(predictor.classes) == 2:
            self.threshold_ = predictor.decision.cut
        self._report_rows = _rows_for_report(data)
        return self

    def _settings(self) -> Settings:
        return Settings(for_classes=self._for_classes, **self.get_params(deep=False))

    def _run(self, work: Callable[[Predictor], Any]) -> Any:
        """Call the predictor within the thread budget."""
        if "predictor_" not in vars(self):
            check_is_fitted(self)
        if self.n_jobs == -1:
            return work(self.predictor_)
        with thread_limit(self.n_jobs):
            return work(self.predictor_)

    def _accepted(self, X: Any) -> Any:
        try:
            return self.predictor_.schema.accept(X)
        except ValueError as error:
            raise ValueError(
                str(error).replace("the model is", f"{type(self).__name__} is")
            ) from None

    def predict(self, X: Any) -> Array:
        """A label or a value for each row."""
        return self._run(lambda predictor: predictor.predict(self._accepted(X)))

    def transform(self, X: Any) -> Any:
        """The combiner's features: the kept members' outputs, and X too with `passthrough`."""
        return self._run(lambda predictor: predictor.transform(self._accepted(X)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        if input_features is not None:
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}"
                )
        return self.predictor_.get_feature_names_out(input_features)

    def evaluate(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Evaluation:
        """The leaderboard and the verdict of the fitted model on new rows."""
        options = (self.scoring, sample_weight, groups, time)
        return self._run(lambda predictor: evaluate(predictor, new_rows(predictor, X, y, *options)))

    def importance(self, X: Any, y: Any, *, sample_weight: Any = None) -> dict[str, float]:
        """How much worse the score gets when each column is shuffled, largest first.

        Give it rows that the model has not seen. The report shows the latest result.
        """
        return self._run(lambda p: importance(p, new_rows(p, X, y, self.scoring, sample_weight)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a `.blend` file, which `blendwise.load` opens."""
        check_is_fitted(self)
        # For the report that can be made from the file. Estimators' own methods may be too slow.
        if not self.predictor_.foreign:
            self._note_importance()
        self.predictor_.save(path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the model."""
        from ..report.page import write_report

        self._note_importance()
        write_report(self.predictor_, path)

    def _note_importance(self) -> None:
        """Measure importance for the report on a few training rows, unless it is known already."""
        check_is_fitted(self)
        if not self.predictor_.metadata.importance and self._report_rows:
            X, y, weights = self._report_rows
            self._run(lambda p: importance(p, new_rows(p, X, y, self.scoring, weights), True))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` each member by name and its own as `name__param`."""
        params = super().get_params(deep)
        for name, member in named(self.estimators) if deep else ():
            params.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace a member by its name, or set a member's own as `name__param`."""
        self.estimators = params.pop("estimators", self.estimators)
        pairs, own = named(self.estimators), self.get_params(deep=False)
        if any(name in params and name not in own for name, _ in pairs):
            self.estimators = [(name, params.pop(name, member)) for name, member in pairs]
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        """A client is shared and not copied, and prefit members stay fitted."""
        bare = copy.copy(self)
        bare.client, prefit = None, is_named(self.cv, "prefit")
        bare.estimators = None if prefit else self.estimators
        twin = BaseEstimator.__sklearn_clone__(bare)
        twin.client = self.client
        if prefit:
            twin.estimators = copy.deepcopy(self.estimators)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds neither a live client nor training rows."""
        state = dict(super().__getstate__())
        if not isinstance(self.client, str) and hasattr(self.client, "submit"):
            state["client"] = None
        if "_report_rows" in state:
            state["_report_rows"] = None
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = [m for _, m in named(self.estimators) if not isinstance(m, str)]
        inputs = [get_tags(m).input_tags for m in members if hasattr(m, "__sklearn_tags__")]
        # A member that refuses gaps is left out, so one that takes them is enough.
        built_in = len(members) < max(len(named(self.estimators)), 1)
        tags.input_tags.allow_nan = built_in or any(each.allow_nan for each in inputs)
        tags.input_tags.sparse = built_in or any(each.sparse for each in inputs)
        tags.input_tags.string = not members
        return tags
