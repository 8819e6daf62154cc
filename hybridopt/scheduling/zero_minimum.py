"""The test for a singular minimum at which f is zero, as in an overparameterized fit to exact data.

A descent approaches it only linearly, and the rounding of f never ends that. So it is accepted once f is
negligible, no value has been negative, and x is located. The constraints need no multipliers there.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.descent_poll import poll_combinations
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum
from hybridopt.scheduling.coordinates import (
    VERIFY_PHASE,
    compute_variable_scales,
    evaluate_coordinates,
    get_coordinates,
)


@dataclass(frozen=True)
class ZeroMinimumConstants:
    """A relative length multiplies each variable's scale."""

    # Of f, relative to its first value. It is also absolute, as a start may be many decades too large.
    max_value: float = 1e-12
    retry_ratio: float = 0.01  # of f to its value in the last failed test
    relative_step: float = 0.01
    relative_difference_step: float = 1e-8
    near_value_ratio: float = 10.0  # of an earlier best value to f
    max_near_distance: float = 5e-3  # relative, of that point
    far_value_ratio: float = 100.0  # of a still earlier one to that
    min_order: float = 2.8  # of the growth of f along the path; a regular minimum has 2
    min_distance_ratio: float = 1.5  # of those two points
    halving_count_per_dimension: int = 4  # evaluations within which f must have halved
    min_newton_ratio: float = 1e-3  # of f after a Newton step; a lower one shows a regular minimum
    min_relative_curvature: float = 1e-16  # stands for one that is not positive
    max_linear_reduction: float = 1e3  # of f over one evaluation per variable
    exact_ratio: float = 1e-12  # of f to its rise over a relative step; x is then within 1e-8 of a zero


CONSTANTS = ZeroMinimumConstants()


def is_zero_minimum_due(state: SearchState) -> bool:
    """Return whether a descent is converging linearly to such a minimum, so that the test may end it."""
    return _is_value_negligible(state) and _has_singular_path(state)


def is_equal_zero(state: SearchState, index: int) -> bool:
    """Return whether f vanishes both at this evaluation and at the best one.

    Any offset of f would round them to one value, so they count as equal minima.
    """
    values = np.abs(state.archive.values[[index, state.best_index, 0]])
    is_negligible = values[:2].max() < CONSTANTS.max_value * min(values[2], 1.0)
    return bool(state.options.stops_at_single_basin and is_negligible and state.ranking.is_feasible(index))


def verify_zero_minimum(state: SearchState) -> Requests[bool]:
    """Test the best point, and record the minimum if it passes."""
    if not _is_value_negligible(state):
        return False
    memory = state.solver_memory.setdefault(__name__, {})
    is_singular = memory["is_singular"] = memory.get("is_singular") or _has_singular_path(state)
    memory["failed_value"] = state.archive.values[state.best_index]
    scales, x = compute_variable_scales(state, state.best_index), get_coordinates(state, state.best_index)
    is_small = np.abs(x) < CONSTANTS.relative_step * scales
    if x[is_small].any():
        yield from evaluate_coordinates(state, np.where(is_small, 0.0, x)[None], VERIFY_PHASE)
    value = state.archive.values[state.best_index]
    if value < 0 or (value > 0 and is_small.all()):  # near the origin, x has no scale to be located by
        return False
    if not (minimum := (yield from _poll_best_point(state, scales, is_singular))):
        return False
    state.set_verified_minimum(minimum)
    del memory["failed_value"]
    return True


