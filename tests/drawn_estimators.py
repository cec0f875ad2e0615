"""Random estimators, and awkward tables to fit them on. A seed decides all of a case."""

from dataclasses import dataclass
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from scipy import sparse
from sklearn import compose, feature_selection, model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators, get_tags

from blendwise.combine.inspection import classifies
from blendwise.members.convert.supported import FAMILY_OF_CLASS
from blendwise.members.convert.to_arrays import FORMS
from blendwise.runtime.foreign import copy_of

ROWS = 60
CLASSES = dict(all_estimators()) | vars(lightgbm) | vars(xgboost)
if find_spec("catboost"):
    CLASSES |= vars(__import__("catboost"))
SUPPORTED = [name for name in FAMILY_OF_CLASS if name in CLASSES]
MODEL_FAMILIES = (*FORMS, "calibration")
LEVELS = ["a", "B", "b", "é", "two words", "?", "NA", "10", "2"]
STRANGERS = ["A", " b", "new", "10.0"]
LABELS = [[0, 1, 2, 3], ["10", "2", "1", "30"], ["b", "a", "D", "c"], [7, -1, 3, 12]]

# The values to draw from, for each family, and then for a class where those differ.
ITERATIONS = {"max_iter": [3, 30], "fit_intercept": [True, False], "cv": [2]}
TREES = {"max_depth": [1, 3, None], "n_estimators": [1, 4], "min_samples_leaf": [1, 5]}
SETTINGS = {
    "tree": TREES | {"categorical_features": [None, None, None, [0]]},
    "forest": TREES | {"bootstrap": [True, False], "class_weight": [None, "balanced"]},
    "gradient boosting": TREES
    | {"n_estimators": [3, 12], "n_iter_no_change": [None, 1], "tol": [0.1], "subsample": [1, 0.7]}
    | {"init": [None, None, "zero"], "validation_fraction": [0.3], "learning_rate": [0.1, 0.9]},
    "GradientBoostingClassifier": {"loss": ["log_loss", "log_loss", "exponential"]},
    "GradientBoostingRegressor": {"loss": ["squared_error", "absolute_error", "huber", "quantile"]},
    "histogram boosting": {"max_iter": [4], "min_samples_leaf": [2, 8], "max_bins": [16, 255]}
    | {"early_stopping": [False, True], "n_iter_no_change": [1], "validation_fraction": [0.3]}
    | {"categorical_features": ["from_dtype", "from_dtype", [0]]},
    "HistGradientBoostingRegressor": {
        "loss": ["squared_error", "absolute_error", "poisson", "gamma", "quantile"],
        "quantile": [0.8],
    },
    "lightgbm": {"n_estimators": [1, 5], "min_child_samples": [2, 50], "verbose": [-1]}
    | {"min_data_per_group": [2], "cat_smooth": [1], "min_data_in_bin": [1], "n_jobs": [1]}
    | {"boosting_type": ["gbdt", "gbdt", "dart", "rf"], "subsample": [0.8], "subsample_freq": [1]}
    | {"use_missing": [True, True, False], "max_cat_to_onehot": [1, 4], "sigmoid": [1, 0.6]}
    | {"zero_as_missing": [None] * 9 + [True], "linear_tree": [None] * 9 + [True]},
    "LGBMClassifier": {"objective": [None, None, None, "cross_entropy", "multiclassova"]},
    "LGBMRegressor": {
        "objective": [None, "l1", "huber", "fair", "quantile", "mape", "poisson", "tweedie"],
        "reg_sqrt": [None] * 9 + [True],
    },
    "xgboost": {"n_estimators": [1, 4], "max_depth": [2, 4], "n_jobs": [1], "max_bin": [8, 256]}
    | {"max_cat_to_onehot": [1, 8], "booster": [None] * 9 + ["dart", "gblinear"]}
    | {"missing": [np.nan] * 9 + [0], "tree_method": ["hist", "approx"], "base_score": [None, 0.3]},
    "XGBClassifier": {"objective": ["binary:logistic"] * 4 + ["multi:softmax", "binary:hinge"]},
    "XGBRegressor": {
        "objective": [
            *("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "count:poisson"),
            *("reg:gamma", "reg:tweedie", "reg:squaredlogerror"),
        ],
        "num_parallel_tree": [None, 2],
    },
    "catboost": {"iterations": [1, 4], "depth": [1, 3], "thread_count": [1], "verbose": [False]}
    | {"allow_writing_files": [False], "nan_mode": ["Min", "Max"], "learning_rate": [0.5]}
    | {"grow_policy": ["SymmetricTree", "SymmetricTree", "Depthwise", "Lossguide"]},
    "CatBoostClassifier": {"loss_function": [None, None, "MultiClass", "MultiClassOneVsAll"]},
    "CatBoostRegressor": {
        "loss_function": [
            *("RMSE", "MAE", "MAPE", "Quantile:alpha=0.8", "Expectile:alpha=0.3", "Poisson"),
            *("Huber:delta=1", "Lq:q=3", "Tweedie:variance_power=1.4"),
        ]
    },
    "linear": ITERATIONS | {"max_subpopulation": [20]},
    "LassoCV": {"alphas": [3]},
    "ElasticNetCV": {"alphas": [3]},
    "LogisticRegressionCV": {"alphas": [2]},
    "SGDClassifier": {"loss": ["hinge", "log_loss", "log_loss", "modified_huber"]},
    "LinearDiscriminantAnalysis": {"solver": ["svd", "lsqr"]},
    "generalised linear": ITERATIONS | {"power": [0, 1.5], "link": ["auto", "log", "identity"]},
    "svm": {"kernel": ["rbf", "rbf", "linear", "poly", "sigmoid"], "gamma": ["scale", 0.3]}
    | {"degree": [2, 3], "coef0": [0, 1], "max_iter": [200], "probability": [False, False, True]}
    | {"decision_function_shape": ["ovr", "ovo"], "nu": [0.2]},
    "network": {"hidden_layer_sizes": [(4,), (3, 3)], "max_iter": [3]}
    | {"activation": ["relu", "tanh", "logistic", "identity"]},
    "MLPRegressor": {"loss": ["squared_error", "poisson"]},
    "neighbors": {"n_neighbors": [1, 4], "weights": ["uniform", "distance"], "leaf_size": [2, 30]}
    | {"algorithm": ["auto", "kd_tree", "ball_tree", "brute"], "p": [1, 2, 2, 3]},
    "calibration": {"cv": [2], "ensemble": [True, False]}
    | {"method": ["sigmoid"] * 6 + ["isotonic", "temperature"]},
    "scaler": {"with_mean": [True, False], "with_std": [True, False], "clip": [True, False]}
    | {"with_centering": [True, False], "with_scaling": [True, False], "copy": [True, False]}
    | {"feature_range": [(0, 1), (-0.3, 2.1)], "unit_variance": [True, False]},
    "imputer": {"strategy": ["mean", "median", "most_frequent", "constant"]}
    | {"add_indicator": [True, False], "keep_empty_features": [True, False]},
    "pca": {"n_components": [2], "whiten": [True, False]},
    "selector": {"k": [2], "percentile": [70], "alpha": [0.9], "cv": [2], "param": [70]}
    | {"score_func": [feature_selection.f_regression], "n_features_to_select": [1]},
    "OneHotEncoder": {
        "handle_unknown": ["ignore", "ignore", "infrequent_if_exist", "warn", "error"],
        "drop": [None, None, "first", "if_binary"],
        "min_frequency": [None, 6],
        "sparse_output": [False, False, True],
        "dtype": [np.float64, np.float32, np.int8],
    },
    "OrdinalEncoder": {
        "handle_unknown": ["use_encoded_value"],
        "unknown_value": [-1, np.nan],
        "encoded_missing_value": [np.nan, -2],
        "max_categories": [None, 3],
    },
    "TargetEncoder": {"smooth": ["auto", 2.0], "cv": [2], "target_type": ["auto", "continuous"]},
}


@dataclass
class Case:
    """`estimator` is to be fitted on `X` and `y`. The blend sees only its rows `seen`."""

    model_family: str
    estimator: object
    X: object
    y: np.ndarray
    new: object
    seen: slice
    has_category: bool
    fit_arguments: dict
    frozen: bool

    def fitted(self):
        estimator = self.estimator.fit(copy_of(self.X), self.y, **self.fit_arguments)
        return FrozenEstimator(estimator) if self.frozen else estimator


class Drawer:
    """Draws cases that have the class named `wanted` in them."""

    def __init__(self, wanted, seed):
        self.wanted, self.wanted_family = wanted, FAMILY_OF_CLASS[wanted]
        self.rng = np.random.default_rng([*seed, *wanted.encode()])

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share, *or_wanted):
        return self.rng.random() < share or self.wanted_family in or_wanted

    def class_of(self, *families):
        if self.wanted_family in families:
            return self.wanted
        family = self.pick(*(f for f in families if f != "catboost" or "CatBoost" in CLASSES))
        return self.pick(*(name for name in SUPPORTED if FAMILY_OF_CLASS[name] == family))

    def estimator(self, name, *arguments):
        family = FAMILY_OF_CLASS[name]
        choices = SETTINGS.get(family, {}) | SETTINGS.get(name, {})
        drawn = {key: self.pick(*values) for key, values in choices.items()}
        if family in ("lightgbm", "xgboost", "catboost"):
            return CLASSES[name](**{k: v for k, v in drawn.items() if v is not None})
        estimator = CLASSES[name](*arguments)
        drawn["random_state"] = 0
        return estimator.set_params(**{k: drawn[k] for k in estimator.get_params() if k in drawn})

    def numbers(self, *, gaps, halfway):
        """A column for the training rows and then the new ones, which range more widely."""
        spread = np.repeat([1, 3], ROWS)
        normal = self.rng.normal(size=2 * ROWS) * spread
        match self.pick("normal", "normal", "rounded", "whole", "flags", "large"):
            case "rounded":
                normal = normal.round(1)
            case "whole":
                normal = (2 * normal).round()
            case "flags":
                normal = 1.0 * (normal > 0)
            case "large":
                normal = (20 * normal).round() + self.pick(1e3, 2.0**24)
        # Some new rows repeat training values, and others lie halfway between two.
        partners = self.pick(slice(20), slice(20, 40) if halfway else slice(20))
        normal[ROWS : ROWS + 20] = (normal[:20] + normal[partners]) / 2
        if gaps:
            normal[self.rng.random(2 * ROWS) < np.repeat([self.pick(0, 0.2), 0.2], ROWS)] = np.nan
        return normal

    def category(self, *, gaps, strangers):
        """A pandas column of text or of numbers, in one of the types that hold categories."""
        levels, unseen = self.pick((LEVELS, STRANGERS), (LEVELS, STRANGERS), ([12, 3, 0, 7], [5]))
        levels = list(self.rng.permutation(np.array(levels, object))[: self.pick(2, 4, 9)])
        values = [self.pick(*levels) for _ in range(ROWS)]
        values += [self.pick(*levels, *unseen * strangers) for _ in range(ROWS)]
        column = pd.Series(values, dtype=self.pick(None, None, object))
        if gaps:
            missing = self.rng.random(2 * ROWS) < np.repeat([self.pick(0, 0.2), 0.2], ROWS)
            column = column.mask(missing, self.pick(np.nan, None))
        return column

    def case(self):
        name = self.class_of(*MODEL_FAMILIES)
        calibrated = name == "CalibratedClassifierCV"
        inner = [self.estimator(self.pick("SVC", "LinearSVC", "SGDClassifier"))] * calibrated
        model = self.estimator(name, *inner)
        family = FAMILY_OF_CLASS[name]
        takes_gaps = get_tags(model).input_tags.allow_nan
        shape = "encoded" if self.chance(0.3, "encoder", "columns") else "numbers"
        takes_categories = family in ("lightgbm", "xgboost", "histogram boosting")
        if takes_categories and name == self.wanted and self.chance(0.3):
            shape = "categorical"
        steps, imputed = [], self.chance(0.3, "imputer") and shape != "categorical"
        # In a brute search, rounding settles which of two equally near points is the nearer.
        halfway = getattr(model, "algorithm", "") != "brute"
        numbers = [self.numbers(gaps=takes_gaps or imputed, halfway=halfway) for _ in range(3)]
        numeric = [self.estimator("SimpleImputer")] * imputed
        if shape == "numbers":
            (X, new), steps = self.matrices(numbers), numeric + self.transformers()
            signal = np.nan_to_num(np.sin(numbers[0]) + np.sin(numbers[1]), nan=2)
        else:
            category = self.category(gaps=self.chance(0.6), strangers=self.chance(0.7))
            signal = np.nan_to_num(np.sin(numbers[0])) + pd.factorize(category)[0] % 3
            X, new = self.frames(category, numbers, categorical=shape == "categorical")
            if shape == "encoded":
                steps = [self.columns(X, numeric), *self.transformers()]
        signal = signal[:ROWS] + self.rng.normal(size=ROWS) / 3
        y = np.exp(signal / 2)
        if classifies(model):
            labels = LABELS[0] if family == "xgboost" else self.pick(*LABELS)
            y = np.array(labels)[signal.argsort().argsort() * self.pick(2, 2, 3, 4) // ROWS]
        piped = make_pipeline(*steps, model) if steps or self.wanted == "Pipeline" else model
        estimator = self.searched(piped)
        stops = estimator is model and self.chance(0.4)
        return Case(
            model_family=family,
            estimator=estimator,
            X=X,
            y=y,
            new=new,
            seen=self.pick(slice(ROWS), slice(ROWS), slice(9)),
            has_category=shape != "numbers",
            fit_arguments=self.stopping(model, family, X, y) if stops else {},
            frozen=self.chance(0.1, "frozen"),
        )

    def stopping(self, booster, family, X, y):
        """Stopping rows with some wrong targets, so that the best round is not the last."""
        y = np.where(self.rng.random(ROWS) < 0.6, self.rng.permutation(y), y)
        if family == "lightgbm":
            stop = lightgbm.early_stopping(2, verbose=False)
            return {"eval_X": X, "eval_y": y, "callbacks": [stop]}
        if family in ("xgboost", "catboost"):
            booster.set_params(early_stopping_rounds=2)
            return {"eval_set": [(X, y)], "verbose": False}
        return {}

    def matrices(self, numbers):
        matrix = np.column_stack(numbers)
        dtype = self.pick(float, float, np.float32, int)
        matrix = matrix.astype(float if dtype is int and np.isnan(matrix).any() else dtype)
        mixed = {"a": np.float32, "b": "Float64"}
        container = self.pick(
            *[np.asarray] * 3,
            sparse.csr_matrix,
            pd.DataFrame,
            lambda rows: pd.DataFrame(rows, columns=list("abc")).astype(mixed),
            lambda rows: pl.DataFrame(rows, schema=list("abc"), orient="row", nan_to_null=True),
        )
        return container(matrix[:ROWS]), container(matrix[ROWS:])

    def frames(self, category, numbers, *, categorical):
        frame = pd.DataFrame({"c": category, "a": numbers[0], "b": numbers[1]})
        frame = frame.astype({"a": self.pick(float, np.float32)})
        X, new = frame[:ROWS], frame[ROWS:]
        if categorical or self.chance(0.3):
            # Levels may be declared in any order, and without being used.
            declared = self.rng.permutation(self.pick(X, frame).c.dropna().unique())
            dtype = pd.CategoricalDtype(pd.Index(declared.tolist()), ordered=self.chance(0.2))
            new_dtype = dtype if new.c.dropna().isin(declared).all() else "category"
            return X.astype({"c": dtype}), new.astype({"c": new_dtype})
        container = self.pick(pd.DataFrame.copy, pd.DataFrame.to_numpy, pl.from_pandas)
        return container(X), container(new)

    def columns(self, X, numeric):
        encoder = self.estimator(self.class_of("encoder"))
        imputer = SimpleImputer(strategy="most_frequent", missing_values=self.pick(np.nan, pd.NA))
        by_name = hasattr(X, "columns") and self.chance(0.5)
        return compose.ColumnTransformer(
            [
                (
                    "c",
                    make_pipeline(*[imputer] * self.chance(0.3), encoder),
                    ["c"] if by_name else [0],
                ),
                ("b", make_pipeline(*numeric, "passthrough"), self.pick([-1], slice(1, 3), [])),
            ],
            remainder=make_pipeline(*numeric) if numeric else self.pick("drop", "passthrough"),
            sparse_threshold=self.pick(0, 0, 1),
            transformer_weights=self.pick(*[None] * 9, {"c": 2}),
        )

    def transformers(self):
        steps = []
        for family, share in ("scaler", 0.5), ("identity", 0.05), ("selector", 0.1), ("pca", 0.15):
            if self.chance(share, family):
                name = self.class_of(family)
                wraps = name.startswith(("RFE", "Sequential", "SelectFromModel"))
                steps.append(self.estimator(name, *[Ridge()] * wraps))
        return steps

    def searched(self, estimator):
        if not self.chance(0.03, "search"):
            return estimator
        return getattr(model_selection, self.class_of("search"))(estimator, [{}], cv=2)
