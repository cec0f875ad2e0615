"""What every member is given and gives back."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from ..combine.routing import FitMetadata
from ..runtime.arrays import Array
from ..runtime.schema import Schema
from ..runtime.steps import Step
from ..splits.layout import Layout
from ..splits.plan import Split
from ..task.losses import Loss, loss_for
from ..task.metrics import Objective, rows_of
from ..task.target import Task
from .text_model import Texts


@dataclass(frozen=True, eq=False)
class Data:
    """The training table: as the user gave it in `X`, and as the schema encodes it in `matrix`.

    `metadata` has the further arguments of `fit`, for the user's own members. `objective` is what
    a built-in member is to learn of `y`. `texts` gives each split the scores of the text columns.
    """

    task: Task
    schema: Schema
    X: Any
    matrix: Any
    y: Array
    weights: Array | None
    layout: Layout
    seed: int
    metadata: FitMetadata | None = None
    objective: Objective = field(default_factory=Objective)
    texts: Texts | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False)
    _locks: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def shared[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that many fits need, made once by whichever asks first. It uses no target."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._shared:
                self._shared[key] = make()
            return self._shared[key]

    def with_target(
        self, task: Task, y: Array, weights: Array | None, objective: Objective
    ) -> Data:
        """The same table, and all that is shared of it, with something else to learn."""
        other = replace(self, task=task, y=y, weights=weights, objective=objective)
        vars(other).update(_shared=self._shared, _locks=self._locks)
        return other

    def loss(self, rows: Array, *, log_link: bool = False) -> Loss:
        """What a built-in member minimises on these training rows."""
        return loss_for(
            self.task, self.y[rows], self.weights_of(rows), self.objective, log_link=log_link
        )

    def weights_of(self, rows: Array) -> Array | None:
        return rows_of(self.weights, rows)

    def shares_of(self, rows: Array) -> Array:
        """The rows' weights with a mean of 1, also where none were given."""
        weights = self.weights_of(rows)
        return np.ones(len(rows)) if weights is None else weights / weights.mean()

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, tuple(getattr(self, each.name) for each in fields(self) if each.init)


@dataclass(eq=False)
class Deadline:
    """Tells a member that trains in rounds when to make do with what it has."""

    seconds: float | None = None
    cancelled: Callable[[], bool] = bool
    started: float = field(default_factory=time.perf_counter)
    cut_short: bool = False

    def expired(self) -> bool:
        late = self.seconds is not None and time.perf_counter() - self.started > self.seconds
        self.cut_short = self.cut_short or late or self.cancelled()
        return self.cut_short


@dataclass(frozen=True, eq=False)
class Work:
    """One fit of one member. Without `keep`, only the held-out outputs are wanted.

    A refit has no rows to stop on, so it is given the `rounds` and `sharpness` of earlier fits.
    """

    data: Data
    split: Split
    seed: int
    threads: int = 1
    rounds: int | None = None
    keep: bool = True
    deadline: Deadline = field(default_factory=Deadline)
    sharpness: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, its outputs for the held-out rows, and the rounds that it stopped at.

    `sharpness` is the factor by which its scores were calibrated: one over their temperature.
    """

    model: Any
    outputs: Array | None
    rounds: int | None = None
    fit_time: float = 0.0
    predict_time: float = 0.0
    sharpness: float = 1.0


class Learner(ABC):
    """How to fit one member."""

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        """Margins and labels are calibrated into predictions once all splits are done."""
        return "predictions"

    @property
    def averages(self) -> bool:
        """Whether averaging the fold models serves better than a refit."""
        return True

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        """Whether it can use more threads, and if so, whether all running fits share the number."""
        return "single"

    @property
    def isolation(self) -> Literal["none", "unknown", "random"]:
        """Why it may need a process: code that may hold the GIL, or a global random generator."""
        return "none"

    @property
    def stores_rows(self) -> bool:
        """Whether it is a built-in member whose model holds training rows."""
        return False

    def suited(self, data: Data) -> Learner:
        """The learner as it should be for this table."""
        return self

    @abstractmethod
    def cost(self, data: Data, rows: int) -> float:
        """Roughly the seconds that a fit takes. It only orders the work."""

    @abstractmethod
    def fit(self, work: Work) -> Fit: ...

    @abstractmethod
    def assemble(self, data: Data, models: Sequence[Any], rows: Array) -> Step:
        """One step that averages the models, which together were fitted on `rows`."""


@dataclass(frozen=True)
class Wrapper(Learner):
    """A member that changes what another, `learner`, is shown, and is otherwise like it."""

    learner: Learner

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        return self.learner.gives

    @property
    def threading(self) -> Literal["single", "own", "global"]:
        return self.learner.threading

    @property
    def stores_rows(self) -> bool:
        return self.learner.stores_rows
