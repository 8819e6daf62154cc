"""The test that the best point is a local minimum, and the rescaled search that follows where it is not.

The solvers work in the unit cube of the search region, and take their steps from their own models. They can
therefore stall at a point that is no minimum, if a variable's scale is far from the region's width or if the
Hessian is ill-conditioned. This test shares neither their coordinates nor their models.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.core.search_region import SearchRegion
from hybridopt.numerics.axis_scan import STEP_RATIO, AxisScan, scan_axes
from hybridopt.numerics.conjugate_basis import create_axis_basis, measure_conjugate_basis
from hybridopt.numerics.constants import EPS
from hybridopt.numerics.newton_line import MIN_GAIN_TO_NOISE, MIN_RELATIVE_MOVE, search_newton_line
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.local.constrained_descent import run_single_search
from hybridopt.portfolio.local.penalty_search import confirm_with_penalties, is_penalty_search_applicable
from hybridopt.portfolio.local.sqp import SqpSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.constraint_offsets import detect_constraint_offsets
from hybridopt.scheduling.coordinates import (
    VERIFY_PHASE,
    compute_finite_bounds,
    estimate_value_error,
    evaluate_coordinates,
    evaluate_sampler,
    get_coordinates,
)
from hybridopt.scheduling.edge_descent import descend_along_singular_edge
from hybridopt.scheduling.noise_detection import update_jitter_level
from hybridopt.scheduling.optimality_test import (
    MAX_LOCAL_POLL_STEP,
    MAX_POLL_STEP,
    pop_descent_point,
    verify_optimality,
)
from hybridopt.scheduling.plateau_search import poll_decades
from hybridopt.scheduling.region_policy import (
    INITIAL_RADIUS,
    UNDERRESOLVED_FRACTION,
    compute_start_scales,
    find_narrow_axes,
    find_underresolved_axes,
    is_at_growth_limit,
)


@dataclass(frozen=True)
class VerificationConstants:
    """Set by sweeps on rescaled and shifted test functions."""

    max_conjugate_dimension: int = 30  # above it, the quadratic model is diagonal
    min_valley_gain: float = 1e-6  # of |f|, as is the next. Such a gain counts at any distance
    zero_approach_gain: float = 0.1  # a larger one over a tiny move only approaches a zero of f
    min_gain_to_jitter: float = 5.0  # its level is measured, where the rounding error is only estimated
    min_relative_gain: float = 1e-9  # of |f|, over all rounds up to the evaluation limit
    # A round has stalled if it gains less than this ratio of the run's gain after this fraction of it.
    stall_gain_ratio: float = 1e-3
    stall_reference_fraction: float = 1 / 8
    small_magnitude: float = 1e-12  # of a variable that converges to zero, relative to its first scale
    negligible_magnitude: float = 1e-45  # the same; below it the variable is not refined
    narrow_valley_width: float = 1e-3  # relative to x, as is the next
    unresolved_valley_width: float = 1e-6
    valley_restart_factors: tuple[float, ...] = (0.5, 2.0)  # of x
    min_valley_value: float = 1e-12  # of |f|; a smaller one is a zero, in any valley
    valley_shrink_factor: float = 0.01  # of a variable's magnitude in x0
    polled_decade_count: int = 12
    local_search_limit: int = 100  # evaluations per variable
    kink_step: float = 1e-12  # relative to the region's width
    jittery_kink_step: float = 1e-9
    kink_radius_factor: float = 1e5  # of that step, along the steepest axis
    effective_change: float = 0.01  # relative to |f|
    radius_growth_factor: float = 30.0
    constrained_radius_factors: tuple[float, ...] = (1.0, 1e-4, 1e-8)
    max_radius_deficit: float = 1e3  # of a box beside the magnitude of x, above which a box of that is added


CONSTANTS = VerificationConstants()


class LocalVerification:
    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._low, self._high = compute_finite_bounds(state)
        self._verified_index: int | None = None
        self._skipped_search_count = self._search_interval = 0  # the back-off of an unproductive local search

    @property
    def is_best_verified(self) -> bool:
        state, index = self._state, self._verified_index
        if is_at_growth_limit(state.region, state.archive.x[state.best_index]):
            return True  # there is no minimum to verify
        if state.verified_minimum:
            return True
        return index is not None and not state.is_significant_improvement(state.best_index, index)

    @property
    def is_urgent(self) -> bool:
        """Whether the best point needs it before the next search."""
        return False

    def request_points(self, evaluation_limit: float, stops_on_stall: bool = False) -> Requests[None]:
        """Alternate tests and rescaled searches until a test passes, or the limit is reached.

        On a rugged f, no test passes and every round gains a little. `stops_on_stall` ends such rounds.
        """
        state = self._state
        end_count = state.counters.dispatched_count + evaluation_limit
        yield from self._search_beyond_narrow_axes()
        first_index, has_polled = state.best_index, False
        while state.counters.dispatched_count < end_count:
            yield from update_jitter_level(state, state.best_index, VERIFY_PHASE)
            if state.verified_minimum or (not has_polled and (yield from verify_optimality(state))):
                return
            start_index, start_count = state.best_index, state.archive.count
            scan = yield from self._test_point(start_index)
            if state.options.stops_at_single_basin and not (state.options.is_local or state.problem.loss):
                yield from poll_decades(state, scan.is_constant, estimate_value_error(state, start_index))
            if is_penalty_search_applicable(context := SolverContext(state, VERIFY_PHASE), start_count):
                if (yield from run_solver(context, confirm_with_penalties(context))):
                    self._verified_index = state.best_index
                    return
                continue
            if state.problem.has_constraints:
                jacobian = yield from self._run_constrained_searches(start_index, start_count, scan)
                if jacobian is not None and (
                    yield from detect_constraint_offsets(state, state.best_index, jacobian)
                ):
                    continue
            elif state.options.may_end_after_descent:  # no other solver may follow
                yield from self._search_along_kinks(start_index, scan)
            if self._is_in_valley(start_index, scan, CONSTANTS.narrow_valley_width) or not (
                state.options.is_local or self._has_moved(start_index, scan)
            ):
                yield from self._poll_origin()
            if not self._has_moved(start_index, scan):
                yield from self._restart_in_valley(start_index, scan)
            if (yield from descend_along_singular_edge(state, start_count)):
                self._verified_index = state.best_index
                return
            if not self._has_moved(start_index, scan) or (yield from self._skip_to_zero(start_index)):
                self._verified_index = state.best_index
                return
            if stops_on_stall and self._is_stalled(start_count):
                return
            if not has_polled:
                has_polled = True
                yield from self._poll_towards_zero()
            if not state.problem.has_constraints:
                yield from self._run_rescaled_search(start_index, start_count, scan)
        if self._is_negligible_change(first_index):
            self._verified_index = state.best_index

    def _is_negligible_change(self, first_index: int) -> bool:
        """Return whether all rounds together have kept f, or else x, as they do in a ripple of jitter."""
        state = self._state
        first_value, value = state.archive.values[[first_index, state.best_index]]
        if abs(first_value - value) <= CONSTANTS.min_relative_gain * abs(value):
            return True
        first_x, x = get_coordinates(state, first_index), get_coordinates(state, state.best_index)
        is_unmoved = np.abs(x - first_x) <= MIN_RELATIVE_MOVE * np.abs(x)
        return bool(is_unmoved.all() and abs(first_value - value) < CONSTANTS.zero_approach_gain * abs(value))

    def _is_stalled(self, start_count: int) -> bool:
        """Return whether the evaluations after the first `start_count` have gained too little."""
        values = self._state.archive.values[: self._state.archive.count]
        reference_value = values[: 1 + int(CONSTANTS.stall_reference_fraction * start_count)].min()
        gain = values[:start_count].min() - values.min()
        return bool(gain <= CONSTANTS.stall_gain_ratio * (reference_value - values.min()))

    def _search_beyond_narrow_axes(self) -> Requests[None]:
        """A small entry of x0 is taken for its variable's unit, but may be far from any feasible value."""
        state, region = self._state, self._state.region
        is_narrow = find_narrow_axes(region)
        if state.problem.has_constraints and not state.ranking.has_feasible_point and is_narrow.any():
            context = self._create_context(np.where(is_narrow, INITIAL_RADIUS, region.width / 2))
            search = run_single_search(context, state.best_index, stop_if_dominated=False)
            yield from run_solver(context, search, CONSTANTS.local_search_limit * context.d)

    def _poll_towards_zero(self) -> Requests[None]:
        """A uniform sample of a very wide box has no points of small magnitude, so try each decade."""
        state, index = self._state, self._state.best_index
        if state.space.x0 is None:
            factors = 0.1 ** np.arange(1, CONSTANTS.polled_decade_count + 1)
            is_scaled = ~(state.space.is_categorical | state.space.is_logarithmic)
            coordinates = get_coordinates(state, index) * np.where(is_scaled, factors[:, None], 1.0)
            yield from evaluate_coordinates(state, coordinates, VERIFY_PHASE)

    def _is_in_valley(self, index: int, scan: AxisScan, width: float) -> bool:
        """Return whether a relative step of `width` doubles f on two axes, and x has shrunk from any x0."""
        state, space, x = self._state, self._state.space, get_coordinates(self._state, index)
        if not state.options.may_end_after_descent:
            return False
        rises = (scan.forward_changes + scan.backward_changes) * (width * x / scan.steps) ** 2
        start = np.inf if space.x0 is None else np.abs(space.x0[space.free_indices])
        has_shrunk = (np.abs(x) < CONSTANTS.valley_shrink_factor * start).any()
        return bool(has_shrunk and (rises > abs(state.archive.values[index])).sum() > 1)

    def _restart_in_valley(self, index: int, scan: AxisScan) -> Requests[None]:
        """No model can follow a curved valley of this width, but a descent reaches it at another point."""
        state = self._state
        if state.problem.has_constraints or abs(state.archive.values[index]) < CONSTANTS.min_valley_value:
            return
        x = get_coordinates(state, index)
        for factor in CONSTANTS.valley_restart_factors:
            if self._has_moved(index, scan) or not self._is_in_valley(
                index, scan, CONSTANTS.unresolved_valley_width
            ):
                return
            (start,) = (yield from evaluate_coordinates(state, factor * x[None], VERIFY_PHASE)).tolist()
            context = self._create_context(2 * np.abs(x))
            yield from run_solver(context, descend(context, start), CONSTANTS.local_search_limit * context.d)

    def _poll_origin(self) -> Requests[None]:
        """From an x0 that is many decades too large, a curved valley can be too narrow to follow."""
        state, space, index = self._state, self._state.space, self._state.best_index
        if space.x0 is not None and (
            state.options.is_local or find_underresolved_axes(state.region, state.archive.x[index]).any()
        ):
            x = get_coordinates(state, index)
            origin = np.where(space.is_discrete | space.is_logarithmic, x, 0.0)
            yield from evaluate_coordinates(state, origin[None], VERIFY_PHASE)

    def _test_point(self, index: int) -> Requests[AxisScan]:
        """Poll the axes, then search along the Newton step of a freshly measured quadratic model."""
        state, noise = self._state, estimate_value_error(self._state, index)
        x, value = get_coordinates(state, index), float(state.ranking.compute_merit(index))
        widths = state.region.compute_slopes(state.archive.x[index])
        scan = yield from self._scan_axes(index, widths)
        basis = create_axis_basis(scan, ~state.space.is_discrete)
        if len(basis.directions) <= CONSTANTS.max_conjugate_dimension:
            # Along a flat direction the steps grow without limit, and f may overflow or underflow far away.
            reach = np.maximum(self._low, x - widths), np.minimum(self._high, x + widths)
            basis = yield from evaluate_sampler(state, measure_conjugate_basis(x, value, basis, reach))
        yield from evaluate_sampler(state, search_newton_line(x, value, basis, noise))
        return scan

    def _scan_axes(self, index: int, widths: FloatArray) -> Requests[AxisScan]:
        """A step that leaves f constant proves nothing, so it grows under noise, or from a small x0."""
        state, space, region = self._state, self._state.space, self._state.region
        x, value = get_coordinates(state, index), float(state.ranking.compute_merit(index))
        bounds, noise = (self._low, self._high), estimate_value_error(state, index)

        def scan_from(steps: FloatArray, min_steps: FloatArray) -> Requests[AxisScan]:
            return evaluate_sampler(state, scan_axes(x, value, steps, min_steps, bounds, noise))

        relative_step = MAX_LOCAL_POLL_STEP if state.options.is_local else MAX_POLL_STEP
        steps, min_steps = relative_step * widths * ~space.is_categorical, space.is_discrete.astype(float)
        scan = yield from scan_from(steps, min_steps)
        is_open = (region.is_open_below | region.is_open_above) & ~space.is_logarithmic
        max_steps = MAX_POLL_STEP if state.noise_level else relative_step
        max_steps *= np.where(is_open, np.maximum(widths, INITIAL_RADIUS), widths) * ~space.is_discrete
        is_constant = scan.is_constant
        while (is_growing := is_constant & (steps < max_steps)).any():
            steps = np.where(is_growing, np.minimum(STEP_RATIO * steps, max_steps), steps)
            is_constant = (yield from scan_from(steps * is_growing, steps)).is_constant
        return scan

    def _run_rescaled_search(self, start_index: int, start_count: int, scan: AxisScan) -> Requests[None]:
        """Run the local search in a box of the measured scale, less often while the tests gain faster."""
        state, values = self._state, self._state.archive.values
        self._skipped_search_count += 1
        if self._skipped_search_count <= self._search_interval:
            return
        tested_index, tested_count = state.best_index, state.archive.count
        context = self._create_context(self._compute_radii(start_index, scan))
        yield from run_solver(
            context, descend(context, tested_index), CONSTANTS.local_search_limit * context.d
        )
        test_rate = (values[start_index] - values[tested_index]) / max(tested_count - start_count, 1)
        search_gain = values[tested_index] - state.archive.values[state.best_index]
        is_productive = search_gain > 0.01 * test_rate * context.evaluation_count
        self._skipped_search_count = 0
        self._search_interval = 0 if is_productive else 2 * self._search_interval + 1

    def _run_constrained_searches(
        self, start_index: int, start_count: int, scan: AxisScan
    ) -> Requests[FloatArray | None]:
        """A poll cannot follow an active constraint, so SQP restarts in boxes of several sizes.

        Return the constraints' Jacobian from the first box, unless the best point has moved.
        """
        state, scan_radii = self._state, self._compute_radii(start_index, scan)
        effective_steps = self._find_effective_steps(start_index, start_count)
        if (point := pop_descent_point(state)) is not None:  # SQP cannot leave a stationary point
            (index,) = (yield from evaluate_coordinates(state, point[None], VERIFY_PHASE)).tolist()
            if state.archive.values[index] < math.inf:
                context = SolverContext(state, VERIFY_PHASE)
                search = run_single_search(context, index, stop_if_dominated=False)
                yield from run_solver(context, search, CONSTANTS.local_search_limit * context.d)
            if self._has_moved(start_index, scan):
                return None
        jacobian = None
        boxes = [(factor, scan_radii) for factor in CONSTANTS.constrained_radius_factors]
        # Across an active constraint the scan may have measured only the feasibility tolerance.
        widths = state.region.compute_slopes(state.archive.x[state.best_index])
        magnitudes = np.minimum(2 * np.abs(get_coordinates(state, state.best_index)), widths)
        if (magnitudes > CONSTANTS.max_radius_deficit * scan_radii).any():
            boxes.insert(0, (1.0, np.maximum(magnitudes, scan_radii)))
        # Neither is a scale for a variable near zero whose effect begins far below the region's width.
        fine_radii = np.maximum(magnitudes, effective_steps)
        is_fine = (magnitudes < effective_steps) | (CONSTANTS.max_radius_deficit * fine_radii < scan_radii)
        is_fine &= effective_steps < UNDERRESOLVED_FRACTION * widths
        if is_fine.any():
            boxes.insert(0, (1.0, np.where(is_fine, fine_radii, boxes[0][1])))
        for factor, radii in boxes:
            while factor <= 1:  # a box in which the search has moved may have been too small
                previous_index, context = state.best_index, self._create_context(factor * radii)
                sqp_search = SqpSearch(context, previous_index, stop_if_dominated=False)
                yield from run_solver(
                    context, sqp_search.run_and_update_penalty(), CONSTANTS.local_search_limit * context.d
                )
                if jacobian is None and sqp_search.linearization:
                    jacobian = sqp_search.linearization[1][1:]
                factor *= (
                    CONSTANTS.radius_growth_factor if self._has_moved(previous_index, scan) else math.inf
                )
            if self._has_moved(start_index, scan):
                return None
        return jacobian

    def _find_effective_steps(self, start_index: int, start_count: int) -> FloatArray:
        """Return each axis's shortest step in the scan that has changed f notably, or inf if none has."""
        archive = self._state.archive
        steps = np.abs(archive.x[start_count : archive.count] - archive.x[start_index])
        value = archive.values[start_index]
        changes = np.abs(archive.values[start_count : archive.count] - value)
        is_effective = (changes > CONSTANTS.effective_change * abs(value)) & ((steps > 0).sum(axis=1) == 1)
        steps = steps[is_effective][:, self._state.space.free_indices]
        return steps.min(axis=0, where=steps > 0, initial=np.inf)

    def _search_along_kinks(self, start_index: int, scan: AxisScan) -> Requests[None]:
        """A poll cannot follow a kink, so the local search restarts in a box with equally steep axes."""
        state, index = self._state, self._state.best_index
        x, value, noise = (
            get_coordinates(state, index),
            state.archive.values[index],
            estimate_value_error(state, index),
        )
        widths = state.region.compute_slopes(state.archive.x[index])
        relative_step = CONSTANTS.jittery_kink_step if state.noise_level else CONSTANTS.kink_step
        steps = np.maximum(relative_step * widths, 100 * EPS * np.abs(x))
        is_interior = (self._low < x - steps) & (x + steps < self._high) & ~state.space.is_discrete
        is_suspect = is_interior & np.isnan(scan.steps)
        if not is_suspect.any() or x.size < 2 or self._has_moved(start_index, scan):
            return
        indices = yield from evaluate_coordinates(
            state, x + np.vstack([np.diag(steps), -np.diag(steps)]), VERIFY_PHASE
        )
        changes = np.nan_to_num(state.archive.values[indices].reshape(2, -1) - value, posinf=0.0)
        if not (is_suspect & (changes.sum(axis=0) > MIN_GAIN_TO_NOISE * noise)).any():
            return
        rises = np.abs(changes).max(axis=0)
        radii = np.fmin(CONSTANTS.kink_radius_factor * steps * rises.max() / rises, widths)
        while True:
            previous_index, context = state.best_index, self._create_context(radii)
            yield from run_solver(
                context, descend(context, previous_index), CONSTANTS.local_search_limit * context.d
            )
            if not self._has_moved(previous_index, scan) or (radii >= widths).all():
                return
            radii = np.minimum(CONSTANTS.radius_growth_factor * radii, widths)

    def _compute_radii(self, start_index: int, scan: AxisScan) -> FloatArray:
        """Return each variable's scale: its magnitude, unless the scan or the latest move shows another."""
        x = get_coordinates(self._state, self._state.best_index)
        moves = np.abs(x - get_coordinates(self._state, start_index))
        radii = np.minimum(2 * np.abs(x), 1e3 * scan.lengths)
        return np.fmax(np.maximum(radii, 10 * moves), np.where(radii > 0, 100 * scan.steps, scan.lengths))

    def _create_context(self, radii: FloatArray) -> SolverContext:
        state, space = self._state, self._state.space
        x = state.archive.x[state.best_index]
        center, parent = state.region.to_axis_coordinates(x), state.region
        radii = np.maximum(
            radii / np.where(space.is_logarithmic, x[space.free_indices], 1.0), 1e4 * EPS * np.abs(center)
        )
        radii = np.where(space.is_discrete | ~(radii > 0), parent.width, radii)
        return SolverContext(state, VERIFY_PHASE, region=SearchRegion(space, center - radii, center + radii))

    def _has_moved(self, start_index: int, scan: AxisScan) -> bool:
        """Return whether the best point is now better than the start, and elsewhere, beyond their errors."""
        state, best_index = self._state, self._state.best_index
        if not state.ranking.is_feasible(start_index):
            return state.is_significant_improvement(best_index, start_index)
        start_value, x = state.archive.values[start_index], get_coordinates(state, start_index)
        gain = start_value - state.archive.values[best_index]
        min_gain = max(
            MIN_GAIN_TO_NOISE * 2 * EPS * abs(start_value) + CONSTANTS.min_gain_to_jitter * state.noise_level,
            state.options.tolerance * abs(start_value),
        )
        lengths = 100 * scan.lengths
        if state.is_nonsmooth and state.problem.has_constraints:  # each round would gain a little on a kink
            min_gain, lengths = max(min_gain, CONSTANTS.min_relative_gain * abs(start_value)), np.abs(x)
        # A gain below that of moving a variable by a few units in the last place is no progress.
        curvatures = (scan.forward_changes + scan.backward_changes) / scan.steps**2
        if state.problem.has_constraints:  # at such steps, the rounding of a penalty can resemble curvature
            curvatures[scan.steps < MIN_GAIN_TO_NOISE * np.spacing(np.abs(x))] = 0.0
        min_gain += np.nansum(curvatures * (2 * np.spacing(x)) ** 2)
        low, high = CONSTANTS.min_valley_gain, CONSTANTS.zero_approach_gain
        if gain > min_gain and low < gain / abs(start_value) < high and not state.problem.has_constraints:
            return True
        min_moves = MIN_RELATIVE_MOVE * np.minimum(np.abs(x), lengths)
        return bool(gain > min_gain and (np.abs(get_coordinates(state, best_index) - x) > min_moves).any())

    def _skip_to_zero(self, start_index: int) -> Requests[bool]:
        """Set the variables to zero that approach it. Return whether only a vanishing correction remains.

        Towards a minimum at zero, each round would move by the variable's magnitude, down to underflow.
        """
        state, index = self._state, self._state.best_index
        before, x = np.abs(get_coordinates(state, start_index)), get_coordinates(state, index)
        magnitudes = np.abs(x) / np.minimum(state.region.width, compute_start_scales(state.space))
        is_collapsing = (magnitudes < CONSTANTS.small_magnitude) & (np.abs(x) < 0.1 * before)
        if x[is_collapsing].any():
            yield from evaluate_coordinates(state, np.where(is_collapsing, 0.0, x)[None], VERIFY_PHASE)
        has_moved = np.abs(np.abs(x) - before) > MIN_RELATIVE_MOVE * before
        return bool(
            is_collapsing.any()
            and (magnitudes[has_moved] < CONSTANTS.negligible_magnitude).all()
            and x[is_collapsing].any()
        )