def _poll_best_point(
    state: SearchState, scales: FloatArray, is_singular: bool
) -> Requests[VerifiedMinimum | None]:
    """No value may be negative. Unless f is zero but for rounding, `is_singular` must hold."""
    space, steps = state.space, CONSTANTS.relative_step * scales
    x, value = get_coordinates(state, state.best_index), float(state.archive.values[state.best_index])

    def evaluate_changes(coordinates: FloatArray) -> Requests[FloatArray]:
        indices = yield from evaluate_coordinates(state, coordinates, VERIFY_PHASE)
        return state.archive.values[indices] - value

    changes = (yield from evaluate_changes(x + np.vstack([np.diag(steps), -np.diag(steps)]))).reshape(2, -1)
    rises = changes.sum(axis=0)
    is_curved = rises > value
    if not (np.isfinite(rises).all() and changes.min() >= -value and is_curved.any()):
        return None
    own_rises = rises * np.minimum(np.abs(x) / scales, 1.0) ** 2  # over a fraction of the variable itself
    is_exact = value <= CONSTANTS.exact_ratio * own_rises[is_curved].min()
    is_unused = ~changes.any(axis=0) & x.all()  # a variable at zero could hide the effect of another
    if not (value == 0 or ((is_exact or is_singular) and (is_curved | is_unused).all())):
        return None
    low, high = space.low[space.free_indices], space.high[space.free_indices]
    reach = np.maximum(low, x - 4 * steps), np.minimum(high, x + 4 * steps)
    sampler = poll_combinations(x, np.diag(steps), changes, is_curved, reach, value)
    if (basis := (yield from run_sampler(sampler, evaluate_changes))) is None:
        return None
    if not (is_exact or state.problem.has_constraints):
        if (np.abs(step := basis.compute_newton_step()) > steps).any():
            return None
        if value + (yield from evaluate_changes((x + step)[None]))[0] < CONSTANTS.min_newton_ratio * value:
            return None
    inverse_hessian = None
    if len(basis.directions) == is_curved.sum():  # no bound has blocked a step
        min_curvature = CONSTANTS.min_relative_curvature * rises.max()
        inverse_hessian = basis.directions.T / np.maximum(basis.curvatures, min_curvature) @ basis.directions
        inverse_hessian += np.diag(~is_curved * steps**2 / min_curvature)
    J = yield from _measure_jacobian(state, state.best_index, scales)
    return VerifiedMinimum(state.best_index, J[0], J[1:], np.zeros(len(J) - 1), None, inverse_hessian)


def _is_value_negligible(state: SearchState) -> bool:
    options, values = state.options, state.archive.values
    if options.needs_full_precision or options.target is not None or not state.ranking.has_feasible_point:
        return False
    failed_value = state.solver_memory.get(__name__, {}).get("failed_value", np.inf)
    value = values[state.best_index]
    return bool(
        (value == 0 or value < CONSTANTS.max_value * min(values[0], 1.0))
        and value < CONSTANTS.retry_ratio * failed_value
        and values[: state.archive.count].min() >= 0
    )


def _has_singular_path(state: SearchState) -> bool:
    """Return whether f has all but vanished by short steps, and grows faster than a quadratic along them."""
    index, d = state.best_index, state.space.dimension
    values = state.archive.values[: index + 1]
    value, indices = values[index], np.flatnonzero(values == np.minimum.accumulate(values))
    if not value > 0:
        return False
    near_index = indices[values[indices] > CONSTANTS.near_value_ratio * value][-1]
    far_indices = indices[values[indices] > CONSTANTS.far_value_ratio * values[near_index]]
    path = np.array([near_index, far_indices[-1] if far_indices.size else near_index])
    steps = get_coordinates(state, path) - get_coordinates(state, index)
    near, far = np.abs(steps / compute_variable_scales(state, index)).max(axis=1)
    if not near < CONSTANTS.max_near_distance:
        return False
    if state.problem.has_constraints:  # infeasible iterates make the path irregular, so only its rate counts
        return bool(values[: max(index - d, 1)].min() < CONSTANTS.max_linear_reduction * value)
    is_falling = values[: max(index - CONSTANTS.halving_count_per_dimension * (d + 1), 1)].min() > 2 * value
    near_root, far_root = (values[path] / value) ** (1 / CONSTANTS.min_order) - 1
    return bool(is_falling and CONSTANTS.min_distance_ratio < far / near < far_root / near_root)


def _measure_jacobian(state: SearchState, index: int, scales: FloatArray) -> Requests[FloatArray]:
    """Return that of f and the constraints, by forward differences."""
    x, space, archive = get_coordinates(state, index), state.space, state.archive
    steps = CONSTANTS.relative_difference_step * scales
    steps = np.where(x + steps > space.high[space.free_indices], -steps, steps)
    indices = yield from evaluate_coordinates(state, x + np.diag(steps), VERIFY_PHASE)
    rows = np.append(index, indices)
    values = np.column_stack([archive.values[rows], archive.constraints[rows]])
    return (values[1:] - values[0]).T / (get_coordinates(state, indices).diagonal() - x)
