"""The minimum of a quadratic model of f in a box, subject to quadratic models of the constraints c <= 0."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.linear_algebra import decompose_symmetric, solve_positive_definite
from hybridopt.numerics.quadratic_program import QuadraticProgram, minimize_violation
from hybridopt.numerics.taylor_model import TaylorModel

MAX_ITERATION_COUNT = 5
STEP_TOLERANCE, RESTORATION_TOLERANCE = 1e-3, 1e-2  # of an iteration, relative to the whole step
BOUND_TOLERANCE = 1e-14
RANK_TOLERANCE = 1e-12  # of the squared singular values of unit normals
# The least curvature, relative to the Lagrangian's gradient over the box, to that of f, and to the Hessian.
MIN_BOX_CURVATURE, MIN_GRADIENT_CURVATURE, MIN_RELATIVE_CURVATURE = 1e-3, 1e-7, 1e-10


class ModelStep(NamedTuple):
    p: FloatArray
    multipliers: FloatArray
    is_restoring: bool  # whether the box has no feasible point, so that p only reduces the violation


def minimize_model(
    model: TaylorModel, c: FloatArray, lower: FloatArray, upper: FloatArray, multipliers: FloatArray
) -> ModelStep:
    """Run a few iterations of SQP on the model from p = 0, where the constraints have the values c."""
    if not c.size:
        p = solve_positive_definite(model.H[0], -model.J[0])
        if p is not None and ((lower <= p) & (p <= upper)).all():
            return ModelStep(p, multipliers, False)
        program = None if p is None else QuadraticProgram(model.H[0], model.J[0], model.J[1:])
        if program and (solution := program.solve(c, lower, upper, np.zeros(lower.size))):
            return ModelStep(solution.p, multipliers, False)
    p, is_restoring = np.zeros(lower.size), True
    changes, J = np.zeros(1 + c.size), model.J
    for iteration in range(MAX_ITERATION_COUNT):
        values, box = c + changes[1:], (lower - p, upper - p)
        B = _convexify_hessian(model, J, multipliers, *box)
        if solution := QuadraticProgram(B, J[0], J[1:]).solve(values, *box, np.zeros(p.size)):
            step, multipliers = solution.p, solution.multipliers
            if not is_restoring:
                new_changes = model.predict_changes(p + step)
                violation_changes = np.maximum(c + new_changes[1:], 0.0) - np.maximum(values, 0.0)
                if new_changes[0] + 2 * multipliers @ violation_changes > changes[0]:
                    step = step / 2
            is_restoring = False
        elif is_restoring:
            step = minimize_violation(values, J[1:], *box)
            new_values = c + model.predict_changes(p + step)[1:]
            if iteration and compute_violation_norm(new_values) >= compute_violation_norm(values):
                break
        else:
            break
        p = p + step
        if (
            np.abs(step).max()
            <= (RESTORATION_TOLERANCE if is_restoring else STEP_TOLERANCE) * np.abs(p).max()
        ):
            break
        changes, J = model.predict_changes(p), model.predict_jacobian(p)
    return ModelStep(p, multipliers, is_restoring)


def compute_violation_norm(c: FloatArray) -> float:
    violations = np.maximum(c, 0.0)
    return float(np.sqrt(violations @ violations))


def split_space(normals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return orthonormal rows that span these normals, and others that span their tangent space."""
    if not len(normals):
        return normals, np.eye(normals.shape[1])
    units = normals / (np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None] + 1e-150)
    if not (decomposition := decompose_symmetric(units.T @ units)):
        return normals[:0], np.eye(normals.shape[1])
    is_normal = decomposition[0] > RANK_TOLERANCE
    return decomposition[1].T[is_normal], decomposition[1].T[~is_normal]


def _convexify_hessian(
    model: TaylorModel, J: FloatArray, multipliers: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Return the Lagrangian's, with absolute eigenvalues in the normal space and in the tangent space."""
    coefficients = np.concatenate([[1.0], multipliers])
    W, gradient = model.H.T @ coefficients, coefficients @ J
    is_blocked = np.where(gradient > 0, -lower, upper) <= BOUND_TOLERANCE
    identity = np.eye(lower.size)
    normals, _ = split_space(np.concatenate([J[1:][multipliers > 0], identity[is_blocked]]))
    floor = max(
        MIN_BOX_CURVATURE * np.abs(gradient).max() / (upper - lower).max()
        + MIN_GRADIENT_CURVATURE * np.abs(J[0]).max(),
        MIN_RELATIVE_CURVATURE * np.abs(W).max(),
        1e-30,
    )
    reflection = identity - 2 * normals.T @ normals  # negates the blocks that couple the two spaces
    if not (decomposition := decompose_symmetric((W + reflection @ W @ reflection) / 2)):
        return identity
    curvatures, vectors = decomposition
    return vectors * np.maximum(np.abs(curvatures), floor) @ vectors.T
