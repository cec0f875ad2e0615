"""What the classifier and the regressor share."""

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from ..combine.inspection import fresh, is_pairwise, needs_codes
from ..combine.routing import has_routing, request_unset
from ..members.base import Data
from ..runtime.arrays import Array
from ..runtime.explanation import Explanation
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation
from ..runtime.rows import column_names, is_frame, is_sparse, take_rows
from ..runtime.wording import listed
from ..training.engine import Outcome, fit_blend
from ..training.evaluation import evaluate, new_rows
from ..training.executors import thread_limit
from ..training.importance import MOST_COLUMNS_FOR_REPORT, ROWS_FOR_REPORT, importance
from ..training.inputs import FitArguments
from ..training.member_list import is_preset, named
from ..training.settings import Settings, is_named
from .fitted_members import Weighting, member_alone, method_of

# What scikit-learn's stacking does when its `cv` is None.
SCIKIT_LEARN_FOLDS = 5


def _rows_for_report(data: Data) -> tuple[Any, Array, Array | None] | None:
    """Training rows that a fitted blend keeps in memory, to measure importance for its report."""
    if len(data.schema) > MOST_COLUMNS_FOR_REPORT:
        return None
    rows = np.random.default_rng(0).permutation(len(data.y))[:ROWS_FOR_REPORT]
    return take_rows(data.X, rows), data.task.labels(data.y[rows]), data.weights_of(rows)


