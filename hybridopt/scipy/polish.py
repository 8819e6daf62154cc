"""The local search that ends an adapter's run, and the derivatives at its end."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.requests import EvaluationRequest, RankingRequest, Requests
from hybridopt.numerics.constants import EPS
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.local.sqp import SqpSearch
from hybridopt.portfolio.search_ends import MIN_MINIMUM_DISTANCE
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum
from hybridopt.scheduling.coordinates import evaluate_coordinates
from hybridopt.scheduling.optimality_test import OptimalityTest, verify_optimality
from hybridopt.scheduling.verification import LocalVerification
from hybridopt.scipy.derivatives import (
    MIN_EVALUATIONS_PER_AXIS,
    POLISH_PHASE,
    PointDerivatives,
    estimate_hessian_cost,
)


@dataclass(frozen=True)
class PolishConstants:
    reserve: int = 40  # evaluations without the Hessian, divided by the number of variables plus one
    rounding_tolerance: float = 16 * EPS
    tie_tolerance: float = 1e-12  # of the improvement on x0, within which two minima are equal
    tie_displacement: float = 1e-6  # relative to x
    max_measurement_count: int = 4
    negligible_move: float = 1e-6  # of a variable's scale; derivatives are not measured again after it
    max_move: float = 1e-3  # likewise; after a longer one, derivatives are discarded
    max_newton_step_count: int = 4


CONSTANTS = PolishConstants()


class Polish:
    """A postprocessor.

    Parameters
    ----------
    state : SearchState
    measures_gradient, measures_jacobian, measures_hessian : bool
        The derivatives to measure. The Jacobian is that of the constraints.
    prefers_start : bool
        Whether, of equal minima, the one nearest to x0 is the solution.
    tolerance : float, optional
        Without constraints, Newton steps continue until the gradient and the step are below it.
    optimality_tolerance : float, optional
        A Newton step along the active constraints follows if the Lagrangian's gradient exceeds it.
    """

    def __init__(
        self,
        state: SearchState,
        *,
        measures_gradient: bool = True,
        measures_jacobian: bool = False,
        measures_hessian: bool = False,
        prefers_start: bool = False,
        tolerance: float | None = None,
        optimality_tolerance: float | None = None,
    ) -> None:
        self._state, d = state, state.space.dimension
        self._tolerance = None if state.problem.has_constraints else tolerance
        self._optimality_tolerance = optimality_tolerance
        self._is_precise = optimality_tolerance is not None or self._tolerance is not None
        self._measures_gradient, self._measures_jacobian = measures_gradient, measures_jacobian
        self._measures_hessian, self._prefers_start = measures_hessian, prefers_start
        needs_differences = measures_gradient and (measures_jacobian or not state.problem.gradient_source)
        self._gradient_cost = MIN_EVALUATIONS_PER_AXIS * d + 1 if needs_differences else 0
        hessian_cost = measures_hessian * estimate_hessian_cost(state)
        self.reserved_count = CONSTANTS.reserve * (d + 1) + hessian_cost
        if state.counters.budget < 3 * self._gradient_cost:
            self.reserved_count = 0
        self.has_converged = False
        self.derivatives: PointDerivatives | None = None

    @property
    def gradient(self) -> FloatArray:
        """By all variables; NaN where it was not measured."""
        space = self._state.space
        gradient = np.full(space.variable_count, np.nan)
        if self.derivatives:
            gradient[space.free_indices] = self.derivatives.gradient
        return gradient

    def request_points(self, needs_verification: bool) -> Requests[None]:
        state, self.derivatives, self.has_converged = self._state, None, False
        if not state.is_noisy:
            if self._prefers_start:
                yield from self._prefer_nearest_minimum()
            is_polished = (
                state.options.stops_at_single_basin and state.options.target is None
            )  # by verification
            if needs_verification:
                self.has_converged = yield from verify_best_point(state, self._gradient_cost)
            elif (
                not is_polished and (spare_count := state.counters.remaining_budget - self.reserved_count) > 0
            ):
                context = SolverContext(state, POLISH_PHASE)
                search = SqpSearch(context, state.best_index, stop_if_dominated=False)
                yield from run_solver(context, search.run(), spare_count)
        if self._measures_gradient and not (yield from self._reuse_derivatives()):
            yield from self._measure_derivatives(is_minimum=self.has_converged or not needs_verification)

    def _reuse_derivatives(self) -> Requests[bool]:
        """Return whether the optimality test has measured all that is needed, at the solution."""
        state = self._state
        if state.verified_minimum is None or self._is_precise:
            return False
        if not self._get_minimum_at_solution() and state.counters.remaining_budget >= self.reserved_count > 0:
            yield from verify_optimality(state)  # another search has improved on that point, or tied with it
        if not (minimum := self._get_minimum_at_solution()):
            return False
        derivatives = PointDerivatives(state, state.best_index)
        if minimum.inverse_hessian is not None:
            derivatives.inverse_hessian = minimum.inverse_hessian
        elif minimum.model and len(minimum.model.directions) == state.space.dimension:
            derivatives.inverse_hessian = minimum.model.compute_inverse_hessian()
        elif self._measures_hessian:
            inverse = yield from OptimalityTest(state, derivatives.index).measure_inverse_hessian(minimum)
            if inverse is None or state.best_index != derivatives.index:
                return False
            derivatives.inverse_hessian = inverse
        yield from derivatives.copy_from_minimum(minimum)
        self.derivatives = derivatives
        return True

    def _get_minimum_at_solution(self) -> VerifiedMinimum | None:
        state = self._state
        if (minimum := state.verified_minimum) is None or minimum.archive_index == state.best_index:
            return minimum
        solution = PointDerivatives(state, state.best_index)
        distances = np.abs(state.archive.x[minimum.archive_index, state.space.free_indices] - solution.x)
        return minimum if (distances <= CONSTANTS.negligible_move * solution.scales).all() else None

    def _prefer_nearest_minimum(self) -> Requests[None]:
        """Two minima are equal if they differ by less than a tiny displacement from the best one causes."""
        state, space, best_index = self._state, self._state.space, self._state.best_index
        start_value, best_value = state.archive.values[[0, best_index]]
        improvement = abs(start_value - best_value) if start_value < np.inf else 0.0
        # A start inside a stiff penalty may be many decades above the differences between minima.
        margin = CONSTANTS.tie_tolerance * min(improvement, max(abs(best_value), 1.0))
        if self._find_nearer_tie(margin) is None:
            return
        x = state.archive.x[best_index]
        displaced = np.where(space.is_integer, x, x * (1 - CONSTANTS.tie_displacement)).clip(
            space.low, space.high
        )
        (displaced_index,) = yield EvaluationRequest(displaced[None], POLISH_PHASE)
        margin = min(margin, abs(state.archive.values[displaced_index] - best_value))
        if (index := self._find_nearer_tie(margin)) is not None:
            yield RankingRequest(preferred_index=index)

    def _find_nearer_tie(self, margin: float) -> int | None:
        """Return the point nearest to x0 within `margin` of the best value, if it lies at another minimum."""
        state = self._state
        values = state.archive.values[: state.archive.count]
        best_value = values[state.best_index]
        indices = np.flatnonzero(
            values <= best_value + CONSTANTS.rounding_tolerance * abs(best_value) + margin
        )
        indices = indices[state.ranking.is_feasible(indices)]
        start, end = state.region.encode(state.archive.x[[0, state.best_index]])
        distances = np.linalg.norm(state.region.encode(state.archive.x[indices]) - start, axis=1)
        is_nearer = distances.min(initial=np.inf) < np.linalg.norm(end - start) - MIN_MINIMUM_DISTANCE
        return int(indices[distances.argmin()]) if is_nearer else None

    def _measure_derivatives(self, is_minimum: bool) -> Requests[None]:
        """A point of a stencil can become the solution, and then the measurement is repeated there."""
        state = self._state
        for _ in range(CONSTANTS.max_measurement_count):
            derivatives = PointDerivatives(state, state.select_solution().archive_index)
            needs_hessian = is_minimum and (self._measures_hessian or self._tolerance is not None)
            if self.derivatives:  # of a point so near that its Hessian holds
                derivatives.inverse_hessian, needs_hessian = self.derivatives.inverse_hessian, False
            yield from derivatives.measure_gradient(
                needs_hessian, self._measures_jacobian, is_precise=self._is_precise
            )
            if is_minimum and not needs_hessian:
                derivatives = yield from self._take_tangent_step(derivatives)
            if needs_hessian:
                yield from derivatives.measure_hessian()
                if not (state.is_noisy or state.problem.has_constraints):
                    derivatives = yield from self._take_newton_steps(derivatives)
            move = yield from self._measure_move(derivatives)
            self.derivatives = derivatives if move <= CONSTANTS.max_move else None
            self.has_converged &= move <= CONSTANTS.max_move
            if move <= CONSTANTS.negligible_move or state.counters.remaining_budget < 2 * self._gradient_cost:
                return

    def _measure_move(self, derivatives: PointDerivatives) -> Requests[float]:
        """Return the solution's scaled distance from the derivatives' point, which wins a tie."""
        state = self._state
        index = state.select_solution().archive_index
        if index != derivatives.index and not state.is_noisy and self._is_tied_with_best(derivatives.index):
            yield RankingRequest(preferred_index=derivatives.index)
            return 0.0
        x = state.archive.x[index, state.space.free_indices]
        return float(np.max(np.abs(x - derivatives.x) / derivatives.scales))

    def _is_tied_with_best(self, index: int) -> bool:
        state = self._state
        value, best_value = state.archive.values[[index, state.best_index]]
        margin = CONSTANTS.rounding_tolerance * abs(best_value)
        return bool(value <= best_value + margin and state.ranking.is_feasible(index))

    def _take_tangent_step(self, derivatives: PointDerivatives) -> Requests[PointDerivatives]:
        """Values locate a minimum only to a gradient of about 1e-8, which is trust-constr's default gtol."""
        state, minimum = self._state, self._get_minimum_at_solution()
        if self._optimality_tolerance is None or not (minimum and (model := minimum.model)):
            return derivatives
        is_active, axes = minimum.multipliers != 0, model.directions.any(axis=0)
        normals = derivatives.jacobian[is_active] * axes * derivatives.scales
        if not (np.isfinite(normals).all() and state.counters.remaining_budget > 2 * self._gradient_cost + 1):
            return derivatives
        projection = np.eye(axes.size) - np.linalg.pinv(normals) @ normals
        gradient = projection @ (derivatives.gradient * axes * derivatives.scales) / derivatives.scales
        if not 2 * np.abs(gradient).max() > self._optimality_tolerance:
            return derivatives
        step = projection @ (model.compute_inverse_hessian() @ gradient / derivatives.scales)
        point = derivatives.x - step * derivatives.scales
        (index,) = (yield from evaluate_coordinates(state, point[None], POLISH_PHASE)).tolist()
        if index == derivatives.index or not self._is_tied_with_best(index):
            return derivatives
        next_derivatives = PointDerivatives(state, index)
        next_derivatives.inverse_hessian = derivatives.inverse_hessian
        yield from next_derivatives.measure_gradient(False, self._measures_jacobian, is_precise=True)
        return next_derivatives

    def _take_newton_steps(self, derivatives: PointDerivatives) -> Requests[PointDerivatives]:
        """The gradient locates a minimum more precisely than values do, above all if f has a large offset."""
        state, tolerance, inverse_hessian = self._state, self._tolerance, derivatives.inverse_hessian
        for _ in range(CONSTANTS.max_newton_step_count):
            step = _compute_newton_step(derivatives, inverse_hessian)
            if tolerance is None:
                is_accurate = (np.abs(step) <= CONSTANTS.negligible_move * derivatives.scales).all()
            else:
                is_accurate = max(compute_gradient_excess(derivatives), np.abs(step).max()) <= tolerance
            is_affordable = state.counters.remaining_budget > self._gradient_cost + 1
            # A longer step follows a flat direction, along which the inverse Hessian is huge.
            if is_accurate or not (is_affordable and (np.abs(step) <= derivatives.scales).all()):
                break
            (index,) = (
                yield from evaluate_coordinates(state, (derivatives.x + step)[None], POLISH_PHASE)
            ).tolist()
            if index == derivatives.index or not self._is_tied_with_best(index):
                break
            derivatives = PointDerivatives(state, index)
            derivatives.inverse_hessian = inverse_hessian
            yield from derivatives.measure_gradient(
                needs_curvature=False, needs_jacobian=False, is_precise=True
            )
        return derivatives


