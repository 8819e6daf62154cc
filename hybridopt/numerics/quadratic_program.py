"""Quadratic programs: minimize g p + p B p / 2 subject to c + A p <= 0 and lower <= p <= upper."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import invert_cholesky_factor, solve_minimum_norm

BASE_NODE_LIMIT = 40  # of branch and bound, which gets two more nodes per integer variable
INTEGRALITY_TOLERANCE = 1e-6
EQUALITY_SLACK = 1e-12  # keeps rounding from making the two inequalities of an equality inconsistent
MIN_FEASIBLE_RESIDUAL = 1e-6  # of the least-squares problem; a residual of 0 proves infeasibility


class QuadraticSolution(NamedTuple):
    p: FloatArray
    multipliers: FloatArray
    free_dimension: int  # the number of variables minus the number of active constraints and bounds


class QuadraticProgram:
    """Solved as a least-distance problem by non-negative least squares (Lawson and Hanson 1974, ch. 23)."""

    def __init__(self, B: FloatArray, g: FloatArray, A: FloatArray) -> None:
        self.B, self.g, self.A = B, g, A
        # With p = root @ z, the objective is the squared distance of z from that of the Newton step.
        if (root := invert_cholesky_factor(B)) is None:
            root = np.diag(np.abs(B.diagonal()) ** -0.5)
        self._root, self._newton_step = root, -root @ (g @ root)
        self._normals = np.concatenate([A, np.eye(g.size), -np.eye(g.size)])
        whitened = self._normals @ root
        self._norms = np.sqrt(np.einsum("ij,ij->i", whitened, whitened)) + TINY
        self._whitened_normals = whitened / self._norms[:, None]

    def solve(
        self, c: FloatArray, lower: FloatArray, upper: FloatArray, spacing: FloatArray
    ) -> QuadraticSolution | None:
        """Return None if no feasible p is found. Where `spacing` is not 0, p is a multiple of it."""
        relaxed = self._solve_relaxation(c, lower, upper)
        if relaxed is None or not spacing.any():
            return relaxed
        is_integer = spacing > 0
        divisors = np.where(is_integer, spacing, 1.0)
        # Branch and bound: depth first towards the nearest integer, with the other branch in a heap.
        open_nodes: list[tuple[float, int, FloatArray, FloatArray]] = []
        incumbent, incumbent_value = None, np.inf
        for node in range(BASE_NODE_LIMIT + 2 * int(is_integer.sum())):
            if relaxed and (value := float(relaxed.p @ (self.g + self.B @ relaxed.p / 2))) < incumbent_value:
                multiples = relaxed.p / divisors
                fractions = is_integer * (multiples - np.rint(multiples))
                i = np.abs(fractions).argmax()
                if abs(fractions[i]) > INTEGRALITY_TOLERANCE:
                    new_upper, new_lower = upper.copy(), lower.copy()
                    new_upper[i] = np.floor(multiples[i]) * spacing[i]
                    new_lower[i] = np.ceil(multiples[i]) * spacing[i]
                    branches = [(lower, new_upper), (new_lower, upper)]
                    (lower, upper), other_branch = branches if fractions[i] > 0 else branches[::-1]
                    heapq.heappush(open_nodes, (value, node, *other_branch))
                    relaxed = self._solve_relaxation(c, lower, upper)
                    continue
                incumbent, incumbent_value = relaxed, value
            if not open_nodes or open_nodes[0][0] >= incumbent_value:
                break
            _, _, lower, upper = heapq.heappop(open_nodes)
            relaxed = self._solve_relaxation(c, lower, upper)
        return incumbent

    def _solve_relaxation(
        self, c: FloatArray, lower: FloatArray, upper: FloatArray
    ) -> QuadraticSolution | None:
        offsets = np.concatenate([c, -upper, lower])
        violations = (offsets + self._normals @ self._newton_step) / self._norms
        max_violation = violations.max()
        if max_violation <= 0:
            return QuadraticSolution(self._newton_step, np.zeros(c.size), lower.size)
        solution = solve_least_distance(self._whitened_normals, violations / max_violation - EQUALITY_SLACK)
        if solution is None:
            return None
        z, multipliers = solution
        p, active = self._newton_step + self._root @ z * max_violation, np.flatnonzero(multipliers)
        if 0 < active.size <= p.size:  # the sum above cancels, so project p onto its active constraints
            residuals = (offsets + self._normals @ p)[active] / self._norms[active]
            if (correction := solve_minimum_norm(self._whitened_normals[active], residuals)) is not None:
                p = p - self._root @ correction
        multipliers = (multipliers * max_violation / self._norms)[: c.size]
        return QuadraticSolution(np.minimum(np.maximum(p, lower), upper), multipliers, p.size - active.size)


def minimize_violation(c: FloatArray, A: FloatArray, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Return a short step p within its bounds that minimizes the sum of squares of max(c + A p, 0)."""
    d, can_be_violated = lower.size, c + np.maximum(A * lower, A * upper).sum(axis=1) > 0
    c, A = c[can_be_violated], A[can_be_violated]
    max_violation = c.max(initial=0.0)
    if max_violation <= 0:
        return np.zeros(d)
    # One slack variable per constraint. Its small coefficient makes a violation cost more than a step.
    slack = 0.03 * min(1.0, max_violation) * np.eye(c.size + 2 * d, c.size)
    normals = np.hstack([np.concatenate([A, np.eye(d), -np.eye(d)]), -slack])
    scale = max(max_violation, 1.0) * 30
    solution = solve_least_distance(normals, np.concatenate([c, -upper, lower]) / scale)
    return np.zeros(d) if solution is None else (solution[0][:d] * scale).clip(lower, upper)


def solve_least_distance(normals: FloatArray, offsets: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the shortest z with offsets + normals @ z <= 0 and its multipliers, or None if there is none."""
    system = np.vstack([-normals.T, np.maximum(offsets, -1e12)])
    right_side = np.zeros(len(system))
    right_side[-1] = 1.0
    try:
        weights, residual = nnls(system, right_side, maxiter=10 * sum(system.shape))
    except RuntimeError, ValueError:  # the active set has cycled, or the input has overflowed
        return None
    if residual < MIN_FEASIBLE_RESIDUAL:
        return None
    multipliers = weights / residual**2
    return -multipliers @ normals, multipliers
