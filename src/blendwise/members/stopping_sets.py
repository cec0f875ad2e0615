"""Early stopping for users' boosters, on rows set aside from the training rows alone."""

from typing import Any

from ..combine.inspection import last_step, library

# Each library's setting for the rounds, and its names for the patience.
SETTINGS = {
    "lightgbm": (
        "n_estimators",
        ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    ),
    "xgboost": ("n_estimators", ("early_stopping_rounds",)),
    "catboost": ("iterations", ("early_stopping_rounds", "od_wait", "od_type", "use_best_model")),
}
ROUNDS_ALIASES = ("n_estimators", "num_iterations", "num_boost_round", "num_trees", "iterations")


def _booster_library(booster: Any) -> str | None:
    homes = (kind.__module__.partition(".")[0] for kind in type(booster).__mro__)
    return next((home for home in homes if home in SETTINGS), None)


def stops_early(estimator: Any) -> bool:
    booster = last_step(estimator)[0]
    home = _booster_library(booster)
    return home is not None and any(booster.get_params().get(name) for name in SETTINGS[home][1])


def fit_stopped(estimator: Any, training: tuple[Any, ...], stopping: tuple[Any, ...]) -> int:
    """Fit on (X, y, weights), stop on other such rows, and return the best number of rounds."""
    (X, y, weights), (X_stop, y_stop, stop_weights) = training, stopping
    booster = estimator
    while hasattr(booster, "steps"):
        if len(booster) > 1:
            early = booster[:-1]
            X, X_stop = early.fit_transform(X, y), early.transform(X_stop)
            booster.steps[:-1] = early.steps
        booster = booster[-1]
    home = _booster_library(booster)
    options: dict[str, Any] = {"eval_set": [(X_stop, y_stop)]}
    if home == "lightgbm":
        options = {"eval_X": X_stop, "eval_y": y_stop}
    if home == "xgboost":
        options["verbose"] = False
    if weights is not None:
        options["sample_weight"] = weights
        if home == "catboost":
            from catboost import Pool

            categories = booster.get_params().get("cat_features")
            options["eval_set"] = Pool(X_stop, y_stop, categories, weight=stop_weights)
        else:
            name = "eval_sample_weight" if home == "lightgbm" else "sample_weight_eval_set"
            options[name] = [stop_weights]
    booster.fit(X, y, **options)
    if home == "lightgbm":
        return max(booster.best_iteration_, 1)
    return (booster.best_iteration if home == "xgboost" else booster.get_best_iteration()) + 1


def fix_rounds(estimator: Any, rounds: int) -> None:
    """Make the booster run exactly this many rounds, with no stopping set."""
    booster = last_step(estimator)[0]
    setting, patience = SETTINGS[_booster_library(booster) or library(booster)]
    given = {name for name, value in booster.get_params().items() if value is not None}
    names = [name for name in ROUNDS_ALIASES if name in given] or [setting]
    booster.set_params(**dict.fromkeys(names, rounds))
    if setting == "iterations":
        # CatBoost ignores its patience without a stopping set, but not this.
        booster.set_params(use_best_model=False)
    else:
        booster.set_params(**{name: None for name in patience if name in given})