def verify_best_point(state: SearchState, reserved_count: int = 0) -> Requests[bool]:
    """Search locally, and return whether a minimum was verified with `reserved_count` evaluations left."""
    verification = LocalVerification(state)
    requests = verification.request_points(math.inf)
    try:
        request = next(requests)
        while (
            not isinstance(request, EvaluationRequest)
            or len(request.points) <= state.counters.remaining_budget - reserved_count
        ):
            request = requests.send((yield request))
    except StopIteration:
        return verification.is_best_verified
    return False


def compute_gradient_excess(derivatives: PointDerivatives) -> float:
    """Return the largest magnitude in the projected gradient, less its error and the rounding of x."""
    rounding = 0.0
    if np.isfinite(derivatives.inverse_hessian).all():
        norms = np.sqrt(derivatives.inverse_hessian.diagonal())
        hessian = (
            np.linalg.pinv(derivatives.inverse_hessian / norms / norms[:, None]) / norms / norms[:, None]
        )
        rounding = (
            CONSTANTS.rounding_tolerance
            * np.abs(hessian)
            @ np.maximum(np.abs(derivatives.x), derivatives.scales)
        )
    excess = np.abs(derivatives.gradient) - derivatives.gradient_error - rounding
    return float(np.max(excess[~_find_active_bounds(derivatives)], initial=0.0))


def _find_active_bounds(derivatives: PointDerivatives) -> BoolArray:
    gaps = np.where(
        derivatives.gradient > 0, derivatives.x - derivatives.low, derivatives.high - derivatives.x
    )
    return gaps <= CONSTANTS.negligible_move * derivatives.scales


def _compute_newton_step(derivatives: PointDerivatives, inverse_hessian: FloatArray) -> FloatArray:
    """Variables on an active bound are eliminated from the inverse Hessian, by its Schur complement."""
    is_active, inverse = _find_active_bounds(derivatives), inverse_hessian.copy()
    for axis in np.flatnonzero(is_active):
        inverse -= np.outer(inverse[axis], inverse[axis] / inverse[axis, axis])
    return np.where(is_active, 0.0, -inverse @ np.where(is_active, 0.0, derivatives.gradient))
