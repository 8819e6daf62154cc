"""The detection of parameters that enter the residuals linearly, and their elimination from start points.

A random start is usually poor because of its amplitudes and offsets, which hides whether its other parameters
are good. Variable projection (Golub and Pereyra 1973) replaces the linear parameters by their best values.
"""

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.numerics.secant_model import solve_bounded_step
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.gauss_newton import Linearization
from hybridopt.portfolio.local.residual_sampler import request_residual_rows

RELATIVE_STEP = 0.2  # of the region's width
MAX_NONLINEARITY = 1e-4  # relative to the predicted change


def detect_linear_axes(context: SolverContext, linearization: Linearization) -> Search[IntArray]:
    """Return axes in which the residuals are jointly linear, at one evaluation per axis."""
    (x, r, J, _), space, region = linearization, context.space, context.region
    steps, axes = _select_steps(context, x), np.zeros(0, dtype=np.int64)
    for axis in np.flatnonzero(J.any(axis=0) & ~(space.is_discrete | space.is_logarithmic)):
        point, trial_axes = x.copy(), np.append(axes, axis)
        point[trial_axes] += steps[trial_axes]
        (new_r,) = yield from request_residual_rows(context, region.to_points(point[None].copy()))
        change = J[:, axis] * steps[axis]
        if np.linalg.norm(new_r - r - change) < MAX_NONLINEARITY * np.linalg.norm(change):
            axes, r = (
                trial_axes,
                new_r,
            )  # so that the errors of their long steps do not count against the next
    return axes


def project_point(context: SolverContext, x: FloatArray, axes: IntArray) -> Search[tuple[FloatArray, float]]:
    """Return x, in axis coordinates, with its best values along the linear axes, and the loss there."""
    assert context.loss
    space, steps = context.space, _select_steps(context, x)[axes]
    points = np.tile(x, (axes.size + 1, 1))
    points[np.arange(1, len(points)), axes] += steps
    rows = yield from request_residual_rows(context, context.region.to_points(points))
    if not np.isfinite(rows).all():
        return x, np.inf
    columns = (rows[1:] - rows[0]).T / steps
    norms = np.linalg.norm(columns, axis=0)
    norms[norms == 0] = 1.0
    lower, upper = ((bound[space.free_indices] - x)[axes] * norms for bound in (space.low, space.high))
    step = (
        solve_bounded_step(columns / norms, rows[0], 1e6 * float(np.linalg.norm(rows[0])), lower, upper)
        / norms
    )
    projected = x.copy()
    projected[axes] += step
    return projected, context.loss.compute_value(rows[0] + columns @ step)


def _select_steps(context: SolverContext, x: FloatArray) -> FloatArray:
    """Return long steps towards the middle of the region, which stay within the bounds."""
    region = context.region
    return RELATIVE_STEP * np.where(x > region.origin + region.width / 2, -region.width, region.width)
