"""The classes and parameters whose meaning the array forms reproduce.

A listed parameter either shapes only the fit, so that the fitted attributes tell all, or is read
by the class's form, which declines the values that it does not know. Any other parameter must be
at its default.
"""

import inspect
from typing import Any

from ...combine.inspection import BOOSTER_LIBRARIES, METHODS, library


class NoArrayForm(Exception):
    """The estimator must keep its own `predict`, for the reason given."""


def decline_if(condition: Any, reason: str) -> None:
    if condition:
        raise NoArrayForm(reason)


_ITERATIONS = "max_iter tol warm_start verbose n_jobs random_state"
_STOPPING = "early_stopping validation_fraction n_iter_no_change"
_TREE = """criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf
    max_features max_leaf_nodes min_impurity_decrease ccp_alpha random_state"""
_LINEAR = f"""{_ITERATIONS} {_STOPPING} fit_intercept intercept_scaling class_weight positive
    alpha alphas C Cs l1_ratio l1_ratios penalty loss epsilon solver solver_options dual cv scoring
    refit copy copy_X eps precompute selection shuffle eta0 learning_rate power_t average quantile
    n_nonzero_coefs criterion gcv_mode store_cv_results use_legacy_attributes multi_class
    alpha_1 alpha_2 lambda_1 lambda_2 alpha_init lambda_init threshold_lambda compute_score
    max_n_alphas max_subpopulation n_subsamples shrinkage priors n_components store_covariance"""
_LIGHTGBM = """boosting objective num_iterations learning_rate num_leaves max_depth num_threads
    seed deterministic force_col_wise force_row_wise verbosity device_type metric num_class
    min_data_in_leaf min_sum_hessian_in_leaf min_gain_to_split lambda_l1 lambda_l2 max_delta_step
    bagging_fraction pos_bagging_fraction neg_bagging_fraction bagging_freq bagging_seed
    feature_fraction feature_fraction_bynode feature_fraction_seed extra_trees extra_seed
    data_sample_strategy top_rate other_rate drop_rate max_drop skip_drop drop_seed path_smooth
    early_stopping_round early_stopping_min_delta first_metric_only categorical_feature
    min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot monotone_constraints
    monotone_constraints_method interaction_constraints max_bin min_data_in_bin use_missing
    bin_construct_sample_cnt feature_pre_filter is_unbalance scale_pos_weight boost_from_average
    sigmoid alpha fair_c tweedie_variance_power class_weight importance_type"""
_XGBOOST = """booster objective n_estimators learning_rate eta max_depth max_leaves max_bin n_jobs
    nthread random_state seed verbosity device tree_method grow_policy eval_metric num_class gamma
    min_child_weight max_delta_step reg_alpha reg_lambda alpha lambda subsample sampling_method
    colsample_bytree colsample_bylevel colsample_bynode num_parallel_tree scale_pos_weight
    base_score missing early_stopping_rounds callbacks enable_categorical feature_types
    feature_weights max_cat_to_onehot max_cat_threshold monotone_constraints importance_type
    interaction_constraints tweedie_variance_power huber_slope quantile_alpha use_label_encoder"""
_CATBOOST = """loss_function objective eval_metric custom_metric custom_loss iterations n_estimators
    num_boost_round num_trees learning_rate eta depth max_depth l2_leaf_reg reg_lambda thread_count
    random_seed random_state verbose silent logging_level metric_period allow_writing_files
    train_dir task_type grow_policy min_data_in_leaf min_child_samples max_leaves num_leaves rsm
    colsample_bylevel border_count max_bin feature_border_type nan_mode random_strength subsample
    bootstrap_type bagging_temperature boosting_type boost_from_average score_function
    leaf_estimation_iterations leaf_estimation_method class_weights auto_class_weights
    scale_pos_weight early_stopping_rounds od_type od_wait od_pval use_best_model cat_features
    one_hot_max_size monotone_constraints model_shrink_rate has_time"""

