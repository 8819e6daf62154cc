"""The start, pause and resumption of the arms' searches, and the records of their results."""

from collections import Counter, defaultdict
from typing import NamedTuple

from hybridopt.core.requests import Requests
from hybridopt.portfolio.context import SolverContext, SolverRun
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling import budget_policy
from hybridopt.scheduling.arms import OTHER_TRANSFORM_SUFFIX, SearchRecord, get_arm_spec, get_solver_name
from hybridopt.scheduling.initial_design import InitialDesign
from hybridopt.scheduling.noise_handling import estimate_mean_value

PENDING_COST = 20.0  # charged to an arm while its search runs, so that concurrent tasks choose other arms


class ArmSearch(NamedTuple):
    arm: str
    solver_run: SolverRun[object]


class SearchRunner:
    """Each arm has at most one paused search."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self.discounted_costs: defaultdict[str, float] = defaultdict(float)
        self.search_count = 0  # searches started
        self.clear_searches()

    def clear_searches(self) -> None:
        self.paused_searches: dict[str, ArmSearch] = {}
        self.interrupted_search: ArmSearch | None = None  # it holds the best point, and is resumed first
        self.records: list[SearchRecord] = []
        self._running_counts: Counter[str] = Counter()  # time slices by arm

    def compute_allocation_costs(self) -> dict[str, float]:
        """Return the discounted costs, plus a charge for each running search."""
        costs = self.discounted_costs
        return costs | {
            arm: costs.get(arm, 0.0) + PENDING_COST * n for arm, n in self._running_counts.items()
        }

    def take_search(self, arm: str, design: InitialDesign) -> ArmSearch:
        """Return the arm's paused search if it has one, else a new search."""
        if arm in self.paused_searches:
            return self.paused_searches.pop(arm)
        self.search_count += 1
        transform = design.other_transform if arm.endswith(OTHER_TRANSFORM_SUFFIX) else design.transform
        context = SolverContext(self._state, get_solver_name(arm), transform)
        return ArmSearch(arm, SolverRun(context, get_arm_spec(arm).search(context)))

    def run_time_slice(self, search: ArmSearch, time_slice: float) -> Requests[None]:
        """Run a search, usually to its end. The slice gets a record even if the search is paused."""
        state, arm, context = self._state, search.arm, search.solver_run.context
        previous_best_index, budget_limit = state.best_index, budget_policy.compute_search_limit(state)
        self._running_counts[arm] += 1
        start_count = context.evaluation_count
        yield from search.solver_run.advance(min(time_slice, budget_limit))
        if not search.solver_run.is_finished:
            if budget_limit < time_slice and self.holds_best(search):
                self.interrupted_search = search
            else:
                self.paused_searches[arm] = search
        if not (evaluation_count := context.evaluation_count - start_count):
            yield state.create_request(state.rng.random((1, context.d)), context.name)
        is_improvement = self.add_record(
            arm, max(evaluation_count, 1), context.search_best_index, previous_best_index, context.search_id
        )
        self._running_counts[arm] -= 1
        self.discounted_costs[arm] += max(evaluation_count / context.d, 1.0)
        if is_improvement:
            self.discounted_costs[arm] /= 2
        if state.is_noisy:
            yield from estimate_mean_value(state, context.search_best_index)

    def add_record(
        self,
        arm: str,
        evaluation_count: int,
        best_index: int | None,
        previous_index: int,
        search_id: int | None = None,
    ) -> bool:
        """Return whether the search has significantly improved on the previous best point."""
        state = self._state
        if best_index is not None:
            state.add_optimum(best_index)
        is_improvement = best_index == state.best_index and state.is_significant_improvement(
            state.best_index, previous_index
        )
        self.records.append(SearchRecord(arm, evaluation_count, best_index, is_improvement, search_id))
        return is_improvement

    def holds_best(self, search: ArmSearch) -> bool:
        """The tests for noise and of the best point may have improved on a search, but only negligibly."""
        state, index = self._state, search.solver_run.context.search_best_index
        return (
            index is not None
            and not state.is_noisy
            and not state.is_significant_improvement(state.best_index, index)
        )
