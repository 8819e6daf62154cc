"""The fields that a least-squares problem adds to a result: residuals, uncertainty and other minima."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.explanation.verdict import LocalMinimum
from hybridopt.core.loss import ResidualLoss
from hybridopt.core.search_space import SearchSpace
from hybridopt.numerics.covariance import invert_normal_matrix
from hybridopt.portfolio.fit_findings import MeasuredJacobian
from hybridopt.portfolio.search_ends import select_distinct_points
from hybridopt.portfolio.search_state import SearchState

SIGNIFICANCE_LEVEL = 0.05  # of the likelihood-ratio test that a minimum fits worse than the best one
MAX_OTHER_MINIMUM_COUNT = 10
MIN_RELATIVE_DISTANCE = 1e-3  # between distinct minima
ZERO_TOLERANCE = 1e-8  # relative to the variables' scales, within which a minimum is a zero of the residuals
MAX_STATIONARY_COSINE = 1e-5  # between the residuals and a column of the Jacobian
ACTIVE_DISTANCE = 1e-7  # from a bound or a constraint, relative to the variables' scales
ACTIVE_DEVIATION_FRACTION = 0.01


class Uncertainty(NamedTuple):
    """Over the free variables."""

    covariance: FloatArray
    variance: float  # of a residual
    degrees_of_freedom: int
    is_unidentifiable: BoolArray
    notes: str


def summarize_fit(state: SearchState) -> tuple[dict[str, Any], str]:
    """Return the fields, and the sentences to append to the message."""
    space, archive, loss = state.space, state.archive, state.problem.loss
    assert loss
    covariance = np.full((space.variable_count, space.variable_count), np.nan)
    residuals, other_minima, degrees_of_freedom, notes = None, [], None, ""
    if state.ranking.best_index is not None:
        index = state.select_solution().archive_index
        x, jacobian = (
            archive.x[index, space.free_indices],
            state.fit.find_jacobian(archive.x[index, space.free_indices]),
        )
        residuals = archive.residuals.get(index)
        if residuals is None and jacobian and np.array_equal(jacobian.x, x):
            residuals = jacobian.residuals
        if jacobian and state.ranking.has_feasible_point:
            current_residuals = jacobian.residuals if residuals is None else residuals
            uncertainty = _estimate_uncertainty(
                state, index, jacobian._replace(residuals=current_residuals), loss
            )
            covariance[:] = 0.0  # a variable with equal bounds is exact
            covariance[np.ix_(space.free_indices, space.free_indices)] = uncertainty.covariance
            degrees_of_freedom, notes = uncertainty.degrees_of_freedom, uncertainty.notes
            if other_minima := _find_other_minima(state, index, jacobian, uncertainty):
                count = len(other_minima)
                subject = "Another minimum fits" if count == 1 else f"{count} other minima fit"
                notes += f" {subject} about as well; see other_minima."
        elif space.dimension:
            notes = " There are no standard errors, since the run ended before it had a Jacobian at x."
    errors = np.sqrt(covariance.diagonal())
    fields = {
        "residuals": None if residuals is None else residuals.copy(),
        "covariance": covariance,
        "standard_errors": errors
        if space.names is None
        else dict(zip(space.names, errors.tolist(), strict=True)),
        "degrees_of_freedom": degrees_of_freedom,
        "other_minima": other_minima,
    }
    return fields, notes


def _estimate_uncertainty(
    state: SearchState, index: int, jacobian: MeasuredJacobian, loss: ResidualLoss
) -> Uncertainty:
    """With a robust loss, the covariance is Huber's (1981, section 7.6) without its small-sample factor."""
    space, r, J = state.space, jacobian.residuals, jacobian.J
    weights, curvatures = loss.compute_weights(r)
    is_on_bound = _find_variables_on_bounds(state, index, jacobian) & ~_find_stationary_variables(
        J, weights * r
    )
    axes = ~(space.is_discrete | is_on_bound)
    margins = ACTIVE_DISTANCE * np.abs(jacobian.constraint_jacobian) @ jacobian.scales
    is_active = state.archive.constraints[index] >= -margins - state.ranking.constraint_tolerances
    if loss.has_unit_variance:
        J = J * np.sqrt(weights)[:, None]
    inverse = invert_normal_matrix(
        J[:, axes], jacobian.errors[axes], jacobian.constraint_jacobian[is_active][:, axes]
    )
    degrees_of_freedom, variance = r.size - inverse.rank, 1.0
    if not loss.has_unit_variance:
        is_estimable = degrees_of_freedom > 0 and curvatures.mean() > 0
        variance = (
            np.sum((weights * r) ** 2) / degrees_of_freedom / curvatures.mean() ** 2
            if is_estimable
            else math.nan
        )
    covariance = np.full((axes.size, axes.size), np.nan)
    covariance[np.ix_(axes, axes)] = variance * inverse.matrix
    is_unidentifiable, is_constrained = np.zeros((2, axes.size), dtype=bool)
    is_unidentifiable[axes], is_constrained[axes] = inverse.is_unidentifiable, inverse.is_constrained
    has_no_error = is_unidentifiable | is_constrained
    covariance[has_no_error] = covariance[:, has_no_error] = np.nan
    notes = "".join(
        f" {cause}, so without a standard error: {_format_names(space, mask)}."
        for cause, mask in (
            ("Not identifiable from the residuals", is_unidentifiable),
            ("On a bound", is_on_bound),
            ("Fixed by the active constraints", is_constrained),
            ("Discrete", space.is_discrete),
        )
        if mask.any()
    )
    if math.isnan(variance):
        notes += " There are no standard errors, since the residuals are too few to estimate their variance."
    elif is_active.any():
        notes += " The standard errors assume that the active constraints hold as equalities."
    return Uncertainty(covariance, variance, degrees_of_freedom, is_unidentifiable, notes)


