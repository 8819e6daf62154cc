"""The test that ends a run without a budget before its design, if f appears to have one basin."""

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import Requests
from hybridopt.core.transforms import create_log_transform
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.portfolio.context import Search, SolverContext, run_solver
from hybridopt.portfolio.local.model_search import ModelSearch, is_model_search_applicable
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.local.sqp import SqpSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.convexity import LagrangianSample
from hybridopt.scheduling.coordinates import VERIFY_PHASE
from hybridopt.scheduling.initial_design import DESIGN_PHASE
from hybridopt.scheduling.noise_detection import PROBE_PHASE
from hybridopt.scheduling.termination import is_equal_to_best
from hybridopt.scheduling.zero_minimum import is_equal_zero

RESTART_PHASE = "restart"
BASE_SAMPLE_SIZE, SAMPLE_SIZE_PER_DIMENSION = 6, 3
RAY_COUNT, RAY_FRACTIONS = 4, np.array([0.85, 0.7, 0.55, 0.4, 0.25, 0.1])
CONVEX_RAY_COUNT = 2  # if f is convex along so many, the others are skipped
CONSTRAINED_RESTART_COUNT = 3
RESTART_LIMIT_PER_DIMENSION = 60
BASIN_RADIUS = 0.02  # in the unit cube


def has_single_basin(state: SearchState) -> Requests[bool]:
    """Return whether a small sample, its rays to the best point and descents from it show no other basin.

    The sample becomes part of the design. Only the first evidence against one basin is paid for.
    """
    if state.is_noisy or state.space.is_discrete.any() or not state.ranking.has_feasible_point:
        return False
    index, d = state.best_index, state.space.dimension
    points = sample_latin_hypercube(state.rng, BASE_SAMPLE_SIZE + SAMPLE_SIZE_PER_DIMENSION * d, d)
    points[::3] = create_log_transform(state.region.zero_position).invert(points[::3])
    indices = yield state.create_request(points, DESIGN_PHASE)
    state.extend_sample(indices)
    values = state.ranking.compute_merit(indices)
    indices = indices[np.argsort(values)][: (values < np.inf).sum()]
    if state.best_index != index or len(indices) < len(points) / 2:
        return False
    if np.unique(values).size < len(indices) or not state.is_significant_improvement(index, indices[0]):
        return False  # a plateau can hide any basin
    context = SolverContext(state, RESTART_PHASE)
    better_half = indices[: len(points) // 2]
    distances = np.linalg.norm(context.points(better_half) - context.points(index), axis=1)
    starts = better_half[np.argsort(-distances)].tolist()
    restart_count, path = CONSTRAINED_RESTART_COUNT, context.points(_find_descent_path(state))
    if (minimum := state.verified_minimum) and len(indices) == len(points):
        sample = LagrangianSample(state, minimum, indices)
        if sample.is_convex_quadratic():
            return True
        restart_count -= sample.is_above_tangent_plane()
    if not state.problem.has_constraints:
        hump_count = yield from run_solver(context, _count_humps(context, starts[:RAY_COUNT]))
        if hump_count is None:
            return False
        restart_count = 1 + hump_count
    for start in starts[:restart_count]:
        if not (yield from _run_restart(state, start, path)):
            return False
    return is_equal_to_best(state, index)


def _run_restart(state: SearchState, start: int, path: FloatArray) -> Requests[bool]:
    """Return whether a descent from this evaluation confirms the best point."""
    context, index = SolverContext(state, RESTART_PHASE), state.best_index
    search = _returns_to_best(state, context, start, path)
    if not (yield from run_solver(context, search, RESTART_LIMIT_PER_DIMENSION * context.d)):
        return False
    context.mark_independent()
    context.record_end(index, is_converged=False)
    return True


def _find_descent_path(state: SearchState) -> IntArray:
    """Return the evaluations that were the best in their time, since the last that no descent requested."""
    values, indices = state.archive.values[: state.best_index + 1], [state.best_index]
    for index in np.flatnonzero(values == np.minimum.accumulate(values))[::-1].tolist():
        if state.archive.phases[index] not in (PROBE_PHASE, VERIFY_PHASE):
            break
        indices.append(index)
    return np.array(indices)


def _count_humps(context: SolverContext, starts: list[int]) -> Search[int | None]:
    """Return the number of rays along which f does not fall strictly, or None if one has several humps.

    A single hump may be the side of a curved valley.
    """
    center, hump_count = context.points(context.best), 0
    is_convex = True
    for ray_count, start in enumerate(starts):
        if is_convex and ray_count == CONVEX_RAY_COUNT:
            break
        values = yield center + RAY_FRACTIONS[:, None] * (context.points(start) - center)
        changes = np.diff([context.values(start), *values, context.lowest])
        is_rising = ~(changes < 0)
        is_convex &= bool((np.diff(changes / np.diff([1.0, *RAY_FRACTIONS, 0.0])) <= 0).all())
        humps = int(is_rising[0] + (is_rising[1:] & ~is_rising[:-1]).sum())
        if humps > 1:
            return None
        hump_count += humps
    return hump_count


def _returns_to_best(
    state: SearchState, context: SolverContext, start: int, path: FloatArray
) -> Search[bool]:
    """Descend until the search is near the best point or its `path`, at an equal zero, or ends elsewhere."""
    best_index, best_point = context.best, context.points(context.best)
    if context.has_constraints:
        if is_model_search_applicable(context):
            model_search = ModelSearch(context, start)
            model_search.stop_condition = lambda: np.abs(model_search.u - best_point).max() < BASIN_RADIUS
            yield from model_search.run()
            if model_search.is_stopped:
                return True
            start = model_search.index
        sqp_search = SqpSearch(context, start)
        sqp_search.stop_condition = lambda: np.abs(sqp_search.current.u - best_point).max() < BASIN_RADIUS
        yield from sqp_search.run()
        index = sqp_search.current.archive_index
        if sqp_search.is_stopped:
            return True
        context.record_end(index, sqp_search.has_converged)
        return not context.is_significant_improvement(best_index, index)
    search = QuasiNewtonSearch(context, start)
    while not search.termination_reason and context.best == best_index:
        yield from search.run_iteration()
        if np.abs(search.u - path).max(axis=1).min() < BASIN_RADIUS:
            return True
        if is_equal_zero(state, search.index):
            context.record_end(search.index, is_converged=True)
            return True
    context.record_end(search.index, search.is_stationary, search.flat_axes)
    return not context.is_significant_improvement(best_index, search.index)
