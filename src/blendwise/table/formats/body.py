"""Keep a table's data rows, without repeated headers, their titles, totals and remarks."""

import re
from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from ...runtime.parsing import PADDING
from .header import SAMPLE_ROWS, Header, Row, is_rule, is_word
from .names import name_key
from .source import ROW_NUMBER

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|итого|合计|总计|合計):?", re.IGNORECASE)
# So many skipped rows of each kind get a note of their own.
_NOTED_ROWS = 3
# A row is compared with the header only if it has the header's words in so many columns.
_SCREENED_COLUMNS = 3
_LEAST_WORDS_IN_A_REMARK = 4
# The fence of a table that was copied from Markdown, and the end-of-file mark of DOS.
_END_MARKS = ("```", "\x1a")
# Where files were joined end to end, a byte-order mark hides the quotes of the first name.
_AROUND_A_NAME = PADDING + '"'


class Body:
    """One pass over the rows under a header. `skipped` has the numbers of those that are no data.

    `unit` is what the numbers count.
    """

    def __init__(self, header: Header, file: str, unit: str, notes: list[str]) -> None:
        self._header, self._file, self._unit, self._notes = header, file, unit, notes
        self._skipped: dict[str, list[Row]] = defaultdict(list)
        self.skipped: set[int] = set()
        # A row of numbers, or a lone word in a column of words, could also be data.
        could_be_data = len(header.names) == 1 and not header.numeric
        worded = [row for row in header.rows if any(map(is_word, row.filled))]
        self._header_rows = [] if could_be_data else [_keys(row) for row in worded]
        self._words = [cell for row in worded for cell in row.filled if is_word(cell)]
        self._screened = [_screened_columns(row, header.numeric) for row in worded]

    def data_rows(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The same batches with only their data. A note names what is skipped."""
        held = next(batches, None)
        if held is None:
            return
        held = self._without_repeats(held)
        for batch in batches:
            if _filled_height(batch) > SAMPLE_ROWS and not self._repeats(batch):
                yield held
                held = batch
                continue
            # What may be the end of a block waits, with enough rows before it to judge it by.
            cut = max(0, _filled_height(held) - SAMPLE_ROWS)
            if cut:
                yield held[:cut]
            held = self._without_repeats(pl.concat([held[cut:], batch]))
        yield self._without_footer(held)
        self._write_notes()

    def _repeats(self, frame: pl.DataFrame) -> dict[int, Row]:
        """The rows that repeat one of the header's, by position. Few cells need a close look."""
        found = {}
        for columns in self._screened:
            suspects = self._having_words(frame, columns)
            rows = map(_as_row, frame[suspects].iter_rows())
            for position, row in zip(suspects, rows, strict=True):
                if self._is_repeat(row):
                    found[position] = row
        return dict(sorted(found.items()))

    def _having_words(self, frame: pl.DataFrame, columns: list[int]) -> pl.Series:
        """The positions of the rows with one of the header's words in each of these columns."""
        has_words = pl.Series([True])
        for column in columns:
            cells = frame.to_series(column).alias("")
            if cells.dtype != pl.String or not cells.str.contains_any(self._words).any():
                return pl.Series(dtype=pl.UInt32)
            has_words &= cells.str.strip_chars(_AROUND_A_NAME).is_in(self._words)
        return has_words.arg_true()

    def _is_repeat(self, row: Row) -> bool:
        keys = _keys(row)
        if keys in self._header_rows:
            return True
        is_shuffled = any(sorted(keys) == sorted(each) for each in self._header_rows)
        if is_shuffled and self._header.numeric:
            raise ValueError(
                f"{self._unit.capitalize()} {row.number:,} of {self._file} repeats the header with "
                f"the columns in another order: {row.shown}. Put every block in the same order."
            )
        return False

    def _without_repeats(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows without each repeated header, its titles, and the total of the block above."""
        blocks, start = [], 0
        for position, row in self._repeats(frame).items():
            blocks.append(self._without_footer(self._without_titles(frame[start:position])))
            self._skip(row, "as a repeated header")
            start = position + 1
        return pl.concat([*blocks, frame[start:]], rechunk=True) if blocks else frame

    def _without_titles(self, block: pl.DataFrame) -> pl.DataFrame:
        """The block without the next one's titles, which fill the same cells as the first titles.

        If the file starts without a title, a title fills only the first cell of a wider table.
        """
        shapes = [_shape(title) for title in self._header.titles]
        if not shapes and len(self._header.names) > 2:
            shapes = [[0]]
        for shape in reversed(shapes):
            block = block[: _filled_height(block)]
            if not block.height or _shape(row := _last_row(block)) != shape:
                break
            self._skip(row, "as a title")
            block = block[:-1]
        return block

    def _without_footer(self, block: pl.DataFrame) -> pl.DataFrame:
        block = block[: _filled_height(block)]
        while block.height > 1 and _is_footer(row := _last_row(block), block[-SAMPLE_ROWS:-1]):
            self._skip(row, "below the table")
            block = block[: _filled_height(block[:-1])]
        return block

    def _skip(self, row: Row, why: str) -> None:
        self._skipped[why].append(row)
        self.skipped.add(row.number)

    def _write_notes(self) -> None:
        for why, rows in self._skipped.items():
            for row in rows[:_NOTED_ROWS]:
                self._notes.append(f"Skipped {self._unit} {row.number:,} {why}: {row.shown}.")
            if rest := rows[_NOTED_ROWS:]:
                self._notes.append(f"Skipped {len(rest):,} more {why}.")


def is_filled(frame: pl.DataFrame) -> pl.Series:
    """Which rows hold anything."""
    cells = pl.exclude(ROW_NUMBER).cast(pl.String).str.strip_chars() != ""
    return frame.select(pl.any_horizontal(cells).fill_null(False)).to_series()


def _filled_height(frame: pl.DataFrame) -> int:
    """The number of rows up to the last that holds anything."""
    if not frame.height or _last_row(frame).filled:
        return frame.height
    filled = is_filled(frame).arg_true()
    return filled[-1] + 1 if len(filled) else 0


def _as_row(values: tuple) -> Row:
    *cells, number = values
    return Row(number, ["" if cell is None else str(cell).strip() for cell in cells])


def _last_row(frame: pl.DataFrame) -> Row:
    return _as_row(frame.row(-1))


def _keys(row: Row) -> list[str]:
    return [name_key(cell.strip(_AROUND_A_NAME)) for cell in row.filled]


def _screened_columns(row: Row, numeric: list[int]) -> list[int]:
    """A few columns in which a header row has words. Numeric ones come first."""
    columns = [column for column, cell in enumerate(row.cells) if is_word(cell)]
    return sorted(columns, key=set(numeric).__contains__, reverse=True)[:_SCREENED_COLUMNS]


def _shape(row: Row) -> list[int]:
    """The positions of the filled cells."""
    return [column for column, cell in enumerate(row.cells) if cell]


def _is_footer(row: Row, above: pl.DataFrame) -> bool:
    """Whether the last row is a total, or a remark or a rule alone in the first column."""
    label, *rest = row.filled
    column = [str(cell).strip() for cell in above.to_series(row.cells.index(label))]
    if _TOTAL.fullmatch(label):
        return label not in column and not any(map(is_word, rest))
    is_alone_in_first_column = len(row.cells) > 1 and _shape(row) == [0]
    if not (is_alone_in_first_column and is_word(label)):
        return False
    if label in _END_MARKS or is_rule(row):
        return True
    follows_empty_row = row.number > above[ROW_NUMBER][-1] + 1 or not _last_row(above).filled
    is_marked = ": " in label or label[0] in "#*("
    is_sentence = len(label.split()) >= _LEAST_WORDS_IN_A_REMARK
    unlike_column = " " in label and sum(" " in cell for cell in column) * 2 < len(column)
    return unlike_column and (follows_empty_row or is_marked or is_sentence)
