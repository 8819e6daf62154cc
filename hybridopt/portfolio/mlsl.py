"""Multilevel single linkage (Rinnooy Kan and Timmer 1987): local searches from a growing sample.

Nearest-better distances (Preuss 2010) select the starts, in place of the paper's critical distance.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.nearest_better import compute_nearest_better_distances
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import descend


@dataclass(frozen=True)
class MlslConstants:
    """Empirical values."""

    new_points_per_dimension: int = 1  # added to the sample per search
    max_new_point_count: int = 40
    reduced_sample_fraction: float = 0.25  # gamma in the paper, which has 0.2
    max_candidate_count: int = 200


CONSTANTS = MlslConstants()


def run_mlsl(context: SolverContext) -> Search[None]:
    """Run one local search."""
    context.mark_independent()
    if (index := (yield from select_start(context))) is not None:
        yield from descend(context, index)


def select_start(context: SolverContext) -> Search[int | None]:
    """Extend the sample, and return its best unused point that is far from every better point."""
    if context.memory.get("has_started"):
        count = min(CONSTANTS.new_points_per_dimension * context.d, CONSTANTS.max_new_point_count)
        yield context.rng.random((count, context.d))
        context.extend_sample(context.rows)
    context.memory["has_started"] = True
    sample = context.sample
    count = min(CONSTANTS.max_candidate_count, 1 + int(CONSTANTS.reduced_sample_fraction * len(sample)))
    candidates = sample[np.argsort(context.values(sample))][:count]
    if not len(candidates):
        return None
    indices = np.concatenate([candidates, context.optima])
    points, values = context.points(indices), context.values(indices)
    nearest_better_distances = compute_nearest_better_distances(points, values, slice(count))
    is_isolated = nearest_better_distances >= np.median(nearest_better_distances)
    starts = np.concatenate([candidates[is_isolated], candidates[~is_isolated]]).tolist()
    return next((index for index in starts if index not in context.descent_indices), None)


SPEC = SolverSpec(
    "mlsl",
    run_mlsl,
    default_weight=1.0,
    other_transform_weight=0.3,
    constrained_weight=6.0,
    supports_noise=False,
    supports_small_budget=False,
)
