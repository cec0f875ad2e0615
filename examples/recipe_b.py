"""Blending on two probabilities from each member, with two combiners, against one SVC."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from blendwise import BlendClassifier

X_train, X_test, y_train, y_test = train_test_split(
    *load_iris(return_X_y=True), test_size=0.2, random_state=1
)

for combiner in LinearRegression(), DecisionTreeClassifier(random_state=1):
    model = BlendClassifier(
        estimators=[
            ("svm", CalibratedClassifierCV(SVC(random_state=1), ensemble=False)),
            ("random_forest", RandomForestClassifier(n_estimators=5, random_state=1)),
            ("knn", KNeighborsClassifier()),
        ],
        final_estimator=combiner,
        cv=ShuffleSplit(1, test_size=0.3, random_state=1),  # Unlike cv=0.3, it does not stratify.
        drop_last_proba=True,
        refit=False,
    ).fit(X_train, y_train)
    # The test rows are only predicted. Cross-validating the combiner on them would train on them.
    print(f"Blend by {type(combiner).__name__}: {model.score(X_test, y_test):.4f}")

print(f"One SVC: {SVC().fit(X_train, y_train).score(X_test, y_test):.4f}")
