"""Open CSV and its relatives: find the separator and the header."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

import polars as pl

from . import limits
from .blocks import NO_SEPARATOR, Dialect, read_blocks
from .decoding import TextFile, text_file
from .header import SAMPLE_ROWS, Row, find_header, without_footer
from .options import ReadOptions
from .source import Source

# A comma comes last, so that it loses a tie: it also stands inside numbers.
_SEPARATORS = "\t;|,"


def open_delimited(path: Path, options: ReadOptions, usual_encoding: str | None) -> Source:
    notes: list[str] = []
    text = text_file(path, options, usual_encoding, notes)
    dialect, sample = _sniff(text, options.header_row or 1)
    header = find_header([row for row, _ in sample], options, str(path), "line", notes)
    # A name may hold a line break, so the header can end on a later line than it starts on.
    skip = max([header.first_data - 1, *(e for row, e in sample if row.number < header.first_data)])
    width = len(header.names)
    body = [row for row, _ in sample if row.number >= header.first_data and row.filled]

    def pieces(types: Mapping[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        schema = {name: types.get(name, pl.String()) for name in header.names}
        return without_footer(read_blocks(dialect, schema, skip, notes), "line", notes)

    return Source(
        str(path),
        options,
        header.names,
        lambda _: pieces({}),
        notes,
        unit="line",
        separator=dialect.separator,
        encoding=text.encoding,
        unnamed=header.unnamed,
        first_rows=[[row.cell(column) for column in range(width)] for row in body],
        parsed_pieces=pieces,
    )


def _sniff(text: TextFile, first: int) -> tuple[Dialect, list[tuple[Row, int]]]:
    """The file's dialect, and the rows from line `first` with the line on which each ends."""
    with text.open() as file:
        lines = _sample_lines(islice(text.lines(file), first - 1, None))
        if lines and (hint := re.fullmatch(r'"?sep=([\t -~])"?[,;\s]*', lines[0])):
            separator, lines[0] = hint[1], "\n"
        else:
            separator = _likeliest_separator(lines)
        padded = separator == " " or any(f'{separator} "' in line for line in lines)
        dialect = Dialect(text, separator, padded)
        sample = []
        for start, end, cells in dialect.rows(chain(lines, text.lines(file)), first):
            if start >= first + len(lines):
                break
            limits.check_columns(len(cells), str(text.path))
            sample.append((Row(start, [cell.strip() for cell in cells]), end))
    return dialect, sample


def _sample_lines(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        size += len(line)
        if size > limits.MAX_LINE_CHARACTERS:
            break
    return sample


def _likeliest_separator(lines: list[str]) -> str:
    """The one that stands in the most lines, and the same number of times in each."""
    unquoted = re.sub(r'(?<![^\n,;|\t ])"[^"]*(?:""[^"]*)*"', "0", "".join(lines))
    rows = [row for row in unquoted.split("\n") if row.strip()]
    if not rows:
        return NO_SEPARATOR

    def score(separator: str) -> int:
        counts = Counter(count for row in rows if (count := row.count(separator)))
        return counts.total() + max(counts.values(), default=0)

    best = max(_SEPARATORS, key=score)
    decimals = all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows[1:])
    if best in rows[0] or (score(best) >= len(rows) and not decimals):
        return best
    aligned = len({len(row.split()) for row in rows}) == 1 and len(rows[0].split()) > 1
    return " " if aligned and re.search(r"(^|\s)-?[\d.]+(\s|$)", rows[-1]) else NO_SEPARATOR
