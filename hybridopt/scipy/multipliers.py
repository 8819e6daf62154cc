"""The Lagrange multipliers at the solution, in the layouts of SLSQP and trust-constr."""

import numpy as np
from scipy.optimize import nnls

from hybridopt._utils.typing import FloatArray
from hybridopt.core.constraints import ConstraintSet
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scipy.derivatives import PointDerivatives
from hybridopt.scipy.polish import Polish

ACTIVE_DISTANCE = 1e-3  # relative to the variables' scales; a more distant constraint or bound is inactive


class Multipliers:
    """The non-negative multipliers that best cancel the gradient. They are NaN if that was not measured."""

    def __init__(self, state: SearchState, constraints: ConstraintSet, polish: Polish) -> None:
        archive, space, index = state.archive, state.space, state.select_solution().archive_index
        self._constraints, self._gradient = constraints, polish.gradient
        self._x, self._entries = archive.x[index], archive.constraints[index]
        self._jacobian = np.full((self._entries.size, self._x.size), np.nan)
        if polish.derivatives:
            self._jacobian[:, space.free_indices] = polish.derivatives.jacobian
        identity = np.eye(self._x.size)
        normals = np.concatenate([self._jacobian, identity, -identity])[:, space.free_indices]
        gaps = -np.concatenate([self._entries, self._x - space.high, space.low - self._x])
        multipliers = np.full(gaps.size, np.nan if space.dimension else 0.0)
        if polish.derivatives:
            multipliers = _estimate_multipliers(polish.derivatives, normals, gaps)
        self._residual = np.zeros(self._x.size)
        self._residual[space.free_indices] = self._gradient[space.free_indices] + multipliers @ normals
        self._multipliers, upper, lower = np.split(
            multipliers, [self._entries.size, gaps.size - self._x.size]
        )
        self._bound_multipliers = upper - lower

    def to_slsqp_fields(self) -> dict[str, FloatArray]:
        """The equalities come first. Then come each constraint's lower limits, and its upper limits."""
        if not self._entries.size:
            return {"multipliers": np.zeros(0)}
        layout = self._constraints.get_layout(self._x)
        limits = np.full((2, sum(layout.sizes)), np.nan)
        limits[(layout.sign > 0).astype(int), layout.value_index] = layout.limit
        is_equality = limits[0] == limits[1]
        signed = np.bincount(layout.value_index, -layout.sign * self._multipliers, is_equality.size)
        order = np.argsort(
            np.searchsorted(np.cumsum(layout.sizes), layout.value_index, "right"), kind="stable"
        )
        inequalities = self._multipliers[order[~is_equality[layout.value_index[order]]]]
        return {"multipliers": np.concatenate([signed[is_equality], inequalities])}

    def to_trust_constr_fields(self, has_bounds: bool) -> dict[str, FloatArray | float | list[FloatArray]]:
        """The lists have an item per constraint, and a last one for the bounds."""
        values, jacobians, multipliers = [], [], []
        if self._entries.size:
            layout = self._constraints.get_layout(self._x)
            values = layout.gather_entries(layout.limit + layout.sign * self._entries)
            jacobians = layout.gather_entries(layout.sign[:, None] * self._jacobian)
            totals = np.bincount(layout.value_index, layout.sign * self._multipliers, sum(layout.sizes))
            multipliers = layout.split_values(totals.astype(float))
        return {
            "grad": self._gradient,
            "lagrangian_grad": self._residual,
            "optimality": float(np.abs(self._residual).max()),
            "constr": values + [self._x.copy()] * has_bounds,
            "jac": jacobians + [np.eye(self._x.size)] * has_bounds,
            "v": multipliers + [self._bound_multipliers] * has_bounds,
        }


def _estimate_multipliers(derivatives: PointDerivatives, normals: FloatArray, gaps: FloatArray) -> FloatArray:
    """Minimize the residuals of stationarity and of complementarity, both in the units of f."""
    gradient, normals = derivatives.gradient * derivatives.scales, normals * derivatives.scales
    if not (np.isfinite(gradient).all() and np.isfinite(normals).all()):
        return np.full(gaps.size, np.nan)
    multipliers, norms, gradient_norm = (
        np.zeros(gaps.size),
        np.abs(normals).sum(axis=1),
        np.abs(gradient).max(),
    )
    is_active = (gaps <= ACTIVE_DISTANCE * norms) & (norms > 0)
    if is_active.any() and gradient_norm:
        matrix = (
            np.concatenate([normals[is_active].T, np.diag(gaps[is_active].clip(min=0.0))]) / norms[is_active]
        )
        target = np.concatenate([-gradient / gradient_norm, np.zeros(is_active.sum())])
        multipliers[is_active] = nnls(matrix, target)[0] * gradient_norm / norms[is_active]
    return multipliers
