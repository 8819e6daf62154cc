"""L-SHADE (Tanabe and Fukunaga 2014) with rank-based donors (Stanovov et al. 2018), then a local search.

Deviations from L-SHADE: the memory of CR starts at 0.7, not 0.5, and takes the weighted arithmetic mean, as
in SHADE, not the Lehmer mean. F is reflected at 0 and clipped, not resampled. The initial population is the
best of the sample, and its size follows from the evaluation limit, where the paper has 18 d random points.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.numerics.constants import HUGE
from hybridopt.numerics.crossover import apply_crossover
from hybridopt.numerics.tolerances import compute_value_scale, compute_value_tolerance
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import descend


@dataclass(frozen=True)
class LShadeConstants:
    # From the paper
    memory_size: int = 6  # H
    elite_fraction: float = 0.11  # p
    archive_ratio: float = 2.6  # r_arc
    min_population_size: int = 4
    initial_F: float = 0.5
    parameter_scale: float = 0.1  # of the distributions of F and CR
    # Empirical
    initial_CR: float = 0.7
    min_F: float = 0.05
    initial_evaluation_limit: int = 150  # per variable; doubled at each restart
    max_doubling_count: int = 7
    generation_factor: float = 35.0  # the evaluation limit over the initial size and d ** 0.3
    max_budget_fraction: float = 0.9
    relative_tolerance: float = 1e-9  # of the median value's distance from the population's best
    min_spread_ratio: float = 0.01  # of that distance to the gap to the run's best value


CONSTANTS = LShadeConstants()


def run_differential_evolution(context: SolverContext) -> Search[None]:
    """Run one restart, and a local search from its best point."""
    context.mark_independent()
    yield from descend(context, (yield from run_lshade(context)))


def run_lshade(context: SolverContext) -> Search[int]:
    """Return the index of the final population's best evaluation."""
    d, rng = context.d, context.rng
    restart_count = context.memory["restart_count"] = context.memory.get("restart_count", -1) + 1
    limit = CONSTANTS.initial_evaluation_limit * d * 2.0 ** min(restart_count, CONSTANTS.max_doubling_count)
    limit = max(20.0, min(limit, CONSTANTS.max_budget_fraction * context.counters.remaining_budget))
    initial_size = int(np.clip(limit / CONSTANTS.generation_factor / d**0.3, 6, 1000))
    indices = yield from _select_population(context, initial_size, is_restart=restart_count > 0)
    x, f = context.points(indices), context.values(indices)
    memory_F = np.full(CONSTANTS.memory_size, CONSTANTS.initial_F)
    memory_CR = np.full(CONSTANTS.memory_size, CONSTANTS.initial_CR)
    replaced_points, update_count = x[:0], 0  # the paper's external archive
    initial_value = np.sort(f)[len(f) // 2]
    while True:
        progress = min(1.0, context.evaluation_count / limit)
        order = np.argsort(f)[
            : round(initial_size + (CONSTANTS.min_population_size - initial_size) * progress)
        ]
        x, f, indices, n = x[order], f[order], indices[order], len(order)
        min_spread = CONSTANTS.min_spread_ratio * (f[0] - context.lowest)
        tolerance = CONSTANTS.relative_tolerance * compute_value_scale(f[0], initial_value - f[0])
        if progress >= 1 or f[n // 2] - f[0] <= max(tolerance, compute_value_tolerance(f[0]), min_spread):
            return int(indices[0])
        slots = rng.integers(CONSTANTS.memory_size, size=n)
        F = np.abs(memory_F[slots] + CONSTANTS.parameter_scale * rng.standard_cauchy(n))
        F = F.clip(CONSTANTS.min_F, 1.0)
        CR = (memory_CR[slots] + CONSTANTS.parameter_scale * rng.standard_normal(n)).clip(0.0, 1.0)
        # The mutation current-to-pbest/1, with the midpoint rule at the bounds.
        pool = np.concatenate([x, replaced_points])
        pbest = rng.integers(max(2, round(CONSTANTS.elite_fraction * n)), size=n)
        r1 = (n * rng.random(n) ** 2).astype(int)  # the population is sorted, so this favors its best
        r2 = (r1 + rng.integers(1, len(pool), size=n)) % len(pool)
        mutants = x + F[:, None] * (x[pbest] - x + x[r1] - pool[r2])
        mutants = np.where(mutants < 0, x / 2, np.where(mutants > 1, (1 + x) / 2, mutants))
        trials = apply_crossover(x, mutants, CR[:, None], rng)
        values = yield trials
        if (is_better := values < f).any():
            weights = (f - values)[is_better].clip(max=HUGE)
            weights /= weights.max()
            slot, update_count = update_count % CONSTANTS.memory_size, update_count + 1
            memory_F[slot] = weights @ F[is_better] ** 2 / (weights @ F[is_better])
            memory_CR[slot] = weights @ CR[is_better] / weights.sum()
            replaced_points = rng.permutation(np.concatenate([replaced_points, x[is_better]]))
            replaced_points = replaced_points[: int(CONSTANTS.archive_ratio * n)]
        is_accepted = values <= f
        x[is_accepted], f[is_accepted] = trials[is_accepted], values[is_accepted]
        indices[is_accepted] = context.rows[is_accepted]


def _select_population(context: SolverContext, size: int, is_restart: bool) -> Search[IntArray]:
    """Return the best of the sample (of a random subset, in a restart), completed with random points."""
    indices = context.rng.permutation(context.sample)[: 2 * size] if is_restart else context.sample
    indices = indices[np.argsort(context.values(indices))][:size]
    if len(indices) < size:
        yield context.rng.random((size - len(indices), context.d))
        indices = np.concatenate([indices, context.rows])
    return indices


SPEC = SolverSpec(
    "de",
    run_differential_evolution,
    default_weight=0.2,
    constrained_weight=0.3,
    supports_small_budget=False,
    is_population_based=True,
)
