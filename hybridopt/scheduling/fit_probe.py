"""The probe of a least-squares problem: Gauss-Newton searches from the start and from further points.

Such a search costs a small part of the design, so many of them come first.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.core.transforms import create_log_transform
from hybridopt.numerics.crossover import apply_crossover
from hybridopt.portfolio.context import Search, SolverContext, run_solver
from hybridopt.portfolio.local import create_fit_search, descend_on_residuals
from hybridopt.portfolio.local.gauss_newton import Linearization
from hybridopt.portfolio.local.linear_parameters import detect_linear_axes, project_point
from hybridopt.scheduling.budget_policy import compute_probe_limit
from hybridopt.scheduling.fit_verification import request_best_jacobian
from hybridopt.scheduling.magnitude_search import compute_start_growth, compute_start_units
from hybridopt.scheduling.probe import Probe
from hybridopt.scheduling.single_basin import RESTART_PHASE
from hybridopt.scheduling.termination import has_best_value

FIT_CHOICE = "gauss-newton", "the probe's searches on the residuals"


@dataclass(frozen=True)
class RestartConstants:
    """Set by sweeps on generated fits."""

    min_descent_limit: int = 50  # evaluations per variable that the first search gets of a small budget
    candidates_per_dimension: float = 1
    projected_candidate_count: int = 3
    log_transform_probability: float = 0.5
    partial_probability: float = 0.3  # that a start keeps some variables of the best point
    partial_crossover_rate: float = 0.3
    magnitude_probability: float = 0.7  # of log-uniform multiples of x0, once that has proved far too small
    min_magnitude_range: float = 30.0
    magnitude_range_power: float = 3.0
    # The independent searches that must reach the best minimum again: a base count, and more for each miss.
    base_repeat_count: float = 3.0
    repeats_per_miss: float = 0.25


CONSTANTS = RestartConstants()


class FitProbe(Probe):
    _linearization: Linearization | None = None

    def request_points(self, use_local_search: bool) -> Requests[None]:
        state = self._state
        yield from super().request_points(use_local_search)
        if self.has_local_search and not self.paused_run:
            if not state.options.is_local:
                yield from self._run_restarts(compute_probe_limit(state) - self._context.evaluation_count)
            yield from request_best_jacobian(state)
            if state.is_exact_fit():
                self.confirmed_index = state.best_index

    def _run_local_search(self, first_index: int, limit: int) -> Requests[None]:
        state, self.choice = self._state, FIT_CHOICE
        search = create_fit_search(self._context, first_index)
        self.holds_region = True
        first_limit = min(state.counters.budget, CONSTANTS.min_descent_limit * self._context.d)
        yield from self._run_pausable(descend_on_residuals(search), first_limit)
        if (run := self.paused_run) and self._may_be_diverging():
            self.paused_run = None  # the restarts come first, and the verification continues the best point
        elif run and limit > first_limit:
            yield from run.advance(limit - self._context.evaluation_count)
            self.paused_run = None if run.is_finished else run
        self.holds_region, self._linearization = False, search.linearization

    def _may_be_diverging(self) -> bool:
        """Return whether a long descent, in a run that ends by itself, has led far beyond x0."""
        state = self._state
        growth = compute_start_growth(state.region, state.archive.x[state.best_index])
        return bool(growth) and state.options.stops_at_single_basin and not state.options.is_local

    def _run_restarts(self, limit: int) -> Requests[None]:
        state, linear_axes = self._state, np.zeros(0, dtype=np.int64)
        end_count, repeat_count, miss_count = state.counters.dispatched_count + limit, 0, 0
        if self._linearization and not state.is_exact_fit():
            context = SolverContext(state, RESTART_PHASE)
            axes = yield from run_solver(context, detect_linear_axes(context, self._linearization))
            linear_axes = linear_axes if axes is None else axes
        while (
            remaining_count := end_count - state.counters.dispatched_count
        ) > 0 and not state.is_exact_fit():
            context, previous_index = (
                SolverContext(state, RESTART_PHASE, state.zero_transform),
                state.best_index,
            )
            is_partial = (
                miss_count > 0
                and context.d > linear_axes.size + 1
                and state.rng.random() < CONSTANTS.partial_probability
            )
            if not is_partial:
                context.mark_independent()
            self.holds_region = True
            basin_index = yield from run_solver(
                context, _restart_search(context, linear_axes, is_partial), remaining_count
            )
            self.holds_region = False
            if not context.evaluation_count or context.search_best_index is None:
                miss_count += 1
                continue
            state.add_optimum(context.search_best_index)
            end_index = context.search_best_index if basin_index is None else basin_index
            if not has_best_value(state, previous_index):
                repeat_count, miss_count = 0, miss_count + 1
            elif not is_partial:
                is_repeat = has_best_value(state, end_index)
                repeat_count, miss_count = repeat_count + is_repeat, miss_count + (not is_repeat)
            required_count = CONSTANTS.base_repeat_count + CONSTANTS.repeats_per_miss * miss_count
            if repeat_count >= state.options.stagnation_limit_factor * required_count:
                self.confirmed_index = state.best_index if state.ranking.has_feasible_point else None
                return


def _restart_search(context: SolverContext, linear_axes: IntArray, is_partial: bool) -> Search[int | None]:
    """Descend from the best of a few candidates, and return the minimum that the search has reached."""
    region = context.region
    if linear_axes.size:
        best_point, best_value = None, np.inf
        for x in _sample_candidates(context, CONSTANTS.projected_candidate_count, linear_axes, is_partial):
            point, value = yield from project_point(context, x, linear_axes)
            if best_point is None or value < best_value:
                best_point, best_value = point, value
        candidates = np.array([best_point])
    else:
        count = 1 + int(CONSTANTS.candidates_per_dimension * context.d)
        candidates = _sample_candidates(context, count, linear_axes, is_partial)
    values = yield EvaluationRequest(region.to_points(candidates), context.name)
    search = create_fit_search(context, int(context.rows[values.argmin()]))
    yield from search.run()
    return search.basin_index


def _sample_candidates(
    context: SolverContext, count: int, linear_axes: IntArray, is_partial: bool
) -> FloatArray:
    """Return random points in axis coordinates."""
    region, rng = context.region, context.rng
    points = rng.random((count, context.d))
    if not context.transform.is_identity:
        points = context.transform.invert(points)
    elif rng.random() < CONSTANTS.log_transform_probability:
        points = create_log_transform(region.zero_position).invert(points)
    candidates = region.to_axis_coordinates(region.decode(points))
    if (
        growth := compute_start_growth(context.region, context.archive.x[context.best])
    ) and rng.random() < CONSTANTS.magnitude_probability:
        # The region may have followed an asymptote. Most ranges are narrow, as amplitudes tend to be linear.
        ratio = (growth / CONSTANTS.min_magnitude_range) ** rng.random() ** CONSTANTS.magnitude_range_power
        factors = (CONSTANTS.min_magnitude_range * ratio) ** rng.random(points.shape)
        candidates = region.to_axis_coordinates(
            region.to_points(compute_start_units(context.space) * factors)
        )
    if is_partial:
        axes = np.delete(np.arange(context.d), linear_axes)
        best = region.to_axis_coordinates(context.archive.x[context.best])
        candidates[:, axes] = apply_crossover(
            best[axes], candidates[:, axes], CONSTANTS.partial_crossover_rate, rng
        )
    return candidates
