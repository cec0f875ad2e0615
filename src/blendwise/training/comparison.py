"""Each member, blending and stacking, scored on the same test rows."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..combine.verdict import Judge, Scored
from ..runtime.messages import warn
from ..runtime.records import BLEND
from ..runtime.rows import take_rows
from ..runtime.splitting import Splits
from ..runtime.wording import figure, html_table, text_table
from ..splits.plan import plan_splits, training_rows
from ..table.values.infer import as_table
from ..task.metrics import rows_of
from ..task.target import as_target
from .cache import Memo
from .engine import Outcome, fit_blend
from .evaluation import new_rows
from .inputs import FitArguments, prepare, rows_to_keep
from .member_list import listed_members
from .planning import choose_splits
from .settings import Settings

# The holdout's share and the number of folds, unless `cv` gives one of them.
HOLDOUT, FOLDS = 0.25, 5


@dataclass(frozen=True)
class Method:
    """One member, or one way to blend, with its score on the test rows.

    `fit_time` adds up the members' fits. The shares are those of the training rows that the
    members, and the combiner, learned from.
    """

    name: str
    score: float
    interval: tuple[float, float]
    fit_time: float
    member_share: float
    combiner_share: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """The `methods`, best first and indexed by name, and a sentence of `advice`.

    `splits` says how the test rows, and the methods' own held-out rows, were set aside.
    """

    methods: tuple[Method, ...]
    metric: str
    test_rows: int
    advice: str
    splits: Splits

    def __iter__(self) -> Iterator[Method]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)

    def __getitem__(self, name: str) -> Method:
        return {method.name: method for method in self}[name]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"splits": {"kind": self.splits.kind, "reason": str(self.splits)}}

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


def compare_methods(settings: Settings, arguments: FitArguments, test_size: float) -> Comparison:
    """Set test rows aside, fit each method on the others, and score them all."""
    if not 0 < test_size < 1:
        raise ValueError(f"test_size must lie between 0 and 1; got {test_size!r}.")
    settings = replace(settings, random_state=settings.draw_seed())
    train, test, splits = _train_and_test(settings, arguments, test_size)
    blends, singles = _fitted(settings, train)
    extras = (test.sample_weight, test.groups, test.time)
    tested = new_rows(blends["stacking"].predictor, test.X, test.y, settings.scoring, *extras)
    judge = tested.judge(np.arange(len(tested.y)))
    judged = tested.metric.judged
    scores, methods = {}, {}
    for name, predictions in singles.predictor.with_members(tested.X)[1].items():
        scores[name] = scored = judge(judged(predictions, singles.combined.member_decisions[name]))
        seconds = sum(fit.fit_time for fit in singles.final[name])
        methods[name] = Method(
            name, scored.score, scored.interval, seconds, member_share=1.0, combiner_share=0.0
        )
    for name, blend in blends.items():
        predictor = blend.predictor
        scores[name] = scored = judge(judged(predictor.blend(tested.X), predictor.decision))
        seconds = predictor.leaderboard[BLEND].fit_time or 0.0
        methods[name] = Method(name, scored.score, scored.interval, seconds, *_shares(blend))
    ranked = tuple(methods[name] for name in judge.ranked(scores))
    return Comparison(ranked, tested.metric.name, len(tested.y), _advice(judge, scores), splits)


def _train_and_test(
    settings: Settings, given: FitArguments, share: float
) -> tuple[FitArguments, FitArguments, Splits]:
    """The splits are chosen once, so that the test rows and every method follow the same ones."""
    with warnings.catch_warnings(action="ignore"):  # The fits say all of it again.
        inputs = prepare(given, settings, listed_members(settings))
    # They see only the training rows, so wild targets are named here, by their own positions.
    rows_to_keep(given, settings)
    # Every method makes its own splits, so a splitter has no say.
    cv = settings.cv if isinstance(settings.cv, Real) else "auto"
    choice, data = choose_splits(replace(settings, cv=cv), inputs), inputs.data
    layout = choice.layout
    [split] = plan_splits(share, layout, data.seed, X=None, y=data.y, groups=None)
    X, y = as_table(given.X), as_target(given.y)
    train, test = (
        FitArguments(
            take_rows(X, inputs.kept[side]),
            y[inputs.kept[side]],
            sample_weight=data.weights_of(side),
            groups=rows_of(layout.groups, side),
            time=rows_of(layout.time, side),
            wild_rows_known=True,
        )
        for side in (split.train, split.held_out)
    )
    return train, test, choice.splits


def _fitted(settings: Settings, train: FitArguments) -> tuple[dict[str, Outcome], Outcome]:
    """Each method, and every member refitted. What they have in common is fitted and said once."""
    holdout = settings.cv if isinstance(settings.cv, float) else HOLDOUT
    folds = settings.cv if isinstance(settings.cv, Integral) else FOLDS
    memo = Memo()

    def fitted(**changes: Any) -> Outcome:
        return fit_blend(replace(settings, **changes), train, memo)

    with warnings.catch_warnings(record=True) as caught:
        blends = {
            "blending": fitted(cv=holdout, refit=False),
            "blending + refit": fitted(cv=holdout, refit=True),
            "stacking": fitted(cv=folds),
        }
        singles = fitted(cv=holdout, refit=True, final_estimator="mean", max_members=None)
    for warning in {str(each.message): each for each in caught}.values():
        warn(warning.message)
    return blends, singles


def _shares(outcome: Outcome) -> tuple[float, float]:
    """The shares of the training rows that the members, and the combiner, learned from."""
    plan, rows = outcome.plan, len(outcome.plan.data.y)
    seen = len(training_rows(plan.splits))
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
