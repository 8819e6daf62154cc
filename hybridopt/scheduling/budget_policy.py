"""The division of a budget among the probe, the design and the solvers.

The constants were set by sweeps on generated problems. Those named per dimension count evaluations.
"""

import math

import numpy as np

from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.search_state import SearchState

PROBE_LIMIT_PER_DIMENSION = 400
PROBE_BUDGET_FRACTION, TUNING_PROBE_BUDGET_FRACTION = 3 / 4, 1 / 3
VERIFICATION_RESERVE_PER_DIMENSION = 75
FIT_RESERVE_FRACTION = 0.2
PRUNING_DESIGN_FRACTION = 0.2
DESIGN_SIZE_PER_DIMENSION, MAX_DESIGN_SIZE = 50, 5000  # the first is the thesis's
SMALL_BUDGET_PER_DIMENSION, MIN_SMALL_BUDGET, MAX_SMALL_BUDGET_DIMENSION = 100, 500, 40
MIN_BLOCK_DIMENSION, MAX_BLOCK_DIMENSION = 3, 40
DESCENT_BUDGET_PER_DIMENSION, TUNING_DESCENT_BUDGET_PER_DIMENSION = 25, 50


def compute_probe_limit(state: SearchState) -> int:
    """Return the evaluation limit of the probe's local search, or 0 if it makes none."""
    if state.options.is_local:
        return min(PROBE_LIMIT_PER_DIMENSION * state.space.dimension, state.counters.budget)
    if _is_too_small_for_descent(state):
        return 0
    fraction = TUNING_PROBE_BUDGET_FRACTION if is_small_tuning_run(state) else PROBE_BUDGET_FRACTION
    limit = PROBE_LIMIT_PER_DIMENSION * state.space.dimension * min(state.counters.worker_count, 3)
    return min(limit, int(fraction * state.counters.budget))


def is_probe_limited_by_budget(state: SearchState) -> bool:
    return compute_probe_limit(state) < PROBE_LIMIT_PER_DIMENSION * state.space.dimension


def compute_design_size(state: SearchState) -> int:
    """Return the size of the design, including the points that the user supplied.

    Below its full size, it is a tenth of a budget of up to 50·d, and a quarter of a budget from 200·d.
    """
    d, budget = state.space.dimension, state.counters.budget
    fraction = float(np.interp(budget, [50 * d, 200 * d], [0.1, 0.25]))
    if state.archive.curves:  # most of its trials are pruned early
        fraction = max(fraction, PRUNING_DESIGN_FRACTION)
    size = max(int(fraction * budget), min(d + 1, budget // 4))
    return min(DESIGN_SIZE_PER_DIMENSION * d, size, MAX_DESIGN_SIZE)


def compute_exploration_limit(state: SearchState) -> float:
    """Return the evaluations for finding a noisy function's basin. The rest refine its minimum."""
    return state.horizon * float(np.interp(state.horizon / state.space.dimension, [50, 150], [0.85, 0.45]))


def is_solver_applicable(state: SearchState, spec: SolverSpec) -> bool:
    """Return whether an allocator may choose this solver."""
    return (
        state.space.dimension <= spec.max_dimension
        and (spec.supports_noise or not state.is_noisy)
        and (not spec.requires_small_budget or _is_small_budget(state))
        and (spec.supports_small_budget or not _is_too_small_for_descent(state))
        and (spec.is_applicable is None or spec.is_applicable(state))
    )


def is_small_tuning_run(state: SearchState) -> bool:
    return _is_small_budget(state) and _is_tuning_problem(state)


def is_verification_affordable(state: SearchState) -> bool:
    return not (_is_too_small_for_descent(state) or is_small_tuning_run(state))


def compute_verification_reserve(state: SearchState) -> int:
    """Return the remaining budget at which the searches pause for a last verification; 0 for none."""
    reserve = VERIFICATION_RESERVE_PER_DIMENSION * state.space.dimension
    if state.problem.loss and not state.is_noisy:  # the covariance needs a Jacobian at the solution
        return min(reserve, int(FIT_RESERVE_FRACTION * state.counters.budget))
    return reserve if state.counters.budget >= 4 * reserve and not state.is_noisy else 0


def compute_search_limit(state: SearchState) -> int:
    """Return the evaluations until the reserve for the last verification, or until the budget's end."""
    remaining_budget, reserve = state.counters.remaining_budget, compute_verification_reserve(state)
    return remaining_budget - reserve if remaining_budget > reserve else max(remaining_budget, 1)


def compute_unreserved_budget(state: SearchState) -> float:
    """Return what the probe and the design may spend. They run again whenever the region changes."""
    reserve = compute_verification_reserve(state)
    return max(state.counters.remaining_budget - reserve, 0) if reserve else math.inf


def is_budget_ending(state: SearchState) -> bool:
    """Return whether the reserve for the last verification has been reached."""
    reserve = compute_verification_reserve(state)
    return reserve > 0 and state.counters.remaining_budget <= reserve


def is_plain_run(state: SearchState) -> bool:
    """Return whether the run has an ample budget, a box of continuous variables, and only exact values of f.

    Early restarts, deferred verifications and the search by groups were measured on such runs.
    """
    problem, options = state.problem, state.options
    return not (
        (state.is_noisy or options.may_end_after_descent or _is_small_budget(state))
        or (problem.has_constraints or problem.loss or problem.gradient_source)
        or (state.region.is_open or state.space.is_discrete.any())
    )


def is_plain_serial_run(state: SearchState) -> bool:
    return state.counters.worker_count == 1 and is_plain_run(state)


def allows_block_search(state: SearchState) -> bool:
    """Nested runs take turns, so they cannot occupy several workers."""
    space = state.space
    is_suitable = MIN_BLOCK_DIMENSION <= space.dimension <= MAX_BLOCK_DIMENSION and not space.condition_graph
    return is_suitable and is_plain_serial_run(state)


def _is_small_budget(state: SearchState) -> bool:
    d = state.space.dimension
    is_small = state.counters.budget <= max(SMALL_BUDGET_PER_DIMENSION * d, MIN_SMALL_BUDGET)
    is_small |= bool(state.archive.curves)  # the estimates of pruned trials suit a model, but no descent
    return is_small and d <= MAX_SMALL_BUDGET_DIMENSION and not state.options.stop_on_convergence


def _is_tuning_problem(state: SearchState) -> bool:
    """Integers, choices and logarithmic ranges tend to come with plateaus, where a gradient misleads."""
    return bool(state.space.is_discrete.any() or state.space.is_logarithmic.any())


def _is_too_small_for_descent(state: SearchState) -> bool:
    """Return whether a surrogate model makes better use of the evaluations that gradients would take."""
    problem, has_steps = state.problem, bool(state.archive.curves)
    if (
        problem.gradient_source
        or (problem.has_constraints and not has_steps)
        or problem.loss
        or state.region.is_open
        or not _is_small_budget(state)
    ):
        return False
    limit = TUNING_DESCENT_BUDGET_PER_DIMENSION if _is_tuning_problem(state) else DESCENT_BUDGET_PER_DIMENSION
    return has_steps or state.counters.budget <= limit * state.space.dimension
