"""A quadratic model of each residual from secants, and its minimization within a trust region.

The slope of a quadratic r between two points is J a + H[a, b], where a is the unit vector from one to the
other and b is their midpoint. A finite difference and a trial step are thus observations of the same kind.
The model takes the Hessians of least Frobenius norm (as in Wild's POUNDERS, 2017), but does not interpolate
exactly: the weight of a secant falls with the third-order error at its distance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hybridopt._utils.typing import FloatArray
from hybridopt.core.loss import ResidualLoss
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import solve_linear_system
from hybridopt.numerics.trust_region import solve_secular_equation

THIRD_ORDER_WEIGHT = 0.3  # of third derivatives relative to second ones, in scaled coordinates
MIN_SLOPE_VARIANCE = 1e-14
MAX_ITERATION_COUNT = 8  # of Gauss-Newton on the model
MIN_ITERATION_GAIN = 0.01  # relative to both the value and the reduction so far
MIN_SINGULAR_VALUE = 1e-12  # relative to the largest
RADIUS_TOLERANCE = 0.05


class Secants(NamedTuple):
    """A row per pair of points."""

    steps: FloatArray  # (k, d)
    midpoints: FloatArray  # (k, d)
    changes: FloatArray  # (k, m)


class SecantModel:
    """The residuals at a step s from the center are about r + J s + sum_j (a_j s) (b_j s) C_j / 2.

    Steps and midpoints are relative to the center, in scaled coordinates. The steps must span every axis.
    The last `constraint_count` outputs are no residuals, but are modelled in the same way.
    """

    def __init__(
        self, outputs: FloatArray, secants: Secants, loss: ResidualLoss, constraint_count: int = 0
    ) -> None:
        self._loss, (k, d) = loss, secants.steps.shape
        lengths = np.sqrt(np.einsum("ij,ij->i", secants.steps, secants.steps))
        self._a, self._b = a, b = secants.steps / lengths[:, None], secants.midpoints
        columns, m = np.vstack([outputs, secants.changes / lengths[:, None]]), outputs.size - constraint_count
        if loss.is_linear and m > 4 * k:  # a rotation of the residuals preserves their norm
            rotated = np.triu(lapack.dgeqrf(columns[:, :m].T, overwrite_a=True)[0][: k + 1]).T
            columns = np.concatenate([rotated, columns[:, m:]], axis=1)
        self._residual_count = columns.shape[1] - constraint_count
        cross, inner = a @ b.T, b @ b.T
        third_order = THIRD_ORDER_WEIGHT * (inner.diagonal() + lengths**2 / 12)
        system = np.zeros((k + d, k + d))
        system[:k, :k] = ((a @ a.T) * inner + cross * cross.T) / 2
        system[:k, k:], system[k:, :k] = a, a.T
        system.flat[: k * (k + d + 1) : k + d + 1] += (
            third_order**2 + MIN_SLOPE_VARIANCE + 1e-10 * inner.diagonal()
        )
        solution = solve_linear_system(system, np.vstack([columns[1:], np.zeros((d, columns.shape[1]))]))
        if solution is None or not np.isfinite(solution).all():
            solution = np.zeros((k + d, columns.shape[1]))
        self._outputs, self._C, self._J = columns[0], solution[:k].T, solution[k:].T

    def minimize_merit(self, radius: float, lower: FloatArray, upper: FloatArray) -> tuple[FloatArray, float]:
        """Return a step within the radius and the bounds, and the reduction that the model predicts."""
        loss, a, b, m = self._loss, self._a, self._b, self._residual_count
        s, r, J = np.minimum(np.maximum(0.0, lower), upper), self._outputs[:m], self._J[:m]
        value = first_value = loss.compute_value(r)
        if has_moved := s.any():  # only an axis with equal bounds can exclude 0
            r = self._predict_outputs(s)[:m]
            value, radius = loss.compute_value(r), math.sqrt(radius**2 + s @ s)
        for iteration in range(MAX_ITERATION_COUNT):
            if iteration or has_moved:
                J = self._predict_jacobian(s)[:m]
            weighted_r, weighted_J = weight_residuals(r, J, loss)
            target = solve_bounded_step(weighted_J, weighted_r - weighted_J @ s, radius, lower, upper)
            p = target - s
            # Along p, the residuals are quadratic in the step length t.
            linear, quadratic = J @ p, self._C[:m] @ ((a @ p) * (b @ p)) / 2
            slope, t = 2 * float(weighted_r @ (weighted_J @ p)), 1.0
            for _ in range(6):
                new_r = r + t * (linear + t * quadratic)
                if (new_value := loss.compute_value(new_r)) <= value + 0.2 * t * slope:
                    break
                t *= max(0.1, -t * slope / (2 * (new_value - value - t * slope) + TINY))
            if not new_value < value:
                break
            s, r, gain, value = target if t == 1 else s + t * p, new_r, value - new_value, new_value
            if gain < MIN_ITERATION_GAIN * min(first_value - value, value) or value < 1e-16 * first_value:
                break
        return s, first_value - value

    def _predict_outputs(self, s: FloatArray) -> FloatArray:
        return self._outputs + self._J @ s + self._C @ ((self._a @ s) * (self._b @ s)) / 2

    def _predict_jacobian(self, s: FloatArray) -> FloatArray:
        a, b = self._a, self._b
        return self._J + self._C @ (a * (b @ s)[:, None] + b * (a @ s)[:, None]) / 2


def weight_residuals(r: FloatArray, J: FloatArray, loss: ResidualLoss) -> tuple[FloatArray, FloatArray]:
    """Return residuals and a Jacobian whose sum of squares has the gradient of the loss.

    The curvature is that of the loss, but at least a fraction of that of iterative reweighting.
    """
    if loss.is_linear:
        return r, J
    weights, curvatures = loss.compute_weights(r)
    roots = np.sqrt(np.maximum(curvatures, 0.3 * np.abs(weights)) + TINY)
    return r * (weights / roots), J * roots[:, None]


def solve_bounded_step(
    J: FloatArray, r: FloatArray, radius: float, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Minimize |r + J s| within the radius and the bounds, by an active-set method."""
    is_free = lower < upper
    if is_free.all():
        s = _solve_trust_region(J, r, radius)
        if ((lower <= s) & (s <= upper)).all():
            return s
    s = np.minimum(np.maximum(0.0, lower), upper)
    gradient = (r + J @ s) @ J
    is_free &= ~(((lower == 0) & (gradient > 0)) | ((upper == 0) & (gradient < 0)))
    may_release = lower < upper
    for _ in range(3 * s.size):
        fixed = np.where(is_free, 0.0, s)
        target = fixed.copy()
        if is_free.any():
            free_radius = math.sqrt(max(radius**2 - fixed @ fixed, TINY))
            target[is_free] = _solve_trust_region(J[:, is_free], r + J @ fixed, free_radius)
        clipped = np.minimum(np.maximum(target, lower), upper)
        if (is_blocked := clipped != target).any():
            fractions = np.where(is_blocked, (clipped - s) / (target - s), np.inf)
            axis = fractions.argmin()
            s = s + fractions[axis] * (target - s)
            s[axis], is_free[axis] = clipped[axis], False
            continue
        s, gradient = target, (r + J @ target) @ J
        is_released = may_release & ~is_free & np.where(s == lower, gradient < 0, gradient > 0)
        if not is_released.any():
            break
        is_free, may_release = is_free | is_released, may_release & ~is_released
    return np.minimum(np.maximum(s, lower), upper)


def _solve_trust_region(J: FloatArray, r: FloatArray, radius: float) -> FloatArray:
    """Return the Levenberg-Marquardt step."""
    U, singular_values, Vt, info = lapack.dgesdd(J, full_matrices=False)
    if info or not 0 < singular_values[0] < math.inf:
        return np.zeros(J.shape[1])
    relative = singular_values / singular_values[0]
    numerators = (r @ U) * relative * (relative > MIN_SINGULAR_VALUE) / singular_values[0]
    z = solve_secular_equation(numerators, relative**2 + MIN_SINGULAR_VALUE**4, radius, RADIUS_TOLERANCE)
    return -z @ Vt if z @ z < math.inf else np.zeros(J.shape[1])
