"""ela_level: errors of discriminant analyses that classify points by a quantile of y (Mersmann et al. 2011).

LDA and MDA (Hastie and Tibshirani 1996) are both Gaussian mixtures with a shared covariance: LDA has one
component per class, and MDA about six in total. Each fold fits all quantiles and restarts as one batch.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import (
    Features,
    center_and_scale,
    compute_quantile,
    compute_ratio,
    format_percent,
)
from hybridopt.features.vector_quantization import MAX_COMPONENTS, RESTART_COUNT, initialize_components

EM_ITERATIONS = 5  # the default of R's mda
BLOCK_SIZE = 512  # points whose scores under all models stay in the processor's cache
SINGULARITY_TOLERANCE = 1e-10
MIN_FLOAT32_MARGIN = 1e-5  # the error of a sum of MAX_COMPONENTS terms up to 1 is below 3e-6


def compute_ela_level(sample: Sample) -> Features:
    """Compute the `ela_level` features: cross-validated misclassification rates and their ratios."""
    controls, rng, n = sample.controls, sample.create_rng("ela_level"), sample.point_count
    quantiles, methods = controls["ela_level.quantiles"], controls["ela_level.classif_methods"]
    sorted_y = np.sort(sample.y)
    is_below_quantile = np.array(
        [sample.y < compute_quantile(sorted_y, q) for q in quantiles]
    )  # (quantiles, n)
    fold_count = (
        n if controls["ela_level.resample_method"] == "LOO" else controls["ela_level.resample_iterations"]
    )
    fold_count = min(fold_count, n)
    error_rates = {method: np.full((fold_count, len(quantiles)), np.nan) for method in methods}
    point_folds = rng.permutation(n) % fold_count
    if n > sample.dimension + 2:
        Z = center_and_scale(sample.X)[0]
        # Isotropic scaling preserves the ratios of distances.
        X = (sample.X - sample.X[0]) / np.ptp(sample.X, axis=0).max()
        initial_components = initialize_components(X, is_below_quantile, point_folds, rng)
        for fold in range(fold_count):
            is_training = point_folds != fold
            if (U := _whiten_points(Z, is_training)) is None:
                break
            training_points, test_points = U.compress(is_training, axis=1), U[:, ~is_training]
            for method in methods:
                if method == "qda":
                    margins = np.array(
                        [
                            _predict_qda(training_points, labels[is_training], test_points)
                            for labels in is_below_quantile
                        ]
                    )
                elif method == "lda":
                    labels = is_below_quantile[:, is_training]
                    weights, component_labels = (
                        np.stack([labels, ~labels], axis=1),
                        np.array([[True, False]] * len(is_below_quantile)),
                    )
                    models = _fit_discriminants(_sum_points(training_points, 1.0 * weights), labels.shape[1])
                    margins = _compute_margins(models @ test_points, component_labels)
                else:
                    margins = _predict_mda(
                        training_points,
                        is_below_quantile[:, is_training],
                        *next(initial_components),
                        test_points,
                    )
                is_defined = is_below_quantile[:, is_training].any(axis=1) & ~np.isnan(margins).any(axis=1)
                error_rates[method][fold, is_defined] = (
                    (margins > 0) != is_below_quantile[:, ~is_training]
                ).mean(axis=1)[is_defined]
    features: Features = {}
    for k, q in enumerate(map(format_percent, quantiles)):
        errors = {method: error_rates[method][:, k].mean() for method in methods}
        features |= {f"mmce_{method}_{q}": error for method, error in errors.items()}
        features |= {f"{a}_{b}_{q}": compute_ratio(errors[a], errors[b]) for a, b in combinations(methods, 2)}
    return features


def _whiten_points(Z: FloatArray, is_training: BoolArray) -> FloatArray | None:
    """Whiten all points with the training scatter, and return them as columns above a row of ones.

    The result has shape (d + 1, n), or is None if the scatter matrix is singular.
    """
    training_points = Z[is_training]
    center = training_points.mean(axis=0)
    training_points -= center
    eigenvalues, eigenvectors = np.linalg.eigh(training_points.T @ training_points)
    if not eigenvalues[0] > SINGULARITY_TOLERANCE * eigenvalues[-1]:
        return None
    return np.vstack([(eigenvectors / np.sqrt(eigenvalues)).T @ (Z - center).T, np.ones(len(Z))])


def _predict_qda(U: FloatArray, labels: BoolArray, test_points: FloatArray) -> FloatArray:
    """Return the log odds of the positive class at `test_points`, or NaN if a covariance is singular."""
    scores = []
    for points in (U[:-1].compress(labels, axis=1), U[:-1].compress(~labels, axis=1)):
        d, point_count = points.shape
        if point_count <= d:
            return np.full(test_points.shape[1], np.nan)
        center = points.sum(axis=1, keepdims=True) / point_count
        points -= center
        variances, eigenvectors = np.linalg.eigh(points @ points.T / (point_count - 1))
        if variances[0] <= SINGULARITY_TOLERANCE * variances[-1]:
            return np.full(test_points.shape[1], np.nan)
        distances = (1 / variances) @ (eigenvectors.T @ (test_points[:-1] - center)) ** 2
        scores.append(np.log(point_count) - (distances + np.log(variances).sum()) / 2)
    return scores[0] - scores[1]


def _sum_points(U: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum the columns of U with the responsibilities `weights`, of shape (models, components, n)."""
    return (weights.reshape(-1, U.shape[1]) @ U.T).reshape(*weights.shape[:2], -1)


