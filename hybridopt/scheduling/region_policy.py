"""The search region along variables without finite bounds: its first size, its growth and its recentering."""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.search_space import SearchSpace

OPEN_WIDTH = 1e20  # given an x0, bounds this far apart stand for no bounds
MAX_WIDTH = 1e100
INITIAL_RADIUS = 4.0  # as a multiple of |x0|, and as a lower limit
SMALL_MAGNITUDE = 1e-3  # an x0 below it shows the unit of its variable, so the lower limit does not apply
GROWTH_FACTOR = 8.0
MAGNITUDE_RADIUS = 1.5  # of a region around a minimum, as a multiple of its magnitude
COARSE_FACTOR = 1e3  # a region that has grown by this factor no longer resolves the detail of the first one
MAX_RECENTERING_COUNT = 6
UNDERRESOLVED_FRACTION = 1e-4


class RegionPolicy:
    """With `has_residuals`, the local search needs no region, and can end far outside it."""

    def __init__(
        self, space: SearchSpace, initial_radius: float, is_local: bool = False, has_residuals: bool = False
    ) -> None:
        self._has_residuals = has_residuals
        self._space = space
        self.initial_region = whole_space = SearchRegion(space)
        self._is_open_variable = ~(whole_space.width < OPEN_WIDTH) & (space.x0 is not None)
        if is_local:  # the first region stays near x0, however wide the bounds are
            self._is_open_variable = ~space.is_categorical
        if space.x0 is not None:
            center = whole_space.to_axis_coordinates(space.x0)
            radius = np.maximum(INITIAL_RADIUS * np.abs(center), max(initial_radius, INITIAL_RADIUS))
            is_small = (center != 0) & (np.abs(center) < SMALL_MAGNITUDE) & (initial_radius == 0)
            radius = np.where(is_small, INITIAL_RADIUS * np.abs(center), radius)
            self.initial_region = self._create_region(center, radius)
        self._base_width = self.initial_region.width
        self._recentering_count = 0
        self.is_coarse = self.has_widened = False

    def grow_region(self, region: SearchRegion, x: FloatArray, grow_all_axes: bool) -> SearchRegion | None:
        """Return a wider region if x lies near an open side."""
        u = region.encode(x)
        if np.abs(u - 0.5).max(initial=0.0) < 0.39:  # the common case, at each new best point
            return None
        outward = np.maximum(
            np.where(region.is_open_below, 1 - u, 0.0), np.where(region.is_open_above, u, 0.0)
        )
        outward *= region.width < MAX_WIDTH
        if outward.max(initial=0.0) < 0.9:
            return None
        # Variables that are approaching a side grow too, since each change restarts the searches.
        is_growing = outward > (0.0 if grow_all_axes else 0.7)
        center, radius = region.origin + u * region.width, GROWTH_FACTOR * region.width * is_growing
        if self._has_residuals:
            radius = np.maximum(radius, MAGNITUDE_RADIUS * np.abs(center) * is_growing)
        start = np.minimum(region.origin, center - radius)
        region = SearchRegion(self._space, start, np.maximum(region.origin + region.width, center + radius))
        has_grown = (region.width > COARSE_FACTOR * self._base_width).any() and region.width.max() < MAX_WIDTH
        self.is_coarse = (
            bool(has_grown) and not self._has_residuals and self._recentering_count < MAX_RECENTERING_COUNT
        )
        return region

    def extend_initial_region(self, radii: FloatArray) -> SearchRegion:
        self.initial_region = extend_region(self.initial_region, radii)
        self._base_width = self.initial_region.width
        return self.initial_region

    def recenter_region(self, x: FloatArray) -> SearchRegion:
        """Return a region of the first size around x, from which it can grow again."""
        center = self.initial_region.to_axis_coordinates(x)
        region = self._create_region(center, np.maximum(self._base_width / 2, 1e-6 * np.abs(center)))
        self._base_width, self.is_coarse = region.width, False
        self._recentering_count += 1
        return region

    def can_widen_region(self, region: SearchRegion, x: FloatArray) -> bool:
        """Return whether recentering has left a region that is narrow beside the magnitude of x."""
        is_narrow = self._is_open_variable & (region.width < np.abs(region.to_axis_coordinates(x)))
        return bool(self._recentering_count and not self.has_widened and is_narrow.any())

    def widen_region(self, region: SearchRegion, x: FloatArray) -> SearchRegion:
        """Return the first region of a run that starts at x, in which other basins are likely to lie."""
        center = region.to_axis_coordinates(x)
        region = self._create_region(center, np.maximum(region.width / 2, INITIAL_RADIUS * np.abs(center)))
        self._base_width, self.has_widened = region.width, True
        return region

    def _create_region(self, center: FloatArray, radius: FloatArray) -> SearchRegion:
        radius = np.where(self._is_open_variable, radius, np.inf)
        return SearchRegion(self._space, center - radius, center + radius)


def extend_region(region: SearchRegion, radii: FloatArray) -> SearchRegion:
    """Return the region that also covers these radii around x0."""
    assert region.space.x0 is not None
    center = region.to_axis_coordinates(region.space.x0)
    start = np.where(region.is_open_below, np.minimum(region.origin, center - radii), -np.inf)
    end = np.where(region.is_open_above, np.maximum(region.origin + region.width, center + radii), np.inf)
    return SearchRegion(region.space, start, end)


def compute_start_scales(space: SearchSpace, zero_scales: FloatArray | float = 1.0) -> FloatArray:
    """Return |x0| of each free variable, or `zero_scales` where that is 0; at most 1, and 1 without an x0."""
    if space.x0 is None:
        return np.ones(space.dimension)
    magnitudes = np.abs(space.x0[space.free_indices])
    return np.minimum(np.where(magnitudes > 0, magnitudes, zero_scales), 1.0)


def is_at_growth_limit(region: SearchRegion, x: FloatArray) -> bool:
    """Return whether x has moved towards an open side as far as a region can grow."""
    is_open = np.where(region.encode(x) < 0.5, region.is_open_below, region.is_open_above)
    return bool((is_open & (np.abs(x[region.space.free_indices]) > MAX_WIDTH / 100)).any())


def find_narrow_axes(region: SearchRegion) -> BoolArray:
    """Return the open axes whose width follows a small entry of x0."""
    return (region.is_open_below | region.is_open_above) & (region.width < INITIAL_RADIUS)


def find_underresolved_axes(region: SearchRegion, x: FloatArray) -> BoolArray:
    """Return the continuous axes along which x is not zero, but tiny beside the region's width."""
    space = region.space
    magnitudes = np.abs(x[space.free_indices])
    is_linear = ~(space.is_discrete | space.is_logarithmic)
    return is_linear & (magnitudes > 0) & (magnitudes < UNDERRESOLVED_FRACTION * region.width)


def create_local_region(region: SearchRegion, x: FloatArray) -> SearchRegion:
    """Return the region with its underresolved axes narrowed to the magnitude of x."""
    is_narrowed = find_underresolved_axes(region, x)
    if not is_narrowed.any():
        return region
    center = region.to_axis_coordinates(x)
    start = np.where(is_narrowed, center - INITIAL_RADIUS * np.abs(center), region.origin)
    end = np.where(is_narrowed, center + INITIAL_RADIUS * np.abs(center), region.origin + region.width)
    return SearchRegion(region.space, start, end)
