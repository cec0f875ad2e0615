"""Give a table's text columns their scores, before any member is fitted."""

import time
from dataclasses import replace

import numpy as np

from ..members.adapter import Adapter
from ..members.base import Deadline
from ..members.text_model import Terms, Texts, count_scores
from ..splits.plan import training_rows
from .planning import Plan

# Letter sequences are most of the work, and add little where there is much text. So they are read
# from about so many characters of a table, the start of each text, and not at all from many texts.
LETTERS_IN_ALL, LEAST_LETTERS, MOST_TEXTS_WITH_LETTERS = 600_000, 60, 200_000
# The share of the time that is left which finding the terms may take, and then their model too.
TIME_SHARE = 0.2
# Roughly the time to find the terms, for each character of text.
SECONDS_A_CHARACTER = 6e-7
# Where that is too long, phrases are sought in about so many rows.
HURRIED_ROWS = 4000


def with_text_scores(plan: Plan, deadline: float | None) -> Plan:
    """The plan with a schema that scores new rows' texts, if a built-in member will read them.

    That model has seen the held-out rows, so the scores' columns of the training matrix stay 0.
    Each split gets scores of its own from `Data.texts`.
    """
    data, schema = plan.data, plan.data.schema
    if not schema.texts or all(type(each) is Adapter for each in plan.members.values()):
        return plan
    terms, width = _terms(schema.texts_in(data.X), _allowance(deadline)), count_scores(data.task)
    places = schema.matrix_width + np.arange(len(terms) * width).reshape(-1, width)
    rows = np.arange(len(data.y))
    texts = Texts(terms, places, data.task, data.y, data.shares_of(rows), data.layout, data.seed)

    if not plan.refitted:
        rows = training_rows(plan.splits)
    columns = list(schema.described)
    scorers = texts.scorers(rows, Deadline(_allowance(deadline)).expired)
    for position, scorer in zip(schema.texts, scorers, strict=True):
        columns[position] = replace(columns[position], scorer=scorer)
    scored = replace(
        data,
        schema=replace(schema, described=tuple(columns)),
        matrix=np.pad(data.matrix, ((0, 0), (0, places.size))),
        texts=texts,
    )
    return replace(plan, data=scored)


def _allowance(deadline: float | None) -> float | None:
    return None if deadline is None else TIME_SHARE * (deadline - time.perf_counter())


def _terms(columns: list[list[str]], seconds: float | None) -> list[Terms]:
    """Short of time, there are no letter sequences, and phrases are sought in a sample."""
    count = sum(map(len, columns))
    needed = SECONDS_A_CHARACTER * sum(len(text) for texts in columns for text in texts)
    if seconds is not None and needed > seconds:
        every = max(len(columns[0]) // HURRIED_ROWS, 1)
        return [Terms.of(texts, letters=0, every=every) for texts in columns]
    letters = max(LETTERS_IN_ALL // count, LEAST_LETTERS) if count <= MOST_TEXTS_WITH_LETTERS else 0
    return [Terms.of(texts, letters=letters) for texts in columns]
