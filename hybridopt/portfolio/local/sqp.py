"""Sequential quadratic programming (Powell 1978): its iterations, their termination and the fallbacks.

Implicit filtering continues on rough functions.
The bundle method continues at a kink, and the edge search where a function fails or jumps.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.penalty import MULTIPLIER_FACTOR
from hybridopt.core.requests import RankingRequest
from hybridopt.numerics.finite_differences import CENTRAL_DIFFERENCE_THRESHOLD
from hybridopt.portfolio.context import MAX_INITIAL_LOCAL_STEP, Search, SolverContext
from hybridopt.portfolio.local.bundle import is_bundle_applicable
from hybridopt.portfolio.local.constrained_bundle import ConstrainedBundleSearch, detect_kink
from hybridopt.portfolio.local.edge_search import search_along_edge
from hybridopt.portfolio.local.scaled_sampler import Iterate, ScaledSampler, predicts_changes
from hybridopt.portfolio.local.sqp_iteration import CONSTANTS as ITERATION_CONSTANTS
from hybridopt.portfolio.local.sqp_iteration import SqpIteration


@dataclass(frozen=True)
class SqpConstants:
    """Empirical values, unless a source is given. Lengths are in the unit cube."""

    # Termination
    base_iteration_limit: int = 100
    iteration_limit_per_dimension: int = 30
    max_stationary_gradient: float = 1e-4  # of the Lagrangian, relative to the first gradient of f
    convergence_factor: float = 100.0  # the predicted reduction at a minimum, in tolerances
    stagnation_window: int = 3  # iterations
    min_restoration_progress: float = 1e-4  # per iteration, relative to the violation
    min_progress_ratio: float = 0.02  # of the window's reduction to the gap to the run's best value
    settled_vertex_step: float = 3e-7  # relative to the point's magnitude
    min_magnitude: float = 0.1
    # Implicit filtering. Kelley (2011) halves the stencil.
    filtering_iteration_count: int = 4
    stencil_factor: float = 0.6
    rough_stencil: float = 0.03  # the first, where jitter or rounded values spoil short differences
    rough_stencil_factor: float = 0.3  # of the stencil, or of a longer step
    min_stencil: float = 1e-8
    stencil_failure_limit: int = 3  # consecutive


CONSTANTS = SqpConstants()


class SqpSearch(SqpIteration):
    """With `stop_if_dominated`, the search ends once it is too slow to reach the run's best value."""

    def __init__(self, context: SolverContext, index: int, stop_if_dominated: bool = True) -> None:
        super().__init__(context, index)
        self.stop_if_dominated = stop_if_dominated
        self.stagnation_window = CONSTANTS.stagnation_window
        self.has_converged = False
        self.is_stopped = False  # by `stop_condition`; the search then counts as converged, and can resume
        self._is_rough = False
        self._bundle_search: ConstrainedBundleSearch | None = None

    def run_and_update_penalty(self) -> Search[None]:
        """If the search converges at a new best point, its multipliers set the other solvers' penalty."""
        context = self.context
        yield from self.run()
        end_index, memory = self.current.archive_index, context.get_shared_memory("sqp")
        previous_index = memory.get("penalty_index")
        is_new = previous_index is None or context.is_significant_improvement(end_index, previous_index)
        is_new_best = is_new and not context.is_significant_improvement(context.best, end_index)
        context.record_end(end_index, self.has_converged)
        if self.has_converged and context.loss:
            context.fit.add_minimum(end_index)
        if self.has_converged and (is_new_best or not self.stop_if_dominated):
            memory["penalty_index"] = end_index
            request = RankingRequest(penalty_weights=self.compute_penalty_weights())
            yield from context.request_ranking_update(request)

    def follow_edge(self) -> Search[None]:
        """Continue from the best point if a failure, a jump or a kink has ended the search."""
        context = self.context
        if (self._is_rough or context.space.is_discrete.any()) and not self._has_failed_point:
            return  # jitter, or the step of an integer, would pass for a jump
        is_stationary = self._reduced_gradient_norm < CONSTANTS.max_stationary_gradient
        is_blocked = self._has_backtracked and self._has_best_point and not is_stationary
        has_flat_violation = ((self.current.F[1:] > 0) & ~self.J[1:].any(axis=1)).any()
        if not ((is_blocked or has_flat_violation) and context.ranking.has_feasible_point):
            return
        if self._can_run_bundle and not (self._has_failed_point or has_flat_violation):
            yield from self._run_bundle()
            context.record_end(self.current.archive_index, self.has_converged)
        if self._bundle_search and not (self._bundle_search.jump_height or has_flat_violation):
            return
        start_index = context.best
        reason = yield from search_along_edge(context, math.inf if self._has_failed_point else 0.0)
        if reason is None and context.best != start_index:
            yield from SqpSearch(context, context.best).run_and_update_penalty()

    def run(self) -> Search[None]:
        context, is_discrete = self.context, self.context.space.is_discrete
        axes = self.is_movable
        reductions: list[float] = []
        iteration_limit = CONSTANTS.base_iteration_limit + CONSTANTS.iteration_limit_per_dimension * context.d
        while self.is_movable.any() and len(reductions) < iteration_limit:
            previous, previous_jacobian = self._jacobian_iterate, self.J
            yield from self._update_jacobian(axes)
            if previous and (yield from self._detect_roughness(previous, previous_jacobian)):
                return (yield from self._run_on_stencils(iteration_limit))
            if previous and (yield from self._detect_kink(previous, previous_jacobian)):
                return (yield from self._run_bundle())
            start = self.current
            predicted_reduction = yield from self._take_steps()
            if self.current is start and (yield from self._detect_roughness(start, self.J)):
                return (yield from self._run_on_stencils(iteration_limit))
            reductions.append(self._compute_merit(start) - self._compute_merit(self.current))
            self.has_converged = self.is_stopped = bool(self.stop_condition and self.stop_condition())
            if self.is_stopped:
                return
            if min(reductions[-1], predicted_reduction) > self._compute_tolerance():
                if self._has_stagnated(reductions):
                    return
                if reductions[-1] < CENTRAL_DIFFERENCE_THRESHOLD * abs(start.F[0]) and self._has_best_point:
                    self.sampler.use_central_differences = True
                # A variable that stays on its bound or integer keeps its derivatives until the rest converge.
                is_on_bound = np.abs(start.u - 0.5) > 0.5 - 1e-12
                axes = self.is_movable & ~((self.current.u == start.u) & (is_discrete | is_on_bound))
            elif self.merit.multiplier_lower_bounds.any():
                self.merit.use_plain_penalty = True
            elif (self.is_movable & ~axes).any():
                axes = self.is_movable
            elif is_discrete.any() and self.merit.multipliers.size and (yield from self._take_integer_step()):
                continue
            elif (
                predicted_reduction <= CONSTANTS.convergence_factor * self._compute_tolerance()
                or self.sampler.use_central_differences
                or is_discrete.all()
            ):
                self.has_converged = not self.merit.is_restoring
                return
            else:
                self.sampler.use_central_differences = True

    def _detect_roughness(self, previous: Iterate, previous_jacobian: FloatArray) -> Search[bool]:
        """Test the Jacobian, unless one has passed in this run or the last step confirms it."""
        memory, current = self.context.get_shared_memory("sqp"), self.current
        if not memory.get("is_smooth"):
            is_confirmed = previous is not current and predicts_changes(
                (previous_jacobian + self.J) / 2, previous, current
            )
            memory["is_smooth"] = is_confirmed or not (
                yield from self.sampler.detect_roughness(current, self.J)
            )
        return not memory["is_smooth"]

    def _detect_kink(self, previous: Iterate, previous_jacobian: FloatArray) -> Search[bool]:
        if self.merit.is_restoring or not (self._has_backtracked and self._can_run_bundle):
            return False
        is_active, jacobians = np.append(True, self.merit.multipliers > 0), (previous_jacobian, self.J)
        return (yield from detect_kink(self.sampler, (previous, self.current), jacobians, is_active))

    def _run_on_stencils(self, iteration_limit: int) -> Search[None]:
        """Start again with implicit filtering, on a stencil that shrinks with the steps."""
        self.sampler, self._jacobian_iterate, self._is_rough = ScaledSampler(self.context), None, True
        self.current, failure_count = self.sampler.get_iterate(self.current.archive_index), 0
        stencil = MAX_INITIAL_LOCAL_STEP if self.context.options.is_local else CONSTANTS.rough_stencil
        reductions: list[float] = []
        while len(reductions) < iteration_limit and not self._has_stagnated(reductions):
            start = yield from self._take_filtering_steps(stencil)
            reductions.append(self._compute_merit(start) - self._compute_merit(self.current))
            length = float(np.abs(self.current.u - start.u).max())
            failure_count = 0 if length else failure_count + 1
            stencil = min(stencil, CONSTANTS.rough_stencil_factor * max(length, stencil))
            if failure_count >= CONSTANTS.stencil_failure_limit or stencil < CONSTANTS.min_stencil:
                return

    def _take_filtering_steps(self, stencil: float) -> Search[Iterate]:
        """Step on central differences of this width. Return the start, in the units of their Jacobian."""
        self.sampler.use_central_differences, self.sampler.stencil = True, stencil
        yield from self._update_jacobian(self.is_movable)
        start = self.current
        yield from self._take_steps()
        return start

    def _run_bundle(self) -> Search[None]:
        self._bundle_search = search = ConstrainedBundleSearch(self.sampler, self.current)
        yield from search.run()
        self.current, self.has_converged = search.current, search.has_converged
        self.merit.multipliers = search.planes.multipliers
        if self.has_converged:
            self.context.mark_nonsmooth()

    def run_implicit_filtering(self, stencil: float) -> Search[None]:
        """Take a few steps on wide central differences, which average out small-scale oscillations."""
        for iteration in range(CONSTANTS.filtering_iteration_count * self.is_movable.any()):
            start = yield from self._take_filtering_steps(stencil * CONSTANTS.stencil_factor**iteration)
            if iteration and self.current.archive_index == start.archive_index:
                return

    def estimate_cube_hessian(self) -> FloatArray:
        """Return that of the Lagrangian, in the form of `initial_hessian`."""
        return self.B * self.sampler.scales[0]

    def compute_penalty_weights(self) -> FloatArray:
        """Return weights above the multipliers. An inactive constraint's penalty is as steep as f."""
        norms = np.linalg.norm(self.J, axis=1)
        min_weights = (norms[0] + 0.01 * self.B.diagonal().min()) / norms[1:]
        return (
            (MULTIPLIER_FACTOR * self.merit.multipliers + min_weights)
            * self.sampler.scales[0]
            / self.sampler.scales[1:]
        )

    @property
    def _can_run_bundle(self) -> bool:
        return not self._bundle_search and is_bundle_applicable(self.context, ~self.context.space.is_discrete)

    @property
    def linearization(self) -> tuple[int, FloatArray] | None:
        """The evaluation of the latest Jacobian, and that matrix in the user's units."""
        if self._jacobian_iterate is None:
            return None
        return self._jacobian_iterate.archive_index, self.sampler.convert_jacobian(
            self._jacobian_iterate, self.J
        )

    def has_settled(self) -> bool:
        """A stop condition: the iterate is feasible, and the last iteration was short or reached a vertex."""
        start, u = self._jacobian_iterate, self.current.u
        if start is None or self.merit.is_restoring or not self.sampler.is_feasible(self.current):
            return False
        magnitudes = self.context.region.compute_magnitudes(u, CONSTANTS.min_magnitude)
        return bool(
            (np.abs(u - start.u) < ITERATION_CONSTANTS.settled_step * magnitudes).all()
            or (np.abs(self._vertex_step) < CONSTANTS.settled_vertex_step * magnitudes).all()
        )

    def _has_stagnated(self, reductions: list[float]) -> bool:
        context, window = self.context, reductions[-self.stagnation_window :]
        if len(window) < self.stagnation_window:
            return False
        merit = self._compute_merit(self.current)
        if self.merit.is_restoring:
            return max(window) < CONSTANTS.min_restoration_progress * merit
        if not (self.stop_if_dominated and context.ranking.has_feasible_point):
            return False
        gap = min(merit, self.current.F[0]) - context.archive.values[context.best] / self.sampler.scales[0]
        return bool(sum(window) < CONSTANTS.min_progress_ratio * gap)
