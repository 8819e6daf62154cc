"""The test of whether a small entry of x0 shows its variable's unit, or is near zero by chance."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.core.search_region import SearchRegion
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.noise_detection import PROBE_PHASE
from hybridopt.scheduling.region_policy import INITIAL_RADIUS, SMALL_MAGNITUDE, find_narrow_axes

STEP_FRACTION = 0.01  # of a radius
MIN_RELATIVE_CHANGE = 1e-3  # of f over such a step, if the radius is on the variable's scale
RADIUS_FACTOR = 10.0
MIN_GROWN_RADIUS = 1e-20  # bounds the number of steps from an entry such as 1e-300
MIN_SLOPE_RATIO = 0.5  # of the last two steps, unless f saturates


def measure_start_radii(state: SearchState, region: SearchRegion) -> Requests[FloatArray]:
    """Return a radius around x0 for each axis along which the region is too narrow, and else 0.

    It grows until f changes notably. Where f stays constant or saturates, the entry of x0 is trusted.
    """
    space, radii = state.space, np.zeros(state.space.dimension)
    if space.x0 is None:
        return radii
    center = space.x0[space.free_indices]
    is_narrow = (
        find_narrow_axes(region) & (center != 0) & (np.abs(center) < SMALL_MAGNITUDE) & ~space.is_logarithmic
    )
    for axis in np.flatnonzero(is_narrow).tolist():
        radii[axis] = yield from _measure_radius(state, space.x0, int(space.free_indices[axis]))
    return radii


def _measure_radius(state: SearchState, x0: FloatArray, variable: int) -> Requests[float]:
    space, first_radius = state.space, INITIAL_RADIUS * abs(float(x0[variable]))
    radius, slopes = first_radius, [0.0]
    while True:
        points = np.array([x0, x0])
        points[1, variable] += np.copysign(STEP_FRACTION * radius, x0[variable])
        indices = yield EvaluationRequest(points.clip(space.low, space.high), PROBE_PHASE)
        start_value, value = state.archive.values[indices]
        if not abs(value - start_value) <= MIN_RELATIVE_CHANGE * abs(start_value):
            return radius if radius > first_radius else 0.0
        slopes.append(abs(value - start_value) / radius)
        if radius >= INITIAL_RADIUS:
            return INITIAL_RADIUS if slopes[-1] > MIN_SLOPE_RATIO * slopes[-2] else 0.0
        radius = min(max(RADIUS_FACTOR * radius, MIN_GROWN_RADIUS), INITIAL_RADIUS)
