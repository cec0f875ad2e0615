"""scikit-learn's forests, SVM and kNN, on features that they can take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import ensemble, neighbors, svm

from ...runtime.arrays import Array, floats
from ...runtime.features import Impute
from ...runtime.steps import Clip, Step, chain, select
from ..adapter import Adapter, Fitted
from ..base import Data, Learner
from ..convert.to_arrays import converted
from ..convert.transformers import Table
from .preprocessing import plain, smooth

# Below any real value, and within single precision, which is what forests compare in.
GAP = -1e36


@dataclass(frozen=True, eq=False)
class Classic(Adapter):
    """`kind` is the member's name. The estimator is chosen once the table is known."""

    estimator: Any = None
    kind: str = ""

    def suited(self, data: Data) -> Learner:
        classes = bool(data.task.n_classes)
        return replace(self, estimator=_estimator(self.kind, data), for_classes=classes)

    def _features(self, data: Data) -> Step:
        if self.kind in ("svm", "knn"):
            return smooth(data).step
        columns = plain(data).columns
        return chain(select(columns), Clip(GAP / 10, -GAP / 10), Impute(np.full(len(columns), GAP)))

    def inputs(self, data: Data) -> Table:
        key = ("classic", self.kind in ("svm", "knn"))
        matrix = data.shared(key, lambda: floats(self._features(data)(plain(data).matrix)))
        return Table(matrix, matrix)

    def form(self, step: Step, data: Data) -> Step:
        """These estimators' forms are known to be right, and the member is defined by its form."""
        return converted(step)

    def assemble(self, data: Data, models: Sequence[Fitted], rows: Array) -> Step:
        return chain(plain(data).step, self._features(data), super().assemble(data, models, rows))


def _estimator(kind: str, data: Data) -> Any:
    classes, rows = bool(data.task.n_classes), len(data.y)
    if kind == "svm":
        spread = float(data.y.std()) or 1.0
        return svm.SVC(C=3.0) if classes else svm.SVR(C=3 * spread, epsilon=0.1 * spread)
    if kind == "knn":
        count = int(np.clip(rows**0.4, 1, max(rows // 4, 1)))
        model = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
        return model(count, weights="distance")
    name = {"random_forest": "RandomForest", "extra_trees": "ExtraTrees"}[kind]
    forest = getattr(ensemble, name + ("Classifier" if classes else "Regressor"))
    # Leaves grow with the table and with the classes, for each of which a node holds a number.
    leaf = max(1, rows * max(data.task.width, 50) // 500_000)
    return forest(100, min_samples_leaf=leaf, max_features="sqrt" if classes else 0.5)
