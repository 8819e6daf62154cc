"""The edge of a region in which f fails, if f has an infinite slope there, as a square root has at 0.

A search reaches such an edge long before it reaches the minimum along it, and then every step is worse. On
the edge itself f is smooth again, so each point is projected onto it by bisection along one axis.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.axis_scan import Sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis
from hybridopt.numerics.constants import EPS

# Steps are relative to the variables' scales.
DETECTION_STEP = 1e-6
EXPONENT_STEPS = np.array([1e-11, 1e-9])
MAX_EXPONENT = 0.8  # of the rise of f with the distance from the edge
MIN_MAGNITUDE = 1e-3  # of a coordinate, for the resolution of the bisection
MAX_TANGENT_STEP = 0.03
BRACKET_GROWTH_FACTOR = 4.0
MAX_BRACKET_COUNT = 6


@dataclass
class SingularEdge:
    """f fails beyond `x` along `axis`, in the direction of `sign`."""

    x: FloatArray  # the best projected point
    value: float
    axis: int
    sign: float
    scales: FloatArray
    bounds: tuple[FloatArray, FloatArray]
    noise: float = 0.0  # of f on the edge, from the rounding of x
    tangent_step: float = 0.0  # of central differences, at which their truncation error equals that noise

    def project_points(self, points: FloatArray) -> Sampler[FloatArray]:
        """Return f on the edge for each point, or inf if none is found. Move `x` to the best of them."""
        values = np.full(len(points), np.inf)
        for position, point in enumerate(points.clip(*self.bounds)):
            values[position] = yield from self._project_point(point)
            if values[position] < self.value:
                self.x, self.value = point, float(values[position])
        return values

    def create_tangent_basis(self) -> Sampler[ConjugateBasis]:
        """Return the diagonal model of f on the edge. Its points are still to be projected."""
        x, value, (low, high), steps = self.x, self.value, self.bounds, self.tangent_step * self.scales
        is_tangent = (low <= x - steps) & (x + steps <= high) & (np.arange(x.size) != self.axis)
        directions = np.diag(steps)[is_tangent]
        forward, backward = ((yield x + np.vstack([directions, -directions])) - value).reshape(2, -1)
        is_kept = np.isfinite(forward + backward)
        return ConjugateBasis(
            directions[is_kept], (forward - backward)[is_kept] / 2, (forward + backward)[is_kept]
        )

    def _project_point(self, point: FloatArray) -> Sampler[float]:
        """Overwrite the point's coordinate with the last one at which f is finite, and return f there."""
        axis, scale = self.axis, self.scales[self.axis]

        def evaluate_coordinate(coordinate: float) -> Sampler[float]:
            point[axis] = coordinate
            return float((yield point[None].copy())[0])

        step = scale * max(np.max(np.abs(point - self.x) / self.scales), DETECTION_STEP)
        start, start_value = point[axis], (yield from evaluate_coordinate(point[axis]))
        step *= self.sign if start_value < math.inf else -self.sign
        for _ in range(MAX_BRACKET_COUNT):
            end = float(np.clip(start + step, self.bounds[0][axis], self.bounds[1][axis]))
            end_value = yield from evaluate_coordinate(end)
            if (end_value < math.inf) != (start_value < math.inf):
                break
            start, start_value, step = end, end_value, BRACKET_GROWTH_FACTOR * step
        else:
            return math.inf
        (value, inside), (_, outside) = sorted([(start_value, start), (end_value, end)])
        while abs(outside - inside) > EPS * max(abs(inside), MIN_MAGNITUDE * scale):
            middle = (inside + outside) / 2
            if (middle_value := (yield from evaluate_coordinate(middle))) < math.inf:
                inside, value = middle, middle_value
            else:
                outside = middle
        point[axis] = inside
        return value


def detect_singular_edge(
    x: FloatArray, value: float, scales: FloatArray, bounds: tuple[FloatArray, FloatArray]
) -> Sampler[SingularEdge | None]:
    """Return the edge beside x, with the axis that crosses it most steeply."""
    steps = np.diag(DETECTION_STEP * scales)
    forward, backward = ((yield x + np.vstack([steps, -steps])) - value).reshape(2, -1)
    is_crossing = np.isfinite(forward) != np.isfinite(backward)
    if not is_crossing.any():
        return None
    axis = int(np.where(is_crossing, np.minimum(forward, backward), -np.inf).argmax())
    edge = SingularEdge(x, math.inf, axis, -1.0 if np.isfinite(forward[axis]) else 1.0, scales, bounds)
    yield from edge.project_points(x[None])
    distances = np.maximum(
        EXPONENT_STEPS / EXPONENT_STEPS[0] * 100 * EPS * abs(x[axis]), EXPONENT_STEPS * scales[axis]
    )
    points = np.tile(edge.x, (2, 1))
    points[:, axis] -= edge.sign * distances
    near, far = (yield points) - edge.value
    exponent = np.log(far / near) / np.log(distances[1] / distances[0])
    if not (near > 100 * EPS * abs(edge.value) and 0 < exponent < MAX_EXPONENT):
        return None
    edge.noise = float(near * (EPS * max(abs(x[axis]), scales[axis]) / distances[0]) ** exponent)
    edge.tangent_step = min(EPS ** (exponent / 3), MAX_TANGENT_STEP)
    return edge
