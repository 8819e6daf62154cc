"""The piecewise linear models of a bundle method, for f and for each constraint c <= 0.

A vector F holds f and then the constraints, and each function's model is the maximum of its tangent planes.
"""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.penalty import MULTIPLIER_FACTOR, compute_penalty
from hybridopt.numerics.quadratic_program import QuadraticProgram

DISTANCE_WEIGHT = 0.03  # of the subgradient locality measure (gamma in Lukšan and Vlček 1998)
LEVEL_CURVATURE = 0.02  # makes the subproblem strictly convex
RESCALING_ATTEMPT_COUNT = 6


class BundleStep(NamedTuple):
    p: FloatArray
    aggregate_subgradient: FloatArray  # of the Lagrangian
    coefficients: FloatArray  # of the functions in the Lagrangian


class CuttingPlanes:
    def __init__(self, d: int, function_count: int) -> None:
        self.multipliers = np.zeros(function_count - 1)  # of the constraints, smoothed over the steps
        self.predicted_reduction = 1.0  # of the merit, by the latest step
        self._points, self._values = np.empty((0, d)), np.empty((0, function_count))
        self._jacobians = np.empty((0, function_count, d))
        self._inactive_counts = np.empty(0)  # per point, the steps since one of its multipliers was positive

    @property
    def penalty_weights(self) -> FloatArray:
        return MULTIPLIER_FACTOR * self.multipliers

    def add_point(self, u: FloatArray, F: FloatArray, J: FloatArray) -> None:
        self._points = np.concatenate([self._points, u[None]])
        self._values = np.concatenate([self._values, F[None]])
        self._jacobians = np.concatenate([self._jacobians, J[None]])
        self._inactive_counts = np.concatenate([self._inactive_counts, [0.0]])

    def compute_merit(self, F: FloatArray) -> float:
        """Return the exact penalty function, or inf where f has failed."""
        if F.size == 1 or F[0] == np.inf:
            return float(F[0])
        return float(F[0] + compute_penalty(F[1:], self.penalty_weights))

    def compute_errors(self, u: FloatArray, F: FloatArray, B: FloatArray) -> FloatArray:
        """Return each plane's absolute linearization error at u, or its distance term if that is larger."""
        offsets = u - self._points
        errors = F - self._values - np.matvec(self._jacobians, offsets)
        distance_terms = DISTANCE_WEIGHT * np.vecdot(offsets.dot(B), offsets)[:, None]
        if F.size > 1:
            distance_terms = distance_terms / np.append(
                1.0, np.where(self.multipliers, self.penalty_weights, np.inf)
            )
        return np.maximum(np.abs(errors), distance_terms)

    def solve_subproblem(
        self, errors: FloatArray, F: FloatArray, B: FloatArray, lower: FloatArray, upper: FloatArray
    ) -> BundleStep | None:
        """Minimize the highest plane of f plus p B p / 2, subject to the planes of the constraints."""
        n, function_count, d = self._jacobians.shape
        offsets, slopes = (np.append(0.0, F[1:]) - errors).ravel(), self._jacobians.reshape(-1, d)
        # The last variable is the level of the highest plane of f, in units of the predicted reduction.
        level_slopes = -1.0 * (np.arange(offsets.size) % function_count == 0)
        lower, upper = np.append(lower, -1e6), np.append(upper, 1e6)
        metric, level_gradient = np.zeros((d + 1, d + 1)), np.zeros(d + 1)
        metric[d, d], level_gradient[d] = LEVEL_CURVATURE, 1.0
        previous_multipliers, violations = self.multipliers, np.maximum(F[1:], 0.0)
        for _ in range(RESCALING_ATTEMPT_COUNT):
            scale = self.predicted_reduction
            metric[:d, :d] = B / scale
            program = QuadraticProgram(
                metric, level_gradient, np.column_stack([slopes / scale, level_slopes])
            )
            if (solution := program.solve(offsets / scale, lower, upper, np.zeros(d + 1))) is None:
                return None
            multipliers = solution.multipliers.reshape(n, function_count)
            multipliers = multipliers / multipliers[:, 0].sum()
            totals = multipliers[:, 1:].sum(axis=0)
            self.multipliers = np.maximum(totals, (previous_multipliers + totals) / 2)
            ratio = float(self.penalty_weights @ violations / scale - solution.p[d])
            self.predicted_reduction *= max(ratio, 1e-4)
            if 1e-3 < ratio < 10:
                break
        assert solution
        self._remove_inactive_points(multipliers.any(axis=1))
        return BundleStep(solution.p[:d], multipliers.ravel() @ slopes, multipliers.sum(axis=0))

    def _remove_inactive_points(self, is_active: BoolArray) -> None:
        self._inactive_counts = np.where(is_active, 0, self._inactive_counts + 1)
        if is_active.size > (capacity := 3 * self._points.shape[1] + 3):
            kept = np.sort(np.argsort(self._inactive_counts, kind="stable")[:capacity])
            self._points, self._jacobians = self._points[kept], self._jacobians[kept]
            self._values, self._inactive_counts = self._values[kept], self._inactive_counts[kept]
