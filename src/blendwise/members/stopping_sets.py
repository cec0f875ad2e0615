"""Early stopping for users' boosters, on rows set aside from the training rows alone."""

from types import SimpleNamespace
from typing import Any

from ..combine.inspection import booster_library, fresh
from ..combine.routing import call_fit
from .pipelines import Rows

PATIENCE = {
    "lightgbm": (
        *("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    ),
    "xgboost": ("early_stopping_rounds",),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}
# The usual name of the number of rounds comes first.
ROUNDS = {
    "lightgbm": (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"),
        *("num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"),
    ),
    "xgboost": ("n_estimators",),
    "catboost": ("iterations", "n_estimators", "num_boost_round", "num_trees"),
}


def _given(booster: Any, names: tuple[str, ...]) -> dict[str, Any]:
    settings = booster.get_params()
    return {name: settings[name] for name in names if settings.get(name) is not None}


def _stopping_callbacks(booster: Any) -> list[Any]:
    callbacks = getattr(booster, "callbacks", None) or ()
    return [each for each in callbacks if type(each).__name__ == "EarlyStopping"]


def _is_dart(booster: Any) -> bool:
    """LightGBM's dart changes its earlier trees as it goes, so it has no best round."""
    boosting = _given(booster, ("boosting_type", "boosting", "boost"))
    return booster_library(booster) == "lightgbm" and "dart" in boosting.values()


def stops_early(booster: Any) -> bool:
    """Whether it is a booster that wants rows to stop on. A patience of 0 or less means no."""
    home = booster_library(booster)
    if home is None or _is_dart(booster):
        return False
    patience = _given(booster, PATIENCE[home]).values()
    return any(isinstance(v, str) or v > 0 for v in patience) or bool(_stopping_callbacks(booster))


def without_idle_patience(booster: Any) -> None:
    """dart ignores its patience, but still demands rows to stop on."""
    if _is_dart(booster):
        booster.set_params(**dict.fromkeys(_given(booster, PATIENCE["lightgbm"])))


def fit_stopped(booster: Any, training: Rows, stopping: Rows) -> int:
    """Fit, and return the number of rounds with which it now predicts."""
    call_fit(booster, training.X, training.y, training.metadata, **_watching(booster, stopping))
    match booster_library(booster):
        case "lightgbm":
            return int(booster.best_iteration_ or booster.booster_.current_iteration())
        case "xgboost":
            return int(booster.best_iteration) + 1
    return int(booster.tree_count_)


def _watching(booster: Any, rows: Rows) -> dict[str, Any]:
    """The arguments of `fit` that name the stopping rows."""
    weights = None if rows.weights is None else [rows.weights]
    match booster_library(booster):
        case "lightgbm":
            return {"eval_X": rows.X, "eval_y": rows.y, "eval_sample_weight": weights}
        case "xgboost":
            sets = [(rows.X, rows.y)]
            return {"eval_set": sets, "sample_weight_eval_set": weights, "verbose": False}
    from catboost import Pool

    columns = _given(booster, ("cat_features", "text_features", "embedding_features"))
    return {"eval_set": Pool(rows.X, rows.y, weight=rows.weights, **columns)}


def fit_rounds(booster: Any, training: Rows, rounds: int) -> None:
    """Fit for exactly this many rounds, with no rows to stop on."""
    home = booster_library(booster)
    assert home is not None
    if home == "catboost":
        _pin_learning_rate(booster, training)
        # CatBoost ignores its patience without a stopping set, but not this.
        booster.set_params(use_best_model=False)
    else:
        booster.set_params(**dict.fromkeys(_given(booster, PATIENCE[home])))
    if stoppers := _stopping_callbacks(booster):
        booster.set_params(callbacks=[each for each in booster.callbacks if each not in stoppers])
    booster.set_params(**dict.fromkeys(_given(booster, ROUNDS[home]) or ROUNDS[home][:1], rounds))
    call_fit(booster, training.X, training.y, training.metadata)


def _pin_learning_rate(catboost: Any, training: Rows) -> None:
    """CatBoost chooses its rate by the number of rounds. One round shows what it chose before."""
    if _given(catboost, ("learning_rate", "eta")):
        return
    trial, stop_at_once = fresh(catboost), SimpleNamespace(after_iteration=lambda info: False)
    trial.fit(training.X, training.y, callbacks=[stop_at_once], **_watching(trial, training))
    catboost.set_params(learning_rate=trial.learning_rate_)
