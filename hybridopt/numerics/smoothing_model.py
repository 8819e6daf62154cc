"""A quadratic model around the origin, by Gaussian process regression on a polynomial kernel with a nugget.

Lengths are in trust-region radii. The terms above the second order have little variance near the origin and
much far from it, so distant points lose their weight. The nugget stands for ripples that are too short to
model: without it the model interpolates, and with it the model follows the trend.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.jit import defer_compilation, sliced_range
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import (
    compute_gram_matrix,
    decompose_symmetric,
    dot,
    factorize_in_place,
    matmul_transposed,
    matvec,
    scale_rows,
    solve_triangular,
    vecmat,
    whiten_columns,
)
from hybridopt.numerics.reductions import compute_sum, select_smallest


class KernelConstants(NamedTuple):
    """Prior variances relative to that of the quadratic term, fitted on generated problems.

    It is a tuple, so that a compiled kernel can read it.
    """

    linear_variance: float = 5e4
    cubic_variance: float = 0.007
    # Errors that are independent between points
    cubic_remainder_variance: float = 1.5e-5
    quartic_remainder_variance: float = 1.5e-7
    outlier_variance: float = 0.003  # of a height's excess over the typical one at its distance
    distant_nugget_fraction: float = 0.2  # this part of the nugget grows with the squared distance


CONSTANTS = KernelConstants()
RELATIVE_JITTER = 1e-12
BLOCK_SIZE = 32


class SmoothingModel(NamedTuple):
    g: FloatArray
    H: FloatArray
    curvatures: FloatArray  # the eigenvalues of H
    eigenvectors: FloatArray
    points: FloatArray
    weights: FloatArray  # of the points' kernel functions
    fitted_heights: FloatArray
    amplitude: float  # the deviation of the heights that a unit prior variance stands for
    uncertain_direction: FloatArray  # downhill; along it, the gradient's posterior deviation is largest
    gradient_deviation: float  # along that direction, in amplitudes
    nugget_factor: float  # the fixed-point update of the nugget towards maximum likelihood (MacKay 1992)
    factor: FloatArray  # of the kernel matrix, in its upper triangle

    def predict_height(self, s: FloatArray) -> float:
        return _predict_height(self.g, self.points, self.weights, s)

    def compute_log_likelihood(self) -> float:
        return float(-np.log(self.factor.diagonal()).sum() - self.weights.size * math.log(self.amplitude))


def fit_smoothing_model(points: FloatArray, heights: FloatArray, nugget: float) -> SmoothingModel | None:
    """Fit the differences of f from its value at the origin. Return None if rounding prevents it."""
    fields = _compute_posterior(points, heights, nugget)
    return SmoothingModel._make(fields) if fields else None


@defer_compilation()
def _compute_posterior(points: FloatArray, heights: FloatArray, nugget: float) -> tuple[Any, ...] | None:
    """Return the fields of a `SmoothingModel`."""
    n, origin_nugget = heights.size, (1 - CONSTANTS.distant_nugget_fraction) * nugget  # of every height
    U, nuggets = _compute_covariances(points, heights, nugget, origin_nugget)
    if not factorize_in_place(U):
        return None
    whitened_points, whitened_heights = whiten_columns(U, points), solve_triangular(U, heights, True)
    weights, variance = (
        solve_triangular(U, whitened_heights, False),
        dot(whitened_heights, whitened_heights) / n,
    )
    precision = decompose_symmetric(matmul_transposed(whitened_points, whitened_points))
    H = matmul_transposed(scale_rows(points, weights + weights), points)
    decomposition = decompose_symmetric(H)
    if precision is None or decomposition is None or not 0 < variance < math.inf:
        return None
    (precisions, directions), (curvatures, eigenvectors) = precision, decomposition
    g, direction = CONSTANTS.linear_variance * vecmat(whitened_heights, whitened_points), directions.T[0]
    gradient_variance = CONSTANTS.linear_variance * (1 - CONSTANTS.linear_variance * precisions[0])
    origin_residual = origin_nugget * compute_sum(weights)
    residuals, fitted_heights = np.empty(n), np.empty(n)
    for i in sliced_range(n):
        residuals[i] = nuggets[i] * weights[i]
        fitted_heights[i] = heights[i] - residuals[i] - origin_residual
    return (
        g,
        H,
        curvatures,
        eigenvectors,
        points,
        weights,
        fitted_heights,
        math.sqrt(variance),
        direction * (-1.0 if dot(direction, g) > 0 else 1.0),
        math.sqrt(max(gradient_variance, 0.0)),
        float(dot(residuals, weights) / variance / _compute_inverse_trace(U, nuggets)),
        U,
    )


def _compute_inverse_trace(U: FloatArray, weights: FloatArray) -> float:
    """Return the weighted trace of the inverse of U^T U. A block of columns needs only the rows below it."""
    trace = 0.0
    for start in range(0, weights.size, BLOCK_SIZE):
        block_weights = weights[start : start + BLOCK_SIZE]
        row_count, column_count = weights.size - start, block_weights.size
        block = np.zeros((row_count, column_count))
        diagonal = block.ravel()[:: column_count + 1]
        for i in sliced_range(column_count):
            diagonal[i] = np.sqrt(block_weights[i])
        entries = whiten_columns(np.ascontiguousarray(U[start:, start:]), block).ravel()
        trace += dot(entries, entries)
    return trace


def _compute_covariances(
    points: FloatArray, heights: FloatArray, nugget: float, origin_nugget: float
) -> tuple[FloatArray, FloatArray]:
    """Return the upper triangle of the kernel matrix, and each point's nugget."""
    n, K = heights.size, compute_gram_matrix(points)
    entries, curvatures, nuggets, errors = K.ravel(), np.empty(n), np.empty(n), np.empty(n)
    diagonal = entries[:: n + 1]
    for i in sliced_range(n):
        curvatures[i] = heights[i] / diagonal[i]
    typical_curvature = abs(curvatures[select_smallest(curvatures, n // 2 + 1)[-1]]) + TINY
    for i in sliced_range(n):
        square = diagonal[i]
        excess = np.maximum(heights[i] / typical_curvature - square, 0.0)
        nuggets[i] = origin_nugget + (nugget - origin_nugget) * square
        remainder = CONSTANTS.quartic_remainder_variance * square + CONSTANTS.cubic_remainder_variance
        errors[i] = (
            nuggets[i] + remainder * square * square * square + CONSTANTS.outlier_variance * excess * excess
        )
    for i in sliced_range(n * n):
        product = entries[i]
        curved_terms = (CONSTANTS.cubic_variance * product + 1.0) * product
        entries[i] = (curved_terms + CONSTANTS.linear_variance) * product + origin_nugget
    for i in sliced_range(n):
        diagonal[i] = (1 + RELATIVE_JITTER) * diagonal[i] + errors[i]
    return K, nuggets


@defer_compilation()
def _predict_height(g: FloatArray, points: FloatArray, weights: FloatArray, s: FloatArray) -> float:
    products = matvec(points, s)
    return float(dot(s, g) + dot(weights, products * products * (CONSTANTS.cubic_variance * products + 1.0)))
