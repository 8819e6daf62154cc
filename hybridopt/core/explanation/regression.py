"""Regression models of an evaluated sample, selected by their leave-one-out error.

A Gaussian process resolves smooth interactions from few points. An additive polynomial needs the fewest
points in many dimensions, and a forest follows steps.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV

from hybridopt._utils.typing import FloatArray

MAX_PROCESS_FEATURE_COUNT = 40
HYPERPARAMETER_POINT_COUNT = 200  # the first points, on which a kernel is fitted
MAX_KERNEL_ITERATION_COUNT = 30
MIN_SKEW_RATIO = 5.0  # of the values' range to their median's distance from the least, for a logarithmic fit
NEGLIGIBLE_ERROR = 1e-4  # relative to the variance; no further model is then fitted
TREE_COUNT = 100

type Predictor = Callable[[FloatArray], FloatArray]


class Regression(NamedTuple):
    predict_values: Predictor
    held_out_values: FloatArray  # the prediction at each point by a model without that point


def select_regression(
    features: FloatArray, values: FloatArray, weights: FloatArray
) -> tuple[Predictor, float]:
    """Return the model with the least weighted error, and the share of the variance that it predicts."""
    variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    best_predictor, best_error = None, np.inf
    for predictor, held_out_values in _fit_candidates(features, values):
        error = np.average((held_out_values - values) ** 2, weights=weights) / variance
        if best_predictor is None or error < best_error:
            best_predictor, best_error = predictor, error
        if error < NEGLIGIBLE_ERROR:
            break
    assert best_predictor
    return best_predictor, max(0.0, 1 - float(best_error))


def _fit_candidates(features: FloatArray, values: FloatArray) -> Iterator[Regression]:
    for degree in (1, 2, 4):
        yield _fit_additive_polynomial(features, values, degree)
    if features.shape[1] <= MAX_PROCESS_FEATURE_COUNT:
        yield _fit_gaussian_process(features, values)
        if 0 < MIN_SKEW_RATIO * (offset := np.median(values) - values.min()) < np.ptp(values):
            yield _fit_logarithm(features, values, values.min() - offset)
    yield _fit_forest(features, values)


def _fit_additive_polynomial(features: FloatArray, values: FloatArray, degree: int) -> Regression:
    def expand_features(rows: FloatArray) -> FloatArray:
        terms = np.polynomial.legendre.legvander(2 * rows - 1, degree)[..., 1:]
        return np.asarray(terms, dtype=float).reshape(len(rows), -1)

    alphas = np.geomspace(1e-7, 1e3, 11)
    ridge = RidgeCV(alphas, store_cv_results=True).fit(expand_features(features), values)
    errors = np.sqrt(ridge.cv_results_[:, np.argmin(np.abs(alphas - ridge.alpha_))])
    return Regression(lambda rows: ridge.predict(expand_features(rows)), values + errors)


def _fit_gaussian_process(features: FloatArray, values: FloatArray) -> Regression:
    mean, deviation = values.mean(), values.std()
    targets, feature_count = (values - mean) / deviation, features.shape[1]
    kernel = kernels.ConstantKernel(1.0, (1e-2, 1e4)) * kernels.RBF(
        np.full(feature_count, 0.3 * np.sqrt(feature_count)), (0.03, 300.0)
    ) + kernels.WhiteKernel(1e-2, (1e-6, 1.0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of a bound that is reached
        process = GaussianProcessRegressor(kernel, optimizer=_minimize_kernel_loss)
        kernel = process.fit(
            features[:HYPERPARAMETER_POINT_COUNT], targets[:HYPERPARAMETER_POINT_COUNT]
        ).kernel_
    precision = linalg.inv(kernel(features))
    coefficients = precision @ targets
    return Regression(
        lambda rows: mean + deviation * (kernel(rows, features) @ coefficients),
        values - deviation * coefficients / precision.diagonal(),  # Rasmussen and Williams (2006), eq. 5.12
    )


def _minimize_kernel_loss(loss: Any, theta: FloatArray, bounds: FloatArray) -> tuple[FloatArray, float]:
    options = {"maxiter": MAX_KERNEL_ITERATION_COUNT}
    result = optimize.minimize(loss, theta, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    return result.x, result.fun


def _fit_logarithm(features: FloatArray, values: FloatArray, origin: float) -> Regression:
    """Predictions stay within twice the observed range, since the inverse transform amplifies errors."""
    logarithms = np.log(values - origin)
    model = _fit_gaussian_process(features, logarithms)

    def invert_transform(predictions: FloatArray) -> FloatArray:
        return origin + np.exp(np.minimum(predictions, logarithms.max() + np.log(2)))

    return Regression(
        lambda rows: invert_transform(model.predict_values(rows)), invert_transform(model.held_out_values)
    )


def _fit_forest(features: FloatArray, values: FloatArray) -> Regression:
    max_features = min(features.shape[1], MAX_PROCESS_FEATURE_COUNT)
    forest = ExtraTreesRegressor(
        TREE_COUNT, max_features=max_features, bootstrap=True, oob_score=True, random_state=0
    ).fit(features, values)
    return Regression(forest.predict, forest.oob_prediction_)
