"""The active constraints at an evaluation, their multipliers, and the changes of the Lagrangian around it."""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.requests import RankingRequest, Requests
from hybridopt.numerics.active_set import ActiveSet, find_active_set
from hybridopt.numerics.axis_scan import Sampler, run_sampler
from hybridopt.numerics.constants import EPS
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.coordinates import (
    VERIFY_PHASE,
    compute_variable_scales,
    evaluate_coordinates,
    get_coordinates,
)


@dataclass(frozen=True)
class LagrangianConstants:
    """Distances are in steps, unless they are relative."""

    relative_step: float = 1e-5  # of a variable's scale
    active_distance: float = 10.0  # a more distant constraint or bound is inactive
    difference_step: float = 0.1
    max_jacobian_distance: float = 30.0  # of a Jacobian that is reused, unless its rows are linear
    jacobian_tolerance: float = 3e-4  # relative to a row's norm, as are the next two
    min_vanishing_error: float = 0.01
    linearity_tolerance: float = 1e-6


CONSTANTS = LagrangianConstants()

#: An evaluation, and the derivatives there of f and the constraints by the free variables, shape (1 + m, d).
type Linearization = tuple[int, FloatArray]


class LocalLagrangian:
    """The rows of `F` and `J` are f, the constraints, and the upper and lower bounds as constraints."""

    def __init__(self, state: SearchState, index: int) -> None:
        space = state.space
        self._state, self.index = state, index
        self.low, self.high = space.low[space.free_indices], space.high[space.free_indices]
        self.x, self.F = get_coordinates(self._state, index), self.get_values(index)
        self.steps = CONSTANTS.relative_step * compute_variable_scales(state, index)
        identity = np.eye(space.dimension)
        self.function_count = 1 + state.archive.constraint_count
        self.J = np.concatenate([np.zeros((self.function_count, space.dimension)), identity, -identity])
        self.errors = np.zeros(self.F.size)  # of the change of each row over the steps
        self.coefficients = np.eye(1, self.F.size)[0]  # of the rows in the Lagrangian
        self._is_jacobian_reused = False
        self.has_stale_gradient = False  # whether a reused gradient has failed its check

    def find_active_set(self, linearization: Linearization | None) -> Requests[ActiveSet | None]:
        """The set's rows are those of `F`, and its steps are in the units of x."""
        needs_jacobian = self.function_count > 1 or self._find_nearby_rows().size
        if needs_jacobian and not (yield from self._measure_jacobian(linearization)):
            return None
        if self.function_count > 1:  # the feasibility tolerances may stem from a distant point
            linearization = self.index, self.J[1 : self.function_count]
            yield RankingRequest(linearization=linearization, resolved_axes=np.abs(self.x) > self.steps)
        rows, J = self._find_nearby_rows(), self.J * self.steps
        selection = np.append(0, rows)
        if not (found := find_active_set(J[selection], self.F[selection], self.errors[selection])):
            return None
        if self._is_jacobian_reused and found.tangents.size and self._has_weak_row(rows, found):
            return (yield from self.find_active_set(None))  # its multiplier may be within the old errors
        self.coefficients[rows] = found.multipliers
        return found._replace(
            rows=rows[found.rows],
            inverse=found.inverse * self.steps[:, None],
            tangents=found.tangents * self.steps,
        )

    def sample_changes[Returned](
        self, sampler: Sampler[Returned], reference_index: int
    ) -> Requests[Returned]:
        def evaluate_points(coordinates: FloatArray) -> Requests[FloatArray]:
            indices = yield from evaluate_coordinates(self._state, coordinates, VERIFY_PHASE)
            return self.compute_changes(indices, reference_index)

        return run_sampler(sampler, evaluate_points)

    def compute_changes(self, indices: IntArray | int, reference_index: int) -> FloatArray:
        """Return its change from the reference."""
        changes = self.get_values(indices) - self.get_values(reference_index)
        return np.where(self.coefficients, changes, 0.0) @ self.coefficients

    def get_values(self, indices: IntArray | int) -> FloatArray:
        archive, x = self._state.archive, get_coordinates(self._state, indices)
        parts = (
            archive.values[indices][..., None],
            archive.constraints[indices],
            x - self.high,
            self.low - x,
        )
        return np.concatenate(parts, axis=-1)

    def _has_weak_row(self, rows: IntArray, active_set: ActiveSet) -> bool:
        """Return whether one of these rows changes in the tangent space."""
        J = self.J[rows] * self.steps
        slopes = np.abs(J @ active_set.tangents.T).max(axis=1)
        return bool((slopes > CONSTANTS.jacobian_tolerance * np.abs(J).max(axis=1)).any())

    def _find_nearby_rows(self) -> IntArray:
        changes = np.abs(self.J[1:]) @ self.steps + self.errors[1:]
        return 1 + np.flatnonzero(self.F[1:] >= -CONSTANTS.active_distance * changes)

    def _measure_jacobian(self, linearization: Linearization | None) -> Requests[bool]:
        """Return whether the known Jacobian, or else a new one, predicts a step in another direction."""
        x, steps, rows = self.x, self.steps, slice(self.function_count)
        check_step = np.where(x - steps < self.low, steps, -steps) * (
            1 - 0.5 * (np.arange(x.size) * 0.618 % 1)
        )
        (check_index,) = yield from evaluate_coordinates(self._state, (x + check_step)[None], VERIFY_PHASE)
        if linearization:
            index, self.J[rows] = linearization
            is_near = (
                np.abs(get_coordinates(self._state, index) - x) <= CONSTANTS.max_jacobian_distance * steps
            ).all()
            tolerance = CONSTANTS.jacobian_tolerance if is_near else CONSTANTS.linearity_tolerance
            is_accurate = self._compare_rows(check_index, tolerance)
            if is_accurate[self._find_nearby_rows()].all() and (is_near or is_accurate[0]):
                # Only a gradient that vanishes may be inaccurate.
                is_sloping = self.errors[0] < CONSTANTS.min_vanishing_error * np.abs(self.J[0]) @ steps
                if is_accurate[0] or not is_sloping:
                    self.has_stale_gradient, self._is_jacobian_reused = not is_accurate[0], True
                    return bool(np.isfinite(self.errors).all())
        self.has_stale_gradient = self._is_jacobian_reused = False
        offsets = CONSTANTS.difference_step * np.where(x + steps > self.high, -steps, steps)
        indices = yield from evaluate_coordinates(self._state, x + np.diag(offsets), VERIFY_PHASE)
        offsets = get_coordinates(self._state, indices).diagonal() - x
        self.J[rows] = (self.get_values(indices) - self.F).T[rows] / offsets
        is_accurate = self._compare_rows(check_index, CONSTANTS.jacobian_tolerance)
        if not is_accurate[0] and self.function_count > 1:  # the check step may have measured curvature
            point = x + CONSTANTS.difference_step * check_step
            (check_index,) = yield from evaluate_coordinates(self._state, point[None], VERIFY_PHASE)
            is_accurate = self._compare_rows(
                check_index, CONSTANTS.jacobian_tolerance, CONSTANTS.difference_step
            )
        return bool(np.isfinite(self.errors).all() and is_accurate[self._find_nearby_rows()].all())

    def _compare_rows(self, index: int, tolerance: float, step_length: float = 1.0) -> BoolArray:
        """Set the errors from an evaluation, and return the rows in which they are within the tolerance."""
        F, step = self.get_values(index), get_coordinates(self._state, index) - self.x
        errors = np.abs(F - self.F - self.J @ step) + 2 * EPS * np.abs(F)
        self.errors[: self.function_count] = errors[: self.function_count] / step_length
        return self.errors <= tolerance * np.abs(self.J) @ self.steps
