"""The order of a run's phases: probe, design, features, then the searches of the solvers."""

import copy
from typing import Self

import numpy as np

from hybridopt.core.options import RunOptions
from hybridopt.core.problem import Problem
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.requests import RankingRequest, Requests, SearchBoundary, TaskRequests
from hybridopt.core.search_region import SearchRegion
from hybridopt.features.high_level import format_properties
from hybridopt.numerics.tolerances import estimate_term_magnitude
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.local import descend_with_noise
from hybridopt.portfolio.search_ends import SearchEnd
from hybridopt.portfolio.search_state import ROUNDING_TOLERANCE, SearchState
from hybridopt.scheduling import budget_policy, state_features, termination
from hybridopt.scheduling.allocators import AllocationInput, Allocator, SingleSolverAllocator
from hybridopt.scheduling.arms import OTHER_TRANSFORM_SUFFIX, get_arm_spec, get_solver_name
from hybridopt.scheduling.block_search import BLOCK_CHOICE, BlockSearch
from hybridopt.scheduling.early_restarts import EARLY_RESTART_REASON, run_early_restarts, select_restart_arm
from hybridopt.scheduling.fit_probe import FitProbe
from hybridopt.scheduling.fit_verification import FitVerification
from hybridopt.scheduling.initial_design import DESIGN_PHASE, InitialDesign
from hybridopt.scheduling.magnitude_search import is_magnitude_search_due, search_magnitudes
from hybridopt.scheduling.noise_detection import detect_integer_noise
from hybridopt.scheduling.noise_handling import NoisyRefinement, estimate_mean_value
from hybridopt.scheduling.probe import ConstrainedProbe, Probe
from hybridopt.scheduling.region_policy import RegionPolicy, find_underresolved_axes
from hybridopt.scheduling.search_runner import ArmSearch, SearchRunner
from hybridopt.scheduling.smoothing_probe import SmoothingProbe, is_smoothing_applicable
from hybridopt.scheduling.verification import VERIFY_PHASE, LocalVerification
from hybridopt.scheduling.warm_start import WARM_START_CHOICE, WarmStart

POPULATION_PHASE = "init"  # of a population that the user enqueues, which joins the design
VERIFICATION_INTERVAL_FACTOR = 1.3  # least growth of the evaluation count between verifications


