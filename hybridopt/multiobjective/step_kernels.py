"""Kernels that move points on a surrogate: damped Newton steps, and projections."""

import math

import numpy as np

from hybridopt._utils.jit import (
    compile_kernel,
    defer_first_compilation,
    select_value,
    sliced_range,
    to_lists,
)
from hybridopt._utils.typing import BoolArray, FloatArray


@compile_kernel
def _solve_positive_definite(
    diagonal: FloatArray, cross_terms: FloatArray, L: FloatArray, step: FloatArray
) -> bool:
    """Overwrite `step` by the solution, unless the matrix is indefinite. `cross_terms` may be empty.

    This Cholesky solver takes a tenth of the time of a LAPACK call on such small matrices.
    """
    d, width = len(diagonal), len(cross_terms)
    if not width:
        for i in range(d):
            if not diagonal[i] > 0:
                return False
        for i in range(d):
            step[i] /= diagonal[i]
        return True
    for i in range(d):
        pivot = diagonal[i]
        for j in range(i):
            entry = cross_terms[i][j]
            for k in range(j):
                entry -= L[i][k] * L[j][k]
            L[i][j] = entry * L[j][j]
            pivot -= L[i][j] * L[i][j]
        if not pivot > 0:
            return False
        L[i][i] = 1 / math.sqrt(pivot)  # the reciprocal
    for i in range(d):
        for j in range(i):
            step[i] -= L[i][j] * step[j]
        step[i] *= L[i][i]
    for i in range(d - 1, -1, -1):
        for j in range(i + 1, d):
            step[i] -= L[j][i] * step[j]
        step[i] *= L[i][i]
    return True


@defer_first_compilation
def take_newton_steps(
    points: FloatArray,
    jacobians: FloatArray,
    diagonals: FloatArray,
    cross_terms: FloatArray,
    weights: FloatArray,
    dampings: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    is_movable: BoolArray,
) -> FloatArray:
    """Return a Levenberg step on a weighted sum of the first outputs for each row of `weights`.

    The rows start from the points in turn. `dampings` are relative to the norm of the gradient. A variable
    that the gradient presses against its bound stays there.
    """
    d, width = points.shape[1], cross_terms.shape[1]
    results = np.empty((len(weights), d))
    H, L = to_lists(np.zeros((width, width))), to_lists(np.zeros((width, width)))
    step, diagonal, freedom = to_lists(np.zeros(d)), to_lists(np.zeros(d)), to_lists(np.zeros(d))
    curvatures, couplings = to_lists(diagonals), to_lists(cross_terms)
    low, high, is_variable = to_lists(lower), to_lists(upper), to_lists(is_movable)
    for row in range(len(weights)):
        point, slopes = to_lists(points[row % len(points)]), to_lists(jacobians[row % len(points)])
        factors, norm = to_lists(weights[row]), 0.0
        for i in range(d):
            slope, curvature = 0.0, 0.0
            for output in range(len(factors)):
                slope += factors[output] * slopes[output][i]
                curvature += factors[output] * curvatures[output][i]
            x = point[i]
            freedom[i] = 1.0 if is_variable[i] and (x > low[i] if slope > 0 else x < high[i]) else 0.0
            step[i], diagonal[i] = -slope * freedom[i], curvature * freedom[i]
            norm += step[i] * step[i]
            for j in range(i if width else 0):
                entry = 0.0
                for output in range(len(factors)):
                    entry += factors[output] * couplings[output][i][j]
                H[i][j] = entry * freedom[i] * freedom[j]
        increment = float(dampings[row]) * math.sqrt(norm)
        for _ in range(12):
            for i in range(d):
                diagonal[i] += increment
            if _solve_positive_definite(diagonal, H, L, step):
                break
            increment = max(5 * increment, 0.01 * math.sqrt(norm))
        for i in range(d):
            results[row, i] = point[i] + step[i]
    return results


@defer_first_compilation
def confine_points(
    points: FloatArray,
    radius: float,
    lower: FloatArray,
    upper: FloatArray,
    spacing: FloatArray,
    is_movable: BoolArray,
) -> None:
    """Move the points into the bounds, into a ball around 0, and onto multiples of a positive `spacing`."""
    for row in sliced_range(len(points)):
        norm = 0.0
        for i in range(points.shape[1]):
            x = select_value(points[row, i] > lower[i], np.minimum(points[row, i], upper[i]), lower[i])
            points[row, i] = x
            norm += x * x if is_movable[i] else 0.0
        ratio = radius / np.sqrt(norm)
        factor = select_value(ratio < 1, ratio, 1.0)
        for i in range(points.shape[1]):
            x = points[row, i]
            if is_movable[i]:
                # An optimum often lies on a bound, so a slight excess does not move a point off it.
                x = select_value(((lower[i] < x) & (x < upper[i])) | (factor < 0.7), x * factor, x)
            if spacing[i] > 0:
                margin = 0.01 * spacing[i]  # the bounds lie halfway between two multiples
                inner = np.minimum(np.maximum(x, lower[i] + margin), upper[i] - margin)
                x = np.rint(inner / spacing[i]) * spacing[i]
            points[row, i] = x


@defer_first_compilation
def project_points(
    points: FloatArray,
    excesses: FloatArray,
    jacobians: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    is_movable: BoolArray,
) -> None:
    """Move each point by a step with excesses + jacobian @ step <= 0, by cyclic projections (Agmon 1954)."""
    d = points.shape[1]
    step, normal = np.empty(d), np.empty(d)
    for row in range(len(points)):
        for i in range(d):
            step[i] = 0.0
        for _ in range(40):
            is_satisfied = True
            for output in range(excesses.shape[1]):
                excess, norm = excesses[row, output], 0.0
                for i in range(d):
                    slope, x = jacobians[row, output, i], points[row, i] + step[i]
                    excess += slope * step[i]
                    is_free = is_movable[i] and (x > lower[i] if slope > 0 else x < upper[i])
                    normal[i] = slope if is_free else 0.0
                    norm += normal[i] * normal[i]
                if excess > 1e-14 and norm > 0:
                    is_satisfied = False
                    for i in range(d):
                        step[i] -= excess / norm * normal[i]
                        step[i] = min(max(step[i], lower[i] - points[row, i]), upper[i] - points[row, i])
            if is_satisfied:
                break
        for i in range(d):
            points[row, i] += step[i]
