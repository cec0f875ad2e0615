"""Each member, blending and stacking, scored on the same test rows."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from ..combine.verdict import Judge, Scored
from ..runtime.records import BLEND
from ..runtime.rows import take_rows
from ..runtime.wording import figure, html_table, text_table
from ..splits.layout import Layout, as_groups, as_time
from ..splits.plan import plan_splits
from ..table.values.infer import as_table
from ..task.metrics import part
from ..task.target import as_target, as_weights, classification
from ..training.cache import Memo
from ..training.engine import Outcome, fit_blend
from ..training.evaluation import new_rows
from ..training.inputs import FitArguments, as_seed, same_length
from ..training.planning import is_named
from .base import BaseBlend

HOLDOUT, FOLDS = 0.25, 5


@dataclass(frozen=True)
class Method:
    """`fit_time` adds up the members' fits. The shares are those of the training rows that the
    members, and the combiner, learned from."""

    name: str
    score: float
    interval: tuple[float, float]
    fit_time: float
    member_share: float
    combiner_share: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """`methods` are best first, and can be indexed by name. `advice` is one sentence."""

    methods: tuple[Method, ...]
    metric: str
    test_rows: int
    advice: str

    def __iter__(self) -> Iterator[Method]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)

    def __getitem__(self, name: str) -> Method:
        return {method.name: method for method in self}[name]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _cells(self) -> list[list[str]]:
        rows = [["method", self.metric, "fit s", "members' rows", "combiner's rows"]]
        for each in self:
            shares = [
                f"{share:.0%}" if share else ""
                for share in (each.member_share, each.combiner_share)
            ]
            rows.append([each.name, figure(each.score), f"{each.fit_time:.2f}", *shares])
        return rows

    def __repr__(self) -> str:
        return f"{text_table(self._cells())}\n\n{self.advice}"

    def _repr_html_(self) -> str:
        return f"{html_table(self._cells())}<p>{escape(self.advice)}</p>"


def compare(
    estimator: BaseBlend,
    X: Any,
    y: Any,
    *,
    test_size: float = 0.25,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Comparison:
    """Score each member, blending and stacking on the same test rows.

    Parameters
    ----------
    estimator : BlendClassifier or BlendRegressor
        Gives the members, the combiner and the metric. A float or an int as its `cv` sets the
        holdout's share or the number of folds. It is not changed.
    X, y, sample_weight, groups, time
        As for `fit`.
    test_size : float
        The share of the rows that no method is fitted on.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from blendwise import BlendClassifier
    >>> result = compare(BlendClassifier(["linear", "knn"]), *load_wine(return_X_y=True))
    >>> result["stacking"].combiner_share
    1.0
    """
    if not isinstance(estimator, BaseBlend) or is_named(estimator.cv, "prefit"):
        raise ValueError(
            "compare needs a BlendClassifier or BlendRegressor whose members it can fit."
        )
    if not 0 < test_size < 1:
        raise ValueError(f"test_size must lie between 0 and 1; got {test_size!r}.")
    X, y = as_table(X), as_target(y)
    rows, for_classes = same_length(X, y, "X", "y"), estimator._for_classes
    extras = (as_weights(sample_weight, rows), as_groups(groups, rows), as_time(time, rows))
    layout = Layout(rows, classification(y).encode(y) if for_classes else None, *extras[1:])
    seed = as_seed(estimator.random_state)
    [outer] = plan_splits(test_size, layout, seed, X, y, None)
    train, test = (
        FitArguments(take_rows(X, side), y[side], *(part(each, side) for each in extras))
        for side in (outer.train, outer.held_out)
    )
    blends, singles = _fitted(clone(estimator).set_params(random_state=seed), train)
    tested = new_rows(
        blends["stacking"].predictor,
        test.X,
        test.y,
        estimator.scoring,
        test.sample_weight,
        test.groups,
        test.time,
    )
    judge = Judge(tested.metric, tested.y, tested.weights, tested.layout, 0)
    judged = tested.metric.judged
    scores, facts = {}, {}
    for name, predictions in singles.predictor.with_members(tested.X)[1].items():
        scores[name] = judge(judged(predictions, singles.combined.member_decisions[name]))
        facts[name] = (sum(fit.fit_time for fit in singles.final[name]), 1.0, 0.0)
    for name, outcome in blends.items():
        scores[name] = judge(judged(outcome.predictor.blend(tested.X), outcome.predictor.decision))
        facts[name] = (outcome.predictor.leaderboard[BLEND].fit_time or 0.0, *_shares(outcome))
    methods = [
        Method(n, scores[n].score, scores[n].interval, *facts[n]) for n in judge.ranked(scores)
    ]
    return Comparison(tuple(methods), tested.metric.name, len(tested.y), _advice(judge, scores))


def _fitted(estimator: BaseBlend, train: FitArguments) -> tuple[dict[str, Outcome], Outcome]:
    """Each method, and every member refitted. What they have in common is fitted and said once."""
    holdout = estimator.cv if isinstance(estimator.cv, float) else HOLDOUT
    folds = estimator.cv if isinstance(estimator.cv, Integral) else FOLDS
    memo = Memo()

    def fitted(**changes: Any) -> Outcome:
        twin = clone(estimator).set_params(**changes)
        return fit_blend(twin, train, estimator._for_classes, memo)

    with warnings.catch_warnings(record=True) as caught:
        blends = {
            "blending": fitted(cv=holdout, refit=False),
            "blending + refit": fitted(cv=holdout, refit=True),
            "stacking": fitted(cv=folds),
        }
        singles = fitted(cv=holdout, refit=True, final_estimator="mean", max_members=None)
    for warning in {str(each.message): each for each in caught}.values():
        warnings.warn(warning.message, stacklevel=3)
    return blends, singles


def _shares(outcome: Outcome) -> tuple[float, float]:
    plan, rows = outcome.plan, len(outcome.plan.data.y)
    seen = len(np.unique(np.concatenate([split.train for split in plan.splits])))
    refitted = plan.refitted >= set(outcome.final)
    return 1.0 if refitted else seen / rows, len(outcome.held_out.rows) / rows


def _advice(judge: Judge, scores: dict[str, Scored]) -> str:
    blending = judge.ranked({name: scores[name] for name in ("blending", "blending + refit")})[0]
    gain = judge.gain(scores["stacking"], scores[blending])
    low, high = gain.interval
    advice = "The test rows cannot tell folds from a holdout"
    if low > 0 or high < 0:
        advice = "Use folds" if low > 0 else "Use a holdout"
    return (
        f"{advice}: on {len(judge.y):,} rows, stacking gains {figure(gain.score)} in "
        f"{judge.metric.name} over {blending} (95% interval {figure(low)} to {figure(high)})."
    )
