"""Quadratic models in whitened coordinates z. Coefficients follow the rows of `build_design_matrix`."""

import math

import numpy as np

from hybridopt._utils.jit import sliced_range
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.linear_algebra import compute_gram_matrix, solve_positive_definite
from hybridopt.numerics.reductions import compute_sum

MAX_FULL_MODEL_DIMENSION = 20  # above it a model has no cross terms
RELATIVE_RIDGE, ABSOLUTE_RIDGE = 1e-11, 1e-9


def count_terms(d: int, max_full_dimension: int = MAX_FULL_MODEL_DIMENSION) -> int:
    return (d + 1) * (d + 2) // 2 if d <= max_full_dimension else 2 * d + 1


def fit_coefficients(system: FloatArray, term_count: int) -> FloatArray | None:
    """Solve the least-squares problems of a design matrix followed by one or more rows of values.

    Return a column of coefficients for each, or None on failure. The normal equations have a small ridge.
    """
    normal = compute_gram_matrix(system)
    diagonal = normal.ravel()[:: len(normal) + 1]
    for i in sliced_range(term_count):
        diagonal[i] += RELATIVE_RIDGE * diagonal[i] + ABSOLUTE_RIDGE
    solution = solve_positive_definite(normal[:term_count, :term_count], normal[:term_count, term_count:])
    if solution is None:
        return None
    return solution if math.isfinite(compute_sum(solution.T.ravel())) else None


def build_design_matrix(z: FloatArray, term_count: int) -> FloatArray:
    """Return the rows 1, z_i, z_i^2 and z_i z_j, up to `term_count`, with a column for each row of z."""
    n, d = z.shape
    matrix, coordinates = np.empty((term_count, n)), z.T
    linear_terms, squares = matrix[1:], matrix[1 + d :]
    for column in sliced_range(n):
        matrix[0, column] = 1.0
    for i in sliced_range(d):
        for column in sliced_range(n):
            linear_terms[i, column] = coordinates[i, column]
    if term_count > d + 1:
        for i in sliced_range(d):
            for column in sliced_range(n):
                squares[i, column] = linear_terms[i, column] * linear_terms[i, column]
    for i in range(1, d if term_count > 2 * d + 1 else 0):
        products = matrix[2 * d + 1 + i * (i - 1) // 2 :]
        for j in sliced_range(i):
            for column in sliced_range(n):
                products[j, column] = linear_terms[i, column] * linear_terms[j, column]
    return matrix


def build_hessian(coefficients: FloatArray, d: int) -> FloatArray:
    H, square_terms = np.zeros((d, d)), coefficients[d + 1 :]
    diagonal = H.ravel()[:: d + 1]
    for i in sliced_range(d):
        diagonal[i] = 2 * square_terms[i]
    for i in range(1, d if coefficients.size > 2 * d + 1 else 0):
        cross_terms = coefficients[2 * d + 1 + i * (i - 1) // 2 :]
        for j in sliced_range(i):
            H[i, j] = H[j, i] = cross_terms[j]
    return H
