"""How results show in a notebook.

The plots belong to `report`, which this package must not import, so `blendwise` supplies them.
"""

from collections.abc import Callable

renderer: Callable[[object], str | None] | None = None


class Displayed:
    """A result that a notebook shows as HTML, or as its text where nothing can draw it."""

    def _repr_html_(self) -> str | None:
        return renderer(self) if renderer else None
