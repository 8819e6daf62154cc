"""The best evaluated points, which stand for the population or the simplex of SciPy's algorithms."""

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.portfolio.search_state import SearchState


class Population:
    """At most `size` evaluations: the solution, then the feasible ones by merit, then the others."""

    def __init__(self, state: SearchState, size: int) -> None:
        self._state, self._size = state, size
        self._indices: IntArray = np.zeros(0, dtype=np.int64)
        self._ranked_count = 0

    @np.errstate(all="ignore")
    def update_indices(self) -> IntArray:
        """Rank the evaluations since the last call, and return the members."""
        state, solution_index = self._state, self._state.select_solution().archive_index
        new_indices = np.arange(self._ranked_count, state.archive.count)
        indices = np.union1d(np.append(self._indices, solution_index), new_indices)
        keys = [
            state.ranking.compute_merit(indices),
            ~state.ranking.is_feasible(indices),
            indices != solution_index,
        ]
        self._indices, self._ranked_count = indices[np.lexsort(keys)[: self._size]], state.archive.count
        return self._indices
