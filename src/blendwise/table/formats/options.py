"""What the user can say about a file that leaves something open."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from ...runtime.messages import message, option

ENCODING = option("encoding=", "--encoding")
HEADER_ROW = option("header_row=", "--header-row")
NO_HEADER = option("no_header=True", "--no-header")
SHEET = option("sheet=", "--sheet")
DECIMAL = option("decimal=", "--decimal")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is the command-line option of the same name."""

    sheet: str | None = None  # A name, or a number from 1.
    header_row: int | None = None  # The line or row of the column names, from 1.
    no_header: bool = False
    encoding: str | None = None
    na: Sequence[str] = ()  # Further spellings of a missing value.
    date_format: str | None = None  # In `strptime` codes.
    decimal: str | None = None  # For values such as 1.234, which read both ways.

    def __post_init__(self) -> None:
        spellings = [self.na] if isinstance(self.na, str) else self.na or ()
        object.__setattr__(self, "na", tuple(str(word).strip() for word in spellings))
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(message(t"{HEADER_ROW} counts from 1, but got {self.header_row}."))
        if self.header_row and self.no_header:
            raise ValueError(
                message(t"{HEADER_ROW} and {NO_HEADER} contradict each other. Give one.")
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(message(t'{DECIMAL} must be "." or ",", but got "{self.decimal}".'))
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding or "utf-8")
        except LookupError:
            usual = "Usual ones are utf-8, utf-16, cp1252, gbk and big5."
            raise ValueError(
                message(t'{ENCODING} "{self.encoding}" is not known. {usual}')
            ) from None
