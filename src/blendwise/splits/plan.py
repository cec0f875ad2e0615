"""From `cv` to splits. Blending is a plan with one split, and stacking a plan with several."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, train_test_split

from ..runtime.arrays import Array, within
from ..runtime.messages import message, option
from .layout import Layout

ROWS = option("rows (n_samples)", "rows")
# A holdout of whole groups is put together from this many parts.
HOLDOUT_PARTS = 100
# Where groups last through time, a forward split holds out one in so many of them.
LASTING_GROUPS_PARTS = 4


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of the rows to train on and to hold out. A refit holds out none."""

    train: Array
    held_out: Array


@dataclass(frozen=True)
class Folds:
    """So many shuffled folds, dealt afresh for each repeat.

    With time, they are all but the first of `count` + 1 stretches, and are not repeated.
    """

    count: int
    repeats: int = 1


@dataclass(frozen=True)
class LatestStretches:
    """Forward splits that hold out, in turn, the last `count` of so many `stretches` of time."""

    count: int
    stretches: int


def held_out_rows(splits: Sequence[Split]) -> Array:
    """The rows that any of the splits holds out: sorted, or in a lone split's own order."""
    rows = [split.held_out for split in splits]
    return rows[0] if len(rows) == 1 else np.unique(np.concatenate(rows))


def training_rows(splits: Sequence[Split]) -> Array:
    """The sorted rows that any of the splits trains on."""
    return np.unique(np.concatenate([split.train for split in splits]))


def plan_splits(cv: Any, layout: Layout, seed: int, X: Any, y: Array, groups: Any) -> list[Split]:
    """The splits that can train a model. A splitter is given X, y and `groups` as they are."""
    if isinstance(cv, Integral) and int(cv) >= 2:
        cv = Folds(int(cv))
    if isinstance(cv, Folds):
        splits = _folds(cv, layout, seed)
    elif isinstance(cv, LatestStretches):
        splits = _forward(cv, layout, seed)
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        splits = [_holdout(float(cv), layout, seed)]
    elif names_rows(cv):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
            splits = [_checked(train, held_out, layout) for train, held_out in pairs]
    else:
        raise ValueError(
            'cv must be "auto", "prefit", a share between 0 and 1, a number of folds from 2 up, '
            f"a splitter or a list of (train, held-out) pairs; got {cv!r}."
        )
    splits = [_without_unseen_classes(split, layout) for split in splits]
    if usable := [split for split in splits if _is_usable(split, layout)]:
        return usable
    raise ValueError(
        message(
            t"The {layout.rows} {ROWS} cannot be split so that some are held out and the rest "
            t"can train a model. More rows, groups, times or rows of each class are needed."
        )
    )


def names_rows(cv: Any) -> bool:
    """Whether `cv` is a splitter or a list of pairs, which choose the rows themselves."""
    return not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))


def without_rows(cv: Any, kept: Array, rows: int) -> Any:
    """`cv` for the `kept` rows alone, where it names rows by their positions."""
    if isinstance(cv, PredefinedSplit):
        cv = cv.split()
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        return cv
    new_positions = np.full(rows, -1)
    new_positions[kept] = np.arange(len(kept))

    def moved(side: Any) -> Array:
        positions = new_positions[np.asarray(side)]
        return positions[positions >= 0]

    return [(moved(train), moved(held_out)) for train, held_out in cv]


def _folds(folds: Folds, layout: Layout, seed: int) -> list[Split]:
    count, units = folds.count, layout.units
    if count > units:
        unit = ROWS if layout.groups is None else "groups"
        raise ValueError(
            message(t"{count} folds need at least {count} {unit}, and there are {units}.")
        )
    if layout.time is not None:
        return _forward(LatestStretches(count, stretches=count + 1), layout, seed)
    seeds = [(seed + repeat) % 2**32 for repeat in range(folds.repeats)]
    pairs = [pair for each in seeds for pair in _shuffled_folds(count, layout, each)]
    return [_with_lone_rows_trained(Split(*pair), layout) for pair in pairs]


def _shuffled_folds(count: int, layout: Layout, seed: int) -> Iterable[tuple[Array, Array]]:
    """scikit-learn's own folds wherever it can make them, so that a recipe by hand agrees."""
    if layout.groups is not None or _rows_of_rarest_class(layout) < count:
        return layout.cross_fits(count, seed)
    splitter = KFold if layout.strata is None else StratifiedKFold
    folds = splitter(count, shuffle=True, random_state=seed)
    return folds.split(np.empty(layout.rows), layout.strata)


