"""CMA-ES along the edge of a region in which f fails, or jumps to a high value.

Such an edge is a constraint without a gradient. The covariance adapts to it from the ranks alone.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.cma_distribution import CmaDistribution, compute_default_population_size
from hybridopt.portfolio.cma_run import CmaRun
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.quasi_newton import TerminationReason


@dataclass(frozen=True)
class EdgeSearchConstants:
    """Empirical values. Counts are per variable, except that of generations."""

    step_size: float = 0.01  # in the unit cube
    added_population_size: float = 1.5  # the default population stalls where several edges meet
    stagnation_limit: float = 100.0
    tolerance: float = 1e-10  # relative to the reduction along the edge
    interior_generation_count: int = 8  # without a point beyond the edge, after which the search has left it


CONSTANTS = EdgeSearchConstants()


def search_along_edge(context: SolverContext, jump_height: float) -> Search[TerminationReason | None]:
    """Start at the best point. Return None if a descent should continue instead.

    That is so if the search has left the edge, or if a previous one has exhausted the same point.
    `jump_height` is the increase of f across the edge, inf for a failure, or 0 if it is unknown.
    """
    memory = context.get_shared_memory("edge")
    previous_index = memory.get("exhausted_index")
    if not (previous_index is None or context.is_significant_improvement(context.best, previous_index)):
        return None
    memory["exhausted_index"] = context.best  # a search that stalls after some progress may be repeated
    reason = yield from _run_cma(context, jump_height)
    if reason is TerminationReason.CONVERGED:
        memory["exhausted_index"] = context.best
    if reason:
        context.record_end(context.best, reason is TerminationReason.CONVERGED)
    return reason


def _run_cma(context: SolverContext, jump_height: float) -> Search[TerminationReason | None]:
    d, start_value, interior_count = context.d, context.lowest, 0
    size = compute_default_population_size(d) + int(CONSTANTS.added_population_size * d)
    distribution = CmaDistribution(context.points(context.best), CONSTANTS.step_size, np.eye(d), size)
    # A surrogate would rank the points beyond the edge first.
    run = CmaRun(context, distribution, CONSTANTS.stagnation_limit * d, use_surrogate=False)
    while not run.is_finished:
        heights = (yield from run.run_generation(context)) - context.lowest
        interior_count = 0 if heights.max() >= jump_height / 2 else interior_count + 1
        if interior_count >= CONSTANTS.interior_generation_count:
            return None
        if np.median(heights) < CONSTANTS.tolerance * (start_value - context.lowest):
            return TerminationReason.CONVERGED
    return TerminationReason.CONVERGED if run.has_converged else TerminationReason.STALLED
