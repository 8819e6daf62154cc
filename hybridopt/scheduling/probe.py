"""The probe: cheap tests and one local search, which can solve a unimodal problem without the design."""

import math
from collections.abc import Sequence

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.core.transforms import create_log_transform
from hybridopt.portfolio.context import MAX_LOCAL_STEP, Search, SolverContext, SolverRun, run_solver
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.portfolio.step import run_brent_step
from hybridopt.scheduling import ruggedness, zero_scale
from hybridopt.scheduling.budget_policy import (
    allows_block_search,
    compute_probe_limit,
    compute_search_limit,
    compute_unreserved_budget,
)
from hybridopt.scheduling.noise_detection import PROBE_PHASE, detect_noise, replace_given_evaluation
from hybridopt.scheduling.noise_handling import estimate_mean_value
from hybridopt.scheduling.region_policy import create_local_region, extend_region
from hybridopt.scheduling.separability import (
    MAX_SEPARABLE_INTERACTION,
    Group,
    InteractionTest,
    measure_swap_interaction,
)
from hybridopt.scheduling.separable_directions import (
    DIRECTION_CHOICE,
    allows_direction_search,
    find_separable_basis,
    search_along_basis,
)
from hybridopt.scheduling.single_basin import has_single_basin
from hybridopt.scheduling.start_scale import measure_start_radii
from hybridopt.scheduling.verified_descent import descend_and_verify, descend_and_verify_constrained

DESCENT_CHOICE = "bfgs", "the probe's quasi-Newton descent; no design was needed"
CONSTRAINED_CHOICE = "bfgs", "the probe's descent on the constraints"
SEPARABLE_CHOICE = "step", "the probe found f separable; no design was needed"
TREND_CHOICE = "cma", "the probe found f rugged, and followed its trend"
MAX_DESCENT_NOISE = 1e-4  # relative to |f|, so that the finite differences span at most 1% of the box
MAX_LEADING_COUNT = 4  # if so many random variables interact, no further evaluation is spent on groups
SECOND_TEST_DELAY = 15.0  # evaluations per variable between the two tests of separability
AXIS_CONVERGENCE_DELAY = 20  # evaluations per variable without progress, after which f is at a minimum
STAGNANT_ROUND_LIMIT, CONVERGENCE_STAGNANT_ROUND_LIMIT = (
    150,
    30,
)  # of the line searches, by stop_on_convergence


