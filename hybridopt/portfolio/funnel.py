"""A search across funnels: a quadratic that is fitted to a funnel's local minima predicts its bottom.

Ripples that swamp the trend at random points have nearly one depth at their minima. The funnels alternate
between that of the best point, and the best one on the opposite side of the box.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.problem import Problem
from hybridopt.numerics.quadratic_model import count_terms
from hybridopt.numerics.trend_model import fit_trend_model
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch, TerminationReason
from hybridopt.portfolio.mlsl import run_mlsl
from hybridopt.portfolio.search_state import SearchState


@dataclass(frozen=True)
class FunnelConstants:
    """Empirical values. Lengths are in the unit cube, and errors are relative to the minima's variance."""

    max_dimension: int = 20
    initial_step_size: float = 0.06
    step_size_factor: float = 0.5  # once a good model's minimizer lies among its points
    far_fraction: float = 0.25  # of the sample, whose best quarter locates the opposite funnel
    extra_start_count: int = 4  # per round, beyond one per variable
    # Descents
    max_initial_step: float = 0.02
    relative_tolerance: float = 1e-3  # of the last two reductions to all
    max_ripple_distance: float = 0.05  # from a start to its minimum, as a root mean square over the axes
    # The model
    fit_radius: float = 3.0  # in step sizes per variable; also the limit of a step
    max_usable_error: float = 0.5
    max_promising_error: float = 0.01  # the next round follows at once
    max_exact_error: float = 1e-3
    stagnant_round_limit: int = 2


CONSTANTS = FunnelConstants()


@dataclass
class Funnel:
    center: FloatArray
    step_size: float
    minimum_indices: list[int] = field(default_factory=list)
    ripple_balance: int = 0  # the descents that have settled near their start, less the others
    best_value: float = math.inf
    stagnant_round_count: int = 0
    model_error: float = math.inf
    is_finished: bool = False


def run_funnel_search(context: SolverContext) -> Search[None]:
    """Run rounds while the model is promising. After an exact model, the opposite funnel follows at once."""
    if not supports_funnels(context.problem):
        return (yield from run_mlsl(context))
    memory, is_promising = context.memory, True
    while is_promising:
        # It is removed from the memory during the round, so that a concurrent search does not share it.
        funnel = memory.pop("funnel", None) or _create_funnel(context)
        yield from _run_round(context, funnel)
        if context.search_best_index == context.best and context.best not in context.descent_indices:
            yield from descend(context, context.best, CONSTANTS.max_initial_step)
        if funnel.is_finished:
            is_promising = funnel.model_error < CONSTANTS.max_exact_error and memory["funnel_count"] % 2 == 1
        else:
            memory["funnel"], is_promising = funnel, funnel.model_error < CONSTANTS.max_promising_error
    return None


def supports_funnels(problem: Problem) -> bool:
    space = problem.space
    return space.dimension <= CONSTANTS.max_dimension and not (
        problem.loss or problem.has_constraints or space.is_discrete.any()
    )


def is_funnel_search_applicable(state: SearchState) -> bool:
    """Its rounds are too long for a run that stops on convergence. An open region has no opposite side."""
    return supports_funnels(state.problem) and not (state.options.stop_on_convergence or state.region.is_open)


def _create_funnel(context: SolverContext) -> Funnel:
    count = context.memory["funnel_count"] = context.memory.get("funnel_count", 0) + 1
    center, sample = context.points(context.best), context.sample
    if count % 2 == 0 and sample.size:
        points = context.points(sample)
        order = np.argsort((points - points.mean(axis=0)) @ (center - points.mean(axis=0)))
        far = order[: 1 + int(CONSTANTS.far_fraction * sample.size)]
        center = points[
            far[np.argsort(context.values(sample[far]))[: max(context.d + 1, far.size // 4)]]
        ].mean(axis=0)
    return Funnel(center, CONSTANTS.initial_step_size)


def _run_round(context: SolverContext, funnel: Funnel) -> Search[None]:
    """Add minima around the center, move it by the model, and descend from there."""
    d, indices = context.d, funnel.minimum_indices
    steps = context.rng.standard_normal((d + CONSTANTS.extra_start_count, d))
    starts = (funnel.center + funnel.step_size * steps).clip(0.0, 1.0)
    for start in starts:
        is_ripple = yield from _add_minimum(context, funnel, start)
        funnel.ripple_balance += 1 if is_ripple else -1
        if funnel.ripple_balance < 0:
            funnel.is_finished = True
            return
    offsets = (context.points(np.array(indices)) - funnel.center) / funnel.step_size
    distances = np.linalg.norm(offsets, axis=1) / math.sqrt(d)
    near_count = min(np.count_nonzero(distances < CONSTANTS.fit_radius), 2 * count_terms(d))
    nearest = distances.argsort()[: max(near_count, len(starts) + 1)]
    offsets, values = offsets[nearest], context.values(np.array(indices)[nearest])
    model = fit_trend_model(offsets, values)
    funnel.model_error = model.error if model else math.inf
    if model and model.error < CONSTANTS.max_usable_error:
        step, shrink_factor = model.compute_newton_step(), CONSTANTS.step_size_factor
    else:
        step = offsets[values.argsort()[: 2 + values.size // 6]].mean(axis=0)
        shrink_factor = CONSTANTS.step_size_factor ** (1 / 3)
    length = float(np.linalg.norm(step)) / math.sqrt(d)
    funnel.center = (funnel.center + funnel.step_size * step / max(1.0, length / CONSTANTS.fit_radius)).clip(
        0.0, 1.0
    )
    funnel.step_size *= shrink_factor if length < 1 else 1.0
    yield from _add_minimum(context, funnel, funnel.center)
    best_value = float(context.values(np.array(indices)).min())
    is_stagnant = not best_value < funnel.best_value - 0.01 * np.ptp(values)
    funnel.best_value, funnel.stagnant_round_count = (
        best_value,
        is_stagnant * (funnel.stagnant_round_count + 1),
    )
    is_solved = funnel.model_error < CONSTANTS.max_exact_error and length < CONSTANTS.fit_radius
    funnel.is_finished = is_solved or funnel.stagnant_round_count >= CONSTANTS.stagnant_round_limit


def _add_minimum(context: SolverContext, funnel: Funnel, start: FloatArray) -> Search[bool]:
    """Descend roughly, however far above the best value. Return whether the descent has settled in a ripple.

    Ripples are alike, so each descent starts with the Hessian of the last.
    """
    if not (yield start[None])[0] < math.inf:
        return False
    search = QuasiNewtonSearch(
        context, int(context.rows[0]), CONSTANTS.max_initial_step, context.memory.get("hessian")
    )
    for _ in range(8 + 2 * context.d):
        yield from search.run_iteration()
        is_settled = sum(search.reductions[-2:]) <= CONSTANTS.relative_tolerance * sum(search.reductions)
        if is_settled or search.termination_reason not in (None, TerminationReason.DOMINATED):
            break
        search.termination_reason = None
    if search.models and (model := search.models[0]).update_count:
        hessian = model.compute_hessian() * search.value_scale
        context.memory["hessian"] = hessian if np.isfinite(hessian).all() else None
    funnel.minimum_indices.append(search.index)
    distance = np.linalg.norm(context.points(search.index) - start) / math.sqrt(context.d)
    return is_settled and bool(0 < distance < CONSTANTS.max_ripple_distance)


SPEC = SolverSpec(
    "funnel",
    run_funnel_search,
    supports_noise=False,
    supports_small_budget=False,
    is_applicable=is_funnel_search_applicable,
    starts_at_best=True,
)
