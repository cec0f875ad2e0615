"""The bytes of a `.blend` file: a header, three sections and a checksum. See docs/serving.md."""

import hashlib
import json
import os
import struct
from typing import Any, NamedTuple

import numpy as np

from .atomic import replacing
from .codec import ALIGNMENT, Encoder
from .messages import warn

FORMAT = 2
MAGIC = b"BLENDWISE\r\n\x1a"
HEADER = struct.Struct("<12sIQQQ")  # Magic, format, and the sizes of the three sections.
CHECKSUM_BYTES = 32
MOST_BYTES = 8 * 2**30
MOST_MANIFEST_BYTES = 2**28


class Sections(NamedTuple):
    """A file's content: JSON, raw arrays, and a skops archive that may be empty."""

    version: int
    manifest: memoryview
    arrays: memoryview
    estimators: memoryview


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a record, with all the steps and arrays that its fields hold."""
    encoder = Encoder()
    manifest = {"model": encoder.encode(model, type(model)), "estimator_types": []}
    estimators = b""
    if encoder.estimators:
        estimators, manifest["estimator_types"] = _pack(encoder.estimators, path)
    text = json.dumps(manifest, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    _check_size(path, manifest=len(text), total=len(text) + encoder.size + len(estimators))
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
    warn(
        f"{', '.join(sorted(own))} has no array form, so {path} is tied to the library versions "
        f"installed now, and opens only with load(..., trusted={types!r})."
    )
    return packed, types


def read_sections(path: str | os.PathLike[str]) -> Sections:
    """The sections, once the sizes and the checksum have proved right."""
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
        expected = HEADER.size + sum(sizes) + CHECKSUM_BYTES
        actual = os.fstat(file.fileno()).st_size
        if expected != actual:
            raise ValueError(
                f"{path} is truncated or damaged: {actual} bytes, expected {expected}."
            )
        _check_size(path, manifest=sizes[0], total=sum(sizes))
        body = np.empty(sum(sizes), np.uint8)
        file.readinto(body.data)
        checksum = hashlib.sha256(header)
        checksum.update(body.data)
        if checksum.digest() != file.read():
            raise ValueError(f"{path} is damaged: its checksum does not match its content.")
    return Sections(version, *(section.data for section in np.split(body, np.cumsum(sizes)[:2])))


def _check_size(path: Any, manifest: int, total: int) -> None:
    if manifest > MOST_MANIFEST_BYTES or total > MOST_BYTES:
        raise ValueError(
            f"{path} is too large for a model file: the limits are {MOST_BYTES >> 30} GB in all, "
            f"and {MOST_MANIFEST_BYTES >> 20} MB for the manifest."
        )
