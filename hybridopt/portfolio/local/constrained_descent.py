"""The local search with constraints: implicit filtering, SQP, and then the integer search."""

import numpy as np

from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.integer_search import IntegerSearch, is_integer_search_applicable
from hybridopt.portfolio.local.sqp import SqpSearch

FILTERING_PROBABILITY = 0.5
INITIAL_STENCIL = 0.25  # in the unit cube


def run_sqp(context: SolverContext, index: int) -> Search[None]:
    """Run one search, at random after implicit filtering. The run's first start is used in both ways."""
    if context.options.is_local:
        return (yield from run_single_search(context, index))
    memory = context.get_shared_memory("sqp")
    is_first, memory["has_started"] = not memory.get("has_started"), True
    if is_first:
        yield from run_single_search(context, index)
        index = context.best
    if is_first or context.rng.random() < FILTERING_PROBABILITY:
        search = SqpSearch(context, index)
        yield from search.run_implicit_filtering(INITIAL_STENCIL * context.rng.uniform(0.7, 1.3))
        if is_first and search.current.archive_index == index:
            return
        index = search.current.archive_index
    yield from run_single_search(context, index)


def run_single_search(context: SolverContext, index: int, stop_if_dominated: bool = True) -> Search[None]:
    search, start_count = SqpSearch(context, index, stop_if_dominated), context.archive.count
    yield from search.run_and_update_penalty()
    if not is_integer_search_applicable(context.space):
        yield from search.follow_edge()
    elif context.best >= start_count or context.best == index:
        yield from IntegerSearch(context, context.best, ConstrainedDescents(search).descend).run()


class ConstrainedDescents:
    """The descents of an integer search. Each starts with the Hessian at the best point."""

    def __init__(self, start: SqpSearch) -> None:
        axes = ~start.context.space.is_discrete
        self._hessian = start.estimate_cube_hessian()[np.ix_(axes, axes)]

    def descend(self, context: SolverContext, index: int) -> Search[None]:
        search = SqpSearch(context, index)
        search.initial_hessian, search.stagnation_window = self._hessian, 1
        yield from search.run_and_update_penalty()
        if not context.is_significant_improvement(context.best, search.current.archive_index):
            self._hessian = search.estimate_cube_hessian()
            yield from search.follow_edge()
