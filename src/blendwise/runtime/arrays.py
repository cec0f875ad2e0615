"""Array types of stored fields. `load` holds each array to the dtype and rank written here."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
Vector = Annotated[Array, np.float64, 1]
Matrix = Annotated[Array, np.float64, 2]
Cube = Annotated[Array, np.float64, 3]
Indices = Annotated[Array, np.int32, 1]
Bytes = Annotated[Array, np.uint8, 1]
Keys = Annotated[Array, np.uint64, 1]
KeyMatrix = Annotated[Array, np.uint64, 2]


def indices(values: Any) -> Indices:
    return np.ascontiguousarray(values, dtype=np.int32)


def floats(values: Any) -> Array:
    return np.ascontiguousarray(values, dtype=np.float64)


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def within(positions: Array, size: int) -> bool:
    return positions.size == 0 or bool(positions.min() >= 0 and positions.max() < size)
