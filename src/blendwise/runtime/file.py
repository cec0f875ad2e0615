"""The `.blend` file: a header, a JSON manifest, arrays, and a checksum. See docs/serving.md."""

import hashlib
import json
import os
import struct
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .atomic import replacing
from .codec import ALIGNMENT, Decoder, Encoder
from .predictor import Predictor

FORMAT = 1
MAGIC = b"BLENDWISE\r\n\x1a"
HEADER = struct.Struct("<12sIQQQ")  # Magic, format, and the sizes of the three sections.
CHECKSUM_BYTES = 32
MOST_BYTES = 8 * 2**30
MOST_MANIFEST_BYTES = 2**28


class UntrustedModelError(ValueError):
    """The file holds estimators of `types` that the caller has not said it trusts."""

    def __init__(self, path: Any, types: Sequence[str]) -> None:
        super().__init__(
            f"{path} holds estimators that have no array form, and opening it runs their code. "
            f"If you trust its source, pass trusted={list(types)!r} (--trust on the command line)."
        )
        self.types = list(types)


def save(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    manifest = {"model": encoder.encode(predictor, Predictor), "estimator_types": []}
    estimators = b""
    if encoder.estimators:
        estimators, manifest["estimator_types"] = _pack(encoder.estimators, path)
    text = json.dumps(manifest, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    _check_size(path, len(text), len(text) + encoder.size + len(estimators))
    header = HEADER.pack(MAGIC, FORMAT, len(text), encoder.size, len(estimators))
    checksum = hashlib.sha256()
    with replacing(path) as file:
        for chunk in (header, text, *encoder.chunks, estimators):
            checksum.update(chunk)
            file.write(chunk)
        file.write(checksum.digest())


def _pack(estimators: list[Any], path: Any) -> tuple[bytes, list[str]]:
    import skops.io

    packed = skops.io.dumps(estimators)
    own = {f"{type(each).__module__}.{type(each).__qualname__}" for each in estimators}
    types = sorted(own | set(skops.io.get_untrusted_types(data=packed)))
    if unnamed := [name for name in types if "<lambda>" in name or "<locals>" in name]:
        raise ValueError(
            f"Cannot save {path}: {unnamed[0]} could not be imported again. "
            "Define it by name at the top level of a module."
        )
    warnings.warn(
        f"{', '.join(sorted(own))} has no array form, so {path} is tied to the library versions "
        f"installed now, and opens only with load(..., trusted={types!r}).",
        stacklevel=5,
    )
    return packed, types


def load(path: str | os.PathLike[str], trusted: Sequence[Any] | bool = ()) -> Predictor:
    """Open a model that `save` wrote.

    Parameters
    ----------
    path : str or path
        The `.blend` file.
    trusted : list of types or their names, or True
        Needed only for a file that holds estimators with no array form. The error that such a
        file raises otherwise lists their types. `True` trusts all of them.

    Returns
    -------
    Predictor
        It has the estimator's prediction methods, `schema_`, `leaderboard_` and `verdict_`.
    """
    text, arrays, packed = _read(path)
    try:
        manifest = json.loads(bytes(text))
        types = manifest["estimator_types"]
        estimators = _unpack(bytes(packed), types, trusted, path) if len(packed) else []
        predictor = Decoder(arrays, estimators.__getitem__).decode(manifest["model"], Predictor)
        predictor.check()
    except UntrustedModelError:
        raise
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from error
    return predictor


def _read(path: str | os.PathLike[str]) -> list[memoryview]:
    """The three sections, once the sizes and the checksum have proved right."""
    with open(path, "rb") as file:
        header = file.read(HEADER.size)
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise ValueError(f"{path} is not a blendwise model file, or its start is damaged.")
        _, version, *sizes = HEADER.unpack(header)
        if version > FORMAT:
            raise ValueError(
                f"{path} has format {version}, which is newer than this blendwise reads "
                f"({FORMAT}). Upgrade blendwise."
            )
        expected, actual = (
            HEADER.size + sum(sizes) + CHECKSUM_BYTES,
            os.fstat(file.fileno()).st_size,
        )
        if expected != actual:
            raise ValueError(
                f"{path} is truncated or damaged: {actual} bytes, expected {expected}."
            )
        _check_size(path, sizes[0], sum(sizes))
        body = np.empty(sum(sizes), np.uint8)
        file.readinto(body.data)
        checksum = hashlib.sha256(header)
        checksum.update(body.data)
        if checksum.digest() != file.read():
            raise ValueError(f"{path} is damaged: its checksum does not match its content.")
    return [section.data for section in np.split(body, np.cumsum(sizes)[:2])]


def _check_size(path: Any, manifest: int, total: int) -> None:
    if manifest > MOST_MANIFEST_BYTES or total > MOST_BYTES:
        raise ValueError(
            f"{path} is too large for a model file: the limits are {MOST_BYTES >> 30} GB in all, "
            f"and {MOST_MANIFEST_BYTES >> 20} MB for the manifest."
        )


def _unpack(packed: bytes, types: list[str], trusted: Sequence[Any] | bool, path: Any) -> Any:
    if isinstance(trusted, bool):
        trusted = types if trusted else []
    names = [t if isinstance(t, str) else f"{t.__module__}.{t.__qualname__}" for t in trusted]
    if not names:
        raise UntrustedModelError(path, types)
    import skops.io

    if set(skops.io.get_untrusted_types(data=packed)) - set(names):
        raise UntrustedModelError(path, types)
    try:
        return skops.io.loads(packed, trusted=names)
    except (ImportError, AttributeError) as error:
        raise ImportError(f"{path} needs code that is not installed here: {error}.") from error
