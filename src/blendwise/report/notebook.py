"""Models and their results as HTML for a notebook, with the report's own plots."""

from dataclasses import dataclass
from itertools import accumulate

from ..runtime.explanation import Explanation, strongest
from ..runtime.predictor import Predictor
from ..runtime.records import Evaluation, Leaderboard
from ..runtime.wording import counted
from .page import model_context, render
from .plot import Axis

MAX_STEPS = 12


@dataclass(frozen=True)
class Waterfall:
    """One row's explanation. From `base`, each of `steps` is a text, a share and the total."""

    base: float
    steps: list[tuple[str, float, float]]

    @classmethod
    def of(cls, explanation: Explanation) -> Waterfall:
        """The strongest columns of a one-row explanation, and the rest as one step."""
        [base], [shares] = explanation.toward_outcome()
        columns = strongest(shares)
        named = columns if len(columns) <= MAX_STEPS else columns[: MAX_STEPS - 1]
        texts = [explanation.fact(0, column) for column in named]
        sizes = shares[named].tolist()
        if len(rest := columns[len(named) :]):
            texts.append(counted(len(rest), "other column"))
            sizes.append(shares[rest].sum())
        _, *totals = accumulate(sizes, initial=base)
        return cls(base, list(zip(texts, sizes, totals, strict=True)))

    @property
    def end(self) -> float:
        return self.steps[-1][2] if self.steps else self.base

    @property
    def axis(self) -> Axis:
        return Axis.around([self.base, *(total for *_, total in self.steps)])


def as_html(result: object) -> str:
    """A fragment with no script, whose styles reach nothing outside it and follow a dark theme."""
    match result:
        case Predictor():
            view, context = "model", model_context(result)
        case Leaderboard():
            view, context = "leaderboard", {"board": result}
        case Evaluation():
            view, context = "evaluation", {"evaluation": result}
        case Explanation() if len(result) == 1:
            view, context = "waterfall", {"explanation": result, "waterfall": Waterfall.of(result)}
        case Explanation():
            sizes = result.mean_sizes()
            ranked = [(result.columns[column], sizes[column]) for column in strongest(sizes)]
            view, context = "shares", {"explanation": result, "ranked": ranked}
        case _:
            raise TypeError(f"A {type(result).__name__} has no display.")
    return render("notebook.html", view=view, **context)
