"""Kernels of the surrogate: its covariance, its predictions and their derivatives.

Inner loops are free of reductions where that is possible, so that they compile to vector instructions.
"""

from typing import cast

import numpy as np

from hybridopt._utils.jit import (
    broadcast_range,
    compile_as,
    defer_first_compilation,
    sliced_range,
    subtract_in_order,
    to_column,
)
from hybridopt._utils.typing import FloatArray

#: The components of the covariance. The first four span the quadratics without a constant.
LINEAR, ISOTROPIC, DIAGONAL, CROSS, LONG_RANGE, SHORT_RANGE, NOISE, REMAINDER = range(8)
LONG_RATE, SHORT_RATE = 0.5, 6.0  # inverse squared lengths of the two rational quadratic covariances


@defer_first_compilation
def pack_components(products: FloatArray, square_products: FloatArray) -> FloatArray:
    """Return a row per component: the lower triangle of its covariance matrix, by rows.

    The arguments are Z Zᵀ, and the same of Z's squared entries.
    """
    n = len(products)
    components, norms = np.zeros((REMAINDER + 1, n * (n + 1) // 2)), np.empty(n)
    for i in range(n):
        norms[i] = products[i, i]
    for i in range(n):
        start, norm, row, square_row = i * (i + 1) // 2, norms[i], products[i], square_products[i]
        linear, isotropic = components[LINEAR, start:], components[ISOTROPIC, start:]
        diagonal, cross = components[DIAGONAL, start:], components[CROSS, start:]
        long_range, short_range = components[LONG_RANGE, start:], components[SHORT_RANGE, start:]
        for j in sliced_range(i + 1):
            linear[j], isotropic[j] = row[j], norm * norms[j]
        for j in sliced_range(i + 1):
            diagonal[j], cross[j] = square_row[j], row[j] * row[j] - square_row[j]
        for j in sliced_range(i + 1):
            square = norm + norms[j] - 2 * row[j]
            long_range[j], short_range[j] = 1 / (1 + LONG_RATE * square), 1 / (1 + SHORT_RATE * square)
        components[NOISE, start + i], components[REMAINDER, start + i] = 1.0, norm * norm * norm
    return components


@defer_first_compilation
def unpack_covariance(packed: FloatArray, n: int) -> FloatArray:
    """Return the lower triangle as a matrix, plus the covariance 1 of the constant term."""
    matrix = np.zeros((n, n))
    for i in range(n):
        row, source = matrix[i], packed[i * (i + 1) // 2 :]
        for j in sliced_range(i + 1):
            row[j] = source[j] + 1.0
    return matrix


@defer_first_compilation
def pack_statistics(inverse: FloatArray, alphas: FloatArray) -> FloatArray:
    """Return two rows whose products with a packed component C are tr(K⁻¹ C) / 2 and Σ α C α / 2."""
    n = len(inverse)
    statistics = np.zeros((2, n * (n + 1) // 2))
    for i in range(n):
        traces, squares = statistics[0, i * (i + 1) // 2 :], statistics[1, i * (i + 1) // 2 :]
        row = inverse[i]
        for j in sliced_range(i + 1):
            traces[j] = row[j]
        for output in range(len(alphas)):
            alpha, factor = alphas[output], alphas[output, i]
            for j in sliced_range(i + 1):
                squares[j] += factor * alpha[j]
        traces[i] *= 0.5
        squares[i] *= 0.5
    return statistics


def _find_minimum(values: FloatArray) -> float:
    return values.min()


@compile_as(_find_minimum)
def _find_row_minimum(values: FloatArray) -> float:
    """The minimum of a row that a `sliced_range` loop selects."""
    return cast(float, values.min(axis=1))


@defer_first_compilation
def build_radial_features(
    points: FloatArray, centers_t: FloatArray, features: FloatArray, distances: FloatArray
) -> None:
    """Store each point's long-range and short-range covariances with the centers, and its least distance."""
    d, n = centers_t.shape
    for row in sliced_range(len(points)):
        for j in sliced_range(n):
            features[row, j] = 0.0
        for i in range(d):
            coordinate = to_column(points[row, i])
            for j in sliced_range(n):
                offset = coordinate - centers_t[i, j]
                features[row, j] += offset * offset
        distances[row] = np.sqrt(_find_row_minimum(features[row, :n]))
    long_range, short_range = features, features[:, n:]
    for row in sliced_range(len(points)):
        for j in sliced_range(n):
            short_range[row, j] = 1 / (1 + SHORT_RATE * long_range[row, j])
        for j in sliced_range(n):
            long_range[row, j] = 1 / (1 + LONG_RATE * long_range[row, j])


@defer_first_compilation
def add_quadratics(
    points: FloatArray,
    gradients: FloatArray,
    diagonals: FloatArray,
    cross_terms: FloatArray,
    values: FloatArray,
) -> None:
    """Add g z + z H z / 2 of each output to `values`."""
    for row in sliced_range(len(points)):
        for output in range(len(gradients)):
            total = 0.0
            for i in range(points.shape[1]):
                slope = gradients[output, i] + 0.5 * diagonals[output, i] * points[row, i]
                for j in range(min(i, cross_terms.shape[1])):
                    slope += cross_terms[output, i, j] * points[row, j]
                total += slope * points[row, i]
            values[row, output] += total


@defer_first_compilation
def compute_jacobians(
    points: FloatArray,
    centers: FloatArray,
    coefficients: FloatArray,
    gradients: FloatArray,
    diagonals: FloatArray,
    cross_terms: FloatArray,
) -> FloatArray:
    """Return the gradient of each output at each point, shape (points, outputs, d)."""
    n, d = centers.shape
    output_count, short_coefficients = len(gradients), coefficients[n:]
    jacobians = np.empty((len(points), output_count, d))
    for row in sliced_range(len(points)):
        for output in range(output_count):
            for i in sliced_range(d):
                slope = gradients[output, i] + diagonals[output, i] * points[row, i]
                for j in range(cross_terms.shape[1]):
                    slope += cross_terms[output, i, j] * to_column(points[row, j])
                jacobians[row, output, i] = slope
    for row in sliced_range(len(points)):
        for j in broadcast_range(n):
            square = 0.0
            for i in range(d):
                offset = points[row, i] - centers[j, i]
                square += offset * offset
            long_term, short_term = 1 / (1 + LONG_RATE * square), 1 / (1 + SHORT_RATE * square)
            long_term *= 2 * LONG_RATE * long_term
            short_term *= 2 * SHORT_RATE * short_term
            for output in range(output_count):
                factor = coefficients[j, output] * long_term + short_coefficients[j, output] * short_term
                for i in range(d):
                    term = factor * (points[row, i] - centers[j, i])
                    jacobians[row, output, i] = subtract_in_order(jacobians[row, output, i], term)
    return jacobians
