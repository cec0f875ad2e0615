"""From cells to typed columns, by one inference for files, frames, arrays and dicts."""
