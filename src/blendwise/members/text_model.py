"""Ridge regression on the terms of a table's text columns, and its cross-fitted scores.

All text columns are fitted together, and each gets its own part of the prediction as its scores.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

import numpy as np
from scipy import sparse

from ..runtime.arrays import Array, floats, indices
from ..runtime.text import (
    FIRST_WORD,
    PHRASE_LENGTHS,
    WORD_BITS,
    TextScorer,
    Vocabulary,
    batches,
    split_words,
)
from ..splits.layout import Layout
from ..table.values.levels import MIN_ROWS
from ..task.target import Task

# More classes than this share so many scores, each class with a random code.
MAX_SCORES = 64
# A model keeps its commonest terms: at most so many in a column, and so many weights in all.
MAX_TERMS, MAX_WEIGHTS = 200_000, 4_000_000
# A word has many letter sequences, which say much the same, so each counts for less.
SEQUENCE_SIZE = 0.45
# A term's mean target is shrunk by so many rows, and a term without any still has this much.
PRIOR_ROWS, LEAST_RELEVANCE = 5, 0.05
# This share of the mean squared length is added to each row's, so that short texts say less.
PADDING_SHARE = 0.3
# Ridge penalties are tried in this order, for as long as they get better.
PENALTIES = (8.0, 4.0, 2.0, 1.0, 0.5, 0.2, 0.08)
# Conjugate gradients end after so many steps, or at this share of the first residual.
MAX_STEPS, TOLERANCE = 30, 0.02
INNER_FOLDS, INNER_FOLDS_IF_LARGE, INNER_FOLDS_IF_LATE, LARGE_ROWS = 5, 3, 2, 20_000
# The spread of the scores is measured on as many inner folds as make about so many rows.
MEASURED_ROWS = 300
# Under both groups and time, each stretch of time is scored in so many parts of whole groups.
GROUP_PARTS = 3
# Targets this many typical deviations from the median start to be bent in.
OUTLIER_BEND = 2.0
# Scores that hardly vary are not magnified.
LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Terms:
    """One text column as a sparse `matrix`, with a 1 where a row has a term of the `vocabulary`.

    Terms that occur under `MIN_ROWS` times are left out, since no split could keep them.
    """

    vocabulary: Vocabulary
    matrix: sparse.csr_array

    @classmethod
    def of(cls, texts: Sequence[str], *, letters: int, every: int = 1) -> Terms:
        """Sequences come from each text's first `letters`. Terms are sought in `every` nth text."""
        sample = texts[::every]
        word_rows = Counter(chain.from_iterable(set(split_words(text)) for text in sample))
        words = sorted(word for word in word_rows if word_rows[word] >= MIN_ROWS)
        no_keys = np.empty(0, np.uint64)
        reader = Vocabulary(tuple(words[: 2**WORD_BITS - FIRST_WORD]), letters, no_keys, no_keys)
        vocabulary = replace(
            reader,
            phrases=_repeated(reader.phrases_in(batch)[1] for batch in batches(sample)),
            sequences=_repeated(reader.sequences_in(batch)[1] for batch in batches(sample)),
        )
        blocks = []
        for batch in batches(texts):
            places, starts = vocabulary.find(batch)
            entries = np.ones(len(places), np.float32), indices(places), indices(starts)
            blocks.append(sparse.csr_array(entries, shape=(len(batch), len(vocabulary))))
        return cls(vocabulary, sparse.vstack(blocks, format="csr"))


def _repeated(batches_of_keys: Iterable[Array]) -> Array:
    """The sorted keys that occur at least `MIN_ROWS` times."""
    counted = [np.unique(keys, return_counts=True) for keys in batches_of_keys]
    keys, counts = map(np.concatenate, zip(*counted, strict=True))
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct[np.bincount(places, counts) >= MIN_ROWS]


