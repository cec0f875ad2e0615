"""Shapley values of any function of a table's rows, against a background of rows.

A set of columns is worth the function's mean over the background, when those columns are given the
explained row's values. docs/explaining.md has the method and its measured errors.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array

# The aim, as mean absolute error over mean absolute value.
TARGET_ERROR = 0.03
# The rows that are predicted to explain one row, unless a single round needs more.
MAX_EVALUATIONS = 3400
# Up to so many columns there is no such limit, since enumerating all sets bounds the work.
FEW_COLUMNS = 8
MIN_PERMUTATIONS = 32
# So many background rows are explained twice, to measure the error of sampling.
PILOT_ROWS = 8
BLOCK_CELLS = 1_000_000

type Function = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Shapley:
    """`function` gives a row of outputs for each row of a table like `background`.

    `approximation` is the same function to a precision that is enough for sampling. A player is
    one of the user's columns, and `players` has the player of each of the table's columns.
    """

    function: Function
    approximation: Function
    background: Array
    players: Array

    @cached_property
    def background_outputs(self) -> Array:
        return self.function(self.background)

    @cached_property
    def player_count(self) -> int:
        return int(self.players.max()) + 1

    def prepare(self) -> None:
        """Measure how many samples a row needs. Threads would otherwise each do so."""
        _ = self.ranks

    def values(self, row: Array, output: Array) -> Array:
        """Shape (players, outputs). They add up to `output` less the background's mean output."""
        if self.ranks is None:
            return self._enumerated(row, output)
        return self._sampled(row, output, self.ranks)

    @cached_property
    def ranks(self) -> Array | None:
        """The permutations that every row is sampled with, or None to enumerate instead.

        A round has one permutation for each background row.
        """
        players, rows = self.player_count, len(self.background)
        rng = np.random.default_rng(0)
        round_cost, enumeration_cost = 2 * rows * (players - 1), rows * (2**players - 2)
        if enumeration_cost <= max(MAX_EVALUATIONS, round_cost):
            return None
        rounds = max(MAX_EVALUATIONS // round_cost, 1)
        if players <= FEW_COLUMNS:
            rounds = self._rounds_needed(rng)
        elif rounds > 1 and rows >= PILOT_ROWS:
            rounds = min(self._rounds_needed(rng), rounds)
        if rounds * round_cost >= enumeration_cost:
            return None
        return _spread_permutations(rows * rounds, players, rng)

    def _rounds_needed(self, rng: np.random.Generator) -> int:
        rows, players = len(self.background), self.player_count
        pilots = np.linspace(0, rows - 1, PILOT_ROWS).astype(int).tolist()

        def one_round(pilot: int) -> Array:
            ranks = _spread_permutations(rows, players, rng)
            return self._sampled(self.background[pilot], self.background_outputs[pilot], ranks)

        first, second = (np.array([one_round(pilot) for pilot in pilots]) for _ in range(2))
        size = np.abs(first + second).mean() / 2
        error = np.abs(first - second).mean() / math.sqrt(2) / size if size else math.inf
        needed = min((error / TARGET_ERROR) ** 2, MAX_EVALUATIONS)
        return math.ceil(max(needed, MIN_PERMUTATIONS / rows))

    def _sampled(self, row: Array, output: Array, ranks: Array) -> Array:
        """Turn background rows into `row` one player at a time, and credit each with its change.

        Each permutation is also run backward, which makes the result exact unless three or more
        players interact.
        """
        starts = np.arange(len(ranks)) * len(self.background) // len(ranks)
        starts = np.concatenate([starts, starts])
        ranks = np.concatenate([ranks, self.player_count - 1 - ranks])
        order = ranks.argsort(axis=1)
        # A player that has the row's value already changes nothing, so it takes no step.
        changes = np.take_along_axis(self._differences(row)[starts], order, axis=1)
        path, position = np.nonzero(changes)
        is_first = np.diff(path, prepend=-1) > 0
        is_last = np.diff(path, append=len(ranks)) > 0

        between = np.flatnonzero(~is_last)
        after = np.tile(output, (len(path), 1))
        for steps in self._blocks(between):
            taken = ranks[path[steps]] <= position[steps, None]
            after[steps] = self.approximation(self._mixed(row, starts[path[steps]], taken))
        before = np.roll(after, 1, axis=0)
        before[is_first] = self.background_outputs[starts[path[is_first]]]

        values = np.zeros((self.player_count, len(output)))
        np.add.at(values, order[path, position], after - before)
        return values / len(ranks)

    def _enumerated(self, row: Array, output: Array) -> Array:
        """Shapley's formula. A set of players is a number, with a bit for each player."""
        players, rows = self.player_count, len(self.background)
        sets = np.arange(2**players)
        contains = (sets[:, None] >> np.arange(players) & 1).astype(bool)
        worth = np.zeros((len(sets), len(output)))
        for pairs in self._blocks(np.arange(rows, (len(sets) - 1) * rows)):
            chosen, starts = np.divmod(pairs, rows)
            np.add.at(worth, chosen, self.function(self._mixed(row, starts, contains[chosen])))
        worth /= rows
        worth[0], worth[-1] = self.background_outputs.mean(axis=0), output

        by_size = np.array([1 / (players * math.comb(players - 1, k)) for k in range(players)])
        values = np.empty((players, len(output)))
        for player in range(players):
            without = sets[~contains[:, player]]
            gains = worth[without | 1 << player] - worth[without]
            values[player] = by_size[np.bitwise_count(without)] @ gains
        return values

    def _differences(self, row: Array) -> Array:
        """Whether each background row differs from `row`, for each player."""
        background = self.background
        if background.dtype == np.float64:
            # By their bits, gaps equal each other and differ from an unseen level.
            background, row = background.view(np.uint64), row.view(np.uint64)
        differs = np.zeros((len(background), self.player_count), bool)
        rows, columns = np.nonzero(background != row)
        differs[rows, self.players[columns]] = True
        return differs

    def _mixed(self, row: Array, starts: Array, taken: Array) -> Array:
        """The background rows `starts`, each with the row's values for its `taken` players."""
        return np.where(taken[:, self.players], row, self.background[starts])

    def _blocks(self, items: Array) -> list[Array]:
        size = max(BLOCK_CELLS // len(self.players), 1)
        return [items[start : start + size] for start in range(0, len(items), size)]


def _spread_permutations(count: int, players: int, rng: np.random.Generator) -> Array:
    """Each player's rank in `count` permutations that differ more than random ones would.

    They are the orders of the coordinates of orthogonal vectors (Mitchell and others, 2022).
    """
    size = min(count, players - 1)
    vectors = rng.standard_normal((math.ceil(count / size), players, size))
    orthogonal, triangle = np.linalg.qr(vectors - vectors.mean(axis=1, keepdims=True))
    # Without its signs, the factorisation would favour some orders.
    orthogonal *= np.sign(triangle.diagonal(axis1=1, axis2=2))[:, None]
    return orthogonal.mT.reshape(-1, players)[:count].argsort(axis=1).argsort(axis=1)
