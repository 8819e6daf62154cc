"""The residuals of a run's evaluations, and their Jacobian at full accuracy."""

from collections.abc import Generator

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest
from hybridopt.numerics.adaptive_differences import INITIAL_RELATIVE_STEP, ColumnDifferences
from hybridopt.numerics.constants import HUGE
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.fit_findings import MeasuredJacobian

MIN_RELATIVE_MAGNITUDE = 1e-9  # of a variable to the region's width; a smaller one may be a rounded 0
ZERO_RELATIVE_SCALE = 0.01  # of the region's width, for such a variable
MAX_SCALE_TO_LINEAR_RANGE = 10.0  # the magnitude is no scale for a variable with a large offset
EXACT_JACOBIAN_ERROR = 1e-14


def request_residuals(context: SolverContext, index: int) -> Search[FloatArray | None]:
    """Return an evaluation's residuals, or None if it failed. It is repeated if they are not in memory."""
    archive = context.archive
    if archive.values[index] < np.inf and archive.residuals.get(index) is None:
        yield EvaluationRequest(archive.x[[index]], context.name, is_repeat=True)
        index = int(context.rows[0])
    return archive.residuals.get(index) if archive.values[index] < np.inf else None


def request_residual_rows(context: SolverContext, points: FloatArray) -> Search[FloatArray]:
    """Evaluate points within the bounds, and return a row of residuals for each; NaN where one failed."""
    yield EvaluationRequest(points, context.name)
    archive, indices = context.archive, context.rows
    cached = [archive.residuals.get(index) for index in indices.tolist()]
    rows = np.full((len(points), archive.residuals.row_count), np.nan)
    for row, index, residuals in zip(rows, indices.tolist(), cached, strict=True):
        if residuals is None:
            residuals = yield from request_residuals(context, index)
        if residuals is not None:
            row[:] = residuals
    context.rows = indices
    return rows


def request_output_rows(context: SolverContext, points: FloatArray) -> Search[FloatArray]:
    """Like `request_residual_rows`, with the constraint values after the residuals."""
    rows = yield from request_residual_rows(context, points)
    return append_constraints(context, rows, context.rows)


def append_constraints(context: SolverContext, residuals: FloatArray, indices: IntArray | int) -> FloatArray:
    """Return the outputs of evaluations with these residuals. A constraint value of -inf becomes finite."""
    if not context.has_constraints:
        return residuals
    return np.concatenate([residuals, np.maximum(context.archive.constraints[indices], -HUGE)], axis=-1)


def request_output_jacobian(context: SolverContext, index: int) -> Search[FloatArray | None]:
    """Like `request_exact_jacobian`, with the constraints' rows after those of the residuals."""
    if not (context.has_gradient and context.has_constraints):
        return (yield from request_exact_jacobian(context, index))
    A = (yield from context.request_derivatives(index)).jacobian
    if A is None or not np.isfinite(A := A[:, context.space.free_indices]).all():
        return None
    J = yield from request_exact_jacobian(context, index)
    return None if J is None else np.concatenate([J, A])


def request_exact_jacobian(context: SolverContext, index: int) -> Search[FloatArray | None]:
    """Return the user's Jacobian by the free variables, or None if there is no finite one."""
    if not context.has_gradient:
        return None
    if (J := context.archive.residual_jacobians.get(index)) is None:
        J = (yield from context.request_derivatives(index)).residual_jacobian
    if J is None or not np.isfinite(J := J[:, context.space.free_indices]).all():
        return None
    return J


def _compute_effective_changes(x: FloatArray, residuals: FloatArray, J: FloatArray) -> FloatArray:
    """Return each variable's change whose effect equals the residuals and all terms; inf if those are 0."""
    magnitude = np.linalg.norm(np.abs(residuals) + np.nan_to_num(np.abs(J)) @ np.abs(x))
    return (magnitude or np.inf) / np.linalg.norm(J, axis=0)


def measure_jacobian(context: SolverContext, index: int) -> Search[None]:
    """Set `context.fit.jacobian` for an evaluation. It is usable from the first batch on."""
    space, archive = context.space, context.archive
    if (residuals := (yield from request_residuals(context, index))) is None:
        return
    point, m, is_continuous = archive.x[index].copy(), residuals.size, ~space.is_discrete
    x, widths = point[space.free_indices], context.region.compute_slopes(point)
    is_zero = np.abs(x) < MIN_RELATIVE_MAGNITUDE * widths
    scales = np.where(is_zero, ZERO_RELATIVE_SCALE * widths, np.minimum(np.abs(x), widths)) * is_continuous
    outputs = append_constraints(context, residuals, index)
    J, errors, steps = np.zeros((outputs.size, x.size)), np.zeros(x.size), np.zeros(x.size)
    has_earlier_jacobian = context.fit.find_jacobian(x) is not None

    def store_jacobian(is_final: bool) -> None:
        if is_final:
            scales[is_zero] = np.fmin(scales, _compute_effective_changes(x, residuals, J[:m]))[is_zero]
            steps[is_zero] = np.minimum(steps, scales)[is_zero]
        if is_final or not has_earlier_jacobian:
            jacobian = MeasuredJacobian(x, residuals, J[:m], J[m:], errors, steps, scales, is_final)
            context.fit.set_jacobian(jacobian)

    if (exact := (yield from request_exact_jacobian(context, index))) is not None:
        J[:m], errors[:] = exact * is_continuous, EXACT_JACOBIAN_ERROR
    if not is_continuous.any() or (exact is not None and not context.has_constraints):
        return store_jacobian(is_final=True)
    low, high = space.low[space.free_indices], space.high[space.free_indices]
    max_steps = np.maximum(scales, 0.1 * widths)
    differences = {
        i: ColumnDifferences(x[i], low[i], high[i], INITIAL_RELATIVE_STEP * scales[i], max_steps[i], m)
        for i in np.flatnonzero(is_continuous).tolist()
    }
    samplers: dict[int, Generator[FloatArray, FloatArray]] = {
        i: axis.request_coordinates() for i, axis in differences.items()
    }
    pending = {i: next(sampler) for i, sampler in samplers.items()}
    while pending:
        points = np.tile(point, (2 * len(pending), 1))
        columns = np.repeat(space.free_indices[list(pending)], 2)
        points[np.arange(len(points)), columns] = np.concatenate(list(pending.values()))
        changes = (yield from request_output_rows(context, points)) - outputs
        for i, pair in zip(list(pending), changes.reshape(len(pending), 2, -1), strict=True):
            try:
                pending[i] = samplers[i].send(pair)
            except StopIteration:
                del pending[i]
                scales[i] = min(scales[i], MAX_SCALE_TO_LINEAR_RANGE * differences[i].estimate.linear_range)
            estimate = differences[i].estimate
            J[:, i], errors[i], steps[i] = estimate.slopes, estimate.error, estimate.step
        if exact is not None:  # only the constraints need differences
            J[:m], errors[:] = exact * is_continuous, EXACT_JACOBIAN_ERROR
        store_jacobian(is_final=not pending)
    return None
