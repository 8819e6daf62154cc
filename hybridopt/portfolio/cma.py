"""CMA-ES with a surrogate, restarted with large and small populations (BIPOP, Hansen 2009)."""

from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.cma_distribution import CmaDistribution, compute_default_population_size
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.cma_run import CmaRun
from hybridopt.portfolio.context import Search, SolverContext


@dataclass(frozen=True)
class BipopConstants:
    """Empirical values, with those of Hansen (2009) in parentheses. Step sizes are in the unit cube."""

    time_slice: int = 80  # evaluations per variable, after which a run pauses
    time_slice_divisor: int = 10  # the slice is at least the evaluation count so far over this
    progress_window: int = 12  # evaluations per variable; a run that has progressed within it continues
    small_regime_ratio: float = 0.5  # of the evaluations of the two regimes (1)
    initial_population_factor: float = 2.0  # of the default size (1)
    population_growth: float = 1.3  # (2)
    max_growth_count: int = 9  # (9)
    initial_step_size: float = 0.15  # (0.2)
    large_log_step_size_range: tuple[float, float] = (-1.1, -0.6)  # (always 0.2)
    small_step_size: float = 0.2
    small_log_factor_range: tuple[float, float] = (-2.0, -0.3)  # (-2 to 0)
    best_start_probability: float = 0.4  # of a large restart (all restarts are uniformly random)


CONSTANTS = BipopConstants()


def run_bipop_cma(context: SolverContext) -> Search[None]:
    """Run one restart, or the next time slice of a paused one."""
    evaluation_counts = context.memory.setdefault("evaluation_counts", {"large": 0, "small": 0})
    paused_runs = context.memory.setdefault(("paused_runs", context.transform.is_identity), [])
    if paused_runs:
        regime, run, context.search_id = paused_runs.pop()
    elif evaluation_counts["small"] < CONSTANTS.small_regime_ratio * evaluation_counts["large"]:
        regime, run = "small", CmaRun(context, _create_small_distribution(context))
    else:
        regime, run = "large", CmaRun(context, _create_large_distribution(context))
    while not run.is_finished:
        long_slice = context.counters.dispatched_count / CONSTANTS.time_slice_divisor
        is_slice_over = context.evaluation_count > max(CONSTANTS.time_slice * context.d, long_slice)
        if is_slice_over and run.stagnant_count >= CONSTANTS.progress_window * context.d:
            paused_runs.append((regime, run, context.search_id))
            break
        yield from run.run_generation(context)
    if run.is_finished:
        context.record_end(context.search_best_index, run.has_converged)
    evaluation_counts[regime] += context.evaluation_count


def _create_large_distribution(context: SolverContext) -> CmaDistribution:
    """Start at the sample's elite or at the best point, with a population that grows per restart."""
    d, rng, default_size = context.d, context.rng, compute_default_population_size(context.d)
    restart_count = context.memory["restart_count"] = context.memory.get("restart_count", -1) + 1
    growth = CONSTANTS.population_growth ** min(restart_count, CONSTANTS.max_growth_count)
    size = default_size * CONSTANTS.initial_population_factor * growth
    generations_to_converge = 20 + 5 * d
    size = min(size, context.counters.remaining_budget / generations_to_converge)
    starts_at_best = restart_count and rng.random() < CONSTANTS.best_start_probability
    if not starts_at_best:
        context.mark_independent()
    mean = context.points(context.best) if starts_at_best else context.compute_elite_mean()
    sigma = CONSTANTS.initial_step_size
    if restart_count:
        sigma = 10 ** rng.uniform(*CONSTANTS.large_log_step_size_range)
    return CmaDistribution(mean, sigma, np.eye(d), max(int(size), default_size))


def _create_small_distribution(context: SolverContext) -> CmaDistribution:
    sigma = CONSTANTS.small_step_size * 10 ** context.rng.uniform(*CONSTANTS.small_log_factor_range)
    return CmaDistribution(context.points(context.best), sigma, np.eye(context.d))


SPEC = SolverSpec(
    "cma",
    run_bipop_cma,
    default_weight=1.5,
    other_transform_weight=0.3,
    constrained_weight=2.0,
    is_population_based=True,
)
