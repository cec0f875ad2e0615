"""A text file's bytes as lines of text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from . import limits
from .options import ReadOptions

# A short file fits several encodings equally well. The commoner one then wins.
_ENCODINGS = ("cp1252", "gb18030", "cp1251", "cp1250", "cp932", "cp949", "big5", "mac_roman")
_UNICODE = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
_SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The text, with any kind of line end as a line feed and without a byte-order mark."""
        try:
            with self.path.open(encoding=self.encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.encoding} text throughout. "
                "Name its encoding with --encoding, or save it again as UTF-8."
            ) from None

    def line(self, file: TextIO) -> str:
        """The rest of the current line, which is never held whole if it is absurdly long."""
        line = file.readline(limits.MAX_LINE_CHARACTERS + 1)
        limits.check(len(line), limits.MAX_LINE_CHARACTERS, "characters", f"A line of {self.path}")
        return line

    def lines(self, file: TextIO) -> Iterator[str]:
        while line := self.line(file):
            yield line


def text_file(path: Path, options: ReadOptions, usual: str | None, notes: list[str]) -> TextFile:
    """The file with its encoding. `usual` is the training file's, which wins a tie."""
    if options.encoding:
        return TextFile(path, options.encoding)
    sample = _telling_bytes(path)
    with suppress(UnicodeDecodeError):
        if sample.decode().count("\0") * 8 <= len(sample):
            return TextFile(path, "utf_8")
    encoding = _likeliest(sample, [*_UNICODE, *([usual] if usual else []), *_ENCODINGS])
    if encoding is None:
        raise ValueError(
            f"{path} is not a CSV, Excel, Parquet or JSON Lines file. "
            "If it is text, name its encoding with --encoding."
        )
    if encoding not in _UNICODE:
        notes.append(f"{path} is read as {encoding}. If its letters look wrong, use --encoding.")
    return TextFile(path, encoding)


def _telling_bytes(path: Path) -> bytes:
    """The first lines that are not ASCII. They may come anywhere in a large file."""
    sample = b""
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        if head.count(0) * 8 > len(head) or head.startswith((b"\xff\xfe", b"\xfe\xff")):
            return head  # Wide characters cannot be cut at line feeds.
        file.seek(0)
        while len(sample) < _SAMPLE_BYTES and (block := file.read(_SAMPLE_BYTES)):
            block += file.readline(limits.MAX_LINE_CHARACTERS)
            if not block.isascii():
                sample += b"".join(x for x in block.splitlines(True) if not x.isascii())
    # Long runs of digits would drown the few letters that tell encodings apart.
    return re.sub(rb"(?<=[,;\t])[-+.\d,;\t]{8,}", b"", sample)


def _likeliest(sample: bytes, encodings: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=encodings, preemptive_behaviour=False)
    close = [match for match in matches if match.chaos <= matches[0].chaos + 0.02]
    fitting = {name for match in close for name in match.could_be_from_charset}
    return next((name for name in encodings if name in fitting), None)
