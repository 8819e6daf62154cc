"""The search for the distinct local minima that `shgo` reports."""

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt.core.requests import Requests
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.local.sqp import SqpSearch
from hybridopt.portfolio.search_ends import is_distinct
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.initial_design import DESIGN_PHASE
from hybridopt.scipy.derivatives import POLISH_PHASE
from hybridopt.scipy.polish import verify_best_point

MAX_SAMPLE_SIZE = 2000
MAX_UNPRODUCTIVE_SEARCH_COUNT = 5  # in succession, from one list of start points
LOCAL_SEARCH_RESERVE = 200  # evaluations, divided by the number of variables plus one


class LocalMinimaSearch:
    """A postprocessor: local searches from earlier optima, and from sample points below their neighbours."""

    def __init__(self, state: SearchState, sample_size: float) -> None:
        self._state, self._sample_size = state, int(min(sample_size, MAX_SAMPLE_SIZE))
        self.reserved_count = self._sample_size + LOCAL_SEARCH_RESERVE * (state.space.dimension + 1)
        self._minimum_indices: list[int] = []
        self._verified_index: int | None = None

    @property
    def has_converged(self) -> bool:
        state, index = self._state, self._verified_index
        return index is not None and not state.is_significant_improvement(state.best_index, index)

    def request_points(self, needs_verification: bool) -> Requests[None]:
        state, context = self._state, SolverContext(self._state, POLISH_PHASE)
        self._verified_index = None
        if state.is_noisy:
            return
        is_minimum = yield from self._search_locally(context, state.best_index, 1.0)
        if is_minimum and needs_verification and (yield from verify_best_point(state)):
            self._verified_index = state.best_index
        missing_count = min(
            self._sample_size - len(state.sample_indices), state.counters.remaining_budget // 2
        )
        if missing_count > 0:
            points = sample_latin_hypercube(state.rng, missing_count, context.d)
            state.extend_sample((yield state.create_request(points, DESIGN_PHASE)))
        sample = np.unique(state.sample_indices)[-MAX_SAMPLE_SIZE:]
        if len(sample) <= 2 * context.d:
            return
        points, values = state.region.encode(state.archive.x[sample]), state.ranking.compute_merit(sample)
        distances = cdist(points, points)
        neighbours = np.argsort(distances, axis=1)[:, 1 : 2 * context.d + 1]
        candidates = np.flatnonzero((values[:, None] < values[neighbours]).all(axis=1))
        # The farther the nearest better point, the more probably a candidate lies in a basin of its own.
        nearest_better = np.where(values < values[candidates, None], distances[candidates], np.inf).min(
            axis=1
        )
        spacing = float(distances[np.arange(len(sample)), neighbours[:, -1]].mean())
        orders = [
            sample[candidates[np.argsort(key)]].tolist() for key in (values[candidates], -nearest_better)
        ]
        tried_indices = set()
        for start_indices in (list(state.optimum_indices), *orders):
            unproductive_count = 0
            for index in start_indices:
                if unproductive_count == MAX_UNPRODUCTIVE_SEARCH_COUNT:
                    break
                if index not in tried_indices and self._is_distinct(index, self._minimum_indices):
                    tried_indices.add(index)
                    is_new = yield from self._search_locally(context, index, spacing)
                    unproductive_count = 0 if is_new else unproductive_count + 1

    def get_minimum_indices(self) -> list[int]:
        """Return the solution, and then the other minima by value."""
        solution_index = self._state.select_solution().archive_index
        others = [index for index in self._minimum_indices if self._is_distinct(index, [solution_index])]
        return [solution_index, *sorted(others, key=lambda index: self._state.archive.values[index])]

    def _search_locally(self, context: SolverContext, start_index: int, max_step: float) -> Requests[bool]:
        """Return whether the search has found a new minimum. `max_step` keeps it in its basin."""
        ranking, search = self._state.ranking, SqpSearch(context, start_index, stop_if_dominated=False)
        if ranking.is_feasible(start_index):
            search.max_step[:] = max_step
        yield from run_solver(context, search.run())
        index = search.current.archive_index
        if (
            search.has_converged
            and ranking.is_feasible(index)
            and self._is_distinct(index, self._minimum_indices)
        ):
            self._minimum_indices.append(index)
            return True
        return False

    def _is_distinct(self, index: int, other_indices: list[int]) -> bool:
        points = self._state.region.encode(self._state.archive.x[[index, *other_indices]])
        return bool(is_distinct(points[1:], points[0]).all())
