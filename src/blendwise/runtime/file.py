"""Open a `.blend` file of any format."""

import json
import os
from collections.abc import Sequence
from typing import Any

from .codec import Decoder
from .file_format import read_sections
from .messages import message, option
from .migrations import migrated
from .predictor import Predictor

# What decoding raises where a manifest is not that of a sound model.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class UntrustedModelError(ValueError):
    """The file holds estimators of `types` that the caller has not said it trusts."""

    def __init__(self, path: Any, types: Sequence[str]) -> None:
        self.types = list(types)
        remedy = option(f"pass trusted={self.types!r}", f"add --trust. It holds {', '.join(types)}")
        super().__init__(
            message(
                t"{path} holds estimators that have no array form, and opening it runs their code. "
                t"If you trust its source, {remedy}."
            )
        )


def load(path: str | os.PathLike[str], trusted: Sequence[Any] | bool = ()) -> Predictor:
    """Open a model that `save` wrote.

    Parameters
    ----------
    path : str or path
        The `.blend` file.
    trusted : list of types or their names, or True
        Needed only for a file that holds estimators with no array form. It must name every type
        that the error of such a file lists. `True` trusts all of them.

    Returns
    -------
    Predictor
        It has the estimator's prediction methods, `schema_`, `leaderboard_` and `verdict_`.
    """
    sections = read_sections(path)
    try:
        manifest = json.loads(bytes(sections.manifest))
        packed, types = bytes(sections.estimators), manifest["estimator_types"]
        estimators = _unpack(packed, types, trusted, path) if packed else []
        model = migrated(manifest["model"], sections.version)
        predictor = Decoder(sections.arrays, estimators.__getitem__).decode(model, Predictor)
        predictor.check()
    except UntrustedModelError:
        raise
    except DAMAGE as error:
        raise ValueError(f"{path} is damaged: {error}.") from error
    return predictor


def _unpack(packed: bytes, types: list[str], trusted: Sequence[Any] | bool, path: Any) -> Any:
    if isinstance(trusted, bool):
        trusted = types if trusted else []
    names = [t if isinstance(t, str) else f"{t.__module__}.{t.__qualname__}" for t in trusted]
    if not names or not set(types) <= set(names):
        raise UntrustedModelError(path, types)
    import skops.io

    # The manifest's list is only a claim, so the archive itself is asked too.
    if unlisted := set(skops.io.get_untrusted_types(data=packed)) - set(names):
        raise UntrustedModelError(path, sorted({*types, *unlisted}))
    try:
        return skops.io.loads(packed, trusted=names)
    except (ImportError, AttributeError) as error:
        raise ImportError(f"{path} needs code that is not installed here: {error}.") from error
