"""Tuning tasks on scikit-learn's bundled data. Each is a model and a data set, scored by three-fold
cross-validation on at most 300 rows, so that an evaluation takes milliseconds.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import sklearn
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

from hybridopt import Choice, Integer, Real


def create_knn_pipeline(components: float, whiten: bool, **options: Any) -> Any:
    return make_pipeline(PCA(components, whiten=whiten), KNeighborsClassifier(algorithm="brute", **options))


def create_perceptron(units: int, **options: Any) -> Any:
    return MLPClassifier((units,), max_iter=8, random_state=0, **options)


MODELS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "SVC": (
        lambda **options: SVC(max_iter=2000, **options),
        {
            "C": Real(1e-2, 1e4, log=True),
            "gamma": Real(1e-5, 1, log=True),
            "kernel": Choice(["rbf", "poly", "sigmoid"]),
            "coef0": Real(-1, 1),
        },
    ),
    "SVR": (
        lambda **options: SVR(max_iter=2000, **options),
        {
            "C": Real(1e-2, 1e3, log=True),
            "gamma": Real(1e-4, 10, log=True),
            "epsilon": Real(1e-3, 1, log=True),
        },
    ),
    "kernel ridge": (
        KernelRidge,
        {
            "alpha": Real(1e-5, 1e2, log=True),
            "gamma": Real(1e-4, 10, log=True),
            "kernel": Choice(["rbf", "laplacian", "poly"]),
        },
    ),
    "tree": (
        lambda **options: DecisionTreeRegressor(random_state=0, **options),
        {
            "max_depth": Integer(1, 15),
            "min_samples_leaf": Integer(1, 60, log=True),
            "min_samples_split": Integer(2, 100, log=True),
            "max_features": Real(0.1, 1),
            "ccp_alpha": Real(1e-5, 0.3, log=True),
        },
    ),
    "boosting": (
        lambda **options: GradientBoostingRegressor(n_estimators=10, random_state=0, **options),
        {
            "learning_rate": Real(1e-2, 1, log=True),
            "max_depth": Integer(1, 6),
            "min_samples_leaf": Integer(1, 60, log=True),
            "subsample": Real(0.3, 1),
            "max_features": Real(0.1, 1),
        },
    ),
    "PCA and neighbours": (
        create_knn_pipeline,
        {
            "components": Real(0.3, 0.999),
            "whiten": Choice([False, True]),
            "n_neighbors": Integer(1, 50, log=True),
            "weights": Choice(["uniform", "distance"]),
        },
    ),
    "SGD": (
        lambda **options: SGDClassifier(penalty="elasticnet", max_iter=10, random_state=0, **options),
        {
            "alpha": Real(1e-6, 1, log=True),
            "l1_ratio": Real(0, 1),
            "eta0": Real(1e-5, 1, log=True),
            "power_t": Real(0.05, 0.9),
            "loss": Choice(["hinge", "log_loss", "modified_huber"]),
            "learning_rate": Choice(["constant", "invscaling"]),
        },
    ),
    "perceptron": (
        create_perceptron,
        {
            "units": Integer(4, 64, log=True),
            "activation": Choice(["relu", "tanh", "logistic"]),
            "alpha": Real(1e-6, 10, log=True),
            "learning_rate_init": Real(1e-4, 1, log=True),
            "batch_size": Integer(40, 100),
            "beta_1": Real(0.3, 0.99),
        },
    ),
}

TASKS = [
    ("SVC", "digits"),
    ("SVR", "diabetes"),
    ("kernel ridge", "diabetes"),
    ("tree", "diabetes"),
    ("boosting", "diabetes"),
    ("PCA and neighbours", "digits"),
    ("SGD", "breast_cancer"),
    ("perceptron", "digits"),
]


@cache
def load_dataset(name: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    row_indices = np.random.default_rng(0).permutation(len(y))[:300]
    return scale(X[row_indices]), y[row_indices]


def compute_cv_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return the misclassification rate, or the mean squared error divided by the variance."""
    is_classification, folds = is_classifier(model), np.arange(len(y)) % 3
    y = y if is_classification else (y - y.mean()) / y.std()
    predicted = np.empty_like(y)
    with warnings.catch_warnings(action="ignore"), sklearn.config_context(skip_parameter_validation=True):
        for fold in range(3):
            is_test = folds == fold
            predicted[is_test] = model.fit(X[~is_test], y[~is_test]).predict(X[is_test])
    return float(np.mean(predicted != y if is_classification else (predicted - y) ** 2))


def create_task(model: str, data: str) -> tuple[Callable[[dict[str, Any]], float], dict[str, Any]]:
    """Return the objective and its search space."""
    create_model, space = MODELS[model]
    return lambda point: compute_cv_loss(create_model(**point), *load_dataset(data)), space
