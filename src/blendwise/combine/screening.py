"""Find the members whose first split shows that the other splits would be wasted on them."""

from .combiners import auto
from .sample import Sample

# A hopeless member has less than this share of an equal weight, and trails the best member by
# more than a standard error.
LEAST_SHARE = 0.75


def hopeless(sample: Sample) -> list[str]:
    """The members that earn little weight and are worse than the best. The first is spared."""
    # Members of several losses trail by one loss and lead by another.
    if len(sample.metric.objectives) > 1:
        return []
    weights = auto(sample, most=None).by_name(sample.names)
    best = sample.row_losses(int(sample.losses().argmin()))
    return [
        name
        for member, name in enumerate(sample.names[1:], start=1)
        if weights[name] < LEAST_SHARE / len(weights)
        and sample.trails(member, best, standard_errors=1)
    ]
