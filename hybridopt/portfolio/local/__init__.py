"""The local search that the solvers share: SQP with constraints, and a quasi-Newton search without.

Residuals get a Gauss-Newton search instead.

The quasi-Newton search switches to CMA-ES when its quadratic model error stays high, or at the edge of a
region in which f fails or jumps. It switches to a proximal bundle method at a nonsmooth point.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt.numerics.cma_distribution import CmaDistribution
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.quadratic_model import MAX_FULL_MODEL_DIMENSION
from hybridopt.portfolio.cma_run import CmaRun
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import quasi_newton
from hybridopt.portfolio.local.bundle import UnconstrainedBundleSearch, is_bundle_applicable
from hybridopt.portfolio.local.constrained_descent import run_sqp
from hybridopt.portfolio.local.constrained_gauss_newton import ConstrainedGaussNewtonSearch
from hybridopt.portfolio.local.edge_search import search_along_edge
from hybridopt.portfolio.local.gauss_newton import GaussNewtonSearch
from hybridopt.portfolio.local.integer_search import IntegerSearch, is_integer_search_applicable
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch, TerminationReason


@dataclass(frozen=True)
class LocalSearchConstants:
    """Empirical values. Evaluation limits are per variable, and step sizes are in the unit cube."""

    basin_radius: float = 0.05  # around an earlier optimum, relative to the smallest coordinate
    min_bundle_reduction_ratio: float = 1e-3  # to the quasi-Newton search's, for f to count as nonsmooth
    min_neighbor_progress: float = 0.05  # of a reduction to the gap to the best value, at other integers
    cma_evaluation_limit: int = 200
    cma_stagnation_limit: float = 20.0
    max_evaluated_fraction: float = 0.55  # of a generation; above it the surrogate does not fit
    max_condition_number: float = 1e6  # of the initial covariance
    min_step_size: float = 0.005
    default_step_size: float = 0.02
    max_step_size: float = 0.1


CONSTANTS = LocalSearchConstants()
FALLBACK_REASONS = TerminationReason.NONSMOOTH, TerminationReason.STALLED, TerminationReason.FLAT


def descend(
    context: SolverContext, row: int, max_initial_step: float = quasi_newton.CONSTANTS.max_initial_step
) -> Search[None]:
    """Search from an evaluation to a local minimum, or until progress is too slow to reach the best value.

    Parameters
    ----------
    context : SolverContext
        The context of the calling solver.
    row : int
        The index of the evaluation to start from.
    max_initial_step : float, default 0.3
        The limit on each coordinate of the first trial step, in the unit cube.
    """
    if not context.values(row) < np.inf:
        return
    if context.loss:
        yield from descend_on_residuals(create_fit_search(context, row))
    elif context.has_constraints:
        yield from run_sqp(context, row)
        context.mark_descents(row, context.best, context.search_best_index)
    else:
        yield from continue_local_search(QuasiNewtonSearch(context, row, max_initial_step))


def create_fit_search(context: SolverContext, index: int) -> GaussNewtonSearch:
    return (ConstrainedGaussNewtonSearch if context.has_constraints else GaussNewtonSearch)(context, index)


def descend_on_residuals(search: GaussNewtonSearch) -> Search[None]:
    """Run a Gauss-Newton search. Where the residuals are not smooth, continue on their loss."""
    yield from search.run()
    if search.needs_fallback:
        yield from continue_local_search(QuasiNewtonSearch(search.context, search.context.best))


def descend_with_noise(context: SolverContext) -> Search[None]:
    """Run CMA-ES from the best point, with a step size that stays in its basin."""
    distribution = CmaDistribution(
        context.points(context.best), CONSTANTS.default_step_size, np.eye(context.d)
    )
    run = CmaRun(context, distribution, CONSTANTS.cma_stagnation_limit * context.d + 20)
    while not run.is_finished:
        yield from run.run_generation(context)


def continue_local_search(search: QuasiNewtonSearch) -> Search[None]:
    """Run a quasi-Newton search to its end. With discrete variables, it only leads to their first values."""
    context = search.context
    if not is_integer_search_applicable(context.space):
        return (yield from _run_with_fallbacks(search))
    context.mark_descents(search.index)
    while not (search.termination_reason or search.has_settled_integers):
        yield from search.run_iteration()
    if search.termination_reason is TerminationReason.DOMINATED:
        context.mark_descents(search.index)
        return context.record_end(search.index, search.is_stationary, search.flat_axes)
    index = context.best if search.has_best_point else search.index
    yield from IntegerSearch(context, index, ContinuousDescents(search).descend).run()


class ContinuousDescents:
    """The descents of an integer search. Each starts with the Hessian of the last complete one."""

    def __init__(self, start: QuasiNewtonSearch) -> None:
        H, axes = start.estimate_cube_hessian(), ~start.context.space.is_discrete
        self._hessian, self._is_first = None if H is None else H[np.ix_(axes, axes)], True

    def descend(self, context: SolverContext, index: int) -> Search[None]:
        search = QuasiNewtonSearch(context, index, initial_hessian=self._hessian)
        while not (self._is_first or search.has_best_point):
            yield from search.run_iteration()
            is_slow = sum(search.reductions[-1:]) < CONSTANTS.min_neighbor_progress * search.gap
            if (search.termination_reason or is_slow) and not search.has_best_point:
                return
        yield from _run_with_fallbacks(search)
        self._hessian, self._is_first = search.estimate_cube_hessian(), False


def _run_with_fallbacks(search: QuasiNewtonSearch) -> Search[None]:
    """Run a quasi-Newton search to its end, with the fallbacks for a rugged or nonsmooth f."""
    context = search.context
    context.mark_descents(search.index)
    optimum_indices = context.optima
    optima = context.region.encode(context.archive.x[optimum_indices])
    optimum_values = context.values(optimum_indices) / search.value_scale
    may_use_surrogate = context.d <= MAX_FULL_MODEL_DIMENSION and not context.is_nonsmooth
    while not search.termination_reason:
        yield from search.run_iteration()
        if not search.has_best_point and np.count_nonzero(is_better := optimum_values < search.f):
            radius = CONSTANTS.basin_radius * context.region.compute_magnitudes(search.u, 0.01).min()
            is_near = (np.abs(optima - search.u).max(axis=1) < radius) & is_better
            if is_near.any():
                context.record_end(int(optimum_indices[is_near.argmax()]), is_converged=False)
                return  # the basin of an earlier optimum
        if search.is_blocked and search.has_best_point:
            start_count, jump_height = context.evaluation_count, search.jump_height * search.value_scale
            reason = yield from search_along_edge(context, jump_height)
            if context.evaluation_count > start_count:
                search.termination_reason = reason
                search.set_iterate(context.best)
        if search.termination_reason:
            break
        if (
            search.is_nonsmooth
            and (context.is_nonsmooth or search.has_best_point)
            and _can_use_bundle(search)
        ):
            search.termination_reason = TerminationReason.NONSMOOTH
        elif may_use_surrogate and search.is_rugged and search.has_best_point:
            may_use_surrogate = False
            if (yield from _run_local_cma(search, requires_surrogate=_can_use_bundle(search))):
                search.termination_reason = TerminationReason.RUGGED
            search.set_iterate(context.best)
    context.record_end(search.index, search.is_stationary, search.flat_axes)
    if search.termination_reason in FALLBACK_REASONS and (
        search.has_best_point or (context.is_nonsmooth and search.is_nonsmooth)
    ):
        yield from _run_fallback(search)
    context.mark_descents(search.index, context.search_best_index)


def _run_fallback(search: QuasiNewtonSearch) -> Search[None]:
    """Continue by the bundle method, and by CMA-ES if that does not converge."""
    context = search.context
    if search.has_best_point:
        search.set_iterate(context.best)
    if search.termination_reason is not TerminationReason.FLAT and _can_use_bundle(search):
        bundle_search = UnconstrainedBundleSearch(search)
        yield from bundle_search.run()
        min_reduction = CONSTANTS.min_bundle_reduction_ratio * sum(search.reductions[1:])
        if bundle_search.has_converged and search.f - bundle_search.f > min_reduction:
            context.mark_nonsmooth()
        is_converged = bundle_search.has_converged and bool(bundle_search.axes.all())
        context.record_end(context.search_best_index, is_converged)
        if is_converged:
            return
        if context.search_best_index != context.best:
            return
        jump_height = bundle_search.jump_height * search.value_scale
        if jump_height and (yield from search_along_edge(context, jump_height)):
            return
    yield from _run_local_cma(search)


def _run_local_cma(search: QuasiNewtonSearch, requires_surrogate: bool = False) -> Search[bool]:
    """Run CMA-ES from the best point. Return False if it ended because a required surrogate did not fit."""
    context, d, original_transform = search.context, search.context.d, search.context.transform
    context.transform = search.confirmed_transform or original_transform
    run = CmaRun(context, _create_distribution(search), CONSTANTS.cma_stagnation_limit * d + 20)
    is_applicable = True
    while is_applicable and not run.is_finished and run.evaluation_count < CONSTANTS.cma_evaluation_limit * d:
        yield from run.run_generation(context)
        if requires_surrogate and run.evaluation_count >= (d + 1) * (d + 2) + 10:
            is_applicable = run.surrogate.evaluated_fraction < CONSTANTS.max_evaluated_fraction
    context.transform = original_transform
    context.record_end(context.search_best_index, run.has_converged)
    return is_applicable


def _can_use_bundle(search: QuasiNewtonSearch) -> bool:
    return is_bundle_applicable(search.context, search.smooth_axes)


def _create_distribution(search: QuasiNewtonSearch) -> CmaDistribution:
    """Take the covariance from the inverse Hessian, and the step size from the latest reductions."""
    context = search.context
    mean = context.points(context.best)
    if search.termination_reason is TerminationReason.FLAT:
        return CmaDistribution(mean, CONSTANTS.max_step_size, np.eye(context.d))
    model = search.models[0]
    if not model.update_count:
        return CmaDistribution(mean, CONSTANTS.default_step_size, np.eye(context.d))
    slopes = context.transform.compute_slopes(search.u) / model.slopes
    curvatures, eigenvectors = np.linalg.eigh(model.B.to_matrix() * np.outer(slopes, slopes))
    curvatures = curvatures.clip(min=max(curvatures[-1] / CONSTANTS.max_condition_number, TINY))
    C = (eigenvectors * (curvatures[0] / curvatures)) @ eigenvectors.T
    reduction = sum(search.reductions[-3 - context.d // 3 :])
    sigma = math.sqrt(reduction / context.d / curvatures[0])
    return CmaDistribution(mean, min(max(sigma, CONSTANTS.min_step_size), CONSTANTS.max_step_size), C)