# For each family: its classes, with "*" for Classifier and Regressor, and its parameters.
_FAMILIES = {
    "tree": ("DecisionTree* ExtraTree*", f"{_TREE} splitter class_weight monotonic_cst"),
    "forest": (
        "RandomForest* ExtraTrees*",
        f"""{_TREE} n_estimators bootstrap oob_score max_samples class_weight monotonic_cst
        warm_start verbose n_jobs""",
    ),
    "gradient boosting": (
        "GradientBoosting*",
        f"{_TREE} {_ITERATIONS} {_STOPPING} loss alpha learning_rate n_estimators subsample init",
    ),
    "histogram boosting": (
        "HistGradientBoosting*",
        f"""{_TREE} {_ITERATIONS} {_STOPPING} loss quantile learning_rate l2_regularization scoring
        max_bins categorical_features monotonic_cst interaction_cst class_weight""",
    ),
    "lightgbm": ("LGBM*", _LIGHTGBM),
    "xgboost": ("XGB* XGBRF*", _XGBOOST),
    "catboost": ("CatBoost*", _CATBOOST),
    "linear": (
        """LinearRegression Ridge RidgeCV RidgeClassifier RidgeClassifierCV Lasso LassoCV ElasticNet
        ElasticNetCV Lars LarsCV LassoLars LassoLarsCV LassoLarsIC OrthogonalMatchingPursuit
        OrthogonalMatchingPursuitCV BayesianRidge ARDRegression HuberRegressor QuantileRegressor
        TheilSenRegressor LogisticRegression LogisticRegressionCV SGD* Perceptron LinearSVC
        LinearSVR LinearDiscriminantAnalysis""",
        _LINEAR,
    ),
    "generalised linear": (
        "PoissonRegressor GammaRegressor TweedieRegressor",
        f"{_ITERATIONS} alpha l1_ratio fit_intercept solver power link",
    ),
    "svm": (
        "SVC SVR NuSVC NuSVR",
        f"""{_ITERATIONS} C nu epsilon kernel degree gamma coef0 shrinking probability cache_size
        class_weight decision_function_shape break_ties""",
    ),
    "network": (
        "MLP*",
        f"""{_ITERATIONS} {_STOPPING} loss hidden_layer_sizes activation solver alpha batch_size
        learning_rate learning_rate_init power_t shuffle momentum nesterovs_momentum beta_1 beta_2
        epsilon max_fun""",
    ),
    "neighbors": ("KNeighbors*", "n_neighbors weights algorithm leaf_size p metric n_jobs"),
    "calibration": ("CalibratedClassifierCV", "estimator method cv ensemble n_jobs"),
    "pipeline": ("Pipeline", "steps memory verbose"),
    "frozen": ("FrozenEstimator", "estimator"),
    "search": (
        "GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV",
        f"""{_ITERATIONS} estimator param_grid param_distributions n_iter scoring refit cv factor
        pre_dispatch error_score return_train_score n_candidates resource max_resources
        min_resources aggressive_elimination""",
    ),
    "columns": (
        "ColumnTransformer",
        "transformers remainder sparse_threshold n_jobs verbose verbose_feature_names_out",
    ),
    "identity": ("FunctionTransformer", "accept_sparse check_inverse feature_names_out"),
    "imputer": (
        "SimpleImputer",
        "missing_values strategy fill_value copy add_indicator keep_empty_features",
    ),
    "scaler": (
        "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler",
        """copy clip with_mean with_std feature_range with_centering with_scaling quantile_range
        unit_variance""",
    ),
    "pca": (
        "PCA",
        """n_components copy whiten svd_solver tol iterated_power n_oversamples random_state
        power_iteration_normalizer""",
    ),
    "selector": (
        """SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect
        VarianceThreshold SelectFromModel RFE RFECV SequentialFeatureSelector""",
        f"""{_ITERATIONS} score_func k percentile alpha mode param threshold estimator prefit step
        norm_order max_features importance_getter n_features_to_select min_features_to_select cv
        scoring direction""",
    ),
    "encoder": (
        "OneHotEncoder OrdinalEncoder TargetEncoder",
        """categories drop sparse_output dtype handle_unknown unknown_value encoded_missing_value
        min_frequency max_categories feature_name_combiner target_type smooth cv shuffle
        random_state""",
    ),
}
FAMILY_OF_CLASS = {
    pattern.replace("*", role): family
    for family, (classes, _) in _FAMILIES.items()
    for pattern in classes.split()
    for role in ("Classifier", "Regressor")
}


def family_of(estimator: Any) -> str:
    """The family whose form reproduces the estimator. A subclass may work in any way."""
    name = type(estimator).__name__
    family = FAMILY_OF_CLASS.get(name, "")
    home = family if family in BOOSTER_LIBRARIES else "sklearn"
    decline_if(not family or library(estimator) != home, f"the class {name}")
    decline_if({*METHODS, "transform"} & set(vars(estimator)), f"a replaced method of {name}")
    listed = set(_FAMILIES[family][1].split())
    if family == "lightgbm":
        from lightgbm.basic import _ConfigAliases

        listed = _ConfigAliases.get_by_alias(*listed)
    for parameter, value in estimator.get_params(deep=False).items():
        known = parameter in listed or _is_default(estimator, parameter, value)
        decline_if(not known, f"the parameter {parameter} of {name}")
    return family


def _is_default(estimator: Any, parameter: str, value: Any) -> bool:
    declared = inspect.signature(type(estimator)).parameters.get(parameter)
    default = None if declared is None else declared.default
    return type(value) is type(default) and bool(value == default)
