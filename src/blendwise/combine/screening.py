"""Members that one split already shows to be of no use."""

from .combiners import auto
from .sample import Sample

# Fewer rows than this say too little, and tables that small are quick to fit anyway.
LEAST_ROWS = 500
# A hopeless member trails the best one by this many standard errors.
STANDARD_ERRORS = 2.0


def hopeless(sample: Sample) -> list[str]:
    """Those that earn no weight and are clearly worse than the best. The first is spared."""
    if len(sample.y) < LEAST_ROWS:
        return []
    combiner = auto(sample, None)
    assert combiner.weights is not None
    useful = {
        member
        for member, weight in zip(combiner.members, combiner.weights, strict=True)
        if weight > 0.04
    }
    losses = [sample.task.row_losses(sample.y, sample.member(i)) for i in range(len(sample.names))]
    best = min(losses, key=lambda rows: rows @ sample.shares)
    names = []
    for member, name in enumerate(sample.names):
        excess = (losses[member] - best) * sample.shares
        if (
            member
            and member not in useful
            and excess.sum() > STANDARD_ERRORS * excess.std() * len(excess) ** 0.5
        ):
            names.append(name)
    return names
