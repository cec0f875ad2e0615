"""What a model remembers of its training, for the report and the command line."""

from dataclasses import dataclass, field
from typing import Any

from .blend import Decision
from .records import Evaluation, Leaderboard, Verdict
from .splitting import Splits


@dataclass(frozen=True)
class TrainingFile:
    """The file that the command line fitted on. A model from Python has only the defaults.

    `target`, `id`, `group`, `time` and `weight` name columns. `labels` are the classes as the
    file wrote them, where that differs from the model's. `formats` is `Table.conventions`, and
    `layout` has the options that told where the table stood in its file.
    """

    target: str | None = None
    id: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    labels: tuple[str, ...] | None = None
    formats: dict[str, Any] = field(default_factory=dict)
    layout: str = ""
    unnamed_columns: int = 0


@dataclass(frozen=True)
class Importance:
    """How much worse the score gets when each column is shuffled, largest first."""

    values: dict[str, float]
    on_training_rows: bool


@dataclass(frozen=True)
class ScoresOnTestRows:
    rows: int
    leaderboard: Leaderboard
    verdict: Verdict


@dataclass
class Metadata:
    """All that a model holds and prediction does not need. The last four are added after the fit.

    `scoring` is the metric's name, if that is enough to make it again, and `costs` has the true
    class, the predicted class and the cost for each that was given. `decisions` has the rule of
    each kept member on its own. `summary` has the aggregates that docs/report.md lists.
    `background` has the made-up rows that `explain` compares a row with. `splits` is None in a
    file of format 1.
    """

    scoring: str | None = None
    decisions: dict[str, Decision] = field(default_factory=dict)
    costs: tuple[tuple[Any, Any, float], ...] | None = None
    splits: Splits | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    background: tuple[tuple[Any, ...], ...] = ()
    file: TrainingFile = field(default_factory=TrainingFile)
    importance: Importance | None = None
    test: ScoresOnTestRows | None = None
    subgroups: Evaluation | None = None