class BaseBlend(TransformerMixin, BaseEstimator):
    """The parameters, `fit`, and the methods that do not depend on the task."""

    _for_classes: bool
    # With metadata routing, a blend inside another estimator asks for these unless told not to.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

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
        costs: Mapping[tuple[Any, Any], float] | None = None,
        max_members: int | None = None,
        columns: Mapping[Any, str] | None = None,
        monotone: Mapping[Any, int] | None = None,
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
        self.costs = costs
        self.max_members = max_members
        self.columns = columns
        self.monotone = monotone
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
        **metadata: Any,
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
        **metadata
            With scikit-learn's metadata routing, further arguments for members that request them.
        """
        self._check_metadata(metadata, sample_weight=sample_weight, groups=groups)
        settings = self._settings()
        if self.cv is None and X_val is not None:
            settings = replace(settings, cv="auto")
        elif self.cv is None and groups is None and time is None:
            unshuffled = StratifiedKFold if self._for_classes else KFold
            settings = replace(settings, cv=unshuffled(SCIKIT_LEARN_FOLDS))
        arguments = FitArguments(X, y, sample_weight, groups, time, X_val, y_val, metadata=metadata)
        self._keep(fit_blend(settings, arguments))
        return self

    def _check_metadata(self, metadata: dict[str, Any], **usual: Any) -> None:
        """Refuse an argument that no member has asked for, as scikit-learn's routers do."""
        if get_config()["enable_metadata_routing"]:
            given = {name: value for name, value in usual.items() if value is not None}
            process_routing(self, "fit", **given, **metadata)
        elif metadata:
            raise ValueError(
                f"fit has no argument {listed(metadata)}. Passing it on to members is only "
                "supported if enable_metadata_routing=True in sklearn.set_config."
            )

    def _keep(self, outcome: Outcome) -> None:
        """Set the fitted attributes, and forget those of an earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        data, learners = outcome.plan.data, outcome.plan.members
        self.predictor_ = predictor = outcome.predictor
        kept = {
            name: member_alone(predictor, name, learners[name], fits)
            for name, fits in outcome.final.items()
        }
        names = [name for name, member in named(self.estimators) if not is_preset(member)]
        names = list(learners) if set(names) <= set(learners) else [*names, *learners]
        self.named_estimators_ = Bunch(**{name: kept.get(name, "drop") for name in names})
        self.estimators_ = list(kept.values())
        self.stack_method_ = [method_of(learners[name], self._for_classes) for name in kept]
        combiner = outcome.combined.combiner.estimator
        self.final_estimator_ = Weighting(predictor) if combiner is None else combiner
        if outcome.combined.weights:
            self.weights_ = outcome.combined.weights
        self.failures_, self.held_out_ = outcome.failures, outcome.held_out
        self.leaderboard_, self.verdict_ = predictor.leaderboard, predictor.verdict
        self.splits_ = outcome.plan.splitting
        self.schema_, self.n_features_in_ = data.schema, data.schema.width
        if is_frame(data.X) and all(isinstance(name, str) for name in column_names(data.X)):
            self.feature_names_in_ = np.array(data.schema.names, dtype=object)
        if self._for_classes:
            self.classes_ = predictor.classes_
        if len(predictor.classes) == 2:
            self.threshold_ = predictor.decision.cut
        self._report_rows = _rows_for_report(data)

    def _settings(self) -> Settings:
        """The parameters, with None standing for scikit-learn's default and not for ours."""
        parameters = self.get_params(deep=False)
        if self.cv is None:
            parameters["cv"] = SCIKIT_LEARN_FOLDS
        if self.final_estimator is None:
            parameters["final_estimator"] = LogisticRegression() if self._for_classes else RidgeCV()
        return Settings(for_classes=self._for_classes, **parameters)

    @property
    def named_estimators(self) -> Bunch:
        """The listed members by name, as they were given."""
        return Bunch(**dict(named(self.estimators)))

    def _run(self, work: Callable[[Predictor], Any]) -> Any:
        """Call the predictor within the thread budget."""
        if "predictor_" not in vars(self):
            check_is_fitted(self)
        if self.n_jobs == -1:
            return work(self.predictor_)
        with thread_limit(self.n_jobs):
            return work(self.predictor_)

    def _on_rows(self, method: str, X: Any, *arguments: Any) -> Any:
        """Call one of the predictor's methods. A refusal of X names the class, as is usual."""

        def call(predictor: Predictor) -> Any:
            try:
                accepted = predictor.schema.accept(X)
            except ValueError as error:
                problem = str(error).replace("the model is", f"{type(self).__name__} is")
                raise ValueError(problem) from None
            return getattr(predictor, method)(accepted, *arguments)

        return self._run(call)

    def predict(self, X: Any, **predict_params: Any) -> Any:
        """A label or a value for each row.

        With keywords, such as `return_std`, it is the answer of `final_estimator_.predict` to them.
        """
        if not predict_params:
            return self._on_rows("predict", X)
        features = self._on_rows("transform", X)
        if isinstance(self.final_estimator_, Weighting):
            raise TypeError(
                f"predict passes {listed(predict_params)} on to an estimator as final_estimator, "
                f"and this blend has {self.final_estimator!r}."
            )
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "predict", **predict_params)
            predict_params = routed["final_estimator_"]["predict"]
        answer = self.final_estimator_.predict(features, **predict_params)
        if self._for_classes and needs_codes(self.final_estimator_):
            return self.classes_.take(np.rint(answer).astype(np.intp), mode="clip")
        return answer

    def transform(self, X: Any) -> Any:
        """The combiner's features: the kept members' outputs, and X too with `passthrough`."""
        features = self._on_rows("transform", X)
        return features.asformat(X.format) if is_sparse(features) and is_sparse(X) else features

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
        self,
        X: Any,
        y: Any,
        *,
        by: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Evaluation:
        """The leaderboard and the verdict of the fitted model on new rows.

        `by` has each row's subgroup. The result's `by` then maps each subgroup to its own
        evaluation, and the report shows the latest of these.
        """
        options = (self.scoring, sample_weight, groups, time)
        return self._run(lambda p: evaluate(p, new_rows(p, X, y, *options), by))

    def explain(self, X: Any, background: Any = None) -> Explanation:
        """Each column's share of each prediction, as Shapley values.

        A row is compared with a summary of the training table, or with the rows of `background`.
        """
        return self._on_rows("explain", X, background)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        """A notebook shows a fitted blend's results, and an unfitted one's parameters."""
        bundle: dict[str, Any] = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):
            bundle["text/html"] = self._repr_html_()
        return bundle

    @property
    def _repr_html_(self) -> Callable[[], str | None]:
        unfitted = super()._repr_html_  # Raises AttributeError if scikit-learn is set to show text.
        return self.predictor_._repr_html_ if "predictor_" in vars(self) else unfitted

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
            rows = new_rows(self.predictor_, X, y, self.scoring, weights)
            self._run(lambda predictor: importance(predictor, rows, on_training_rows=True))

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

    def get_metadata_routing(self) -> MetadataRouter:
        """Where metadata goes: to `fit`, the members' `fit`, and the combiner's `predict`."""
        router = MetadataRouter(owner=self).add_self_request(self)
        fits = MethodMapping().add(caller="fit", callee="fit")
        config = get_config()
        is_lenient = config["enable_metadata_routing"] and config["enable_metadata_auto_requests"]
        for name, member in named(self.estimators) if not is_named(self.cv, "prefit") else ():
            if not isinstance(member, str) and has_routing(member):
                member = request_unset(fresh(member)) if is_lenient else member
                router.add(method_mapping=fits, **{name: member})
        predicts = MethodMapping().add(caller="predict", callee="predict")
        combiner = getattr(self, "final_estimator_", self.final_estimator)
        if has_routing(combiner):
            router.add(final_estimator_=combiner, method_mapping=predicts)
        return router

    def __sklearn_clone__(self) -> Self:
        """A client is shared and not copied, and prefit members stay fitted."""
        bare = copy.copy(self)
        bare.client = bare.estimators = bare.final_estimator = None
        twin = BaseEstimator.__sklearn_clone__(bare)
        copied = copy.deepcopy if is_named(self.cv, "prefit") else fresh
        twin.client, twin.estimators = self.client, copied(self.estimators)
        twin.final_estimator = fresh(self.final_estimator)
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
        tags.input_tags.pairwise = any(map(is_pairwise, members))
        return tags
