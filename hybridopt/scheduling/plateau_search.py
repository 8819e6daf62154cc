"""The searches beyond a plateau, along the decades of each variable.

A parameter that is wrong by orders of magnitude saturates its term of a model, as a time constant of 1 s
does in a record of 5 ns. Every nearby start then leads to the same value, so repeats prove nothing.
"""

import math

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.numerics.covariance import invert_normal_matrix
from hybridopt.portfolio.context import Search, SolverContext, run_solver
from hybridopt.portfolio.local import create_fit_search
from hybridopt.portfolio.local.gauss_newton import Linearization
from hybridopt.portfolio.local.linear_parameters import detect_linear_axes, project_point
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.coordinates import VERIFY_PHASE, evaluate_coordinates, get_coordinates
from hybridopt.scheduling.single_basin import RESTART_PHASE
from hybridopt.scheduling.termination import REPEAT_TOLERANCE, has_best_value

DOWNWARD_FACTORS = np.logspace(0, -15, 16)
UPWARD_DECADE_COUNT = 6  # fewer, since a huge rate can make a model slow
MAX_DECADE_COUNT = 50
DESCENT_LIMIT_PER_DIMENSION = 100


def poll_decades(state: SearchState, axes: BoolArray, noise: float) -> Requests[None]:
    """Divide each of these free variables of the best point by powers of 10, until f rises above `noise`.

    No variable grows, since f may overflow or underflow far along a flat direction.
    """
    space = state.space
    for axis in np.flatnonzero(axes & ~(space.is_discrete | space.is_logarithmic)).tolist():
        x = get_coordinates(state, state.best_index)
        for factor in DOWNWARD_FACTORS[1:] if x[axis] else ():
            point = x * np.where(np.arange(x.size) == axis, factor, 1.0)
            (index,) = yield from evaluate_coordinates(state, point[None], VERIFY_PHASE)
            merit, best_merit = state.ranking.compute_merit(np.array([index, state.best_index]))
            if merit > best_merit + 10 * noise or get_coordinates(state, index)[axis] != point[axis]:
                break


def is_fit_plateau_search_due(state: SearchState) -> bool:
    """Return whether the best fit has an unidentifiable parameter, and has not been searched from."""
    jacobian = state.fit.find_jacobian(get_coordinates(state, state.best_index))
    if state.options.is_local or jacobian is None or not state.ranking.has_feasible_point:
        return False
    searched_index = state.solver_memory.get(__name__, {}).get("index")
    if searched_index is not None and has_best_value(state, searched_index):
        return False
    axes = ~state.space.is_discrete
    inverse = invert_normal_matrix(jacobian.J[:, axes], jacobian.errors[axes], np.zeros((0, axes.sum())))
    return bool(inverse.is_unidentifiable.any())


def search_beyond_fit_plateau(state: SearchState) -> Requests[bool]:
    """Scan the decades of each nonlinear parameter, and descend. Return whether the fit has improved."""
    space, index = state.space, state.best_index
    state.solver_memory[__name__] = {"index": index}
    jacobian, context = (
        state.fit.find_jacobian(get_coordinates(state, index)),
        SolverContext(state, RESTART_PHASE),
    )
    assert jacobian
    x = state.region.to_axis_coordinates(state.archive.x[index])
    linearization = Linearization(x, jacobian.residuals, jacobian.J, jacobian.constraint_jacobian)
    linear_axes = yield from run_solver(context, detect_linear_axes(context, linearization))
    if linear_axes is None:
        return False
    base = x.copy()
    base[linear_axes] = 0.0  # on a plateau they may have diverged, and cancel each other
    is_scanned = (base != 0) & ~(space.is_discrete | space.is_logarithmic)
    upward_count = UPWARD_DECADE_COUNT
    if not jacobian.J.any():  # the whole model may be lost in the rounding of the data
        upward_count += int(np.log10(np.abs(jacobian.residuals).max()).clip(0, MAX_DECADE_COUNT))
    for axis in np.flatnonzero(is_scanned).tolist():
        for factors in (DOWNWARD_FACTORS, np.logspace(0, upward_count, upward_count + 1)):
            points = np.tile(base, (factors.size, 1))
            points[:, axis] *= factors
            points = state.region.to_axis_coordinates(state.region.to_points(points))  # within the bounds
            context = SolverContext(state, RESTART_PHASE)
            start = yield from run_solver(context, _find_plateau_end(context, points, linear_axes))
            if start is not None:
                search = _descend_from_point(context, start)
                yield from run_solver(context, search, DESCENT_LIMIT_PER_DIMENSION * context.d)
            if not has_best_value(state, index):
                return True
    return False


def _find_plateau_end(
    context: SolverContext, points: FloatArray, linear_axes: IntArray
) -> Search[FloatArray | None]:
    """Follow the points until the loss rises, and return a start for a descent, or None.

    That is the last point before the rise if it is better than the best fit, and else the first after it.
    """
    min_value, best_value = math.inf, context.lowest
    previous_point = None
    for position, point in enumerate(points):
        projected, value = yield from _compute_profile_loss(context, point, linear_axes)
        if not value <= min_value * (1 + REPEAT_TOLERANCE):
            if min_value < best_value * (1 - REPEAT_TOLERANCE):
                return previous_point
            return projected if position > 1 and value < math.inf else None
        previous_point, min_value = projected, min(value, min_value)
    return previous_point if min_value < best_value * (1 - REPEAT_TOLERANCE) else None


def _compute_profile_loss(
    context: SolverContext, x: FloatArray, linear_axes: IntArray
) -> Search[tuple[FloatArray, float]]:
    """Like `project_point`, also without linear axes."""
    if linear_axes.size:
        return (yield from project_point(context, x, linear_axes))
    yield EvaluationRequest(context.region.to_points(x[None].copy()), context.name)
    return x, float(context.archive.values[context.rows[0]])


def _descend_from_point(context: SolverContext, x: FloatArray) -> Search[None]:
    yield EvaluationRequest(context.region.to_points(x[None].copy()), context.name)
    yield from create_fit_search(context, int(context.rows[0])).run()
