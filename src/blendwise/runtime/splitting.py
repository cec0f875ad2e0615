"""The record of how a model's training rows were split, and why."""

import datetime
from dataclasses import dataclass
from html import escape

import numpy as np

from .arrays import Array, require
from .messages import Message, option
from .wording import counted, quoted

KINDS = ("shuffled", "grouped", "forward", "given")
# A date is far ahead if it lies beyond training by this multiple of what the splits tested.
FAR_AHEAD = 2
MOST_DAYS = 3_000_000


@dataclass(frozen=True, repr=False)
class Splits:
    """How rows were split: "shuffled", "grouped", "forward" or "given". Prints as one sentence.

    `time` names the column that forward splits ran along, and `groups` those by which an entity
    was recognised. If `time` holds dates, `last_day` is the last in training, in days since 1970,
    and `days_ahead` is the furthest that a split predicted beyond its own training rows.
    """

    kind: str
    sentence: str
    sentence_on_command_line: str
    time: str | None = None
    groups: tuple[str, ...] = ()
    last_day: float | None = None
    days_ahead: float = 0.0

    def __post_init__(self) -> None:
        require(self.kind in KINDS, f"unknown kind of splits {self.kind!r:.40}")
        require(abs(self.last_day or 0) < MOST_DAYS, "the last day is out of range")
        require(0 <= self.days_ahead < MOST_DAYS, "the days ahead are out of range")

    def __repr__(self) -> str:
        return self.sentence

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.sentence)}</p>"

    @property
    def message(self) -> Message:
        return option(self.sentence, self.sentence_on_command_line)

    def count_far_ahead(self, days: Array) -> int:
        """How many of these dates lie far beyond what the splits tested."""
        if self.last_day is None:
            return 0
        return int(np.count_nonzero(days > self.last_day + FAR_AHEAD * self.days_ahead))

    def far_ahead_warning(self, rows: int) -> str:
        """What to tell of so many rows that `count_far_ahead` counted."""
        return (
            f"In {counted(rows, 'row')}, {quoted(self.time)} is more than "
            f"{_period(FAR_AHEAD * self.days_ahead)} after {as_date(self.last_day or 0)}, the last "
            f"date in training. The splits looked only {_period(self.days_ahead)} ahead, so expect "
            "larger errors than the reported score, or fit again with newer rows."
        )


def as_date(days: float) -> str:
    """The day that is so many days after the start of 1970, such as "2024-12-31"."""
    return str(np.datetime64(int(np.floor(days)), "D"))


def _period(days: float) -> str:
    period = datetime.timedelta(days=days)
    for unit in ("day", "hour", "minute"):
        if (count := period / datetime.timedelta(**{f"{unit}s": 1})) >= 2:
            break
    return counted(max(round(count), 1), unit)
