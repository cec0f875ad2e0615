"""Open and read a file in one call."""

from blendwise.runtime.columns import Column
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.options import ReadOptions
from blendwise.table.values import batches as pieces
from blendwise.table.values import reading


def read_table(path, options=None, as_text=()):
    return reading.read_table(open_source(path, options or ReadOptions()), as_text)


def read_pieces(path, options, kinds, formats=None, keep=()):
    source = pieces.open_new_rows(path, options or ReadOptions(), formats or {})
    columns = {name: Column(name, kind) for name, kind in kinds.items()}
    return pieces.Pieces(source, columns, formats or {}, keep)
