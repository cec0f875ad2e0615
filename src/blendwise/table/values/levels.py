"""Which of a category's levels, and which of a text's words, a schema keeps.

Both come in alphabetical order, so that a code says nothing of how many rows have it.
"""

from collections.abc import Mapping

# The built-in members store nothing about a level, word or number that fewer rows have.
MIN_ROWS = 5
# The words of a text column that the user's own boosters are given.
MAX_CANDIDATE_WORDS = 600


def kept_levels(counts: Mapping[str, int], *, needs_all: bool) -> tuple[str, ...]:
    """The levels with enough rows in `counts`, or with `needs_all` every one, for own members."""
    return tuple(sorted(level for level in counts if needs_all or counts[level] >= MIN_ROWS))


def kept_words(counts: Mapping[str, int], *, texts: int) -> tuple[str, ...]:
    """The commonest words that enough of the `texts` have, but not all. `counts` says how many."""
    useful = [word for word in counts if MIN_ROWS <= counts[word] < texts]
    useful.sort(key=lambda word: (-counts[word], word))
    return tuple(sorted(useful[:MAX_CANDIDATE_WORDS]))
