"""The estimators and search spaces of `hybridopt openml tune`."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hybridopt.core.parameters import Integer, Real

MAX_CATEGORIES = 50  # per column; the less frequent ones share one indicator

#: By name: the classifier, the regressor and their search space.
PRESETS: dict[str, tuple[type[BaseEstimator], type[BaseEstimator], dict[str, Real | Integer]]] = {
    "tree": (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        {"max_depth": Integer(1, 30), "min_samples_leaf": Integer(1, 50, log=True)},
    ),
    "forest": (
        RandomForestClassifier,
        RandomForestRegressor,
        {"max_features": Real(0.05, 1.0), "min_samples_leaf": Integer(1, 30, log=True)},
    ),
    "boosting": (
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
        {
            "learning_rate": Real(0.01, 1.0, log=True),
            "max_leaf_nodes": Integer(3, 127, log=True),
            "min_samples_leaf": Integer(1, 100, log=True),
        },
    ),
    "svm": (SVC, SVR, {"C": Real(1e-2, 1e4, log=True), "gamma": Real(1e-5, 10.0, log=True)}),
}


def create_preset(name: str, X: pd.DataFrame, is_regression: bool) -> tuple[Pipeline, dict[str, object]]:
    """Return a pipeline that encodes the columns of `X` for the estimator `name`, and its search space."""
    classifier, regressor, space = PRESETS[name]
    is_numeric = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in X.dtypes])
    numeric_steps = Pipeline(
        [
            ("imputer", SimpleImputer(strategy="median", keep_empty_features=True)),
            ("scaler", StandardScaler()),
        ]
    )
    encoder = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    preprocessor = ColumnTransformer(
        [
            ("numeric", numeric_steps, np.flatnonzero(is_numeric).tolist()),
            ("nominal", encoder, np.flatnonzero(~is_numeric).tolist()),
        ],
        sparse_threshold=0,
    )
    pipeline = Pipeline(
        [("preprocessor", preprocessor), ("model", regressor() if is_regression else classifier())]
    )
    return pipeline, {f"model__{parameter}": entry for parameter, entry in space.items()}
