"""Turn a predictor into JSON and one block of bytes, and back, guided by its fields' types."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np

from . import dense, features, foreign, neighbors, seasons, steps, trees
from .arrays import require

ALIGNMENT = 8
STEPS = {
    name: value
    for module in (dense, features, foreign, neighbors, seasons, steps, trees)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, steps.Step) and is_dataclass(value)
}


@cache
def _field_types(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {field.name: hints[field.name] for field in fields(record)}


def _item_types(hint: Any, count: int) -> tuple[Any, ...]:
    items = get_args(hint)
    return (items[0],) * count if items[-1] is ... else items


class Encoder:
    """Collects the arrays in `chunks`, and the estimators, while it describes a value."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.size = 0
        self.estimators: list[Any] = []

    def encode(self, value: Any, hint: Any) -> Any:
        if hint == foreign.Estimator:
            self.estimators.append(value)
            return len(self.estimators) - 1
        if get_origin(hint) is Annotated:
            return self._array(np.asarray(value, dtype=get_args(hint)[1]))
        if value is None:
            return None
        if get_origin(hint) is UnionType:
            return self.encode(value, get_args(hint)[0])
        if get_origin(hint) is tuple:
            pairs = zip(value, _item_types(hint, len(value)), strict=True)
            return [self.encode(*pair) for pair in pairs]
        if get_origin(hint) is dict:
            return {key: self.encode(each, get_args(hint)[1]) for key, each in value.items()}
        if is_dataclass(value):
            kind: Any = type(value)
            types = _field_types(kind).items()
            record = {name: self.encode(getattr(value, name), each) for name, each in types}
            return {"step": kind.__name__, **record} if hint is steps.Step else record
        return hint(value) if hint in (bool, int, float, str) else value

    def _array(self, array: Any) -> dict[str, Any]:
        if array.dtype == np.float64:
            with np.errstate(over="ignore"):
                narrow = array.astype(np.float32)
            array = narrow if np.array_equal(narrow, array) else array
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        place = {"dtype": array.dtype.str, "shape": array.shape, "offset": self.size}
        padding = bytes(-array.nbytes % ALIGNMENT)
        self.chunks += [array.reshape(-1).view(np.uint8), padding]
        self.size += array.nbytes + len(padding)
        return place


class Decoder:
    """Builds only the types that the fields declare, so a file cannot name code to run."""

    def __init__(self, data: memoryview, estimator: Callable[[int], Any]) -> None:
        self.data = data
        self.position = 0
        self.estimator = estimator

    def decode(self, value: Any, hint: Any) -> Any:
        if hint in (bool, int, float, str):
            require(type(value) is hint, f"expected {hint.__name__}, found {value!r:.40}")
            return value
        if hint is Any:
            return value
        if hint == foreign.Estimator:
            return self.estimator(self.decode(value, int))
        origin = get_origin(hint)
        if origin is Annotated:
            return self._array(value, *get_args(hint)[1:])
        if origin is UnionType:
            optional = value is None and NoneType in get_args(hint)
            return None if optional else self.decode(value, get_args(hint)[0])
        if origin is tuple:
            require(isinstance(value, list), "expected a list")
            pairs = zip(value, _item_types(hint, len(value)), strict=True)
            return tuple(self.decode(*pair) for pair in pairs)
        require(isinstance(value, dict), "expected a record")
        if origin is dict:
            return {key: self.decode(each, get_args(hint)[1]) for key, each in value.items()}
        record = STEPS[value["step"]] if hint is steps.Step else hint
        types = _field_types(record).items()
        # A field that is absent takes its default, and without one is an error.
        return record(**{name: self.decode(value[name], t) for name, t in types if name in value})

    def _array(self, place: dict[str, Any], dtype: Any, rank: int) -> Any:
        allowed = [np.dtype(dtype).newbyteorder("<").str, *(["<f4"] if dtype is np.float64 else [])]
        shape = self.decode(place["shape"], tuple[int, ...])
        require(place["dtype"] in allowed and len(shape) == rank, "an array has the wrong type")
        require(all(0 <= size <= len(self.data) for size in shape), "an array is too large")
        # Arrays follow each other, so a small file cannot unfold into a large model.
        require(place["offset"] == self.position, "an array is out of place")
        array = np.frombuffer(self.data, place["dtype"], math.prod(shape), self.position)
        self.position += array.nbytes + -array.nbytes % ALIGNMENT
        return array.reshape(shape).astype(dtype, copy=False)