class Probe:
    descent_choice = DESCENT_CHOICE

    def __init__(self, state: SearchState) -> None:
        self._state = state
        x0 = state.space.x0
        is_from_x0 = x0 is not None and state.archive.count == 1 and state.ranking.best_index == 0
        region = create_local_region(state.region, state.archive.x[0]) if is_from_x0 else state.region
        self._context = SolverContext(state, PROBE_PHASE, region=region)
        if not state.independent_search_count:  # a later probe starts at the best point
            self._context.mark_independent()
        self._is_noise_tested = self.has_local_search = False
        self.holds_region = False  # whether its search must not be replaced by a change of the region
        self.confirmed_index: int | None = None  # a minimum that needs no further global search
        self.features: dict[str, float] = {}
        self.choice: tuple[str, str] | None = None  # the solver that its search amounts to, and the reason
        self.groups: list[Group] = []  # of axes, if f is a sum over them. The probe then makes no search
        self.descent: QuasiNewtonSearch | None = None
        self.paused_run: SolverRun[object] | None = None  # its local search, if the limit has interrupted it

    @property
    def finished_descent_count(self) -> int | None:
        """Its evaluations, if its search was a plain descent that has ended."""
        is_finished = self.choice is self.descent_choice and not (self.paused_run or self.groups)
        return self._context.evaluation_count if is_finished else None

    def extend_start_region(self) -> Requests[FloatArray]:
        """Widen its axes whose entry of x0 is near zero by chance. Return their radii."""
        context, self.holds_region = self._context, True
        radii = yield from measure_start_radii(self._state, context.region)
        if radii.any():
            context.region = extend_region(context.region, radii)
        self.holds_region = False
        return radii

    def request_points(self, use_local_search: bool) -> Requests[None]:
        state = self._state
        yield from self._search_from_start(use_local_search)
        if state.region.is_open or state.options.is_local or self.confirmed_index is not None:
            return
        if state.ranking.best_index is None or (
            self.has_local_search and not (self.groups or state.is_noisy)
        ):
            yield from self._search_near_zero(use_local_search)

    def _search_near_zero(self, use_local_search: bool) -> Requests[None]:
        """If the bounds are far too wide, search again at the right scale, and record that scale."""
        state, region = self._state, self._state.region
        scale = (yield from zero_scale.scan_towards_zero(state)) if state.space.x0 is None else None
        if scale:
            zero_region = zero_scale.create_zero_region(region, scale.magnitude)
            context = SolverContext(state, PROBE_PHASE, region=zero_region)
            if scale.start_index == state.best_index:
                self._context, self.paused_run = context, None
                yield from self._search_from_start(use_local_search)
            elif use_local_search:
                limit = min(compute_probe_limit(state), compute_unreserved_budget(state))
                yield from run_solver(context, descend(context, scale.start_index), limit)
        if magnitude := scale.magnitude if scale else zero_scale.measure_best_magnitude(state):
            state.set_zero_transform(zero_scale.create_zero_transform(region, magnitude))

    def _search_from_start(self, use_local_search: bool) -> Requests[None]:
        state, context = self._state, self._context
        yield from run_solver(context, self._find_start())
        if (first_index := state.ranking.best_index) is None:
            return
        limit = compute_probe_limit(state) * use_local_search
        if not state.options.is_local:
            limit = int(min(limit, compute_unreserved_budget(state)))
        self.has_local_search = limit > 0
        if limit:
            first_index = yield from replace_given_evaluation(state, first_index)
            yield from self._run_local_search(first_index, limit)
        if not (state.is_noisy or state.verified_minimum):
            yield from self._detect_noise(state.best_index, first_index)
        self.features["probe.evaluations"] = context.evaluation_count / context.d
        if context.search_best_index is not None:
            state.add_optimum(context.search_best_index)

    def search_other_directions(self) -> Requests[None]:
        """After a descent to a smooth minimum, exploit separability along other directions than the axes."""
        state, context = self._state, SolverContext(self._state, PROBE_PHASE)
        if not (allows_direction_search(state) and state.search_ends and state.search_ends[-1].is_converged):
            return
        if basis := (yield from run_solver(context, find_separable_basis(context))):
            self.choice = DIRECTION_CHOICE
            limit = min(compute_probe_limit(state), compute_search_limit(state))
            yield from run_solver(context, search_along_basis(context, basis), limit)
            state.add_optimum(state.best_index)

    def _confirm_minimum(self) -> Requests[None]:
        state, options = self._state, self._state.options
        if self.paused_run or options.is_local or not options.stops_at_single_basin:
            return
        if (yield from has_single_basin(state)):
            self.confirmed_index = state.best_index

    def _find_start(self) -> Search[None]:
        """Evaluate near the center on both transforms, then random points until one does not fail."""
        context, ranking = self._context, self._state.ranking
        log_transform = create_log_transform(context.region.zero_position)
        if self._state.options.is_local:
            return (yield from self._find_nearby_start())
        if ranking.best_index is None:
            center = self._sample_center()
            if not log_transform.is_identity:
                center = np.concatenate([center, log_transform.invert(center)])
            self.features["probe.low_start"] = float((yield center).argmin())
        for attempt in range(10 * min(context.d, 20)):
            if ranking.best_index is not None:
                return
            points = context.rng.random((1, context.d))
            yield log_transform.invert(points) if attempt % 2 else points

    def _sample_center(self) -> FloatArray:
        return 0.5 + self._context.rng.uniform(-0.05, 0.05, (1, self._context.d))

    def _find_nearby_start(self) -> Search[None]:
        context = self._context
        for radius in np.geomspace(1e-6, MAX_LOCAL_STEP, 10 * min(context.d, 20)):
            if context.ranking.best_index is None:
                yield context.points(0) + context.rng.uniform(-radius, radius, (1, context.d))

    def _run_local_search(self, first_index: int, limit: int) -> Requests[None]:
        state, context = self._state, self._context
        self.descent = descent = QuasiNewtonSearch(context, first_index)
        self.choice = DESCENT_CHOICE
        yield from run_solver(context, descent.run_iteration())
        yield from self._detect_noise(descent.index, first_index)
        if state.is_noisy:
            return (yield from self._descend_to_noise_level(limit))
        self.features["probe.rough"] = float(state.noise_level > 0)
        # With an exact gradient, the whole descent costs less than a few rounds of line searches.
        if state.options.is_local:
            return (yield from self._continue_descent(descent, limit))
        if is_continued := descent.has_exact_gradient or state.options.stops_at_single_basin:
            yield from self._continue_descent(descent, limit)
            yield from self._confirm_minimum()
            if self.confirmed_index is not None:
                return
        if not self.paused_run and (yield from run_solver(context, self._test_separability(first_index))):
            if (yield from self._run_line_searches(first_index, limit)):
                return
            descent, is_continued = QuasiNewtonSearch(context, state.best_index), False
        elif allows_block_search(state) and not is_continued:
            yield from run_solver(context, self._find_groups([context.best]))
        if not (is_continued or self.groups):
            yield from self._continue_descent(descent, limit)

    def _descend_to_noise_level(self, limit: int) -> Requests[None]:
        """Slight noise, as from a parallel sum of float32 values, spoils only a descent's last steps."""
        state, context = self._state, self._context
        if state.noise_level > MAX_DESCENT_NOISE * abs(context.lowest) or state.space.is_discrete.any():
            return
        descent = QuasiNewtonSearch(context, context.best)
        while not descent.termination_reason and (remaining_count := limit - context.evaluation_count) > 0:
            yield from run_solver(context, descent.run_iteration(), remaining_count)
        yield from estimate_mean_value(state, descent.index)

    def _run_line_searches(self, first_index: int, limit: int) -> Requests[bool]:
        """Return False if f is not separable after all, so that a descent must follow."""
        self.choice, line_searches = SEPARABLE_CHOICE, self._search_along_axes(first_index)
        if (yield from self._run_pausable(line_searches, limit - self._context.evaluation_count)) is False:
            self.choice = self.descent_choice
        return self.choice is SEPARABLE_CHOICE

    def _continue_descent(self, descent: QuasiNewtonSearch, limit: int) -> Requests[None]:
        descent.gradient_estimator.noise_level = self._state.noise_level / descent.value_scale
        if self._can_search_trend(descent, limit):
            descent = yield from self._leave_ripple(descent)
        yield from self._run_pausable(
            descend_and_verify(self._state, descent), limit - self._context.evaluation_count
        )
        self._add_descent_features(descent)

    def _add_descent_features(self, descent: QuasiNewtonSearch) -> None:
        self.features |= {f"probe.{name}": value for name, value in descent.compute_features().items()}

    def _can_search_trend(self, descent: QuasiNewtonSearch, limit: int) -> bool:
        space = self._state.space
        is_affordable = (
            limit >= ruggedness.CONSTANTS.min_probe_limit * space.dimension
            and 1 < space.dimension <= ruggedness.CONSTANTS.max_dimension
        )
        return is_affordable and not (
            descent.has_exact_gradient or space.is_discrete.any() or self._context.region.is_open
        )

    def _leave_ripple(self, descent: QuasiNewtonSearch) -> Requests[QuasiNewtonSearch]:
        """Return the descent to continue: a new one if this one is in a ripple and the trend leads lower."""
        context = self._context
        if not (yield from run_solver(context, ruggedness.detect_ripple(descent))):
            return descent
        if not (yield from run_solver(context, ruggedness.search_trend(context))):
            return descent
        self.choice = TREND_CHOICE
        return QuasiNewtonSearch(context, context.best, ruggedness.CONSTANTS.max_descent_step)

    def _run_pausable(self, search: Search[object], limit: int) -> Requests[object]:
        return self._advance_pausable(SolverRun(self._context, search), limit)

    def _advance_pausable(self, solver_run: SolverRun[object], limit: int) -> Requests[object]:
        returned = yield from solver_run.advance(limit)
        self.paused_run = None if solver_run.is_finished else solver_run
        return returned

    def _detect_noise(self, index: int, reference_index: int) -> Requests[None]:
        if not self._state.space.is_discrete.all():
            yield from detect_noise(self._state, index, reference_index, not self._is_noise_tested)
        self._is_noise_tested = True

    def _create_line_searches(self) -> Search[None]:
        stops_early = self._state.options.stop_on_convergence
        return run_brent_step(
            self._context, CONVERGENCE_STAGNANT_ROUND_LIMIT if stops_early else STAGNANT_ROUND_LIMIT
        )

    def _search_along_axes(self, first_index: int) -> Search[bool]:
        """Run line searches. Return False if a second test finds f separable only near the start."""
        context, search = self._context, self._create_line_searches()
        second_test_count = context.evaluation_count + SECOND_TEST_DELAY * context.d
        best_index, convergence_count = first_index, math.inf
        try:
            points = next(search)
            while True:
                points = search.send((yield points))
                if context.best != best_index:
                    if context.is_significant_improvement(context.best, best_index):
                        self._state.retract_minimum(best_index)
                        convergence_count = context.evaluation_count + AXIS_CONVERGENCE_DELAY * context.d
                    best_index = context.best
                if context.evaluation_count > convergence_count:
                    convergence_count = math.inf
                    context.record_end(best_index, is_converged=True)
                if context.evaluation_count >= second_test_count:
                    second_test_count = math.inf
                    if not (yield from self._test_separability(first_index)):
                        return False
        except StopIteration:
            return True

    def _test_separability(self, first_index: int) -> Search[bool]:
        return self._record_interaction((yield from measure_swap_interaction(self._context, first_index)))

    def _find_groups(self, indices: Sequence[int]) -> Search[float]:
        """Set `groups` if there are several, not all of one variable. Return the largest interaction."""
        d, test = self._context.d, InteractionTest(self._context, indices)
        groups = yield from test.merge_groups([(axis,) for axis in range(d)], MAX_LEADING_COUNT)
        if 1 < len(groups) < d:
            self.groups = groups
        return test.max_interaction

    def _record_interaction(self, interaction: float) -> bool:
        """Return whether f counts as separable."""
        self.features["probe.interaction"] = math.log10(interaction + MAX_SEPARABLE_INTERACTION)
        return interaction <= MAX_SEPARABLE_INTERACTION


class ConstrainedProbe(Probe):
    def request_points(self, use_local_search: bool) -> Requests[None]:
        yield from super().request_points(use_local_search)
        if self.has_local_search:
            yield from self._confirm_minimum()

    def _run_local_search(self, first_index: int, limit: int) -> Requests[None]:
        self.choice = CONSTRAINED_CHOICE
        search = descend_and_verify_constrained(self._state, self._context, first_index)
        yield from self._run_pausable(search, limit)