class Scheduler:
    """Creates the tasks of a run. A task is a generator of requests; the engine runs one per idle worker."""

    def __init__(
        self, problem: Problem, options: RunOptions, rng: np.random.Generator, allocator: Allocator
    ) -> None:
        self._region_policy = RegionPolicy(
            problem.space, options.initial_radius, options.is_local, bool(problem.loss)
        )
        self.state = SearchState(problem, options, self._region_policy.initial_region, rng)
        self._initial_allocator = allocator
        self._features: dict[str, float] = {}
        self.runner = SearchRunner(self.state)
        self._choice: tuple[str, str] | None = None
        self._region_best_index: int | None = None  # the best index when the region was last checked
        self._verification = (FitVerification if problem.loss else LocalVerification)(self.state)
        self._planned_budget, self._final_verification_budget = options.budget, 0
        self._has_searched_magnitudes = False
        self._warm_start = WarmStart(self.state)
        self._reset_phases()

    def _reset_phases(self) -> None:
        self._probe: Probe | None = None
        self._block_search: BlockSearch | None = None
        self._design = InitialDesign(self.state)
        self._allocator = copy.copy(self._initial_allocator)
        self.runner.clear_searches()
        self._has_landscape_features = self._is_refining = self._is_verifying = False
        self._must_widen_region = False
        self._next_verification_count = 0.0

    @property
    def choice(self) -> tuple[str | None, str]:
        """The first solver that was chosen, and the reason."""
        if isinstance(self._allocator, SingleSolverAllocator):
            return self._choice or self._explain_choice(
                self._allocator.select_arm(self._get_allocation_input())
            )
        probe_choice = self._probe and self._probe.choice
        if self._warm_start.step_count and not probe_choice:
            probe_choice = WARM_START_CHOICE
        if self.runner.search_count:  # before the first selection, only early restarts run
            probe_choice = select_restart_arm(self.state), EARLY_RESTART_REASON
        return self._choice or probe_choice or (None, "the run ended before a solver was chosen")

    @property
    def features(self) -> dict[str, float]:
        """The features of the probe and the design."""
        return self._features | (self._probe.features if self._probe else {})

    @property
    def is_best_verified(self) -> bool:
        """Whether the best point has passed the test for a local minimum."""
        return self._verification.is_best_verified

    @property
    def search_count(self) -> int:
        return self.runner.search_count

    def describe_landscape(self) -> str:
        return format_properties(self._features)

    def create_task(self) -> TaskRequests[None]:
        """The first task runs the probe. Concurrent ones start with the design."""
        if self._probe is None and not isinstance(self._allocator, SingleSolverAllocator):
            yield from self._warm_start.request_points()
        yield from self.request_initial_points()
        yield from self._finish_local_run() if self.state.options.is_local else self.run_searches()

    def run_searches(self) -> TaskRequests[None]:
        """A run that is restored from a snapshot starts here, so no local variable outlives an iteration."""
        state = self.state
        while not self._has_converged():
            yield SearchBoundary()
            if self._is_verification_due():
                yield from self._verify_best_point()
            elif self.runner.interrupted_search:
                yield from self._resume_interrupted_search()
            elif state.counters.budget > self._planned_budget:
                yield from self._extend_plan()
            elif self._block_search and self._block_search.is_due:
                yield from self._search_blocks(self._block_search)
            elif self._is_noisy_refinement_due():
                self._is_refining = True
                yield from NoisyRefinement(state, self._design.transform).request_points()
                if state.options.stop_on_convergence:
                    return
            else:
                yield from self._design.request_points()
                yield from self.run_search(self.select_arm())
        if state.options.is_budget_implicit and not state.is_exact_fit():
            self._must_widen_region = self._region_policy.can_widen_region(
                state.region, state.archive.x[state.best_index]
            )
            if self._must_widen_region:
                yield RankingRequest()  # changes nothing, but lets the engine update the region

    def request_initial_points(self) -> Requests[None]:
        state = self.state
        if self._probe is not None:
            return (yield from self._design.request_points())
        if not state.sample_indices:
            state.extend_sample(
                i for i, phase in enumerate(state.archive.phases) if phase == POPULATION_PHASE
            )
        has_start = state.archive.count > 0
        use_local_search = not isinstance(self._allocator, SingleSolverAllocator)
        has_descent = use_local_search and budget_policy.compute_probe_limit(state) > 0
        tests_start = not state.independent_search_count and (has_descent or state.region.is_open)
        self._probe = probe = self._create_probe(use_local_search)
        if tests_start and (radii := (yield from probe.extend_start_region())).any():
            state.set_region(self._region_policy.extend_initial_region(radii), keep_findings=True)
        yield from probe.request_points(use_local_search)
        if state.ranking.best_index is not None and self._is_best_point_underresolved():
            yield from self._verify_best_point()
        if state.options.is_local:
            return None
        while self._is_probe_conclusive() and not self._verification.is_best_verified:
            yield from self._verify_best_point()
        yield from self._search_magnitudes(probe)
        if self._is_probe_conclusive():
            return None
        if probe.groups:
            self._block_search = BlockSearch(state, probe.groups, has_start)
            yield from self._search_blocks(self._block_search)
        runner, search = self.runner, None
        if probe.paused_run and not budget_policy.is_small_tuning_run(state):
            search = ArmSearch(probe.paused_run.context.name, probe.paused_run)
        # What a small budget has left is better spent on an unfinished descent than on a small design.
        if search and budget_policy.is_probe_limited_by_budget(state) and runner.holds_best(search):
            runner.interrupted_search, search = search, None
            while runner.interrupted_search and not budget_policy.is_budget_ending(state):
                yield from self._resume_interrupted_search()
        if probe_count := probe.finished_descent_count:
            yield from probe.search_other_directions()
            yield from run_early_restarts(state, runner, self._design, probe_count)
        probe.paused_run = None  # a snapshot cannot hold its generator
        yield from self._design.request_points(budget_policy.compute_unreserved_budget(state))
        if state.space.is_discrete.all() and not state.is_noisy:
            yield from detect_integer_noise(state)
        if search and runner.holds_best(search):
            runner.interrupted_search = search
        return None

    def _create_probe(self, use_local_search: bool) -> Probe:
        state = self.state
        if state.problem.loss:
            return FitProbe(state)
        if state.problem.has_constraints:
            return ConstrainedProbe(state)
        return SmoothingProbe(state) if use_local_search and is_smoothing_applicable(state) else Probe(state)

    def _search_blocks(self, search: BlockSearch) -> Requests[None]:
        """Run its stages while they are due."""

        def create_scheduler(problem: Problem, options: RunOptions) -> Scheduler:
            return Scheduler(problem, options, self.state.rng, self._initial_allocator)

        self._choice = BLOCK_CHOICE
        while search.is_due:
            yield from search.run_stage(create_scheduler)
        if len(search.groups) == 1:
            self._choice = None
        if search.is_finished:
            self._block_search = None

    def _search_magnitudes(self, probe: Probe) -> Requests[None]:
        """It runs once. A singular minimum far from x0 may be an asymptote, which passes for one basin."""
        policy = self._region_policy
        is_suspect = policy.has_widened or (policy.is_coarse and not self.state.verified_minimum)
        is_easy = self._is_probe_conclusive() and not is_suspect
        if not (self._has_searched_magnitudes or is_easy) and is_magnitude_search_due(self.state):
            self._has_searched_magnitudes = probe.holds_region = True
            yield from search_magnitudes(self.state)
            probe.holds_region = False

    def select_arm(self) -> str:
        self._update_landscape_features()
        arm = self._allocator.select_arm(self._get_allocation_input())
        self._choice = self._choice or self._explain_choice(arm)
        return arm

    def run_search(self, arm: str) -> Requests[None]:
        """Run one time slice of an arm: its paused search if it has one, else a new search."""
        return self.runner.run_time_slice(
            self.runner.take_search(arm, self._design), self._compute_time_slice()
        )

    def is_arm_applicable(self, arm: str) -> bool:
        has_one_transform = self._design.transform.is_identity and self._design.other_transform.is_identity
        if has_one_transform and arm.endswith(OTHER_TRANSFORM_SUFFIX):
            return False
        return budget_policy.is_solver_applicable(self.state, get_arm_spec(arm))

    def compute_features(self) -> dict[str, float]:
        """Return all the features that a selector reads."""
        self._update_landscape_features()
        progress = state_features.compute_progress_features(
            self.state, self.runner.records, self.runner.discounted_costs
        )
        return self.features | progress

    def compute_stagnation(self) -> float:
        """Return the progress towards the end of a run that stops on convergence, at 1."""
        if self._is_probe_conclusive():
            return 1.0
        if self._region_policy.is_coarse and len(self.runner.records) < termination.STAGNANT_SEARCH_COUNT:
            return 0.0  # the region is recentered first
        return termination.compute_stagnation(
            self.state, self.runner.records, self._region_policy.has_widened, self._has_searched_magnitudes
        )

    def add_supplied_evaluation(self, index: int, phase: str) -> None:
        """Take note of an evaluation that no task has requested."""
        if phase in (GIVEN_PHASE, DESIGN_PHASE):
            self.state.extend_sample([index])
        elif phase == CONFIRM_PHASE:
            self.state.set_noise_level(self.state.noise_level, is_noisy=True)

    def update_search_region(self) -> bool:
        """Widen an open region if the best point is near its side, and narrow it once that point is stable.

        Return whether it changed. The running tasks then refer to the old region, and must be replaced.
        """
        state, policy = self.state, self._region_policy
        if self._probe and self._probe.holds_region:
            return False
        if self._must_widen_region:
            return self._set_region(
                policy.widen_region(state.region, state.archive.x[state.best_index]), False
            )
        if policy.is_coarse and len(self.runner.records) > 1:
            return self._set_region(policy.recenter_region(state.archive.x[state.best_index]), False)
        if not state.region.is_open or state.ranking.best_index == self._region_best_index:
            return False
        if self._is_rounding_gain(self._region_best_index):
            return False  # a drift along a flat direction would otherwise continue until f overflows
        self._region_best_index = state.best_index
        with np.errstate(all="ignore"):
            region = policy.grow_region(
                state.region, state.archive.x[state.best_index], state.problem.gradient_source is not None
            )
        return region is not None and self._set_region(region, keep_findings=True)

    def clone(self, allocator: Allocator) -> Self:
        """Return a copy with another allocator. Paused searches, being generators, are dropped."""
        replacements: dict[int, object] = {id(self.runner.paused_searches): {}}
        replacements |= {id(self._allocator): copy.copy(allocator), id(self._initial_allocator): allocator}
        for search in (
            self.runner.interrupted_search,
            self._block_search,
            self._probe and self._probe.paused_run,
        ):
            replacements[id(search)] = None
        return copy.deepcopy(self, replacements)

    def _is_rounding_gain(self, reference_index: int | None) -> bool:
        state = self.state
        if reference_index is None or not state.ranking.is_feasible(reference_index):
            return False
        values = state.archive.values[[state.best_index, reference_index]]
        gain, first_value = abs(values[1] - values[0]), state.archive.values[0]
        if gain > ROUNDING_TOLERANCE * max(abs(values[0]), abs(first_value)):
            return False  # the estimate, which is slow, cannot exceed these magnitudes
        return bool(gain <= ROUNDING_TOLERANCE * estimate_term_magnitude(values, first_value))

    def _set_region(self, region: SearchRegion, keep_findings: bool) -> bool:
        self._features = self.features
        self.state.set_region(region, keep_findings)
        self._reset_phases()
        return True

    def _finish_local_run(self) -> Requests[None]:
        state = self.state
        if state.is_noisy:
            context = SolverContext(state, "cma")
            yield from run_solver(context, descend_with_noise(context), self._compute_time_slice())
            yield from estimate_mean_value(state, context.search_best_index)
            yield from NoisyRefinement(state, self._design.transform).request_points()
        while not (state.is_noisy or state.ranking.best_index is None or self._verification.is_best_verified):
            yield from self._verify_best_point()

    def _is_probe_conclusive(self) -> bool:
        """Return whether the probe's evidence for a single basin ends the run, and still holds."""
        state, index = self.state, self._probe.confirmed_index if self._probe else None
        if index is None or state.is_noisy or not state.options.stops_at_single_basin:
            return False
        if state.problem.loss and (termination.has_best_value(state, index) or state.is_exact_fit()):
            return True
        return state.is_same_minimum(state.best_index, index, termination.REPEAT_TOLERANCE)

    def _has_converged(self) -> bool:
        if self.state.is_noisy or not self.state.options.stop_on_convergence:
            return False
        return self.compute_stagnation() >= 1 and self._verification.is_best_verified

    def _resume_interrupted_search(self) -> Requests[None]:
        search, self.runner.interrupted_search = self.runner.interrupted_search, None
        if search and self.is_arm_applicable(search.arm):
            yield from self.runner.run_time_slice(search, self._compute_time_slice())

    def _extend_plan(self) -> Requests[None]:
        """Give a budget that has grown its larger design, and the probe's local search if there was none."""
        self._planned_budget = self.state.counters.budget
        self._has_landscape_features = self._is_refining = False
        self._design = InitialDesign(self.state)
        if self._probe and not self._probe.has_local_search:
            self._probe = None
        yield from self.request_initial_points()

    def _is_verification_due(self) -> bool:
        """Verify before the run converges. With a budget, also do so while it has stagnated or is ending."""
        state = self.state
        if self._is_verifying or state.is_noisy or self._verification.is_best_verified:
            return False
        if self._verification.is_urgent or (
            state.options.stop_on_convergence and self.compute_stagnation() >= 1
        ):
            return True
        if budget_policy.is_budget_ending(state) and self._final_verification_budget < state.counters.budget:
            self._final_verification_budget = state.counters.budget
            return True
        if state.counters.dispatched_count < self._next_verification_count:
            return False
        return self._is_best_point_underresolved() or (
            budget_policy.is_verification_affordable(state) and self.compute_stagnation() >= 1
        )

    def _is_best_point_underresolved(self) -> bool:
        state = self.state
        is_underresolved = find_underresolved_axes(state.region, state.archive.x[state.best_index]).any()
        return (
            bool(is_underresolved) and not state.is_noisy and budget_policy.is_verification_affordable(state)
        )

    def _verify_best_point(self) -> Requests[None]:
        state, self._is_verifying = self.state, True
        previous_best_index, start_count = state.best_index, state.archive.count
        can_be_deferred = budget_policy.is_plain_serial_run(state) and not (
            state.options.stop_on_convergence
            or budget_policy.is_budget_ending(state)
            or self._is_best_point_underresolved()
        )
        limit = termination.MIN_TIME_SLICE * state.space.dimension
        yield from self._verification.request_points(limit, stops_on_stall=can_be_deferred)
        self._is_verifying = False
        if self._verification.is_best_verified:
            state.add_search_end(SearchEnd(state.best_index, is_converged=True))
        if self._verification.is_best_verified or can_be_deferred:
            self._next_verification_count = VERIFICATION_INTERVAL_FACTOR * state.counters.dispatched_count
        if state.is_significant_improvement(state.best_index, previous_best_index):
            state.retract_minimum(previous_best_index)
            self.runner.add_record(
                VERIFY_PHASE, state.archive.count - start_count, state.best_index, previous_best_index
            )

    def _is_noisy_refinement_due(self) -> bool:
        state = self.state
        if self._is_refining or not state.is_noisy:
            return False
        return state.counters.dispatched_count >= budget_policy.compute_exploration_limit(state)

    def _compute_time_slice(self) -> float:
        state, limit = self.state, termination.compute_time_slice(self.state)
        if state.is_noisy and not self._is_refining:
            remaining_count = budget_policy.compute_exploration_limit(state) - state.counters.dispatched_count
            return min(limit, remaining_count + state.space.dimension)
        return limit

    def _update_landscape_features(self) -> None:
        # With concurrent tasks, the first choice may precede the arrival of much of the design.
        if not self._has_landscape_features:
            self._features |= state_features.compute_landscape_features(self.state, self._design)
            if self._probe and self._probe.descent:
                self._features |= state_features.compute_basin_features(self.state, self._probe.descent)
            self._has_landscape_features = True

    def _get_allocation_input(self) -> AllocationInput:
        return AllocationInput(
            self.state, self.runner.compute_allocation_costs(), self.is_arm_applicable, self.compute_features
        )

    def _explain_choice(self, arm: str) -> tuple[str, str]:
        return get_solver_name(arm), self._allocator.explain_choice(arm, self._get_allocation_input())
