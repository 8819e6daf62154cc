"""ela_meta: the fit of linear and quadratic regression models (Mersmann et al. 2011).

Each model's function space is invariant to shifting and scaling the variables. The fit therefore uses
centered variables, which give well-conditioned normal equations, and transforms the coefficients back.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.sample import Sample
from hybridopt.features.statistics import (
    Features,
    center_and_scale,
    compute_max_min_ratio,
    compute_mean,
    compute_ratio,
)

MAX_COLUMNS = 4000  # 128 MB of normal equations; the features of a larger model are NaN
MAX_CHUNK_ENTRIES = 2**22


def compute_ela_meta(sample: Sample) -> Features:
    """Compute the `ela_meta` features."""
    n, d = sample.point_count, sample.dimension
    Z, x_scale = center_and_scale(sample.X)
    y, y_scale = center_and_scale(sample.y)
    interaction_count = d * (d - 1) // 2
    # The columns are 1, x, x², x_j·x_k and the higher products. Each model lists its (start, stop) ranges.
    models = {
        "lin_simple": [(0, 1 + d)],
        "lin_w_interact": [(0, 1 + d), (1 + 2 * d, 1 + 2 * d + interaction_count)],
        "quad_simple": [(0, 1 + 2 * d)],
        "quad_w_interact": [(0, 1 + 2 * d * d + d)],
    }
    columns = {
        name: np.concatenate([np.arange(*span) for span in spans])
        for name, spans in models.items()
        if sum(stop - start for start, stop in spans) <= min(n, MAX_COLUMNS)
    }
    r2 = dict.fromkeys(models, math.nan)
    coefficients = dict.fromkeys(models, np.full(1 + 2 * d, np.nan))
    if columns:
        gram, moments = build_normal_equations(
            Z, y, column_count=max(column_indices[-1] for column_indices in columns.values()) + 1
        )
        for name, column_indices in columns.items():
            explained, coefficients[name] = solve_normal_equations(gram, moments, column_indices)
            if n > column_indices.size:
                r2[name] = 1 - max(1 - compute_ratio(explained, float(y @ y)), 0) * (n - 1) / (
                    n - column_indices.size
                )
    slopes = coefficients["lin_simple"][1 : 1 + d] / x_scale
    return {
        "lin_simple.adj_r2": r2["lin_simple"],
        "lin_simple.intercept": compute_mean(sample.y) - y_scale * (slopes @ sample.X.sum(axis=0)) / n,
        "lin_simple.coef.min": y_scale * np.abs(slopes).min(),
        "lin_simple.coef.max": y_scale * np.abs(slopes).max(),
        "lin_simple.coef.max_by_min": float(compute_max_min_ratio(slopes)),
        "lin_w_interact.adj_r2": r2["lin_w_interact"],
        "quad_simple.adj_r2": r2["quad_simple"],
        "quad_simple.cond": float(compute_max_min_ratio(coefficients["quad_simple"][1 + d :] / x_scale**2)),
        "quad_w_interact.adj_r2": r2["quad_w_interact"],
    }


def build_normal_equations(Z: FloatArray, y: FloatArray, column_count: int) -> tuple[FloatArray, FloatArray]:
    """Return AᵀA and Aᵀy for the first `column_count` columns of the design matrix A, built in chunks."""
    gram, moments = np.zeros((column_count, column_count)), np.zeros((column_count, *y.shape[1:]))
    chunk_size = MAX_CHUNK_ENTRIES // column_count
    for start in range(0, len(Z), chunk_size):
        x = Z[start : start + chunk_size].T.copy()
        d, squares = len(x), x * x
        terms = [np.ones((1, x.shape[1])), x, squares]
        if column_count > 1 + 2 * d and d > 1:
            terms += [x[j] * x[j + 1 :] for j in range(d - 1)]
        if column_count > sum(map(len, terms)):
            terms += [squares[j] * x for j in range(d)] + [
                squares[j] * squares[j + 1 :] for j in range(d - 1)
            ]
        A = np.concatenate(terms)[:column_count]
        gram += A @ A.T
        moments += A @ y[start : start + chunk_size]
    return gram, moments


def solve_normal_equations(
    gram: FloatArray, moments: FloatArray, column_indices: IntArray
) -> tuple[float, FloatArray]:
    """Return the explained sum of squares and the coefficients, which are NaN for collinear columns."""
    if column_indices.size < len(gram):
        gram, moments = gram[column_indices[:, None], column_indices], moments[column_indices]
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    scaled = gram / norms
    scaled /= norms[:, None]
    factor, pivots, rank, _ = dpstrf(scaled.T, tol=1e-13, lower=True, overwrite_a=True)
    independent, factor = pivots[:rank] - 1, factor[:rank, :rank]
    projection = dtrtrs(factor, (moments / norms)[independent], lower=True)[0]
    coefficients = np.full(column_indices.size, np.nan)
    if rank == column_indices.size:
        coefficients[independent] = dtrtrs(factor, projection, lower=True, trans=1)[0] / norms[independent]
    return projection @ projection, coefficients
