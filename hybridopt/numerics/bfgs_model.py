"""A BFGS model of f in transformed coordinates, and its minimizer in the unit cube."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.jit import count_true, defer_compilation, select_value, sliced_range
from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.transforms import AsinhTransform
from hybridopt.numerics.bfgs_update import correct_gradient_change, damp_gradient_change
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.hessian_approximation import DenseHessian, HessianApproximation, LimitedMemoryHessian
from hybridopt.numerics.linear_algebra import dot
from hybridopt.numerics.reductions import find_max


@dataclass(frozen=True)
class BfgsModelConstants:
    """Empirical values."""

    # Relative to the largest gradient entry. BFGS corrects too little curvature faster than too much.
    initial_curvature: float = 0.7
    min_log_error: float = -1.0
    max_log_error: float = 0.4
    bound_tolerance: float = 1e-14
    active_set_iteration_limit: int = 8


CONSTANTS = BfgsModelConstants()


class BfgsModel:
    """Arguments are in the untransformed unit cube; the point `v`, `g`, `B` and steps are transformed."""

    def __init__(
        self,
        transform: AsinhTransform,
        u: FloatArray,
        f: float,
        gradient: FloatArray,
        use_limited_memory: bool,
    ) -> None:
        self.transform, self.f = transform, f
        self.slopes = transform.compute_slopes(u)
        self.v, self.g = transform.apply(u), gradient * self.slopes
        curvature = CONSTANTS.initial_curvature * np.abs(self.g).max() + TINY
        self.B: HessianApproximation = (
            LimitedMemoryHessian(u.size, curvature)
            if use_limited_memory
            else DenseHessian(np.eye(u.size) * curvature)
        )
        self.log_errors: list[float] = []  # per step, log10 of the cubic term over the reduction of f
        self.update_count = 0

    @property
    def hessian_diagonal(self) -> FloatArray:
        """In untransformed coordinates."""
        return self.B.diagonal / self.slopes**2

    def compute_hessian(self, widths: FloatArray | float = 1.0) -> FloatArray:
        """Return B in untransformed coordinates, in which the cube has these widths."""
        slopes = widths * self.slopes
        return self.B.to_matrix() / np.outer(slopes, slopes)

    def set_hessian(self, H: FloatArray) -> None:
        """Replace B by a positive definite matrix in untransformed coordinates."""
        self.B = DenseHessian(H * np.outer(self.slopes, self.slopes))

    def update(self, u: FloatArray, f: float, gradient: FloatArray, axes: BoolArray) -> None:
        if not self.transform.is_identity:
            self.slopes = self.transform.compute_slopes(u)
        v = self.transform.apply(u)
        g, s, y, sy, slope_term = _compute_secant_pair(v, gradient, self.slopes, self.v, self.g, axes)
        Bs = self.B.multiply_vector(s)
        sBs, cubic_term = float(s.dot(Bs)), 6 * (self.f - f) + slope_term
        if f < self.f:
            log_error = math.log10(abs(cubic_term) / (self.f - f) + 1e-9)
            self.log_errors.append(min(max(log_error, CONSTANTS.min_log_error), CONSTANTS.max_log_error))
        self.v, self.g, self.f = v, g, f
        if not (sBs > 0 and math.isfinite(sy)):
            return
        y = correct_gradient_change(y, sy, cubic_term) if sy > 0 else damp_gradient_change(y, Bs, sy, sBs)
        self.update_count += self.B.add_secant_pair(s, y)

    def compute_step(self, axes: BoolArray, max_reduction: float, max_step: float) -> FloatArray:
        """Return a step along `axes` that nearly minimizes the model in the cube, within the two limits."""
        g = self.g
        lower, upper, is_fixed = _compute_step_bounds(self.v, g, axes, CONSTANTS.bound_tolerance)
        p = self._minimize_free_variables(g, is_fixed, np.zeros(g.size))
        t, is_feasible_descent = _limit_step(p, g, lower, upper, max_reduction, max_step)
        if is_feasible_descent:
            return p
        for _ in range(CONSTANTS.active_set_iteration_limit):  # primal-dual active set method
            is_outside = (p < lower) | (p > upper)
            if not is_outside.any():
                break
            is_fixed = is_fixed | is_outside
            p = self._minimize_free_variables(t * g, is_fixed, p.clip(lower, upper))
            multipliers = t * g + self.B.multiply_vector(p)
            points_inward = ((p <= lower) & (multipliers < 0)) | ((p >= upper) & (multipliers > 0))
            is_released = is_fixed & ~is_outside & points_inward & axes
            if is_released.any():
                is_fixed = is_fixed & ~is_released
                p = self._minimize_free_variables(t * g, is_fixed, p)
        p = p.clip(lower, upper)
        return p if g @ p < 0 else np.clip(-t * g / self.B.diagonal, lower, upper)

    def _minimize_free_variables(self, g: FloatArray, is_fixed: BoolArray, p: FloatArray) -> FloatArray:
        """Minimize g p + p B p / 2 over the entries of p that are not fixed."""
        if (fixed_count := np.count_nonzero(is_fixed)) == p.size:
            return p
        is_free = ~is_fixed
        if fixed_count and np.count_nonzero(fixed_step := p * is_fixed):
            g = g + self.B.multiply_vector(fixed_step)
        if (solution := self.B.solve_reduced_system(-g[is_free], is_free)) is None:
            solution = (-g / (np.abs(self.B.diagonal) + TINY))[is_free]
        p = p.copy()
        p[is_free] = solution
        return p


@defer_compilation()
def _compute_secant_pair(
    v: FloatArray,
    gradient: FloatArray,
    slopes: FloatArray,
    previous_v: FloatArray,
    previous_g: FloatArray,
    axes: BoolArray,
) -> tuple[FloatArray, FloatArray, FloatArray, float, float]:
    """Return the transformed gradient g, the pair s and y, s y, and 3 (previous_g + g) s."""
    d = v.size
    g, s, y, weighted_sums = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    for i in sliced_range(d):
        g[i], s[i] = gradient[i] * slopes[i], v[i] - previous_v[i]
        y[i], weighted_sums[i] = (g[i] - previous_g[i]) * axes[i], 3 * (previous_g[i] + g[i])
    return g, s, y, float(dot(s, y)), float(dot(weighted_sums, s))


@defer_compilation()
def _compute_step_bounds(
    v: FloatArray, g: FloatArray, axes: BoolArray, tolerance: float
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return the bounds of a step along `axes`, and which variables they keep from descending."""
    lower, upper, is_fixed = np.empty(v.size), np.empty(v.size), np.empty(v.size, np.bool_)
    for i in sliced_range(v.size):
        lower[i] = low = select_value(axes[i], -v[i], 0.0)
        upper[i] = high = select_value(axes[i], 1 - v[i], 0.0)
        is_fixed[i] = ((low >= -tolerance) & (g[i] > 0)) | ((high <= tolerance) & (g[i] < 0)) | ~axes[i]
    return lower, upper, is_fixed


@defer_compilation()
def _limit_step(
    p: FloatArray, g: FloatArray, lower: FloatArray, upper: FloatArray, max_reduction: float, max_step: float
) -> tuple[float, bool]:
    """Shorten p in place to the two limits. Return the factor, and whether p descends within its bounds."""
    t = min(1.0, 2 * max_reduction / max(-dot(g, p), TINY), max_step / max(find_max(np.abs(p)), TINY))
    outside_count = 0
    for i in sliced_range(p.size):
        p[i] *= t
        outside_count += count_true((p[i] < lower[i]) | (p[i] > upper[i]))
    return float(t), bool(outside_count == 0 and dot(g, p) < 0)
