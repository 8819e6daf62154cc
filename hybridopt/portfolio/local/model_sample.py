"""The evaluations that a smoothing search fits, in the coordinates of one of two transforms."""

import math

import numpy as np

from hybridopt._utils.jit import count_true, defer_compilation, sliced_range
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.transforms import AsinhTransform, create_log_transform
from hybridopt.numerics.linear_algebra import compute_squared_norms, matmul
from hybridopt.numerics.reductions import find_max, select_smallest
from hybridopt.portfolio.context import Search, SolverContext


class ModelSample:
    """Failed evaluations are left out."""

    def __init__(self, context: SolverContext, index: int, is_logarithmic: bool) -> None:
        self._context, zero_position = context, context.region.zero_position
        log_transform = (
            create_log_transform(zero_position) if context.transform.is_identity else context.transform
        )
        transforms = AsinhTransform(zero_position), log_transform
        self.transform, self.other_transform = transforms[::-1] if is_logarithmic else transforms
        self.indices, self._has_discrete = [index], bool(context.space.is_discrete.any())
        self.points = self.encode_points(context.archive.x[[index]])
        self.values = context.values(np.array([index]))
        self._points, self._values = self.points, self.values  # their buffers, which have spare rows
        self.min_value = float(self.values[0])
        self.center_position = 0  # the best row, or under ripples the one with the best fitted value

    @property
    def center(self) -> FloatArray:
        return self.points[self.center_position]

    @property
    def center_value(self) -> float:
        return float(self.values[self.center_position])

    @property
    def best_index(self) -> int:
        """In the archive."""
        return self.indices[self.values.argmin()]

    def evaluate_point(self, point: FloatArray) -> Search[float]:
        (value,) = (yield self._context.transform.apply(self.transform.invert(point[None]))).tolist()
        index = int(self._context.rows[0])
        if not self._has_discrete:
            self._add_row(index, point, value)
        elif index not in self.indices:
            self.add_evaluations(self._context.rows)
        return value

    def round_point(self, point: FloatArray) -> FloatArray:
        """Return it as it would be evaluated: within the cube, and with integers."""
        return self.encode_points(self.decode_points(point[None]))[0]

    def compute_integer_spacing(self) -> FloatArray:
        """Return the distance between neighbouring integers at the center; 0 along a continuous axis."""
        context, u = self._context, self.transform.invert(self.center)
        x = context.archive.x[self.indices[self.center_position]]
        return context.region.compute_integer_spacing(x) / self.transform.compute_slopes(u)

    def add_evaluations(self, indices: IntArray) -> None:
        points, values = self.encode_points(self._context.archive.x[indices]), self._context.values(indices)
        for index, point, value in zip(indices.tolist(), points, values.tolist(), strict=True):
            self._add_row(index, point, value)

    def find_neighbors(
        self, inverse_basis: FloatArray, radius: float, count: int, window: int
    ) -> tuple[IntArray, FloatArray, FloatArray, float, float] | None:
        """Select the `count` rows nearest to the center among the latest `window`. None if they are level.

        Return their positions, their offsets in radii along the basis, their heights over the largest, that
        largest height, and the median height of the nearest 2 d + 1.
        """
        start = max(0, len(self.indices) - window)
        return _find_neighbors(
            self.points, self.values, int(self.center_position), start, inverse_basis, radius, count
        )

    def compute_slope_ratios(self) -> FloatArray:
        """Return the derivative of these coordinates by those of the other transform, at the center."""
        u = self.transform.invert(self.center)
        return self.other_transform.compute_slopes(u) / self.transform.compute_slopes(u)

    def convert_points(self, points: FloatArray) -> FloatArray:
        """Return them in the coordinates of the other transform."""
        return self.other_transform.apply(self.transform.invert(points)).clip(0.0, 1.0)

    def swap_transforms(self) -> None:
        self.points[:] = self.convert_points(self.points)
        self.transform, self.other_transform = self.other_transform, self.transform

    def encode_points(self, x: FloatArray) -> FloatArray:
        return self.transform.apply(self._context.region.encode(x))

    def decode_points(self, points: FloatArray) -> FloatArray:
        return self._context.region.decode(self.transform.invert(points))

    def _add_row(self, index: int, point: FloatArray, value: float) -> None:
        if value < math.inf:
            if value < self.values[self.center_position]:
                self.center_position = len(self.indices)
            self.indices.append(index)
            if (count := len(self.indices)) > len(self._values):
                self._points = np.concatenate([self._points] * 2)
                self._values = np.concatenate([self._values] * 2)
            self._points[count - 1], self._values[count - 1] = point, value
            self.points, self.values = self._points[:count], self._values[:count]
            self.min_value = min(self.min_value, value)


@defer_compilation()
def _find_neighbors(
    points: FloatArray,
    values: FloatArray,
    center_position: int,
    start: int,
    inverse_basis: FloatArray,
    radius: float,
    count: int,
) -> tuple[IntArray, FloatArray, FloatArray, float, float] | None:
    d = points.shape[1]
    offsets = matmul(points[start:] - points[center_position], inverse_basis / radius)
    squares, duplicate_count = compute_squared_norms(offsets), 0
    for i in sliced_range(squares.size):
        duplicate_count += count_true(squares[i] == 0)
    nearest = select_smallest(squares, duplicate_count + count)[duplicate_count:]
    n = nearest.size
    if n == 0:
        return None
    positions, heights, magnitudes = np.empty(n, np.int64), np.empty(n), np.empty(n)
    for i in sliced_range(n):
        positions[i] = nearest[i] + start
        heights[i] = values[positions[i]] - values[center_position]
        magnitudes[i] = np.abs(heights[i])
    scale = find_max(magnitudes)
    if not 0 < scale < math.inf:
        return None
    for i in sliced_range(n):
        heights[i] /= scale
    typical_height = magnitudes[select_smallest(magnitudes[: 2 * d + 1], d + 1)[-1]]
    return positions, offsets[nearest], heights, float(scale), float(typical_height)
