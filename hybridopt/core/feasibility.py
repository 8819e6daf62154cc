"""The violation up to which a constraint counts as satisfied."""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.archive import Archive
from hybridopt.core.search_region import SearchRegion

ABSOLUTE_TOLERANCE = 1e-8
GLOBAL_TOLERANCE = 1e-8  # relative to the largest magnitude that the constraint has had
LOCAL_TOLERANCE = 1e-6  # relative to the magnitude of its terms near the best point
ROUNDING_TOLERANCE = 1e-13  # the same
MAX_SLOPE_RATIO = 1e4  # of a slope to the constraint's range over that of the variable
REGION_RESOLUTION = 2e-15  # of a point that a solver requests, relative to the region's width


class FeasibilityTolerances:
    """Each tolerance is 1e-8, unless the units of its constraint make that too loose or unattainable.

    The magnitude of a constraint's terms is estimated as |Jacobian| @ |x|.
    """

    def __init__(self, archive: Archive, region: SearchRegion) -> None:
        space = region.space
        self._archive, self._free_indices = archive, space.free_indices
        self._resolutions = REGION_RESOLUTION * region.width * ~(space.is_logarithmic | space.is_discrete)
        self._global_limits: FloatArray | float = np.inf
        self._local_limits: FloatArray | float = np.inf
        self._rounding_errors: FloatArray | float = 0.0
        self._max_resolution_errors: FloatArray | float = np.inf
        self._max_slopes: FloatArray | float = np.inf

    def limit_resolution_errors(self, offsets: FloatArray) -> None:
        """From the next linearization on, keep each tolerance far below its constraint's constant term."""
        limits = LOCAL_TOLERANCE * np.abs(offsets)
        self._max_resolution_errors = np.minimum(self._max_resolution_errors, limits)

    def update_magnitudes(self) -> FloatArray:
        """Take the archive's constraint values into account, and return the tolerances."""
        archive = self._archive
        values, points = archive.constraints[: archive.count], archive.x[: archive.count]
        high = values.max(axis=0, where=np.isfinite(values), initial=-np.inf)
        low = values.min(axis=0, where=np.isfinite(values), initial=np.inf)
        self._global_limits = GLOBAL_TOLERANCE * np.maximum(high, -low).clip(min=0.0)
        with np.errstate(all="ignore"):
            ranges = (high - low).clip(min=0.0)[:, None]
            self._max_slopes = MAX_SLOPE_RATIO * ranges / np.ptp(points, axis=0)[self._free_indices]
        return self._compute_tolerances()

    def update_linearization(
        self, index: int, jacobian: FloatArray, resolved_axes: BoolArray | bool
    ) -> FloatArray:
        """Take the Jacobian at an evaluation into account, and return the tolerances."""
        slopes = np.abs(np.nan_to_num(jacobian, posinf=0.0, neginf=0.0))
        magnitudes = np.abs(self._archive.x[index][self._free_indices])
        term_magnitudes = slopes @ magnitudes
        resolution_errors = np.minimum(slopes @ self._resolutions, self._max_resolution_errors)
        local_limits = np.maximum(LOCAL_TOLERANCE * term_magnitudes, resolution_errors)
        is_informative = local_limits > 0  # a row of zeros may only mean that the differences were too short
        self._local_limits = np.where(is_informative, local_limits, self._local_limits)
        # A step far longer than |x|, or a short one across a jump, can overestimate a slope by any factor.
        limited_slopes = np.fmin(slopes, self._max_slopes)
        rounding_errors = ROUNDING_TOLERANCE * limited_slopes @ (magnitudes * resolved_axes)
        self._rounding_errors = np.where(is_informative, rounding_errors, self._rounding_errors)
        return self._compute_tolerances()

    def _compute_tolerances(self) -> FloatArray:
        limits = np.minimum(np.minimum(self._global_limits, self._local_limits), ABSOLUTE_TOLERANCE)
        return np.asarray(np.maximum(limits, self._rounding_errors))
