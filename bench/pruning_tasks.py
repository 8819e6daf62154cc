"""Tuning tasks with conditional spaces and learning curves, on scikit-learn's models and data.

A step is an epoch or a boosting round. Its value is the loss on validation rows: the Brier score, or the mean
squared error divided by the variance. No constant of hybridopt was set on these tasks.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

from hybridopt import Choice, Integer, Real

STEP_COUNT = 27
TRAINING_ROW_COUNT, MAX_VALIDATION_ROW_COUNT = 240, 300

type Point = dict[str, Any]


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    is_classification: bool


@cache
def load_dataset(name: str) -> Dataset:
    if name == "friedman1":
        X, y = datasets.make_friedman1(600, noise=1.0, random_state=0)
    else:
        X, y = getattr(datasets, f"load_{name.removeprefix('odd ')}")(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))[: TRAINING_ROW_COUNT + MAX_VALIDATION_ROW_COUNT]
    is_classification = name not in ("diabetes", "friedman1")
    y = y % 2 if name.startswith("odd ") else y
    return Dataset(scale(X[rows]), y[rows] if is_classification else scale(y[rows]), is_classification)


def compute_loss(model: Any, data: Dataset) -> float:
    X, y = data.X[TRAINING_ROW_COUNT:], data.y[TRAINING_ROW_COUNT:]
    if data.is_classification:
        return float(((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2).sum(axis=1).mean())
    return float(((model.predict(X) - y) ** 2).mean())


def train_by_epoch(model: Any, data: Dataset) -> Iterator[float]:
    options = {"classes": np.unique(data.y)} if data.is_classification else {}
    for _ in range(STEP_COUNT):
        try:
            model.partial_fit(data.X[:TRAINING_ROW_COUNT], data.y[:TRAINING_ROW_COUNT], **options)
        except ValueError as error:
            if "finite" not in str(error) and "overflow" not in str(error):
                raise
            yield math.nan
            return
        yield compute_loss(model, data)
        options = {}


def train_perceptron(point: Point, data: Dataset) -> Iterator[float]:
    options = dict(point)
    sizes = [options.pop(name) for name in ("units", "second_units")[: options.pop("layer_count")]]
    model_type = MLPClassifier if data.is_classification else MLPRegressor
    return train_by_epoch(model_type(hidden_layer_sizes=sizes, random_state=0, **options), data)


def train_linear_model(point: Point, data: Dataset) -> Iterator[float]:
    options = dict(point)
    if options.pop("features") == "rbf":
        sampler = RBFSampler(gamma=options.pop("gamma"), n_components=100, random_state=0)
        data = data._replace(X=scale(sampler.fit_transform(data.X)))
    if data.is_classification:
        return train_by_epoch(SGDClassifier(loss="log_loss", random_state=0, **options), data)
    return train_by_epoch(SGDRegressor(random_state=0, **options), data)


def train_boosting(point: Point, data: Dataset) -> Iterator[float]:
    options = {name: value for name, value in point.items() if name not in ("growth", "is_stochastic")}
    model_type = GradientBoostingClassifier if data.is_classification else GradientBoostingRegressor
    model = model_type(warm_start=True, random_state=0, **{"max_depth": None} | options)
    for model.n_estimators in range(1, STEP_COUNT + 1):
        yield compute_loss(model.fit(data.X[:TRAINING_ROW_COUNT], data.y[:TRAINING_ROW_COUNT]), data)


def train_selected_model(point: Point, data: Dataset) -> Iterator[float]:
    options = {name.partition(".")[2]: value for name, value in point.items() if name != "model"}
    if point["model"] == "perceptron":
        return train_perceptron(options | {"layer_count": 1, "batch_size": 60}, data)
    if point["model"] == "linear":
        return train_linear_model(options | {"learning_rate": "invscaling"}, data)
    return train_boosting(options, data)


PERCEPTRON_SPACE = {
    "solver": Choice(["sgd", "adam"]),
    "learning_rate_init": Real(1e-4, 1, log=True),
    "momentum": Real(0, 0.99, active_if={"solver": ["sgd"]}),
    "beta_1": Real(0.5, 0.99, active_if={"solver": ["adam"]}),
    "activation": Choice(["relu", "tanh", "logistic"]),
    "alpha": Real(1e-5, 10, log=True),
    "batch_size": Integer(40, 240, log=True),
    "layer_count": Integer(1, 2),
    "units": Integer(4, 64, log=True),
    "second_units": Integer(4, 64, log=True, active_if={"layer_count": [2]}),
}
LINEAR_SPACE = {
    "features": Choice(["raw", "rbf"]),
    "gamma": Real(1e-4, 1, log=True, active_if={"features": ["rbf"]}),
    "penalty": Choice([None, "l2", "elasticnet"]),
    "alpha": Real(1e-6, 1, log=True, active_if={"penalty": ["l2", "elasticnet"]}),
    "l1_ratio": Real(0, 1, active_if={"penalty": ["elasticnet"]}),
    "learning_rate": Choice(["constant", "invscaling"]),
    "eta0": Real(1e-5, 1, log=True),
    "power_t": Real(0.05, 0.9, active_if={"learning_rate": ["invscaling"]}),
    "average": Choice([False, True]),
}
BOOSTING_SPACE = {
    "learning_rate": Real(1e-2, 1, log=True),
    "growth": Choice(["depth", "leaves"]),
    "max_depth": Integer(1, 6, active_if={"growth": ["depth"]}),
    "max_leaf_nodes": Integer(2, 32, log=True, active_if={"growth": ["leaves"]}),
    "min_samples_leaf": Integer(1, 60, log=True),
    "max_features": Real(0.05, 0.6),
    "is_stochastic": Choice([False, True]),
    "subsample": Real(0.2, 1, active_if={"is_stochastic": [True]}),
}
IF_PERCEPTRON, IF_LINEAR, IF_BOOSTING = ({"model": [name]} for name in ("perceptron", "linear", "boosting"))
SELECTION_SPACE = {
    "model": Choice(["perceptron", "linear", "boosting"]),
    "perceptron.learning_rate_init": Real(1e-4, 1, log=True, active_if=IF_PERCEPTRON),
    "perceptron.units": Integer(4, 64, log=True, active_if=IF_PERCEPTRON),
    "perceptron.alpha": Real(1e-5, 10, log=True, active_if=IF_PERCEPTRON),
    "linear.features": Choice(["raw", "rbf"], active_if=IF_LINEAR),
    "linear.gamma": Real(1e-4, 1, log=True, active_if={"linear.features": ["rbf"]}),
    "linear.eta0": Real(1e-5, 1, log=True, active_if=IF_LINEAR),
    "linear.alpha": Real(1e-6, 1, log=True, active_if=IF_LINEAR),
    "boosting.learning_rate": Real(1e-2, 1, log=True, active_if=IF_BOOSTING),
    "boosting.max_depth": Integer(1, 6, active_if=IF_BOOSTING),
    "boosting.max_features": Real(0.05, 0.6, active_if=IF_BOOSTING),
}

MODELS: dict[str, tuple[Callable[[Point, Dataset], Iterator[float]], dict[str, Any]]] = {
    "perceptron": (train_perceptron, PERCEPTRON_SPACE),
    "SGD": (train_linear_model, LINEAR_SPACE),
    "boosting": (train_boosting, BOOSTING_SPACE),
    "model selection": (train_selected_model, SELECTION_SPACE),
}
TASKS = [
    ("perceptron", "digits"),
    ("perceptron", "friedman1"),
    ("SGD", "breast_cancer"),
    ("SGD", "diabetes"),
    ("boosting", "breast_cancer"),
    ("boosting", "friedman1"),
    ("model selection", "odd digits"),
    ("model selection", "diabetes"),
]
