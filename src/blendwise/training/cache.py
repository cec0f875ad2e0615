"""Finished fits, found again by everything that could change them."""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import cloudpickle
from sklearn import get_config

from ..members.base import Data, Fit, Learner
from ..runtime.atomic import replacing
from ..runtime.messages import message, option, warn
from .fingerprint import fingerprint
from .job import Job

# Members compute with these without holding any of their objects.
LIBRARIES = ("numpy", "scipy", "sklearn", "lightgbm")
CHECKSUM_BYTES = hashlib.sha256().digest_size


class Memo:
    """Fits in memory, for several blends of one table and the same members."""

    def __init__(self) -> None:
        self.fits: dict[tuple[str, str | None], Fit] = {}

    def get(self, job: Job) -> Fit | None:
        return _if_whole(job, self.fits.get((job.member, _work_key(job))))

    def put(self, job: Job, fit: Fit) -> None:
        self.fits[job.member, _work_key(job)] = fit


class Cache:
    """Entries are pickles behind a checksum, written atomically, so runs can share a folder."""

    def __init__(self, memory: Any, data: Data, members: dict[str, Learner]) -> None:
        folder = getattr(memory, "location", memory)
        if not isinstance(folder, str | os.PathLike):
            raise ValueError(f"memory must be None or a folder's path; got {memory!r}.")
        self.folder = Path(folder).expanduser()
        self.writable = True
        versions = [getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES]
        # The matrix follows from the rest, and `needs_all` only from which members are listed.
        table = replace(data, matrix=None, schema=replace(data.schema, needs_all=False))
        self.table_key = fingerprint([table, versions, get_config()])
        # Taken before any member runs, since running may change what its code refers to.
        self.member_keys = {name: fingerprint(learner) for name, learner in members.items()}

    def _path(self, job: Job) -> Path | None:
        """None where the table or the member has no fingerprint, so that it is always fitted."""
        keys = [self.table_key, self.member_keys[job.member], _work_key(job)]
        return self.folder / f"{fingerprint(keys)}.fit" if all(keys) else None

    def get(self, job: Job) -> Fit | None:
        if (path := self._path(job)) is None:
            return None
        # An entry that is absent, unreadable or of a class that has since moved is fitted again.
        with suppress(Exception):
            entry = path.read_bytes()
            checksum, content = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if hashlib.sha256(content).digest() == checksum:
                return _if_whole(job, pickle.loads(content))
        return None

    def put(self, job: Job, fit: Fit) -> None:
        if not self.writable or (path := self._path(job)) is None:
            return
        try:
            content = cloudpickle.dumps(fit)
        except Exception:  # A model that cannot be pickled may raise anything.
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.writelines([hashlib.sha256(content).digest(), content])
        except OSError as error:
            self.writable = False
            warn(
                message(
                    t"The cache folder {self.folder} ({option('memory=', '--cache')}) cannot be "
                    t"written to: {error.strerror or error}. The fit goes on without saving to it."
                )
            )


def _work_key(job: Job) -> str | None:
    """Which rows are fitted and how, whatever the member."""
    ignored = ("member", "learner", "keep", "exclusive")
    return fingerprint([getattr(job, f.name) for f in fields(job) if f.name not in ignored])


def _if_whole(job: Job, fit: Fit | None) -> Fit | None:
    return None if fit is None or (job.keep and fit.model is None) else fit