def _forward(latest: LatestStretches, layout: Layout, seed: int) -> list[Split]:
    parts = replace(layout, groups=None).deal(latest.stretches, seed)
    held_out_parts = range(1, parts.max() + 1)[-latest.count :]
    return [
        _with_groups_apart(parts < part, parts == part, layout, seed + number)
        for number, part in enumerate(held_out_parts)
    ]


def _holdout(share: float, layout: Layout, seed: int) -> Split:
    if layout.time is not None:
        cut = np.sort(layout.time)[int(layout.rows * (1 - share))]
        later = layout.time >= max(cut, layout.time.min() + 1)
        return _with_groups_apart(~later, later, layout, seed)
    rows = np.arange(layout.rows)
    classes = 1 if layout.strata is None else len(np.unique(layout.strata))
    has_room_for_each_class = min(share, 1 - share) * layout.rows >= classes
    if layout.groups is None and _rows_of_rarest_class(layout) > 1 and has_room_for_each_class:
        sides = train_test_split(rows, test_size=share, random_state=seed, stratify=layout.strata)
        return Split(*sides)
    # A part is held out when the rounded running total of the share goes up, which spaces them.
    parts = layout.deal(HOLDOUT_PARTS, seed)
    held = np.floor((parts + 1) * share + 0.5) > np.floor(parts * share + 0.5)
    if held.all() or not held.any():
        held = parts == 0
    return _with_lone_rows_trained(Split(rows[~held], rows[held]), layout)


def _rows_of_rarest_class(layout: Layout) -> int:
    if layout.strata is None:
        return layout.rows
    return int(np.unique(layout.strata, return_counts=True)[1].min())


def _with_lone_rows_trained(split: Split, layout: Layout) -> Split:
    """A class's only row always trains, with its group: held out, no member could know it."""
    if layout.strata is None:
        return split
    lone = np.bincount(layout.strata)[layout.strata[split.held_out]] == 1
    if layout.groups is not None:
        groups = layout.groups[split.held_out]
        lone = np.isin(groups, groups[lone])
    return Split(np.append(split.train, split.held_out[lone]), split.held_out[~lone])


def _without_unseen_classes(split: Split, layout: Layout) -> Split:
    """The split less the held-out rows of any class that its training rows lack.

    Its models give such a class no chance. Calibration and the combiner would learn to inflate
    that, and do the same to the real chances from a model that has seen the class.
    """
    if layout.strata is None:
        return split
    is_seen = np.isin(layout.strata[split.held_out], layout.strata[split.train])
    return Split(split.train, split.held_out[is_seen])


def _with_groups_apart(earlier: Array, later: Array, layout: Layout, seed: int) -> Split:
    """The forward split of two masks, less the earlier rows of groups that are held out."""
    if layout.groups is not None:
        held_out_group = np.isin(layout.groups, layout.groups[later])
        if (earlier & ~held_out_group).sum() < earlier.sum() / 2:
            # The groups last through time, so only some of them can be held out.
            later = later & (replace(layout, time=None).deal(LASTING_GROUPS_PARTS, seed) == 0)
            held_out_group = np.isin(layout.groups, layout.groups[later])
        earlier = earlier & ~held_out_group
    return Split(np.flatnonzero(earlier), np.flatnonzero(later))


def _checked(train: Any, held_out: Any, layout: Layout) -> Split:
    """One of the user's own splits, unless it would leak."""
    train, held_out = _positions(train), _positions(held_out)
    groups, time = layout.groups, layout.time
    if not (within(train, layout.rows) and within(held_out, layout.rows)):
        raise ValueError(f"cv names a row outside 0 to {layout.rows - 1}.")
    if np.isin(held_out, train).any():
        raise ValueError("cv has a split whose held-out rows are also among its training rows.")
    if groups is not None and np.isin(groups[held_out], groups[train]).any():
        raise ValueError(
            "cv puts a group on both sides of a split. Use a splitter that keeps groups whole, "
            "such as GroupKFold, or give cv a number."
        )
    if time is not None and (time[held_out] <= time[train].max(initial=-1)).any():
        raise ValueError(
            "cv trains on rows that are no earlier than its held-out rows. With time, give cv a "
            "number, or a splitter that runs forward."
        )
    return Split(train, held_out)


def _positions(side: Any) -> Array:
    rows = np.asarray(side)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)


def _is_usable(split: Split, layout: Layout) -> bool:
    if not (len(split.train) and len(split.held_out)):
        return False
    return layout.strata is None or np.ptp(layout.strata[split.train]) > 0
