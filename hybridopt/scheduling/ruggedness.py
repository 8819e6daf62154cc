"""The early detection of a descent into a local ripple, and the search along the trend that replaces it."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.cma_distribution import CmaDistribution
from hybridopt.portfolio.cma_run import CmaRun
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch


@dataclass(frozen=True)
class RuggednessConstants:
    """The three ratios come from paired runs on generated problems. Evaluation limits are per variable."""

    iteration_count: int = 4  # of the descent, before the test
    min_far_distance: float = 0.05  # in the unit cube
    max_reduction_ratio: float = 1.6  # of the descent's reduction to the height of the far points
    min_curvature_ratio: float = 2.0  # of the height that the BFGS model predicts for them to their real one
    min_slope_ratio: float = 4.0  # of the gradient's norm to the slope towards them
    max_dimension: int = 40
    min_probe_limit: int = 150
    step_size: float = 0.2
    min_step_size: float = 0.003
    evaluation_limit: int = 60
    stagnation_limit: int = 15
    max_descent_step: float = 0.05  # of the first step after the trend search


CONSTANTS = RuggednessConstants()


def detect_ripple(descent: QuasiNewtonSearch) -> Search[bool]:
    """Take the descent's first steps, then compare its local slope and curvature with distant evaluations.

    In a ripple, one of them overpredicts the height of those points, and the descent gains little more.
    """
    while len(descent.reductions) < CONSTANTS.iteration_count and not descent.termination_reason:
        yield from descent.run_iteration()
    if len(descent.reductions) < 2:
        return False
    context, model = descent.context, descent.models[0]
    indices = context.get_known_indices(20 * context.d)
    points, heights = context.points(indices), context.values(indices) / descent.value_scale - descent.f
    distances = np.linalg.norm(points - descent.u, axis=1)
    is_far = (distances > CONSTANTS.min_far_distance) & (heights > 0) & (heights < math.inf)
    if not is_far.any():
        return False
    heights, steps = heights[is_far], model.transform.apply(points[is_far]) - model.v
    predicted_heights = np.array([step @ model.B.multiply_vector(step) / 2 for step in steps])
    local_slope = np.median([np.linalg.norm(gradient) for _, _, gradient in descent.trajectory])
    return bool(
        sum(descent.reductions) < CONSTANTS.max_reduction_ratio * np.median(heights)
        and (
            np.median(predicted_heights / heights) > CONSTANTS.min_curvature_ratio
            or local_slope > CONSTANTS.min_slope_ratio * np.median(heights / distances[is_far])
        )
    )


def search_trend(context: SolverContext) -> Search[bool]:
    """Run CMA-ES with steps far wider than a ripple. Return whether it has found a better point."""
    d, start_index = context.d, context.best
    distribution = CmaDistribution(context.points(start_index), CONSTANTS.step_size, np.eye(d))
    run = CmaRun(context, distribution, CONSTANTS.stagnation_limit * d + 10)
    while (
        not run.is_finished
        and run.evaluation_count < CONSTANTS.evaluation_limit * d
        and distribution.standard_deviations.max() > CONSTANTS.min_step_size
    ):
        yield from run.run_generation(context)
    return context.best != start_index
