"""scikit-learn's forests, SVM and kNN, on features that they can take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import ensemble, neighbors, svm

from ...runtime.arrays import Array
from ...runtime.features import Impute
from ...runtime.steps import Clip, Step, average, chain, select
from ..adapter import Adapter
from ..base import Data, Fit, Learner, Work
from ..convert.to_arrays import converted
from ..convert.transformers import Table
from .inputs import SharedInputs, SplitModel, dense_inputs, tree_inputs

# Below any real value, and within single precision, which is what forests compare in.
GAP = -1e36
# An SVM's C, and its epsilon, in standard deviations of a quantity.
SVM_C, SVM_EPSILON = 3.0, 0.1
# kNN takes this power of the rows as neighbours, and at most this share of them.
NEIGHBORS_POWER, MOST_NEIGHBORS_SHARE = 0.4, 0.25
# A forest's node holds a number for each class, and costs about as much as so many at the least.
# Its leaves grow so that a tree has about this many numbers.
LEAST_NODE_NUMBERS, TREE_NUMBERS = 50, 500_000
TREES, REGRESSION_COLUMN_SHARE = 100, 0.5


@dataclass(frozen=True, eq=False)
class Classic(Adapter):
    """The scikit-learn estimator for the member named `kind`, chosen once the table is known."""

    estimator: Any = None
    kind: str = ""

    @property
    def stores_rows(self) -> bool:
        return self.kind in ("svm", "knn")

    def suited(self, data: Data) -> Learner:
        classes = bool(data.task.n_classes)
        return replace(self, estimator=_estimator(self.kind, data), for_classes=classes)

    def fit(self, work: Work) -> Fit:
        inputs = dense_inputs(work) if self.stores_rows else tree_inputs(work)
        width = len(inputs.names)
        fill = chain(Clip(GAP / 10, -GAP / 10), Impute(np.full(width, GAP)))
        fill = chain() if self.stores_rows else fill
        matrix = np.zeros((len(work.data.y), width))
        matrix[work.split.train] = fill(inputs.train)
        matrix[work.split.held_out] = fill(inputs.held_out)
        fit = super().fit(replace(work, data=replace(work.data, X=matrix, matrix=matrix)))
        step = chain(fill, fit.model.form) if work.keep else None
        return replace(fit, model=SplitModel(step, inputs.names, work.data.loss(work.split.train)))

    def inputs(self, data: Data) -> Table:
        return Table(data.matrix, data.matrix)

    def form(self, step: Step, data: Data) -> Step:
        """These estimators' forms are known to be right, and the member is defined by its form."""
        return converted(step)

    def assemble(self, data: Data, models: Sequence[Any], rows: Array) -> Step:
        shared = SharedInputs(data, models, rows)
        steps = [chain(select(shared.places(model)), model.parameters) for model in models]
        return chain(shared.step, average(*steps))


def _estimator(kind: str, data: Data) -> Any:
    classes, rows = bool(data.task.n_classes), len(data.y)
    if kind == "svm":
        spread = float(data.y.std()) or 1.0
        return (
            svm.SVC(C=SVM_C) if classes else svm.SVR(C=SVM_C * spread, epsilon=SVM_EPSILON * spread)
        )
    if kind == "knn":
        count = int(max(min(rows**NEIGHBORS_POWER, MOST_NEIGHBORS_SHARE * rows), 1))
        model = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
        return model(count, weights="distance")
    name = {"random_forest": "RandomForest", "extra_trees": "ExtraTrees"}[kind]
    forest = getattr(ensemble, name + ("Classifier" if classes else "Regressor"))
    leaf = max(1, rows * max(data.task.width, LEAST_NODE_NUMBERS) // TREE_NUMBERS)
    features = "sqrt" if classes else REGRESSION_COLUMN_SHARE
    return forest(n_estimators=TREES, min_samples_leaf=leaf, max_features=features)
