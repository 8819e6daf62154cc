"""The evaluation of points in the units of x, in which the tests for a minimum work."""

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.numerics.axis_scan import Sampler, run_sampler
from hybridopt.numerics.constants import EPS
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.region_policy import MAX_WIDTH, compute_start_scales

VERIFY_PHASE = "verify"
MIN_SCALE_FLOOR, MAX_SCALE_FLOOR = 1e-3, 0.03  # of a variable's magnitude
MIN_RELATIVE_DISTANCE = 1e-5  # from x0; a variable that has moved less has only its magnitude for a scale


def evaluate_coordinates(state: SearchState, coordinates: FloatArray, phase: str) -> Requests[IntArray]:
    """Evaluate rows of the free variables, rounded and clipped to their bounds, and return their indices."""
    space = state.space
    points = np.tile(space.low, (len(coordinates), 1))
    points[:, space.free_indices] = np.where(space.is_discrete, np.rint(coordinates) + 0.0, coordinates)
    return (yield EvaluationRequest(points.clip(space.low, space.high), phase))


def evaluate_sampler[Returned](state: SearchState, sampler: Sampler[Returned]) -> Requests[Returned]:
    """Send the sampler the merits of its points. Its steps may overflow, so they are kept finite."""
    low, high = compute_finite_bounds(state)

    def evaluate_points(coordinates: FloatArray) -> Requests[FloatArray]:
        indices = yield from evaluate_coordinates(
            state, np.fmin(np.fmax(coordinates, low), high), VERIFY_PHASE
        )
        return state.ranking.compute_merit(indices.astype(int))

    return run_sampler(sampler, evaluate_points)


def compute_finite_bounds(state: SearchState) -> tuple[FloatArray, FloatArray]:
    """Return the bounds of the free variables, limited to ten times the widest region."""
    low, high = state.space.low[state.space.free_indices], state.space.high[state.space.free_indices]
    return np.maximum(low, -10 * MAX_WIDTH), np.minimum(high, 10 * MAX_WIDTH)


def estimate_value_error(state: SearchState, index: int) -> float:
    """Return the error of an evaluation's value, from rounding and from the measured noise."""
    return 2 * EPS * abs(float(state.archive.values[index])) + state.noise_level


def get_coordinates(state: SearchState, indices: IntArray | int) -> FloatArray:
    """Return the free variables of these evaluations."""
    return state.archive.x[indices][..., state.space.free_indices]


def compute_variable_scales(state: SearchState, index: int) -> FloatArray:
    """Return each free variable's magnitude, or its distance from x0 if that is smaller."""
    space, x = state.space, get_coordinates(state, index)
    x0 = np.full(x.size, np.inf) if space.x0 is None else space.x0[space.free_indices]
    units = np.where(space.is_logarithmic, 0.0, compute_start_scales(space))
    magnitudes = np.minimum(np.maximum(np.abs(x), units), state.region.compute_slopes(state.archive.x[index]))
    distances = np.abs(x - x0)
    distances = np.where(distances > MIN_RELATIVE_DISTANCE * units, distances, np.inf)
    # One distance may be short by chance, but if all are, x has a large offset.
    fraction = MAX_SCALE_FLOOR * min(np.max(distances / magnitudes), 1.0)
    return np.clip(distances, max(fraction, MIN_SCALE_FLOOR) * magnitudes, magnitudes)
