"""Monotonic basin hopping (Leary 2000): local searches from perturbations of the best point."""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.crossover import apply_crossover
from hybridopt.numerics.sampling import reflect_into_cube
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import descend


@dataclass(frozen=True)
class BasinHoppingConstants:
    """Empirical values. Leary uses one kind of perturbation; here four kinds are drawn at random."""

    max_initial_step: float = 0.1
    max_candidate_count: int = 20
    optimum_count: int = 8  # the best optima, which crossover and difference steps use
    min_optimum_distance: float = 1e-3
    # The cumulative weights of the perturbations
    gaussian_threshold: float = 0.4
    resampling_threshold: float = 1.0
    crossover_threshold: float = 1.3
    difference_threshold: float = 1.7
    log_step_size_range: tuple[float, float] = (-2.0, -0.5)
    crossover_rate: float = 0.4


CONSTANTS = BasinHoppingConstants()


def run_basin_hopping(context: SolverContext) -> Search[None]:
    """Run one local search. It starts at the best point unless a local search has already ended there."""
    index = (yield from _select_perturbation(context)) if _is_best_descended(context) else context.best
    yield from descend(context, index, CONSTANTS.max_initial_step)


def _is_best_descended(context: SolverContext) -> bool:
    """A verification or another solver may since have improved on a descent's end, but only negligibly."""
    indices = np.fromiter(context.descent_indices, np.int64)
    return indices.size > 0 and not context.is_significant_improvement(
        context.best, int(indices[context.values(indices).argmin()])
    )


def _select_perturbation(context: SolverContext) -> Search[int]:
    """Return the candidate with the least height per squared distance from the best point.

    The lowest candidate tends to be the nearest, from which a descent would return to the best point.
    """
    best_point, best_value = context.points(context.best), context.lowest
    heights = (yield reflect_into_cube(_sample_perturbations(context))) - best_value
    squared_distances = np.square(context.points(context.rows) - best_point).sum(axis=1)
    curvatures = np.where(squared_distances > 0, heights / (squared_distances + TINY), np.inf)
    return int(context.rows[curvatures.argmin()])


def _sample_perturbations(context: SolverContext) -> FloatArray:
    rng, d, best_point = context.rng, context.d, context.points(context.best)
    count = min(d, CONSTANTS.max_candidate_count)
    optima = context.points(context.optima[: CONSTANTS.optimum_count])
    optima = optima[np.abs(optima - best_point).max(axis=1) > CONSTANTS.min_optimum_distance]
    draw = rng.uniform(
        0, CONSTANTS.difference_threshold if len(optima) > 1 else CONSTANTS.resampling_threshold
    )
    if draw < CONSTANTS.gaussian_threshold:
        return best_point + 10 ** rng.uniform(*CONSTANTS.log_step_size_range) * rng.standard_normal((1, d))
    if draw < CONSTANTS.resampling_threshold:  # one or two coordinates
        return apply_crossover(best_point, rng.random((count, d)), rng.uniform(0, 1 / d), rng)
    donors = optima[rng.integers(len(optima), size=count)]
    if draw < CONSTANTS.crossover_threshold:
        return apply_crossover(best_point, donors, CONSTANTS.crossover_rate, rng)
    # Where the minima form a lattice, the difference of two leads to a third.
    origins = np.vstack([optima, best_point])[rng.integers(len(optima) + 1, size=count)]
    return best_point + donors - origins + 1e-6


SPEC = SolverSpec(
    "bfgs",
    run_basin_hopping,
    default_weight=1.0,
    constrained_weight=6.0,
    supports_noise=False,
    supports_small_budget=False,
    starts_at_best=True,
)
