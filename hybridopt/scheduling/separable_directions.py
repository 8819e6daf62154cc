"""The test of whether f is a sum of functions of d linear forms, and the search that exploits it.

All Hessians of such an f are diagonal in one basis, so the generalized eigenvectors of two of them are the
directions along which f is separable.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.constants import EPS
from hybridopt.numerics.finite_differences import orient_steps
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import continue_local_search
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.portfolio.step import DirectionSearch
from hybridopt.scheduling.budget_policy import compute_search_limit, is_plain_run

DIRECTION_CHOICE = "step", "the probe found f separable along other directions than the axes"

# Chosen on generated problems. Lengths are in the unit cube.
STEP_FACTOR, TERM_FACTOR = 0.15, 30.0  # the rounding of x changes f by this many of its spreads, times EPS
SAMPLE_DEVIATION, BOUND_MARGIN = 0.03, 0.01  # of the second and third point, around the first
MAX_STEP = BOUND_MARGIN / 4  # of a difference
MAX_CONDITION_NUMBER = 1e5  # of the Hessian; beyond it, its rounding error hides the directions
MAX_INTERACTION = 0.02  # relative to the change of the curvatures between two points
DESCENT_DELAY, STAGNANT_ROUND_LIMIT = 6, 40  # rounds of line searches without progress
MAX_DESCENT_STEP = 0.02
MAX_DIMENSION = 40
MIN_BUDGET_FACTOR = 10  # of the remaining budget to the cost of the test


class SeparableBasis(NamedTuple):
    directions: FloatArray  # rows of unit length
    H: FloatArray | None  # at one minimum, if it is positive definite


def allows_direction_search(state: SearchState) -> bool:
    d = state.space.dimension
    is_affordable = compute_search_limit(state) >= MIN_BUDGET_FACTOR * _count_test_evaluations(d)
    return 1 < d <= MAX_DIMENSION and is_affordable and is_plain_run(state)


def find_separable_basis(context: SolverContext) -> Search[SeparableBasis | None]:
    """Start at the best point, which is a smooth minimum."""
    point, step = context.points(context.best), _compute_difference_step(context)
    H = yield from _measure_hessian(point, context.lowest, step)
    if not (np.isfinite(H).all() and np.linalg.cond(H) < MAX_CONDITION_NUMBER):
        return None
    offsets = SAMPLE_DEVIATION * context.rng.standard_normal((2, context.d))
    second_point, third_point = (point + offsets).clip(BOUND_MARGIN, 1 - BOUND_MARGIN)
    other_H = yield from _measure_hessian(second_point, (yield second_point[None])[0], step)
    if not np.isfinite(other_H).all():
        return None
    ratios, eigenvectors = scipy.linalg.eig(other_H, H)
    directions = (eigenvectors.real + eigenvectors.imag).T
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    curvatures = np.abs(np.vecdot(directions @ np.array([H, other_H]), directions)).max(axis=0)
    interaction = yield from _measure_interaction(third_point, directions, curvatures, 2 * step)
    if not interaction < MAX_INTERACTION * np.median(np.abs(ratios - 1) / np.maximum(np.abs(ratios), 1)):
        return None
    return SeparableBasis(directions, H if np.linalg.eigvalsh(H)[0] > 0 else None)


def search_along_basis(context: SolverContext, basis: SeparableBasis) -> Search[None]:
    """Restart after each gain, since the bounds leave other ranges to the directions at the new point."""
    while True:
        index = context.best
        yield from _run_line_searches(context, *basis)
        if not context.is_significant_improvement(context.best, index):
            return


def _count_test_evaluations(d: int) -> int:
    """Return those of two Hessians, of the second one's center, and of `_measure_interaction`."""
    return d * (d + 3) + 1 + 2 * (d + 1)


def _compute_difference_step(context: SolverContext) -> float:
    """Balance the truncation error of a forward second difference against the error of f."""
    values = context.values(np.arange(min(context.archive.count, 2 * context.d + 2)))
    spread = float(np.ptp([context.lowest, *values[values < math.inf]]))
    error = max(EPS * (abs(context.lowest) + TERM_FACTOR * spread), context.noise_level)
    return min(STEP_FACTOR * math.cbrt(error / spread), MAX_STEP) if spread else MAX_STEP


def _measure_hessian(point: FloatArray, value: float, step: float) -> Search[FloatArray]:
    """It takes d (d + 3) / 2 evaluations."""
    d, steps = point.size, orient_steps(point, np.full(point.size, 2 * step)) / 2
    (rows, columns), offsets, H = np.tril_indices(d), np.diag(steps), np.empty((d, d))
    changes = (yield point + np.concatenate([offsets, offsets[rows] + offsets[columns]])) - value
    H[rows, columns] = H[columns, rows] = changes[d:] - changes[rows] - changes[columns]
    return H / np.outer(steps, steps)


def _measure_interaction(
    point: FloatArray, directions: FloatArray, curvatures: FloatArray, max_step: float
) -> Search[float]:
    """Return the median mixed second difference of a direction and all others, relative to an unmixed one."""
    steps = max_step * directions * np.sqrt(curvatures.min() / curvatures)[:, None]
    if not np.isfinite(steps).all():
        return math.inf
    total = steps.sum(axis=0)
    values = yield (point + np.vstack([0 * total, total, steps, total - steps])).clip(0.0, 1.0)
    single_values, complement_values = np.split(values[2:], 2)
    interactions = np.abs(values[0] + values[1] - single_values - complement_values)
    return float(np.median(interactions) / (curvatures.min() * max_step**2))


def _run_line_searches(context: SolverContext, directions: FloatArray, H: FloatArray | None) -> Search[None]:
    """The directions are inexact, so a descent refines each new best point."""
    search, refined_index = DirectionSearch(context, context.best, directions), context.best
    while search.stagnant_round_count < STAGNANT_ROUND_LIMIT:
        yield from search.run_serial_round()
        is_due = search.stagnant_round_count == DESCENT_DELAY and context.best == context.search_best_index
        if is_due and context.is_significant_improvement(context.best, refined_index):
            yield from continue_local_search(QuasiNewtonSearch(context, context.best, MAX_DESCENT_STEP, H))
            refined_index = context.best
