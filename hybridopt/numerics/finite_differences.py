"""Finite differences of a vector-valued function along the coordinate axes."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.numerics.reductions import is_finite

#: A search with smaller reductions, relative to |f|, needs central differences: forward differences limit its
#: accuracy to the rounding error of f times the condition number of the Hessian.
CENTRAL_DIFFERENCE_THRESHOLD = 1e-11

#: A generator function of points, shape (n, d). It returns them as they were evaluated, after rounding, and
#: their values, shape (n, m). What it yields and is sent passes through `estimate_jacobian`.
type PointEvaluator[Request] = Callable[[FloatArray], Generator[Request, Any, tuple[FloatArray, FloatArray]]]


class JacobianEstimate(NamedTuple):
    J: FloatArray  # (m, n); not finite where the function failed on both sides
    steps: FloatArray  # (n,): of the first side, after rounding
    changes: FloatArray  # (m, n): of the values over those steps
    is_two_sided: BoolArray  # (n,)


def orient_steps(u: FloatArray, h: FloatArray) -> FloatArray:
    """Return the steps h, negated where u + h would leave the unit cube."""
    is_outside = u + h > 1
    return np.where(is_outside, -h, h) if np.count_nonzero(is_outside) else h


def estimate_jacobian[Request](
    evaluate_points: PointEvaluator[Request],
    u: FloatArray,
    values: FloatArray | float,
    axes: IntArray,
    h: FloatArray,
    use_central_differences: bool = False,
) -> Generator[Request, Any, JacobianEstimate]:
    """Estimate the derivatives along n `axes` at the point u, which has the m `values`, by the n steps h.

    The opposite step is also taken for central differences, and where the first gives no finite slope.
    """

    def measure_changes(
        axes: IntArray, h: FloatArray
    ) -> Generator[Request, Any, tuple[FloatArray, FloatArray]]:
        points, positions = u[None].repeat(axes.size, axis=0), np.arange(0, axes.size * u.size, u.size) + axes
        coordinates = u[axes]
        points.put(positions, coordinates + h)
        points, new_values = yield from evaluate_points(points)
        return points.take(positions) - coordinates, (new_values - values).T

    steps, changes = yield from measure_changes(axes, h)
    J, is_two_sided = changes / steps, np.zeros(axes.size, dtype=bool)
    if use_central_differences or not is_finite(J):
        is_two_sided = ~np.isfinite(J).all(axis=0) | use_central_differences
        other_steps, other_changes = yield from measure_changes(axes[is_two_sided], -h[is_two_sided])
        slopes, other_slopes, first_steps = (
            J[:, is_two_sided],
            other_changes / other_steps,
            steps[is_two_sided],
        )
        # Extrapolation to a step of 0 has second order also where a bound has shortened one step.
        extrapolated = (slopes * other_steps - other_slopes * first_steps) / (other_steps - first_steps)
        one_sided = np.where(np.isfinite(slopes), slopes, other_slopes)
        J[:, is_two_sided] = np.where(np.isfinite(extrapolated), extrapolated, one_sided)
    return JacobianEstimate(J, steps, changes, is_two_sided)
