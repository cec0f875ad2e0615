"""What the user can say about a file that leaves something open."""

import io
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is the command-line option of the same name.

    Parameters
    ----------
    sheet : str, optional
        A workbook's sheet, by name or by number from 1.
    header_row : int, optional
        The line or row that holds the column names, from 1.
    no_header : bool
        The file has no column names; the columns become c1, c2 and so on.
    encoding : str, optional
        The encoding of a text file.
    na : sequence of str
        Further spellings of a missing value.
    date_format : str, optional
        How dates are written, in `strptime` codes.
    decimal : {".", ","}, optional
        The decimal mark, for values such as 1.234 that read both ways.

    Examples
    --------
    >>> ReadOptions(na=["unknown"]).na
    ('unknown',)
    """

    sheet: str | None = None
    header_row: int | None = None
    no_header: bool = False
    encoding: str | None = None
    na: Sequence[str] = ()
    date_format: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        spellings = [self.na] if isinstance(self.na, str) else self.na or ()
        object.__setattr__(self, "na", tuple(word.strip() for word in spellings))
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(f"--header-row counts from 1, but got {self.header_row}.")
        if self.header_row and self.no_header:
            raise ValueError("--header-row and --no-header contradict each other. Give one.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal must be "." or ",", but got "{self.decimal}".')
        if self.encoding:
            _check_encoding(self.encoding)


def _check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise ValueError(
            f'--encoding "{name}" is not known. Usual ones are utf-8, utf-16, cp1252 and gbk.'
        ) from None
