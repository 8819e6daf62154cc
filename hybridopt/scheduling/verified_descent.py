"""The probe's local search in a run that may end after it. The optimality test can end the search early."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.penalty import MULTIPLIER_FACTOR
from hybridopt.core.requests import RankingRequest
from hybridopt.portfolio.context import Search, SolverContext, run_requests
from hybridopt.portfolio.local import continue_local_search, descend
from hybridopt.portfolio.local.model_search import ModelSearch, is_model_search_applicable
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch, TerminationReason
from hybridopt.portfolio.local.sqp import SqpSearch
from hybridopt.portfolio.search_state import SearchState, VerifiedMinimum
from hybridopt.scheduling.optimality_test import is_test_applicable, verify_optimality
from hybridopt.scheduling.zero_minimum import is_zero_minimum_due, verify_zero_minimum

SETTLED_STEP = 6e-4  # relative to x; the test's Newton step completes a search with shorter steps


def descend_and_verify(state: SearchState, search: QuasiNewtonSearch) -> Search[None]:
    """Continue a search, with a test once its steps are short, and another at its end."""
    if not is_test_applicable(state):
        return (yield from continue_local_search(search))
    yield from _stop_at_zero_minimum(state, search.context, _run_unconstrained_searches(state, search))
    if state.verified_minimum:
        search.termination_reason = TerminationReason.CONVERGED
    return None


def descend_and_verify_constrained(state: SearchState, context: SolverContext, index: int) -> Search[None]:
    """Search on the constraints, with a test once the steps are short, and another at the end."""
    if not is_test_applicable(state):
        return (yield from descend(context, index))
    if state.verified_minimum:  # the region has grown since
        return None
    yield from _stop_at_zero_minimum(state, context, _run_constrained_searches(state, context, index))
    context.mark_descents(index, context.best)
    if not (state.verified_minimum or context.options.is_local):
        yield from descend(context, context.best)  # with implicit filtering
    return None


def _run_unconstrained_searches(state: SearchState, search: QuasiNewtonSearch) -> Search[None]:
    context = search.context
    # A run that may go on needs the features of the quasi-Newton search.
    if context.options.is_local and is_model_search_applicable(context) and not search.termination_reason:
        yield from _descend_on_models(state, context, search.index)
        if state.verified_minimum:
            return
        search = QuasiNewtonSearch(context, context.best)
    if not search.has_exact_gradient:
        final_step, search.settled_step = search.settled_step, SETTLED_STEP
        yield from continue_local_search(search)
        if not search.axes.all():  # f was constant along an axis at the start, but may not be so here
            search = QuasiNewtonSearch(context, context.best)
        elif (yield from _test_quasi_newton_end(state, search)) or not search.has_settled:
            return
        else:
            search.settled_step, search.termination_reason = final_step, None
            search.set_iterate(context.best)
    yield from continue_local_search(search)
    yield from _test_quasi_newton_end(state, search)


def _test_quasi_newton_end(state: SearchState, search: QuasiNewtonSearch) -> Search[bool]:
    return run_requests(search.context, verify_optimality(state, hessian=search.estimate_hessian()))


def _run_constrained_searches(state: SearchState, context: SolverContext, index: int) -> Search[None]:
    if is_model_search_applicable(context):
        index = yield from _descend_on_models(state, context, index)
        if state.verified_minimum:
            return
    search = SqpSearch(context, index)
    for stop_condition in (search.has_settled, None):
        search.stop_condition = stop_condition
        yield from search.run_and_update_penalty()
        is_verified = yield from run_requests(context, verify_optimality(state, search.linearization))
        if is_verified:
            return
        if not search.is_stopped:
            break
    yield from search.follow_edge()


def _descend_on_models(state: SearchState, context: SolverContext, index: int) -> Search[int]:
    """Return the last iterate. It is tested if the search has settled there."""
    search = ModelSearch(context, index)
    yield from search.run(reuses_archive=not context.has_constraints)
    context.mark_descents(index)
    test = verify_optimality(state, search.linearization, search.hessian)
    if search.has_settled and (yield from run_requests(context, test)):
        context.mark_descents(search.index, context.best)
        context.record_end(context.best, is_converged=True)
        if context.has_constraints and (minimum := state.verified_minimum):
            weights = _compute_penalty_weights(context, minimum)
            yield from context.request_ranking_update(RankingRequest(penalty_weights=weights))
    return search.index


def _compute_penalty_weights(context: SolverContext, minimum: VerifiedMinimum) -> FloatArray:
    """Return weights above the multipliers. An inactive constraint's penalty is as steep as f."""
    widths = context.region.compute_slopes(context.archive.x[minimum.archive_index])
    slope = np.linalg.norm(minimum.gradient * widths)
    if (model := minimum.model) and model.curvatures.size:
        slope += 0.01 * np.min(model.curvatures / np.square(model.directions / widths).sum(axis=1))
    is_opposite = (minimum.jacobian[:, None] == -minimum.jacobian).all(axis=2)  # the two sides of an equality
    multipliers = np.abs(minimum.multipliers) + is_opposite @ np.abs(minimum.multipliers)
    return MULTIPLIER_FACTOR * multipliers + slope / np.linalg.norm(minimum.jacobian * widths, axis=1)


def _stop_at_zero_minimum(state: SearchState, context: SolverContext, search: Search[None]) -> Search[None]:
    """Run a search until it ends, or has led to a verified singular minimum at which f is zero."""
    try:
        request = next(search)
        while not (
            isinstance(request, np.ndarray)
            and is_zero_minimum_due(state)
            and (yield from run_requests(context, verify_zero_minimum(state)))
        ):
            request = search.send((yield request))
    except StopIteration:
        return
    context.record_end(context.best, is_converged=True)
