"""A linear model on the phrases and letter sequences of a text.

A *phrase* is one to three words in a row, and a *sequence* is three or four characters, spaces
included. Both are *terms*. A term's *key* is its words' or characters' numbers, side by side in
64 bits, so that NumPy can look up all the terms of many texts at once.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .arrays import Array, Keys, Matrix, Vector, require

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
# Accents, and the vowel signs of Arabic and Indic scripts, which `\w` does not match.
_MARKS = r"\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_LETTER = rf"[^\W{_UNSPACED}]"
# A punctuation mark or an emoji is a word too.
_WORD = re.compile(rf"{_LETTER}+(?:(?:'(?={_LETTER})|[{_MARKS}]){_LETTER}*)*|\S")
MAX_CHARACTERS = 20_000

WORD_BITS, PHRASE_LENGTHS = 21, range(1, 4)
LETTER_BITS, SEQUENCE_LENGTHS = 16, range(3, 5)
# No term has a BREAK in it. It stands between texts, and for a word that is not known. EDGE is a
# text's start or end.
BREAK, EDGE, FIRST_WORD = 0, 1, 2
BATCH_ROWS = 256


def split_words(text: str) -> list[str]:
    return _WORD.findall(text[:MAX_CHARACTERS].casefold())


def batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[start : start + BATCH_ROWS] for start in range(0, len(texts), BATCH_ROWS))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The sorted keys of known terms. A term's *place* counts the phrases, then the sequences.

    Phrases are made of the numbers of `words`. Sequences are read from a text's first `letters`.
    """

    words: tuple[str, ...]
    letters: int
    phrases: Keys
    sequences: Keys

    def __post_init__(self) -> None:
        require(FIRST_WORD + len(self.words) <= 2**WORD_BITS, "a text has too many words")

    def __len__(self) -> int:
        return len(self.phrases) + len(self.sequences)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.words, self.letters, self.phrases, self.sequences)

    def find(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The places of each text's distinct known terms, in order, and where each text's start."""
        size = len(self)
        phrases = _found(self.phrases, *self.phrases_in(texts))
        sequences = _found(self.sequences, *self.sequences_in(texts))
        cells = np.concatenate(
            [phrases[0] * size + phrases[1], sequences[0] * size + len(self.phrases) + sequences[1]]
        )
        cells.sort()
        is_first = np.ones(len(cells), bool)
        is_first[1:] = cells[1:] != cells[:-1]
        cells = cells[is_first]
        return cells % max(size, 1), cells.searchsorted(size * np.arange(len(texts) + 1))

    def phrases_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """For every phrase of known words: which text it is in, and its key."""
        numbers: list[int] = []
        sizes, number_of = [], self._numbers.get
        for words in map(split_words, texts):
            numbers += (EDGE, *map(number_of, words, repeat(BREAK)), EDGE, BREAK)
            sizes.append(len(words) + 3)
        return _runs(np.array(numbers, np.uint64), sizes, WORD_BITS, PHRASE_LENGTHS)

    def sequences_in(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """For every sequence: which text it is in, and its key."""
        if not self.letters:
            return np.empty(0, np.intp), np.empty(0, np.uint64)
        starts = (" ".join(text[: self.letters].casefold().split()) for text in texts)
        encoded = [f" {start} {BREAK:c}".encode("utf-16-le", "surrogatepass") for start in starts]
        numbers = np.frombuffer(b"".join(encoded), "<u2").astype(np.uint64)
        return _runs(numbers, [len(each) // 2 for each in encoded], LETTER_BITS, SEQUENCE_LENGTHS)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, start=FIRST_WORD)}


def _runs(numbers: Array, sizes: list[int], bits: int, lengths: range) -> tuple[Array, Array]:
    """The text and the key of each run without a break. A text has `sizes` numbers."""
    rows, is_known = np.arange(len(sizes)).repeat(sizes), numbers != BREAK
    keys, is_whole = numbers, is_known
    found_rows, found_keys = [], []
    for length in range(1, lengths.stop):
        if length > 1:
            keys = (keys[:-1] << bits) | numbers[length - 1 :]
            is_whole = is_whole[:-1] & is_known[length - 1 :]
        if length in lengths:
            found_rows.append(rows[length - 1 :][is_whole])
            found_keys.append(keys[is_whole])
    return np.concatenate(found_rows), np.concatenate(found_keys)


def _found(known: Array, rows: Array, keys: Array) -> tuple[Array, Array]:
    """The rows of the keys that are known, and the keys' places there."""
    if not len(known):
        return rows[:0], rows[:0]
    order = keys.argsort()  # Sorted keys are found several times sooner.
    keys = keys[order]
    places = known.searchsorted(keys)
    is_known = known.take(places, mode="clip") == keys
    return rows[order[is_known]], places[is_known]


@dataclass(frozen=True, eq=False)
class TextScorer:
    """Scores of a text: the sum of its distinct terms' weights, over the length of its vector.

    `terms` has a row for each term of the `vocabulary`: its share of the squared length, then its
    weight in each score. `padding` is added to the squared length, and `offsets` to the scores.
    If they are `bent`, the scores then pass through the inverse hyperbolic sine.
    """

    vocabulary: Vocabulary
    terms: Matrix
    padding: float
    offsets: Vector
    bent: bool

    def __post_init__(self) -> None:
        shape = (len(self.vocabulary), 1 + len(self.offsets))
        require(self.terms.shape == shape, "a text's weights have the wrong size")
        require(self.padding > 0, "a text's padding is not positive")
        require((self.terms[:, 0] >= 0).all(), "a term has a negative length")

    def __call__(self, texts: Sequence[str]) -> Array:
        totals = np.concatenate([self.terms[:0], *map(self._totals, batches(texts))])
        scores = totals[:, 1:] / np.sqrt(totals[:, :1] + self.padding) + self.offsets
        return np.arcsinh(scores) if self.bent else scores

    def _totals(self, texts: Sequence[str]) -> Array:
        places, starts = self.vocabulary.find(texts)
        totals = np.zeros((len(texts), self.terms.shape[1]))
        has_terms = starts[:-1] < starts[1:]
        totals[has_terms] = np.add.reduceat(self.terms.take(places, axis=0), starts[:-1][has_terms])
        return totals
