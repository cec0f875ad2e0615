"""Saved predictions that deserve a second look."""

import numpy as np

from ..runtime.wording import quoted
from .sample import Sample

# A member is suspect when its loss is below this share of every other member's.
SUSPECT_SHARE = 0.25
# One whose correlation with the truth is this many standard errors below zero is the wrong way up.
REVERSED_ERRORS = 5.0
LEAST_ROWS_TO_SUSPECT = 30
# Members are compared in full only where they agree on about this many rows.
FINGERPRINT_ROWS = 50


def flags(sample: Sample) -> list[str]:
    """A sentence for each member that is a copy, too good to be true, or the wrong way up."""
    return _duplicates(sample) + _too_good(sample) + _reversed(sample)


def _duplicates(sample: Sample) -> list[str]:
    found: list[str] = []
    seen: dict[bytes, int] = {}
    for member, name in enumerate(sample.names):
        predictions = sample.member(member)
        fingerprint = predictions[:: 1 + len(predictions) // FINGERPRINT_ROWS].astype(np.float32)
        first = seen.setdefault(fingerprint.tobytes(), member)
        if first != member and np.allclose(predictions, sample.member(first), rtol=1e-6, atol=0):
            found.append(f'"{name}" is a duplicate of "{sample.names[first]}".')
    return found


def _too_good(sample: Sample) -> list[str]:
    if len(sample.names) < 2 or len(sample.y) < LEAST_ROWS_TO_SUSPECT:
        return []
    losses = sample.losses()
    best, second = np.argsort(losses)[:2]
    if losses[best] >= SUSPECT_SHARE * losses[second]:
        return []
    return [
        f'"{sample.names[best]}" is suspiciously good: its loss is {losses[best]:.3g}, and the '
        f"next best is {losses[second]:.3g}. Was it fitted on the rows that it predicts?"
    ]


def _reversed(sample: Sample) -> list[str]:
    """Nothing in one column of probabilities says which of the two classes it is for."""
    if sample.task.n_classes != 2 or not np.ptp(sample.y):
        return []
    truth, found = (sample.y - sample.y.mean()) / sample.y.std(), []
    for member, name in enumerate(sample.names):
        chances = sample.member(member)[:, 0]
        if chances @ truth < -REVERSED_ERRORS * (chances.std() + 1e-9) * len(truth) ** 0.5:
            first, second = map(quoted, sample.task.labels(np.arange(2)))
            found.append(
                f'"{name}" does worse than chance as the probability of {second}. '
                f"Is it that of {first}?"
            )
    return found
