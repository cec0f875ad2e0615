"""Open and read a file in one call."""

from blendwise.runtime.columns import Column
from blendwise.table.formats.opening import open_source
from blendwise.table.formats.source import ReadOptions
from blendwise.table.values.batches import Batches, open_new_rows
from blendwise.table.values.infer import infer_schema
from blendwise.table.values.reading import read_source


def read_file(path, options=None, as_text=()):
    """The whole `Table`, as training reads it."""
    source = open_source(path, options or ReadOptions())
    return read_source(source, {source.find(name): "text" for name in as_text})


def read_batches(path, kinds, training=None, *, options=None, keep=()):
    """New rows as `kinds`, in the formats of the `training` table if there is one."""
    conventions = training.conventions if training else {}
    known = infer_schema(training.frame, file=training, quiet=True).columns if training else ()
    formats = {column.name: {"format": column.format} for column in known}
    columns = {name: Column(name, kind, **formats.get(name, {})) for name, kind in kinds.items()}
    source = open_new_rows(path, options or ReadOptions(), conventions)
    return Batches(source, columns, conventions, keep)
