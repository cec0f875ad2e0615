"""What the report shows of the held-out rows, reduced to a size that a model file can carry."""

from collections.abc import Sequence
from typing import Any

from ..combine.crossfit import Combined
from ..splits.plan import Split


def summarise(
    combined: Combined, splits: Sequence[Split], rows: int, refitted: Sequence[str]
) -> dict[str, Any]:
    """Plain JSON. `refitted` names the kept members that were fitted again on all `rows`."""
    return {"rows": rows, "splits": len(splits), "refitted": list(refitted)}
