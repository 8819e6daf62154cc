"""The map between the unit cube that solvers see and a box within the bounds."""

from collections.abc import Iterator

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.search_space import SearchSpace

NO_ZERO_POSITION = -1e9  # far outside the unit cube, so that no transform applies to the axis
CANDIDATE_BATCH_SIZE = 32


class SearchRegion:
    """An immutable box with one axis per free variable, by default the whole space.

    Its limits are in axis coordinates: the logarithm of a logarithmic variable, else the variable itself.
    A side is open if it lies inside the bounds.
    """

    def __init__(
        self, space: SearchSpace, start: FloatArray | float = -np.inf, end: FloatArray | float = np.inf
    ) -> None:
        self.space = space
        self._has_logarithmic = bool(space.is_logarithmic.any())
        self._has_discrete = bool(space.is_discrete.any())
        self._low, self._high = space.low[space.free_indices], space.high[space.free_indices]
        # Each integer owns half a unit on both sides, so that all are equally likely.
        floor = self._apply_logarithm(self._low - 0.5 * space.is_discrete)
        ceiling = self._apply_logarithm(self._high + 0.5 * space.is_discrete)
        self.is_open_below, self.is_open_above = start > floor, end < ceiling
        self.is_open = bool(self.is_open_below.any() or self.is_open_above.any())
        self.origin = np.maximum(start, floor)
        with np.errstate(all="ignore"):
            self.width = np.minimum(end, ceiling) - self.origin
            zero_position = np.clip(-self.origin / self.width, NO_ZERO_POSITION, -NO_ZERO_POSITION)
            end = self.origin + self.width
        # In a plain box, axis coordinates are points, and clipping to the bounds subsumes `to_points`.
        self._is_plain_box = space.dimension == space.variable_count and not (
            self._has_logarithmic or self._has_discrete
        )
        if self._is_plain_box:
            end = np.minimum(end, self._high)
        self._set_decoding_rows(end)
        #: The position in the unit cube at which each variable is zero.
        self.zero_position = np.where(
            space.is_logarithmic | space.is_categorical, NO_ZERO_POSITION, zero_position
        )

    def decode(self, points: FloatArray) -> FloatArray:
        """Map rows of the unit cube to points within the bounds. Any input is clipped, NaN included."""
        origin, width, end = self._decoding_rows
        coordinates = np.fmax(np.fmin(origin + points * width, end), origin)
        return coordinates if self._is_plain_box else self.to_points(coordinates)

    def encode(self, x: FloatArray) -> FloatArray:
        """Map a point, or rows of points, to the unit cube."""
        coordinates = x if self._is_plain_box else self.to_axis_coordinates(x)
        if x.ndim == 2 and len(x) == 1:  # broadcasting would take twice as long
            return ((coordinates[0] - self.origin) / self.width)[None]
        return (coordinates - self.origin) / self.width

    def to_points(self, coordinates: FloatArray) -> FloatArray:
        """Map rows of axis coordinates, which are overwritten, to points within the bounds."""
        space, x = self.space, coordinates
        if self._has_logarithmic:
            x[:, space.is_logarithmic] = np.exp(x[:, space.is_logarithmic])
        if self._has_discrete:
            x[:, space.is_discrete] = np.rint(x[:, space.is_discrete])
        x = np.minimum(np.maximum(x, self._low), self._high)
        if self._has_discrete:
            x += 0.0  # -0.0 and 0.0 are one point
        if space.dimension == space.variable_count:
            return x
        points = np.tile(space.low, (len(x), 1))
        points[:, space.free_indices] = x
        return points

    def to_axis_coordinates(self, x: FloatArray) -> FloatArray:
        space = self.space
        return self._apply_logarithm(
            x if space.dimension == space.variable_count else x[..., space.free_indices]
        )

    def compute_slopes(self, x: FloatArray) -> FloatArray:
        """Return the derivative of each free variable by its axis of the unit cube, at a point or at rows."""
        return self.width * np.where(self.space.is_logarithmic, x[..., self.space.free_indices], 1.0)

    def compute_integer_spacing(self, x: FloatArray) -> FloatArray:
        """Return the distance between neighbouring integers in the unit cube; 0 along a continuous axis."""
        return self.space.is_discrete / self.compute_slopes(x)

    def compute_magnitudes(self, u: FloatArray, low: float, high: float = 1.0) -> FloatArray:
        """Return |x| at a point of the unit cube, in widths and clipped: the unit of a relative step."""
        return np.minimum(np.maximum(np.abs(u - self.zero_position), low), high)

    def sample_points(self, rng: np.random.Generator, point_count: int) -> FloatArray:
        """Return random points in which every integer is equally likely, also on a logarithmic axis."""
        space = self.space
        x = self.decode(rng.random((point_count, space.dimension)))
        for i in space.free_indices[space.is_discrete & space.is_logarithmic]:
            x[:, i] = np.floor(rng.uniform(space.low[i], space.high[i] + 1, point_count))
        return space.canonicalize_points(x)

    def iterate_candidates(self, rng: np.random.Generator, known_count: int) -> Iterator[FloatArray]:
        """Yield points among which is a new one, unless `known_count` points have exhausted the space."""
        graph = self.space.condition_graph
        # So many batches miss the last new point of a grid with probability exp(-CANDIDATE_BATCH_SIZE).
        for _ in range(1 if graph else known_count + 2):
            yield from self.sample_points(rng, CANDIDATE_BATCH_SIZE)
        if graph:  # random points seldom reach a deeply nested branch
            template = self.decode(rng.random((1, self.space.dimension)))[0]
            yield from map(self.space.canonicalize_points, graph.iterate_points(template))

    def _set_decoding_rows(self, end: FloatArray) -> None:
        """As rows, the limits have the shape of the most frequent batch, which then needs no broadcasting."""
        self._decoding_rows = tuple(row[None] for row in (self.origin + 0.0, self.width, end))

    def _apply_logarithm(self, x: FloatArray) -> FloatArray:
        if not self._has_logarithmic:
            return x
        is_logarithmic = self.space.is_logarithmic
        return np.where(is_logarithmic, np.log(np.where(is_logarithmic, x, 1.0)), x)
