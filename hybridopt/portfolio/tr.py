"""Trust-region searches on a smoothing model, from the starts of multilevel single linkage."""

import math
from dataclasses import dataclass

from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import continue_local_search, descend
from hybridopt.portfolio.local.async_smoothing_search import AsyncSmoothingSearch
from hybridopt.portfolio.local.lattice_search import LatticeSearch
from hybridopt.portfolio.local.model_sample import ModelSample
from hybridopt.portfolio.local.smoothing_search import SmoothingSearch, supports_smoothing
from hybridopt.portfolio.mlsl import select_start
from hybridopt.portfolio.search_state import SearchState


@dataclass(frozen=True)
class TrustRegionConstants:
    """Empirical values."""

    initial_radius: float = 0.12  # in the unit cube
    last_start: int = 600  # evaluations per variable, after which an allocator starts no further search


CONSTANTS = TrustRegionConstants()


def run_trust_region_search(context: SolverContext) -> Search[None]:
    """Run one search, and refine its result if that is the best point. Other problems get a local search."""
    context.mark_independent()
    if (index := (yield from select_start(context))) is None or not context.values(index) < math.inf:
        return
    if not supports_smoothing(context.problem):
        return (yield from descend(context, index))
    context.mark_descents(index)
    sample = ModelSample(context, index, is_logarithmic=not context.transform.is_identity)
    search = select_search_type(context)(context, sample, CONSTANTS.initial_radius)
    yield from search.initialize()
    yield from search.run()
    if search.gap > 0:
        return context.record_end(sample.best_index, is_converged=False)
    return (yield from continue_local_search(search.create_descent()))


def select_search_type(context: SolverContext) -> type[SmoothingSearch]:
    if context.space.is_discrete.any():
        return LatticeSearch
    return SmoothingSearch if context.counters.worker_count == 1 else AsyncSmoothingSearch


def is_trust_region_applicable(state: SearchState) -> bool:
    """A long run, or `minimize` without a budget, tends to have a cheap f, beside which the model is slow.

    With integers, its restarts do not beat those of the other solvers.
    """
    return (
        supports_smoothing(state.problem)
        and state.counters.dispatched_count < CONSTANTS.last_start * state.space.dimension
        and not (state.options.may_end_after_descent or state.region.is_open or state.space.is_discrete.any())
    )


SPEC = SolverSpec(
    "tr",
    run_trust_region_search,
    default_weight=2.0,
    supports_noise=False,
    supports_small_budget=False,
    is_applicable=is_trust_region_applicable,
)
