"""The stagnation test that ends a run without a budget."""

import math

import numpy as np

from hybridopt.portfolio.search_state import SPREAD_SAMPLE_SIZE, SearchState
from hybridopt.scheduling.arms import SearchRecord, get_arm_spec
from hybridopt.scheduling.zero_minimum import is_equal_zero

# Set by sweeps on generated problems. The limits are in evaluations per variable.
STAGNATION_LIMIT = 50  # without a significant improvement
GLOBAL_STAGNATION_LIMIT = 200  # the least, if the caller has asked for a global method or given a budget
MIN_GLOBAL_STAGNATION_COUNT = 1500  # in all variables, for a global method without a budget
STAGNATION_FRACTION = 0.2  # the least limit, as a fraction of the evaluations that led to the best point
STAGNANT_SEARCH_COUNT = 3
PLATEAU_STAGNATION_LIMIT = 1000  # while there is no feasible point or no slope to follow
MAX_MULTIMODAL_FACTOR, MAX_FACTOR_AFTER_MAGNITUDES = 10, 5
MIN_TIME_SLICE = 400
REPEAT_TOLERANCE = 1e-6  # within which a search has reached the best minimum again


def compute_time_slice(state: SearchState) -> float:
    """Return the evaluation limit of the next search, so that no search can block the end."""
    if not state.options.stop_on_convergence:
        return math.inf
    limit = max(MIN_TIME_SLICE * state.space.dimension, state.counters.dispatched_count / 2)
    return state.options.stagnation_limit_factor * limit


def compute_stagnation(
    state: SearchState,
    records: list[SearchRecord],
    is_far_from_start: bool = False,
    has_searched_magnitudes: bool = False,
) -> float:
    """Return the progress of the searches since the last improvement towards ending the run, at 1.

    They end it by reaching the stagnation limit, or by reaching the best value again from independent starts:
    once if no search has ended elsewhere, else twice, and four times with constraints. If
    `is_far_from_start`, x0 has said nothing about the right basin, so the limits grow with the number of
    searches that have ended in other basins, and only searches that start elsewhere count. They grow less if
    `has_searched_magnitudes`, since those restarts have covered the same region.
    """
    archive, space, factor = state.archive, state.space, state.options.stagnation_limit_factor
    if not records:
        return 0.0
    min_search_count = STAGNANT_SEARCH_COUNT
    if is_far_from_start := is_far_from_start and not all(
        get_arm_spec(r.arm).starts_at_best for r in records
    ):
        miss_count = sum(not _has_reached_best(state, record) for record in records)
        max_factor = MAX_FACTOR_AFTER_MAGNITUDES if has_searched_magnitudes else MAX_MULTIMODAL_FACTOR
        multimodal_factor = min(2 + miss_count, max_factor)
        factor, min_search_count = max(factor, multimodal_factor), multimodal_factor * min_search_count
    sample = archive.values[state.sample_indices[:SPREAD_SAMPLE_SIZE]]
    is_plateau = not (
        state.ranking.has_feasible_point and state.compute_value_spread(sample.min(initial=np.inf)) > 0
    )
    stagnant_count = search_count = other_optimum_count = 0
    repeat_ids: set[int | None] = set()
    for record in reversed(records):
        if record.is_improvement:
            other_optimum_count += 1
            repeat_ids.discard(record.search_id)
            break
        stagnant_count += record.evaluation_count
        search_count += not (is_far_from_start and get_arm_spec(record.arm).starts_at_best)
        is_same = _has_reached_best(state, record)
        if is_same:
            repeat_ids.add(record.search_id)
        other_optimum_count += not is_same
    if space.is_discrete.all():
        stagnant_count = min(stagnant_count, archive.count - state.best_index)
    # With integers, searches end early and often at known points. Constraints create local minima at their
    # vertices. In both cases, neither a repeated optimum nor the global trend proves much.
    has_integers, has_constraints = space.is_discrete.any(), state.problem.has_constraints
    is_trend_known = not (has_integers or has_constraints) and any(
        get_arm_spec(record.arm).is_population_based for record in records
    )
    min_limit = PLATEAU_STAGNATION_LIMIT if is_plateau else STAGNATION_LIMIT * (1 if is_trend_known else 4)
    min_count = max(min_limit * max(space.dimension, 1), _compute_global_limit(state))
    repeat_count = len(repeat_ids - {None})
    productive_count = state.counters.dispatched_count - stagnant_count
    limit = factor * max(STAGNATION_FRACTION * productive_count, min_count)
    required_repeat_count = factor * (4 if has_constraints else 2 if other_optimum_count else 1)
    confirmation = 0.0 if is_plateau or has_integers else repeat_count / required_repeat_count
    return float(max(confirmation, min(stagnant_count / limit, search_count / min_search_count)))


def has_best_value(state: SearchState, index: int) -> bool:
    """Return whether a least-squares run, whose values have no offset, has found nothing clearly better."""
    best_value, value = state.ranking.compute_merit(np.array([state.best_index, index]))
    return bool(value - best_value <= REPEAT_TOLERANCE * best_value + 10 * state.noise_level)


def is_equal_to_best(state: SearchState, index: int) -> bool:
    """Return whether a search that ends at this evaluation has reached the best value again."""
    return state.is_same_minimum(state.best_index, index, REPEAT_TOLERANCE) or is_equal_zero(state, index)


def _compute_global_limit(state: SearchState) -> int:
    """Return the least number of evaluations without progress, for a run that must search globally."""
    if state.options.may_end_after_descent:
        return 0
    count = GLOBAL_STAGNATION_LIMIT * max(state.space.dimension, 1)
    return max(count, MIN_GLOBAL_STAGNATION_COUNT) if state.options.is_budget_implicit else count


def _has_reached_best(state: SearchState, record: SearchRecord) -> bool:
    index = record.best_index
    return index is not None and is_equal_to_best(state, index)
