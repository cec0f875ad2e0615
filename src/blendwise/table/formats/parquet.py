"""Read a Parquet file in slices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from . import limits
from .names import clean_names
from .options import ReadOptions
from .source import Source, with_places

PIECE_CELLS = 1_000_000


def open_parquet(path: Path, options: ReadOptions) -> Source:
    notes: list[str] = []
    with _readable(path):
        table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        stored = table.collect_schema().names()
        limits.check_columns(len(stored), str(path))
        height = table.select(pl.len()).collect().item()
    positions = {name: index for index, name in enumerate(clean_names(stored, notes))}

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        columns = [pl.nth(positions[name]).alias(name) for name in names] or [pl.nth(0)]
        step = max(1000, PIECE_CELLS // len(columns))
        for start in range(0, height, step):
            with _readable(path):
                batch = table.slice(start, step).select(columns).collect()
            yield with_places(batch, first=start + 1)

    return Source(str(path), options, list(positions), batches, notes)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise ValueError(f"{path} is a damaged or incomplete Parquet file.") from None
