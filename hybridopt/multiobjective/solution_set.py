"""The evaluations that a multi-objective run returns."""

import moocore
import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.multiobjective.front import compute_spreads
from hybridopt.multiobjective.noise_detection import find_repeats
from hybridopt.portfolio.search_state import SearchState

REFERENCE_MARGIN = 0.1  # of the default reference point beyond the front, relative to its extent


class SolutionSet:
    """Reads the archive incrementally. Unlike `Front` it is complete, and has no influence on the search."""

    def __init__(self, state: SearchState) -> None:
        self._archive, self._ranking = state.archive, state.ranking
        self._indices: IntArray = np.zeros(0, dtype=np.int64)
        self._read_count = 0
        self._tolerances = state.ranking.constraint_tolerances

    def find_indices(self) -> IntArray:
        """Return the non-dominated feasible evaluations, best first objective first.

        Of equal values the earliest counts. Without a feasible evaluation, return that of least violation.
        """
        archive, ranking = self._archive, self._ranking
        if ranking.constraint_tolerances is not self._tolerances:
            self._indices, self._read_count = self._indices[:0], 0
            self._tolerances = ranking.constraint_tolerances
        indices = self._read_count + np.flatnonzero(~find_repeats(archive, self._read_count))
        indices = indices[(archive.values[indices] < np.inf) & ranking.is_feasible(indices)]
        self._read_count = archive.count
        if indices.size:
            indices = np.concatenate([self._indices, indices])
            indices = indices[moocore.is_nondominated(archive.objectives[indices])]
            self._indices = indices[np.argsort(archive.objectives[indices, 0], kind="stable")]
        if not self._indices.size and ranking.best_index is not None:
            return np.array([ranking.best_index])
        return self._indices.copy()

    def compute_reference_point(self) -> FloatArray:
        """Return a point just beyond the worst values of the front, as minimized. It must not be empty."""
        archive = self._archive
        front = archive.objectives[self.find_indices()]
        spreads = compute_spreads(
            archive.objectives[np.flatnonzero(archive.values[: archive.count] < np.inf)]
        )
        extent = np.ptp(front, axis=0)
        return front.max(axis=0) + REFERENCE_MARGIN * np.where(extent > 0, extent, spreads)
