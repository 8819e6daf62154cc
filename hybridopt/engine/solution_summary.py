"""The local minima and the verdict of a result, from the records of the searches."""

import bisect

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.core.explanation.verdict import LocalMinimum, Verdict
from hybridopt.core.result import Status
from hybridopt.engine.engine import Engine
from hybridopt.portfolio.search_ends import MIN_MINIMUM_DISTANCE, SearchEnd, select_distinct_points
from hybridopt.portfolio.search_state import IMPROVEMENT_TOLERANCE, SearchState
from hybridopt.scheduling.coordinates import VERIFY_PHASE
from hybridopt.scheduling.region_policy import INITIAL_RADIUS
from hybridopt.scheduling.termination import REPEAT_TOLERANCE

MAX_MINIMUM_COUNT = 100
MAX_CANDIDATE_COUNT = 1000  # the best search ends, among which the minima are selected
FLAT_MINIMUM_RADIUS = 0.02  # in the unit cube; points within it that have the best value are one minimum
RECENT_FRACTION = 0.25  # of the evaluations, within which an improvement counts as recent
DIVERGENCE_FACTOR = 2.0  # by which the best point's distance from x0 has recently grown
BRACKET_FACTOR = 1.5  # of that distance, beyond which a worse evaluation brackets a minimum
MIN_FINAL_FAILURE_COUNT = 20  # fewer consecutive failures are common at the edge of a failing region
STATUSES_WITHOUT_VERDICT = (Status.NO_FINITE_VALUE, Status.INFEASIBLE, Status.UNBOUNDED, Status.FLAT)


def summarize_solution(engine: Engine, status: Status) -> tuple[Verdict | None, list[LocalMinimum]]:
    """Return the verdict, and the distinct local minima, best first."""
    state, problem = engine.state, engine.problem
    if status in STATUSES_WITHOUT_VERDICT or not state.ranking.has_feasible_point:
        return None, []
    if state.archive.raw_values[state.best_index] == -np.inf or is_convergence_untested(state):
        return None, []
    if state.is_noisy:
        return Verdict(False, False, 1, None, 0, problem.maximize), []
    ends = _list_best_ends(state)
    ends_at_best = _select_ends_at_best(state, ends)
    is_global = is_space_exhausted(state) and not state.archive.is_pruned[: state.archive.count].any()
    is_verified = engine.scheduler.is_best_verified or is_global
    is_converged = is_verified or _has_converged_end(state, ends_at_best)
    search_count = len({end.search_id for end in ends_at_best} - {None})
    stagnant_count = _count_stagnant_evaluations(state)
    is_improving = stagnant_count < _compute_recent_count(state) and not is_converged
    minima = [
        LocalMinimum(
            problem.space.to_user_point(state.archive.x[i]), problem.sign * float(state.archive.raw_values[i])
        )
        for i in _select_minima(state, [end for end in ends if end.is_converged], is_converged)
    ]
    verdict = Verdict(
        is_verified,
        is_converged,
        max(search_count, 1),
        is_improving,
        stagnant_count,
        problem.maximize,
        is_global,
    )
    return verdict, minima


def _list_best_ends(state: SearchState) -> list[SearchEnd]:
    indices = np.array([end.archive_index for end in state.search_ends], dtype=np.int64)
    is_valid = state.ranking.is_feasible(indices) & ~state.archive.is_pruned[indices]
    values = np.where(is_valid, state.archive.values[indices], np.inf)
    order = np.argsort(values, kind="stable")[:MAX_CANDIDATE_COUNT]
    return [state.search_ends[position] for position in order[values[order] < np.inf]]


def _select_ends_at_best(state: SearchState, sorted_ends: list[SearchEnd]) -> list[SearchEnd]:
    def is_worse(end: SearchEnd) -> bool:
        return not state.is_same_minimum(state.best_index, end.archive_index, REPEAT_TOLERANCE)

    return sorted_ends[: bisect.bisect(sorted_ends, False, key=is_worse)]


def _has_converged_end(state: SearchState, ends_at_best: list[SearchEnd]) -> bool:
    return any(
        end.is_converged and not state.is_significant_improvement(state.best_index, end.archive_index)
        for end in ends_at_best
    )


def is_space_exhausted(state: SearchState) -> bool:
    """Return whether every point of a finite space has been evaluated, pruned or not."""
    archive, point_count = state.archive, state.space.point_count
    if archive.count < point_count:
        return False
    return len(np.unique(state.space.canonicalize_points(archive.x[: archive.count]), axis=0)) >= point_count


