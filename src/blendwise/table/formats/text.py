"""A text file's bytes as lines of text."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

import chardet

from ...runtime.messages import message
from . import limits
from .content import Content
from .source import ENCODING, ReadOptions

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Big5 is left out because "°C" in a Western file is also a common character of Big5.
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949")
_BLOCK_BYTES = 1 << 16
_SAMPLE_WORDS = 10_000
# ASCII digits and punctuation end a word, but for the digits in a four-byte letter of GB 18030.
_WORD = re.compile(rb"(?:[\x81-\xfe]\d[\x81-\xfe]\d|[@-\xff])+")


@dataclass(frozen=True)
class TextFile:
    """A file and its encoding. `assumptions` says so if that is a detected code page."""

    content: Content
    encoding: str
    assumptions: Sequence[str] = ()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The text, with any kind of line end as a line feed and without a byte-order mark."""
        try:
            with self._decoded() as file:
                has_mark = file.read(1) == "\ufeff"
            with self._decoded() as file:
                file.read(int(has_mark))
                yield file
        except UnicodeError:
            fault = f"{self.content} is not {self.encoding} text throughout"
            raise ValueError(
                message(t"{fault}. Name its encoding with {ENCODING}, or save it again as UTF-8.")
            ) from None

    def _decoded(self) -> TextIO:
        return io.TextIOWrapper(self.content.open(), encoding=self.encoding)

    def lines(self, file: TextIO) -> Iterator[str]:
        """The remaining lines of the opened file. One over the limit is never held whole."""
        while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
            subject = f"A line of {self.content}"
            limits.check(len(line), limits.MAX_LINE_CHARACTERS, "characters", subject)
            yield line


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def text_file(content: Content, options: ReadOptions, usual: str | None) -> TextFile:
    """The file in the user's encoding, or else in the detected one.

    If `usual`, the training file's encoding, is a code page, no other code page is considered:
    a few new rows are too little to tell them apart.
    """
    if options.encoding:
        return TextFile(content, options.encoding)
    sample = _sample(content)
    code_pages: Sequence[str] = _CODE_PAGES
    # Windows takes "ansi" and "mbcs" for the machine's own code page, whichever that is.
    if usual and not _is_unicode(usual) and usual.lower() not in ("ansi", "mbcs"):
        code_pages = [usual]
    encoding = chardet.detect(
        sample,
        max_bytes=max(len(sample), 1),
        include_encodings=[*_UNICODE, *code_pages],
        no_match_encoding=code_pages[0],
        compat_names=False,
    )["encoding"]
    if encoding is None:
        fault = f"{content} is not a CSV, Excel, Parquet or JSON Lines file"
        raise ValueError(message(t"{fault}. If it is text, name its encoding with {ENCODING}."))
    if _is_unicode(encoding):
        return TextFile(content, encoding)
    assumption = t"{content} is read as {encoding}. If its letters look wrong, use {ENCODING}."
    return TextFile(content, encoding, [message(assumption)])


def _sample(content: Content) -> bytes:
    """The distinct words that are not ASCII, wherever in the file they stand.

    A table repeats a few words thousands of times, which a detector takes for noise.
    """
    head = content.head()
    if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head  # UTF-16 and UTF-32 cannot be cut at the byte of a line feed.
    words: list[bytes] = []
    with content.open() as file:
        while len(words) < _SAMPLE_WORDS and (block := file.read(_BLOCK_BYTES)):
            block += file.readline(limits.MAX_LINE_CHARACTERS)
            if not block.isascii():
                words += [word for word in _WORD.findall(block) if not word.isascii()]
    return b" ".join(dict.fromkeys(words))
