"""Built-in members that train for the user's metric."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..runtime.arrays import Array, floats
from ..runtime.steps import Apply, Step, chain
from ..task.metrics import Objective
from ..task.target import Regression
from .base import Data, Fit, Learner, Work, Wrapper
from .builtin.boosting import Boosting
from .builtin.kernel import KernelRidge
from .builtin.linear import Additive
from .builtin.network import Perceptron


@dataclass(frozen=True)
class Aimed(Wrapper):
    """A built-in member, which is shown the targets, weights and loss that `objective` asks for."""

    objective: Objective

    @property
    def gives(self) -> Literal["predictions", "margins", "labels"]:
        return "margins" if self.objective.ordinal else self.learner.gives

    @property
    def averages(self) -> bool:
        return self.learner.averages

    def suited(self, data: Data) -> Learner:
        return replace(self, learner=self.learner.suited(self._view(data)))

    def cost(self, data: Data, rows: int) -> float:
        return self.learner.cost(self._view(data), rows)

    def fit(self, work: Work) -> Fit:
        fit = self.learner.fit(replace(work, data=self._view(work.data)))
        return fit if fit.outputs is None else replace(fit, outputs=self._ending(fit.outputs))

    def assemble(self, data: Data, models: Sequence[Any], rows: Array) -> Step:
        return chain(self.learner.assemble(self._view(data), models, rows), self._ending)

    @property
    def _ending(self) -> Step:
        return Apply("expm1") if self.objective.on_logarithms else chain()

    def _view(self, data: Data) -> Data:
        y, weights = floats(data.y), data.weights
        if self.objective.relative:
            weights = (1 if weights is None else weights) / np.abs(y)
        if self.objective.on_logarithms:
            y = np.log1p(y)
        return data.with_target(Regression(), y, weights, self.objective)


def aimed(learner: Learner, objective: Objective) -> Learner:
    return learner if objective == Objective() else Aimed(learner, objective)


def companions(
    members: Mapping[str, Learner], objective: Objective
) -> Iterator[tuple[str, str, Learner]]:
    """Copies of a few of a preset's members for another objective: name, source's name and copy.

    A member that estimates a grade needs one output and not one for each class, so more are copied.
    """
    kinds: list[type] = [Additive, Boosting]
    kinds += [Perceptron, KernelRidge] if objective.ordinal else []
    suffix = "ordinal" if objective.ordinal else f"q{100 * (objective.quantile or 0):g}"
    for kind in kinds:
        names = [name for name, learner in members.items() if isinstance(learner, kind)]
        for name in names[:1]:
            yield f"{name}_{suffix}", name, Aimed(members[name], objective)
