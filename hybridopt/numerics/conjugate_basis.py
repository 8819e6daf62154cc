"""A local quadratic model, measured along mutually conjugate directions.

Differences along the axes cannot resolve a Hessian whose condition number exceeds the precision of f. Here
each direction is made conjugate to the earlier ones by Gram-Schmidt, and then lengthened until its own
curvature stands out from the noise, so the model's accuracy does not depend on the condition number.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.axis_scan import AxisScan, Sampler

MAX_PASS_COUNT = 5  # of the conjugation of one direction
MAX_RESCALE_COUNT = 5
MAX_RESCALE_FACTOR = 1e3
MIN_INFERRED_FRACTION = 0.1  # of a direction's curvature, after its conjugation
MIN_CURVATURE_FRACTION = 0.01  # of its axis's second difference; below it, a direction is lengthened


@dataclass(frozen=True)
class ConjugateBasis:
    """f(x + t @ directions) is about f(x) + slopes @ t + curvatures @ t**2 / 2."""

    directions: FloatArray  # (k, d)
    slopes: FloatArray  # (k,)
    curvatures: FloatArray  # (k,); not positive along a direction in which f has no minimum nearby

    def predict_changes(self, lengths: FloatArray) -> FloatArray:
        """Return the model's change for a vector t, or for rows of them."""
        return lengths @ self.slopes + lengths**2 @ self.curvatures / 2

    def compute_inverse_hessian(self) -> FloatArray:
        """Requires a direction for every axis."""
        return self.directions.T / self.curvatures @ self.directions

    def compute_newton_step(self) -> FloatArray:
        """Return the step to the model's minimum; one unit downhill where the curvature is not positive."""
        lengths = np.where(self.curvatures > 0, -self.slopes / self.curvatures, -np.sign(self.slopes))
        return lengths @ self.directions


def create_axis_basis(scan: AxisScan, axes: BoolArray) -> ConjugateBasis:
    """Return the diagonal model of a scan, on those of `axes` along which f is quadratic."""
    axes = axes & np.isfinite(scan.steps)
    forward, backward = scan.forward_changes[axes], scan.backward_changes[axes]
    directions = np.diag(np.nan_to_num(scan.steps))[axes]
    return ConjugateBasis(directions, (forward - backward) / 2, forward + backward)


def measure_conjugate_basis(
    x: FloatArray,
    value: float,
    axis_basis: ConjugateBasis,
    bounds: tuple[FloatArray, FloatArray],
    is_checked: bool = False,
) -> Sampler[ConjugateBasis]:
    """Conjugate the k directions of `axis_basis`, with about k² / 2 + 2 k evaluations within `bounds`.

    If the caller checks the model, a direction that keeps much of its curvature is not measured again.
    """
    directions, slopes, curvatures = (
        array.copy() for array in (axis_basis.directions, axis_basis.slopes, axis_basis.curvatures)
    )
    max_lengths = np.minimum(x - bounds[0], bounds[1] - x) / 2  # so that the sum of two directions is inside
    for i in range(1, len(directions)):
        earlier = np.flatnonzero(curvatures[:i] > 0)
        for _ in range(MAX_PASS_COUNT):
            changes = (yield x + directions[i] + directions[earlier]) - value
            products = changes - (slopes + curvatures / 2)[earlier] - (slopes[i] + curvatures[i] / 2)
            if not np.isfinite(products).all():
                break
            coefficients = products / curvatures[earlier]
            direction = directions[i] - coefficients @ directions[earlier]
            curvature = curvatures[i] - coefficients @ products
            if is_checked and curvature > MIN_INFERRED_FRACTION * curvatures[i] > 0:
                directions[i], curvatures[i] = direction, curvature
                slopes[i] -= coefficients @ slopes[earlier]
                break
            measured = yield from _measure_direction(
                x, value, direction, axis_basis.curvatures[i], max_lengths
            )
            if measured is None:
                break
            length, slopes[i], curvatures[i] = measured
            directions[i] = length * direction
            if length < 2:  # otherwise the error of the conjugation has been magnified too
                break
    return ConjugateBasis(directions, slopes, curvatures)


def _measure_direction(
    x: FloatArray, value: float, direction: FloatArray, target_curvature: float, max_lengths: FloatArray
) -> Sampler[tuple[float, float, float] | None]:
    """Return the multiple of the direction whose curvature is near the target, its slope and curvature."""
    max_length = float(np.min(max_lengths / np.abs(direction), where=direction != 0, initial=np.inf))
    length, measured = min(1.0, max_length), None
    for _ in range(MAX_RESCALE_COUNT):
        forward, backward = (yield x + np.outer([length, -length], direction)) - value
        if not math.isfinite(curvature := forward + backward):
            break
        measured = length, (forward - backward) / 2, curvature
        if abs(curvature) >= MIN_CURVATURE_FRACTION * target_curvature or length >= max_length:
            break
        length = min(
            length * min(np.sqrt(target_curvature / np.abs(curvature)), MAX_RESCALE_FACTOR), max_length
        )
    return measured
