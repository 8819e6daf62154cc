"""Features of the global structure that flacco's sets lack. They are inputs of the property models.

Most use the ranks of y, which makes them invariant to monotonic transformations of y.
"""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features.meta_model import build_normal_equations, solve_normal_equations
from hybridopt.features.pairwise import find_nearest_neighbors
from hybridopt.features.statistics import (
    Features,
    center_and_scale,
    compute_correlation,
    compute_mean,
    compute_quantile,
    compute_ratio,
)

MAX_COLUMNS = 500
MAX_ADDITIVE_COLUMNS = 160


def compute_shape_features(X: FloatArray, y: FloatArray) -> Features:
    """Compute the `shape.*` features of a sample in the unit cube."""
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    ranks = (y.searchsorted(y) + y.searchsorted(y, side="right")) / (2 * y.size)
    targets = {"value": y, "rank": ranks}
    features = (
        _compute_quadratic_features(X, targets)
        | _compute_additive_features(X, targets)
        | _compute_elite_features(X, ranks)
        | _compute_basin_features(X, y, ranks)
    )
    features |= {f"y_{q}": compute_quantile(y, q / 100) for q in (10, 50, 90)}
    return {f"shape.{name}": float(value) for name, value in features.items()}


def _compute_quadratic_features(X: FloatArray, targets: dict[str, FloatArray]) -> Features:
    """Compute the residual variance of linear and quadratic models, and the spectrum of the Hessian."""
    (n, d), Z = X.shape, center_and_scale(X)[0]
    column_counts = {"plane": 1 + d, "diagonal": 1 + 2 * d, "full": (d + 1) * (d + 2) // 2}
    column_counts = {
        model: column_count
        for model, column_count in column_counts.items()
        if column_count <= min(0.7 * n, MAX_COLUMNS)
    }
    if not column_counts:
        return {}
    Y = center_and_scale(np.column_stack(list(targets.values())))[0]
    gram, moments = build_normal_equations(Z, Y, max(column_counts.values()))
    features = {}
    for k, target in enumerate(targets):
        unexplained = {}
        for model, column_count in column_counts.items():
            explained, coefficients = solve_normal_equations(gram, moments[:, k], np.arange(column_count))
            unexplained[model] = (
                max(1 - explained / (Y[:, k] @ Y[:, k]), 1e-12) * (n - 1) / (n - column_count)
            )
            features[f"{target}.{model}"] = unexplained[model]
        if "diagonal" not in unexplained or not np.isfinite(coefficients).all():
            continue
        H = np.diag(coefficients[1 + d : 1 + 2 * d])
        if "full" in unexplained:
            H[np.tri(d, k=-1, dtype=bool).T] = coefficients[1 + 2 * d :] / 2
            features[f"{target}.interaction"] = unexplained["full"] / unexplained["diagonal"]
            features[f"{target}.off_diagonal"] = 1 - (H.diagonal() ** 2).sum() / (H * H).sum()
        eigenvalues, eigenvectors = np.linalg.eigh(H, UPLO="U")
        scale, slopes = math.sqrt(Y[:, k] @ Y[:, k] / n), coefficients[1 : 1 + d] @ eigenvectors
        features[f"{target}.convex"] = eigenvalues.sum() / np.abs(eigenvalues).sum()
        features[f"{target}.least_bend"] = eigenvalues[0] / scale
        features[f"{target}.most_bend"] = eigenvalues[-1] / scale
        features[f"{target}.mean_bend"] = eigenvalues.sum() / scale / math.sqrt(d)
        features[f"{target}.off_centre"] = compute_quantile(np.sort(np.abs(slopes / eigenvalues)), 0.5)
    return features


def _compute_additive_features(X: FloatArray, targets: dict[str, FloatArray]) -> Features:
    """Compute the residual variance of an additive cosine model, with and without pairwise interactions."""
    (n, d), Z = X.shape, X.T - 0.5
    max_frequency = min(n // (3 * d), MAX_ADDITIVE_COLUMNS // d, 24)
    cosines = np.cos(np.pi * np.arange(3, max_frequency + 1)[:, None, None] * X.T).reshape(-1, n)
    interactions = [Z[j] * Z[j + 1 :] for j in range(d - 1) if d * d < min(0.4 * n, MAX_ADDITIVE_COLUMNS)]
    A = np.concatenate([np.ones((1, n)), Z, Z * Z, cosines, *interactions])
    gram, features = A @ A.T, {}
    for target, values in targets.items():
        y = center_and_scale(values)[0]
        diagonal, additive, full = (
            max(1 - solve_normal_equations(gram, A @ y, np.arange(column_count))[0] / (y @ y), 1e-12)
            * (n - 1)
            / (n - column_count)
            for column_count in (1 + 2 * d, 1 + 2 * d + len(cosines), len(A))
        )
        features[f"{target}.additive"] = additive
        features[f"{target}.ripple_gain"] = additive / diagonal
        features[f"{target}.crossed_gain"] = full / additive if interactions else math.nan
    return features


def _compute_elite_features(X: FloatArray, ranks: FloatArray) -> Features:
    """Compute the dispersion of the best points and the rank-distance correlation around their centroid."""
    n, d = X.shape
    features = {}
    for name, elite_size in (("best", 1), ("5", max(2, n // 20)), ("20", max(3, n // 5))):
        center = X[:elite_size].mean(axis=0)
        distances = np.linalg.norm(X - center, axis=1)
        for part, stop in (("all", n), ("half", n // 2), ("top", max(4, n // 6))):
            features[f"distance_cor.{name}.{part}"] = compute_correlation(distances[:stop], ranks[:stop])
        features[f"centre_rank.{name}"] = compute_mean(ranks[np.argsort(distances)[: 3 + d]])
        features[f"centre_offset.{name}"] = math.sqrt(compute_mean((center - 0.5) ** 2))
        features[f"centre_spread.{name}"] = compute_ratio(
            compute_mean(distances[: max(elite_size, 4)]), compute_mean(distances)
        )
    return features


def _compute_basin_features(X: FloatArray, y: FloatArray, ranks: FloatArray) -> Features:
    """Compute statistics of nearest-better distances. Long ones indicate separate basins (Preuss 2012)."""
    n, zeros, indices = len(X), np.zeros(len(X), dtype=np.int64), np.arange(len(X))
    better_indices, better_distances, nearest_distances = find_nearest_neighbors(
        X, zeros, indices, indices, zeros
    )
    neighbors = find_nearest_neighbors(X, zeros, zeros + n, indices, zeros)[0]
    # For random values, the nearest-better distance of the i-th best point scales as (n / i)^(1/d).
    excess = (better_distances / compute_mean(nearest_distances) * (indices / n) ** (1 / X.shape[1]))[1:]
    features = {
        "neighbour_cor.rank": compute_correlation(ranks, ranks[neighbors]),
        "neighbour_cor.value": compute_correlation(y, y[neighbors]),
        "step_towards_best": compute_mean(1.0 * (((X[better_indices] - X) * (X[0] - X)).sum(axis=1) > 0)[1:]),
    }
    for name, elite_size in (("5", max(2, n // 20)), ("20", max(3, n // 5)), ("all", n)):
        features[f"excess_step.{name}.mean"] = compute_mean(excess[:elite_size])
        features[f"excess_step.{name}.max"] = excess[:elite_size].max()
        features[f"longest_step.{name}"] = better_distances[1 : elite_size + 1].max() / compute_mean(
            nearest_distances
        )
    return features