def _find_variables_on_bounds(state: SearchState, index: int, jacobian: MeasuredJacobian) -> BoolArray:
    space, x = state.space, state.archive.x[index]
    distances = np.minimum(x - space.low, space.high - x)[space.free_indices]
    deviations = np.sqrt(np.mean(jacobian.residuals**2)) / np.linalg.norm(jacobian.J, axis=0)
    margins = np.maximum(jacobian.steps, ACTIVE_DISTANCE * jacobian.scales)
    return (distances <= np.fmin(ACTIVE_DEVIATION_FRACTION * deviations, margins)) & ~space.is_discrete


def _find_stationary_variables(J: FloatArray, weighted_residuals: FloatArray) -> BoolArray:
    """A bound does not hold such a variable. It may have drifted there along a flat direction."""
    limits = MAX_STATIONARY_COSINE * np.linalg.norm(J, axis=0) * np.linalg.norm(weighted_residuals)
    return np.abs(weighted_residuals @ J) < limits


def _find_other_minima(
    state: SearchState, index: int, jacobian: MeasuredJacobian, uncertainty: Uncertainty
) -> list[LocalMinimum]:
    """Return the distinct minima within the likelihood-ratio confidence region, best first."""
    space, archive = state.space, state.archive
    rounding = jacobian.estimate_zero_value(ZERO_TOLERANCE)
    margin = np.fmax(uncertainty.variance * chdtri(space.dimension, SIGNIFICANCE_LEVEL), rounding)
    indices = np.array(state.fit.minimum_indices, dtype=np.int64)
    indices = indices[
        (archive.values[indices] <= archive.values[index] + margin) & state.ranking.is_feasible(indices)
    ]
    min_distances = np.fmax(
        np.sqrt(uncertainty.covariance.diagonal()), MIN_RELATIVE_DISTANCE * jacobian.scales
    )
    min_distances[uncertainty.is_unidentifiable] = np.inf
    indices = np.append(index, indices[np.argsort(archive.values[indices], kind="stable")])
    points = archive.x[indices][:, space.free_indices]
    distinct = indices[select_distinct_points(points, min_distances, 1 + MAX_OTHER_MINIMUM_COUNT)]
    return [
        LocalMinimum(space.to_user_point(archive.x[other]), float(archive.values[other]))
        for other in distinct[1:]
    ]


def _format_names(space: SearchSpace, mask: BoolArray) -> str:
    return ", ".join(f"x[{space.format_key(i)}]" for i in space.free_indices[mask].tolist())
