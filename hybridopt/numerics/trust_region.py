"""Minimizers of a quadratic model within a ball."""

import math

import numpy as np

from hybridopt._utils.jit import defer_compilation, select_value, sliced_range
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import (
    decompose_symmetric,
    dot,
    matmul,
    matmul_transposed,
    matvec,
    vecmat,
)
from hybridopt.numerics.reductions import find_max

RADIUS_TOLERANCE = 0.02
MAX_NEWTON_ITERATIONS = 30
MIN_SQUARED_RADIUS = 1e-4  # that is left to the free variables


def solve_secular_equation(
    numerators: FloatArray, denominators: FloatArray, radius: float, tolerance: float = RADIUS_TOLERANCE
) -> FloatArray:
    """Return numerators / (denominators + mu) for the least mu >= 0 that puts it within the radius.

    This is Newton's method of Moré (1978). The denominators are positive.
    """
    for _ in range(MAX_NEWTON_ITERATIONS):
        z = numerators / denominators
        square = dot(z, z)
        length = np.sqrt(square)
        if not length > (1 + tolerance) * radius:
            break
        denominators = denominators + (length / radius - 1) * square / dot(z, z / denominators)
    return z


def minimize_in_ball(
    g: FloatArray, curvatures: FloatArray, eigenvectors: FloatArray, radius: float
) -> FloatArray:
    """Return the minimizer of g s + s H s / 2 with |s| <= radius, given the eigendecomposition of H."""
    slopes = matvec(eigenvectors.T, g)
    shift = max(0.0, find_max(np.abs(slopes) / radius - curvatures)) * (1 + 1e-12) + TINY
    return vecmat(
        solve_secular_equation(-slopes, curvatures + shift, radius, RADIUS_TOLERANCE), eigenvectors.T
    )


@defer_compilation()
def restrict_step_to_cube(
    step: FloatArray, g: FloatArray, H: FloatArray, center: FloatArray, basis: FloatArray
) -> FloatArray:
    """Return center + s @ basis in the unit cube, for an s that nearly minimizes the model in the unit ball.

    `step` is the minimizer without bounds. The first bound that it crosses is fixed, until none is crossed.
    """
    d, point = center.size, center + vecmat(step, basis)
    is_free, offset, tangents = np.ones(d, np.bool_), np.zeros(d), np.eye(d)
    clipped, fractions = np.empty(d), np.empty(d)
    while True:
        for i in sliced_range(d):
            clipped[i] = np.minimum(np.maximum(point[i], 0.0), 1.0)
            fraction = (clipped[i] - center[i]) / (point[i] - center[i])
            fractions[i] = select_value(clipped[i] != point[i], fraction, np.inf)
        axis = fractions.argmin()
        if fractions[axis] == np.inf or len(tangents) == 1:
            return clipped
        point[axis], is_free[axis], axis_slopes = clipped[axis], False, basis[:, axis].copy()
        normal = matvec(tangents, axis_slopes)
        length = (point[axis] - center[axis] - dot(offset, axis_slopes)) / dot(normal, normal)
        offset = offset + length * vecmat(normal, tangents)
        tangents = _remove_direction(tangents, normal)
        decomposition = decompose_symmetric(matmul(matmul(tangents, H), tangents.T))
        if decomposition is None:
            return clipped
        curvatures, eigenvectors = decomposition
        radius = math.sqrt(max(1 - dot(offset, offset), MIN_SQUARED_RADIUS))
        tangent_step = minimize_in_ball(
            matvec(tangents, g + matvec(H, offset)), curvatures, eigenvectors, radius
        )
        moves = vecmat(offset + vecmat(tangent_step, tangents), basis)
        for i in sliced_range(d):
            point[i] = select_value(is_free[i], center[i] + moves[i], point[i])
        if not math.isfinite(dot(point, point)):
            return center.copy()


def _remove_direction(tangents: FloatArray, normal: FloatArray) -> FloatArray:
    """A Householder reflection maps the normal, which is overwritten, to the first row. That is dropped."""
    normal[0] += math.copysign(np.sqrt(dot(normal, normal)), normal[0])
    reflected = vecmat(normal, tangents) * (2 / dot(normal, normal))
    return tangents[1:] - matmul_transposed(normal[1:].reshape((1, -1)), reflected.reshape((1, -1)))
