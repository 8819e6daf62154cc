"""The secant model of residuals and constraints c <= 0, and its minimization by damped SQP steps."""

import math
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.penalty import MULTIPLIER_FACTOR, compute_penalty
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import decompose_symmetric
from hybridopt.numerics.quadratic_program import QuadraticProgram, QuadraticSolution, minimize_violation
from hybridopt.numerics.secant_model import SecantModel, Secants, weight_residuals

RESTORATION_FRACTION = 0.8  # of the radius, which a step towards feasibility may take (Omojokun 1989)
MIN_DAMPING, MAX_DAMPING = 1e-13, 10.0  # relative to the largest curvature
BISECTION_COUNT = 5  # of the logarithm of the damping
MAX_ITERATION_COUNT = 4
MIN_CORRECTION = 0.01  # relative to the step
MAX_LENGTH_FACTOR = 1.5  # of the radius
BACKTRACK_COUNT = 8


class Subproblem(NamedTuple):
    """Minimize g s + s B s / 2 subject to c + A s <= 0 and the bounds. Steps start at the model's center."""

    B: FloatArray
    g: FloatArray
    A: FloatArray
    c: FloatArray

    def solve(self, damping: float, lower: FloatArray, upper: FloatArray) -> QuadraticSolution | None:
        program = QuadraticProgram(self.B + damping * np.eye(self.g.size), self.g, self.A)
        return program.solve(self.c, lower, upper, np.zeros(self.g.size))


class ConstrainedSecantModel(SecantModel):
    """Its merit is an exact penalty function, whose weights each minimization raises as needed."""

    def __init__(
        self, outputs: FloatArray, secants: Secants, loss: ResidualLoss, penalty_weights: FloatArray
    ) -> None:
        super().__init__(outputs, secants, loss, penalty_weights.size)
        self.penalty_weights = penalty_weights

    def minimize_merit(self, radius: float, lower: FloatArray, upper: FloatArray) -> tuple[FloatArray, float]:
        s, _ = super().minimize_merit(radius, lower, upper)
        if not (self._predict_outputs(s)[self._residual_count :] <= 0).all():
            s = self._take_sqp_steps(radius, lower, upper)
        return s, self._compute_merit(np.zeros(s.size)) - self._compute_merit(s)

    def _take_sqp_steps(self, radius: float, lower: FloatArray, upper: FloatArray) -> FloatArray:
        """Return the best iterate, or a fraction of the first step if none reduces the merit."""
        start = s = np.minimum(np.maximum(0.0, lower), upper)
        radius = math.sqrt(radius**2 + s @ s)
        subproblem = self._linearize(s, np.zeros(self.penalty_weights.size))
        allowed_violations = _compute_allowed_violations(subproblem, radius, lower, upper)
        subproblem = subproblem._replace(c=subproblem.c - allowed_violations)
        damping, solution = _find_damping(subproblem, radius, lower, upper)
        iterates: list[FloatArray] = []
        while solution and len(iterates) < MAX_ITERATION_COUNT:
            correction, s = np.linalg.norm(solution.p - s), solution.p
            if iterates and np.linalg.norm(s) > MAX_LENGTH_FACTOR * radius:
                break
            iterates.append(s)
            self.penalty_weights = np.maximum(self.penalty_weights, MULTIPLIER_FACTOR * solution.multipliers)
            if correction <= MIN_CORRECTION * np.linalg.norm(s):
                break
            subproblem = self._linearize(s, solution.multipliers)
            solution = subproblem._replace(c=subproblem.c - allowed_violations).solve(damping, lower, upper)
        s = min([start, *iterates], key=self._compute_merit)
        if iterates and s is start:
            fractions = 0.5 ** np.arange(1, BACKTRACK_COUNT)
            return min(start + np.outer(fractions, iterates[0] - start), key=self._compute_merit)
        return s

    def _linearize(self, s: FloatArray, multipliers: FloatArray) -> Subproblem:
        """Add the convex part of the constraints' curvature to the Gauss-Newton matrix."""
        m, outputs, jacobian = self._residual_count, self._predict_outputs(s), self._predict_jacobian(s)
        r, J = weight_residuals(outputs[:m], jacobian[:m], self._loss)
        B, half_curvature = 2 * J.T @ J, (self._a.T * (multipliers @ self._C[m:])) @ self._b / 2
        if multipliers.any() and (decomposition := decompose_symmetric(half_curvature + half_curvature.T)):
            curvatures, eigenvectors = decomposition
            B += (eigenvectors * np.maximum(curvatures, 0.0)) @ eigenvectors.T
        return Subproblem(B, 2 * r @ J - B @ s, jacobian[m:], outputs[m:] - jacobian[m:] @ s)

    def _compute_merit(self, s: FloatArray) -> float:
        outputs, m = self._predict_outputs(s), self._residual_count
        penalty = compute_penalty(outputs[m:], self.penalty_weights)
        return self._loss.compute_value(outputs[:m]) + float(penalty)


def _compute_allowed_violations(
    subproblem: Subproblem, radius: float, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Return the violations that remain after the best step towards feasibility well inside the radius."""
    _, g, A, c = subproblem
    max_length = RESTORATION_FRACTION * radius
    if solution := Subproblem(np.eye(g.size), np.zeros(g.size), A, c).solve(0.0, lower, upper):
        s = solution.p
    else:
        norms = np.linalg.norm(A, axis=1) + TINY
        s = minimize_violation(
            c / norms, A / norms[:, None], np.maximum(lower, -radius), np.minimum(upper, radius)
        )
    if solution and np.linalg.norm(s) <= max_length:
        return np.zeros(c.size)
    s = s * min(1.0, max_length / (np.linalg.norm(s) + TINY))
    return np.maximum(c + A @ np.minimum(np.maximum(s, lower), upper), 0.0)


def _find_damping(
    subproblem: Subproblem, radius: float, lower: FloatArray, upper: FloatArray
) -> tuple[float, QuadraticSolution | None]:
    """Return about the least damping whose step lies within the radius, and that step."""
    scale = max(subproblem.B.diagonal().max(), float(np.linalg.norm(subproblem.g)) / radius, TINY)
    low, high = MIN_DAMPING * scale, MAX_DAMPING * scale
    if (solution := subproblem.solve(low, lower, upper)) and np.linalg.norm(solution.p) <= radius:
        return low, solution
    for _ in range(BISECTION_COUNT):
        damping = math.sqrt(low) * math.sqrt(high)
        solution = subproblem.solve(damping, lower, upper)
        low, high = (low, damping) if solution and np.linalg.norm(solution.p) <= radius else (damping, high)
    return high, subproblem.solve(high, lower, upper)
