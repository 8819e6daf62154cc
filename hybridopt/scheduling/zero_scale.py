"""The test for bounds that are far wider than the variables' scale, such as ±1000 around a solution near 1.

Far from such a solution f often saturates or overflows, and a uniform sample has no point near it.
"""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.transforms import AsinhTransform
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.noise_detection import PROBE_PHASE

# Set on generated problems. Magnitudes are relative to the region's width.
MAGNITUDES = np.geomspace(0.1, 1e-7, 13)
TEST_POSITIONS = [4, 12]  # of those that decide whether the others are evaluated
ZERO_MARGIN = 1e-3  # by which a range may miss zero
PLATEAU_TOLERANCE = 0.01  # of the range of f along the ray
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-9, 0.015  # of a best point that shows a scale
RADIUS_FACTOR = 5.0  # of the magnitude, for the region of a search


class ZeroScale(NamedTuple):
    magnitude: float
    start_index: int  # of the best evaluation up to that magnitude


def scan_towards_zero(state: SearchState) -> Requests[ZeroScale | None]:
    """Return the largest magnitude on a random ray at which f beats the best point, or leaves a plateau."""
    region, previous_index = state.region, state.ranking.best_index
    if not (axes := _find_zero_axes(region)).any():
        return None
    base = 0.5 if previous_index is None else region.encode(state.archive.x[previous_index])
    signs = np.where(state.rng.random(axes.size) > region.zero_position, 1.0, -1.0)
    direction = signs * state.rng.uniform(0.3, 1.0, axes.size)

    def create_request(magnitudes: FloatArray) -> EvaluationRequest:
        points = region.zero_position.clip(0.0, 1.0) + np.outer(magnitudes, direction)
        return state.create_request(np.where(axes, points, base), PROBE_PHASE)

    def find_improvements(indices: IntArray) -> BoolArray:
        is_valid = state.archive.values[indices] < np.inf
        if previous_index is None:
            return is_valid
        return is_valid & [state.is_significant_improvement(index, previous_index) for index in indices]

    if not (
        _has_flat_start(state) or find_improvements((yield create_request(MAGNITUDES[TEST_POSITIONS]))).any()
    ):
        return None
    indices = yield create_request(MAGNITUDES)
    values = state.ranking.compute_merit(indices)
    if not (is_informative := find_improvements(indices)).any():
        is_informative = _find_end_of_plateau(values)
    if not (is_informative := is_informative & (MAGNITUDES < MAX_MAGNITUDE)).any():
        return None
    first = is_informative.argmax()
    return ZeroScale(float(MAGNITUDES[first]), int(indices[first + values[first:].argmin()]))


def _has_flat_start(state: SearchState) -> bool:
    """Return whether most of the first points have failed or tied."""
    values = state.archive.values[: min(state.space.dimension + 1, state.archive.count)]
    return 2 * np.unique(values[values < np.inf]).size <= values.size


def _find_end_of_plateau(values: FloatArray) -> BoolArray:
    """Return the finite values that differ from the first, if the second does not."""
    is_valid = values < np.inf
    tolerance = PLATEAU_TOLERANCE * np.ptp(values[is_valid]) if is_valid.any() else 0.0
    is_different = is_valid & (np.abs(values - values[0]) > tolerance)
    return is_different & ~is_different[1]


def measure_best_magnitude(state: SearchState) -> float | None:
    """Return that of the best point, if it is too near zero on several axes to be so by chance."""
    if state.ranking.best_index is None:
        return None
    region = state.region
    offsets = (region.encode(state.archive.x[state.best_index]) - region.zero_position)[
        _find_zero_axes(region)
    ]
    magnitude = float(np.abs(offsets).max(initial=0.0))
    return magnitude if offsets.size > 1 and MIN_MAGNITUDE < magnitude < MAX_MAGNITUDE else None


def create_zero_region(region: SearchRegion, magnitude: float) -> SearchRegion:
    """Return the part of the region that is near zero."""
    radii = np.where(_find_zero_axes(region), RADIUS_FACTOR * magnitude * region.width, np.inf)
    center = region.origin + region.zero_position.clip(0.0, 1.0) * region.width
    return SearchRegion(region.space, center - radii, center + radii)


def create_zero_transform(region: SearchRegion, magnitude: float) -> AsinhTransform:
    """Return a transform of the whole region that is linear up to this magnitude, and then logarithmic."""
    return AsinhTransform(region.zero_position, _find_zero_axes(region) / magnitude)


def _find_zero_axes(region: SearchRegion) -> BoolArray:
    """Return the continuous axes whose range contains zero, or nearly so."""
    return (np.abs(region.zero_position - 0.5) < 0.5 + ZERO_MARGIN) & ~region.space.is_discrete
