"""The context of a search on the continuous variables, with the discrete ones held at their values."""

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.typing import BoolArray, IntArray
from hybridopt.core.evaluation import Derivatives
from hybridopt.core.requests import RankingRequest
from hybridopt.core.search_region import SearchRegion
from hybridopt.portfolio.context import Search, SolverContext, run_requests, run_solver
from hybridopt.portfolio.search_ends import SearchEnd


class ContinuousSubspace(SolverContext):
    """It passes through the evaluation `index`. The run's best point may lie outside it.

    `end` is the latest end of a search. It is not recorded, since other integers may improve on it.
    """

    def __init__(self, parent: SolverContext, index: int) -> None:
        self._parent, self.axes = parent, ~parent.space.is_discrete
        space, region = parent.space.fix_discrete_variables(parent.archive.x[index]), parent.region
        start, end = region.origin[self.axes], (region.origin + region.width)[self.axes]
        transform = parent.transform.select_axes(self.axes)
        super().__init__(parent._state, parent.name, transform, SearchRegion(space, start, end))
        self.end = SearchEnd(index, is_converged=False)

    @property
    def sample(self) -> IntArray:
        return self.select_members(super().sample)

    @property
    def optima(self) -> IntArray:
        return self.select_members(super().optima)

    def get_known_indices(self, recent_count: int) -> IntArray:
        return self.select_members(super().get_known_indices(recent_count))

    def select_members(self, indices: IntArray) -> IntArray:
        """Return the evaluations that lie in the subspace."""
        is_fixed = self.space.low == self.space.high
        return indices[(self.archive.x[indices] == self.space.low)[:, is_fixed].all(axis=1)]

    def record_end(self, index: int | None, is_converged: bool, flat_axes: BoolArray | None = None) -> None:
        if index is not None:
            flat_axes = None if flat_axes is None else self._expand_axes(flat_axes)
            self.end = SearchEnd(index, is_converged, flat_axes=flat_axes)

    def request_derivatives(self, index: int) -> Search[Derivatives]:
        return self._parent.request_derivatives(index)

    def request_ranking_update(self, request: RankingRequest) -> Search[None]:
        """The ranking reads Jacobians by all free variables."""
        if request.linearization:
            index, jacobian = request.linearization
            is_resolved = self._expand_axes(np.broadcast_to(request.resolved_axes, self.d))
            request = request._replace(
                linearization=(index, self._expand_axes(jacobian)), resolved_axes=is_resolved
            )
        return super().request_ranking_update(request)

    def _expand_axes[Scalar: np.generic](self, array: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return it with a column of zeros for each discrete variable."""
        expanded = np.zeros_like(array, shape=(*array.shape[:-1], self._parent.d))
        expanded[..., self.axes] = array
        return expanded

    def run_search(self, search: Search[None]) -> Search[None]:
        """Run a search of this context as part of the parent's."""
        return run_requests(self._parent, run_solver(self, search))