def _fit_discriminants(sums: FloatArray, n: int) -> FloatArray:
    """Fit linear log posteriors to the result of `_sum_points` for n points.

    The result, (models, components, d + 1), multiplies columns of U. The total scatter is the identity, so
    the pooled scatter is I - MᵀM, where M has one row per component. By the Woodbury identity, only a
    (components, components) system is solved.
    """
    component_count, sizes = sums.shape[1], sums[..., -1:]
    sqrt_sizes = np.sqrt(np.maximum(sizes, 1e-300))
    M = sums[..., :-1] / sqrt_sizes
    capacitance = np.eye(component_count) - M @ M.mT
    is_singular = ~(np.linalg.det(capacitance) > 1e-30)
    capacitance[is_singular] = np.eye(component_count)
    slopes = (
        np.linalg.solve(capacitance, M) * (n - np.count_nonzero(sizes, axis=1, keepdims=True)) / sqrt_sizes
    )
    slopes[is_singular] = np.nan
    return np.concatenate(
        [slopes, np.log(sizes) - (slopes * M / sqrt_sizes).sum(axis=2, keepdims=True) / 2], axis=2
    )


def _compute_margins(scores: FloatArray, component_labels: BoolArray) -> FloatArray:
    """Return unnormalized posteriors of the positive class minus the negative class, shape (models, n).

    Only their signs are used. NumPy's exp is vectorized for float32, which decides all but the smallest.
    """
    scores -= scores.max(axis=1, keepdims=True)
    signs = 2 * component_labels.astype(np.float32) - 1
    margins = (signs[:, None] @ np.exp(scores.astype(np.float32)))[:, 0].astype(float)
    if (is_uncertain := np.abs(margins) < MIN_FLOAT32_MARGIN).any():
        models, points = is_uncertain.nonzero()
        margins[models, points] = (signs[models] * np.exp(scores[models, :, points])).sum(axis=1)
    return margins


def _predict_mda(
    U: FloatArray,
    labels: BoolArray,
    component_labels: BoolArray,
    assignments: IntArray,
    test_points: FloatArray,
) -> FloatArray:
    """Select each quantile's restart with the lowest training error, refine it by EM, and return margins."""
    n, components = U.shape[1], np.arange(MAX_COMPONENTS)[:, None]
    blocks = [slice(start, start + BLOCK_SIZE) for start in range(0, n, BLOCK_SIZE)]

    def count_errors(block: slice) -> IntArray:
        margins = _compute_margins(models @ U[:, block], component_labels).reshape(
            len(labels), RESTART_COUNT, -1
        )
        return (((margins > 0) != labels[:, None, block]) | np.isnan(margins)).sum(axis=2)

    def compute_responsibilities(block: slice) -> FloatArray:
        scores, mask = models @ U[:, block], is_own_class[..., block]
        scores -= scores.max(axis=1, keepdims=True, where=mask, initial=-np.inf)
        weights = np.exp(scores, out=np.zeros_like(scores), where=mask)
        return np.divide(weights, weights.sum(axis=1, keepdims=True), out=weights)

    def fit_models(compute_weights: Callable[[slice], FloatArray]) -> FloatArray:
        return _fit_discriminants(
            reduce(np.add, (_sum_points(U[:, b], compute_weights(b)) for b in blocks)), n
        )

    models = fit_models(lambda block: (assignments[:, None, block] == components).astype(float))
    errors = reduce(np.add, map(count_errors, blocks))
    best = errors.argmin(axis=1) + RESTART_COUNT * np.arange(len(labels))
    models, component_labels = models[best], component_labels[best]
    # With the points in the order of their classes, the mask has long runs, which NumPy skips quickly.
    order = np.argsort(labels.sum(axis=0, dtype=np.uint8), kind="stable")
    U, is_own_class = (
        U.take(order, axis=1),
        component_labels[..., None] == labels.take(order, axis=1)[:, None],
    )
    for _ in range(EM_ITERATIONS - 1):
        models = fit_models(compute_responsibilities)
    return _compute_margins(models @ test_points, component_labels)
