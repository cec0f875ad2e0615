"""What a table's shape costs, and how many of its rows a preset holds out."""

import numpy as np

from ..members.base import Data
from ..members.builtin.preprocessing import MAX_ONE_HOT_LEVELS, MAX_RAMPS, candidates
from ..splits.plan import Folds

# Rough seconds on one core: to make one feature of one row, and to pass over it a few times,
FEATURE_SECONDS = 4e-8
# to find a linear member's principal axes, for each cube of their number,
AXES_SECONDS = 3e-10
# to score one text,
TEXT_SECONDS = 1e-5
# and to combine one held-out number, whatever the members and for each of them.
COMBINING_SECONDS, COMBINING_SECONDS_PER_MEMBER = 2e-6, 7e-7
USUAL_MEMBERS = 4

# So many held-out rows, or this share if it is more, are enough to stop, combine and score,
ENOUGH_ROWS, ENOUGH_SHARE = 50_000, 0.01
# if they have so many of the rarer of two classes.
ENOUGH_OF_A_CLASS = 1000
# With many classes, each held-out row is many numbers. Folds give way to a holdout above the
# first of these counts, and a holdout keeps to the second.
MOST_FOLDED_NUMBERS, MOST_HELD_OUT_NUMBERS = 2_000_000, 1_000_000
SHARE_IN_PLACE_OF_FOLDS = 0.2
# No holdout is made smaller than this, in rows, in groups, or in rows of the rarer class.
LEAST_ROWS, LEAST_GROUPS, LEAST_OF_A_CLASS = 400, 50, 50
# The shares of a time limit that the cheapest member's folds, and a holdout, may cost.
FOLDS_TIME_SHARE, HOLDOUT_TIME_SHARE = 0.5, 0.15
# A fit may end a second late, so a shorter limit is planned for as one second.
LEAST_LIMIT = 1.0


def preparing_seconds(data: Data) -> float:
    """Roughly what it takes to make one row's features for a linear member or a network."""
    table = candidates(data)
    indicators = sum(min(levels, MAX_ONE_HOT_LEVELS) for levels in table.categories.values())
    features = len(table.numbers) + MAX_RAMPS + indicators
    rank = min(features, len(data.y))
    principal_axes = AXES_SECONDS * rank**3 / len(data.y)
    return FEATURE_SECONDS * features + principal_axes + TEXT_SECONDS * len(data.schema.texts)


def combining_seconds(data: Data, members: int) -> float:
    """Roughly what the combiner and the verdict take for one held-out row."""
    return data.task.width * (COMBINING_SECONDS + members * COMBINING_SECONDS_PER_MEMBER)


def smaller_holdout(data: Data, usual: Folds | float, time_limit: float | None) -> float | None:
    """The share of the rows to hold out, if the `usual` splits would cost more than they tell."""
    rows, outputs = len(data.y), data.task.width
    seconds = np.inf if time_limit is None else max(time_limit, LEAST_LIMIT)
    preparing, combining = preparing_seconds(data), combining_seconds(data, USUAL_MEMBERS)
    if isinstance(usual, Folds):
        folds_seconds = rows * (usual.count * preparing + combining)
        if rows * outputs <= MOST_FOLDED_NUMBERS and folds_seconds <= FOLDS_TIME_SHARE * seconds:
            return None
    rarer = np.bincount(data.y).min() if data.task.n_classes == 2 else rows
    enough = max(ENOUGH_ROWS / rows, ENOUGH_SHARE, ENOUGH_OF_A_CLASS / rarer)
    affordable = min(
        MOST_HELD_OUT_NUMBERS / outputs, HOLDOUT_TIME_SHARE * seconds / (preparing + combining)
    )
    # With time, the held-out rows also say how far ahead the score holds, so they are not spare.
    wanted = min(affordable / rows, enough if data.layout.time is None else 1)
    least = max(LEAST_ROWS / rows, LEAST_GROUPS / data.layout.units, LEAST_OF_A_CLASS / rarer)
    most = SHARE_IN_PLACE_OF_FOLDS if isinstance(usual, Folds) else usual
    return float(np.clip(wanted, least, most)) if least <= most else None