def count_final_failures(state: SearchState) -> int:
    """Return the number of consecutive failed evaluations at the end of the run, or 0 if they are few."""
    archive, count = state.archive, state.archive.count
    indices = np.flatnonzero((archive.raw_values[:count] < np.inf) | archive.is_pruned[:count])
    failure_count = count - 1 - int(indices.max(initial=-1))
    return failure_count if failure_count >= MIN_FINAL_FAILURE_COUNT else 0


def is_convergence_untested(state: SearchState) -> bool:
    """Return whether the test for convergence had only failed evaluations, as after the loss of a server."""
    archive, failure_count = state.archive, count_final_failures(state)
    if not failure_count or state.space.point_count < np.inf:  # all neighbors of a discrete minimum may fail
        return False
    if state.problem.objectives:
        return 2 * failure_count >= archive.count
    return VERIFY_PHASE in archive.phases[-failure_count:]


def find_diverging_variable(engine: Engine) -> int | None:
    """Return a variable whose distance from x0 towards an infinite bound has recently doubled.

    It must have left the first search region, and no search may have converged at the best point.
    """
    state, space, archive = engine.state, engine.state.space, engine.archive
    if space.x0 is None or engine.scheduler.is_best_verified:
        return None
    indices = _list_improvements(state)
    position = bisect.bisect(indices, archive.count - _compute_recent_count(state)) - 1
    best_x, earlier_x = archive.x[state.best_index], archive.x[indices[max(position, 0)]]
    directions = np.sign(best_x - space.x0)
    distances = directions * (best_x - space.x0)
    is_diverging = (
        np.isinf(np.where(directions > 0, space.high, space.low))
        & (distances > INITIAL_RADIUS * np.maximum(np.abs(space.x0), 1.0))
        & (distances > DIVERGENCE_FACTOR * np.abs(earlier_x - space.x0))
    )
    if not is_diverging.any() or _has_converged_end(
        state, _select_ends_at_best(state, _list_best_ends(state))
    ):
        return None
    max_distances = (directions * (archive.x[: archive.count] - space.x0)).max(axis=0)
    is_diverging &= max_distances < BRACKET_FACTOR * distances
    return int(is_diverging.argmax()) if is_diverging.any() else None


def _compute_recent_count(state: SearchState) -> float:
    """A descent needs up to 2d evaluations for its gradient before it can improve again."""
    return max(RECENT_FRACTION * state.archive.count, 2 * state.space.dimension + 1)


def _list_improvements(state: SearchState) -> IntArray:
    """Return the feasible, completed evaluations that are better than all such earlier ones."""
    count = state.archive.count
    values = np.where(state.archive.is_pruned[:count], np.inf, state.archive.values[:count])
    if state.problem.has_constraints:
        values = np.where(state.ranking.is_feasible(np.arange(count)), values, np.inf)
    best_values = np.minimum.accumulate(values)
    return np.flatnonzero(best_values < np.append(np.inf, best_values[:-1]))


def _count_stagnant_evaluations(state: SearchState) -> int:
    """Return the evaluations after the first one that the best point does not significantly improve on."""
    indices = _list_improvements(state)
    position = bisect.bisect(
        indices[:-1], False, key=lambda index: not state.is_significant_improvement(state.best_index, index)
    )
    return state.archive.count - 1 - int(indices[position])


def _select_minima(state: SearchState, ends: list[SearchEnd], is_best_converged: bool) -> list[int]:
    """The best point comes first. If no search has converged there, it only hides the ends beside it."""
    indices = np.array([state.best_index, *(end.archive_index for end in ends)])
    values = state.archive.values[indices]
    is_tied = values - values[0] <= IMPROVEMENT_TOLERANCE * state.compute_value_spread(values[0])
    # A search also stops short at the edge of a region in which f fails.
    is_imprecise = is_tied | (state.archive.values[: state.archive.count].max() == np.inf)
    min_distances = np.where(
        is_imprecise[:, None] & ~state.space.is_discrete, FLAT_MINIMUM_RADIUS, MIN_MINIMUM_DISTANCE
    )
    for row, end in enumerate(ends, start=1):
        if end.flat_axes is not None:
            min_distances[row, end.flat_axes] = np.inf
    points = state.region.encode(state.archive.x[indices])
    positions = select_distinct_points(points, min_distances, MAX_MINIMUM_COUNT)
    return indices[positions[not is_best_converged :]].tolist()
