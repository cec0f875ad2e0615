"""Give a table's text columns their scores, before any member is fitted."""

import time
from dataclasses import replace

import numpy as np

from ..members.adapter import Adapter
from ..members.base import Deadline
from ..members.text_model import Terms, Texts, count_scores
from .planning import Plan

# The share of the time that is left which the text model for new rows may take.
TIME_SHARE = 0.25


def with_text_scores(plan: Plan, deadline: float | None) -> Plan:
    """The plan with a schema that scores new rows' texts, if a built-in member will read them.

    That model has seen the held-out rows, so the scores' columns of the training matrix stay 0.
    Each split gets scores of its own from `Data.texts`.
    """
    data, schema = plan.data, plan.data.schema
    if not schema.texts or all(type(each) is Adapter for each in plan.members.values()):
        return plan
    terms = [Terms.of(each, n_columns=len(schema.texts)) for each in schema.texts_in(data.X)]
    width = count_scores(data.task)
    places = schema.matrix_width + np.arange(len(terms) * width).reshape(-1, width)
    rows = np.arange(len(data.y))
    texts = Texts(terms, places, data.task, data.y, data.shares_of(rows), data.layout, data.seed)

    if not plan.refitted:
        rows = np.unique(np.concatenate([split.train for split in plan.splits]))
    seconds = None if deadline is None else TIME_SHARE * (deadline - time.perf_counter())
    columns = list(schema.described)
    scorers = texts.scorers(rows, Deadline(seconds).expired)
    for position, scorer in zip(schema.texts, scorers, strict=True):
        columns[position] = replace(columns[position], scorer=scorer)
    scored = replace(
        data,
        schema=replace(schema, described=tuple(columns)),
        matrix=np.pad(data.matrix, ((0, 0), (0, places.size))),
        texts=texts,
    )
    return replace(plan, data=scored)
