"""The BFGS update of a Hessian approximation B by a step s and the change y of the gradient along it."""

from hybridopt._utils.jit import compute_power, defer_compilation
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.linear_algebra import dot, matvec

POWELL_DAMPING = 0.8  # Powell (1978): damping raises s y to 0.2 s B s
MIN_CUBIC_FACTOR, MAX_CUBIC_FACTOR = 0.3, 3.0  # a safeguard; Zhang, Deng and Chen have only a lower limit


@defer_compilation()
def update_hessian(B: FloatArray, s: FloatArray, y: FloatArray, scaling_power: float, /) -> FloatArray:
    """Return the BFGS update of B, which satisfies the secant equation B s = y. Requires s y > 0.

    B is first scaled by min(1, s y / s B s) ** `scaling_power`. Al-Baali (1998) has a power of 1.
    """
    Bs = matvec(B, s)
    sBs, sy = dot(s, Bs), dot(s, y)
    factor = compute_power(sy / sBs, scaling_power) if sy / sBs < 1 else 1.0
    return factor * (B - Bs[:, None] * (Bs / sBs)) + y[:, None] * (y / sy)


def damp_gradient_change(
    y: FloatArray, Bs: FloatArray, sy: float, sBs: float, damping: float = POWELL_DAMPING
) -> FloatArray:
    """Return the combination of y and B s whose product with s is (1 - `damping`) s B s (Powell 1978)."""
    theta = damping * sBs / (sBs - sy)
    return theta * y + (1 - theta) * Bs


def correct_gradient_change(y: FloatArray, sy: float, cubic_term: float) -> FloatArray:
    """Scale y to the curvature at the end of the step (Zhang, Deng and Chen 1999).

    `cubic_term` is 6 (f0 - f1) + 3 (g0 + g1) s, which is 0 if f is quadratic along s.
    """
    return y * min(max(1 + cubic_term / sy, MIN_CUBIC_FACTOR), MAX_CUBIC_FACTOR)
