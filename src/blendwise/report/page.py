"""One self-contained HTML page about a model, from what its file holds."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..runtime.atomic import replacing
from ..runtime.messages import warn
from ..runtime.predictor import Predictor
from ..runtime.records import BLEND, Entry, Evaluation, Leaderboard
from ..runtime.steps import sigmoid
from ..runtime.wording import counted
from . import errors, wording
from .classes import Confusion, Ranking, ratio
from .effects import Effect, effects, shared_axis
from .plot import Axis

# A member that trails the blend by this many times the leaders' spread is off the scale.
FAR_BEHIND = 4


def write_report(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """Write the page for a fitted or loaded model. It needs no network and holds no script."""
    page = render("page.html", effects=_effects(predictor), **model_context(predictor))
    with replacing(path) as file:
        file.write(page.encode())


def render(template: str, **context: Any) -> str:
    markup = _templates().get_template(template).render(context)
    # A name that came from undecodable bytes is no reason to have no report.
    return markup.encode(errors="backslashreplace").decode()


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("blendwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (wording.meaning, wording.number, wording.percent, wording.count, counted)
    environment.filters.update({each.__name__: each for each in formats})
    environment.tests["known"] = wording.known
    functions = (ratio, score_axis, shared_axis, sigmoid, subgroup_axis)
    environment.globals.update({each.__name__: each for each in functions})
    environment.globals.update(Axis=Axis, BLEND=BLEND, error_plots=errors)
    return environment


def model_context(predictor: Predictor) -> dict[str, Any]:
    """What the templates read of a model. Nothing here runs the model."""
    metadata, board = predictor.metadata, predictor.leaderboard
    summary, file, test = metadata.summary, metadata.file, metadata.test
    confusion = Confusion.of(summary["confusion"]) if "confusion" in summary else None
    ranking = None
    if confusion and "ranking" in summary:
        ranking = Ranking(summary["ranking"], confusion, predictor.decision)
    # Test rows come first, since they judge the final model. Only they have a count of rows.
    evaluations = [Evaluation(test.leaderboard, test.verdict, test.rows)] if test else []
    return {
        "model": predictor,
        "file": file,
        "target": file.target,
        "classes": file.labels or predictor.classes,
        "evaluations": [*evaluations, Evaluation(board, predictor.verdict)],
        "board": board,
        "members": [entry for entry in board if entry.name != BLEND],
        "kept": [member.name for member in predictor.members],
        "summary": summary,
        "confusion": confusion,
        "ranking": ranking,
        "importance": metadata.importance,
        "subgroups": metadata.subgroups,
    }


def _effects(predictor: Predictor) -> list[Effect]:
    """The effects, or none if the user's own member cannot predict the made-up rows."""
    try:
        return effects(predictor)
    except ValueError as error:
        warn(f"The report has no effects, because the model refuses its background: {error}")
        return []


def score_axis(board: Leaderboard) -> Axis:
    """The leaderboard's axis. It leaves out a very bad member, which would squeeze the others."""
    blend = board[BLEND]
    leaders = _around([blend, *board.entries[:2]])
    reach = FAR_BEHIND * (leaders.high - leaders.low)
    return _around(entry for entry in board if not abs(entry.score - blend.score) > reach)


def subgroup_axis(evaluation: Evaluation) -> Axis:
    return _around(each.leaderboard[BLEND] for each in (evaluation, *evaluation.by.values()))


def _around(entries: Iterable[Entry]) -> Axis:
    return Axis.around(value for entry in entries for value in (entry.score, *entry.interval))
