"""Read JSON Lines, or one JSON array, of objects."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from . import limits
from .cells import column_type, exact, to_column
from .decoding import TextFile, text_file
from .names import clean_names
from .options import ReadOptions
from .source import PLACE, Source

PIECE_CELLS = 200_000


def open_records(path: Path, options: ReadOptions, usual_encoding: str | None) -> Source:
    notes: list[str] = []
    text = text_file(path, options, usual_encoding, notes)
    with text.open() as file:
        is_array = file.read(1000).lstrip().startswith("[")
    records = _array_records if is_array else _line_records
    dtypes = _column_types(records(text), str(path))
    keys = dict(zip(clean_names(list(dtypes), notes), dtypes, strict=True))

    def pieces(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        remaining = records(text)
        while batch := list(islice(remaining, PIECE_CELLS // len(keys))):
            places, objects = zip(*batch, strict=True)
            columns = [_column(name, keys[name], objects, dtypes[keys[name]]) for name in names]
            yield pl.DataFrame([*columns, pl.Series(PLACE, places, pl.Int64)])

    unit = "record" if is_array else "line"
    return Source(str(path), options, list(keys), pieces, notes, unit, encoding=text.encoding)


def _column(name: str, key: str, objects: Sequence[dict], dtype: pl.DataType) -> pl.Series:
    try:
        return to_column(name, [record.get(key) for record in objects], dtype)
    except UnicodeError:
        raise ValueError(f'A value of "{name}" has half of a \\u escape pair.') from None


def _column_types(records: Iterator[tuple[int, dict]], file: str) -> dict[str, pl.DataType]:
    """A pass of its own, because a key or a fraction may first come on the last line."""
    types = defaultdict(set)
    for _, record in records:
        for key, value in record.items():
            types[key].add(type(exact(value) if type(value) is int else value))
        limits.check_columns(len(types), file)
    if not types:
        raise ValueError(f"{file} has no rows.")
    if all(found <= {list, dict} for found in types.values()):
        raise ValueError(f"{file} holds only nested values. Save it with one object for each row.")
    return {key: column_type(found) for key, found in types.items()}


def _line_records(text: TextFile) -> Iterator[tuple[int, dict]]:
    with text.open() as file:
        for number, line in enumerate(text.lines(file), 1):
            if not line.isspace():
                yield number, _checked(_parsed(line, number, text), "Line", number, text)


def _array_records(text: TextFile) -> Iterator[tuple[int, dict]]:
    with text.open() as file:
        values = _parsed(file.read(), 1, text)
    for number, value in enumerate(values, 1):
        yield number, _checked(value, "Record", number, text)


def _parsed(content: str, first_line: int, text: TextFile) -> Any:
    try:
        return json.loads(content.rstrip())
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "a value is too large")
        raise ValueError(
            f"Line {line:,} of {text.path} is not valid JSON ({cause}). "
            "The file must hold one object a line, or one array of objects."
        ) from None


def _checked(value: Any, unit: str, number: int, text: TextFile) -> dict:
    if not isinstance(value, dict):
        raise ValueError(f'{unit} {number:,} of {text.path} is not an object like {{"age": 31}}.')
    return value
