"""From `cv` to splits. Blending is a plan with one split, and stacking a plan with several."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, train_test_split

from ..runtime.arrays import Array, within
from ..runtime.features import hash_rows
from ..runtime.messages import message, option
from .layout import Layout, ranks

ROWS = option("rows (n_samples)", "rows")


@dataclass(frozen=True, eq=False)
class Split:
    """Row positions. A refit is a split with no held-out rows."""

    train: Array
    held_out: Array


@dataclass(frozen=True)
class Folds:
    count: int
    repeats: int = 1


def plan_splits(cv: Any, layout: Layout, seed: int, X: Any, y: Array, groups: Any) -> list[Split]:
    """X, y and `groups` are passed on to a splitter, as the user gave them."""
    if isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) >= 2:
        cv = Folds(int(cv))
    if isinstance(cv, Folds):
        seeds = [
            (seed + repeat) % 2**32 for repeat in range(cv.repeats if layout.time is None else 1)
        ]
        splits = [split for each in seeds for split in _folds(cv.count, layout, each)]
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        splits = [_holdout(float(cv), layout, seed)]
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            'cv must be "auto", "prefit", a share between 0 and 1, a number of folds from 2 up, '
            f"a splitter or a list of (train, held-out) pairs; got {cv!r}."
        )
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
            splits = [_checked(train, held_out, layout) for train, held_out in pairs]
    return _usable(splits, layout)


def without_rows(cv: Any, kept: Array, rows: int) -> Any:
    """`cv` for the `kept` rows alone, where it names rows by their positions."""
    if isinstance(cv, PredefinedSplit):
        cv = cv.split()
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        return cv
    places = np.full(rows, -1)
    places[kept] = np.arange(len(kept))
    return [[(moved := places[np.asarray(side)])[moved >= 0] for side in pair] for pair in cv]


def _folds(count: int, layout: Layout, seed: int) -> list[Split]:
    units = layout.rows if layout.groups is None else len(np.unique(layout.groups))
    if count > units:
        kind = ROWS if layout.groups is None else "groups"
        raise ValueError(
            message(t"{count} folds need at least {count} {kind}, and there are {units}.")
        )
    if layout.time is not None:
        parts = replace(layout, groups=None).deal(count + 1, seed)
        forward = [(parts < part, parts == part) for part in range(1, parts.max() + 1)]
        return [_apart(*pair, layout, seed + i) for i, pair in enumerate(forward)]
    if layout.groups is not None or _rarest(layout) < count:
        pairs: Any = layout.cross_fits(count, seed)
    else:
        splitter = KFold if layout.strata is None else StratifiedKFold
        pairs = splitter(count, shuffle=True, random_state=seed).split(
            np.empty(units), layout.strata
        )
    return [_keeping_lone_rows(Split(*pair), layout) for pair in pairs]


def _holdout(share: float, layout: Layout, seed: int) -> Split:
    rows = np.arange(layout.rows)
    if layout.time is not None:
        cut = np.sort(layout.time)[int(layout.rows * (1 - share))]
        later = layout.time >= max(cut, layout.time.min() + 1)
        return _apart(~later, later, layout, seed)
    classes = 1 if layout.strata is None else len(np.unique(layout.strata))
    roomy = min(share, 1 - share) * layout.rows >= classes
    if layout.groups is None and _rarest(layout) > 1 and roomy:
        return Split(
            *train_test_split(rows, test_size=share, random_state=seed, stratify=layout.strata)
        )
    parts = layout.deal(100, seed)
    held = np.floor((parts + 1) * share + 0.5) > np.floor(parts * share + 0.5)
    if held.all() or not held.any():
        held = parts == 0
    return _keeping_lone_rows(Split(rows[~held], rows[held]), layout)


def _rarest(layout: Layout) -> int:
    if layout.strata is None:
        return layout.rows
    return int(np.unique(layout.strata, return_counts=True)[1].min())


def _keeping_lone_rows(split: Split, layout: Layout) -> Split:
    """A class's only row always trains: held out, no member could know its class."""
    if layout.strata is None:
        return split
    lone = (np.bincount(layout.strata)[layout.strata] == 1)[split.held_out]
    if layout.groups is not None:
        lone = np.isin(layout.groups[split.held_out], layout.groups[split.held_out[lone]])
    return Split(np.append(split.train, split.held_out[lone]), split.held_out[~lone])


def _apart(earlier: Array, later: Array, layout: Layout, seed: int) -> Split:
    """A forward split in which no group is on both sides."""
    if layout.groups is not None:
        shared = np.isin(layout.groups, layout.groups[later])
        if (earlier & ~shared).sum() < earlier.sum() / 2:
            # The groups last through time, so only some of them can be held out.
            later = later & (replace(layout, time=None).deal(4, seed) == 0)
            shared = np.isin(layout.groups, layout.groups[later])
        earlier = earlier & ~shared
    return Split(np.flatnonzero(earlier), np.flatnonzero(later))


def _checked(train: Any, held_out: Any, layout: Layout) -> Split:
    sides = [np.asarray(side) for side in (train, held_out)]
    train, held_out = (np.flatnonzero(s) if s.dtype == bool else s.astype(np.intp) for s in sides)
    if not (within(train, layout.rows) and within(held_out, layout.rows)):
        raise ValueError(f"cv names a row outside 0 to {layout.rows - 1}.")
    if np.isin(held_out, train).any():
        raise ValueError("cv has a split whose held-out rows are also among its training rows.")
    if layout.groups is not None and np.isin(layout.groups[held_out], layout.groups[train]).any():
        raise ValueError(
            "cv puts a group on both sides of a split. Use a splitter that keeps groups whole, "
            "such as GroupKFold, or give cv a number."
        )
    time = layout.time
    if time is not None and time[train].max(initial=-1) >= time[held_out].min(
        initial=len(time) * 2
    ):
        raise ValueError(
            "cv trains on rows that are no earlier than its held-out rows. With time, give cv a "
            "number, or a splitter that runs forward."
        )
    return Split(train, held_out)


def _usable(splits: list[Split], layout: Layout) -> list[Split]:
    def teaches(train: Array) -> bool:
        return len(train) > 0 and (layout.strata is None or np.ptp(layout.strata[train]) > 0)

    usable = [split for split in splits if len(split.held_out) and teaches(split.train)]
    if not usable:
        raise ValueError(
            message(
                t"The {layout.rows} {ROWS} cannot be split so that some are held out and the rest "
                t"can train a model. More rows, groups, times or rows of each class are needed."
            )
        )
    return usable


def duplicate_groups(matrix: Array) -> Array | None:
    """Groups of identical rows, or None if there are none or they may be alike by chance.

    A copy of a held-out row among the training rows rewards members that memorise. But where
    the columns allow few combinations, new rows will repeat old ones too.
    """
    multipliers = np.random.default_rng(0).integers(
        2**63, size=(matrix.shape[1], 1), dtype=np.uint64
    )
    pieces = np.array_split(matrix, 1 + matrix.size // 1_000_000)
    groups = ranks(
        np.concatenate([hash_rows(piece, 2 * multipliers + 1) for piece in pieces]).ravel()
    )
    if not 20 <= groups.max() + 1 < len(matrix):
        return None
    counts = (np.unique(column, return_counts=True)[1] / len(matrix) for column in matrix.T)
    log_chance_of_match = sum(np.log((shares**2).sum()) for shares in counts)
    return None if log_chance_of_match + np.log(len(matrix)) > np.log(0.05) else groups
