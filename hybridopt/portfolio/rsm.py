"""Response-surface search: minimize the global trend of f, and start local searches from its minimizer."""

from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.cma_distribution import CmaDistribution
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.response_surface import ResponseSurface


@dataclass(frozen=True)
class RsmConstants:
    """Empirical values. Counts are per variable."""

    initial_step_size: float = 0.2
    min_step_size: float = 1e-12
    target_signal_to_noise: float = 0.5
    min_fitted_count: int = 40
    fitted_count_growth: float = 1.3  # per search
    base_evaluation_limit: int = 60
    max_capacity_fraction: float = 0.9  # a fuller surface is discarded
    min_step_size_ratio: float = 0.3  # a search that shrinks sigma further is continued without local search
    local_step_ratio: float = 0.1  # of the first local step to the largest standard deviation


CONSTANTS = RsmConstants()


def run_response_surface_search(context: SolverContext) -> Search[None]:
    """Extend the fit. Once the distribution has stopped shrinking, run two local searches."""
    d, rng, memory = context.d, context.rng, context.memory
    # The surface is removed from the memory during the search, so that a concurrent search does not share it.
    surface = memory.pop("surface", None) or ResponseSurface(
        CmaDistribution(context.compute_elite_mean(), CONSTANTS.initial_step_size, np.eye(d)),
        CONSTANTS.target_signal_to_noise,
    )
    distribution, initial_sigma = surface.distribution, surface.distribution.sigma
    target_count = max(CONSTANTS.fitted_count_growth * surface.fitted_count, CONSTANTS.min_fitted_count * d)
    evaluation_limit = CONSTANTS.base_evaluation_limit * d + 2 * target_count
    while context.evaluation_count < evaluation_limit and distribution.sigma > CONSTANTS.min_step_size:
        start_count = context.archive.count
        yield from surface.run_iteration(rng, surface.batch_size)
        if context.archive.count == start_count:  # the distribution has narrowed to known integers
            return
        if surface.fitted_count >= target_count:
            break
    has_capacity = surface.fitted_count <= CONSTANTS.max_capacity_fraction * surface.capacity
    if has_capacity and distribution.sigma > CONSTANTS.min_step_size:
        memory["surface"] = surface
    yield distribution.mean[None]
    if distribution.sigma > CONSTANTS.min_step_size_ratio * initial_sigma and not context.is_noisy:
        for attempt in range(2):
            if attempt:
                yield surface.sample_points(rng, 1, surface.standard_error)
            max_initial_step = CONSTANTS.local_step_ratio * distribution.standard_deviations.max()
            yield from descend(context, int(context.rows[0]), max_initial_step)


SPEC = SolverSpec(
    "rsm",
    run_response_surface_search,
    default_weight=1.0,
    constrained_weight=0.3,
    supports_small_budget=False,
    max_dimension=100,
)
