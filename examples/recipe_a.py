"""Textbook blending: three members, a stratified 30% holdout, and logistic regression on top."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from blendwise import BlendClassifier

X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.2, random_state=42, stratify=y
)

model = BlendClassifier(
    estimators=[
        ("random_forest", RandomForestClassifier(n_estimators=100, random_state=42)),
        ("svm", CalibratedClassifierCV(SVC(random_state=42), ensemble=False)),
        ("knn", KNeighborsClassifier(n_neighbors=5)),
    ],
    final_estimator=LogisticRegression(),
    cv=0.3,
    refit=False,  # The members never see the holdout, as in the textbook.
    scoring="accuracy",
    random_state=42,
).fit(X_train, y_train)

held_out = len(model.held_out_.rows)
print(f"{len(y_train) - held_out} training rows, {held_out} holdout rows, {len(y_test)} test rows")
print(f"\nOn the holdout\n{model.leaderboard_}")
tested = model.evaluate(X_test, y_test)
print(f"\nOn the test rows\n{tested.leaderboard}")
print("\nThe blend reached the best member:", tested.verdict.gain >= 0)