class _Vectors:
    """One column's TF-IDF vectors, with the terms and sizes that the fitted `rows` choose.

    A term's size is its inverse document frequency, times the root of its relevance: how far its
    rows' mean target is from the overall mean. `weighted` has weight times target for all rows.
    """

    def __init__(
        self, terms: Terms, rows: Array, weights: Array, weighted: Array, *, n_columns: int
    ) -> None:
        self.vocabulary, self.matrix = terms.vocabulary, terms.matrix
        self.transposed = terms.matrix.T
        is_fitted = np.zeros_like(weights)
        is_fitted[rows] = 1
        frequencies = self.transposed @ weights
        kept = self.transposed @ is_fitted >= MIN_ROWS
        most = min(MAX_TERMS, MAX_WEIGHTS // (n_columns * weighted.shape[1]))
        if np.count_nonzero(kept) > most:
            kept &= frequencies > np.partition(frequencies[kept], -most - 1)[-most - 1]
        inverse_frequency = 1 + np.log(len(rows) / np.clip(frequencies, 1, len(rows)))
        sums = np.sqrt(np.square(self.transposed @ weighted).mean(axis=1))
        relevance = LEAST_RELEVANCE + sums / (frequencies + PRIOR_ROWS)
        self.squared_sizes = (kept * inverse_frequency**2 * relevance).astype(np.float32)
        self.squared_sizes[len(self.vocabulary.phrases) :] *= SEQUENCE_SIZE**2

        squared_lengths = self.matrix @ self.squared_sizes
        self.padding = PADDING_SHARE * float(squared_lengths[rows].mean()) or 1.0
        # The vectors of all columns together have a squared length near 1.
        self.unit = ((1 + PADDING_SHARE) / n_columns) ** 0.5
        self.row_scales = (self.unit / np.sqrt(squared_lengths + self.padding))[:, None]

    def weights(self, dual: Array) -> Array:
        """Each term's weights, from the dual coefficients of the rows."""
        return self.squared_sizes[:, None] * (self.transposed @ (self.row_scales * dual))

    def scores(self, dual: Array) -> Array:
        return self.row_scales * (self.matrix @ self.weights(dual))

    def scorer(self, dual: Array, offsets: Array, *, bent: bool) -> TextScorer:
        """The model in its stored form, which has only the kept terms."""
        kept = self.squared_sizes > 0
        terms = np.column_stack([self.squared_sizes, self.unit * self.weights(dual)])[kept]
        vocabulary = _only(self.vocabulary, kept)
        return TextScorer(vocabulary, floats(terms), self.padding, floats(offsets), bent)


def _only(vocabulary: Vocabulary, kept: Array) -> Vocabulary:
    """The kept terms, in the same order, and no word but those of the kept phrases."""
    kept_phrases, kept_sequences = np.split(kept, [len(vocabulary.phrases)])
    shifts = WORD_BITS * np.arange(max(PHRASE_LENGTHS), dtype=np.uint64)
    numbers = (vocabulary.phrases[kept_phrases, None] >> shifts) & (2**WORD_BITS - 1)
    used = np.union1d(np.arange(FIRST_WORD, dtype=np.uint64), numbers)
    return replace(
        vocabulary,
        words=tuple(vocabulary.words[number - FIRST_WORD] for number in used[FIRST_WORD:].tolist()),
        phrases=(used.searchsorted(numbers).astype(np.uint64) << shifts).sum(axis=1),
        sequences=vocabulary.sequences[kept_sequences],
    )


class _Ridge:
    """The model of some `rows`, solved in its dual form by conjugate gradients.

    Its arrays span the whole table, and the other rows have no weight.
    """

    def __init__(self, texts: Texts, rows: Array) -> None:
        weights = np.zeros(len(texts.y), np.float32)
        weights[rows] = texts.weights[rows] / texts.weights[rows].mean()
        targets = texts.targets(rows)
        self.shares, self.roots = weights / len(rows), np.sqrt(weights)[:, None]
        self.right_side = self.roots * targets
        weighted = self.roots * self.right_side
        self.columns = [
            _Vectors(terms, rows, weights, weighted, n_columns=len(texts.columns))
            for terms in texts.columns
        ]
        self.targets, self.solution = targets, np.zeros_like(targets)

    def _product(self, vector: Array, penalty: float) -> Array:
        scores = sum(column.scores(self.roots * vector) for column in self.columns)
        return self.roots * (scores - self.shares @ scores) + penalty * vector

    def solve(self, penalty: float, expired: Callable[[], bool]) -> Self:
        """Go on from the last solution. Even out of time, one step is taken."""
        residual = self.right_side
        if self.solution.any():
            residual = residual - self._product(self.solution, penalty)
        direction, error = residual, np.vdot(residual, residual)
        enough = TOLERANCE**2 * np.vdot(self.right_side, self.right_side)
        for _ in range(MAX_STEPS):
            if error <= enough:
                break
            product = self._product(direction, penalty)
            step = error / np.vdot(direction, product)
            self.solution = self.solution + step * direction
            if expired():
                break
            residual = residual - step * product
            last_error, error = error, np.vdot(residual, residual)
            direction = residual + error / last_error * direction
        return self

    def scores(self, rows: Array) -> Array:
        """An array of (rows, text columns, scores), centred on the fitted rows."""
        every = (column.scores(self.roots * self.solution) for column in self.columns)
        return np.stack([each[rows] - self.shares @ each for each in every], axis=1)

    def best_penalty(self, rows: Array, weights: Array, expired: Callable[[], bool]) -> float:
        """Lower the penalty while predictions for these other rows correlate better."""
        best, best_match, targets = PENALTIES[0], -np.inf, weights[:, None] * self.targets[rows]
        for penalty in PENALTIES:
            before = self.solution
            self.solve(penalty, expired)
            predictions = self.scores(rows).sum(axis=1)
            length = np.sqrt(np.vdot(weights[:, None] * predictions, predictions)) or 1.0
            if (match := np.vdot(targets, predictions) / length) <= best_match:
                self.solution = before
                break
            best, best_match = penalty, match
            if expired():
                break
        return best

    def scorers(self, scale: float, *, bent: bool) -> list[TextScorer]:
        dual = scale * self.roots * self.solution
        return [
            each.scorer(dual, -self.shares @ each.scores(dual), bent=bent) for each in self.columns
        ]


@dataclass(frozen=True, eq=False)
class Texts:
    """The text columns of a training table, and what their scores are to predict.

    `places` has, for each text column, the columns of the schema's matrix that hold its scores.
    """

    columns: list[Terms]
    places: Array
    task: Task
    y: Array
    weights: Array
    layout: Layout
    seed: int

    @property
    def _bends_scores(self) -> bool:
        """A class's score is like its probability, so among several a logarithm suits softmax."""
        return self.task.width > 1

    def take(self, rows: Array) -> Texts:
        columns = [replace(terms, matrix=terms.matrix[rows]) for terms in self.columns]
        y, weights, layout = self.y[rows], self.weights[rows], self.layout.take(rows)
        return replace(self, columns=columns, y=y, weights=weights, layout=layout)

    def targets(self, rows: Array) -> Array:
        """The targets of all rows, standardised on these."""
        if self.task.n_classes > MAX_SCORES:
            codes = np.random.default_rng(0).normal(size=(self.task.n_classes, MAX_SCORES))
            targets = codes[self.y]
        else:
            targets = self.task.perfect(self.y)
        if not self.task.n_classes:
            targets = targets - np.median(targets[rows])
            typical = np.abs(targets[rows]).mean() or 1.0
            targets = np.arcsinh(targets / (OUTLIER_BEND * typical))
        targets = targets - np.average(targets[rows], axis=0, weights=self.weights[rows])
        spread = np.sqrt(np.average(targets[rows] ** 2, axis=0, weights=self.weights[rows]))
        is_varied = np.ptp(targets[rows], axis=0) > 0
        return (targets / np.where(is_varied, spread, np.inf)).astype(np.float32)

    def for_split(
        self, train: Array, held_out: Array, expired: Callable[[], bool]
    ) -> tuple[Array, Array]:
        """The scores of the training rows, each from other rows alone, and of the held-out rows."""
        penalty, scale, folds = self._calibrate(train, expired)
        scores = np.zeros((len(self.y), *self.places.shape), np.float32)
        for scored, fold_scores in folds:
            scores[scored] = fold_scores
        if len(held_out):
            scores[held_out] = _Ridge(self, train).solve(penalty, expired).scores(held_out)
        scores = scale * scores.reshape(len(scores), -1)
        scores = np.arcsinh(scores) if self._bends_scores else scores
        return scores[train], scores[held_out]

    def scorers(self, rows: Array, expired: Callable[[], bool]) -> list[TextScorer]:
        """For each text column, what gives new rows the scores that `for_split` would."""
        penalty, scale, _ = self._calibrate(rows, expired)
        return _Ridge(self, rows).solve(penalty, expired).scorers(scale, bent=self._bends_scores)

    def _calibrate(
        self, rows: Array, expired: Callable[[], bool]
    ) -> tuple[float, float, Iterator[tuple[Array, Array]]]:
        """A penalty, a factor for scores, and each inner fold's rows with their scores.

        The factor gives the sum of the columns' scores a spread of 1, so that scores mean the same
        whichever penalty a split chooses. Folds that it does not need are fitted on demand.
        """
        count = INNER_FOLDS if len(rows) < LARGE_ROWS else INNER_FOLDS_IF_LARGE
        count = INNER_FOLDS_IF_LATE if expired() else count
        folds = [
            (rows[a], rows[b]) for a, b in _inner_folds(self.layout.take(rows), count, self.seed)
        ]
        if not folds:
            return PENALTIES[0], 1.0, iter(())
        # With time, the last fold has the most rows to learn from, so it chooses the penalty.
        fitted, scored = folds.pop()
        model = _Ridge(self, fitted)
        penalty = model.best_penalty(scored, self.weights[scored], expired)
        done = [(scored, model.scores(scored))]
        others = (
            (scored, _Ridge(self, fitted).solve(penalty, expired).scores(scored))
            for fitted, scored in reversed(folds)
        )
        done += islice(others, MEASURED_ROWS // len(scored))
        sums = np.concatenate([scores.sum(axis=1) for _, scores in done])
        return penalty, float(np.square(sums).mean() + LEAST_VARIANCE) ** -0.5, chain(done, others)


def count_scores(task: Task) -> int:
    return min(task.width, MAX_SCORES)


def _inner_folds(layout: Layout, folds: int, seed: int) -> list[tuple[Array, Array]]:
    """(fitted, scored) rows. Under time the earliest rows are in none, and keep scores of 0."""
    if layout.time is None:
        return Layout(layout.rows, groups=layout.groups).cross_fits(folds, seed)
    forward = Layout(layout.rows, time=layout.time).cross_fits(folds + 1, seed)
    if layout.groups is None:
        return forward
    parts = Layout(layout.rows, groups=layout.groups).deal(GROUP_PARTS, seed)
    apart = (
        (earlier[parts[earlier] != part], later[parts[later] == part])
        for earlier, later in forward
        for part in range(GROUP_PARTS)
    )
    return [(fitted, scored) for fitted, scored in apart if len(fitted) and len(scored)]
