"""`blendwise evaluate --by`: scores for each value of a column."""

from dataclasses import asdict
from typing import Any

import polars as pl

from ..runtime.arrays import Array
from ..runtime.columns import Column
from ..runtime.records import Evaluation
from ..table.formats.source import Source
from ..table.values.batches import Batches
from .results import scores


def read_subgroups(source: Source, given: str, positions: Array) -> pl.Series:
    """The column that the user means, as text under the file's own name, for some of its rows."""
    name = source.find(given)
    # "NA" is given as a level so that it stays a subgroup's name, and is not read as a gap.
    column = Column(name, "category", ("NA",), left_out="it holds the subgroups")
    batches = Batches(source, {name: column}, {})
    return pl.concat(batch.frame[name] for batch in batches).gather(positions)


def subgroup_results(evaluation: Evaluation) -> dict[str, Any]:
    """What --by adds to the results of --json."""
    if not evaluation.by:
        return {}
    subgroups = [
        {"value": value, "rows": each.rows, **scores(each), "measures": _measures(each)}
        for value, each in evaluation.by.items()
    ]
    return {"measures": _measures(evaluation), "by": evaluation.by_name, "subgroups": subgroups}


def _measures(evaluation: Evaluation) -> list[dict[str, Any]]:
    return [asdict(measure) for measure in evaluation.measures]
