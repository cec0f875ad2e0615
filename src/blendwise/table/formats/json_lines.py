"""Read JSON Lines, or one JSON array, of objects."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import polars as pl

from . import limits
from .cells import column_type, exact, to_column
from .content import Content
from .names import clean_names
from .source import ROW_NUMBER, ReadOptions, Source
from .text import TextFile

BATCH_CELLS = 200_000
_PEEKED_CHARACTERS = 1000


def open_json(text: TextFile, options: ReadOptions, notes: list[str]) -> Source:
    file = str(text.content)
    with text.open() as stream:
        is_array = stream.read(_PEEKED_CHARACTERS).lstrip().startswith("[")
    unit = "record" if is_array else "line"
    dtypes = _column_types(_records(text, unit), file)
    keys = dict(zip(clean_names(list(dtypes), notes), dtypes, strict=True))

    def column(name: str, records: Sequence[dict]) -> pl.Series:
        key = keys[name]
        try:
            return to_column(name, [record.get(key) for record in records], dtypes[key])
        except UnicodeError:
            raise ValueError(f'A value of "{name}" has half of a \\u escape pair.') from None

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in batched(_records(text, unit), BATCH_CELLS // len(keys), strict=False):
            numbers, records = zip(*batch, strict=True)
            columns = [column(name, records) for name in names]
            yield pl.DataFrame([*columns, pl.Series(ROW_NUMBER, numbers, pl.Int64)])

    return Source(
        file,
        options,
        list(keys),
        batches,
        notes,
        unit,
        encoding=text.encoding,
        assumptions=[*text.assumptions],
    )


def _column_types(records: Iterator[tuple[int, dict]], file: str) -> dict[str, pl.DataType]:
    """Each key's type, from all records: a key or a fraction may first come on the last line."""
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


def _records(text: TextFile, unit: str) -> Iterator[tuple[int, dict]]:
    """Each object with its number: that of its line, or of its place in the array."""
    with text.open() as file:
        values: Iterator[tuple[int, Any]]
        if unit == "line":
            lines = enumerate(text.lines(file), start=1)
            values = (
                (n, _parsed(line, n, text.content)) for n, line in lines if not line.isspace()
            )
        else:
            values = enumerate(_parsed(file.read(), 1, text.content), start=1)
        for number, value in values:
            if not isinstance(value, dict):
                place = f"{unit.capitalize()} {number:,} of {text.content}"
                raise ValueError(f'{place} is not an object like {{"age": 31}}.')
            yield number, value


def _parsed(text: str, first_line: int, file: Content) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "a value is too large")
        raise ValueError(
            f"Line {line:,} of {file} is not valid JSON ({cause}). "
            "The file must hold one object a line, or one array of objects."
        ) from None
