"""One self-contained HTML page about a model, from what its file holds."""

import os
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..runtime.atomic import replacing
from ..runtime.predictor import Predictor
from ..runtime.records import BLEND
from ..runtime.wording import counted
from . import regression, wording
from .axes import Axis
from .classes import Confusion, Ranking, ratio
from .standings import standings


def write_report(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """Write the page for a fitted or loaded model. It needs no network and holds no script."""
    page = _templates().get_template("page.html").render(_context(predictor))
    with replacing(path) as file:
        # A name that came from undecodable bytes is no reason to have no report.
        file.write(page.encode(errors="backslashreplace"))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("blendwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (wording.number, wording.percent, wording.count, counted)
    environment.filters.update({each.__name__: each for each in formats})
    environment.tests["known"] = wording.known
    environment.globals.update(Axis=Axis, BLEND=BLEND, ratio=ratio, regression=regression)
    return environment


def _context(predictor: Predictor) -> dict[str, Any]:
    metadata, board = predictor.metadata, predictor.leaderboard
    summary, file = metadata.summary, metadata.file
    confusion = Confusion.of(summary["confusion"]) if "confusion" in summary else None
    ranking = None
    if confusion and "ranking" in summary:
        ranking = Ranking(summary["ranking"], confusion, predictor.decision)
    return {
        "model": predictor,
        "file": file,
        "target": file.target,
        "classes": file.labels or predictor.classes,
        "standings": standings(predictor),
        "board": board,
        "members": [entry for entry in board if entry.name != BLEND],
        "kept": [member.name for member in predictor.members],
        "meaning": wording.METRICS.get(board.metric),
        "summary": summary,
        "confusion": confusion,
        "ranking": ranking,
        "importance": metadata.importance,
    }
