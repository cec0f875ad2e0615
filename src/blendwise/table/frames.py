"""What pandas and polars each do in their own way, so that other modules need not ask which."""

from typing import Any

import polars as pl

from ..runtime.rows import is_pandas


def stack_frames(frame: Any, more: Any) -> Any:
    """The rows of both frames. A category takes the levels of both."""
    if not is_pandas(frame):
        return pl.concat([frame, more], how="vertical_relaxed")
    import pandas as pd

    joined = pd.concat([frame, more.set_axis(frame.columns, axis=1)], ignore_index=True)
    return joined.astype(dict.fromkeys(frame.select_dtypes("category").columns, "category"))


def with_column_of(frame: Any, other: Any, position: int) -> Any:
    """A copy of the frame with one column taken from another frame of the same shape."""
    if not is_pandas(frame):
        return frame.with_columns(other.to_series(int(position)))
    frame = frame.copy()
    frame.isetitem(position, other.iloc[:, position].array)
    return frame
