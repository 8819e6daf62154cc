"""The declaration of a solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.search_state import SearchState

#: Makes one search, which returns when it has converged or stalled. The scheduler calls it again to restart.
type Solver = Callable[[SolverContext], Search[object]]


@dataclass(frozen=True)
class SolverSpec:
    """A solver, with all that the scheduler needs to know about it."""

    name: str
    search: Solver
    #: Its weight without a selector, on the design's transform and on the other one, and with constraints.
    #: With no weight, it runs only if it is requested by name.
    default_weight: float = 0.0
    other_transform_weight: float = 0.0
    constrained_weight: float = 0.0
    supports_noise: bool = True
    supports_small_budget: bool = True  # whether it is useful with fewer evaluations than a descent needs
    requires_small_budget: bool = False  # whether its own time per evaluation rules out a long run
    max_dimension: float = math.inf
    is_applicable: Callable[[SearchState], bool] | None = None  # a further condition for an allocator
    starts_at_best: bool = False  # if so, its return to the best point confirms nothing
    is_population_based: bool = False  # if so, it follows the global trend of f

    def __call__(self, context: SolverContext) -> Search[object]:
        return self.search(context)
