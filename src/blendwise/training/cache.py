"""Finished fits, found again by everything that could change them."""

import hashlib
import os
import pickle
import sys
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import joblib
import numpy as np

from ..members.base import Data, Fit
from ..runtime.atomic import replacing
from .job import Job

LIBRARIES = ("blendwise", "numpy", "scipy", "sklearn", "lightgbm")
THREAD_SETTINGS = ("n_jobs", "thread_count", "nthread", "num_threads")


class Memo:
    """Fits in memory, for several blends of one table and the same members."""

    def __init__(self) -> None:
        self.fits: dict[tuple[str, str], Fit] = {}

    def get(self, job: Job) -> Fit | None:
        return _if_whole(job, self.fits.get((job.member, joblib.hash(_place(job)))))

    def put(self, job: Job, fit: Fit) -> None:
        self.fits[job.member, joblib.hash(_place(job))] = fit


class Cache:
    """Entries are pickles behind a checksum, written atomically, so runs can share a folder."""

    def __init__(self, memory: Any, data: Data) -> None:
        folder = getattr(memory, "location", memory)
        if not isinstance(folder, str | os.PathLike):
            raise ValueError(f"memory must be None or a folder's path; got {memory!r}.")
        self.folder = Path(folder).expanduser()
        self.folder.mkdir(parents=True, exist_ok=True)
        X = np.ascontiguousarray(data.X) if isinstance(data.X, np.ndarray) else data.X
        reading = _described([data.schema, data.task, data.layout, data.seed])
        versions = [_version(name) for name in LIBRARIES]
        self.table = joblib.hash([X, data.y, data.weights, reading, versions])
        self.paths: dict[Job, Path | None] = {}

    def _path(self, job: Job) -> Path | None:
        """None for a member whose settings cannot be hashed."""
        if job not in self.paths:
            try:
                key = joblib.hash([self.table, _described(job.learner), _place(job)])
                self.paths[job] = self.folder / f"{key}.fit"
            except pickle.PicklingError, TypeError, AttributeError, RecursionError:
                self.paths[job] = None
        return self.paths[job]

    def get(self, job: Job) -> Fit | None:
        path = self._path(job)
        if path is None or not path.exists():
            return None
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            return None
        return _if_whole(job, pickle.loads(content[32:]))

    def put(self, job: Job, fit: Fit) -> None:
        if (path := self._path(job)) is None:
            return
        try:
            content = cloudpickle.dumps(fit)
        except pickle.PicklingError, TypeError:
            return
        with replacing(path) as file:
            file.write(hashlib.sha256(content).digest() + content)


def _place(job: Job) -> tuple[Any, ...]:
    return job.split.train, job.split.held_out, job.number, job.rounds


def _if_whole(job: Job, fit: Fit | None) -> Fit | None:
    return None if fit is None or (job.keep and fit.model is None) else fit


@cache
def _version(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", ""))


def _described(value: Any) -> Any:
    """Settings as plain values. Code outside a versioned library is described by its content."""
    if isinstance(value, type | FunctionType):
        version = _version(value.__module__.partition(".")[0])
        return value.__module__, value.__qualname__, version or _code(value)
    if isinstance(value, partial):
        return _described([value.func, value.args, value.keywords])
    if isinstance(value, list | tuple):
        return [_described(each) for each in value]
    if isinstance(value, dict):
        return [(repr(k), _described(v)) for k, v in value.items() if k not in THREAD_SETTINGS]
    if type(value).__name__ == "FrozenEstimator":
        return value
    if hasattr(value, "get_params"):
        output = getattr(value, "_sklearn_output_config", None)
        return _described([type(value), value.get_params(deep=False), output])
    if is_dataclass(value):
        return _described([type(value), {f.name: getattr(value, f.name) for f in fields(value)}])
    return _described([type(value), vars(value)]) if hasattr(value, "fit") else value


def _code(value: Any) -> Any:
    if isinstance(value, type):
        own = [
            kind for kind in value.__mro__[:-1] if not _version(kind.__module__.partition(".")[0])
        ]
        return [
            _code(each)
            for kind in own
            for each in vars(kind).values()
            if isinstance(each, FunctionType)
        ]
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        held += [value.__globals__.get(name) for name in value.__code__.co_names]
        constants = [
            each for each in held if isinstance(each, int | float | str | tuple | np.ndarray)
        ]
        return _code(value.__code__), constants, value.__defaults__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_code(each) for each in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
