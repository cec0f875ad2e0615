"""The bytes that an input file holds, unpacked as they are read if it is compressed."""

import io
import re
import zipfile
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ...runtime.wording import examples, quoted
from . import limits

ZIP_SIGNATURE = b"PK\x03\x04"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")

# How each format starts, by its module in the standard library's `compression` package.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY&SY",
    "lzma": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_HEAD_BYTES = 1 << 16
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
# What stands beside the table in an archive: the system's own files, and documentation.
_NO_TABLE = re.compile(
    r"(^|/)(\.[^./]|__MACOSX/|(readme|licen[cs]e|index$)[^/]*$)|(/|\.(names|md|pdf|docx?|html?))$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Content:
    """A file's content, which prints as its path.

    `name` is the content's own: that of the file, or of the table in an archive. `unpack` opens the
    content of a compressed file.
    """

    path: Path
    name: str
    unpack: Callable[[], IO[bytes]] | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    def open(self) -> io.BufferedReader:
        if self.unpack is None:
            return self.path.open("rb")
        return io.BufferedReader(_Unpacked(self.unpack(), self.path))

    def head(self) -> bytes:
        with self.open() as file:
            return file.read(_HEAD_BYTES)

    def whole(self) -> Path | io.BytesIO:
        """The content with random access: its path, or all of it unpacked into memory."""
        if self.unpack is None:
            return self.path.resolve()
        with self.open() as file:
            return io.BytesIO(file.read())


def content_of(path: Path, notes: list[str]) -> Content:
    """A file's content. The first bytes show whether it is compressed, whatever its extension."""
    plain = Content(path, path.name)
    head = plain.head()
    if head.startswith(ZIP_SIGNATURE):
        return _zipped_table(path, notes) or plain
    if module := compression_of(head):
        # A Python may have been built without one of these, so none is imported before its use.
        opener = import_module(f"compression.{module}").open
        return Content(path, without_compression(path).name, partial(opener, path))
    return plain


def compression_of(head: bytes) -> str | None:
    """The module that unpacks a file with these first bytes, if it is compressed."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head)), None)


def without_compression(path: Path) -> Path:
    """train.csv for train.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


def _zipped_table(path: Path, notes: list[str]) -> Content | None:
    """The archive's one table, or None if the archive is itself a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile, NotImplementedError, UnicodeError:
        raise ValueError(f"{path} is a damaged or incomplete workbook or zip archive.") from None
    if _WORKBOOK_PARTS.intersection(names):
        return None
    tables = [name for name in names if not _NO_TABLE.search(name)]
    if not tables:
        raise ValueError(f"{path} holds no table, only {examples(names, most=10)}.")
    if len(tables) > 1:
        several = examples(tables, most=10)
        raise ValueError(f"{path} holds several files: {several}. Unpack it, and name one of them.")
    if len(names) > 1:
        notes.append(f"Read {quoted(tables[0])} from {path}.")
    return Content(path, tables[0], partial(_open_member, path, tables[0]))


def _open_member(path: Path, name: str) -> IO[bytes]:
    """Open a member of a zip archive. The archive's file stays open until the member is closed."""
    with zipfile.ZipFile(path) as archive:
        _check_size(archive.getinfo(name).file_size, path)
        try:
            return archive.open(name)
        except NotImplementedError:
            fault = "is packed by a method that Python cannot read"
        except RuntimeError:
            fault = "has a password"
        except zipfile.BadZipFile:
            fault = "is damaged"
    raise ValueError(f"{path} {fault}. Unpack it first.")


def _check_size(unpacked: int, path: Path) -> None:
    """Refuse a file that unpacks to far more than a table of its size would."""
    if unpacked <= limits.UNPACKED_BYTES_AT_ANY_RATIO:
        return
    by_ratio = limits.MAX_PACKING_RATIO * path.stat().st_size
    most = min(max(by_ratio, limits.UNPACKED_BYTES_AT_ANY_RATIO), limits.MAX_UNPACKED_BYTES)
    unit = "bytes unpacked, for a file of its size. Unpack it first"
    limits.check(unpacked, most, unit, str(path))


class _Unpacked(io.RawIOBase):
    """A decompressing stream that stops at the limit, and names the file if it is damaged."""

    def __init__(self, stream: Any, path: Path) -> None:
        self._stream, self._path = stream, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        try:
            count = self._stream.readinto(buffer)
        except Exception as error:  # The modules' errors have no narrower class in common.
            raise ValueError(f"{self._path} is a damaged or incomplete compressed file.") from error
        _check_size(self._stream.tell(), self._path)
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()
