"""Secant updates of the Jacobian J of f and the constraints, and of the Hessian B of their Lagrangian.

The Lagrangian is the sum of these functions, weighted by `coefficients`. The step is s.
"""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.bfgs_update import (
    POWELL_DAMPING,
    correct_gradient_change,
    damp_gradient_change,
    update_hessian,
)

MIN_CURVATURE_RATIO = 0.01  # Powell damps below 0.2; here a small positive curvature is kept
SCALING_POWER = 0.5
MIN_RELATIVE_CURVATURE = 1e-7  # of the diagonal of B to the gradient
MIN_BROYDEN_CURVATURE_RATIO = 0.1


def update_lagrangian_hessian(
    B: FloatArray,
    s: FloatArray,
    jacobians: tuple[FloatArray, FloatArray],
    reductions: FloatArray,
    coefficients: FloatArray,
    has_backtracked: bool,
) -> FloatArray:
    """Return the damped BFGS update, from the Jacobians at both ends and each function's reduction."""
    previous_jacobian, J = jacobians
    y, Bs = coefficients @ (J - previous_jacobian), B @ s
    sBs, sy = float(s @ Bs), float(s @ y)
    if not sBs > 0:
        return B
    if sy <= MIN_CURVATURE_RATIO * sBs:
        if has_backtracked:  # damping would lengthen a step that was already too long
            return B
        y = damp_gradient_change(y, Bs, sy, sBs, POWELL_DAMPING if sy < 0 else 1 - MIN_CURVATURE_RATIO)
    else:
        cubic_term = float(coefficients @ (6 * reductions + 3 * (previous_jacobian + J) @ s))
        y = correct_gradient_change(y, sy, cubic_term)
    updated = update_hessian(B, s, y, SCALING_POWER)
    if not np.isfinite(updated).all():
        return B
    # Without a floor, the rounding error of the Newton step would exceed a linear problem's steps.
    floor = MIN_RELATIVE_CURVATURE * np.abs(J[0])
    updated.flat[:: len(B) + 1] = np.maximum(updated.diagonal() * (1 + 1e-13), floor)
    return updated


def apply_broyden_update(
    J: FloatArray, B: FloatArray, s: FloatArray, changes: FloatArray, coefficients: FloatArray, is_exact: bool
) -> tuple[FloatArray, FloatArray] | None:
    """Return J and B at the end of the step from the functions' changes, or None for a vanishing step.

    `is_exact` tells whether J was measured at the start of the step.
    """
    Bs = B @ s
    sBs, error = s @ Bs, changes - J @ s
    if not sBs > 0:
        return None
    w = s / (s @ s)
    if is_exact:  # the error is due to curvature, and the slope has changed by twice as much
        ratio = float(2 * coefficients @ error / sBs)
        correction = np.outer(2 * error, w)
        correction[0] += ratio * Bs - coefficients @ correction
        B = B + (max(ratio, MIN_BROYDEN_CURVATURE_RATIO) - 1) * np.outer(Bs, Bs / sBs)
    else:
        correction = np.outer(error, w)
        correction[0] += Bs + (coefficients @ error - sBs / 2) * w - coefficients @ correction
    return J + correction, B
