"""`BlendClassifier`."""

from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from ..runtime.arrays import Array
from ..training.settings import is_named
from .base import BaseBlend


def _combiner_has(*methods: str) -> Any:
    def check(blend: BlendClassifier) -> bool:
        choice = blend.final_estimator
        if choice is None or isinstance(choice, str | dict):
            return not is_named(choice, "linear")
        return any(hasattr(choice, method) for method in methods)

    return available_if(check)


class BlendClassifier(ClassifierMixin, BaseBlend):
    """Several classifiers combined into one, by holdout blending or K-fold stacking.

    Parameters
    ----------
    estimators : "default", "fast", "best" or list
        A preset, or a list of (name, estimator) pairs, bare estimators, built-in members' names
        and at most one preset's name.
    final_estimator : str, dict or estimator, default="auto"
        The combiner: "auto", "greedy", "pool", "mean", "rank", "logistic", "linear", "tree",
        a dict of fixed weights, or any estimator. None is scikit-learn's default, a logistic or
        ridge regression.
    cv : "auto", float, int, splitter, list of index pairs or "prefit"
        A float is a holdout's share (blending), and an int a number of folds (stacking).
        Both shuffle the rows. "auto" also splits forward in time where a date orders the rows,
        and by group where they repeat an entity. None is scikit-learn's default of 5 folds.
    refit : "auto" or bool
        True refits the kept members on all rows. False averages their split models.
    stack_method : "auto", "predict_proba", "decision_function" or "predict"
        What your own members give an estimator as combiner. "auto" calibrates margins.
    passthrough : bool, default=False
        Give an estimator as combiner X as well.
    drop_last_proba : bool, default=False
        Give it K-1 probability columns for each member. Two classes always give one.
    scoring : str or scorer, optional
        What the built-in members train for, and the blend is combined, decided and judged by.
        Log loss by default.
    threshold : "auto" or float
        For two classes. "auto" is 0.5, or tuned when `scoring` judges labels.
    pos_label : label, optional
        Of two classes, the one to find. By default the greater number, a word such as "yes", or
        else a word that under 40% of the rows have, or else the later.
    costs : dict, optional
        (true class, predicted class) to its cost. Other mistakes cost 1, and right answers 0.
        `predict` takes the least expected cost, and scores are the cost of a row.
    max_members : int, optional
        The most members that the blend may keep.
    columns : dict, optional
        A column's name to "number", "category", "text", "date" or "ignore", where its inferred
        kind is wrong. A date may carry its format, as in "date:%d/%m/%Y".
    monotone : dict, optional
        A column's name to 1, if the prediction must never fall as that column rises, or to -1 for
        the opposite. With two classes, that is the chance of `pos_label` if given, or else of
        `classes_[1]`.
    time_limit : float, optional
        Seconds for the whole fit.
    n_jobs : int, default=-1
        The threads to use in all. It overrides the members' own settings.
    client : Dask client or str, optional
        Fit the members on this cluster.
    memory : path, optional
        A folder in which finished fits are kept for reuse.
    random_state : int, default=0
        Seeds the splits, and members that have no seed of their own.
    verbose : int, default=0
        1 shows progress.

    Attributes
    ----------
    leaderboard_, verdict_
        Cross-fitted scores, and whether the blend beats the best member.
    weights_, failures_ : dict
        Each member's weight, and the reason for each that was left out.
    splits_
        How the rows were split and why. `.kind` is "shuffled", "grouped", "forward" or "given",
        and it prints as one sentence.
    held_out_
        The `rows`, `y` and `predictions` that the combiner learned from.
    estimators_, named_estimators_, stack_method_, final_estimator_
        As in scikit-learn's stacking. A pruned member is "drop" in `named_estimators_`.
    classes_, n_features_in_, feature_names_in_
        As in any scikit-learn estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> BlendClassifier("fast").fit(X, y).predict_proba(X[:2]).shape
    (2, 3)
    """

    _for_classes = True

    @_combiner_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """Probabilities, with one column for each of `classes_`."""
        return self._on_rows("predict_proba", X)

    @_combiner_has("predict_proba", "decision_function")
    def decision_function(self, X: Any) -> Array:
        """The second class's log odds, or centred log probabilities for more classes."""
        return self._on_rows("decision_function", X)
